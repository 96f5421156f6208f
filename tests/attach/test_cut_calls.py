"""A stop cuts a thread's call once at most. What could not be repaired is counted."""

import copy
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from tests.support.harness import STAKEOUT, build, rows_by_name, stakeout, status_of, wait_until
from tests.support.repairs import UNREPAIRED_CUTS, needs_repairs
from tests.support.sampling import (
    Run, assert_released, assert_unharmed, await_first_cut, await_rounds, harm_so_far, kill_after_first_cut, refusing,
    report_from, samples_in, threads_of,
)

WAYS = {
    "perf": lambda: [STAKEOUT],
    "followed": lambda: refusing("perf_event_open"),
    # Interrupts from another CPU often race with a call's entry.
    "followed-remotely": lambda: refusing("perf_event_open,sched_setaffinity"),
    "followed-frozen": lambda: [*refusing("perf_event_open"), "--freeze"],
}
WITHOUT_COPIES = "pidfd_open,pidfd_getfd,perf_event_open"
REMOTE_WITHOUT_COPIES = WITHOUT_COPIES + ",sched_setaffinity"


def profile_after_first_cut(target, command, rounds, **options):
    with Run("-p", target.pid, "-r", 2000, "-f", "json", command=command, **options) as run:
        await_first_cut(target, run)
        await_rounds(target, rounds)
        run.process.terminate()
        return run.report(), run.stderr


def assert_no_repeated_harm(target):
    harm = harm_so_far(target)
    assert harm["short"] + harm["interrupted"] <= UNREPAIRED_CUTS and harm["corrupt"] == 0


def assert_cut_once(target, report):
    assert_released(target)
    await_rounds(target, 2)
    harm = harm_so_far(target)
    assert harm["short"] <= report["run"]["disturbed_calls"] <= UNREPAIRED_CUTS and harm["corrupt"] == 0
    assert report["run"]["repaired_calls"] <= 1


@pytest.mark.parametrize("way, traits", [
    *((way, "") for way in WAYS), ("followed-remotely", "filtered"), pytest.param("perf", "deep", marks=needs_repairs),
])
def test_one_call_is_cut_and_the_profile_stays_whole(start, way, traits):
    target = start(build("writer.c"), traits)
    report, _ = profile_after_first_cut(target, WAYS[way](), 200)
    assert_cut_once(target, report)
    assert report["run"]["truncated"] == 0
    assert {"heavy", "light", "send_message"} <= rows_by_name(report).keys()


@pytest.mark.alone
@pytest.mark.parametrize("way, names", [("perf", ["heavy", "light", "send_message"]), ("followed", ["heavy", "light"])])
def test_shares_stay_right(root, start, way, names):
    """The write runs for microseconds at a time, which only a perf event weighs fairly: see docs/performance.md."""
    target = start(build("writer.c"), "timed")
    before = harm_so_far(target)
    report, _ = profile_after_first_cut(target, WAYS[way](), 1000)
    after, rows = harm_so_far(target), rows_by_name(report)
    truth = {name: after[name] - before[name] for name in names}
    for name in names:
        share = rows[name]["cpu_incl_s"] / sum(rows[each]["cpu_incl_s"] for each in names)
        assert share == pytest.approx(truth[name] / sum(truth.values()), abs=0.08), name


def test_thread_that_is_seen_in_a_transfer_is_never_cut(root, start):
    target = start(build("writer.c"), "stalls")
    target.wait_until_blocked()
    with Run("-p", target.pid, "-r", 2000, "-f", "json") as run:
        run.wait_for_ticks(100)
        await_rounds(target, 100)
        run.process.terminate()
        report = run.report()
    assert report["run"]["repaired_calls"] == 0 and "heavy" in rows_by_name(report)


@pytest.mark.parametrize("way, gets_the_time", [("perf", "fault_for_ever"), ("followed", "[unsampled]")])
def test_thread_that_waits_on_a_userfaultfd_is_not_stopped(root, start, way, gets_the_time):
    """Its handler fails if it polls, and then finds no fault to read."""
    target = start(build("touchy.c"), "polled_faults", 0)
    wait_until(lambda: len(target.tids) == 2 or target.process.poll(), "the thread starts")
    if target.process.poll():
        pytest.skip("the kernel lacks userfaultfd")
    target.wait_until_blocked()
    with Run("-p", target.pid, "-r", 10000, "-f", "json", command=WAYS[way]()) as run:
        run.wait_for_ticks()
        target.process.stdin.write(b"\n")
        wait_until(lambda: way != "perf" or run.has_perf_event, "a perf event takes the place of stops")
        run.wait_for_ticks(2000)
        run.process.terminate()
        assert rows_by_name(run.report())[gets_the_time]["cpu_incl_s"] > 0
    assert_released(target)


