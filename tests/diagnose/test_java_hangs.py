"""Why a JVM hangs: its monitors, locks, classes and safepoints."""

import os
import re
import signal
from collections import Counter

import pytest
from tests.support import java
from tests.support.harness import as_json, build, growing_durations, stakeout, wait_until

# With the first and the last JDK that has each.
SETTINGS = {
    "default": (8, 25, []),
    "compiled-wide": (8, 25, ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,shop/*.*",
                              "-XX:+UseParallelGC", "-XX:-UseCompressedOops"]),
    "zgc": (17, 25, ["-XX:+UseZGC", "-Xms1g", "-Xmx1g", "-XX:-ZProactive"]),
    "shenandoah": (17, 25, ["-XX:+UseShenandoahGC"]),
    "lock-stacks": (21, 21, ["-XX:+UnlockExperimentalVMOptions", "-XX:LockingMode=2"]),
    "compact-headers": (25, 25, ["-XX:+UseCompactObjectHeaders"]),
}
FINDINGS = {
    ("deadlock", "monitor-1 monitor-2"), ("deadlock", "lock-1 lock-2"), ("deadlock", "upgrade"),
    ("deadlock", "mixed-1 mixed-2 mixed-3"), ("deadlock", "joiner notified"), ("deadlock", "class-1 class-2"),
    ("abandoned_lock", "abandoned"), ("timed_cycle", "patient timed"), ("queue", "holder queued-1 queued-2 queued-3"),
}
# Of each thread: what it waits for, with ids as names and no address; and its state in a profile.
WAITS = {
    "monitor-1": ("the monitor of shop.Hangs$Ledger, held by monitor-2", "lock"),
    "lock-1": ("ReentrantReadWriteLock, held by lock-2", "lock"),
    "lock-2": ("ReentrantLock, held by lock-1", "lock"),
    "mixed-2": ("mutex native_mutex, held by mixed-3", "lock"),
    "mixed-3": ("the monitor of class shop.Hangs, held by mixed-1", "lock"),
    "notified": ("the monitor of shop.Hangs$Account, held by joiner", "condition"),
    "joiner": ("the end of thread notified", "child"),
    "class-1": ("the initialization of class shop.Hangs$Right, which class-2 has begun", "condition"),
    "timed": ("ReentrantLock, held by patient, with a timeout", "lock"),
    "abandoned": ("ReentrantLock, held by a thread that has exited", "lock"),
    "holder": ("Thread.sleep", "sleep"),
    "idle-latch": ("CountDownLatch", "condition"),
    "idle-semaphore": ("Semaphore", "condition"),
    "idle-condition": ("Condition", "condition"),
    "idle-wait": ("java.util.concurrent.locks.ReentrantLock, in Object.wait", "condition"),
}
COLLECTORS = {"serial": (8, "-XX:+UseSerialGC"), "g1": (8, "-XX:+UseG1GC"), "zgc": (17, "-XX:+UseZGC"),
              "shenandoah": (17, "-XX:+UseShenandoahGC")}


@pytest.fixture
def scene(start):
    return lambda *words, flags=(): start(*java.scene(*words, flags=flags, source=java.HANGS))


def collector(name):
    since, flag = COLLECTORS[name]
    if java.version() < since:
        pytest.skip(f"needs JDK {since}")
    return [flag, "-Xmx32m"]


def names_in(dump):
    return {thread["tid"]: thread["name"] for thread in dump["threads"]}


def findings_in(dump, kinds):
    return {(finding["kind"], " ".join(sorted(names_in(dump)[tid] for tid in finding["tids"])))
            for finding in dump["findings"] if finding["kind"] in kinds}


def waits_in(dump):
    def plain(text):
        return re.sub(r"\b\d+\b", lambda tid: names_in(dump).get(int(tid[0]), "?"), re.sub(r" at 0x\w+", "", text))

    return {thread["name"]: plain(thread["wait"]["text"] or "") for thread in dump["threads"]}


def dump_when(target, is_reached):
    """The scene's threads get there by themselves, and then stay."""
    def attempt():
        dump = as_json("dump", "-p", target.pid)
        return is_reached(dump) and dump

    return wait_until(attempt, "the scene's threads stand still", timeout=60, pause=0.05)


def all_wait(dump):
    """None is on its way, or is held up by the VM."""
    names = {name for _, listed in FINDINGS for name in listed.split()} | WAITS.keys()
    threads = [thread for thread in dump["threads"] if thread["name"] in names]
    return len(threads) == 23 and all(thread["state"] == "blocked" and not re.match(
        r"condition variable|the end of a safepoint|mutex at", thread["wait"]["text"]) for thread in threads)


@pytest.mark.parametrize("setting", SETTINGS)
def test_java_waits_name_their_holders(scene, setting, tmp_path):
    first, last, flags = SETTINGS[setting]
    if not first <= java.version() <= last:
        pytest.skip(f"needs JDK {first} to {last}")
    target = scene("hangs", build("java/mutex.c", "-shared", "-fPIC", name="libmutex.so"), flags=flags)
    dump_when(target, all_wait)
    # Some may have arrived during that dump. And one waiter of each monitor wakes now and then.
    dump = dump_when(target, all_wait)
    assert findings_in(dump, {kind for kind, _ in FINDINGS} | {"safepoint", "seen"}) == FINDINGS
    assert {name: waits_in(dump)[name] for name in WAITS} == {name: text for name, (text, _) in WAITS.items()}
    details = [line.strip() for finding in dump["findings"] for line in finding["details"]]
    for method, mark in ("shop.Hangs.lockBoth", "second lock"), ("shop.Hangs$Left.<clinit>", "needs right"):
        assert f"in {method} at Hangs.java:{java.line_of(mark, java.HANGS)}" in details

    if setting in ("default", "compiled-wide"):
        stakeout("-p", target.pid, "-d", "30ms", "-o", tmp_path / "run.stakeout")
        for state in {state for _, state in WAITS.values()}:
            report = as_json("report", tmp_path / "run.stakeout", "--state", state, "--view", "threads", "--limit", 0)
            met = {row["name"] for row in report["views"][0]["rows"] if row["wall_s"] > 0} & WAITS.keys()
            assert met == {name for name in WAITS if WAITS[name][1] == state}
        assert report["run"]["verdict"].startswith("Deadlock")

    os.kill(target.pid, signal.SIGSTOP)
    target.wait_until_blocked()
    assert findings_in(as_json("dump", "-p", target.pid), {"deadlock"}) == findings_in(dump, {"deadlock"})


def test_java_waits_that_any_thread_may_end_prove_nothing(scene):
    wanted = {"closes-twice": "shop.Hangs$Gate, held by closes-twice", "joins-itself": "its own end",
              "closes-next": "shop.Hangs$Gate, held by a thread that has exited"}
    target = scene("look-alikes")
    for _ in "arriving", "there":
        dump = dump_when(target, lambda dump: waits_in(dump).items() >= wanted.items())
    assert findings_in(dump, {"deadlock", "possible_cycle", "abandoned_lock"}) == {
        ("possible_cycle", "closes-twice"), ("abandoned_lock", "closes-next")}
    assert not any(finding["proven"] for finding in dump["findings"])


def test_java_virtual_threads_are_checked_on_their_carriers_or_said_not_to_be(scene):
    if java.version() < 21:
        pytest.skip("needs JDK 21")
    wanted = ("Deadlock: 2 threads" if java.version() < 24 else
              "No cycle found, but the locks of virtual threads cannot be checked;")
    dump_when(scene("virtual", flags=["-Djdk.virtualThreadScheduler.parallelism=2"]),
              lambda dump: dump["verdict"].startswith(wanted))


@pytest.mark.parametrize("name", COLLECTORS)
def test_java_monitors_keep_their_holders_when_their_objects_move(scene, name):
    dump_when(scene("moved-monitors", flags=collector(name)),
              lambda dump: findings_in(dump, {"deadlock"}) == {("deadlock", "monitor-1 monitor-2")})


def test_java_locks_that_zgc_hides_are_said_to_be_unchecked(scene):
    dump = dump_when(scene("moved-locks", flags=collector("zgc")), lambda dump: dump["verdict"].startswith(
        "No cycle found, but the locks of java.util.concurrent cannot be checked; 2 threads wait for"))
    assert not any("semaphore" in line for line in dump["findings"][0]["details"]), "the collector's threads come last"


@pytest.mark.parametrize("name", COLLECTORS)
def test_java_deadlocks_are_found_between_collections(scene, name):
    wanted = {("deadlock", "monitor-1 monitor-2"), *([] if name == "zgc" else [("deadlock", "lock-1 lock-2")])}
    target = scene("collected", "200", flags=collector(name))
    dump_when(target, lambda dump: findings_in(dump, {"deadlock"}) >= wanted)


@pytest.mark.parametrize("name, dumps", [
    ("serial", 15), *(pytest.param(name, 500, id=f"long_storm-{name}", marks=pytest.mark.soak) for name in COLLECTORS)])
def test_java_contention_under_constant_collection_is_no_deadlock(scene, name, dumps):
    target, seen = scene("contended", flags=collector(name)), Counter()
    while seen["dumps"] < dumps or not seen["held"]:
        dump = as_json("dump", "-p", target.pid)
        assert [finding for finding in dump["findings"] if finding["proven"]] == []
        # The VM has native mutexes of its own.
        locks = {text.partition(",")[0] for text in waits_in(dump).values()
                 if ", held by contender" in text and not text.startswith("mutex")}
        assert locks <= {"the monitor of shop.Hangs$Account", "a monitor", "ReentrantLock"}
        assert not any("monitor" in waits_in(dump)[thread["name"]] for thread in dump["threads"]
                       if "Thread.sleep" in str(thread["frames"])), "a later wait is shown with an earlier stack"
        seen.update(dumps=1, held=len(locks))


def test_java_thread_that_holds_up_a_safepoint_is_named(scene):
    target = scene("safepoint", flags=["-XX:+UseSerialGC", "-XX:-TieredCompilation", "-Xbatch"])
    idle = dump_when(target, lambda dump: any(
        thread["name"] == "counter" and "shop.Hangs.count" in str(thread["frames"]) for thread in dump["threads"]))
    assert "Collect" not in idle["verdict"]
    target.process.stdin.write(b"\n")
    # The VM's state is read after the stacks, and main asks for the collection before it waits.
    dump = dump_when(target, lambda dump: "Collect" in dump["verdict"] and
                     waits_in(dump).get("main") == "the end of a safepoint")
    assert re.fullmatch(r"Safepoint: process \d+ \(java\) is trying to reach one for \w+Collect\w*, and "
                        r"thread \d+ \(counter\) holds it up", dump["verdict"])
    assert any(line.strip().startswith("in shop.Hangs.count") for line in dump["findings"][0]["details"])


@pytest.mark.parametrize("name", ["serial", "g1"])
def test_java_collections_show_in_a_dump_and_in_a_profile(scene, name):
    target = scene("collected", "0", flags=collector(name))
    dump_when(target, lambda dump: any(re.fullmatch(r"Safepoint: .* is at one, for \w*Collect\w*", finding["text"])
                                       for finding in dump["findings"]))
    for seconds in growing_durations(200, "a thread is met while it waits for a collection"):
        if "of waiting for safepoints and collections" in stakeout("-p", target.pid, "-d", seconds, "-r", 500,
                                                                   "--thread", "allocator").stdout:
            break


def test_java_profile_names_the_holders_of_monitors_and_locks(scene):
    target = scene("hangs", build("java/mutex.c", "-shared", "-fPIC", name="libmutex.so"))
    dump_when(target, all_wait)
    for waiter, lock, holder, call in (("queued-1", "the monitor of shop.Hangs$Account", "holder", "Hangs.forEver"),
                                       ("lock-2", "ReentrantLock", "lock-1", "shop.Hangs")):
        for seconds in growing_durations(200, "the lock has been examined"):
            row = as_json("-p", target.pid, "-d", seconds, "--thread", waiter, "--state", "lock", "--view",
                          "waits")["views"][0]["rows"][0]
            if row["holder_name"]:
                break
        assert row["lock"].startswith(lock) and row["holder_name"] == holder and call in row["holder_stack"]
