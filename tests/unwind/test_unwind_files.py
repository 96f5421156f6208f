"""Frames come from the very file that is mapped, wherever it is and whatever has become of its path."""

import os
import random
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from tests.support.harness import (
    SLOWDOWN, STAKEOUT, TARGETS, as_json, build, folded, growing_durations, parse_folded, stakeout, wait_until,
)
from tests.support.sampling import Run, await_work, cpu_seconds, samples_in
from tests.support.stacks import TRUNCATED, await_recorded, chains, meeting, sample, whole_share


def plugin(name, *flags):
    return build("unwind/plugin.c", "-shared", "-fPIC", f"-DNAME={name}", *flags, name=f"{name}.so")


def loader(*flags):
    return build("unwind/loader.c", *flags)


@pytest.fixture(params=["root", "its user"])
def world(request, user, start):
    """A target of an ordinary user, with copies of what it loads, and who profiles it."""
    if request.param == "root":
        request.getfixturevalue("root")
    who = {} if request.param == "root" else {"program": user.stakeout, **user.options}
    return SimpleNamespace(
        is_root=request.param == "root",
        folder=user.folder,
        loader=user.share(loader()),
        library=user.share(plugin("alpha")),
        start=lambda *command: start(*command, **user.options),
        sample=lambda target: sample(target, **who),
    )


def work_chain(stacks):
    """What main was doing, in stacks that must be whole."""
    (chain,) = {stack[stack.index("main"):] for stack in stacks if "work" in stack[:-1]}
    assert whole_share(stacks) == 1
    return chain


def assert_in_alpha(stacks, has_file=True):
    """Without its file, only a library's exported names and unwind tables are known: they are in memory."""
    main, work, hidden = work_chain(stacks)
    assert (main, work) == ("main", "work")
    assert hidden == "alpha_hidden" if has_file else "+0x" in hidden


def test_deleted(world):
    target = world.start(world.loader, "file", world.library)
    world.loader.unlink()
    world.library.unlink()
    assert_in_alpha(world.sample(target), has_file=world.is_root)


def test_upgraded(world):
    target = world.start(world.loader, "file", world.library)
    for path, newer in [(world.library, plugin("omega")), (world.loader, build("unwind/chain.c"))]:
        os.replace(shutil.copy(newer, world.folder / "newer"), path)
    assert_in_alpha(world.sample(target), has_file=world.is_root)


@pytest.mark.parametrize("mode", ["memfd", "closed-memfd"])
def test_memfd(world, mode):
    target = world.start(world.loader, mode, world.library)
    assert_in_alpha(world.sample(target), has_file=world.is_root or mode == "memfd")


def in_namespaces(world, script):
    """Starts a shell script as process 1 of a container, in which the user is root."""
    unshare = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]
    outer = world.start(*unshare, "sh", "-ec", script)
    return SimpleNamespace(pid=int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()))


@pytest.fixture
def namespaces(user):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], **user.options).returncode:
        pytest.skip("needs user namespaces")


def test_container_with_another_file_at_the_same_path(world, namespaces):
    (world.folder / "lib").mkdir()
    shutil.copy(plugin("omega"), world.folder / "lib" / "alpha.so")
    target = in_namespaces(world, "mount -t tmpfs none lib; cp alpha.so lib; exec ./loader file lib/alpha.so")
    assert_in_alpha(world.sample(target))


def test_program_started_in_a_chroot(world, namespaces):
    script = """mount -t tmpfs none jail; cp loader alpha.so jail
                for folder in usr lib lib64; do mkdir jail/$folder; mount --rbind /$folder jail/$folder; done
                exec /usr/sbin/chroot jail /loader file /alpha.so"""
    (world.folder / "jail").mkdir()
    assert_in_alpha(world.sample(in_namespaces(world, script)))


def test_chroot_after_loading_with_a_decoy_and_a_fifo_inside(world, namespaces):
    inside = world.folder / "jail" / world.folder.relative_to("/")
    inside.mkdir(parents=True)
    shutil.copy(plugin("omega"), inside / "alpha.so")
    os.mkfifo(inside / "loader")
    assert_in_alpha(world.sample(in_namespaces(world, "exec ./loader chroot ./alpha.so jail")))


def test_library_constructor_ends_at_the_dynamic_linker(start):
    target = start("true", env={**os.environ, "LD_PRELOAD": plugin("alpha", "-DWORK_AT_LOAD")})
    assert chains(sample(target), "at_load", "alpha_hidden") == {("at_load", "work", "alpha_hidden")}


def test_path_with_a_line_end(world):
    library = world.library.rename(world.folder / "two\nlines.so")
    assert_in_alpha(world.sample(world.start(world.loader, "file", library)))


@pytest.fixture(params=["query", "old kernel"])
def launcher(request):
    """The words that run stakeout."""
    return [STAKEOUT] if request.param == "query" else [build("unwind/without_query.c"), STAKEOUT]


