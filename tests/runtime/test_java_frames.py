"""Java's frames, from a JVM that was given no flag for it."""

import os
import random
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from tests.support import java
from tests.support.harness import (
    as_json, build, folded, growing_durations, parse_folded, rows_by_name, stakeout, wait_until,
)
from tests.support.java import BY_CPU
from tests.support.sampling import Run, preloading, report_from, samples_in
from tests.support.stacks import TRUNCATED, between, chains, meeting, sample, whole_share

# With the JDK from which Debian's and conda-forge's builds have each.
SETTINGS = {
    "default": (8, []),
    "interpreted": (8, ["-Xint", "-XX:+UseSerialGC", "-Xshare:off"]),
    "c1-wide": (8, ["-XX:TieredStopAtLevel=1", "-XX:+UseParallelGC", "-XX:-UseCompressedOops",
                    "-XX:-UseCompressedClassPointers", "-Xshare:off"]),
    "c2-g1": (8, ["-XX:-TieredCompilation", "-XX:+UseG1GC", "-XX:+PreserveFramePointer"]),
    "zgc": (17, ["-XX:+UseZGC"]),
    "shenandoah": (17, ["-XX:+UseShenandoahGC"]),
    "compact-headers": (25, ["-XX:+UseCompactObjectHeaders"]),
}


def ours(*methods):
    return tuple(f"shop.Scenes.{method}" for method in methods)


def java_frames(dump):
    """By the name of each thread of the scene: its methods and their lines, from the innermost on."""
    return {thread["name"]: [(frame["function"], frame.get("line") or 0) for frame in thread["frames"]
                             if frame["language"] == "java"]
            for thread in dump["threads"] if thread["name"].startswith("scene: ")}


def frames_by_jstack(pid):
    text = subprocess.check_output([java.PROGRAMS / "jstack", "-J-Dfile.encoding=UTF-8", "-J-Dstdout.encoding=UTF-8",
                                    str(pid)], text=True)
    Path(f"/tmp/.java_pid{pid}").unlink()
    text = re.sub(r"(?<=\$\$Lambda)\$\d+|/(0x[0-9a-f]+|\d+)(?=\.)", "", text)
    return {name: [(method, int(line or 0)) for method, line in re.findall(r"\tat (.*)\(.*?(?::(\d+))?\)", stack)]
            for name, stack in re.findall(r'^"(scene: .*)" .*\n((?:.+\n)*)', text, re.MULTILINE)}


@pytest.mark.parametrize("setting", SETTINGS)
def test_java_blocked_threads_equal_jstack(start, setting):
    since, flags = SETTINGS[setting]
    if java.version() < since:
        pytest.skip(f"needs JDK {since}")
    target = start(*java.scene("blocked", flags=["-Xbatch", *flags]))
    # It answers while it is stopped, which jstack cannot.
    os.kill(target.pid, signal.SIGSTOP)
    target.wait_until_blocked()
    stopped = as_json("dump", "-p", target.pid)
    os.kill(target.pid, signal.SIGCONT)
    expected = frames_by_jstack(target.pid)
    assert len(expected) == 7 and len(expected["scene: deep"]) > 300
    for dump in (stopped, as_json("dump", "-p", target.pid)):
        assert java_frames(dump) == expected
        assert [thread["name"] for thread in dump["threads"] if thread["truncated"]] == []
        assert "main" in {thread["name"] for thread in dump["threads"]}


