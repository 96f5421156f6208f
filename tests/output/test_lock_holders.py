"""`waits` and `stalls` name the lock, who held it, and what the holder was doing meanwhile."""

import signal
import sqlite3
from contextlib import suppress

import pytest
from tests.support.built_profile import libc, one_thread
from tests.support.hangs import family, libc_without_debug_information, line_of, settle
from tests.support.harness import STAKEOUT, as_json, build, growing_durations, stakeout, wait_until
from tests.support.python import PYTHON
from tests.support.recorded import count_so_far, query

FOR_EVER = 2_000_000_000
MOST_LOCKS = 1024
FLUSH = f"usleep < flush_journal (contention.c:{line_of('contention.c', 'flush')})"


def contention():
    return build("hangs/contention.c", f"-Wl,-rpath,{libc_without_debug_information().parent}")


def rows(*arguments, view="waits"):
    return as_json(*arguments, "--view", view)["views"][0]["rows"]


def lock_row(*arguments):
    return next((row for row in rows(*arguments) if row["state"] == "lock"), None)


def thread_named(target, name):
    return next(tid for tid, status in family(target.pid).items() if status["Name"] == name)


def test_holder_is_named_in_both_views_of_a_recording_whatever_the_filters(start, tmp_path):
    target, path = start(contention(), "sleeping-holder", 200_000), tmp_path / "run.stakeout"
    flusher = thread_named(target, "flusher")
    for seconds in growing_durations(1000, "a stall has met its holder"):
        stakeout("-p", target.pid, "-d", seconds, "-o", path, "--force")
        stalls = rows("report", path, "--thread", "loop", view="stalls")
        if stalls and stalls[0]["holder_state"] == "sleep":
            break
    for row in stalls[0], lock_row("report", path, "--state", "lock", "--thread", "loop"):
        assert (row["lock"], row["holder_tid"], row["holder_name"]) == ("mutex journal_lock", flusher, "flusher")
        assert row["holder_stack"].startswith(FLUSH)
    for view in "waits", "stalls":
        assert f"by thread {flusher} (flusher), sleeping in {FLUSH}" in stakeout("report", path, "--view", view).stdout


@pytest.mark.parametrize("scene, hold_us, place", [
    ("running-holder", 50_000, "compress_journal"), ("sleeping-holder", 3000, "flush_journal")])
def test_holder_that_runs_or_holds_for_less_than_a_period(start, scene, hold_us, place):
    target = start(contention(), scene, hold_us)
    for seconds in growing_durations(1000, "a sample has met the holder"):
        row = lock_row("-p", target.pid, "-d", seconds, "--thread", "loop")
        assert not row or row["holder_name"] != "loop"
        if row and place in (row["holder_stack"] or ""):
            break
    assert row["lock"] == "mutex journal_lock"


def test_thread_that_has_released_is_no_holder_while_its_heir_waits_for_a_cpu(start, tmp_path):
    target, path = start(contention(), "starved-heirs", 20_000), tmp_path / "run.stakeout"

    def seconds_held_in(function):
        return query(path, f"""
            SELECT total(wall_ns) / 1e9 FROM tallies JOIN stacks ON stacks.id = stack JOIN held_locks USING (context)
            JOIN stack_frames USING (stack) WHERE function = '{function}'""")[0][0]

    for seconds in growing_durations(2000, "the holder has been met"):
        stakeout("-p", target.pid, "-d", seconds, "-o", path, "--force")
        if seconds_held_in("flush_journal") > 0.5:
            break
    assert seconds_held_in("compress_journal") < seconds_held_in("flush_journal") / 15


@pytest.mark.parametrize("scene, lock", [
    ("writer", "rwlock table_lock"), ("shared", "mutex at 0x"), ("file-lock", "the lock on /")])
def test_each_kind_of_lock(start, scene, lock):
    target = start(contention(), scene, FOR_EVER)
    settle(target)
    row = lock_row("-p", target.pid, "--children", "-d", "200ms")
    assert row["lock"].startswith(lock) and row["holder_tid"] == target.pid and row["holder_stack"].startswith(FLUSH)


def test_holder_in_a_pid_namespace_gets_our_id(start, root):
    target = start("unshare", "--pid", "--fork", contention(), "writer", FOR_EVER)
    pid = settle(target)["contention"]
    assert lock_row("-p", pid, "-d", "200ms")["holder_tid"] == pid


HOLDS_AN_RLOCK = """
import threading, time
journal = threading.RLock()
def flush():
    with journal:
        threading.Thread(target=lambda: journal.acquire()).start()
        print("ready", flush=True)
        time.sleep(3600)
flush()
"""


