"""No system call or signal of the target is disturbed. The cases are the table in targets/canary.c."""

import os
import signal
import subprocess
import time

import pytest
from tests.support.harness import KERNEL, SLOWDOWN, build, figures, growing_durations, stakeout, status_of
from tests.support.repairs import REPAIRS_ANY_STOP, needs_repairs
from tests.support.sampling import Run, assert_unharmed, harm_so_far, hiding, in_mode, refusing, report_from, runs_until

UNSUPPORTED = 77
SPOILERS = dict(line.split() for line in subprocess.check_output([build("canary.c"), "--list"], text=True).splitlines())
# Each run may disturb these once, and must count it. Older kernels do not show what an io_uring holds.
BEYOND_REPAIR = {"io_uring_min_complete"} if KERNEL < (5, 16) else set()
BUILDS = {"O2": [], "O0": ["-O0"], "frame-pointers": ["-fno-omit-frame-pointer"]}
TRANSFERS = ["write_pipe", "write_pty", "writev_unix", "sendmsg_tcp", "recv_waitall_tcp", "sendfile_unix", "getrandom"]


@pytest.fixture
def canary(start):
    def start_canary(*cases, program=None, prefix=(), **options):
        target = start(*prefix, program or build("canary.c"), 0, *cases, ready=False, **options)
        target.case_tids = target.read_line().split()[1:]
        if not target.case_tids and target.process.wait() == UNSUPPORTED:
            pytest.skip("this kernel or sandbox lacks a call that the canary makes")
        assert target.case_tids
        return target

    return start_canary


@pytest.fixture
def harmless(request):
    """Skips where neither repairs nor perf events can keep every call whole."""
    if not REPAIRS_ANY_STOP:
        request.getfixturevalue("perf_events")


def spoil_until_noticed(target, spoiler, tid):
    command = [build("bare_stop.c"), tid, "2000", "0.01"]
    if spoiler != "stop":
        command = [build("careless_stop.c"), tid, spoiler]

    before = harm_so_far(target)
    # The pauses between stops grow, since a restarted timeout shows only if it gets the time to expire.
    for attempt in range(200):
        subprocess.run(command, stdout=subprocess.DEVNULL, timeout=20)
        time.sleep(min(0.001 * 1.5**attempt, 0.25))
        if harm_so_far(target) != before:
            return
    pytest.fail("the canary did not notice a careless tracer")


@pytest.mark.parametrize("case", SPOILERS)
def test_case_is_undisturbed_yet_can_fail(harmless, canary, case):
    """Stops from the thread's own CPU meet it inside the kernel; those from another, on its way into a call."""
    target, runs = canary(case), []
    for mode in ("best", "remote"):
        runs += runs_until("samples", in_mode(mode), "-p", target.pid, "-r", 5000, first_ms=100)
        allowed = sum(run["disturbed_calls"] > 0 for run in runs) if case in BEYOND_REPAIR else 0
        harm = harm_so_far(target)
        assert harm["disturbed"] <= allowed and harm["corrupt"] == 0, runs
    spoil_until_noticed(target, SPOILERS[case], target.case_tids[0])


@pytest.mark.alone
def test_canary_passes_without_a_tracer():
    verdict = subprocess.run([build("canary.c"), "0.3"], stdout=subprocess.PIPE, text=True)
    if verdict.returncode == UNSUPPORTED:
        pytest.skip("this kernel or sandbox lacks a call that the canary makes")
    assert verdict.returncode == 0 and "calls=0 " not in verdict.stdout, verdict.stdout


def test_dd_copies_all_that_it_was_told_to(harmless):
    blocks = 50 // SLOWDOWN
    copy = f"dd if=/dev/zero bs=4M count={blocks} status=none | dd bs=4M status=none | wc -c"
    assert stakeout("-r", 2000, "-o", os.devnull, "-f", "folded", "--", "sh", "-c", copy).stdout == f"{blocks << 22}\n"


def test_canary_notices_a_timeout_that_starts_again(canary):
    target = canary("epoll_wait")
    spoil_until_noticed(target, "repeat", target.case_tids[1])


