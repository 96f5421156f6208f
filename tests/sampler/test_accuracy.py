"""The profile agrees with what a target measures of itself."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest
from tests.support.harness import KERNEL, build, figures, folded, growing_durations, rows_by_name, stakeout, wait_until
from tests.support.sampling import (
    SHAPES, Run, await_work, cpu_seconds, errors_against_mix, hiding, in_mode, refusing, report_from,
)
from tests.support.stacks import UNSAMPLED, has_every_thread

POINTS, CPU_PERCENT = 4, 5
# These modes get a third of the samples here. `make bench` gives their figures from full runs.
LESSER_POINTS = 8
# Where a thread waits for its CPU is mostly estimated. docs/performance.md gives this error for one that seldom has it.
CONTENDED_POINTS = 4
MIX_OPTIONS = ("-r", 1000, "--view", "functions", "--view", "summary")


def profile_mix(start, command, shape, seconds, program=None, **options):
    target = start(program or build("mix.c"), seconds, shape, **options)
    report = report_from(command, "-p", target.pid, *MIX_OPTIONS, **options)
    return report, figures(target.finish())


def assert_close(report, truth, most_points):
    points, cpu_percent = errors_against_mix(report, truth)
    queued_s = rows_by_name(report, 1).get("runnable", {"time_s": 0})["time_s"]
    queued_share = 0 if truth["of_cpu_time"] else queued_s / report["total"]["wall_s"]
    assert max(map(abs, points.values())) <= most_points + CONTENDED_POINTS * queued_share, (points, report["run"])
    assert abs(cpu_percent) <= CPU_PERCENT, (cpu_percent, report["run"])
    assert report["run"]["truncated"] == 0


@pytest.mark.alone
@pytest.mark.parametrize("shape", SHAPES)
def test_as_root(root, start, shape):
    assert_close(*profile_mix(start, in_mode("best"), shape, 3), POINTS)


@pytest.mark.alone
@pytest.mark.parametrize("shape", SHAPES)
def test_as_ordinary_user(start, user, shape):
    mix = user.share(build("mix.c"))
    assert_close(*profile_mix(start, [user.stakeout], shape, 3, mix, **user.options), POINTS)


@pytest.mark.alone
@pytest.mark.parametrize("shape", SHAPES)
def test_without_stops(perf_events, start, shape):
    assert_close(*profile_mix(start, in_mode("no-stop"), shape, 2), POINTS)


@pytest.mark.alone
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mode", ["pinned", "remote"])
def test_in_lesser_modes(root, start, mode, shape):
    report, truth = profile_mix(start, in_mode(mode), shape, 1)
    # A pinned worker that is often late gives way to stops from another CPU.
    assert report["run"]["mode"] in (mode, "remote")
    assert_close(report, truth, LESSER_POINTS)


@pytest.mark.alone
def test_remote_stops_beside_a_perf_event_for_user_code(start, user):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("perf events are for root alone")
    command = [user.share(build("restricted.c")), "sched_setaffinity", user.stakeout]
    assert_close(*profile_mix(start, command, "syscalls", 3, user.share(build("mix.c")), **user.options), LESSER_POINTS)


@pytest.mark.alone
def test_remote_stops_alone_blame_no_function_for_what_they_miss(start):
    """Nearly all of them land in the call."""
    command = refusing("sched_setaffinity,perf_event_open")
    points, cpu_percent = errors_against_mix(*profile_mix(start, command, "syscalls", 1))
    assert max(points.values()) <= LESSER_POINTS and abs(cpu_percent) <= CPU_PERCENT, points


@pytest.mark.alone
def test_a_real_time_thread_is_sampled_remotely(root, start):
    target = start(build("mix.c"), 1, "split")
    os.sched_setscheduler(target.pid, os.SCHED_FIFO, os.sched_param(1))
    report = report_from(in_mode("best"), "-p", target.pid, *MIX_OPTIONS)
    assert report["run"]["mode"] == "remote"
    assert_close(report, figures(target.finish()), LESSER_POINTS)


@pytest.mark.alone
@pytest.mark.parametrize("command", [
    lambda: in_mode("freeze"), lambda: hiding("syscall"), lambda: hiding("syscall schedstat wchan stack"),
], ids=["freeze", "no-syscall", "no-syscall-no-schedstat"])
def test_frozen_or_in_a_sandbox(start, command):
    assert_close(*profile_mix(start, command(), "split", 1), LESSER_POINTS)


@pytest.mark.alone
def test_a_thread_that_wakes_very_often_has_no_extra_cpu_time_in_its_wait(start):
    target = start(build("often_woken.c"))
    report = report_from(in_mode("best"), "-p", target.pid, "-r", 1000)
    work_percent = 100 * rows_by_name(report)["work"]["cpu_incl_s"] / report["total"]["cpu_s"]
    assert work_percent >= figures(target.finish())["work"] - POINTS


@pytest.mark.alone
def test_a_deep_stack_is_sampled_remotely_though_a_perf_event_cannot_hold_it(root, start):
    """It is first met in calls on a shallow stack, and so gets an event."""
    target = start(build("shallow_then_deep.c"))
    program, *arguments = in_mode("remote")
    result = stakeout(*arguments, "-p", target.pid, "-r", 1000, "-f", "json", program=program)
    report = json.loads(result.stdout)
    assert "CAP_PERFMON" not in result.stderr
    assert rows_by_name(report)["deep"]["cpu_incl_s"] > 0.4 * report["total"]["cpu_s"]
    assert report["run"]["truncated"] == 0


def test_samples_that_were_too_deep_for_a_perf_event_go_to_no_other_function(root, start):
    """The walks stand still, so the sampler learns late that the stack has grown."""
    target = start(build("shallow_then_deep.c"), "until told")
    with Run("-p", target.pid, "-r", 1000, "-f", "json", command=in_mode("remote")) as run:
        wait_until(lambda: run.has_perf_event, "it has a perf event")
        await_work(target.pid, 0.2)
        worker = run.unwind_worker_pid
        os.kill(worker, signal.SIGSTOP)
        target.process.send_signal(signal.SIGUSR1)
        shallow_s = float(target.read_line())
        await_work(target.pid, 0.3)
        with suppress(ProcessLookupError):
            os.kill(worker, signal.SIGCONT)
        rows = rows_by_name(run.report())
    assert rows["clock"]["cpu_incl_s"] < shallow_s + 0.15


def test_each_restriction_leaves_the_next_best_mode(start):
    target = start(build("mix.c"), 60, "split")
    expected = {"short-slice": "short-slice" if KERNEL >= (6, 12) else "pinned", "pinned": "pinned",
                "remote": "remote", "freeze": "freeze"}
    found = {mode: report_from(in_mode(mode), "-p", target.pid, "-d", "50ms")["run"]["mode"] for mode in expected}
    assert found == expected


@pytest.mark.parametrize("command", [
    lambda: in_mode("freeze"), lambda: refusing("process_vm_readv"), lambda: hiding("syscall"),
    lambda: hiding("schedstat"),
], ids=["in-place", "no-process_vm_readv", "no-syscall", "no-schedstat"])
@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["O2", "O0"])
def test_every_way_of_reading_gives_the_snapshot_s_stacks(start, command, flags):
    target = start(build("stall.c", *flags), 60, 40, 2)

    def paths(program, *arguments):
        found = set()
        for duration in growing_durations(150, "the running thread is met"):
            stacks = folded(*arguments, "-p", target.pid, "-r", 500, "-d", duration, program=program)
            found |= {stack[:stack.index("watch_clock") + 1] if "watch_clock" in stack else stack for stack in stacks}
            if has_every_thread(stacks):
                return found - {UNSAMPLED}

    from_snapshots = paths(*in_mode("best"))
    assert sorted(stack.count("descend") for stack in from_snapshots) == [0, 40]
    assert paths(*command()) == from_snapshots


def schedstat_s(pid, tid):
    """The time on a CPU, and that waiting for one."""
    return [int(word) / 1e9 for word in Path(f"/proc/{pid}/task/{tid}/schedstat").read_text().split()[:2]]


def start_busy_threads(start, count):
    """A thread that has not begun is stopped in clone3, and on a busy machine that can be its only sample."""
    target = start(build("awkward.c"), "busy", count)
    workers = [int(tid) for tid in os.listdir(f"/proc/{target.pid}/task")[-count:]]
    wait_until(lambda: sum(schedstat_s(target.pid, tid)[0] > 0.0005 for tid in workers) == count,
               "each thread is at work", timeout=60)
    return target


@pytest.mark.alone
def test_times_are_right_with_more_busy_threads_than_cpus(start):
    target = start_busy_threads(start, 16)
    report = report_from(in_mode("best"), "-p", target.pid, "-d", "700ms")
    worker, seconds = rows_by_name(report)["busy_worker"], report["run"]["duration_s"]
    assert worker["wall_incl_s"] == pytest.approx(16 * seconds, rel=0.05)
    assert 0 < report["total"]["cpu_s"] <= min(1.02 * seconds * len(os.sched_getaffinity(0)), cpu_seconds(target.pid))
    assert worker["cpu_incl_s"] > 0.6 * report["total"]["cpu_s"]


@pytest.mark.alone
def test_cpu_time_is_placed_with_hundreds_of_busy_threads(start):
    target = start_busy_threads(start, 200)
    report = report_from(in_mode("best"), "-p", target.pid, "-d", "2s")
    assert rows_by_name(report)["busy_worker"]["cpu_incl_s"] > 0.9 * report["total"]["cpu_s"]


def seconds_of(target, run):
    """Three times: the clock's; the time in which the target neither ran nor waited for a CPU (other jobs can cause
    such waits); and the CPU time of the sampler's threads other than its main one."""
    sampler, now = run.sampler_pid, time.monotonic()
    sampling = cpu_seconds(sampler) - schedstat_s(sampler, sampler)[0]
    return now, now - sum(schedstat_s(target.pid, target.pid)), sampling


@pytest.mark.alone
def test_slows_down_rather_than_starve_the_target(start):
    """Copying and walking 9,000 frames takes far longer than the 100 us between two ticks."""
    target = start(build("stall.c"), 60, 9000)
    with Run("-p", target.pid, "-r", 10000, "-f", "json") as run:
        run.wait_for_ticks(1)
        before = seconds_of(target, run)
        run.wait_for_ticks(10000)
        elapsed, stopped, sampling = (now - then for now, then in zip(seconds_of(target, run), before))
        run.process.terminate()
        report = run.report()
    assert report["run"]["slowed"] and "slowed down" in run.stderr
    assert max(stopped, sampling) < 0.5 * elapsed
    assert rows_by_name(report)["watch_clock"]["wall_incl_s"] == pytest.approx(report["run"]["duration_s"], rel=0.05)
    assert report["total"]["cpu_s"] <= report["total"]["wall_s"]
