"""Counters as metrics, in every view and format."""

import csv
import json
import re
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from tests.support.built_profile import Frame, Profile, libc, one_thread
from tests.support.harness import STAKEOUT, as_json, build, folded, rows_by_name, stakeout, wait_until
from tests.support.on_terminal import on_terminal

PARSE, FILL = ["main", "parse"], ["main", Frame("fill", line=31, first_line=30)]


def shop(counters=("page-faults", "cs")):
    """`fill` has counts and no time, and so has [unsampled]. The idle thread has all context switches."""
    profile = one_thread(counters=counters, lost_samples=3, throttlings=2).sample(4, PARSE)
    profile.count("page-faults", 900, FILL, at=3).count("page-faults", 100, PARSE, at=2.5)
    profile.thread(4122, "timer", ran=False).sample(4, ["tick", *libc("sleep")], "sleep")
    profile.count("cs", 40, ["tick", *libc("sleep")], at=1)
    return profile.thread(0, "[unsampled]").count("page-faults", 24, None, at=4, samples=0)


@pytest.fixture
def recording(tmp_path):
    return shop().save(tmp_path / "shop.stakeout")


def counts(report, key="page_faults", view=0):
    rows = report["views"][view]["rows"]
    return {row["name"]: (row[f"{key}_excl"], row[f"{key}_incl"]) for row in rows if row[f"{key}_incl"]}


FUNCTIONS = {"fill": (900, 900), "parse": (100, 100), "main": (0, 1000), "[unsampled]": (24, 24)}


@pytest.mark.parametrize("metric", ["wall", "cs", "page-faults"])
@pytest.mark.parametrize("view, expected", [
    ("functions", FUNCTIONS),
    ("lines", FUNCTIONS),
    ("tree", FUNCTIONS),
    ("modules", {"shop": (1000, 1000), "[no module]": (24, 24)}),
    ("threads", {"shop": (1000, 1000), "[unsampled]": (24, 24)}),
    ("processes", {"shop": (1024, 1024)}),
    ("callers=fill", {"main": (900, 900), "fill": (900, 900)}),
    ("source=fill", {"fill": (900, 900)}),
])
def test_every_view_has_every_counter(recording, view, expected, metric):
    assert counts(as_json("report", recording, "--view", view, "--metric", metric)) == expected


def test_waits_have_the_counts_of_their_lines(tmp_path):
    first, second = ([Frame("tick", line=line), *libc("sleep")] for line in (5, 9))
    profile = one_thread(counters=["cs"]).sample(1, first, "disk").sample(4, first, "sleep").sample(2, second, "sleep")
    profile.sample(1, [Frame("tick", line=7)], "runnable").count("cs", 7, [Frame("tick", line=8)])
    profile.count("cs", 40, first).count("cs", 300, second).count("cs", 1, PARSE)
    report = as_json("report", profile.save(tmp_path / "run.stakeout"), "--view", "waits", "--metric", "cs")
    assert [(row["state"], row["line"], row["cs_excl"]) for row in report["views"][0]["rows"]] == [
        ("sleep", 9, 300), ("sleep", 5, 40), ("runnable", None, 7), ("disk", 5, 0)]


def test_stalls_have_the_counts_of_their_time(tmp_path):
    poll = ["main", *libc("epoll_wait")]
    profile = one_thread(counters=["page-faults"]).sample(2, poll, "poll").sample(1, PARSE)
    profile.sample(2, poll, "poll").sample(3, FILL).sample(2, poll, "poll")
    for at, events in [(1, 1), (2.5, 20), (4, 300), (5.5, 4000), (7.5, 50000), (9, 600000)]:
        profile.count("page-faults", events, FILL, at=at)
    profile.thread(4122, "other").sample(10, PARSE).count("page-faults", 7, PARSE, at=2.5)
    report = as_json("report", profile.save(tmp_path / "run.stakeout"), "--view", "stalls")
    assert [(row["duration_s"], row["page_faults_excl"]) for row in report["views"][0]["rows"]] == [(3, 54000), (1, 20)]


def test_instructions_have_counts(disassembler, recording):
    assert counts(as_json("report", recording, "--view", "disasm=fill")) == {"fill": (900, 900)}


def test_a_command_that_left_only_counts_is_not_named_after_their_row(tmp_path):
    profile = Profile(launched=True, counters=["cs"]).process(0, "[unsampled]").thread(0, "[unsampled]")
    path = profile.count("cs", 2, None, samples=0).save(tmp_path / "run.stakeout")
    assert "Target   a command that ended at once" in stakeout("report", path).stdout


def test_totals_and_losses(recording):
    report = as_json("report", recording, "--view", "summary")
    assert (report["total"]["page_faults"], report["total"]["cs"]) == (1024, 40)
    assert rows_by_name(report)["page-faults"]["count"] == 1024
    assert (report["run"]["lost_samples"], report["run"]["throttlings"]) == (3, 2)
    assert report["run"]["counters"][0] == {
        "name": "page-faults", "key": "page_faults", "total": 1024, "samples": 1000, "partial": False}
    assert "Counts   1,024 page-faults, 40 cs\n" in stakeout("report", recording).stdout


