"""The page that `diff` writes."""

import pytest
from tests.support.browser import open_page
from tests.support.built_profile import one_thread
from tests.support.harness import as_json, rows_by_name
from tests.support.page import FLAME_ROW_PX, close_to, colour_at, function_names, rows_of, tooltip_at
from tests.support.pictured import convert, noisy_pair, record_pictured

pytestmark = pytest.mark.alone

GREY, ORANGE, BLUE = [0xDF, 0xE1, 0xE5], [0xF0, 0x7F, 0x3C], [0x55, 0x9F, 0xE8]


def box_at(page, share, depth):
    """Its name, and its colour below the text."""
    name = tooltip_at(page, share, depth)[0]
    return name, colour_at(page, "#flame-canvas", share, (depth + 1) * FLAME_ROW_PX - 2)[:3]


def test_the_figures_are_the_command_lines(browser, tmp_path):
    runs = record_pictured(tmp_path / "earlier.stakeout"), record_pictured(tmp_path / "later.stakeout", "moved")
    open_page(browser, convert("diff", *runs, to=tmp_path / "diff.html"), "#idle=true")
    browser.press("2")
    columns = [f"{figure}_{kind}" for kind in ("excl", "incl") for figure in ("before", "after", "change")]
    expected = {
        name: close_to(*(row[column] for column in columns))
        for name, row in rows_by_name(as_json("diff", *runs, *browser.text("#filters").split())).items()
        if row["before_incl"] or row["after_incl"]
    }
    assert {"parse", "compress"} <= set(expected)
    assert {row["name"]: row["seconds"] for row in rows_of(browser, "functions")} == expected


def test_real_changes_are_marked_and_either_run_gives_the_widths(show):
    before = one_thread(launched=True).sample(6, ["main", "parse"]).sample(4, ["main", "send"])
    page = show(before, one_thread(launched=True).sample(6, ["main", "compress"]).sample(4.05, ["main", "send"]))
    marks = sorted(text.split() for text in page.texts("#functions :is(.grown, .shrunk)"))
    assert marks == [["+6.00s", "new"]] * 2 + [["-6.00s", "gone"]] * 2
    assert [box_at(page, share, 2) for share in (0.2, 0.5, 0.8)] == [
        ("compress", ORANGE), ("parse", BLUE), ("send", GREY)]
    for side, box in ("after", ("compress", ORANGE)), ("before", ("parse", BLUE)):
        page.click(f"#side [value={side}]")
        assert box_at(page, 0.5, 2) == box


def test_only_real_changes_have_colour(show):
    page = show(*noisy_pair())
    assert box_at(page, 0.5, 2) == ("serve", GREY) and tooltip_at(page, 0.5, 2)[2] == "+4.00s, 1.04×, no real change"
    name, (red, _, blue) = box_at(page, 0.003, 2)
    assert name == "log" and red - blue > 80
    assert [box_at(page, 0.992, depth) for depth in (2, 3)] == [("verify", BLUE), ("serve", BLUE)]
    page.press("i")
    assert [box_at(page, 0.992, depth) for depth in (1, 2, 3)] == [("serve", GREY), ("verify", BLUE), ("main", BLUE)]


def test_a_function_that_is_gone_is_in_view_on_a_phone(show):
    page = show(*noisy_pair(), size=(390, 700))
    assert [text.split() for text in page.texts("#largest button")] == [
        ["verify", "-3.00s", "gone"], ["log", "+0.800s", "5.00×"]]
    assert page.box("#largest")["bottom"] < 700
    assert function_names(page)[:3] == ["log", "verify", "serve"]
    page.click("#largest button", "verify")
    assert page.text("#detail-name") == "verify" and 0 <= page.box("#detail-name")["top"] < 700


def with_pool(work_s, pool_s, state):
    profile = one_thread(launched=True).sample(work_s, ["parse"])
    for tid in (4122, 4123):
        profile.thread(tid, "pool", ran=False).sample(pool_s, ["pause"], state)
    return profile


@pytest.mark.parametrize("before, after", [((1, 1, "sleep"), (6, 6, "sleep")), ((1, 6, "lock"), (6, 6, "lock"))])
def test_the_work_comes_before_idle_threads(show, before, after):
    page = show(with_pool(*before), with_pool(*after))
    assert function_names(page) == ["parse"]
    page.click("#with-idle")
    assert function_names(page) == ["parse", "pause"]


@pytest.mark.parametrize("involvement, names", [(0, ["parse"]), (2, ["parse", "transfer"])])
def test_a_comparison_keeps_the_threads_of_a_verdict_as_no_idle_does(show, involvement, names):
    runs = (with_pool(1, 1, "sleep").thread(4124, "teller", ran=False, involvement=involvement) for _ in range(2))
    page = show(*(run.sample(1, ["transfer"], "lock") for run in runs))
    assert sorted(function_names(page)) == names and page.text("#filters") == "--metric wall --no-idle"


def test_the_options_claim_no_idle_only_where_it_gives_these_figures(show):
    runs = (with_pool(1, 1, "sleep").thread(4124, "teller", ran=ran) for ran in (False, True))
    page = show(*(run.sample(1, ["await_customer"], "poll") for run in runs))
    assert function_names(page) == ["parse"] and page.text("#filters") == "--metric wall # and no idle waits"


@pytest.mark.parametrize("state", ["sleep", "lock"])
def test_idle_threads_that_are_the_change_are_shown_and_can_be_left_out(show, state):
    page = show(with_pool(1, 1, state), with_pool(1, 6, state))
    assert function_names(page) == ["pause", "parse"] and box_at(page, 0.5, 0) == ("all", ORANGE)
    page.click("#with-idle")
    assert function_names(page) == ["parse"] and box_at(page, 0.5, 0) == ("all", GREY)


def test_several_runs_a_side_are_named_as_such(browser, tmp_path):
    paths = [one_thread(launched=True).sample(1, ["parse"]).save(tmp_path / f"{run}.stakeout") for run in range(5)]
    open_page(browser, convert("diff", "--before", *paths[:3], "--after", *paths[3:], to=tmp_path / "page.html"))
    assert browser.text("h1") == "2 runs of shop"
    assert browser.text("#subtitles") == (
        "compared with 3 earlier runs · times are of the whole command · means of each side's runs")
