"""Writing a recording, and what can be done with it later."""

import os
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from tests.support.hangs import settle
from tests.support.harness import ROOT, STAKEOUT, as_json, build, folded, rows_by_name, stakeout, wait_until
from tests.support.recorded import query, record, version_1

VIEWS = ["summary", "functions", "modules", "lines", "threads", "processes", "stalls", "gil", "tree", "bottom-up",
         "callers=chop", "source=cook", "disasm=cook"]
ENDINGS = [".txt", ".json", ".csv", ".folded"]


def recorded_s(path):
    return query(path, "SELECT duration_ns / 1e9 FROM run")[0][0] if path.exists() else 0


@pytest.fixture
def kitchen(start):
    target = start(build("kitchen.c"))
    settle(target, running=1)
    return target


@pytest.fixture
def recording_run(start, kitchen, tmp_path):
    """A run without an end that has made its first commit, and its recording."""
    path = tmp_path / "run.stakeout"
    run = start(STAKEOUT, "-p", kitchen.pid, "-o", path, ready=False)
    wait_until(lambda: recorded_s(path) > 0, "the first commit")
    return run, path


@pytest.mark.parametrize("filters", [[], ["--time", "130ms..620ms", "--by-thread"]])
def test_report_equals_the_live_one_after_the_binary_is_gone(disassembler, tmp_path, filters):
    program = shutil.copy2(build("kitchen.c"), tmp_path)
    options = [*filters, *(word for view in VIEWS for word in ("--view", view))]

    def outputs(name):
        return [word for ending in ENDINGS for word in ("-o", tmp_path / f"{name}{ending}")]

    path = record(program, tmp_path / "run.stakeout", "--label", "lunch", *options, *outputs("live"), duration="700ms")
    os.unlink(program)
    stakeout("report", path, *options, *outputs("later"))
    assert "<chop>" in (tmp_path / "live.txt").read_text()
    for ending in ENDINGS:
        assert (tmp_path / f"later{ending}").read_text() == (tmp_path / f"live{ending}").read_text()


def test_recording_is_one_private_file_without_source(tmp_path):
    path = record(build("kitchen.c"), tmp_path / "run.stakeout", duration="100ms")
    assert list(tmp_path.iterdir()) == [path] and path.stat().st_mode & 0o777 == 0o600
    assert query(path, "SELECT count(*) > 0, sum(size) FROM sources") == [(1, 0)]


def test_recording_is_replaced_only_with_force(kitchen, tmp_path):
    path = tmp_path / "run.stakeout"
    path.write_text("precious")
    (tmp_path / "run.stakeout-journal").write_text("left by a crash")
    assert "--force" in stakeout("-p", kitchen.pid, "-o", path, status=1).stderr
    stakeout("--force", "-o", path, "--", tmp_path / "no-such-program", status=None)
    assert path.read_text() == "precious"
    stakeout("-p", kitchen.pid, "-d", "100ms", "-o", path, "--force")
    assert list(tmp_path.iterdir()) == [path] and path.stat().st_mode & 0o777 == 0o600
    assert "wait_for_ever" in rows_by_name(as_json("report", path))


def test_killed_run_keeps_what_was_committed(recording_run):
    run, path = recording_run
    wait_until(lambda: recorded_s(path) > 1.2, "several commits")
    run.kill()
    assert "cut short" in stakeout("report", path).stderr
    report = as_json("report", path)
    duration_s = report["run"]["duration_s"]
    assert duration_s > 1.2
    assert rows_by_name(report)["wait_for_ever"]["wall_incl_s"] == pytest.approx(duration_s, abs=0.1)
    # The thread that stayed blocked was written once, at the first commit.
    assert query(path, "SELECT min(span_ns) < 1e9 FROM open_samples WHERE ongoing") == [(1,)]


def test_reader_does_not_break_a_run(recording_run):
    run, path = recording_run
    assert "main" in rows_by_name(as_json("report", path))
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("BEGIN")
        database.execute("SELECT * FROM run").fetchall()
        wait_until(path.with_name("run.stakeout-journal").exists, "a commit is held up")
    run.process.send_signal(signal.SIGINT)
    assert run.process.wait(20) == 0
    assert query(path, "SELECT (SELECT sum(wall_ns) FROM samples) = sum(wall_ns) FROM tallies") == [(1,)]
    assert query(path, "SELECT count(*) FROM samples WHERE state = 6") == [(1,)]


