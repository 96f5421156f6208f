"""Goroutines in a dump. These use the `go` that is first on the path."""

import os
import random
import re
import signal
import struct
import subprocess
import time
from collections import Counter, defaultdict

import pytest
from tests.support.go_programs import go_program
from tests.support.hangs import Dump, dump_text, settle
from tests.support.harness import FIXTURES, TARGETS, build, status_of, wait_until
from tests.support.naming import run, symbols

SOURCES = TARGETS / "go"
SOURCE = SOURCES / "goroutines.go"
STRIPPED = "-ldflags=-s -w"
WAITS_BESIDE_LEAKS = 16  # in the scene `waits`, with the main goroutine's
BUILDS = {
    "pie": ["-buildmode=pie", "-trimpath", STRIPPED],
    "external": ["-buildmode=pie", "-ldflags=-s -w -linkmode=external"],
    "unoptimised": ["-gcflags=all=-N -l"],
}


def program(*flags):
    return go_program(*flags, sources=[SOURCE])


def line_of(mark):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if f"line: {mark}" in line)


def tell(target, command):
    target.process.stdin.write(f"{command}\n".encode())
    assert target.read_line() == "done"


def place(frame):
    return frame and (frame["function"], os.path.basename(frame["file"]), frame["line"])


def names(group):
    return [frame["function"] for frame in group["frames"]]


def in_function(groups, function):
    (group,) = (group for group in groups if function in names(group))
    return group


def settled_dump(target, count):
    """Goroutines come to rest after the target has said that it is ready. One that is dumped meanwhile differs."""
    last = []

    def dump_if_settled():
        dump = Dump(target.pid)
        groups, before = dump.json["goroutines"], last.copy()
        last[:] = [(group["ids"], group["count"], group["frames"]) for group in groups]
        waiting = sum(group["count"] for group in groups if not group["state"].startswith(("run", "preempted")))
        return waiting == count and last == before and dump

    return wait_until(dump_if_settled, "all goroutines wait", timeout=120)


def end_with_own_dump(target, errors):
    """The program's goroutines as the runtime prints them: their ids, by state, stack and creator."""
    os.kill(target.pid, signal.SIGQUIT)
    target.process.wait()
    groups = defaultdict(list)
    entries = re.findall(r"^goroutine ([1-9]\d*) .*?\[([^],]+).*\n((?:.+\n)+)", errors.read_text(), re.M)
    for number, state, text in entries:
        calls = re.findall(r"^(created by )?(\S+?)(?:\([^(]*\))?(?: in goroutine \d+)?\n\t\S*/(\S+):(\d+)", text, re.M)
        places = [(function, file, int(line)) for _, function, file, line in calls]
        creator = places.pop() if calls[-1][0] else None
        if number == "1" or creator[0].startswith("main."):
            groups[state, tuple(places[:50]), creator].append(int(number))
    return groups


@pytest.mark.parametrize("flags", [
    pytest.param([], id="plain"), pytest.param([STRIPPED], id="stripped"),
    *(pytest.param(flags, id=name, marks=pytest.mark.soak) for name, flags in BUILDS.items())])
def test_goroutines_are_those_of_the_runtimes_own_dump(start, tmp_path, flags):
    with open(tmp_path / "errors", "w") as errors:
        target = start(program(*flags), "waits", 1000, stderr=errors, env={"GOTRACEBACK": "system"})
    dump = settled_dump(target, 1000 + WAITS_BESIDE_LEAKS)
    groups = dump.json["goroutines"]
    ours = {(group["state"], tuple(map(place, group["frames"][:50])), place(group["created_by"])):
            (group["count"], group["ids"]) for group in groups}
    theirs = end_with_own_dump(target, tmp_path / "errors")
    assert ours == {key: (len(ids), sorted(ids)[:5]) for key, ids in theirs.items()}
    assert not dump.json["goroutines_incomplete"] and not any(group["truncated"] for group in groups)
    assert sorted(names(group).count("main.descend") for group in groups)[-3:] == [0, 31, 12001]
    assert [group["waits_for_lock"] for group in groups] == [True] * 3 + [False] * (len(groups) - 3)
    assert {frame["language"] for group in groups for frame in group["frames"]} == {"go"}