def test_metric_sorts_and_columns_choose(recording):
    text = stakeout("report", recording, "--metric", "faults", "--columns", "page-faults,cs_incl", "-f", "csv").stdout
    assert list(csv.reader(text.splitlines()))[:2] == [
        ["page_faults_excl", "page_faults_incl", "cs_incl", "name"], ["900", "900", "0", "fill"]]


def test_a_prefix_of_a_counter_is_not_its_name(tmp_path):
    path = one_thread(counters=["cpu-migrations"]).sample(1, PARSE).save(tmp_path / "run.stakeout")
    assert stakeout("report", path, "--columns", "cpu", "-f", "csv").stdout.startswith("cpu_excl_s,cpu_incl_s,name\n")


def test_what_the_run_lacks_is_refused(recording):
    assert "its metrics are wall, cpu, wait, page-faults, cs" in stakeout(
        "report", recording, "--metric", "cycles", status=2).stderr
    assert "no column 'cycles'" in stakeout("report", recording, "--columns", "cycles", status=2).stderr
    result = stakeout("-e", "faults", "--metric", "cs", "--", "echo", "ran", status=2)
    assert "has no counter cs" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("options, faults, switches", [
    (["--time", "..3s"], 100, 40),
    (["--time", "3s..4s"], 924, 0),
    (["--no-idle"], 1024, 40),
    (["--thread", "timer"], 0, 40),
    (["--focus", "fill"], 900, 0),
    (["--state", "running"], 1024, 40),
])
def test_filters(recording, options, faults, switches):
    report = as_json("report", recording, *options)
    assert (report["total"]["page_faults"], report["total"]["cs"]) == (faults, switches)
    assert sum(own for own, _ in counts(report).values()) == faults


def test_no_count_is_lost_silently(recording):
    assert re.search(r"40 +100% +40 +100%  sleep", stakeout("report", recording).stdout)
    assert "counts belong to the state running" in stakeout("report", recording, "--state", "sleep").stderr


def test_stacks_and_exports(recording, tmp_path):
    assert folded("report", recording, "--metric", "page-faults") == {
        ("main", "fill"): 900, ("main", "parse"): 100, ("[unsampled]",): 24}
    svg, pprof, speedscope = (tmp_path / name for name in ("a.svg", "a.pb.gz", "a.speedscope.json"))
    stakeout("report", recording, "--metric", "page-faults", "-o", svg, "-o", pprof, "-o", speedscope)
    assert "fill (900, 87.9%)" in svg.read_text() and "page-faults: 1,024 in" in svg.read_text()
    tracks = json.loads(speedscope.read_text())["profiles"]
    assert [(track["unit"], track["weights"]) for track in tracks] == [("none", [900, 100]), ("none", [24])]
    for options, row in ([], r"900 .* fill"), (["-sample_index=cs"], r"40 .* sleep"):
        assert re.search(row, subprocess.check_output(["go", "tool", "pprof", "-top", *options, pprof], text=True))


def cycles(name="cycles"):
    profile = one_thread(counters=[name, "instructions", "cache-misses", "branch-misses"]).sample(4, PARSE)
    profile.count(name, 8 * 10**9, PARSE, samples=400).count("instructions", 12 * 10**9, PARSE, samples=400)
    profile.count(name, 10**8, FILL, samples=5).count("instructions", 10**8, FILL, samples=5)
    return profile.count("cache-misses", 123456, PARSE).count("branch-misses", 7654321, FILL)


@pytest.mark.parametrize("name", ["cycles", "cpu-cycles"])
def test_instructions_per_cycle_need_samples(tmp_path, name):
    path = cycles(name).save(tmp_path / "run.stakeout")
    ratios = {name: (row["ipc_excl"], row["ipc_incl"]) for name, row in rows_by_name(as_json("report", path)).items()}
    assert ratios == {"parse": (1.5, 1.5), "fill": (None, None), "main": (None, 1.494)}
    assert "; 1.49 instructions per cycle" in stakeout("report", path).stdout


@pytest.mark.parametrize("width", [80, 100, 120])
@pytest.mark.parametrize("view", ["functions", "lines", "threads", "tree", "bottom-up", "source=parse"])
def test_tables_fit_a_terminal(tmp_path, width, view):
    path = cycles().save(tmp_path / "run.stakeout")
    text = on_terminal(width, "report", path, "--view", view, "--metric", "cache-misses", NO_COLOR="1")
    assert max(map(len, text.splitlines())) <= width
    assert "123k  100%" in text and "branch-misses" in text