@pytest.mark.parametrize("mode", ["swap", "overwrite"])
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build-id", "no build-id"])
def test_library_replaced_at_the_same_address_gives_no_names(start, launcher, tmp_path, mode, flags):
    """After a first change that the sampler has had time to notice, the two take turns of 30 ms."""
    copy = [tmp_path / "plugin.so"] if mode == "overwrite" else []
    libraries = [plugin("alpha", *flags), plugin("omega", *flags), *copy]
    target, recording = start(loader(), mode, *libraries), tmp_path / "run.stakeout"

    def callers_and_leaves(stacks):
        return {(stack[stack.index("main") + 1], stack[-1]) for stack in stacks if stack[-1].endswith("_hidden")}

    def await_samples_in(*callers):
        await_recorded(recording, lambda stacks: {*callers} <= dict(callers_and_leaves(stacks)).keys())

    with Run("-p", target.pid, "-r", 300, "-o", recording, command=launcher) as run:
        # The first walks are slow, and what still waits for its walk at the first change is marked.
        await_samples_in("hold_first")
        before = as_json("report", recording)["run"]["samples"]
        for library in copy * 2 or libraries:
            wait_until(lambda: run.has_open(library), "the library is met")
            target.process.stdin.write(b"\n")
        await_samples_in("in_first", "in_second")
        wait_until(lambda: as_json("report", recording)["run"]["samples"] >= before + 100,
                   "there are enough for a share", timeout=60, pause=0.1 * SLOWDOWN)
        run.process.send_signal(signal.SIGINT)
        run.finish()
    stacks, summary = folded("report", recording), as_json("report", recording)["run"]
    assert callers_and_leaves(stacks) <= {("hold_first", "alpha_hidden"), ("hold_second", "omega_hidden"),
                                          ("in_first", "alpha_hidden"), ("in_second", "omega_hidden")}
    assert summary["truncated"] < 0.1 * (summary["samples"] - before), [
        stack for stack in stacks if stack[0] == TRUNCATED]


def test_samples_in_libraries_that_a_perf_event_cannot_tell_apart_are_marked(root, start):
    """A thread whose call was cut is not stopped again, and a perf event's samples bring no maps. If they were
    dropped, the libraries' time would go to the thread's other code."""
    target = start(loader(), "send-and-swap", plugin("alpha"), plugin("omega"))
    with Run("-p", target.pid, "-r", 300, "-f", "folded", "--metric", "cpu") as run:
        wait_until(lambda: run.has_perf_event, "a call is cut")
        target.process.stdin.write(b"\n" * 3)
        await_work(target.pid, SLOWDOWN)
        run.process.send_signal(signal.SIGINT)
        stacks = run.stacks()
    assert samples_in(stacks, TRUNCATED) > samples_in(stacks, "work")


def test_exec_into_a_program_at_the_same_address(launcher, tmp_path):
    """Neither program nor libc moves."""
    command = ["setarch", "-R", loader("-no-pie"), "exec", plugin("alpha"), build("unwind/chain.c", "-O3", "-no-pie")]
    recording = tmp_path / "run.stakeout"
    with Run("-r", 300, "-o", recording, "--", "sh", "-c", 'echo $$ >&2; exec "$@"', "sh", *command, command=launcher,
             stdin=subprocess.PIPE) as run:
        pid = int(run.process.stderr.readline())
        try:
            await_recorded(recording, meeting("alpha_hidden"))
            run.process.stdin.write("\n")
            run.process.stdin.flush()
            await_recorded(recording, meeting("spin"))
        finally:
            os.kill(pid, signal.SIGKILL)
        run.finish(status=128 + signal.SIGKILL)
    stacks = folded("report", recording)
    assert {chain[-2:] for chain in chains(stacks, "main", "alpha_hidden")} == {("work", "alpha_hidden")}
    assert chains(stacks, "worker", "spin") == {("worker", "outer", "middle", "inner", "spin")}


def twins(flag):
    return [build("unwind/twin.c", flag, f"-DNAME={name}", name=name) for name in ("alpha", "omega")]


def hold_up_walks(run):
    """Stalls the walks from the next new address on, for as long as the sampler waits for its worker."""
    run.wait_for_ticks(10)
    worker = run.unwind_worker_pid
    os.kill(worker, signal.SIGSTOP)
    return worker


def stacks_of_a_swap_and_back(start, launcher, flags, turn_s):
    """The walks stand still from before the first library goes until it is back."""
    target = start(loader(), "and-back", plugin("alpha", *flags), plugin("omega", *flags), int(1000 * turn_s))
    with Run("-p", target.pid, "-r", 300, "-f", "folded", command=launcher) as run:
        wait_until(lambda: run.has_open("alpha.so"), "the first library is met")
        run.wait_for_ticks()
        worker = hold_up_walks(run)
        target.process.stdin.write(b"\n")
        assert target.read_line() == "ready"
        with suppress(ProcessLookupError):
            os.kill(worker, signal.SIGCONT)
        run.wait_for_ticks()
        run.process.send_signal(signal.SIGINT)
        stacks = run.stacks()
    target.kill()
    return stacks


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build-id", "no build-id"])
def test_library_that_is_back_before_the_walk_gives_no_names(start, launcher, flags):
    for turn_s in growing_durations(30, "the second library is met"):
        stacks = stacks_of_a_swap_and_back(start, launcher, flags, turn_s)
        leaves = {stack[-1] for stack in stacks if "in_second" in stack and stack[-1].endswith("_hidden")}
        if leaves:
            break
    assert leaves == {"omega_hidden"}


