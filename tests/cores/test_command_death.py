"""A launched command that dies of a signal."""

import json
import os
import re
import resource
import signal
import subprocess

from tests.support.cores import allowing_cores, crashes
from tests.support.harness import as_json, stakeout, status_of, wait_until
from tests.support.python import PYTHON, shown
from tests.support.sampling import Run, await_handler, cpu_seconds

SEGFAULT = 128 + signal.SIGSEGV
WITHOUT_CORE = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0))}


def test_profile_ends_with_the_signal_and_the_last_stacks(tmp_path):
    result = stakeout("-o", tmp_path / "run.stakeout", "--", crashes(), "work", status=SEGFAULT, **WITHOUT_CORE)
    _, death = result.stderr.split("stakeout: the command (pid ")
    line, first, *others = death.split("\n\n")
    assert "died of SIGSEGV (Segmentation fault)" in line and "need not show where it died" in line
    assert "(worker)" in first and "last_job" in first
    assert len(others) == 2 and "stand_by" in death and "warm_up" not in death
    verdict = as_json("report", tmp_path / "run.stakeout")["run"]["verdict"]
    assert verdict.startswith("Signal: the command") and "(worker)" in verdict


def test_thread_that_ended_while_the_others_waited_is_left_out():
    with Run("-q", "-o", os.devnull, "--", crashes(), "outlive") as run:
        pid = wait_until(lambda: run.command_pid, "the command starts")
        wait_until(lambda: status_of(pid)["Threads"] == "1" and cpu_seconds(pid) > 0.2, "its thread has ended")
        run.wait_for_ticks(50)
        os.kill(pid, signal.SIGKILL)
        _, death = run.process.communicate(timeout=60)
    assert "play_scene" in death and "warm_up" not in death


def test_dump_shows_the_last_stacks_of_a_command_that_has_died_before_it():
    result = stakeout("dump", "-d", "100s", "-f", "json", "--", crashes(), "work", status=SEGFAULT, **WITHOUT_CORE)
    dump = json.loads(result.stdout)
    assert dump["signal"]["name"] == "SIGSEGV" and dump["findings"][0]["kind"] == "signal"
    assert sorted(thread["name"] for thread in dump["threads"]) == ["bystander", "crashes", "worker"]


def test_last_stacks_have_python_frames(tmp_path):
    (tmp_path / "job.py").write_text("import os, time\ndef grow():\n    while time.process_time() < 0.4:\n"
                                     "        pass\n    os.kill(os.getpid(), 9)\ngrow()\n")
    result = stakeout("-q", "-o", os.devnull, "--", PYTHON, tmp_path / "job.py", status=128 + signal.SIGKILL)
    assert "died of SIGKILL (Killed)" in result.stderr and shown("grow", "job.py") in result.stderr


def test_core_is_mentioned(kernel_cores, folder):
    result = stakeout("--", "sh", "-c", 'ulimit -c unlimited; exec "$0" store', crashes(), status=SEGFAULT, cwd=folder)
    assert "(Segmentation fault), and left a core" in result.stderr and list(folder.glob("core*"))


def test_thread_that_was_running_is_not_shown_waiting_for_the_core(kernel_cores, folder):
    result = stakeout("dump", "-d", "100s", "-f", "json", "--", crashes(), "spinner", status=SEGFAULT,
                      **allowing_cores(folder))
    threads = json.loads(result.stdout)["threads"]
    assert sorted(thread["name"] for thread in threads) == ["crashes", "spinner"]
    assert all(thread["state"] in ("running", "runnable") and thread["wait"]["kind"] == "none" for thread in threads)


def test_death_after_the_sampling_has_no_stacks(tmp_path):
    with Run("-d", "50ms", "--", crashes(), "store", stdin=subprocess.PIPE, cwd=tmp_path) as run:
        while not re.search(" samples? in ", line := run.process.stderr.readline()):
            assert line
        _, rest = run.process.communicate("\n", timeout=60)
    assert run.process.returncode == SEGFAULT and "died of SIGSEGV" in rest and "last samples" not in rest


def test_an_ordinary_end_is_no_death():
    assert "died" not in stakeout("--", "sh", "-c", "exit 139", status=139).stderr


def test_ctrl_c_is_no_death():
    with Run("--", crashes(), "store", stdin=subprocess.PIPE) as run:
        run.wait_for_ticks(5)
        await_handler(run.pid, signal.SIGINT)
        os.killpg(run.pid, signal.SIGINT)
        run.process.wait(timeout=60)
        assert "died" not in run.process.stderr.read() and run.process.returncode == 128 + signal.SIGINT
