"""Our descriptors, mappings and memory depend on the processes that are alive, not on how many have ended."""

import json
import os
import resource
import shutil
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from tests.support.harness import SANITIZED, as_json, build, folded, stakeout, status_of, wait_until
from tests.support.recorded import query
from tests.support.sampling import Run, preloading, report_from
from tests.support.stacks import TRUNCATED


def limit_descriptors(count):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))}


@pytest.fixture
def crowd():
    return build("crowd.c")


def copies(program, folder, count):
    return [shutil.copy(program, folder / f"copy{number}") for number in range(count)]


def modules_with_line_and_code(path):
    return query(path, """SELECT count(DISTINCT l.module) FROM locations l JOIN places p ON p.location = l.id
                          JOIN functions f ON f.id = p.function
                          JOIN code c ON (c.module, c.start) = (l.module, l.code_start)
                          WHERE f.name = 'rest' AND p.line > 0""")[0][0]


def count_of(path, rows):
    return query(path, f"SELECT count(*) FROM {rows}")[0][0]


def test_300_brief_programs_lose_nothing_to_a_low_limit(crowd, tmp_path):
    path = tmp_path / "run.stakeout"
    result = stakeout("-o", path, "--", crowd, 300, 40, 600, *copies(crowd, tmp_path, 300), **limit_descriptors(256))
    assert "too many" not in result.stderr and "lacks symbols" not in result.stderr
    # A busy machine may hide a process from the search for children.
    assert modules_with_line_and_code(path) == count_of(path, "processes WHERE pid") - 1 > 270
    assert not [stack for stack in folded("report", path) if TRUNCATED in stack and "clock_nanosleep" in stack[-1]]


def test_too_many_live_programs_blame_the_limit_and_no_file(crowd, tmp_path):
    path, programs = tmp_path / "run.stakeout", copies(crowd, tmp_path, 150)
    result = stakeout("-r", 20, "-o", path, "--", crowd, 150, 150, 2000, *programs, **limit_descriptors(128))
    assert count_of(path, "processes WHERE pid") == 151 and modules_with_line_and_code(path) >= 20
    assert "too many open files" in result.stderr and "ELF" not in result.stderr


def test_many_live_processes_of_one_program_lose_nothing_to_a_low_limit(crowd):
    result = stakeout("-r", 20, "-f", "json", "--view", "processes", "--focus", "^rest$", "--limit", 1000,
                      "--", crowd, 300, 300, 2000, **limit_descriptors(128))
    assert len(json.loads(result.stdout)["views"][0]["rows"]) == 300 and "too many" not in result.stderr


def test_run_ends_with_its_command_under_a_very_low_limit(crowd):
    """Files that are kept open as a cache must leave a descriptor with which to see that a process has ended."""
    stakeout("-o", os.devnull, "--", crowd, 8, 8, 300, timeout=20, **limit_descriptors(14))


@pytest.mark.parametrize("limit", range(6, 12))
def test_lowest_limits_give_samples_or_fail_and_say_why(limit):
    """At one of these, the descriptors that start the sampler fill the table exactly."""
    result = stakeout("-f", "json", "--", "sleep", "0.5", status=None, **limit_descriptors(limit))
    lacked_some = "too many open files" in result.stderr.lower()
    if result.returncode == 1:
        assert lacked_some
    else:
        run = json.loads(result.stdout)["run"]
        assert run["samples"] > 0 and (lacked_some or (run["truncated"] == 0 and "nanosleep" in result.stdout))


def test_program_that_returns_after_it_was_closed_is_one_module(crowd, tmp_path):
    path, programs = tmp_path / "run.stakeout", copies(crowd, tmp_path, 40)
    stakeout("-o", path, "--", crowd, 80, 10, 200, *programs, **limit_descriptors(128))
    assert 30 < count_of(path, "functions WHERE name = 'rest'") <= 40


