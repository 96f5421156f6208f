"""The HTML page's figures and its main parts, used in a browser as a person would."""

import re

import pytest
from tests.support.browser import drag_span, first, open_page
from tests.support.built_profile import Frame, Profile, one_thread
from tests.support.harness import as_json, build, rows_by_name, stakeout
from tests.support.page import (FLAME_ROW_PX, assert_figures_are_the_command_lines, box_point, close_to, colour_at,
                                function_names, options_shown, rows_of, shop, thread_names, times_of, tooltip_at)
from tests.support.pictured import MARKUP_FUNCTION, MARKUP_THREAD, convert, record_pictured

# So that only one browser runs at a time.
pytestmark = pytest.mark.alone


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record_pictured(tmp_path_factory.mktemp("page") / "run.stakeout")


@pytest.fixture(scope="module")
def recorded_page(recording):
    return convert("report", recording, to=recording.with_suffix(".html"))


@pytest.fixture
def page(browser, recorded_page):
    open_page(browser, recorded_page)
    return browser


def tid_of(recording, name):
    return str(rows_by_name(as_json("report", recording, "--view", "threads"))[name]["tid"])


def test_figures_equal_the_command_lines_in_each_metric(page, recording):
    for metric in "wall", "cpu", "wait":
        page.click(f"#metric [value={metric}]")
        assert_figures_are_the_command_lines(page, recording, metric, "--no-idle")
    page.click("#with-idle")
    assert_figures_are_the_command_lines(page, recording, "wait")


def test_a_span_threads_and_states_filter_the_figures(page, recording):
    drag_span(page, 0.7, 0.2)
    start, end = (float(page.value(field)) for field in ("#from", "#to"))
    duration_s = as_json("report", recording)["run"]["duration_s"]
    assert (start, end) == pytest.approx((0.2 * duration_s, 0.7 * duration_s), abs=0.002)
    options = ["--time", f"{start}s..{end}s"]
    assert_figures_are_the_command_lines(page, recording, "wall", *options, "--no-idle")

    page.click("#threads .thread", "<b>")
    options += ["--thread", tid_of(recording, MARKUP_THREAD)]
    assert_figures_are_the_command_lines(page, recording, "wall", *options)
    page.click("#states [value=sleep]")
    assert_figures_are_the_command_lines(page, recording, "wall", *options, "--state", "sleep")
    page.click("#clear")
    assert_figures_are_the_command_lines(page, recording, "wall", "--no-idle")


def test_threads_and_a_span_are_picked_by_keyboard(page, recording):
    page.press("2", "t", " ", "Shift+Tab", "Shift+Tab", *"0.1", "Tab", *"0.35", "Enter")
    options = ["--time", "0.1s..0.35s", "--thread", tid_of(recording, "worker")]
    assert_figures_are_the_command_lines(page, recording, "cpu", *options)
    page.press("Escape", "Escape")
    assert page.text("#filters") == "--metric cpu --no-idle"


@pytest.mark.parametrize("function", ["descend", "churn"])
def test_calls_source_and_disassembly_follow_the_filters(page, recording, function):
    drag_span(page, 0.1, 0.9)
    views = [f"--view={view}={function}" for view in ("callers", "source", "disasm")]
    report = as_json("report", recording, *options_shown(page), *views)
    calls, source, code = ([row for row in view["rows"] if row["wall_incl_s"]] for view in report["views"])
    page.fill("#search", function)
    page.press("Enter")
    assert page.text("#detail-name") == function
    assert {(row["kind"], row["name"]): row["seconds"] for row in rows_of(page, "detail-rows") if row["name"]} == {
        (row["relation"], row["name"]): close_to(row["wall_incl_s"]) for row in calls if row["relation"] != "self"}

    for tab, expected, column in ("source", source, "source"), ("disassembly", code, "instruction"):
        page.click(f"#tabs [value={tab}]")
        shown = [row for row in rows_of(page, "detail-rows") if any(row["seconds"])]
        assert shown and [row["seconds"] for row in shown] == [times_of(row, "wall") for row in expected]
        assert all(ours["name"].startswith(row[column]) for ours, row in zip(shown, expected))