def test_full_disk_keeps_what_was_committed(recording_run):
    run, path = recording_run
    size = path.stat().st_size // 2
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (size, size))
    run.process.send_signal(signal.SIGINT)
    assert run.process.wait(20) == 1
    assert "cut short" in stakeout("report", path).stderr
    assert rows_by_name(as_json("report", path))["main"]["wall_incl_s"] > 0.3


def test_write_that_was_cut_off_is_undone(tmp_path):
    path, copy = version_1(tmp_path / "run.stakeout"), tmp_path / "copy.stakeout"
    whole = folded("report", path)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA cache_size = 1")
        database.execute("DELETE FROM tallies")
        database.execute("INSERT INTO labels VALUES (1, zeroblob(200000))")
        for ending in ("", "-journal"):
            shutil.copy(f"{path}{ending}", f"{copy}{ending}")
    assert copy.stat().st_size > path.stat().st_size
    assert folded("report", copy) == whole


def test_stripped_recording_gains_names_and_lines(disassembler, tmp_path):
    program, debug = tmp_path / "kitchen", tmp_path / "debug"
    debug.mkdir()
    subprocess.run(["strip", "-o", program, build("kitchen.c")], check=True)
    path = record(program, tmp_path / "run.stakeout")
    program.unlink()
    subprocess.run(["objcopy", "--only-keep-debug", build("kitchen.c"), debug / "kitchen.debug"], check=True)

    before = rows_by_name(as_json("report", path))
    assert "cook" not in before
    hottest = max(before, key=lambda name: before[name]["cpu_excl_s"])
    assert re.fullmatch(r"kitchen\+0x\w+", hottest)
    assert re.search(r"\b(call|bl) #?0x", stakeout("report", path, "--view", f"disasm={hottest}").stdout)

    (tmp_path / "empty").mkdir()
    assert "no symbols for kitchen" in stakeout("report", path, "--debug-dir", tmp_path / "empty").stderr
    assert "kitchen" not in stakeout("report", path, "--debug-dir", debug, "-o", path, "--force").stderr
    shutil.rmtree(debug)
    report = as_json("report", path, "--view", "functions", "--view", "disasm=cook")
    assert rows_by_name(report)["cook"]["wall_incl_s"] == before[hottest]["wall_incl_s"]
    assert "stir" in rows_by_name(report)
    assert {"chop", "puts@plt"} <= {row["target"] for row in report["views"][1]["rows"] if row["line"]}


def test_address_that_a_crash_left_unnamed_still_counts(tmp_path):
    path = version_1(tmp_path / "run.stakeout", "DELETE FROM places WHERE location = 3")
    assert folded("report", path)["main", "serve", "shop+0x1204"] == 10


def test_merging_adds_time_whatever_the_rates(tmp_path):
    first = version_1(tmp_path / "first.stakeout")
    second = version_1(tmp_path / "second.stakeout", """
        UPDATE run SET rate_hz = 1000, started_ns = started_ns + 60000000000;
        UPDATE tallies SET samples = samples * 10; UPDATE samples SET samples = samples * 10;
        UPDATE threads SET tid = 4123 WHERE id = 1; UPDATE functions SET name = 'sync' WHERE name = 'flush';
        UPDATE modules SET build_id = 'ffff' WHERE id = 0""")
    report = as_json("report", first, second, "--view", "functions", "--view", "threads", "--view", "stalls")
    assert (report["run"]["duration_s"], report["run"]["samples"], report["total"]["wall_s"]) == (2, 2189, 4)
    assert [rows_by_name(report)[name]["wall_incl_s"] for name in ("serve", "flush", "sync")] == [0.8, 0.1, 0.1]
    assert {row["tid"]: row["wall_s"] for row in report["views"][1]["rows"]} == {4121: 2, 4122: 1, 4123: 1}
    assert [row["clock"][11:] for row in report["views"][2]["rows"]] == ["22:13:20.200Z", "22:14:20.200Z"]
    assert folded("report", first, second, "--time", "1s..2s")["main", "serve", "sync"] == 100

    stakeout("report", first, second, "-o", tmp_path / "both.stakeout")
    assert folded("report", tmp_path / "both.stakeout") == folded("report", first, second)


def test_documented_queries_give_the_reports_figures(tmp_path):
    path = version_1(tmp_path / "old.stakeout")
    stakeout("report", path, "-o", tmp_path / "new.stakeout")
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "recordings.md").read_text(), re.S)
    by_state, by_function = (query(tmp_path / "new.stakeout", sql) for sql in queries)
    assert ("shop", "poll", 0.59) in by_state
    assert dict(by_function)["next"] == 0.28