def test_java_stripped_in_its_own_namespaces(root, start, tmp_path):
    """The JVM knows its threads by other ids there, and its library is not the one that we see at that path."""
    library, stripped = next(java.home().glob("**/server/libjvm.so")), tmp_path / "stripped"
    subprocess.run(["strip", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", "-o", stripped, library], check=True)
    outer = start("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c",
                  'mount --bind "$1" "$2" && shift 2 && exec "$@"', "sh", stripped, library, *java.scene("blocked"))
    pid = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
    frames = java_frames(as_json("dump", "-p", pid))["scene: compiled, with a name beyond 15 bytes"]
    assert [method for method, _ in frames].count("shop.Scenes.parkIfAsked") == 4


def test_java_shares_lines_and_recording(start, tmp_path):
    """A round is shorter than a period, so the largest share has a standard error of 0.6 points."""
    target = start(*java.steady_shares())
    recording = tmp_path / "shop.stakeout"
    with Run("-p", target.pid, "-r", 2000, "-o", recording) as run:
        run.wait_for_ticks()
        before = java.spent(target)
        truth = wait_until(lambda: (since := java.spent(target) - before).total() > 3e9 and since,
                           "it has worked for 6,000 periods", timeout=120, pause=0.1)
        run.process.send_signal(signal.SIGINT)
        run.finish(timeout=120)
    target.kill()
    stacks = folded("report", recording, *BY_CPU)
    assert java.largest_error(stacks, truth) < 4
    assert whole_share(stacks) > 0.99
    assert {stack for stack in stacks if "shop.Scenes.heavy" in stack and stack[0] != TRUNCATED} == {
        ours("main", "shares", "heavy")}

    row = rows_by_name(as_json("report", recording, "--limit", 0))["shop.Scenes.heavy"]
    assert (row["module"], row["language"]) == ("shop", "java")
    for function, mark in (("heavy", "heavy loop"), ("shares", "calls heavy")):
        lines = as_json("report", recording, "--view", f"source={function}", "--source-dir", java.SOURCES)
        hottest = max(lines["views"][0]["rows"], key=lambda line: line.get("cpu_incl_s") or 0)
        assert hottest["line"] == java.line_of(mark)
    own = folded("report", recording, *BY_CPU, "--own-code")
    assert {frame for stack in own for frame in stack if not frame.startswith("[")} <= set(
        ours("main", "shares", "heavy", "light", "allocate"))
    assert any("call_stub" in stack for stack in folded("report", recording, *BY_CPU, "--native"))
    assert "JVM" in stakeout("report", recording, "--view", "disasm=heavy", status=2).stderr


TINY_CHAINS = [(*ours("main", "calls", "dispatch"), "shop.Scenes$$Lambda.next", *ours(step, f"{step}Leaf"))
               for step in ("first", "second", "third")]
TINY_METHODS = {
    "c2": ["-XX:-Inline"],
    "c1": ["-XX:-Inline", "-XX:TieredStopAtLevel=3"],
    "interpreted": ["-Xint"],
    # Each call goes through an adapter.
    "mixed": ["-XX:-Inline", "-XX:CompileCommand=quiet",
              *(f"-XX:CompileCommand=exclude,shop/Scenes.{name}" for name in ("dispatch", "first", "second", "third"))],
    "inlined": ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"],
}


def assert_tiny_chains(stacks, first):
    """No frame is skipped, doubled or another's."""
    for stack in stacks:
        methods = tuple(frame for frame in stack if frame.startswith("shop."))
        if stack[0] == TRUNCATED:
            assert any(" ".join(methods) in " ".join(chain) for chain in TINY_CHAINS)
        elif methods:
            methods = methods[methods.index(first):]
            assert methods in {chain[chain.index(first):][:len(methods)] for chain in TINY_CHAINS}
    assert whole_share(stacks) > 0.99


@pytest.mark.parametrize("how", TINY_METHODS)
def test_java_prologues_epilogues_and_stubs(start, how):
    target = start(*java.scene("calls", flags=TINY_METHODS[how]))
    stacks = sample(target, *BY_CPU, first_ms=600, rate=2000, until=meeting("shop.Scenes.calls", 1000))
    assert_tiny_chains(stacks, "shop.Scenes.main")
    assert samples_in(stacks, "shop.Scenes.secondLeaf") > 0


def test_java_stubs_that_the_interpreter_calls_without_a_frame(start):
    target = start(*java.scene("mathematics", flags=["-Xint"]))
    stacks = sample(target, *BY_CPU, first_ms=600, rate=1000, until=meeting("shop.Scenes.mathematics", 300))
    assert whole_share(stacks) > 0.99
    assert {stack[:2] for stack in stacks if stack[0].startswith("shop.")} == {ours("main", "mathematics")}


def test_java_without_stops(start, perf_events):
    target = start(*java.scene("calls", flags=TINY_METHODS["mixed"]))
    stacks = sample(target, *BY_CPU, "--no-stop", first_ms=600, rate=2000, until=meeting("shop.Scenes.calls", 1000))
    assert_tiny_chains(stacks, "shop.Scenes.main")


def test_java_virtual_thread(start):
    if java.version() < 21:
        pytest.skip("needs JDK 21")
    target = start(*java.scene("virtual", flags=TINY_METHODS["c2"]))
    stacks = sample(target, "--metric", "cpu", "--thread", "ForkJoinPool*", first_ms=600, rate=2000,
                    until=meeting("shop.Scenes.calls", 500))
    assert_tiny_chains(stacks, "shop.Scenes.calls")


@pytest.mark.parametrize("flag", ["-Xint", "-Xcomp"])
def test_java_native_methods_in_both_directions(start, flag):
    headers = java.home() / "include"
    library = build("java/native.c", "-shared", "-fPIC", f"-I{headers}", f"-I{headers}/linux", name="libnative.so")
    only_ours = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,shop/*.*"]
    target = start(*java.scene("jni", library, flags=[flag, *only_ours]))
    stacks = sample(target, until=lambda met: samples_in(met, "shop.Scenes.light") and
                    samples_in(met, "Java_shop_Scenes_pause"))
    assert chains(stacks, "shop.Scenes.main", "shop.Scenes.light") == {
        (*ours("main", "jni", "down"), "Java_shop_Scenes_down", "call_back", *ours("up", "light"))}
    assert {chain[-3:] for chain in chains(stacks, "java.lang.Thread.run", "Java_shop_Scenes_pause")} == {
        ("shop.Scenes$$Lambda.run", "shop.Scenes.pause", "Java_shop_Scenes_pause")}


@pytest.mark.parametrize("flags", [["-Xint"], ["-Xbatch", "-XX:-Inline", "-XX:TieredStopAtLevel=1"]], ids=["int", "c1"])
def test_java_unloaded_classes_lend_no_names(start, flags):
    target = start(*java.scene("unloading", "Pong", flags=["-XX:+UseSerialGC", *flags]))
    runs = {name: f"shop.Scenes${name}.run" for name in ("Ping", "Pong")}
    stacks = sample(target, *BY_CPU, first_ms=1500, rate=1000,
                    until=lambda met: all(samples_in(met, run) > 200 for run in runs.values()))
    for name, run in runs.items():
        whole = [stack for stack in stacks if run in stack and stack[0] != TRUNCATED]
        assert {between(stack, "shop.Scenes.main", run) for stack in whole} == {
            (*ours("main", "unloading", f"call{name}"), run)}


def test_java_reloaded_class_has_its_new_lines(start, tmp_path):
    target = start(*java.scene("unloading", "Ping", flags=["-XX:+UseSerialGC", "-Xint"]))
    recording, met = tmp_path / "shop.stakeout", Counter()
    for duration in growing_durations(1500, "both versions are met"):
        stakeout("-p", target.pid, "-d", duration, "-r", 1000, "--force", "-o", recording)
        for name, other in (("Ping", "Pong"), ("Pong", "Ping")):
            rows = as_json("report", recording, "--focus", f"call{name}", "--view", "lines", "--limit", 0)
            lines = {row["line"] for row in rows["views"][0]["rows"] if row["file"] == "shop/Scenes.java"}
            assert java.line_of(other) not in lines
            met[name] += java.line_of(name) in lines
        if all(met.values()):
            break


def test_java_compiler_from_its_start(tmp_path):
    result = stakeout("-r", 500, *BY_CPU, "-f", "folded", "--", *java.compiler(tmp_path))
    stacks = parse_folded(result.stdout)
    assert samples_in(stacks, "com.sun.tools.javac.Main.main") > 0.5 * stacks.total()
    assert whole_share(stacks) > 0.97
    assert "Java frames are missing" not in result.stderr


def test_java_thread_whose_samples_are_not_walked_has_its_own_name(start):
    target = start(*java.scene("calls", flags=["-Xint"]))
    threads = wait_until(lambda: [each for each in as_json("dump", "-p", target.pid)["threads"]
                                  if each["name"] == "main"], "a dump meets the main thread")
    tid = threads[0]["tid"]
    for duration in growing_durations(200, "the thread has a name of Java's"):
        report = report_from(preloading("slow_reads.c", SLOW_TID=tid), "-p", target.pid, "-d", duration, "--view",
                             "threads", "--thread", tid)
        (row,) = report["views"][0]["rows"]
        if row["name"] != "java":
            break
    assert row["name"] == "main"


def writable_ranges(pid):
    """What the VM has made for itself, but for the stacks: its heaps, classes and code."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        bounds, permissions, *_ = line.split()
        if permissions.startswith("rw") and (len(line.split()) == 5 or line.endswith(".jsa")):
            yield [int(bound, 16) for bound in bounds.split("-")]


def test_java_garbage_gives_marked_stacks(start):
    """The frames' own words lead to what a walk reads, so that is where the damage is done."""
    target = start(*java.scene("blocked", flags=["-Xbatch"]))
    os.kill(target.pid, signal.SIGSTOP)
    target.wait_until_blocked()
    ranges, chance = list(writable_ranges(target.pid)), random.Random(1)
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        def pointers_at(address, size):
            end = next((end for begin, end in ranges if begin <= address < end), address)
            words = memoryview(os.pread(memory.fileno(), min(size, end - address) & ~7, address)).cast("Q")
            return [word for word in words if any(begin + 512 <= word < end - 512 for begin, end in ranges)]

        sps = [int(Path(f"/proc/{target.pid}/task/{tid}/syscall").read_text().split()[-2], 16) for tid in target.tids]
        near = sorted({word for sp in sps for word in pointers_at(sp, 2048)})
        places = near + sorted({word for pointer in near for word in pointers_at(pointer & ~7, 32)})
        marked = 0
        for _ in range(8):
            damage = {chance.choice(places) + chance.randrange(-256, 64) for _ in range(len(places) // 2)}
            saved = {address: os.pread(memory.fileno(), 1, address) for address in damage}
            for address in damage:
                os.pwrite(memory.fileno(), chance.randbytes(1), address)
            marked += sum(thread["truncated"] for thread in as_json("dump", "-p", target.pid)["threads"])
            for address, byte in saved.items():
                os.pwrite(memory.fileno(), byte, address)
    assert marked > 0
    assert len(java_frames(as_json("dump", "-p", target.pid))["scene: deep"]) > 300