def test_program_that_is_started_again_and_again_is_read_once(crowd, start, tmp_path):
    (program,), log = copies(crowd, tmp_path, 1), tmp_path / "calls"

    def mappings_made(starts):
        script = f"read line; {crowd} {starts} 1 {1200 // starts} {program}"
        with Run("-o", os.devnull, "--", "sh", "-c", script, stdin=subprocess.PIPE) as run:
            (namer,) = wait_until(lambda: run.processes_named("stake-names"), "naming begins")
            strace = start("strace", "-q", "-o", log, "-y", "-e", "trace=mmap", "-p", namer, ready=False)
            wait_until(lambda: status_of(namer)["TracerPid"] != "0", "strace has attached")
            run.finish()  # which closes the input
        strace.finish()
        return log.read_text().count(f"<{program}>")

    assert mappings_made(12) == mappings_made(1) > 0


def usage_of(pid):
    status = status_of(pid)
    return {"descriptors": len(os.listdir(f"/proc/{pid}/fd")), "peak_mb": int(status["VmHWM"].split()[0]) / 1024,
            "mappings": Path(f"/proc/{pid}/maps").read_text().count("\n")}


def watch(run):
    """What each of our processes used, five times a second until the run ends."""
    run.wait_for_ticks(1)
    pids = {"front": run.pid, "sampler": run.sampler_pid, "worker": run.unwind_worker_pid,
            "names": wait_until(lambda: run.processes_named("stake-names"), "naming begins")[0]}
    readings = []
    while run.process.poll() is None:
        with suppress(OSError, KeyError):
            readings.append({name: usage_of(pid) for name, pid in pids.items()})
        time.sleep(0.2)
    return readings


def test_files_of_ended_programs_are_closed(crowd, tmp_path):
    programs = copies(crowd, tmp_path, 200)
    script = f"{crowd} 200 40 200 {' '.join(map(str, programs))}; sleep 1"
    with Run("-o", os.devnull, "--", "sh", "-c", script) as run:
        run.wait_for_ticks(1)
        (namer,) = wait_until(lambda: run.processes_named("stake-names"), "naming begins")
        pids = [run.pid, run.sampler_pid, *run.processes_named("stake-unwind"), namer]
        held = Counter()
        while run.process.poll() is None:
            with suppress(OSError):
                links = [[os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()] for pid in pids]
                links.append(Path(f"/proc/{namer}/maps").read_text().split())
                held.update(len(set(map(str, programs)).intersection(texts)) for texts in links)
            time.sleep(0.05)
        run.finish()
    assert 40 <= max(held) <= 150


@pytest.mark.parametrize("count", [6000, pytest.param(100_000, marks=pytest.mark.soak)])
def test_ended_processes_are_merged(count, crowd, tmp_path):
    path = tmp_path / "run.stakeout"
    with Run("-r", 20, "-o", path, "--", crowd, count, 300, 300) as run:
        readings = watch(run)
        run.finish()
    for reading in readings[::max(len(readings) // 10, 1)] + readings[-1:]:
        print(reading)
    rows = as_json("report", path, "--view", "processes", "--focus", "^rest$", "--limit", 10_000)["views"][0]["rows"]
    assert {row["name"] for row in rows if row["command_line"] == "[brief processes]"} >= {"odd", "even"}
    assert 2000 < count_of(path, "processes") < 3000
    assert count_of(path, "threads") < 6000
    assert "and at least " in stakeout("report", path).stdout
    half, end = readings[len(readings) // 2], readings[-1]
    for name in half:
        assert max(reading[name]["descriptors"] for reading in readings) < 4000
        assert SANITIZED or end[name]["peak_mb"] < half[name]["peak_mb"] + 8


def test_process_that_calls_exec_while_it_is_being_added_gets_its_new_name(start):
    """It ends before the first checkpoint, which would read its name again."""
    target = start("sh", "-c", "trap 'exec sleep 0.4' USR1; echo ready; read line")
    report = report_from(preloading("exec_when_listed.c"), "-p", target.pid, "--view", "processes")
    assert [(row["name"], row["command_line"]) for row in report["views"][0]["rows"]] == [("sleep", "sleep 0.4")]
