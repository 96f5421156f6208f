"""Every waiter for a file's lock gets its holder. Linux 5.0 to 5.12 list only the first in /proc/locks."""

import pytest
from tests.support.hangs import Dump, processes, settle
from tests.support.harness import STAKEOUT, as_json, build


@pytest.fixture
def locker(start, tmp_path):
    def start_locker(kind, *starts):
        target = start(build("hangs/locker.c"), kind, *starts, cwd=tmp_path)
        tids = settle(target)
        target.waiters = [tids[str(first)] for first in starts]
        return target

    return start_locker


@pytest.mark.parametrize("kind", ["flock", "posix", "ofd"])
def test_later_waiters(locker, kind):
    holder = locker(kind, 0)
    for waiting in [locker(kind, 0) for _ in range(3)]:
        assert Dump(waiting.pid).wait(waiting.waiters[0])["owner_pid"] == holder.pid


@pytest.mark.parametrize("kind", ["posix", "ofd"])
def test_threads_that_wait_for_different_ranges(locker, kind):
    holders = [locker(kind, start) for start in (0, 10)]
    locker("posix", 10)
    waiting = locker(kind, 0, 10)
    dump = Dump(waiting.pid)
    assert [dump.wait(tid)["owner_pid"] for tid in waiting.waiters] == [holder.pid for holder in holders]


@pytest.mark.parametrize("kind", ["posix", "ofd"])
def test_reader_is_not_held_up_by_another_reader(locker, kind):
    writer, reader = locker(kind, 0), locker(kind, "10r")
    waiting = locker(kind, "0+20r", 10)
    dump = Dump(waiting.pid)
    assert [dump.wait(tid)["owner_pid"] for tid in waiting.waiters] == [writer.pid, reader.pid]


def test_equal_inodes_on_two_file_systems(root, start, tmp_path):
    """Each new tmpfs, as a container's /tmp, numbers its files from the start."""
    script = 'mount -t tmpfs tmpfs . && cd "$PWD" && exec "$0" ofd 0 0'
    targets = [start("unshare", "--mount", "sh", "-c", script, build("hangs/locker.c"), cwd=tmp_path) for _ in range(2)]
    for target in targets:
        settle(target)
    for target in targets:
        waits = [thread["wait"] for thread in Dump(target.pid).threads.values()]
        assert [wait["owner_pid"] for wait in waits if wait["kind"] == "file_lock"] == [target.pid]


def test_inherited_lock_inside_a_pid_namespace(root, start, tmp_path):
    target = start("unshare", "--pid", "--fork", "--mount-proc", processes(), "inherited-lock", "flock", cwd=tmp_path)
    inside = ["--target", settle(target)["processes"], "--pid", "--mount", STAKEOUT]
    (thread,) = as_json(*inside, "dump", "-p", 1, program="nsenter")["threads"]
    assert thread["wait"]["text"].endswith(" (heir)")
