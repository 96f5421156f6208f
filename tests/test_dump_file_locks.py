"""Every waiter for a file's lock gets its holder. Linux 5.0 to 5.12 list only the first in /proc/locks."""

import sys

import pytest
from hangs import Dump, processes, settle
from harness import STAKEOUT, as_json, wait_until

# Arguments: the kind of lock, then the first byte of each range. One thread takes each range.
LOCKER = """
import fcntl, struct, sys, threading

def lock(start):
    file = open("ledger", "a")
    if sys.argv[1] == "flock":
        fcntl.flock(file, fcntl.LOCK_EX)
    else:
        command = fcntl.F_OFD_SETLKW if sys.argv[1] == "ofd" else fcntl.F_SETLKW
        fcntl.fcntl(file, command, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, start, 10, 0))
    print("locked", flush=True)
    threading.Event().wait()

threads = [threading.Thread(target=lock, args=[int(start)]) for start in sys.argv[2:]]
for thread in threads:
    thread.start()
print("tids", *(thread.native_id for thread in threads), flush=True)
threads[0].join()
"""
FCNTL, FLOCK = "72", "73"


@pytest.fixture
def locker(start, tmp_path):
    def start_locker(kind, *starts, holds=False):
        target = start(sys.executable, "-I", "-S", "-c", LOCKER, kind, *starts, ready=False, cwd=tmp_path)
        line = target.read_line()
        if holds:
            assert "locked" in line + target.read_line()
            return target
        target.waiters = [int(tid) for tid in line.split()[1:]]
        for tid in target.waiters:
            wait_until(lambda: open(f"/proc/{tid}/syscall").read().split()[0] in (FCNTL, FLOCK), "it waits")
        return target

    return start_locker


@pytest.mark.parametrize("kind", ["flock", "posix", "ofd"])
def test_later_waiters(locker, kind):
    holder = locker(kind, 0, holds=True)
    for waiting in [locker(kind, 0) for _ in range(3)]:
        assert Dump(waiting.pid).wait(waiting.waiters[0])["owner_pid"] == holder.pid


@pytest.mark.parametrize("kind", ["posix", "ofd"])
def test_threads_that_wait_for_different_ranges(locker, kind):
    holders = [locker(kind, start, holds=True) for start in (0, 10)]
    locker("posix", 10)
    waiting = locker(kind, 0, 10)
    dump = Dump(waiting.pid)
    assert [dump.wait(tid)["owner_pid"] for tid in waiting.waiters] == [holder.pid for holder in holders]


def test_inherited_lock_inside_a_pid_namespace(root, start, tmp_path):
    target = start("unshare", "--pid", "--fork", "--mount-proc", processes(), "inherited-lock", "flock", cwd=tmp_path)
    inside = ["--target", settle(target)["processes"], "--pid", "--mount", STAKEOUT]
    (thread,) = as_json(*inside, "dump", "-p", 1, program="nsenter")["threads"]
    assert thread["wait"]["text"].endswith(" (heir)")