def test_lock_of_python(start):
    target = start(PYTHON, "-c", HOLDS_AN_RLOCK)
    settle(target)
    row = lock_row("-p", target.pid, "-d", "200ms")
    assert (row["lock"], row["holder_tid"]) == ("RLock journal", target.pid) and "flush" in row["holder_stack"]


def test_new_holder_is_found_though_the_other_waiter_never_wakes(start, tmp_path):
    target, path = start(contention(), "hand-over"), tmp_path / "run.stakeout"
    settle(target)
    run = start(STAKEOUT, "record", "-p", target.pid, "-o", path, ready=False)

    def holders():
        with suppress(sqlite3.OperationalError):
            return path.exists() and query(path, """
                SELECT threads.name FROM open_samples JOIN threads ON threads.id = thread
                JOIN stacks ON stacks.id = stack JOIN held_locks USING (context)""")

    wait_until(lambda: holders() == [("contention",)], "the first holder is recorded", pause=0.1)
    target.process.stdin.write(b"\n")
    wait_until(lambda: holders() == [("heir",)], "the second holder is recorded", pause=0.1)
    run.process.send_signal(signal.SIGINT)
    run.finish()
    text = stakeout("report", path, "--view", "waits").stdout
    assert "(contention), waiting for I/O in " in text and "(heir), sleeping in pause < rest" in text


def test_ever_new_locks_are_named_only_by_long_waits(start, tmp_path):
    target, path = start(contention(), "rows"), tmp_path / "run.stakeout"
    run = start(STAKEOUT, "record", "-p", target.pid, "-o", path, ready=False)

    waits = "samples JOIN states ON states.id = state WHERE name = 'lock'"
    wait_until(lambda: count_so_far(path, waits) > 2 * MOST_LOCKS,
               "far more locks have been met than are kept", timeout=120, pause=0.1)
    target.process.stdin.write(b"\n")
    wait_until(lambda: count_so_far(path, "held_locks JOIN locks ON locks.id = lock WHERE name = 'mutex journal_lock'"),
               "the lasting wait has its lock and holder", pause=0.1)
    run.process.send_signal(signal.SIGINT)
    run.finish()
    waited_s = sum(row["wait_s"] for row in rows("report", path, "--state", "lock"))
    assert count_so_far(path, "locks") <= MOST_LOCKS + waited_s / 0.1


def test_a_stall_gets_the_holder_of_its_own_time(tmp_path):
    profile = one_thread()
    for seconds in 3, 1:
        profile.sample(5, ["main", *libc("poll")], "poll")
        profile.sample(seconds, ["main", "append", *libc("pthread_mutex_lock")], "lock", awaits="mutex journal")
    profile.thread(4122, "flusher").sample(5, ["idle"]).sample(3, ["flush"], holds="mutex journal")
    profile.thread(4123, "packer").sample(13, ["pack"], holds="mutex other").sample(1, ["seal"], holds="mutex journal")
    path = profile.save(tmp_path / "built.stakeout")
    assert [(row["duration_s"], row["holder_name"], row["holder_stack"]) for row in rows("report", path, view="stalls")
            ] == [(3, "flusher", "flush"), (1, "packer", "seal")]
    assert lock_row("report", path, "--time", "10s..14s")["holder_name"] == "packer"
    assert stakeout("report", path, "--view", "waits").stdout.splitlines()[-3:] == [
        "4.00s of waiting for mutex journal, which was seen held for",
        "    3.00s  by thread 4122 (flusher), running in flush",
        "    1.00s  by thread 4123 (packer), running in seal",
    ]


def test_a_wait_whose_context_changes_is_still_one_row(tmp_path):
    profile, stack = one_thread(), ["main", "append", *libc("pthread_mutex_lock")]
    profile.sample(3, stack, "lock", awaits="mutex a").sample(1, stack, "lock", awaits="mutex b")
    text = stakeout("report", profile.save(tmp_path / "built.stakeout"), "--view", "waits").stdout
    assert text.count("append") == 1 and "    for    mutex a (75.0%), and 1 more\n" in text


@pytest.mark.parametrize("column", ["stacks.context", "contexts.awaited_lock", "held_locks.context", "held_locks.lock"])
def test_every_id_in_a_recording_is_checked(tmp_path, column):
    path = one_thread().sample(1, ["main"], "lock", awaits="a", holds="b").save(tmp_path / "built.stakeout")
    with sqlite3.connect(path) as database:
        database.execute("UPDATE {} SET {} = 13".format(*column.split(".")))
    assert f"{column} is wrong" in stakeout("report", path, status=1).stderr
