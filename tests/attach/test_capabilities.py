"""With the right to trace and no other, /proc/TID/syscall and fd/ of another user's process cannot be read."""

import pytest
from tests.support.hangs import locks, settle, shows_wait_channel
from tests.support.harness import as_json, build, growing_durations, stakeout
from tests.support.repairs import needs_repairs
from tests.support.sampling import assert_unharmed, report_from, runs_until, switches, threads_of, with_capabilities

ONLY_PTRACE = with_capabilities("sys_ptrace")


@pytest.fixture
def half_done(root, start, user):
    target = start(user.share(build("half_done.c")), **user.options)
    settle(target)
    return target


def need_wait_channel(tid):
    if not shows_wait_channel(tid):
        pytest.skip("this kernel shows no wait channel, so no blocked thread is known to survive a stop")


@pytest.mark.parametrize("arguments", [["dump"], ["record"], ["record", "--freeze"]], ids=" ".join)
def test_half_done_calls_are_left_alone(half_done, arguments):
    workers = half_done.tids[1:]
    before = [switches(threads_of(half_done.pid)[tid]) for tid in workers]
    for duration in growing_durations(100, "the threads are looked at"):
        timed = ["-d", duration] if "record" in arguments else []
        result = stakeout(*ONLY_PTRACE[1:], *arguments, *timed, "-p", half_done.pid, program=ONLY_PTRACE[0])
        if not result.stderr.startswith("stakeout: 0 samples") or "CAP_DAC_READ_SEARCH" in result.stderr:
            break
    assert [switches(threads_of(half_done.pid)[tid]) for tid in workers] == before
    assert half_done.finish() == "disturbed=0\n"
    assert "CAP_DAC_READ_SEARCH" in result.stderr


def test_dump_shows_the_stacks_that_can_be_read_safely(half_done):
    need_wait_channel(half_done.pid)
    threads = {each["tid"]: each for each in report_from(ONLY_PTRACE, "dump", "-p", half_done.pid)["threads"]}
    assert "main" in [frame["function"] for frame in threads[half_done.pid]["frames"]]
    writer = threads[half_done.tids[1]]
    assert writer["frames"] == [] and writer["wait"]["kind"] == "syscall" and "pipe_w" in writer["kernel_stack"]
    assert "unix_stream" in threads[half_done.tids[2]]["kernel_stack"]


def test_the_suggested_capability_gives_the_missing_stacks(half_done):
    command = with_capabilities("sys_ptrace", "dac_read_search")
    threads = as_json(*command[1:], "dump", "-p", half_done.pid, program=command[0])["threads"]
    functions = {frame["function"] for thread in threads for frame in thread["frames"]}
    assert {"write_much", "receive_all", "read_with_timeout"} <= functions
    assert half_done.finish() == "disturbed=0\n"


def test_deadlock_is_still_proved(root, start, user):
    target = start(user.share(locks("glibc")), "deadlock", "normal", **user.options)
    tids = settle(target)
    need_wait_channel(target.pid)
    assert report_from(ONLY_PTRACE, "dump", "-p", target.pid)["deadlocks"] in (
        [[tids["teller"], tids["auditor"]]], [[tids["auditor"], tids["teller"]]])


@needs_repairs
def test_running_threads_are_repaired(root, start, user):
    cases = ["write_pipe", "write_pty", "writev_unix", "recv_waitall_tcp", "timed_read", "nonblocking_unix",
             "read_zero"]
    target = start(user.share(build("canary.c")), 0, *cases, **user.options)
    runs = runs_until("repaired_calls", ONLY_PTRACE, "-p", target.pid, "-r", 2000, first_ms=500)
    assert_unharmed(target)
    assert not any(run["disturbed_calls"] for run in runs)