def test_names_stay_text(page):
    page.click("#subtitles")
    page.fill("#search", "onerror")
    page.press("Enter", "c")
    assert function_names(page) == [MARKUP_FUNCTION] == [page.text("#detail-name")]
    assert MARKUP_THREAD in thread_names(page)
    assert "<i>nightly</i>" in page.text("#subtitles") and "<i>nightly</i>" in page.text("#facts")
    assert page.evaluate("document.querySelectorAll('img, #threads b, header i').length") == 0


def test_the_flame_graph_zooms_and_inverts_by_pointer(show):
    page = show(shop())
    assert tooltip_at(page, 0.59, 2) == ["parse", "6.00s, 60.0%", "shop"]
    assert tooltip_at(page, 0.55, 3) is None
    page.click_at(*box_point(page, 0.61, 2))
    assert page.text("#detail-name") == "send"
    assert [tooltip_at(page, share, 3)[:2] for share in (0.24, 0.26)] == [
        ["hash", "1.00s, 10.0%"], ["operator()", "3.00s, 30.0%"]]
    page.click("#zoom-out")
    assert tooltip_at(page, 0.24, 2)[0] == "parse"
    page.click("#order [value=inverted]")
    assert [tooltip_at(page, 0.55, depth)[:2] for depth in (1, 2)] == [
        ["hash", "6.00s, 60.0%"], ["send", "1.00s, 10.0%"]]


def test_the_flame_graph_and_the_table_work_by_keyboard(show):
    page = show(shop())
    page.press("g", "ArrowDown", "ArrowDown", "ArrowRight", "Enter", "ArrowDown")
    assert page.texts("#flame-status > *") == ["operator()", "3.00s, 30.0%"]
    assert tooltip_at(page, 0.1, 2)[0] == "send"
    page.press("Backspace")
    assert tooltip_at(page, 0.2, 2)[0] == "parse"
    page.press("f", "Home")
    assert page.text("#detail-name") == "hash"
    page.focus("#detail-rows")
    page.press("ArrowDown", "ArrowDown", "Enter")
    assert page.text("#detail-name") == "send"
    page.press("?")
    assert page.is_visible("#help")


@pytest.mark.parametrize("total_s", [0.5, 30, 2000])
def test_figures_are_spelled_as_in_the_terminal(show, tmp_path, total_s):
    page = show(one_thread().sample(total_s, ["main"]).sample(total_s / 7, ["main", "log"]).sample(1e-4, ["rare"]))
    lines = stakeout("report", tmp_path / "0.stakeout", "--columns", "wall,name,module").stdout.splitlines()
    assert [row["text"].split() for row in rows_of(page, "functions")] == [line.split() for line in lines[-3:]]


def test_the_table_sorts(show):
    page = show(shop())
    assert function_names(page) == ["hash", "operator()", "parse", "main", "send"]
    page.click("#function-headings [value=inclusive]")
    assert function_names(page)[::4] == ["main", "operator()"]
    page.click("#function-headings [value=function]")
    page.press("Enter")
    assert function_names(page) == ["send", "parse", "operator()", "main", "hash"]


def test_search_takes_text_or_a_pattern_and_dims_the_rest(show):
    page = show(shop())
    page.press("/")
    for typed, names, matches in [
        ("R()", ["operator()"], "1 function, 30.0%"),
        ("[", [], "0 functions, 0%"),
        ("^(hash|parse)$", ["hash", "parse"], "2 functions, 70.0%"),
    ]:
        page.fill("#search", typed)
        assert (function_names(page), page.text("#matches")) == (names, matches)
    parse, send = (colour_at(page, "#flame-canvas", share, 2.5 * FLAME_ROW_PX)[3] for share in (0.5, 0.9))
    assert parse == 255 and send < 128
    page.press("Escape")
    assert len(function_names(page)) == 5


def test_the_timeline_shows_states_or_functions_in_either_theme(show):
    page = show(shop())

    def colours(y=16):
        return [tuple(colour_at(page, "#threads canvas", share, y)) for share in (0.25, 0.55, 0.65, 0.85)]

    running, _, _, io = light = colours()
    assert light == [running] * 3 + [io] and running != io
    assert [alpha for *_, alpha in colours(y=2)] == [255, 255, 255, 0]
    background = "getComputedStyle(document.body).backgroundColor"
    light_background = page.evaluate(background)
    page.press("d")
    assert page.evaluate(background) != light_background and colours() != light
    page.press("c")
    in_hash, in_parse, in_hash_again, waiting = colours()
    assert in_hash == in_hash_again and len({in_hash, in_parse, waiting}) == 3

    drag_span(page, 0.5, 0.7)
    page.press("z")
    assert colours() == [in_parse] + [in_hash] * 3
    track = page.box("#threads canvas")
    page.point_at(track["x"] + 20, track["y"] + 5)
    assert re.fullmatch(r"5\.0\d\ds: running\nparse\nmain", "\n".join(page.texts("#tooltip > div")))


