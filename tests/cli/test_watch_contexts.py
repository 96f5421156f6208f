"""Titles and lock holders in the files of `stakeout watch`, whose profile is replaced again and again."""

from tests.support.hangs import libc_without_debug_information
from tests.support.harness import build, folded, wait_until
from tests.support.recorded import query
from tests.support.watching import Watch, rows_of

MOST_TITLES, MOST_LOCKS = 128, 1024


def contention():
    return build("hangs/contention.c", f"-Wl,-rpath,{libc_without_debug_information().parent}")


def titles_in(path):
    return {stack[0] for stack in folded("report", path, "--by-process")}


def test_lasting_waits_keep_their_lock_and_holder_in_every_file(start, tmp_path):
    target = start(contention(), "writer", 2_000_000_000)
    with Watch(tmp_path, "-p", target.pid, "--keep", "100ms", "--every", "300ms") as watch:
        def lock_rows(path):
            return [(row["lock"], row["holder_tid"]) for row in rows_of(path, "waits") if row["state"] == "lock"]

        wanted = [("rwlock table_lock", target.pid)]
        wait_until(lambda: lock_rows(watch.next_file()[1]) == wanted, "the lock is named", timeout=60)
        paths = [watch.next_file()[1] for _ in range(6)] + [path for _, path in watch.stop()]
    assert [lock_rows(path) for path in paths[:6]] == [wanted] * 6


def test_a_lasting_title_is_in_every_file(start, tmp_path):
    target = start(build("titled.c"), "x" * 64)
    target.process.stdin.write(b"shop: idle\n")
    assert target.read_line() == "set"
    target.wait_until_blocked()
    with Watch(tmp_path, "-p", target.pid, "--keep", "100ms", "--every", "300ms") as watch:
        paths = [watch.next_file()[1] for _ in range(6)]
        watch.stop()
    assert [titles_in(path) for path in paths] == [{"shop: idle"}] * 6


def test_new_titles_are_seen_after_more_than_a_run_keeps(start, tmp_path):
    target, seen = start(build("titled.c"), "x" * 64), set()
    target.process.stdin.write(b"count\n")
    with Watch(tmp_path, "-p", target.pid, "--keep", "500ms", "--every", "1s", "-r", 200) as watch:
        wait_until(lambda: seen.update(titles_in(watch.next_file()[1])) or len(seen) > 2 * MOST_TITLES,
                   "there are twice as many titles", timeout=120)
        watch.stop()


def test_new_locks_are_named_after_more_than_a_run_keeps(start, tmp_path):
    target, seen = start(contention(), "rows"), set()
    with Watch(tmp_path, "-p", target.pid, "--keep", "500ms", "--every", "1s", "-r", 50) as watch:
        wait_until(lambda: seen.update(query(watch.next_file()[1], "SELECT address FROM locks"))
                   or len(seen) > 2 * MOST_LOCKS, "there are twice as many locks", timeout=120)
        watch.stop()
