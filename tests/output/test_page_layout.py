"""Long names, and the page on a phone, a tablet and a laptop."""

import json

import pytest
from tests.support.browser import first
from tests.support.built_profile import one_thread
from tests.support.page import box_point
from tests.support.pictured import CUT_TO_24, cut_names

pytestmark = pytest.mark.alone

SCOPE = "acme_corporation::storage_engine::indexing::InvertedIndex::"
OWN_NAMES = ["merge_segments", "compact_postings", "rank_terms", "verify_checksums"]

# The texts that do not fit their element, or that lie outside the window. Lists scroll, so only across.
MISFITS = """all('h1, h2, function-name, .headings > *, .thread, .thread > *, #flame-status > *, .share, .bar > *')
    .filter((one) => one.checkVisibility())
    .filter((one) => one.scrollWidth > one.clientWidth + 1 || one.getBoundingClientRect().right > innerWidth)
    .map((one) => one.textContent)"""

# Notes what the graph's boxes say from now on.
NOTE_DRAWN_TEXTS = """(() => {
    const pen = all('#flame-canvas')[0].getContext('2d'), fillText = pen.fillText;
    pen.fillText = (text, ...place) => {
        pen.canvas.dataset.texts += `\\n${text}`;
        fillText.call(pen, text, ...place);
    };
})()"""


def indexer(seconds):
    profile = one_thread(launched=True).sample(1, ["main"]).thread(4194303, "index-worker-12")
    for name in OWN_NAMES:
        profile.sample(seconds, [SCOPE + "index_document", SCOPE + name])
    return profile


@pytest.mark.parametrize("width", [390, 1024, 1280])
@pytest.mark.parametrize("runs", [[2], [2, 300]], ids=["report", "diff"])
def test_names_and_figures_can_be_read(show, width, runs):
    page = show(*map(indexer, runs), size=(width, 800))
    page.press("g", "ArrowDown", "ArrowDown", *["c"] * (runs == [2]))
    assert page.evaluate(MISFITS) == [] and page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    names = page.texts("#functions function-name")
    assert sorted(name.partition("InvertedIndex::")[2] for name in names[:4]) == sorted(OWN_NAMES)
    assert page.text("#detail-name") == SCOPE + page.text("#detail-name").rpartition("::")[2]
    assert page.text(".caller function-name").endswith("::index_document")
    name, figures = page.texts("#flame-status > *")
    assert name.rpartition("::")[2] in OWN_NAMES and figures.startswith("2.00s")


def test_boxes_keep_the_own_name_and_the_whole_is_at_hand(show):
    page = show(indexer(2))
    page.evaluate(NOTE_DRAWN_TEXTS)
    page.press("d")
    drawn = page.evaluate(first("#flame-canvas") + ".dataset.texts").splitlines()
    assert {text.rpartition("::")[2] for text in drawn if text.startswith("…")} == set(OWN_NAMES)
    page.point_at(*box_point(page, 0.1, 2))
    assert page.text("#tooltip b") == SCOPE + "compact_postings"
    assert page.evaluate(first("#functions function-name", "rank_terms") + ".title") == SCOPE + "rank_terms"


def test_names_are_cut_as_in_the_svg(show):
    page = show(cut_names())
    style = json.dumps("#functions function-name { max-width: 24ch }")
    page.evaluate(f"document.styleSheets[0].insertRule({style})")
    assert dict(page.evaluate("all('#functions function-name').map((one) => [one.title, one.innerText])")) == CUT_TO_24