def test_perf_event_gives_whole_stacks_in_epilogues(root, start):
    target = start(build("writer.c", "-O0"))
    report, _ = profile_after_first_cut(target, WAYS["perf"](), 200)
    assert "add_one" in rows_by_name(report) and report["run"]["truncated"] == 0


def test_ordinary_user_cuts_once_too(start, user):
    target = start(user.share(build("writer.c")), **user.options)
    assert_cut_once(target, profile_after_first_cut(target, [user.stakeout], 100, **user.options)[0])


@pytest.mark.parametrize("kills", [3, pytest.param(250, marks=pytest.mark.soak)])
@pytest.mark.parametrize("rate", [100, 1000])
@pytest.mark.parametrize("way", ["perf", "followed"])
def test_sigkill_after_the_first_cut_corrupts_nothing(start, way, rate, kills):
    target = start(build("writer.c"))
    moments = random.Random(f"{way} {rate}")
    for kill in range(kills):
        assert kill_after_first_cut(target, WAYS[way](), rate, moments.uniform(0, 0.02))["corrupt"] == 0, kill
        assert_released(target)


@pytest.mark.parametrize("traits", [["chatty"], ["chatty", "sleeps"]], ids=" ".join)
def test_thread_with_too_many_calls_is_not_slowed_and_gets_no_made_up_time(start, traits):
    target = start(build("writer.c"), *traits)
    before = int(status_of(target.pid)["voluntary_ctxt_switches"]), harm_so_far(target)["rounds"]
    with Run("-p", target.pid, "-r", 2000, "-f", "json", command=WAYS["followed"]()) as run:
        run.wait_for_ticks(2000)
        await_rounds(target, 200)
        run.process.terminate()
        report = run.report()
    switches = int(status_of(target.pid)["voluntary_ctxt_switches"]) - before[0]
    assert switches / (harm_so_far(target)["rounds"] - before[1]) < 300, "following costs 2,000 in each round"
    assert_cut_once(target, report)
    rows = rows_by_name(report)
    assert rows["[unsampled]"]["cpu_incl_s"] > rows.get("chatter", {"cpu_incl_s": 0})["cpu_incl_s"]
    assert "CAP_PERFMON" in run.stderr


def test_thread_with_too_many_calls_is_sampled_through_a_perf_event(root, start):
    target = start(build("writer.c"), "chatty")
    report, stderr = profile_after_first_cut(target, WAYS["perf"](), 300)
    assert_cut_once(target, report)
    assert {"heavy", "chatter", "send_message"} <= rows_by_name(report).keys()
    assert "CAP_PERFMON" not in stderr


@pytest.mark.parametrize("number", [signal.SIGWINCH, signal.SIGCONT], ids=lambda number: number.name)
@pytest.mark.parametrize("traits", [[], ["polls"], ["polls", "filtered"]], ids=" ".join)
def test_signals_that_only_reach_a_traced_thread_do_no_repeated_harm(start, number, traits):
    target = start(build("writer.c"), *traits)
    with Run("-p", target.pid, "-r", 2000, "-f", "json", command=WAYS["followed"]()) as run:
        await_first_cut(target, run)
        enough = harm_so_far(target)["rounds"] + 20
        wait_until(lambda: target.process.send_signal(number) or harm_so_far(target)["rounds"] > enough, "waits end")
        run.process.terminate()
        assert run.report()["run"]["disturbed_calls"] <= 1 + UNREPAIRED_CUTS
    assert_no_repeated_harm(target)


def test_first_process_of_a_container_ignores_what_it_does_not_catch(root, start):
    parent = start("unshare", "--pid", "--fork", build("writer.c"), "polls")
    target = copy.copy(parent)
    target.pid = int(Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text())
    with Run("-p", target.pid, "-r", 2000, command=WAYS["followed"]()) as run:
        await_first_cut(target, run)
        enough = harm_so_far(target)["rounds"] + 20
        wait_until(lambda: os.kill(target.pid, signal.SIGHUP) or harm_so_far(target)["rounds"] > enough, "waits end")
    assert_no_repeated_harm(target)


