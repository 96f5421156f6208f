"""A wait is listed by the call that the program made, and a signal's frame says what it is."""

import re

import pytest
from tests.support.harness import as_json, build, cached, folded, stakeout
from tests.support.naming import run
from tests.support.recorded import record_blocked

CALLS = {
    "on_mutex": "pthread_mutex_lock", "on_condition": "pthread_cond_wait", "on_rwlock": "pthread_rwlock_rdlock",
    "on_semaphore": "sem_wait", "on_thread": "pthread_join", "handler": "pause", "main": "read",
}


def libc_without_symbols():
    """The folder of a copy whose debug file cannot be found."""
    libc = run("gcc", "-print-file-name=libc.so.6").strip()
    sections = ["--remove-section=.note.gnu.build-id", "--remove-section=.gnu_debuglink"]
    return cached("libc.so.6", run("cksum", libc), lambda out: run("objcopy", *sections, libc, out)).parent


@pytest.fixture
def waiting(request, start):
    compiler, *flags = request.param.split()
    options = {"env": {"LD_LIBRARY_PATH": libc_without_symbols()}} if "-DSTRIPPED_LIBC" in flags else {}
    target = start(build("names/waits.c", *flags, compiler=compiler), **options)
    target.wait_until_blocked()
    return target


@pytest.mark.parametrize("waiting", [
    "gcc", "gcc -DSTRIPPED_LIBC", "gcc -DSTRIPPED_LIBC -fno-plt", "gcc -static -g0", "musl-gcc", "musl-gcc -static",
], indirect=True)
def test_stacks_end_at_the_public_call(waiting):
    stacks = folded("-p", waiting.pid, "-d", "100ms")
    assert dict(stack[-2:] for stack in stacks) == CALLS
    assert [stack[-3] for stack in stacks if "handler" in stack] == ["<signal handler called>"]

    dump = stakeout("dump", "-p", waiting.pid, "--all-stacks").stdout
    assert {caller: call for call, caller in re.findall(r"#0 +(\S+).*\n +#1 +(\S+)", dump)} == CALLS
    assert "<signal handler called>" in dump


@pytest.mark.parametrize("waiting", ["gcc"], indirect=True)
def test_views_of_a_recording_agree_and_the_internals_can_be_had(waiting, tmp_path):
    path = tmp_path / "run.stakeout"
    stakeout("record", "-p", waiting.pid, "-d", "100ms", "-o", path)
    waits, functions = as_json("report", path, "--view", "waits", "--view", "functions")["views"]
    # A thread that is stopped for its link register waits for a CPU too.
    assert {row["name"]: row["call"] for row in waits["rows"] if row["state"] != "runnable"} == CALLS
    assert {row["name"] for row in functions["rows"] if row["wall_excl_s"]} >= set(CALLS.values())
    (whole,) = [stack for stack in folded("report", path, "--full-names") if "on_mutex" in stack]
    below = whole[whole.index("pthread_mutex_lock") + 1:]
    assert below and not {row["name"] for row in functions["rows"]} & set(below)
    assert any("on_mutex" in stack for stack in folded("report", path, "--focus", below[-1]))
    (thread,) = [thread for thread in as_json("dump", "-p", waiting.pid)["threads"] if thread["wait"]["kind"] == "join"]
    assert "pthread_join" in [frame["function"] for frame in thread["frames"][1:]]


def test_tail_calls_of_the_program_give_no_false_call(tmp_path):
    program = build("names/tail_waits.c", "-O2", "-g0", "-foptimize-sibling-calls")
    path = record_blocked(program, tmp_path / "run.stakeout")
    leaves = {stack[-1] for stack in folded("report", path)}
    assert leaves and not leaves & {"shutdown", "<signal handler called>", "__libc_start_main"}
    assert ("pthread_worker",) in folded("report", path, "--own-code")
