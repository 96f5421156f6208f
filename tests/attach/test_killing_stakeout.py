"""Whatever happens to stakeout, the target goes on unharmed."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from tests.support.harness import STAKEOUT, build, fill_pipe, parse_folded, status_of, wait_until
from tests.support.repairs import stopping
from tests.support.sampling import (
    GRACE_S, Run, assert_released, assert_unharmed, harm_so_far, in_mode, samples_in, threads_of,
    wait_until_each_thread_is_free,
)
from tests.support.stacks import await_recorded, meeting

CASES = ["write_pipe", "writev_unix", "recv_waitall_tcp", "epoll_wait", "signal_sequence"]
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP, signal.SIGKILL]


@pytest.fixture
def canary(start):
    return start(build("canary.c"), 0, *CASES)


def strike(run, target, number, send):
    send(run.pid, number)
    if number == signal.SIGTSTP:
        wait_until(lambda: threads_of(run.pid)[run.pid]["State"][0] == "T", "stakeout is suspended")
        wait_until_each_thread_is_free(target.pid)
        send(run.pid, signal.SIGTERM)
        send(run.pid, signal.SIGCONT)
    run.finish(status=None, timeout=GRACE_S)
    # A signal that comes before there is anything to report may simply end it.
    assert run.process.returncode in (0, -number, -signal.SIGTERM), run.stderr
    run.wait_until_sampler_ends()


@pytest.mark.parametrize("moments", [3, pytest.param(100, marks=pytest.mark.soak)])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["command", "group"])
@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_signal_at_random_moments(canary, number, send, moments):
    """The soak sends 1,000: five signals, two recipients, 100 moments each. A third arrive during start-up."""
    chance = random.Random(f"{number} {send.__name__}")
    for moment in range(moments):
        with Run("-p", canary.pid, "-r", 2000, command=in_mode(chance.choice(["best", "best", "freeze"]))) as run:
            if moment % 3:
                run.wait_for_ticks(5)
            time.sleep(chance.uniform(0, 0.02))
            strike(run, canary, number, send)
        assert_released(canary)
        assert harm_so_far(canary) == {"disturbed": 0, "corrupt": 0}, f"at moment {moment}"
    assert_unharmed(canary)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=lambda number: number.name)
def test_signal_to_the_sampler_itself_harms_nothing(canary, number):
    """As when a service manager stops every process of a unit."""
    with Run("-p", canary.pid, "-r", 2000, "-f", "folded") as run:
        run.wait_for_ticks(100)
        os.kill(run.sampler_pid, number)
        run.process.send_signal(number)
        assert samples_in(run.stacks(timeout=GRACE_S), "repeat_case")
    assert_unharmed(canary)


def test_killed_sampler_holds_no_thread_and_is_reported(start, tmp_path):
    target, recording = start(build("awkward.c"), "busy", 2), tmp_path / "run.stakeout"
    with Run("-p", target.pid, "-r", 5000, "-f", "folded", "-o", "-", "-o", recording) as run:
        await_recorded(recording, meeting("busy_worker"))
        os.kill(run.sampler_pid, signal.SIGKILL)
        stacks = run.stacks(status=None, timeout=GRACE_S)
    assert samples_in(stacks, "busy_worker") and "sampler" in run.stderr
    assert_released(target)


def test_killing_stakeout_leaves_a_launched_command_running():
    with Run("-r", 2000, "--", build("canary.c"), 0, *CASES, stdin=subprocess.PIPE) as run:
        assert run.process.stdout.readline().startswith("ready")
        run.wait_for_ticks()
        run.process.kill()
        run.wait_until_sampler_ends()
        assert run.finish(status=-signal.SIGKILL).endswith("\ndisturbed=0 corrupt=0\n")


def is_blocked_in_write(pid):
    return Path(f"/proc/{pid}/syscall").read_text().startswith(("1 0x1 ", "1 0x2 "))


def test_output_that_nobody_reads_holds_no_thread(canary):
    reader, writer = os.pipe()
    fill_pipe(writer, b"\n")
    with Run("-p", canary.pid, "-r", 2000, "-d", "200ms", "-f", "folded", stdout=writer, stderr=writer) as run:
        os.close(writer)
        wait_until(lambda: run.sampler_pid or is_blocked_in_write(run.pid), "the sampler starts, or has ended")
        wait_until(lambda: not run.sampler_pid, "the sampler ends", 0.2 + GRACE_S)
        assert run.process.poll() is None
        assert_released(canary)
        assert_unharmed(canary)
        with open(reader) as pipe:
            lines = [line for line in pipe if line.strip() and not line.startswith(("stakeout:", "hint:"))]
        run.finish()
    assert samples_in(parse_folded("".join(lines)), "repeat_case")


def test_suspended_stakeout_holds_no_thread_and_keeps_the_times_right(start):
    """Deep stacks soon fill the socket that the suspended process would read."""
    target = start(build("stall.c"), 60, 2000)
    before = int(status_of(target.pid)["voluntary_ctxt_switches"])
    with Run("-p", target.pid, "-r", 2000, "-d", "600ms", "-f", "json", command=stopping(STAKEOUT)) as run:
        wait_until(lambda: int(status_of(target.pid)["voluntary_ctxt_switches"]) > before, "it is stopped")
        run.process.send_signal(signal.SIGSTOP)
        for _ in range(7):
            time.sleep(0.1)
            wait_until_each_thread_is_free(target.pid)
        run.process.send_signal(signal.SIGCONT)
        report = run.report()
    assert report["total"]["wall_s"] == pytest.approx(0.6, rel=0.05)
    assert_released(target)