def test_a_verdict_comes_first_and_keeps_idle_threads_in_view(show):
    profile = Profile(verdict="Deadlock: <2> threads").process(7, "bank").thread(7, "bank").sample(1, ["main"])
    page = show(profile.thread(8, "teller", ran=False).sample(1, ["transfer"], "lock"))
    assert page.text("main > :first-child") == "Deadlock: <2> threads"
    assert sorted(function_names(page)) == ["main", "transfer"]


def test_the_page_of_a_dump_names_the_deadlock(browser, start, tmp_path):
    target = start(build("hangs/locks.c"), "deadlock")
    target.wait_until_blocked()
    open_page(browser, convert("dump", "-p", target.pid, to=tmp_path / "dump.html"))
    assert browser.text("#verdict b").startswith("Deadlock")
    assert {"transfer", "audit"} <= set(function_names(browser))


def test_many_threads_and_a_deep_stack_can_be_reached(show):
    profile = one_thread().sample(1000, [*["descend"] * 5000, "bottom"])
    for tid in range(5000, 7000):
        profile.thread(tid, "pool").sample(0.01, ["wait"], "condition")
    page = show(profile)
    page.evaluate("document.getElementById('flame').scrollTop = 1e6")
    assert tooltip_at(page, 0.5, page.box("#flame")["height"] / FLAME_ROW_PX - 1)[0] == "bottom"
    page.press("t", "End", "Enter")
    assert (page.text("#filters"), function_names(page)) == ("--metric wall --thread 6999", ["wait"])


def test_a_selection_without_samples_opens(show):
    page = show(shop(), options=["--state", "lock"])
    drag_span(page, 0.2, 0.4)
    page.press("g", "ArrowDown", "Enter", "f", "ArrowDown", "Enter", "c")
    assert function_names(page) == [] and page.text("#nothing") == "These filters leave no samples."


def test_a_span_holds_no_more_of_a_thread_than_its_length(show):
    page = show(one_thread().sample(1.5, ["one"], ticks=(1.4, 0.01)).sample(1.5, ["two"], ticks=(1.9, 0.01)))
    for field, seconds in [("#from", "1"), ("#to", "2")]:
        page.fill(field, seconds)
        page.press("Enter")
    assert [row["seconds"] for row in rows_of(page, "functions")] == [close_to(0.5, 0.5)] * 2


def faulting(events):
    profile = one_thread(counters=["page-faults", "cs"], launched=True).sample(4, ["main", "parse"])
    profile.count("page-faults", events, ["main", "fill"], at=3).count("page-faults", 100, ["main", "parse"], at=1)
    return profile.thread(4122, "timer", ran=False).sample(4, ["tick"], "sleep").count("cs", 40, ["tick"], at=1)


def test_counters_are_metrics(show):
    page = show(faulting(900))
    assert [page.text(f"#total-{name}") for name in ("page-faults", "cs")] == ["1,000", "40"]
    page.click("#metric [value=page-faults]")
    assert [row["text"].split()[:2] for row in rows_of(page, "functions")[:2]] == [["900", "90.0%"], ["100", "10.0%"]]
    assert tooltip_at(page, 0.5, 2)[:2] == ["fill", "900, 90.0%"]
    drag_span(page, 0.1, 0.5)
    assert page.text("#total-page-faults") == "100" and function_names(page) == ["parse", "main"]
    page.press("5")
    assert function_names(page) == ["tick"]


def test_comparison_by_a_counter(show):
    page = show(faulting(900), faulting(1800), options=["--metric", "faults"])
    assert rows_of(page, "functions")[0]["text"].split()[:4] == ["900", "1,800", "+900", "2.00×"]
    assert page.is_visible("#functions-0 .grown")
    assert colour_at(page, "#flame-canvas", 0.5, 2.5 * FLAME_ROW_PX)[:3] == [0xF0, 0x7F, 0x3C]


