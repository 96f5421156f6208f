"""A crash or a hang while naming costs as little as it can, and the file is named."""

import os
import shutil
import signal
from types import SimpleNamespace

import pytest
from tests.support.harness import build, parse_folded, stakeout, wait_until
from tests.support.naming import NAMER, ask, build_id, converse, marks, parse_place, plain, run, symbols
from tests.support.sampling import Run, preloading
from tests.support.stacks import between

WORKER = "stake-names"
# The pattern of a pack expansion, in which each template argument is three of the one before.
ENDLESS_CXX = "_Z1fDp1QI1PIiiE" + "".join(f"S0_IS{n}_S{n}_S{n}_E" for n in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") + "E"
ENDLESS_RUST = "_RC1aINvC1a1bFGzzzzzzzzz_EuE"


def with_shim(**variables):
    return preloading("names/bad_dwarf.c", **variables)


def library():
    return build("names/in_library.c", "-shared", "-fPIC", "-DLIBRARY", "-Wl,-soname,inner.so", name="inner.so")


@pytest.fixture
def waiting_in(start):
    """The options that sample a process which waits in that file, a copy of library()."""
    def start_target(file):
        target = start(build("names/in_library.c", library()), env={"LD_LIBRARY_PATH": file.parent})
        target.wait_until_blocked()
        return ["-p", target.pid]
    return start_target


FOLDED = ["-d", "100ms", "-f", "folded"]
WHOLE = ("main", "inlined_in_program", "work", "hidden", "inlined_in_library", "pause")


def chain_of(stacks):
    """From glibc 2.41 on, pause() has frames beneath it."""
    (stack,) = stacks
    return between(stack, "main", "pause")


def assert_only_dwarf_is_lost(running, cause):
    # A loop is ended by its CPU time, which a busy machine is slow to give.
    assert chain_of(running.stacks(timeout=300)) == ("main", "inlined_in_program", "work", "hidden", "pause")
    assert f"cannot read the debug information in {library()}: reading it {cause}" in running.stderr
    assert running.stderr.count("cannot read") == 1 and "lacks symbols" not in running.stderr


@pytest.mark.parametrize("how, cause", [("crash", "crashed (Segmentation fault)"), ("abort", "crashed (Aborted)"),
                                        ("loop", "did not end"), ("hang", "took too long")])
def test_bad_debug_information_costs_only_itself(how, cause, waiting_in):
    with Run(*waiting_in(library()), *FOLDED, command=with_shim(BAD_FUNCTION="hidden", BAD_HOW=how)) as running:
        assert_only_dwarf_is_lost(running, cause)


@pytest.fixture
def held_up(waiting_in, tmp_path):
    """A run whose workers stop inside libdw, and a function that gives the pid of each in turn."""
    log = tmp_path / "log"
    log.touch()
    command = with_shim(BAD_FUNCTION="hidden", BAD_HOW="log and hang", BAD_LOG=log)
    with Run(*waiting_in(library()), *FOLDED, command=command) as running:
        def worker(number):
            return int(wait_until(lambda: log.read_text().split()[number:], "a worker is naming")[0])
        yield SimpleNamespace(run=running, worker=worker, log=log)


def test_worker_that_is_killed_once_costs_nothing(held_up):
    worker = held_up.worker(0)
    held_up.log.unlink()
    os.kill(worker, signal.SIGSEGV)
    assert chain_of(held_up.run.stacks()) == WHOLE and "cannot read" not in held_up.run.stderr


def test_worker_that_is_killed_twice_at_one_file(held_up):
    for number in range(2):
        os.kill(held_up.worker(number), signal.SIGSEGV)
    assert_only_dwarf_is_lost(held_up.run, "crashed")


def test_worker_does_not_outlive_a_kill(held_up):
    assert [held_up.worker(0)] == held_up.run.processes_named(WORKER)
    held_up.run.process.kill()
    wait_until(lambda: not held_up.run.processes_named(WORKER), "the worker ends")


def test_worker_outlasts_the_signals_that_end_a_run(waiting_in):
    with Run(*waiting_in(library()), "-f", "folded") as running:
        running.wait_for_ticks()
        (worker,) = wait_until(lambda: running.processes_named(WORKER), "the worker starts")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            os.kill(worker, number)
        running.wait_for_ticks()
        assert running.processes_named(WORKER) == [worker]


def test_file_that_cannot_even_be_opened_costs_only_its_names(waiting_in):
    program, *arguments = with_shim(BAD_BUILD_ID=build_id(library()))
    result = stakeout(*arguments, *waiting_in(library()), *FOLDED, program=program)
    chain = tuple(name.partition("+0x")[0] for name in chain_of(parse_folded(result.stdout)))
    assert chain == ("main", "inlined_in_program", "inner.so", "inner.so", "pause")
    assert f"cannot read the symbols in {library()}: reading it crashed" in result.stderr


def test_dump_names_the_file(waiting_in):
    program, *arguments = with_shim(BAD_FUNCTION="hidden", BAD_HOW="crash")
    text = stakeout(*arguments, "dump", *waiting_in(library()), program=program).stdout
    assert "inlined_in_program" in text and "hidden" in text and "inlined_in_library" not in text
    assert f"cannot read the debug information in {library()}" in text


def test_report_names_the_debug_file(waiting_in, tmp_path):
    (tmp_path / "debug").mkdir()
    run("strip", library(), "-o", tmp_path / "inner.so")
    debug_file = shutil.copy(library(), tmp_path / "debug")
    stakeout(*waiting_in(tmp_path / "inner.so"), "-d", "100ms", "-o", tmp_path / "run.stakeout")
    (tmp_path / "inner.so").unlink()
    program, *arguments = with_shim(BAD_FUNCTION="hidden", BAD_HOW="crash")
    result = stakeout(*arguments, "report", tmp_path / "run.stakeout", "--debug-dir", tmp_path / "debug",
                      "-f", "folded", program=program)
    assert "hidden" in chain_of(parse_folded(result.stdout))
    assert f"cannot read the debug information in {debug_file}: reading it crashed" in result.stderr


def test_endless_name_in_a_running_program(waiting_in, tmp_path):
    copy = tmp_path / "inner.so"
    run("objcopy", "--strip-debug", f"--redefine-sym=hidden={ENDLESS_RUST}", library(), copy)
    result = stakeout(*waiting_in(copy), *FOLDED)
    assert chain_of(parse_folded(result.stdout)) == ("main", "inlined_in_program", "work", ENDLESS_RUST, "pause")
    assert f"cannot read the name of a function in {copy}: reading it did not end" in result.stderr


def library_of(names, path):
    source = "".join(f".type {name}, @function; {name}: ret; .size {name}, 1\n" for name in names)
    run("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", path, input=source)
    addresses = symbols(path)
    return [addresses[name] for name in names]


def full_names(file, addresses):
    return [parse_place(answer[0]).full_name for answer in ask([file], addresses)]


def test_only_the_endless_names_stay_mangled(tmp_path):
    addresses = library_of([ENDLESS_CXX, "_Z1gv", ENDLESS_RUST, "_Z1hv"], tmp_path / "library")
    assert full_names(tmp_path / "library", addresses) == [ENDLESS_CXX, "g()", ENDLESS_RUST, "h()"]


def test_many_endless_names_do_not_each_cost_a_worker(tmp_path):
    names = [ENDLESS_RUST.replace("1b", f"4b{number:03}") for number in range(1000)]
    assert full_names(tmp_path / "library", library_of(names, tmp_path / "library")) == names


def test_debug_file_that_is_cut_short_is_named(tmp_path, start):
    run("objcopy", "--only-keep-debug", plain(), tmp_path / "app.debug")
    run("strip", "--strip-debug", plain(), "-o", tmp_path / "app")
    address = marks(plain())["inlined"][0].address
    namer = start(NAMER, tmp_path / "app", ready=False)
    assert converse(namer, f"quick {address:x}") == ["outer"]
    os.truncate(tmp_path / "app.debug", 0)
    assert [parse_place(line).name for line in converse(namer, f"{address:x}")] == ["outer"]
    assert f"in {tmp_path}/app.debug: it was cut short while in use" in converse(namer, "advice")[0]
