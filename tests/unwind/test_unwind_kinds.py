"""One known call chain, under every kind of binary and stack, gives exactly that chain: running and blocked."""

import os
import subprocess
from pathlib import Path

import pytest
from tests.support.harness import MACHINE, SLOWDOWN, TARGETS, build, cached, stakeout, wait_until
from tests.support.stacks import TRUNCATED, between, chains, meeting, sample, sample_by_stops, whole_share

SOURCES = TARGETS / "unwind"
NO_EH_FRAME = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
FRAME_POINTERS = "-fno-omit-frame-pointer"
KINDS = {
    "gcc -O0": ("gcc", ["-O0"]),
    "gcc -O3, not PIE": ("gcc", ["-O3", "-no-pie"]),
    "frame pointers": ("gcc", [FRAME_POINTERS, "-fstack-clash-protection"]),
    "gold": ("gcc", ["-fuse-ld=gold"]),
    "mold": ("gcc", ["-fuse-ld=mold"]),
    "clang and lld": ("clang", ["-fuse-ld=lld"]),
    "clang -O0": ("clang", ["-O0"]),
    "LTO": ("gcc", ["-flto"]),
    "static": ("gcc", ["-static"]),
    "static-pie": ("gcc", ["-static-pie"]),
    "musl": ("musl-gcc", []),
    "static musl": ("musl-gcc", ["-static"]),
    ".debug_frame only": ("gcc", [*NO_EH_FRAME, "-gz"]),
    "frame pointers only": ("gcc", [*NO_EH_FRAME, "-g0", FRAME_POINTERS]),
    "empty code section, as in a debug file": ("gcc", ["-DCODE_BUFFER"]),
    "no .eh_frame_hdr": ("gcc", ["-Wl,--no-eh-frame-hdr"]),
}
CHAIN = ("outer", "middle", "inner")
MAX_DEPTH = 16384


def assert_both_threads(stacks, middle=CHAIN):
    assert chains(stacks, "worker", "spin") == {("worker", *middle, "spin")}
    assert chains(stacks, "main", "block") == {("main", *middle, "block")}


@pytest.mark.parametrize("kind", KINDS)
def test_c(start, kind):
    compiler, flags = KINDS[kind]
    assert_both_threads(sample(start(build("unwind/chain.c", *flags, compiler=compiler))))


def test_in_place_walk_gives_the_same_stacks(start):
    target = start(build("unwind/chain.c"), "deep", 100)
    assert set(sample(target)) == set(sample(target, "--freeze"))


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_nested_signal_handlers_on_an_alternate_stack(start, compiler):
    stacks = sample_by_stops(start(build("unwind/chain.c", compiler=compiler), "signals"))
    ours = ("outer", "middle", "signals", "first_handler", "second_handler", "inner")
    for root, leaf in [("worker", "spin"), ("main", "block")]:
        (chain,) = chains(stacks, root, leaf)
        assert tuple(frame for frame in chain if frame in ours) == ours


def test_coroutine_ends_at_its_own_root(start):
    stacks = sample(start(build("unwind/chain.c"), "coroutine"))
    for leaf in ["spin", "block"]:
        (stack,) = {stack[:stack.index(leaf) + 1] for stack in stacks if leaf in stack}
        assert stack[0] != TRUNCATED and stack[1:] == ("inner", leaf)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_new_threads_have_whole_stacks(start, compiler):
    """One that has not had a CPU yet stands in clone, where glibc has no table."""
    stacks = sample(start(build("unwind/births.c", compiler=compiler)), first_ms=300, rate=1000, until=meeting("main"))
    assert [stack for stack in stacks if stack[0] == TRUNCATED] == []


def test_5000_frames(start):
    stacks = sample_by_stops(start(build("unwind/chain.c"), "deep", 5000))
    assert_both_threads(stacks, ("outer", "middle", "deep", *["descend"] * 5000, "inner"))


