"""Whatever the target does, a run ends on time with what it has, and leaves the target as it was."""

import os
import random
import select
import signal
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from tests.support.harness import SANITIZED, STAKEOUT, build, figures, growing_durations, status_of, wait_until
from tests.support.repairs import stopping
from tests.support.sampling import (
    GRACE_S, Run, assert_released, assert_unharmed, await_work, in_mode, refusing, samples_in, threads_of,
    wait_until_each_thread_is_free,
)

MODES = ["best", "remote", "freeze"]
STORMS = ["thread_storm", "fork_storm", "vfork_storm", "dlopen_storm", "exec_from_main", "exec_from_thread"]
LENGTHS = [0.25, pytest.param(10, marks=pytest.mark.soak)]


@pytest.fixture(scope="module")
def awkward():
    return build("awkward.c")


def sample_on_time(mode, pids, seconds, *arguments, meanwhile=lambda run: None):
    deadline = time.monotonic() + seconds + GRACE_S
    with Run("-p", pids, "-r", 2000, "-d", seconds, "-f", "folded", *arguments, command=in_mode(mode)) as run:
        meanwhile(run)
        assert select.select([run.process.stdout], [], [], max(deadline - time.monotonic(), 0))[0], "the result is late"
        # The sanitizer's search for leaks comes before the exit, and takes seconds on a busy machine.
        stacks = run.stacks() if SANITIZED else run.stacks(timeout=deadline - time.monotonic())
        run.wait_until_sampler_ends()
    return stacks


def states(target):
    return {status["State"][0] for status in threads_of(target.pid).values()}


