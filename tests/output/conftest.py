import pytest
from tests.support.browser import browser_page, open_page
from tests.support.pictured import convert


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of one built profile, or the comparison of two. They are saved as 0.stakeout and 1.stakeout."""

    def show_profiles(*profiles, options=(), **how):
        paths = [profile.save(tmp_path / f"{number}.stakeout") for number, profile in enumerate(profiles)]
        path = convert("diff" if paths[1:] else "report", *paths, *options, to=tmp_path / "page.html")
        open_page(browser, path, **how)
        return browser

    return show_profiles
