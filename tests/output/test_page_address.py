"""Going back, reloading, and sharing a link."""

import html
from urllib.parse import parse_qs, quote

import pytest
from tests.support.browser import drag_span, open_page, wait_for_profile
from tests.support.built_profile import one_thread
from tests.support.page import box_point, function_names, shop
from tests.support.pictured import MARKUP_FUNCTION

pytestmark = pytest.mark.alone

VIEW = """[
    ...all('#filters, #flame-status, #functions, #details, #threads, #ruler, #zoom-span').map((one) => one.innerText),
    ...all('input').map(({type, value, checked}) => (type === 'checkbox' ? checked : value)),
    ...all('[aria-pressed=true]').map(({value}) => value),
    ...all('[data-sort]').map(({dataset}) => dataset.sort),
]"""


def choices_in_address(page):
    return parse_qs(page.evaluate("location.hash")[1:])


def test_back_forward_reload_and_a_link_give_the_same_view(show, tmp_path):
    page = show(shop().thread(4122, "timer", ran=False).sample(10, ["tick"], "sleep"))
    steps = [
        lambda: page.click("#with-idle"),
        lambda: drag_span(page, 0.1, 0.9, steps=8),
        lambda: page.press("z"),
        lambda: page.click("#threads .thread", "shop"),
        lambda: page.click("#states [value=running]"),
        lambda: page.press("2"),
        lambda: page.press("c"),
        lambda: page.press("i"),
        lambda: page.click_at(*box_point(page, 0.2, 2)),
        lambda: page.click(".caller", "main"),
        lambda: page.click("#function-headings [value=exclusive]"),
        lambda: page.press("Shift+T", *"sho"),
        lambda: page.fill("#search", "pars"),
    ]
    views = [page.evaluate(VIEW)]
    for step in steps:
        step()
        views.append(page.evaluate(VIEW))
        assert views[-1] != views[-2]
    page.wait_for("location.hash.includes('pars&')")
    for view in reversed(views[:-1]):
        page.travel("Back")
        assert page.evaluate(VIEW) == view
    for view in views[1:]:
        page.travel("Forward")
        assert page.evaluate(VIEW) == view

    link = page.evaluate("location.hash")
    page.send("Refresh")
    wait_for_profile(page)
    assert page.evaluate(VIEW) == views[-1]
    open_page(page, tmp_path / "page.html", link)
    assert page.evaluate(VIEW) == views[-1]


def test_an_idle_thread_that_a_link_picks_is_listed(show):
    page = show(shop().thread(4122, "timer", ran=False).sample(10, ["tick"], "sleep"), view="#thread=4122")
    assert page.texts("#threads [aria-selected=true] .name") == ["timer"] and function_names(page) == ["tick"]


def test_there_is_a_way_back_from_a_caller(show):
    page = show(shop())
    assert not page.is_visible("#way-back")
    page.click(".caller", "send")
    page.click(".caller", "main")
    assert page.texts("#way-back function-name, #detail-name") == ["send", "main"]
    page.click("#way-back")
    assert page.texts("#way-back function-name, #detail-name") == ["hash", "send"]
    page.press("Backspace")
    assert page.texts("#way-back function-name, #detail-name") == ["hash"]


def test_names_stay_text_in_the_address(show, tmp_path):
    name = MARKUP_FUNCTION + "#metric=cpu %41+é"
    page = show(one_thread().sample(2, ["main"]).sample(1, ["main", name]))
    page.click("#functions-1")
    assert choices_in_address(page) == {"function": [name]}
    open_page(page, tmp_path / "page.html", page.evaluate("location.hash") + "&search=" + quote(MARKUP_FUNCTION))
    assert [page.text("#detail-name")] == function_names(page) == [name] and page.value("#search") == MARKUP_FUNCTION
    assert page.evaluate("all('img').length") == 0


def test_a_thread_and_a_function_of_one_name_stay_apart(show, tmp_path):
    page = show(one_thread().sample(2, ["shop"]), options=["--by-thread"])
    for row in "#functions-1", "#functions-0":
        page.click(row)
        notes = page.text("#detail-notes")
        open_page(page, tmp_path / "page.html", page.evaluate("location.hash"))
        assert page.text("#detail-notes") == notes and ("(thread)" in notes) == (row == "#functions-1")


@pytest.mark.parametrize("address", [
    "#metric=constructor&time=9..1&axis=x..&thread=7&state=__proto__&zoom=99.1&function=gone&from=gone&tab=%&order=",
    "#time=0..1e99&zoom=-1.2&sort=toString&idle=maybe&widths=all&%E0%A4%A",
])
def test_an_address_that_does_not_fit_gives_the_usual_view(show, tmp_path, address):
    page = show(shop())
    usual = page.evaluate(VIEW)
    open_page(page, tmp_path / "page.html", address)
    assert page.evaluate(VIEW) == usual


def test_a_preview_that_has_no_address_still_works(show, tmp_path):
    page, preview = show(shop()), tmp_path / "preview.html"
    whole = html.escape((tmp_path / "page.html").read_text())
    preview.write_text(f'<meta charset="utf-8"><iframe sandbox="allow-scripts" width=1300 height=900 srcdoc="{whole}">'
                       "</iframe>")
    page.go_to(preview.as_uri())
    page.send("SwitchToFrame", id=0)
    wait_for_profile(page)
    page.click("#metric [value=wait]")
    assert page.text("#detail-name") == "operator()"