@pytest.mark.parametrize("seconds", LENGTHS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("storm", STORMS)
def test_storm(start, awkward, storm, mode, seconds):
    target = start(awkward, storm)

    def watch_threads(duration, _):
        end = time.monotonic() + duration
        while time.monotonic() < end:
            time.sleep(0.125)
            wait_until_each_thread_is_free(target.pid)

    # Between two execs, a bystander on a busy machine may never get a CPU.
    for duration in growing_durations(1000 * seconds, "both the storm and the bystander are met"):
        stacks = sample_on_time(mode, target.pid, duration, "--children", meanwhile=partial(watch_threads, duration))
        assert_released(target)
        if samples_in(stacks, "bystander") and samples_in(stacks, "exec_again" if storm.startswith("exec") else storm):
            break
    assert figures(target.finish())["rounds"] > 0 and target.process.returncode == 0


@pytest.mark.parametrize("mode", MODES)
def test_thread_in_d_state_has_a_stack(start, awkward, mode):
    target = start(awkward, "stuck_in_vfork")
    wait_until(lambda: "D" in states(target), "the parent waits for its child")
    stacks = sample_on_time(mode, target.pid, 0.15)
    assert samples_in(stacks, "stuck_in_vfork") == pytest.approx(300, abs=2) and samples_in(stacks, "bystander")
    assert not samples_in(stacks, "[truncated]")
    assert_released(target)


@pytest.mark.parametrize("mode", MODES)
def test_main_thread_has_exited(start, awkward, mode):
    target = start(awkward, "main_exits")
    wait_until(lambda: target.state == "Z", "the main thread exits")
    stacks = sample_on_time(mode, target.pid, 0.15)
    assert samples_in(stacks, "bystander") and not samples_in(stacks, "[truncated]")
    assert_released(target)


@pytest.mark.parametrize("mode", MODES)
def test_main_thread_exits_while_it_is_sampled(start, awkward, mode):
    target = start(awkward, "main_exits_later")
    with Run("-p", target.pid, "-r", 2000, "-f", "folded", command=in_mode(mode)) as run:
        run.wait_for_ticks()
        wait_until(lambda: run.has_open(awkward), "a stack is walked")
        await_work(target.pid, 0.05)
        os.kill(target.pid, signal.SIGUSR1)
        wait_until(lambda: target.state == "Z", "the main thread exits")
        await_work(target.pid, 0.05)
        run.process.terminate()
        stacks = run.stacks(timeout=GRACE_S)
        run.wait_until_sampler_ends()
    assert 0 < samples_in(stacks, "main") < samples_in(stacks, "bystander")
    assert_released(target)
    target.finish()
    assert target.process.returncode == 0


@pytest.mark.parametrize("kills", [4, pytest.param(200, marks=pytest.mark.soak)])
@pytest.mark.parametrize("mode", ["best", "freeze"])
def test_target_killed_in_mid_sample(start, awkward, mode, kills):
    moments = random.Random(3)
    for _ in range(kills):
        target = start(awkward, "busy", 2)
        with Run("-p", target.pid, "-r", 10000, "-f", "folded", command=stopping(*in_mode(mode))) as run:
            wait_until(lambda: run.has_open(awkward) and all(
                int(status_of(target.pid, tid)["voluntary_ctxt_switches"]) > 10 for tid in target.tids[-2:]
            ), "each worker has been stopped, and a stack walked")
            time.sleep(moments.uniform(0, 0.005))
            target.process.kill()
            assert target.process.wait(timeout=GRACE_S) == -signal.SIGKILL
            assert samples_in(run.stacks(timeout=GRACE_S), "busy_worker")


def test_reused_pid_is_not_mistaken_for_the_target(root, start, awkward):
    child = 777
    holder = start("unshare", "--pid", "--fork", "--mount-proc", awkward, "reuse_pid", child, ready=False)
    if not holder.read_line():
        pytest.skip("cannot make a PID namespace")
    assert holder.read_line() == "born"
    parent = int(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text())
    inside = ["nsenter", "--target", parent, "--pid", "--mount", "--root", STAKEOUT]
    with Run("-p", f"1,{child}", "-r", 1000, "-f", "folded", command=inside) as run:
        run.wait_for_ticks(100)
        os.kill(parent, signal.SIGUSR1)
        assert holder.read_line() == "born"
        run.wait_for_ticks(200)
        os.kill(*run.processes_named("stakeout"), signal.SIGTERM)
        stacks = run.stacks()
    assert samples_in(stacks, "first_owner") and not samples_in(stacks, "second_owner")


@pytest.mark.parametrize("mode", MODES)
def test_stopped_target_stays_stopped_and_is_profiled(start, mode):
    target = start(build("stall.c", "-O0"), 60, 5, 2)
    time.sleep(0.02)
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: states(target) == {"T"}, "it stops")
    stacks = sample_on_time(mode, target.pid, 0.1)
    wait_until(lambda: states(target) == {"T"}, "it is stopped as before", GRACE_S)
    assert target.tracer_pid == 0
    assert samples_in(stacks, "main") == pytest.approx(200, abs=2) and not samples_in(stacks, "[truncated]")


@contextmanager
def stop_and_continue_every_5_ms(pid):
    over = threading.Event()

    def toggle():
        while not over.is_set():
            for number in (signal.SIGSTOP, signal.SIGCONT):
                os.kill(pid, number)
                time.sleep(0.005)

    thread = threading.Thread(target=toggle)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@pytest.mark.parametrize("seconds", LENGTHS)
@pytest.mark.parametrize("mode", MODES)
def test_stop_and_continue(start, mode, seconds):
    """Only the cases that SIGSTOP does not disturb: it cuts transfers short, with or without stakeout."""
    target = start(build("canary.c"), 0, "signal_queued", "signal_sequence", "partial_read")
    with stop_and_continue_every_5_ms(target.pid):
        stacks = sample_on_time(mode, target.pid, seconds)
    assert samples_in(stacks, "repeat_case")
    assert_released(target)
    assert_unharmed(target)


