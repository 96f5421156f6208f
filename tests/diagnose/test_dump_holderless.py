"""`stakeout dump` on waits that name no holder: proved where nobody is left to end them, and only there."""

import os
import signal
from pathlib import Path

import pytest
from tests.support.hangs import Dump, family, libc_without_debug_information, line_of, settle
from tests.support.harness import STAKEOUT, as_json, build, stakeout, status_of, wait_until

# The guests of `make matrix` have none.
HAS_DEBUG_FILES = Path("/usr/lib/debug/.build-id").exists()
FORKED = "the process was forked, and a lock that another thread held at that moment stays locked in it"


def holderless(libc="bare"):
    if libc == "musl":
        return build("hangs/holderless.c", compiler="musl-gcc")
    if libc == "static":
        return build("hangs/holderless.c", "-static")
    flags = [f"-Wl,-rpath,{libc_without_debug_information().parent}"] if libc == "bare" else []
    return build("hangs/holderless.c", *flags)


def is_in_futex(pid):
    try:
        return Path(f"/proc/{pid}/syscall").read_text().startswith("202 ")
    except (FileNotFoundError, ProcessLookupError):
        return False


def stuck_child(target):
    def find():
        children = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().split()
        return next((int(child) for child in children if is_in_futex(child)), None)

    return wait_until(find, "a child is forked under the lock", timeout=120)


def proven(dump):
    return [finding["kind"] for finding in dump.findings if finding["proven"]]


@pytest.mark.parametrize("libc, parent", [("glibc", ""), ("bare", "handler"), ("bare", "polls")])
def test_lock_that_fork_left_held_is_found_from_either_pid(start, libc, parent):
    target = start(holderless(libc), "forked", parent)
    child = stuck_child(target)
    headline = f"Abandoned lock: no thread of process {child} (holderless) is left to release internal libc lock "
    for pid in target.pid, child:
        dump = Dump(pid)
        assert dump.verdict.startswith(headline) and proven(dump) == ["abandoned_lock"]
        assert dump.verdict.endswith("tzset_lock") == (libc == "glibc" and HAS_DEBUG_FILES)
        assert dump.findings[0]["tids"] == [child] and FORKED in dump.findings[0]["details"]
    assert f"  in run_job at holderless.c:{line_of('holderless.c', 'job')}" in dump.findings[0]["details"]
    assert as_json("-p", child, "-d", "50ms")["run"]["verdict"].startswith(headline)


def hang_in_handler(start, libc, others):
    target = start(holderless(libc), "malloc-in-handler", others)
    wait_until(lambda: int(status_of(target.pid)["SigBlk"], 16) >> (signal.SIGALRM - 1) & 1 and
               int(status_of(target.pid)["ShdPnd"], 16) and is_in_futex(target.pid), "the handler hangs", timeout=120)
    return target


@pytest.mark.parametrize("libc", ["bare", "glibc"])
@pytest.mark.parametrize("others", ["", "rests"])
def test_malloc_in_a_handler_that_interrupted_malloc(start, libc, others):
    target = hang_in_handler(start, libc, others)
    settle(target)
    dump = Dump(target.pid)
    assert dump.deadlocks == [[target.pid]] and proven(dump) == ["deadlock"]
    _, place, cause = dump.findings[0]["details"]
    assert place == f"  in on_timer at holderless.c:{line_of('holderless.c', 'handler')}"
    assert cause.startswith("it is in a signal handler, which has interrupted ") and " in build_reply at " in cause


def test_handler_is_only_suspected_while_another_thread_is_in_the_allocator(start):
    target = hang_in_handler(start, "glibc", "reports")
    settle(target)
    dump = Dump(target.pid)
    assert dump.kinds[0] == "possible_cycle" and "probably holds" in dump.verdict and not proven(dump)


def test_static_program_has_an_allocator_only_under_its_own_names(start):
    target = hang_in_handler(start, "static", "rests")
    settle(target)
    assert proven(Dump(target.pid)) == ["deadlock"]
    target = start(holderless("static"), "stream-in-handler")
    settle(target)
    assert Dump(target.pid).kinds == ["seen"]


def test_only_reader_that_asks_to_write(start):
    target = start(holderless(), "upgrade")
    settle(target)
    dump = Dump(target.pid)
    assert dump.deadlocks == [[target.pid]]
    assert dump.findings[0]["details"] == [
        f"thread {target.pid} (holderless) waits for rwlock table_lock, held by 1 reader",
        f"  in update_table at holderless.c:{line_of('holderless.c', 'update')}",
        "it is the only thread, so it holds the read side itself, unless a reader has exited",
    ]


@pytest.mark.parametrize("libc, scene", [("musl", "upgrade"), ("bare", "await-job"), ("bare", "read-each-other")])
def test_nobody_is_left_to_end_the_wait(start, libc, scene):
    target = start(holderless(libc), scene)
    settle(target)
    assert proven(Dump(target.pid)) == ["deadlock"]


@pytest.mark.parametrize("scene", [
    "upgrade company", "upgrade timed", "upgrade-until-alarm", "await-job handler", "read-each-other handler",
    "shared-semaphore", "shared-memory", "shared-memory child",
])
def test_nothing_is_proved_where_something_could_end_the_wait(start, scene):
    target = start(holderless(), *scene.split())
    settle(target)
    for pid in {int(status["Tgid"]) for status in family(target.pid).values()}:
        dump = Dump(pid)
        assert not proven(dump) and dump.kinds == ["possible_cycle" if "alarm" in scene else "seen"]


def test_threads_that_wake_each_other_are_never_called_stuck(start):
    target = start(holderless(), "ping-pong")
    for _ in range(20):
        assert not proven(Dump(target.pid))


def test_process_that_awaits_a_signal_is_said_to(start):
    target = start(holderless(), "await-job", "handler")
    settle(target)
    assert Dump(target.pid).findings[0]["details"][-1].endswith("is left to end a wait; only a signal can")
    os.kill(target.pid, signal.SIGUSR1)
    wait_until(lambda: len(target.tids) == 1 or not is_in_futex(target.pid), "the signal ends a wait")


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="this kernel does not list children")
def test_small_dump_reads_nothing_of_unrelated_processes(start, tmp_path):
    bystander, target = start(holderless(), "shared-semaphore"), start(holderless(), "upgrade", "company")
    settle(target)
    stakeout("-o", tmp_path / "calls", "-e", "trace=%file", STAKEOUT, "dump", "-p", target.pid, program="strace",
             env={"ASAN_OPTIONS": "detect_leaks=0"})
    opened = (tmp_path / "calls").read_text()
    assert f"/proc/{target.pid}/" in opened and f"/proc/{bystander.pid}/" not in opened
