"""A file whose reading crashes or hangs costs only its own module, and is named."""

import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from tests.support.harness import STAKEOUT, build, folded, parse_folded, stakeout, wait_until
from tests.support.sampling import Run, preloading, samples_in
from tests.support.stacks import TRUNCATED, await_recorded, chains, meeting

WORKER = "stake-unwind"


@pytest.fixture
def scene(start):
    """One process that works in a library, which is to be the bad file, and one that does not."""
    library = build("unwind/plugin.c", "-shared", "-fPIC", "-DNAME=alpha", name="alpha.so")
    targets = [start(build("unwind/loader.c"), "file", library), start(build("unwind/chain.c"))]
    return SimpleNamespace(
        library=library,
        pids=["-p", ",".join(str(target.pid) for target in targets)],
        command=lambda how: preloading("unwind/bad_file.c", BAD_FILE=library, BAD_READ=how),
    )


@pytest.fixture
def varied(start):
    """A second worker starts only once there is an address to ask about, and an interpreter keeps giving new ones."""
    return start(sys.executable, "-uc", "import ast, inspect\nprint('ready')\n"
                 "while True: ast.dump(ast.parse(inspect.getsource(inspect)))")


def assert_others_are_whole(stacks):
    assert chains(stacks, "worker", "spin") == {("worker", "outer", "middle", "inner", "spin")}


@pytest.mark.parametrize("how, cause", [("crash", "crashed"), ("hang", "took too long")])
def test_bad_file_costs_only_its_own_stacks(how, cause, scene):
    with Run(*scene.pids, "-d", "1500ms", "-f", "folded", command=scene.command(how)) as run:
        stacks = run.stacks()
        wait_until(lambda: not run.processes_named(WORKER), "the workers end")
    assert {stack for stack in stacks if "alpha_hidden" in stack} == {(TRUNCATED, "alpha_hidden")}
    assert_others_are_whole(stacks)
    (line,) = [line for line in run.stderr.splitlines() if "stacks through" in line]
    assert f"through {scene.library} may be truncated" in line and cause in line


def test_file_that_cannot_even_be_opened_in_time_is_left_alone(scene):
    with Run(*scene.pids, "-d", "1500ms", "-f", "folded", command=scene.command("hang at once")) as run:
        stacks = run.stacks()
        run.wait_until_sampler_ends()
    assert any(stack[0] == TRUNCATED and stack[-1].startswith("alpha.so+0x") for stack in stacks)
    assert_others_are_whole(stacks)
    assert f"through {scene.library} may be truncated" in run.stderr and "ELF" not in run.stderr


def test_slow_file_is_used_once_it_has_been_read(scene):
    with Run(*scene.pids, "-d", "2500ms", "-f", "folded", command=scene.command("slow")) as run:
        stacks = run.stacks()
    assert any(stack[-3:] == ("main", "work", "alpha_hidden") for stack in stacks)
    assert_others_are_whole(stacks)


def test_file_that_makes_the_worker_loop_stalls_the_sampler_once(scene, varied, tmp_path):
    log = tmp_path / "loops"
    command = ["env", f"BAD_LOG={log}", *scene.command("loop")]
    with Run(*scene.pids, "-p", varied.pid, "-f", "folded", command=command) as run:
        looping = int(wait_until(lambda: log.exists() and log.read_text(), "a worker loops"))
        wait_until(lambda: len(run.processes_named(WORKER)) == 2, "another serves")
        os.kill(looping, signal.SIGPROF)  # as its limit on CPU time would, much later
        wait_until(lambda: not os.path.exists(f"/proc/{looping}/fd/0"), "it has ended")
        run.wait_for_ticks()
        run.process.send_signal(signal.SIGINT)
        stacks = run.stacks()
    assert log.read_text() == f"{looping}\n"
    assert_others_are_whole(stacks)
    assert f"through {scene.library} may be truncated" in run.stderr


def test_table_that_names_a_huge_register_costs_little_memory(start):
    """libdw would take a gigabyte."""
    target = start(build("unwind/stub.c", "-DHUGE_REGISTER"))
    target.wait_until_blocked()
    as_without_asan = {**os.environ, "ASAN_OPTIONS": "allocator_may_return_null=1"}
    with Run("-p", target.pid, "-f", "folded", env=as_without_asan) as run:
        run.wait_for_ticks()
        (worker,) = wait_until(lambda: run.processes_named(WORKER), "the stack is walked")
        peak_kib = int(Path(f"/proc/{worker}/status").read_text().split("VmHWM:")[1].split()[0])
        run.process.send_signal(signal.SIGINT)
        stacks = run.stacks()
    assert peak_kib < 100 * 1024 and {stack[:2] for stack in stacks} == {(TRUNCATED, "stub")}


def test_dump_names_the_bad_file(scene):
    command = scene.command("crash")
    result = stakeout(*command[1:], "dump", *scene.pids, program=command[0])
    assert "middle" in result.stdout and "alpha_hidden" in result.stdout
    assert f"stacks through {scene.library}" in result.stderr


def test_killed_worker_is_replaced_and_no_file_is_blamed(tmp_path):
    reader, writer = os.pipe()
    recording = tmp_path / "run.stakeout"
    with Run("-o", recording, "--", "sh", "-c", f"read line; exec {build('unwind/chain.c')}", stdin=reader) as run:
        run.wait_for_ticks(5)
        os.kill(run.unwind_worker_pid, signal.SIGKILL)
        os.write(writer, b"go\n")
        try:
            await_recorded(recording, meeting("spin"))
        finally:
            os.kill(run.command_pid, signal.SIGKILL)
        run.finish(status=128 + signal.SIGKILL)
    stacks = folded("report", recording)
    os.close(reader)
    os.close(writer)
    assert_others_are_whole(stacks)
    assert "stacks through" not in run.stderr


@pytest.mark.parametrize("victim", ["stakeout", "sampler"])
def test_no_worker_outlives_a_kill(victim, scene, varied):
    with Run(*scene.pids, "-p", varied.pid, command=scene.command("hang")) as run:
        wait_until(lambda: len(run.processes_named(WORKER)) == 2, "one worker hangs, and another serves")
        os.kill(run.pid if victim == "stakeout" else run.sampler_pid, signal.SIGKILL)
        wait_until(lambda: not run.processes_named(WORKER) and not run.sampler_pid, "all have ended")


def test_worker_is_no_target_of_children():
    result = stakeout("-c", f"{STAKEOUT} -p $$ --children -d 300ms --by-process -f folded; true", program="sh")
    stacks = parse_folded(result.stdout)
    assert {stack[0] for stack in stacks} == {"sh"} and samples_in(stacks, "sh") > 0


ORPHANS = """
import contextlib, ctypes, os, subprocess, sys
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
subprocess.run(sys.argv[1:], check=True)
with contextlib.suppress(ChildProcessError):
    while orphan := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
        print(open(f"/proc/{orphan.si_pid}/comm").read())
        os.waitpid(orphan.si_pid, 0)
"""


def test_worker_is_not_left_as_an_orphan(start):
    """Its zombie would stay in a container whose first process reaps nothing."""
    sleeper = start("sleep", "600", ready=False)
    result = stakeout("-c", ORPHANS, STAKEOUT, "dump", "-p", sleeper.pid, program=sys.executable)
    assert "sleep" in result.stdout and WORKER not in result.stdout and "stake-names" not in result.stdout