def test_go_verdict_leads_with_locks_and_the_largest_group(start):
    target = start(program(STRIPPED), "hang", 1000)
    settled_dump(target, 1004)
    wait_until(lambda: any({"runtime.sysmon", "runtime.notetsleep"} <= set(names(thread))
                           for thread in Dump(target.pid).threads.values()), "the runtime's monitor stops polling")
    settle(target)
    assert Dump(target.pid).kinds == ["go_locks", "goroutines", "seen"]
    verdict, rest = dump_text(target.pid).split("\n\n", 1)
    lines = verdict.splitlines()
    assert lines[0] == f"Lock waits: 2 goroutines of process {target.pid} (goroutines) wait for locks"
    for where in lines[2], lines[4]:
        assert where.startswith(f"    in main.lockBoth at goroutines.go:{line_of('second lock')}, created by main.hang")
    assert lines[5:8] == [
        f"Goroutines: 1004 in process {target.pid} (goroutines)", "  1000 goroutines: chan receive",
        f"    in main.receive at goroutines.go:{line_of('receive')}, "
        f"created by main.hang at goroutines.go:{line_of('leak')}"]
    assert "\nNo cycle found, but the locks of Go cannot be checked; " in verdict and "runtime." not in verdict
    assert re.search(r"\n1,000 goroutines: (\d+, ){5}\.\.\.\n  chan receive\n  created by main.hang at \S+\n"
                     r"    #0   main.receive \(inlined\) ", rest)
    receivers, = Dump(target.pid, "--focus", "main.receive", "--hide", "^runtime").json["goroutines"]
    assert receivers["count"] == 1000 and names(receivers)[0] == "main.receive"
    assert "\n1,000 goroutines" not in dump_text(target.pid, "--ignore", "main.receive")


def test_go_wait_time_is_never_more_than_the_truth(start):
    """Go's own figure for the goroutine that is woken would count from the collection before that."""
    started = time.monotonic()
    target = start(program(), "hang", 10)
    assert {group["longest_wait_s"] for group in settled_dump(target, 14).json["goroutines"]} == {None}
    tell(target, "collect")
    collected = time.monotonic()
    time.sleep(2)
    woken = time.monotonic()
    tell(target, "wake")
    tell(target, "collect")
    collected_again = time.monotonic()
    time.sleep(1)
    before = time.monotonic()
    groups = Dump(target.pid).json["goroutines"]
    after = time.monotonic()
    assert int(before - collected) <= in_function(groups, "main.leak")["longest_wait_s"] <= after - started
    assert int(before - collected_again) <= in_function(groups, "main.restless")["longest_wait_s"] <= after - woken
    assert re.search(r"10 goroutines: chan receive, the longest for at least \d+s\n", dump_text(target.pid))


def test_go_deadlock_comes_before_those_that_queue_behind_it(start):
    target = start(program(), "hang", 0)
    settled_dump(target, 4)
    tell(target, "collect")
    tell(target, "queue")
    wait_until(lambda: in_function(settled_dump(target, 7).json["goroutines"], "main.restless")["longest_wait_s"],
               "the first waits are a second old")
    groups = settled_dump(target, 7).json["goroutines"]
    assert [(group["count"], "main.lockBoth" in names(group)) for group in groups if group["waits_for_lock"]] == [
        (1, True), (1, True), (3, False)]


@pytest.mark.parametrize("flags", [
    pytest.param([], id="plain"), pytest.param(["-trimpath"], id="trimpath", marks=pytest.mark.soak)])
def test_go_verdict_places_waits_in_the_programs_own_packages(start, tmp_path, flags):
    environment = {"GOCACHE": str(FIXTURES / "go-cache"), **os.environ}
    run("go", "build", "-buildvcs=false", *flags, "-o", tmp_path / "shop", cwd=SOURCES / "shop", env=environment)
    target = start(tmp_path / "shop")
    settled_dump(target, 4)
    verdict = dump_text(target.pid).split("\n\n")[0]
    assert sorted(re.findall(r"^    in (\S+) at \S+, created by", verdict, re.M)) == [
        "shop/runtime.Call", "shop/runtime.Lock", "shop/runtime.Read"]
    reader = r" waits in read .*\n(    .*\n)*?    in shop/runtime.Read at "
    wait_until(lambda: re.search(reader, dump_text(target.pid)), "the thread in read is placed likewise")