@pytest.mark.parametrize("layout", [[], ["-R"]], ids=["randomized", "fixed"])
def test_program_whose_maps_were_never_read_gets_no_names_of_the_next(start, launcher, layout):
    first, second = twins("-static")
    # With the padding, their stacks end below the shell's, and so within the copies.
    script = f"export PAD=$(printf %0500d 0); echo ready; read line; sleep 0.1; exec {first} {second}"
    target = start("setarch", os.uname().machine, *layout, "sh", "-c", script)
    with Run("-p", target.pid, "-r", 300, "-f", "folded", command=launcher) as run:
        hold_up_walks(run)
        target.process.stdin.write(b"\n\n")
        wait_until(lambda: len(run.processes_named("stake-unwind")) == 2, "another worker serves")
        wait_until(lambda: run.has_open(second), "the second program is met", timeout=60)
        await_work(target.pid, 0.1 * SLOWDOWN)
        run.wait_for_ticks()
        run.process.send_signal(signal.SIGINT)
        stacks = run.stacks()
    assert {stack[-1] for stack in stacks if stack[-1].startswith("omega")} == {"omega_late"}


def test_program_that_ends_before_its_first_walk_gets_no_names_of_the_one_before(start, launcher, tmp_path):
    target, recording = start(*twins("-no-pie"), ready=False), tmp_path / "run.stakeout"
    target.wait_until_blocked()
    with Run("-p", target.pid, "-r", 300, "-f", "folded", "-o", "-", "-o", recording, command=launcher) as run:
        await_recorded(recording, meeting("main"))
        hold_up_walks(run)
        target.process.stdin.write(b"\n")
        wait_until(lambda: cpu_seconds(target.pid) > 0.1, "the second program has worked", timeout=60)
        target.kill()
        stacks = run.stacks()
    assert any("main" in stack for stack in stacks) and not any("alpha_late" in stack for stack in stacks)


def test_short_lived_compilers(tmp_path):
    script = f"for i in 1 2 3 4; do gcc -O2 -c {TARGETS / 'unwind' / 'chain.c'} -o out.o; done"
    result = stakeout("-r", "500", "--by-process", "-f", "folded", "--", "sh", "-c", script, cwd=tmp_path)
    compiling = {stack: count for stack, count in parse_folded(result.stdout).items() if stack[0] == "cc1"}
    assert sum(count for stack, count in compiling.items() if "toplev::main" in stack) > 20
    assert [stack for stack in compiling if TRUNCATED in stack] == []


def test_no_file_is_opened_per_sample_among_20000_mappings(start, launcher, tmp_path):
    target = start(loader(), "crowded", plugin("alpha"))
    log = tmp_path / "calls"
    stacks = folded("-f", "-y", "--seccomp-bpf", "-e", "trace=openat,openat2,lseek", "-o", log, *launcher,
                    "-p", target.pid, "-d", f"{500 * SLOWDOWN}ms", "-r", "500", program="strace",
                    env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert_in_alpha(stacks)
    calls, maps = log.read_text().splitlines(), f"/proc/{target.pid}/maps"
    opens = [line.partition(") = ")[0] for line in calls if " openat" in line]
    reads = sum(" lseek(" in line and maps in line for line in calls)
    assert 1 <= reads <= 3
    # For its queries, each thread that copies stacks keeps the maps open for a second.
    assert sum(maps in line for line in opens) < sum(stacks.values()) / 25
    assert 1 <= sum("alpha.so" in line for line in opens) <= 6


def section_range(path, name):
    line = next(line for line in subprocess.check_output(["readelf", "-SW", path], text=True).splitlines()
                if f" {name} " in line)
    offset, size = (int(word, 16) for word in line.split(f" {name} ")[1].split()[2:4])
    return range(offset, offset + size)


@pytest.mark.parametrize("section", [".eh_frame", ".eh_frame_hdr"])
def test_damaged_tables_invent_no_frames(start, tmp_path, section):
    program = Path(shutil.copy(build("unwind/chain.c"), tmp_path))
    contents, noise = bytearray(program.read_bytes()), random.Random(1)
    for offset in section_range(program, section)[4::3]:
        contents[offset] = noise.randrange(256)
    program.write_bytes(contents)
    true = ("worker", "outer", "middle", "inner", "spin")
    (stack,) = [stack for stack in sample(start(program)) if "spin" in stack]
    assert stack[-5:] == true or stack == (TRUNCATED, *true[1 - len(stack):])


def test_library_truncated_under_a_stopped_target(start, tmp_path):
    library = Path(shutil.copy(plugin("alpha"), tmp_path))
    target = start(loader(), "file", library)
    sample(target, first_ms=20, until=meeting("alpha_hidden"))
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: target.state == "T", "it stops")
    os.truncate(library, 100)
    ((mark, frame),) = sample(target)
    assert mark == TRUNCATED and frame.startswith("alpha.so+0x")
