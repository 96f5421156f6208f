"""The frames and the locks of Python, Java and Go in a core, and a JIT's names."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from tests.support import java
from tests.support.cores import CoreDump, core_left_by, essence, gcore, take_core
from tests.support.go_programs import go_program
from tests.support.hangs import Dump, settle
from tests.support.harness import TARGETS, build, status_of, wait_until
from tests.support.python import PYTHON, shown

HANGS = [PYTHON, "-B", "-W", "ignore", TARGETS / "python" / "hangs.py"]
SMALL_JVM = ["-XX:+UseSerialGC", "-Xmx16m", "-Xss256k", "-XX:ReservedCodeCacheSize=16m",
             "-XX:CompressedClassSpaceSize=8m"]
# gcore writes out what each arena has only reserved.
ONE_ARENA = {**os.environ, "MALLOC_ARENA_MAX": "1"}


@pytest.mark.parametrize("scene, kind", [
    ("rlocks", "deadlock"), ("locks", "deadlock"), ("abandoned", "abandoned_lock"),
    ("rlocks_with_handler SIGALRM", "possible_cycle"), ("lock_for_handler SIGTERM", "possible_cycle"),
])
def test_python_locks_and_signal_handlers(launch, folder, writer, scene, kind):
    target = launch(*HANGS, *scene.split(), env=ONE_ARENA)
    settle(target)
    live = Dump(target.pid)
    dump = CoreDump(take_core(writer, target.pid, folder))
    assert live.kinds[0] == kind and essence(dump) == essence(live)
    assert dump.names() == {thread["name"]: tid for tid, thread in live.threads.items()}
    assert shown("<module>", "hangs.py") in dump.functions(target.pid)


def test_python_tasks(launch, folder, writer):
    target = launch(*HANGS, "tasks", 20)
    settle(target)
    live = Dump(target.pid).json["tasks"]
    if not live:
        pytest.skip("tasks are listed from Python 3.11 on")
    assert CoreDump(take_core(writer, target.pid, folder)).json["tasks"] == live


@pytest.mark.parametrize("flags, cause", [([], "address 0x10 is not mapped"),
                                          (["-X", "faulthandler"], "the handler of an earlier signal raised it")])
def test_crash_under_python_is_placed_in_the_script(crash, tmp_path, flags, cause):
    (tmp_path / "peek.py").write_text("import ctypes, sys\ndef peek():\n    ctypes.string_at(16)\n"
                                      "print('ready', flush=True)\nsys.stdin.read()\npeek()\n")
    dump = CoreDump(crash(PYTHON, *flags, tmp_path / "peek.py", stderr=subprocess.DEVNULL)[0])
    why, where = dump.findings[0]["details"]
    assert why.startswith(cause) and where == "in peek at peek.py:3"


def java_stacks(dump):
    return {thread["name"]: [(frame["function"], frame["line"]) for frame in thread["frames"]
                             if frame["language"] == "java"]
            for thread in dump.threads.values() if "shop." in str(thread["frames"])}


@pytest.fixture
def deadlocked_jvm(launch):
    library = build("java/mutex.c", "-shared", "-fPIC", name="libmutex.so")
    target = launch(*java.scene("hangs", library, flags=SMALL_JVM, source=java.HANGS), env=ONE_ARENA)
    wait_until(lambda: len(Dump(target.pid).deadlocks) == 6, "the threads are deadlocked", timeout=60, pause=0.05)
    return target


def stop_when(target, condition, what):
    """Leaves the target stopped at a moment whose dump meets the condition, and gives that dump."""
    def attempt():
        os.kill(target.pid, signal.SIGSTOP)
        wait_until(lambda: all(status_of(target.pid, tid)["State"][0] == "T" for tid in target.tids), "it stops")
        if condition(dump := Dump(target.pid)):
            return dump
        os.kill(target.pid, signal.SIGCONT)

    return wait_until(attempt, what, timeout=60, pause=0.05)


def test_java_frames_and_all_kinds_of_deadlock(deadlocked_jvm, folder):
    """A monitor's waiter wakes now and then, and is in no wait if the core is taken just then."""
    live = stop_when(deadlocked_jvm, lambda dump: len(dump.deadlocks) == 6, "all of them wait")
    dump = CoreDump(gcore(deadlocked_jvm.pid, folder))
    assert sorted(dump.deadlocks) == sorted(live.deadlocks) and java_stacks(dump) == java_stacks(live)
    assert {"monitor-1", "lock-2", "mixed-3", "class-1"} <= java_stacks(dump).keys()


def test_java_in_a_core_of_the_kernel(kernel_cores, deadlocked_jvm, folder):
    dump = CoreDump(take_core("kernel", deadlocked_jvm.pid, folder))
    assert sorted(dump.names()[name] for name in ("lock-1", "lock-2")) in dump.deadlocks
    assert ("shop.Hangs.lockBoth", java.line_of("second lock", java.HANGS)) in java_stacks(dump)["lock-1"]


def test_java_safepoint_is_found_without_the_vm_threads_name(launch, folder):
    flags = [*SMALL_JVM, "-XX:-TieredCompilation", "-Xbatch"]
    target = launch(*java.scene("safepoint", flags=flags, source=java.HANGS), env=ONE_ARENA)
    wait_until(lambda: "shop.Hangs.count" in str(java_stacks(Dump(target.pid)).get("counter")), "it counts", pause=0.05)
    target.process.stdin.write(b"\n")
    live = wait_until(lambda: "Collect" in (verdict := Dump(target.pid).verdict) and verdict, "it hangs", pause=0.05)
    assert CoreDump(gcore(target.pid, folder)).verdict == live


def goroutines(dump):
    return [{**group, "longest_wait_s": None} for group in dump.json["goroutines"]]


def test_goroutines(launch, folder, writer):
    program = go_program("-ldflags=-s -w", sources=[TARGETS / "go" / "goroutines.go"])
    target = launch(program, "hang", 100, env={**ONE_ARENA, "GOTRACEBACK": "crash"}, stderr=subprocess.DEVNULL)

    def settled():
        before, after = goroutines(Dump(target.pid)), goroutines(Dump(target.pid))
        return before == after and not any(group["state"].startswith("run") for group in after) and after

    live = wait_until(settled, "all goroutines wait", timeout=60)
    if writer == "kernel":
        os.kill(target.pid, signal.SIGABRT)
    dump = CoreDump(core_left_by(target.pid, folder) if writer == "kernel" else gcore(target.pid, folder))
    assert goroutines(dump) == live and max(group["count"] for group in live) >= 100
    assert dump.files[program.name]["match"] == "build_id"
    assert all(group["longest_wait_s"] is None for group in dump.json["goroutines"])


def test_perf_map_is_used_unless_it_is_newer_than_the_core(launch, folder):
    target = launch(build("small_jit.c"), "turn=900000000", "+a", "ready", "a", stderr=subprocess.DEVNULL)
    perf_map = Path(f"/tmp/perf-{target.pid}.map")
    try:
        def generated(dump):
            return [frame["function"] for frame in dump.threads[target.pid]["frames"] if frame["module"] == "[jit]"]

        live = generated(stop_when(target, generated, "it runs generated code"))
        core = gcore(target.pid, folder)
        assert generated(CoreDump(core)) == live != ["[jit]"]
        os.utime(core, (perf_map.stat().st_mtime - 1,) * 2)
        assert generated(CoreDump(core)) == ["[jit]"]
    finally:
        perf_map.unlink()