@pytest.mark.alone
@pytest.mark.parametrize("flags", BUILDS.values(), ids=BUILDS)
@pytest.mark.parametrize("mode, rate", [("best", 100), ("best", 1000), ("freeze", 100)])
def test_all_cases_together_are_unharmed_and_whole(harmless, canary, flags, mode, rate):
    """The canary ends first. Among so many threads, a transfer can outlast the second that a run's end gives it."""
    target = canary(program=build("canary.c", *flags))
    with Run("-p", target.pid, "-r", rate, "-f", "json", command=in_mode(mode)) as sampling:
        sampling.wait_for_ticks(rate * 4 // 10)
        assert_unharmed(target)
        run = sampling.report()["run"]
    assert run["samples"] > 0
    # Otherwise, a wait that may not be stopped can lack the link register.
    if REPAIRS_ANY_STOP:
        assert run["stops"] > 0 and run["truncated"] == 0


def test_without_stops_nothing_needs_a_repair(perf_events, canary):
    target = canary(*TRANSFERS, "epoll_wait", "timed_recv") if SLOWDOWN > 1 else canary()
    runs = runs_until("samples", refusing("ptrace"), "--no-stop", "-p", target.pid, "-r", 1000, first_ms=400)
    assert_unharmed(target)
    assert {(run["mode"], run["stops"], run["repaired_calls"], run["disturbed_calls"]) for run in runs} == {
        ("no-stop", 0, 0, 0)}


def disturbed_by_thread(target):
    *lines, _ = target.finish().splitlines()
    assert not any("stuck" in line or figures(line)["corrupt"] for line in lines), lines
    return [(line.split()[0], figures(line)["disturbed"]) for line in lines]


@pytest.mark.skipif(REPAIRS_ANY_STOP, reason="no thread is disturbed at all on this processor")
@pytest.mark.parametrize("options", [[], ["--freeze"]], ids=["plain", "freeze"])
@pytest.mark.parametrize("filtered", [False, True], ids=["unfiltered", "seccomp"])
def test_without_perf_events_a_thread_is_disturbed_once_at_most(canary, options, filtered):
    cases = [*TRANSFERS, "epoll_untimed", "semop", "read_zero", "low_water_tcp", "signal_*", "registers_write*"]
    target = canary(*cases, prefix=[build("restricted.c"), "kcmp"] * filtered)
    run = report_from(refusing("perf_event_open"), *options, "-p", target.pid, "-r", 1000, "-d", "2s")["run"]
    disturbed = disturbed_by_thread(target)
    assert run["stops"] > 0 and max(count for _, count in disturbed) <= 1, disturbed
    # A case may have a partner.
    assert sum(count for _, count in disturbed) <= run["disturbed_calls"] <= 2 * len(disturbed), (run, disturbed)


@pytest.mark.skipif(REPAIRS_ANY_STOP, reason="any stop leads to such a repair on this processor")
def test_repair_of_a_followed_thread_leaves_its_stack_alone(canary):
    """SIGCONT cuts a traced thread's call. The rest of a vector is described on the thread's stack."""
    target = canary("registers_writev")
    for duration in growing_durations(500 * SLOWDOWN, "a call is repaired"):
        with Run("-p", target.pid, "-d", duration, "-f", "json", command=refusing("perf_event_open")) as sampling:
            while sampling.process.poll() is None:
                target.process.send_signal(signal.SIGCONT)
                time.sleep(0.05)
            if sampling.report()["run"]["repaired_calls"]:
                break
    assert harm_so_far(target)["corrupt"] == 0


@needs_repairs
def test_ordinary_user_repairs_too(canary, user):
    target = canary(*TRANSFERS, "epoll_wait", "timed_recv", program=user.share(build("canary.c")), **user.options)
    runs_until("repaired_calls", [user.stakeout], "-p", target.pid, "-r", 1000, first_ms=400, **user.options)
    assert_unharmed(target)


@needs_repairs
@pytest.mark.parametrize("lacking, names", [
    (hiding, "syscall"), (hiding, "schedstat"), (hiding, "syscall schedstat wchan stack"),
    (refusing, "process_vm_readv,process_vm_writev"), (refusing, "pidfd_open,pidfd_getfd"),
], ids=lambda value: getattr(value, "__name__", value))
def test_repairs_in_a_sandbox(canary, lacking, names):
    target = canary(*TRANSFERS, "epoll_untimed", "signal_queued", "nonblocking_unix", "partial_by_timeout")
    runs_until("repaired_calls", lacking(names), "-p", target.pid, "-r", 1000, first_ms=300)
    assert_unharmed(target)


@needs_repairs
def test_without_the_syscall_file_a_timeout_starts_again_at_most_once(canary):
    """Each long wait sleeps, is stopped, and sleeps again. How much longer that makes it depends on how late the
    sampler came. A second restart would make five sleeps of the three."""
    target = canary("epoll_wait")

    def sleeps():
        return int(status_of(target.pid, target.case_tids[1])["voluntary_ctxt_switches"])

    before = sleeps()
    runs = runs_until("repaired_calls", hiding("syscall schedstat"), "-p", target.pid, first_ms=900)
    slept = sleeps() - before
    lines = target.finish().splitlines()
    brief, long = (figures(line) for line in lines[:2])
    assert brief["disturbed"] == 0 and slept <= 4 * long["calls"], (lines, runs)


@needs_repairs
def test_two_stakeouts_share_a_target(canary):
    target = canary("write_pipe", "epoll_wait", "signal_queued")
    with Run("-p", target.pid, "-r", 2000) as first:
        first.wait_for_ticks()
        for _ in range(3):
            runs_until("stops", in_mode("best"), "-p", target.pid, "-r", 2000, first_ms=100)
        first.process.terminate()
        first.finish()
    assert_unharmed(target)


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["best", "short-slice", "pinned", "remote", "freeze"])
def test_each_case_at_length(harmless, canary, mode):
    harmed = {}
    for case in SPOILERS:
        target = canary(case)
        report_from(in_mode(mode), "-p", target.pid, "-r", 5000, "-d", "1s")
        verdict = target.finish()
        if target.process.returncode:
            harmed[case] = verdict
    assert not harmed