@needs_repairs
def test_stack_that_outgrows_a_perf_event_is_whole_again(root, start):
    target = start(build("writer.c"), "stalls", "descends")
    target.wait_until_blocked()
    with Run("-p", target.pid, "-r", 2000, "-f", "folded") as run:
        run.wait_for_ticks()
        await_rounds(target, 400)
        run.process.terminate()
        stacks = run.stacks()
    assert samples_in(stacks, "[truncated]") < samples_in(stacks, "work_deep") / 10


def test_following_begins_again_where_the_thread_sleeps(start):
    target = start(build("writer.c"), "sleeps")
    with Run("-p", target.pid, "-r", 2000, "-f", "json", command=WAYS["followed"]()) as run:
        await_first_cut(target, run)
        target.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: target.state == "T", "the stop ends the following")
        target.process.send_signal(signal.SIGCONT)
        await_first_cut(target, run)
        run.process.terminate()
        assert run.report()["run"]["repaired_calls"] == 1 - UNREPAIRED_CUTS
    assert harm_so_far(target)["corrupt"] == 0


@pytest.mark.parametrize("flags, trait", [(["-fsanitize=address"], ""), ([], "executes")], ids=["leak-check", "exec"])
def test_following_ends_where_a_tracer_is_in_the_way(start, flags, trait):
    target = start(build("writer.c", *flags), trait)
    with Run("-p", target.pid, command=WAYS["followed"]()) as run:
        await_first_cut(target, run)
        output = target.finish()
        run.finish()
    assert target.process.returncode == 0
    assert not trait or "TracerPid:\t0\n" in output


@needs_repairs
@pytest.mark.parametrize("case", ["splice_tcp", "low_water_pty", "recv_waitall_unix", "partial_read"])
def test_repairs_without_a_copy_of_the_descriptor(start, case):
    target = start(build("canary.c"), 0, case)
    report_from(refusing(WITHOUT_COPIES), "-p", target.pid, "-r", 5000, "-d", "400ms")
    assert_unharmed(target)


@needs_repairs
def test_short_reads_of_a_plain_socket_are_not_counted(start):
    target = start(build("writer.c"), "receives")
    report = report_from(refusing(REMOTE_WITHOUT_COPIES), "-p", target.pid, "-r", 5000, "-d", "400ms")
    assert report["run"]["stops"] > 0 and report["run"]["disturbed_calls"] == 0


@needs_repairs
def test_what_cannot_be_repaired_happens_once_and_is_counted(start):
    """A socket's low-water mark cannot be read without a copy of the descriptor."""
    target = start(build("canary.c"), 0, "low_water_unix")
    with Run("-p", target.pid, "-r", 5000, "-f", "json", command=refusing(REMOTE_WITHOUT_COPIES)) as run:
        wait_until(lambda: harm_so_far(target)["disturbed"], "a read is cut", timeout=60)
        run.wait_for_ticks(5000)
        run.process.terminate()
        assert run.report()["run"]["disturbed_calls"] == 1
    assert harm_so_far(target) == {"disturbed": 1, "corrupt": 0}
    assert "may have ended early" in run.stderr


def test_thread_that_waits_for_a_cpu_is_not_kept_seized(root, start):
    target = start(build("touchy.c"), "crowded_cpu", 60)
    looks = []
    with Run("-p", target.pid, "-r", 1000) as run:
        run.wait_for_ticks(500)
        for _ in range(200):
            looks += [status["TracerPid"] != "0" for status in threads_of(target.pid).values()]
            time.sleep(0.002)
    assert sum(looks) < len(looks) / 5


def test_thread_behind_one_that_keeps_the_cpu_is_not_kept_seized(root, start):
    cpu = min(os.sched_getaffinity(0))
    first, behind = (start("taskset", "-c", cpu, "nice", "-n", nice, build("stall.c"), 100) for nice in (0, 10))
    looks = []
    with Run("-p", first.pid, "-p", behind.pid, "-r", 1000) as run:
        run.wait_for_ticks(200)
        for _ in range(300):
            looks.append(bool(behind.tracer_pid))
            time.sleep(0.002)
    assert sum(looks) < len(looks) / 5


@pytest.mark.soak
@pytest.mark.parametrize("privileged", [True, False], ids=["root", "user"])
def test_leak_sanitizer_can_trace_its_own_threads(user, privileged):
    program = user.share(build("leak_check.c", "-O1", "-fsanitize=address"))
    options = {"program": user.stakeout, "stderr": subprocess.DEVNULL, **({} if privileged else user.options)}
    runs = [stakeout("-f", "folded", "--", program, status=None, **options) for _ in range(1000)]
    assert sum(run.returncode != 0 for run in runs) < (1 if privileged else 10)
