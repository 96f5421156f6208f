"""The HTML page, and speedscope's viewer, used in Chromium as a person would use them."""

import json
import re

import pytest
from tests.support.browser import box_of, browser_page, drag_span, open_in_speedscope, open_page
from tests.support.built_profile import Profile, one_thread
from tests.support.harness import as_json, build, rows_by_name, stakeout
from tests.support.pictured import MARKUP_FUNCTION, MARKUP_THREAD, convert, record_pictured

# So that they all run in one process, which starts one browser.
pytestmark = pytest.mark.alone

FLAME_ROW_PX = 18

READ_ROWS = """async (id) => {
    const list = document.getElementById(id);
    list.parentElement.style.height = `${list.scrollHeight + 200}px`;
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    return [...list.firstChild.children].map((row) => ({
        kind: row.className.replace('cursor', '').trim(),
        name: row.querySelector('.name, code')?.textContent ?? null,
        text: row.innerText,
        seconds: [...row.querySelectorAll('data')].map(({value}) => value / 1e9),
    }));
}"""


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page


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


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of one built profile, or the comparison of two."""

    def show_profiles(*profiles, options=()):
        paths = [profile.save(tmp_path / f"{number}.stakeout") for number, profile in enumerate(profiles)]
        open_page(browser, convert("diff" if paths[1:] else "report", *paths, *options, to=tmp_path / "page.html"))
        return browser

    return show_profiles


def shop():
    profile = one_thread().sample(5, ["main", "parse", "hash"]).sample(1, ["main", "parse"])
    return profile.sample(1, ["main", "send", "hash"]).sample(3, ["main", "send", "operator()"], "io")


def rows_of(page, list_id):
    return page.evaluate(f"({READ_ROWS})({json.dumps(list_id)})")


def function_names(page):
    return [row["name"] for row in rows_of(page, "functions")]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def point_at_box(page, share, depth):
    flame = box_of(page, "#flame-canvas")
    point = flame["x"] + share * flame["width"], flame["y"] + (depth + 0.5) * FLAME_ROW_PX
    page.mouse.move(*point)
    return point


def tooltip_at(page, share, depth):
    point_at_box(page, share, depth)
    return page.innerText("#tooltip").splitlines() if page.isVisible("#tooltip") else None


def colour_at(page, selector, share, y):
    code = "(canvas, share, y) => [...canvas.getContext('2d').getImageData(share * canvas.width, y, 1, 1).data]"
    return page.evaluate(f"({code})(document.querySelector({json.dumps(selector)}), {share}, {y})")


def close_to(*seconds):
    return pytest.approx(list(seconds), abs=1e-6)


def times_of(row, metric):
    return close_to(row[f"{metric}_excl_s"], row[f"{metric}_incl_s"])


def assert_figures_are_the_command_lines(page, recording, metric, *options):
    """The options are also those that the page says it has in force."""
    assert page.textContent("#filters").split() == list(options)
    report = as_json("report", recording, *options)
    expected = {name: times_of(row, metric) for name, row in rows_by_name(report).items() if row[f"{metric}_incl_s"]}
    assert expected and {row["name"]: row["seconds"] for row in rows_of(page, "functions")} == expected
    totals = [float(page.getAttribute(f"#total-{kind} data", "value")) / 1e9 for kind in ("wall", "cpu")]
    assert totals == close_to(report["total"]["wall_s"], report["total"]["cpu_s"])


def tid_of(recording, name):
    return str(rows_by_name(as_json("report", recording, "--view", "threads"))[name]["tid"])


def test_figures_equal_the_command_lines_in_each_metric(page, recording):
    for metric in "wall", "cpu", "wait":
        page.click(f"#metric [value={metric}]")
        assert_figures_are_the_command_lines(page, recording, metric, "--no-idle")
    page.check("#with-idle")
    assert_figures_are_the_command_lines(page, recording, "wait")


def test_a_span_threads_and_states_filter_the_figures(page, recording):
    drag_span(page, 0.7, 0.2)
    start, end = (float(page.inputValue(field)) for field in ("#from", "#to"))
    duration_s = as_json("report", recording)["run"]["duration_s"]
    assert (start, end) == pytest.approx((0.2 * duration_s, 0.7 * duration_s), abs=0.002)
    options = ["--time", f"{start}s..{end}s"]
    assert_figures_are_the_command_lines(page, recording, "wall", *options, "--no-idle")

    page.click("#threads .thread >> text=<b>")
    options += ["--thread", tid_of(recording, MARKUP_THREAD)]
    assert_figures_are_the_command_lines(page, recording, "wall", *options, "--no-idle")
    page.click("#states [value=sleep]")
    assert_figures_are_the_command_lines(page, recording, "wall", *options, "--state", "sleep", "--no-idle")
    page.click("#clear")
    assert_figures_are_the_command_lines(page, recording, "wall", "--no-idle")


def test_threads_and_a_span_are_picked_by_keyboard(page, recording):
    press(page, "2", "t", " ", "Shift+Tab", "Shift+Tab", *"0.1", "Tab", *"0.35", "Enter")
    options = ["--time", "0.1s..0.35s", "--thread", tid_of(recording, "worker"), "--no-idle"]
    assert_figures_are_the_command_lines(page, recording, "cpu", *options)
    press(page, "Escape")
    assert page.textContent("#filters") == "--no-idle"


@pytest.mark.parametrize("function", ["descend", "churn"])
def test_calls_source_and_disassembly_follow_the_filters(page, recording, function):
    drag_span(page, 0.1, 0.9)
    views = [f"--view={view}={function}" for view in ("callers", "source", "disasm")]
    report = as_json("report", recording, *page.textContent("#filters").split(), *views)
    calls, source, code = ([row for row in view["rows"] if row["wall_incl_s"]] for view in report["views"])
    page.fill("#search", function)
    press(page, "Enter")
    assert page.textContent("#detail-name") == function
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
    press(page, "Enter", "c")
    assert function_names(page) == [MARKUP_FUNCTION] == [page.textContent("#detail-name")]
    assert page.textContent("#threads .name >> text=<b>") == MARKUP_THREAD
    assert "<i>nightly</i>" in page.innerText("#subtitles") and "<i>nightly</i>" in page.innerText("#facts")
    assert page.evaluate("document.querySelectorAll('img, #threads b, header i').length") == 0


def test_the_flame_graph_zooms_and_inverts_by_pointer(show):
    page = show(shop())
    assert tooltip_at(page, 0.59, 2) == ["parse", "6.00s, 60.0%", "shop"]
    assert tooltip_at(page, 0.55, 3) is None
    page.mouse.click(*point_at_box(page, 0.61, 2))
    assert page.textContent("#detail-name") == "send"
    assert [tooltip_at(page, share, 3)[:2] for share in (0.24, 0.26)] == [
        ["hash", "1.00s, 10.0%"], ["operator()", "3.00s, 30.0%"]]
    page.click("#zoom-out")
    assert tooltip_at(page, 0.24, 2)[0] == "parse"
    page.click("text=Inverted")
    assert [tooltip_at(page, 0.55, depth)[:2] for depth in (1, 2)] == [
        ["hash", "6.00s, 60.0%"], ["send", "1.00s, 10.0%"]]


def test_the_flame_graph_and_the_table_work_by_keyboard(show):
    page = show(shop())
    press(page, "g", "ArrowDown", "ArrowDown", "ArrowRight", "Enter", "ArrowDown")
    assert page.innerText("#flame-status") == "operator() 3.00s, 30.0% · shop"
    assert tooltip_at(page, 0.1, 2)[0] == "send"
    press(page, "Backspace")
    assert tooltip_at(page, 0.2, 2)[0] == "parse"
    press(page, "f", "Home")
    assert page.textContent("#detail-name") == "hash"
    page.focus("#detail-rows")
    press(page, "ArrowDown", "ArrowDown", "Enter")
    assert page.textContent("#detail-name") == "send"
    press(page, "?")
    assert page.isVisible("#help")


@pytest.mark.parametrize("total_s", [0.5, 30, 2000])
def test_figures_are_spelled_as_in_the_terminal(show, tmp_path, total_s):
    page = show(one_thread().sample(total_s, ["main"]).sample(total_s / 7, ["main", "log"]).sample(1e-4, ["rare"]))
    lines = stakeout("report", tmp_path / "0.stakeout", "--columns", "wall,name,module").stdout.splitlines()
    assert [row["text"].split() for row in rows_of(page, "functions")] == [line.split() for line in lines[-3:]]


def test_the_table_sorts(show):
    page = show(shop())
    assert function_names(page) == ["hash", "operator()", "parse", "main", "send"]
    page.click("#function-headings >> text=inclusive")
    assert function_names(page)[::4] == ["main", "operator()"]
    page.dblclick("#function-headings >> text=function")
    assert function_names(page) == ["send", "parse", "operator()", "main", "hash"]


def test_search_takes_text_or_a_pattern_and_dims_the_rest(show):
    page = show(shop())
    press(page, "/")
    for typed, names, matches in [
        ("R()", ["operator()"], "1 function, 30.0%"),
        ("[", [], "0 functions, 0%"),
        ("^(hash|parse)$", ["hash", "parse"], "2 functions, 70.0%"),
    ]:
        page.fill("#search", typed)
        assert (function_names(page), page.textContent("#matches")) == (names, matches)
    parse, send = (colour_at(page, "#flame-canvas", share, 2.5 * FLAME_ROW_PX)[3] for share in (0.5, 0.9))
    assert parse == 255 and send < 128
    press(page, "Escape")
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
    press(page, "d")
    assert page.evaluate(background) != light_background and colours() != light
    press(page, "c")
    in_hash, in_parse, in_hash_again, waiting = colours()
    assert in_hash == in_hash_again and len({in_hash, in_parse, waiting}) == 3

    drag_span(page, 0.5, 0.7)
    press(page, "z")
    assert colours() == [in_parse] + [in_hash] * 3
    page.hover("#threads canvas", position={"x": 20, "y": 5})
    assert re.fullmatch(r"5\.0\d\ds: running\nparse\nmain", page.innerText("#tooltip"))


def test_a_verdict_comes_first_and_keeps_idle_threads_in_view(show):
    profile = Profile(verdict="Deadlock: <2> threads").process(7, "bank").thread(7, "bank").sample(1, ["main"])
    page = show(profile.thread(8, "teller", ran=False).sample(1, ["transfer"], "lock"))
    assert page.innerText("main > :first-child").strip() == "Deadlock: <2> threads"
    assert sorted(function_names(page)) == ["main", "transfer"]


def test_the_page_of_a_dump_names_the_deadlock(browser, start, tmp_path):
    target = start(build("hangs/locks.c"), "deadlock")
    target.wait_until_blocked()
    open_page(browser, convert("dump", "-p", target.pid, to=tmp_path / "dump.html"))
    assert browser.innerText("#verdict b").startswith("Deadlock")
    assert {"transfer", "audit"} <= set(function_names(browser))


def test_many_threads_and_a_deep_stack_can_be_reached(show):
    profile = one_thread().sample(1000, [*["descend"] * 5000, "bottom"])
    for tid in range(5000, 7000):
        profile.thread(tid, "pool").sample(0.01, ["wait"], "condition")
    page = show(profile)
    page.evaluate("document.getElementById('flame').scrollTop = 1e6")
    assert tooltip_at(page, 0.5, box_of(page, "#flame")["height"] / FLAME_ROW_PX - 1)[0] == "bottom"
    press(page, "t", "End", "Enter")
    assert (page.textContent("#filters"), function_names(page)) == ("--thread 6999", ["wait"])


def test_a_selection_without_samples_opens(show, tmp_path):
    page = show(shop(), options=["--state", "lock"])
    drag_span(page, 0.2, 0.4)
    press(page, "g", "ArrowDown", "Enter", "f", "ArrowDown", "Enter", "c")
    assert function_names(page) == []
    empty = convert("report", tmp_path / "0.stakeout", "--state", "lock", to=tmp_path / "empty.speedscope.json")
    open_in_speedscope(page, empty)
    assert "no samples" in page.innerText("body")


def test_a_comparison_has_the_command_lines_figures(browser, recording, tmp_path):
    runs = recording, record_pictured(tmp_path / "later.stakeout", "moved")
    open_page(browser, convert("diff", *runs, to=tmp_path / "diff.html"))
    press(browser, "2")
    columns = [f"{figure}_{kind}" for kind in ("excl", "incl") for figure in ("before", "after", "change")]
    expected = {
        name: close_to(*(row[column] for column in columns))
        for name, row in rows_by_name(as_json("diff", *runs, "--metric", "cpu")).items()
        if row["before_incl"] or row["after_incl"]
    }
    assert {"parse", "compress"} <= set(expected)
    assert {row["name"]: row["seconds"] for row in rows_of(browser, "functions")} == expected


def test_a_comparison_marks_real_changes_and_shows_what_is_gone(show):
    before = one_thread(launched=True).sample(6, ["main", "parse"]).sample(4, ["main", "send"])
    page = show(before, one_thread(launched=True).sample(6, ["main", "compress"]).sample(4.05, ["main", "send"]))
    marks = "[...document.querySelectorAll('#functions :is(.grown, .shrunk)')].map((cell) => cell.textContent)"
    assert sorted(page.evaluate(marks)) == ["+6.00snew"] * 2 + ["-6.00sgone"] * 2
    for side, name, colour in ("After", "compress", [0xF0, 0x7F, 0x3C]), ("Before", "parse", [0x55, 0x9F, 0xE8]):
        page.click(f"#side >> text={side}")
        assert tooltip_at(page, 0.5, 2)[0] == name
        assert colour_at(page, "#flame-canvas", 0.5, 2.5 * FLAME_ROW_PX)[:3] == colour


def test_speedscope_opens_our_file_with_our_figures(browser, tmp_path):
    profile = shop().thread(4122, "<b>logger").sample(10, ["log"], "sleep")
    path = convert("report", profile.save(tmp_path / "run.stakeout"), to=tmp_path / "run.speedscope.json")
    open_in_speedscope(browser, path)
    browser.click("text=Sandwich")
    browser.waitForSelector("td >> text=hash")
    assert browser.innerText("tr:has-text('parse')").split() == ["6.00s", "(60%)", "1.00s", "(10%)", "parse"]

    file = json.loads(path.read_text())
    assert [thread["name"] for thread in file["profiles"]] == ["shop (4121)", "<b>logger (4122)"]
    leaves = [file["shared"]["frames"][stack[-1]]["name"] for stack in file["profiles"][0]["samples"]]
    assert leaves == ["hash", "parse", "hash", "operator()"]
    assert file["profiles"][0]["weights"] == [5e9, 1e9, 1e9, 3e9]


def test_a_span_holds_no_more_of_a_thread_than_its_length(show):
    page = show(one_thread().sample(1.5, ["one"], ticks=(1.4, 0.01)).sample(1.5, ["two"], ticks=(1.9, 0.01)))
    for field, seconds in [("#from", "1"), ("#to", "2")]:
        page.fill(field, seconds)
        press(page, "Enter")
    assert [row["seconds"] for row in rows_of(page, "functions")] == [close_to(0.5, 0.5)] * 2


def test_a_comparison_puts_the_work_before_idle_threads(show):
    def run(seconds):
        profile = one_thread(launched=True).sample(seconds, ["parse"])
        for tid in (4122, 4123):
            profile.thread(tid, "pool", ran=False).sample(seconds, ["pause"], "sleep")
        return profile

    page = show(run(1), run(6))
    assert function_names(page) == ["parse"]
    page.click("#with-idle")
    assert function_names(page) == ["parse", "pause"]


def faulting(events):
    profile = one_thread(counters=["page-faults", "cs"], launched=True).sample(4, ["main", "parse"])
    profile.count("page-faults", events, ["main", "fill"], at=3).count("page-faults", 100, ["main", "parse"], at=1)
    return profile.thread(4122, "timer", ran=False).sample(4, ["tick"], "sleep").count("cs", 40, ["tick"], at=1)


def test_counters_are_metrics(show):
    page = show(faulting(900))
    assert [page.innerText(f"#total-{name}") for name in ("page-faults", "cs")] == ["1,000", "40"]
    page.click("#metric [value=page-faults]")
    assert [row["text"].split()[:2] for row in rows_of(page, "functions")[:2]] == [["900", "90.0%"], ["100", "10.0%"]]
    assert tooltip_at(page, 0.5, 2)[:2] == ["fill", "900, 90.0%"]
    drag_span(page, 0.1, 0.5)
    assert page.innerText("#total-page-faults") == "100" and function_names(page) == ["parse", "main"]
    press(page, "5")
    assert function_names(page) == ["tick"]


def test_comparison_by_a_counter(show):
    page = show(faulting(900), faulting(1800), options=["--metric", "faults"])
    assert rows_of(page, "functions")[0]["text"].split()[:4] == ["900", "1,800", "+900", "2.00×"]
    assert page.isVisible("#functions-0 .grown >> nth=0")


def test_instructions_per_cycle_need_samples(show):
    profile = one_thread(counters=["cycles", "instructions"]).sample(2, ["often"]).sample(1, ["seldom"])
    for name, samples in ("often", 100), ("seldom", 99):
        profile.count("cycles", 2000, [name], samples=samples).count("instructions", 3000, [name], samples=samples)
    assert [row["text"].split()[4] for row in rows_of(show(profile), "functions")] == ["1.50", "seldom"]