def test_depth_limit_is_marked(start):
    stacks = sample_by_stops(start(build("unwind/chain.c"), "deep", MAX_DEPTH + 100), "--no-inlines", "--full-names")
    assert {(stack[:2], len(stack)) for stack in stacks} == {((TRUNCATED, "descend"), MAX_DEPTH + 1)}


def test_very_large_frames(start):
    program = build("unwind/chain.c", *KINDS["frame pointers"][1])
    assert_both_threads(sample_by_stops(start(program, "large")), ("outer", "middle", "large", "inner"))


@pytest.mark.skipif(MACHINE != "aarch64", reason="elsewhere a thread does not begin with a perf event")
def test_stack_that_a_perf_event_does_not_copy_becomes_whole(perf_events, start):
    stacks = sample(start(build("unwind/chain.c"), "large"), rate=50, until=meeting("worker"))
    assert chains([stack for stack in stacks if "worker" in stack], "worker", "spin") == {
        ("worker", "outer", "middle", "large", "inner", "spin")}


def test_old_frames_in_a_buffer_are_not_taken_for_callers(start):
    program = build("unwind/chain.c", *KINDS["frame pointers"][1])
    assert_both_threads(sample(start(program, "stale")), ("outer", "middle", "stale", "fixed_buffer", "inner"))
    stacks = sample(start(program, "stale", 2048))
    assert chains(stacks, "outer", "variable_buffer") == {("outer", "middle", "stale", "variable_buffer")}
    assert any("main" in stack for stack in stacks)


def chains_to_inner(target):
    return {between(stack, TRUNCATED, "inner") for stack in sample(target, first_ms=50) if "inner" in stack}


def test_looping_frames_are_marked_and_shown_once(start):
    """On aarch64, only clang's tables go by the frame pointer."""
    target = start(build("unwind/chain.c", "-O0", compiler="clang" if MACHINE == "aarch64" else "gcc"), "looping")
    assert chains_to_inner(target) == {(TRUNCATED, "outer", "middle", "looping", "inner")}


@pytest.mark.parametrize("flags", [[], [*NO_EH_FRAME, "-g0"]], ids=["tables", "no tables"])
@pytest.mark.parametrize("variant", range(4), ids=["zero", "unmapped", "data", "code without a call"])
def test_false_return_address_is_marked_and_gives_no_frame(start, flags, variant):
    target = start(build("unwind/chain.c", "-O0", *flags), "smashed", variant)
    assert chains_to_inner(target) == {(TRUNCATED, "smashed", "inner")}


def compiled(source, *command, name="chain"):
    """Builds with Debian's own toolchain, whatever else is on the path. An arm64 guest's path leads to that
    toolchain outside the emulation."""
    environment = os.environ if "STAKEOUT_REQUESTS" in os.environ else {**os.environ, "PATH": "/usr/bin:/bin"}
    path = SOURCES / source
    return cached(
        name, (command, path.read_bytes()),
        lambda out: subprocess.run([*command, out, path], env=environment, check=True),
    )


def test_rust(start):
    target = start(compiled("chain.rs", "rustc", "-O", "-o"))
    wait_until(lambda: Path(f"/proc/{target.pid}/syscall").read_text().startswith("0 "), "it reads")
    stacks = sample(target)
    names = tuple(f"chain::{name}" for name in CHAIN)
    for leaf in ["chain::spin", "chain::block"]:
        assert chains(stacks, names[0], leaf) == {(*names, leaf)}


GO_CHAIN = ("runtime.goexit", "runtime.main", "main.main", "main.outer", "main.middle", "main.inner")


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w", "-buildmode=pie"]], ids=["DWARF", "stripped PIE"])
def test_go(start, flags):
    program = compiled("chain.go", "go", "build", *flags, "-o")
    stacks = sample(start(program, "spin"), until=meeting("main.spin"))
    assert chains(stacks, GO_CHAIN[0], "main.spin") == {(*GO_CHAIN, "main.spin")}
    target = start(program, "block")
    target.wait_until_blocked()
    stacks = sample(target, until=meeting("syscall.Read"))
    assert chains(stacks, GO_CHAIN[0], "syscall.Read") == {(*GO_CHAIN, "syscall.Read")}