def test_instructions_per_cycle_need_samples(show):
    profile = one_thread(counters=["cycles", "instructions"]).sample(2, ["often"]).sample(1, ["seldom"])
    for name, samples in ("often", 100), ("seldom", 99):
        profile.count("cycles", 2000, [name], samples=samples).count("instructions", 3000, [name], samples=samples)
    assert [row["text"].split()[4] for row in rows_of(show(profile), "functions")] == ["1.50", "seldom"]


def test_a_page_says_what_it_was_written_with(show, tmp_path):
    written = ["--state", "running,io", "--time", "1.0s..9.0s", "--focus", "send|it's <i>", "--own-code"]
    page = show(shop(), options=[*written, "--metric", "cpu"])
    assert page.text("#written") == (
        "Written with --state running,io --time 1.0s..9.0s --focus 'send|it'\\''s <i>' --own-code. "
        "That keeps 30.0% of the run's wall time and 14.3% of its CPU time; shares are of that part.")
    assert_figures_are_the_command_lines(page, tmp_path / "0.stakeout", "cpu", *written)
    page.click("#states [value=io]")
    page.fill("#from", "8")
    page.press("Tab", *"20", "Enter", "Escape", "1")
    narrowed = ["--state", "io", "--time", "8s..9s", *written[4:]]
    assert_figures_are_the_command_lines(page, tmp_path / "0.stakeout", "wall", *narrowed)
    assert not show(shop()).is_visible("#written")


def test_filters_that_leave_nothing_say_so(show):
    page = show(shop())
    assert not page.is_visible("#nothing, .notice")
    drag_span(page, 0.8, 0.9)
    page.press("2")
    assert page.texts("#nothing, .notice") == ["These filters leave no CPU time.", "The filters leave no function."]
    assert not page.is_visible("#details")
    page.press("1", "/", *"parse")
    assert page.texts("#nothing, .notice") == ["The filters leave no function that matches the search."]
    page.press("x")
    assert page.texts("#nothing, .notice") == ["No function matches the search."]


def test_escape_leaves_each_field(show):
    page = show(shop())
    for field, metric, key in ("#search", "cpu", "2"), ("#thread-search", "wait", "3"), ("#from", "wall", "1"):
        page.fill(field, "" if field == "#from" else "pa")
        page.press("Escape", key)
        assert (page.value(field), options_shown(page)) == ("", ["--metric", metric])


def test_the_details_are_of_a_function_in_the_table(show):
    page = show(shop())
    page.click("#functions [role=option]", "operator()")
    for key, name in ("1", "operator()"), ("2", "hash"), ("1", "operator()"):
        page.press(key)
        assert page.texts("#functions [aria-selected=true] function-name, #detail-name") == [name, name]


def test_search_scrolls_the_graph_to_a_deep_match(show):
    page = show(one_thread().sample(3, ["main", *["descend"] * 200, "needle", *["deeper"] * 50]).sample(1, ["main"]))
    page.press("/", *"needle")
    flame, match = page.box("#flame"), page.box("#flame-cursor")
    assert flame["top"] < match["top"] < match["bottom"] < flame["bottom"]
    assert tooltip_at(page, 0.5, (match["top"] - flame["top"]) / FLAME_ROW_PX)[0] == "needle"


def test_the_source_has_room_and_long_lines_scroll(show, user):
    source = user.folder / "shop.c"
    source.write_text("step();\n" * 39 + f"call({'argument, ' * 30}last);\n" + "step();\n" * 40)
    profile = one_thread()
    for line in 20, 40, 40, 60:
        profile.sample(1, [Frame("work", file=str(source), line=line, first_line=1)])
    page = show(profile, view="#tab=source", size=(1280, 720))
    assert page.box("#detail-rows")["height"] > 20 * page.box("#detail-rows .code")["height"]
    page.evaluate(f"{first('#detail-rows')}.scrollLeft = 1e6")
    end = page.evaluate(f"""(() => {{
        const text = new Range();
        text.selectNodeContents({first("#detail-rows code", "last")});
        return text.getBoundingClientRect().right;
    }})()""")
    pane = page.box("#detail-rows")
    assert pane["right"] - 50 < end <= pane["right"] + 1


def test_unsampled_time_is_explained(show):
    page = show(one_thread().sample(3, None).sample(1, ["main"]))
    assert page.text("#detail-name") == "[unsampled]"
    assert "the kernel counted" in page.text("#detail-notes") and "the kernel counted" in tooltip_at(page, 0.3, 1)[-1]