@pytest.mark.parametrize("mode", MODES)
def test_target_stopped_during_the_run_stays_stopped(start, awkward, mode):
    target = start(awkward, "busy", 2)
    with Run("-p", target.pid, "-r", 5000, command=in_mode(mode)) as run:
        for _ in range(5):
            os.kill(target.pid, signal.SIGCONT)
            run.wait_for_ticks(20)
            os.kill(target.pid, signal.SIGSTOP)
            wait_until(lambda: states(target) == {"T"}, "every thread stops", GRACE_S)
        run.process.terminate()
        run.finish()
    wait_until(lambda: states(target) == {"T"}, "it is stopped as before", GRACE_S)


class Freezer:
    """A cgroup of our own, below the one that we are in."""

    def __init__(self, version):
        kind, self.switch, self.words = {
            1: ("cgroup", "freezer.state", ("THAWED", "FROZEN")), 2: ("cgroup2", "cgroup.freeze", ("0", "1")),
        }[version]
        controller = "freezer" if version == 1 else ""
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        roots = [mount[1] for mount in mounts if mount[2] == kind and controller in mount[3]]
        groups = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        ours = [path for _, controllers, path in groups if controllers == controller]
        try:
            self.folder = Path(roots[0] + ours[0]) / f"stakeout-test-{os.getpid()}"
            self.folder.mkdir()
        except (IndexError, OSError):
            pytest.skip(f"cannot make a version {version} cgroup with a freezer")
        self.members = []

    def add(self, target):
        self.members.append(target)
        (self.folder / "cgroup.procs").write_text(str(target.pid))

    def set(self, frozen):
        (self.folder / self.switch).write_text(self.words[frozen])

    def remove(self):
        self.set(False)
        for target in self.members:
            target.kill()
        self.folder.rmdir()


def await_busy_workers(target):
    """A thread that has not had a CPU yet would be frozen in clone."""
    for tid in os.listdir(f"/proc/{target.pid}/task")[3:]:
        times = Path(f"/proc/{target.pid}/task/{tid}/schedstat")
        wait_until(lambda: int(times.read_text().split()[0]) > 10**6, "each worker has run")


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def freezer(request, root, start):
    freezer = Freezer(request.param)
    yield freezer
    freezer.remove()


@pytest.mark.parametrize("mode", ["best", "freeze"])
@pytest.mark.parametrize("moment", ["before", "during"])
def test_frozen_cgroup(start, awkward, freezer, mode, moment):
    frozen, free = start(awkward, "busy", 2), start(build("mix.c"), 60, "bursts")
    freezer.add(frozen)
    await_busy_workers(frozen)
    if moment == "before":
        freezer.set(True)
        wait_until(lambda: "R" not in states(frozen), "it is frozen")

    def freeze_again_and_again(run):
        for _ in range(20 * (moment == "during")):
            freezer.set(False)
            time.sleep(0.004)
            freezer.set(True)
            time.sleep(0.002)

    stacks = sample_on_time(mode, f"{frozen.pid},{free.pid}", 0.3, meanwhile=freeze_again_and_again)
    assert samples_in(stacks, "heavy") + samples_in(stacks, "rest") > 500
    assert samples_in(stacks, "busy_worker") > 2 * 500
    freezer.set(False)
    assert_released(frozen)
    assert figures(frozen.finish())["rounds"] > 0


def test_thawed_thread_is_sampled_at_once(start, awkward, freezer):
    """Frozen in its own code, it looks much like one that waits for a userfaultfd, which may not be stopped."""
    target = start(awkward, "busy", 1)
    freezer.add(target)
    await_busy_workers(target)
    freezer.set(True)
    wait_until(lambda: "R" not in states(target), "it is frozen")
    with Run("-p", target.pid, "-r", 1000, "-f", "folded", command=refusing("perf_event_open")) as run:
        run.wait_for_ticks(5)
        freezer.set(False)
        await_work(target.pid, 0.1)
        run.process.terminate()
        assert samples_in(run.stacks(), "busy_worker") > 0
    assert "CAP_PERFMON" not in run.stderr