def test_go_across_the_system_stack(start):
    def crosses(stacks):
        return any(stack[0] == "runtime.goexit" and "runtime.systemstack" in stack[:-1] for stack in stacks)

    target = start(compiled("chain.go", "go", "build", "-o"), "collect")
    assert whole_share(sample(target, "--metric", "cpu", first_ms=700 * SLOWDOWN, until=crosses)) > 0.9


@pytest.mark.parametrize("mode", ["spin", "block"])
def test_cgo(start, mode):
    stacks = sample(start(compiled("through_c.go", "go", "build", "-o"), mode), until=meeting("c_inner"))
    ours = ("runtime.goexit", "main.main", "c_outer", "crosscall2", "main.middle", "c_inner")
    (chain,) = chains(stacks, ours[0], ours[-1])
    assert tuple(frame for frame in chain if frame in ours) == ours


@pytest.fixture
def clean_up_after():
    """Removes what a runtime that is killed leaves in /tmp."""
    paths = []
    yield lambda target: paths.extend([Path(f"/tmp/perf-{target.pid}.map"), Path(f"/tmp/.java_pid{target.pid}")])
    for path in paths:
        path.unlink(missing_ok=True)


def assert_generated_chain(target, names, *options):
    """A few instructions cannot be unwound. By wall time, idle threads would dilute them, and on a busy machine one
    such sample would count for a whole wait for the CPU."""
    stacks = sample(target, *options, "--metric", "cpu", first_ms=800, rate=1000, until=meeting(names[-1], 300))
    inside = {stack: count for stack, count in stacks.items() if names[-1] in stack}
    exact = sum(count for stack, count in inside.items() if between(stack, names[0], names[-1]) == names)
    assert exact > 0.97 * sum(inside.values())
    assert whole_share(stacks) > 0.97


def test_node(start, clean_up_after, tmp_path):
    target = start("node", "--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining",
                   SOURCES / "chain.cjs", cwd=tmp_path)
    clean_up_after(target)
    assert_generated_chain(target, CHAIN, "--thread", target.pid)


def hide_tables_of_jvm(pid):
    """So that it is read like one of an unknown version. The JVM itself has no use for them."""
    fields = next(line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "libjvm.so" in line)
    symbols = subprocess.check_output(["nm", "-D", fields[5]], text=True)
    offset = next(int(line.split()[0], 16) for line in symbols.splitlines() if " gHotSpotVMStructs" in line)
    with open(f"/proc/{pid}/mem", "r+b") as memory:
        os.pwrite(memory.fileno(), bytes(8), int(fields[0].split("-")[0], 16) + offset)


def test_java_by_its_perf_map(start, clean_up_after):
    classes = compiled("Chain.java", "javac", "-d", name="classes")
    target = start("java", "-XX:+PreserveFramePointer", "-XX:-Inline", "-Xbatch", "-XX:TieredStopAtLevel=1",
                   "-XX:-UsePerfData", "-cp", classes, "Chain")
    clean_up_after(target)
    subprocess.run(["jcmd", str(target.pid), "Compiler.perfmap"], stdout=subprocess.DEVNULL, check=True)
    hide_tables_of_jvm(target.pid)
    assert_generated_chain(target, tuple(f"Chain.{name}" for name in CHAIN))
    assert "Java frames are missing" in stakeout("dump", "-d", "200ms", "-p", target.pid).stderr


@pytest.mark.skipif(MACHINE != "x86_64", reason="glibc had such stubs only there")
def test_stub_that_is_jumped_to(start):
    target = start(build("unwind/stub.c"))
    target.wait_until_blocked()
    assert chains(sample(target), "main", "stub") == {("main", "contend", "stub")}


def test_call_that_returns_to_the_entry_point_is_no_root(start):
    target = start(build("unwind/before_entry.c", "-nostdlib", "-static"), ready=False)
    target.wait_until_blocked()
    assert set(sample(target)) == {("_start", "outer", "inner")}