def assert_stack_is_possible(group):
    """For the scene `churn`: left and right are not mixed, and a wait has as many frames above it as it should."""
    calls = "".join(name.removeprefix("main.") + " " for name in reversed(names(group)))
    calls = re.sub(r"(descend )+", lambda run: f"descend*{run[0].count(' ')} ", calls)
    wrapper = r"(\S+\.(func|gowrap)[\d.]+ )?"
    descent = r"(descend\*21 (churn\.func|runtime\.).*|descend\*(1?\d|20|21) )?"
    alternating = rf"alternate ((?P<side>left|right)Outer ((?P=side)Inner {descent})?)?"
    brief = r"descend\*[1-4] (runtime\..*)?"
    started = rf"{wrapper}({alternating}|{brief})?(runtime\.asyncPreempt .*)?"
    assert re.fullmatch(rf"runtime\.goexit ({started}|runtime\.goexit1 |runtime\.main main .*)", calls), calls


@pytest.mark.parametrize("dumps", [15, pytest.param(300, id="long_storm", marks=pytest.mark.soak)])
def test_goroutines_that_move_get_no_false_stack(start, dumps):
    target = start(program(), "churn", env={"GOMAXPROCS": "4"})
    seen = Counter()
    while seen["dumps"] < dumps or not (seen["main.leftInner"] and seen["main.rightInner"]):
        groups = Dump(target.pid).json["goroutines"]
        lasting = [group for group in groups if (group["created_by"] or {}).get("function") == "main.churn"]
        assert sum(group["count"] for group in lasting) == 24
        for group in groups:
            if group["frames"]:
                assert not group["truncated"], names(group)
                assert_stack_is_possible(group)
            seen.update(names(group))
        seen["dumps"] += 1
    tell(target, "collect")


class Memory:
    """Of a stopped target."""

    def __init__(self, target):
        os.kill(target.pid, signal.SIGSTOP)
        wait_until(lambda: all(status_of(target.pid, tid)["State"][0] == "T" for tid in target.tids), "it stops")
        self.file = open(f"/proc/{target.pid}/mem", "r+b", buffering=0)

    def words(self, address, count):
        return struct.unpack(f"{count}Q", os.pread(self.file.fileno(), 8 * count, address))

    def write(self, address, word):
        os.pwrite(self.file.fileno(), struct.pack("Q", word % 2**64), address)


def test_go_garbage_in_memory_costs_only_what_it_touches(start):
    target = start(program(), "hang", 600)
    settled_dump(target, 604)
    memory, chance, all_gs = Memory(target), random.Random(1), symbols(program())["runtime.allgs"]
    items, count = memory.words(all_gs, 2)
    for index in range(100, 400):
        (g,) = memory.words(items + 8 * index, 1)
        _, stack_end = memory.words(g, 2)
        address, size = chance.choice([(g, 48), (g, 12), (stack_end - 256, 32), (items + 8 * index, 1)])
        known = memory.words(address, size)
        for _ in range(chance.randint(1, 8)):
            near_miss = chance.choice(known) + chance.randint(-8, 8)
            memory.write(address + 8 * chance.randrange(size),
                         chance.choice([0, -1, -8, chance.getrandbits(64), chance.randrange(12), near_miss]))
    dump = Dump(target.pid)
    groups = dump.json["goroutines"]
    assert dump.json["goroutines_incomplete"] and any(group["truncated"] for group in groups)
    assert groups[2]["count"] >= 300 and "main.leak" in names(groups[2]) and groups[1]["waits_for_lock"]
    assert ", and more that could not be read\n" in dump_text(target.pid)

    for slice_words in (items, 2**26, 2**26), (items, -1, -1), (8, count, count):
        for index, word in enumerate(slice_words):
            memory.write(all_gs + 8 * index, word)
        dump = Dump(target.pid)
        assert dump.json["goroutines_incomplete"] and dump.json["goroutines"] == []
        assert "could not be read" in dump.findings[dump.kinds.index("goroutines")]["text"]
    memory.file.close()


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["c-archive", "c-shared", "plugin"])
def test_goroutines_of_a_library(start, mode):
    library = go_program(f"-buildmode={mode}", STRIPPED, sources=[SOURCES / "waiting.go", SOURCES / "exported.go"])
    command = [go_program(sources=[SOURCES / "plugin_host.go"]), library] if mode == "plugin" else [
        build("go/c_host.c", library, f"-Wl,-rpath,{library.parent}")]
    groups = settled_dump(start(*command, stderr=subprocess.STDOUT), 4).json["goroutines"]
    leaked, caller = groups
    assert leaked["count"] == 3 and leaked["created_by"]["function"].endswith(".Work") and not leaked["truncated"]
    assert caller["state"] == "sleep" and not caller["truncated"]
    assert ("main.main" if mode == "plugin" else "main") in names(caller)
