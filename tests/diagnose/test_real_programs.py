"""Incidents in programs that we did not write."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from tests.support.hangs import Dump, family
from tests.support.harness import as_json, build, folded, growing_durations, rows_by_name, stakeout, wait_until
from tests.support.servers import postgresql

ROW_LOCK = "ProcSleep"


@pytest.mark.parametrize("flag", ["--regexp-interpret-all", "--no-regexp-tier-up"])
def test_node_in_a_regular_expression_is_placed_there(start, flag):
    script = "setTimeout(() => { console.log('ready'); /^(a+)+$/.test('a'.repeat(60) + '!') })"
    target = start("node", flag, "-e", script)
    findings = wait_until(
        lambda: [each for each in Dump(target.pid).findings if each["kind"] in ("busy", "spin") and
                 "regexp" in str(each).lower()], "a dump meets the thread running", timeout=120)
    assert "uv__run_timers" not in findings[0]["text"]
    assert any(word in findings[0]["text"] for word in ("RawMatch", "RegExp", "Irregexp"))


def titles(server):
    for pid in family(server.pid):
        with suppress(FileNotFoundError, ProcessLookupError):  # a backend outlives its client by a moment
            yield Path(f"/proc/{pid}/cmdline").read_text().strip("\0 ")


def test_backends_that_wait_for_a_row_lock_come_first(start, user, tmp_path):
    with postgresql(start, user) as (server, tools):
        psql = [tools / "psql", "-qX", "-h", user.folder, "postgres"]
        wait_until(lambda: subprocess.run([*psql, "-c", "create table t as select 1 as n"], capture_output=True,
                                          **user.options).returncode == 0, "the server answers", timeout=120)
        for statement, count, title in [("begin; update t set n = 2;", 1, "idle in transaction"), ("", 4, "idle"),
                                        ("update t set n = 3;", 1, "UPDATE waiting")]:
            for _ in range(count):
                start(*psql, ready=False, **user.options).process.stdin.write(f"{statement}\n".encode())
            wait_until(lambda count=count, title=title: sum(each.endswith(title) for each in titles(server)) == count,
                       f"the backends are {title}", timeout=120)
        # After a second, the waiter wakes once to look for a deadlock.
        dump = wait_until(lambda: ROW_LOCK in (dump := Dump(server.pid, "--children")).verdict and dump, "it waits")
        path = tmp_path / "run.stakeout"
        stakeout("-p", server.pid, "--children", "-d", "500ms", "-o", path)
    summary = dump.findings[-1]
    assert summary["text"].startswith("No cycle found; 1 thread waits in poll under ") and ROW_LOCK in summary["text"]
    first, title = stakeout("report", path, "--view", "waits").stdout.splitlines()[3:5]
    assert first.startswith("    under  ") and ROW_LOCK in first and title.endswith("UPDATE waiting")
    waits = as_json("report", path, "--view", "waits")["views"][0]["rows"]
    assert [ROW_LOCK in row["callers"] for row in waits if row["unusual"] and row["state"] == "poll"] == [True]
    stacks = folded("report", path, "--process", "*UPDATE waiting", "--by-process")
    assert stacks and all(stack[0].startswith("postgres: ") and "XactLockTableWait" in stack for stack in stacks)


def test_openmp_barrier_in_a_stripped_library_is_spinning(start, tmp_path):
    target = start(build("uneven_team.c", "-fopenmp"), env={"OMP_WAIT_POLICY": "active"})
    path = tmp_path / "run.stakeout"
    for seconds in growing_durations(500, "both threads have been met often"):
        stakeout("-p", target.pid, "-r", 1000, "-d", seconds, "-o", path, "--force")
        report = as_json("report", path, "--view", "modules")
        modules = rows_by_name(report)
        in_library = sum(row["cpu_excl_s"] for name, row in modules.items() if name.startswith("libgomp"))
        if in_library > 0.1 and report["run"]["samples"] > 200 and modules.get("uneven_team", {}).get("cpu_excl_s"):
            break
    spinning = rows_by_name(as_json("report", path, "--view", "summary"))["spinning"]["time_s"]
    assert 0.8 * in_library < spinning <= in_library + 1e-6