def test_merging_matches_counters_by_name(recording, tmp_path):
    other = one_thread(counters=["cycles", "faults"]).sample(1, PARSE).count("faults", 5, PARSE, at=0.5)
    paths = recording, other.count("cycles", 70, PARSE).save(tmp_path / "other.stakeout")
    merged = tmp_path / "merged.stakeout"
    assert "only some of the merged recordings counted cs" in stakeout("report", *paths, "-o", merged, "-o", "-").stderr
    for inputs in paths, [merged]:
        counters = as_json("report", *inputs)["run"]["counters"]
        assert [(one["name"], one["total"], one["partial"]) for one in counters] == [
            ("page-faults", 1029, False), ("cs", 40, True), ("cycles", 70, True)]
        assert counts(as_json("report", *inputs, "--time", "4s..")) == {"parse": (5, 5), "main": (0, 5)}


@pytest.mark.parametrize("change, cause", [
    ("""UPDATE counters SET name = 'a", "b'""", "counters.name"),
    ("UPDATE counters SET name = 'faults' WHERE id = 1", "counters.name"),
    ("DELETE FROM counters", "count_tallies.counter"),
    ("DROP TABLE counts", "counters but no counts"),
    ("UPDATE count_tallies SET counter = 2", "count_tallies.counter"),
    ("UPDATE count_tallies SET events = 1 << 62", "count_tallies.events"),
    ("DELETE FROM count_tallies", "counts but no tallies"),
    ("UPDATE counts SET stack = 99", "counts.stack"),
])
def test_damaged_counts_are_refused(recording, change, cause):
    with closing(sqlite3.connect(recording)) as database:
        database.executescript(change)
    assert cause in stakeout("report", recording, "--time", "1s..", status=1).stderr


def job(path, counters, **events):
    profile = Profile(launched=True, counters=counters).process(1, "job").thread(1, "job").sample(1, ["main"])
    for name, (count, samples) in events.items():
        profile.count("page-faults", count, ["main", name], samples=samples)
    return profile.save(path)


def test_diff_tells_changes_from_noise(tmp_path):
    before = job(tmp_path / "a.stakeout", ["cs", "page-faults"], grown=(10**5, 500), rare=(1000, 5), same=(10**5, 500))
    after = job(tmp_path / "b.stakeout", ["page-faults"], grown=(2 * 10**5, 1000), rare=(1800, 9), same=(10**5, 500))
    report = as_json("diff", before, after, "--metric", "page-faults")
    assert report["comparison"] == {"metric": "page-faults", "unit": "events", "runs_before": 1, "runs_after": 1}
    changes = {name: (row["change_excl"], row["significant_excl"]) for name, row in rows_by_name(report).items()}
    assert changes == {"grown": (10**5, True), "rare": (800, False), "same": (0, False), "main": (0, False)}
    text = stakeout("diff", before, after).stdout
    assert "page-faults: 201k before, 302k after: 1.50x" in text and "cs: not counted throughout both runs" in text
    assert "b.stakeout has no counter cs" in stakeout("diff", before, after, "--metric", "cs", status=2).stderr


def test_a_few_more_events_are_no_change(tmp_path):
    paths = [job(tmp_path / f"{count}.stakeout", ["page-faults"], work=(count, count)) for count in (5, 9)]
    assert not as_json("diff", *paths, "--metric", "page-faults")["changes"]["total"]["significant"]


def test_threads_tell_how_they_were_sampled(recording, tmp_path):
    profile = one_thread().sample(1, PARSE)
    for methods in 1, 2, 3:
        profile.thread(methods, f"t{methods}", methods=methods).sample(1, PARSE)
    path = profile.save(tmp_path / "run.stakeout")
    rows = rows_by_name(as_json("report", path, "--view", "threads"))
    assert {name: row["methods"] for name, row in rows.items()} == {
        "shop": None, "t1": "stops", "t2": "perf", "t3": "stops+perf"}
    assert "sampled by" in stakeout("report", path, "--view", "threads").stdout
    assert "sampled by" not in stakeout("report", path, "--view", "threads", "--thread", "t1").stdout


@pytest.fixture
def faulting(start):
    target = start(build("system_time.c"))
    if stakeout("-p", target.pid, "-d", "10ms", "-e", "page-faults", status=None).returncode != 0:
        pytest.skip("perf events are not allowed here")
    return target


def test_a_live_run_and_its_recording_agree(faulting, tmp_path):
    path, span = tmp_path / "run.stakeout", ["--time", "100ms.."]
    live = as_json("-p", faulting.pid, "-d", "500ms", "-e", "page-faults", "-o", path, "-o", "-", *span)
    assert counts(live) and counts(live) == counts(as_json("report", path, *span))


def test_a_crash_keeps_the_counts(faulting, start, tmp_path):
    path = tmp_path / "run.stakeout"
    recorder = start(STAKEOUT, "-q", "-p", str(faulting.pid), "-e", "page-faults", "-o", path, ready=False)
    seen = wait_until(lambda: path.exists() and as_json("report", path)["total"]["page_faults"], "a commit", pause=0.1)
    recorder.process.send_signal(signal.SIGKILL)
    recorder.process.wait()
    assert as_json("report", path)["total"]["page_faults"] >= seen
