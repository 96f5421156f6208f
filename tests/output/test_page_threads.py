"""The page's list of threads."""

import sqlite3
from contextlib import closing

import pytest
from tests.support.browser import drag_span, open_page
from tests.support.built_profile import Profile, one_thread
from tests.support.harness import build
from tests.support.page import assert_figures_are_the_command_lines, function_names, options_shown, thread_names
from tests.support.pictured import convert
from tests.support.watching import Watch

pytestmark = pytest.mark.alone

DEADLOCK = """Deadlock: 2 threads of process 100 (bank) wait for each other
  thread 298 (teller) waits for mutex audit_lock, held by 299
  thread 299 (auditor) waits for mutex accounts_lock, held by 298
  stuck behind them: 4 threads (290, 295-297)"""


def bank():
    profile = Profile(verdict=DEADLOCK).process(100, "bank").thread(100, "bank").sample(1, ["main"])
    stuck = {**dict.fromkeys([290, 295, 296, 297], "clerk"), 298: "teller", 299: "auditor"}
    for tid in range(101, 300):
        profile.thread(tid, stuck.get(tid, f"pool-{tid % 10}"), ran=False, involvement=(tid in stuck) + (tid >= 298))
        profile.sample(1, ["transfer" if tid in stuck else "wait"], "lock" if tid in stuck else "condition")
    return profile


def rows(page):
    return [row.split()[::2] for row in page.texts("#threads .thread")]


def test_figures_and_order_follow_the_span_and_the_states(show):
    profile = one_thread().sample(6, ["parse"]).sample(4, ["read"], "io")
    page = show(profile.thread(4122, "late").sample(8, ["read"], "io").sample(2, ["send"]))
    assert rows(page) == [["shop", "6.00s"], ["late", "2.00s"]]
    page.fill("#from", "5.5")
    page.press("Enter")
    assert rows(page) == [["late", "2.00s"], ["shop", "0.50s"]]
    page.click("#threads .thread", "shop")
    assert rows(page) == [["late", "2.00s"], ["shop", "0.50s"]] and page.text("#total-cpu") == "0.500s"
    page.click("#clear")
    page.click("#states [value=io]")
    assert rows(page) == [["late", "-"], ["shop", "-"]]


def test_the_threads_of_a_verdict_come_first_and_are_never_hidden(show, tmp_path):
    page = show(bank())
    leading = ["teller", "auditor", *["clerk"] * 4, "bank"]
    assert thread_names(page)[:8] == [*leading, "pool-1"]
    assert page.text("#idle") == "Show 193 idle threads"
    page.click("#with-idle")
    assert thread_names(page) == leading and function_names(page) == ["transfer", "main"]
    assert_figures_are_the_command_lines(page, tmp_path / "0.stakeout", "wall", "--no-idle")
    assert page.text("#filters") == "--metric wall --no-idle"


def test_the_threads_of_a_core_have_no_names_and_are_marked_by_id(show):
    profile = Profile(verdict=DEADLOCK).process(100, "bank").thread(100, "bank").sample(1, ["main"])
    page = show(profile.thread(298, "", ran=False, involvement=2).sample(1, ["transfer"], "lock"))
    assert page.texts("#threads .involved") == ["298"] and not page.is_visible("#dump")


def test_the_page_of_an_incident_has_its_dump_and_all_its_stuck_threads(browser, start, tmp_path):
    target = start(build("hangs/locks.c"), "deadlock", "scattered")
    target.wait_until_blocked()
    with Watch(tmp_path, "-p", target.pid) as watch:
        open_page(browser, convert("report", watch.next_file()[1], to=tmp_path / "page.html"))
    assert "stand_by" in function_names(browser)
    browser.click("#with-idle")
    assert browser.texts("#threads .involved")[2:] == ["client"] * 8 and "stand_by" not in function_names(browser)
    browser.click("#dump summary")
    assert "[deadlocked]" in browser.text("#dump-text")


def test_only_the_verdict_that_is_shown_marks_threads(browser, tmp_path):
    later = Profile(verdict="Spinning").process(7, "shop").thread(7, "spinner", involvement=2).sample(1, ["spin"])
    paths = bank().save(tmp_path / "bank.stakeout"), later.save(tmp_path / "later.stakeout")
    open_page(browser, convert("report", *paths, to=tmp_path / "page.html"))
    assert browser.texts("#verdict, #threads .involved") == ["Spinning", "spinner"]


def test_a_recording_that_does_not_tell_the_verdicts_threads_shows_them_all(browser, tmp_path):
    path = bank().save(tmp_path / "old.stakeout")
    with closing(sqlite3.connect(path)) as recording:
        recording.execute("ALTER TABLE threads DROP COLUMN involvement")
    open_page(browser, convert("report", path, to=tmp_path / "page.html"))
    assert browser.text("#thread-count") == "200" and "transfer" in function_names(browser)


def test_threads_are_searched_by_name_or_id_and_picked(show):
    page = show(bank())
    page.press("Shift+T", *"257")
    assert thread_names(page) == ["pool-7"] and page.text("#thread-count") == "1 of 200"
    page.press("x")
    assert page.text("#threads") == "No thread matches."
    page.fill("#thread-search", "clerk")
    page.press("Enter")
    assert options_shown(page)[2:] == ["--thread", "290,295-297"]


def test_rows_that_the_options_cannot_tell_apart_are_picked_together(show, tmp_path):
    profile = one_thread().sample(4, ["parse"]).thread(0, "[unsampled]").sample(2, None)
    page = show(profile.process(5000, "ls").thread(0, "[unsampled]").sample(1, None))
    page.click("#threads .thread", "[unsampled]")
    assert page.texts("#threads [aria-selected=true] .name") == ["[unsampled]"] * 2
    assert_figures_are_the_command_lines(page, tmp_path / "0.stakeout", "wall", "--thread", "[unsampled]")
    page.click("#threads .thread", "[unsampled]")
    assert options_shown(page) == ["--metric", "wall"]


def test_the_list_is_resized_by_its_corner(show):
    page = show(bank())
    drag_span(page, 0.2, 0.4)
    options, count, corner = options_shown(page), len(thread_names(page)), page.box("#threads")
    page.drag(*((corner["right"] - 4, corner["bottom"] - 4 + down) for down in (0, 100, 230)))
    assert len(thread_names(page)) >= count + 10 and options_shown(page) == options
