"""A crash or a hang while naming costs as little as it can, and the file is named."""

import os
import re
import shutil
import signal
from types import SimpleNamespace

import pytest
from tests.support.harness import BUILD, STAKEOUT, build, parse_folded, stakeout, wait_until
from tests.support.naming import NAMER, ask, build_id, converse, marks, parse_place, plain, run, symbols
from tests.support.sampling import Run
from tests.support.stacks import chains

WORKER = "stake-names"
# The pattern of a pack expansion, in which each template argument is three of the one before.
ENDLESS_CXX = "_Z1fDp1QI1PIiiE" + "".join(f"S0_IS{n}_S{n}_S{n}_E" for n in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") + "E"
ENDLESS_RUST = "_RC1aINvC1a1bFGzzzzzzzzz_EuE"


def with_shim(**variables):
    """The start of a command line. Never the static stakeout."""
    shim = build("names/bad_dwarf.c", "-shared", "-fPIC", name="bad_dwarf.so")
    return ["env", f"LD_PRELOAD={shim}", "ASAN_OPTIONS=verify_asan_link_order=0",
            *(f"{name}={value}" for name, value in variables.items()), BUILD / "stakeout"]


def plugin(*flags):
    return build("unwind/plugin.c", "-shared", "-fPIC", "-DNAME=alpha", *flags, name="alpha.so")


@pytest.fixture
def working_in(start):
    """Options that select a process that works in `library`, and one that does not."""
    def start_both(library):
        targets = [start(build("unwind/loader.c"), "file", library), start(build("unwind/chain.c"))]
        return ["-p", ",".join(str(target.pid) for target in targets)]
    return start_both


def finish(running):
    """Whether each function of the lines view has a line, and the messages."""
    rows = running.report()["views"][0]["rows"]
    return SimpleNamespace(with_line={row["name"] for row in rows if row["line"]}, stderr=running.stderr)


LINES = ["-d", "300ms", "-f", "json", "--view", "lines"]


def assert_only_lines_are_lost(result, cause):
    assert "spin" in result.with_line and "alpha_hidden" not in result.with_line
    assert result.stderr.count(f"cannot read the debug information in {plugin()}: reading it {cause}") == 1
    assert result.stderr.count("cannot read") == 1 and "lacks symbols" not in result.stderr


@pytest.mark.parametrize("how, cause", [("crash", "crashed (Segmentation fault)"), ("abort", "crashed (Aborted)"),
                                        ("loop", "did not end"), ("hang", "took too long")])
def test_bad_debug_information_costs_only_its_lines(how, cause, working_in):
    with Run(*working_in(plugin()), *LINES, command=with_shim(BAD_FUNCTION="alpha_hidden", BAD_HOW=how)) as running:
        assert_only_lines_are_lost(finish(running), cause)


@pytest.fixture
def held_up(working_in, tmp_path):
    """A run whose workers stop inside libdw, and a function that gives the pid of each in turn."""
    log = tmp_path / "log"
    log.touch()
    command = with_shim(BAD_FUNCTION="alpha_hidden", BAD_HOW="log and hang", BAD_LOG=log)
    with Run(*working_in(plugin()), *LINES, command=command) as running:
        def worker(number):
            return int(wait_until(lambda: log.read_text().split()[number:], "a worker is naming")[0])
        yield SimpleNamespace(run=running, worker=worker, log=log)


def test_worker_that_is_killed_once_costs_nothing(held_up):
    worker = held_up.worker(0)
    held_up.log.unlink()
    os.kill(worker, signal.SIGSEGV)
    result = finish(held_up.run)
    assert {"spin", "alpha_hidden"} <= result.with_line and "cannot read" not in result.stderr


def test_worker_that_is_killed_twice_at_one_file(held_up):
    for number in range(2):
        os.kill(held_up.worker(number), signal.SIGSEGV)
    assert_only_lines_are_lost(finish(held_up.run), "crashed")


def test_worker_does_not_outlive_a_kill(held_up):
    assert [held_up.worker(0)] == held_up.run.processes_named(WORKER)
    held_up.run.process.kill()
    wait_until(lambda: not held_up.run.processes_named(WORKER), "the worker ends")


def test_worker_outlasts_the_signals_that_end_a_run(working_in):
    with Run(*working_in(plugin()), "-f", "folded") as running:
        running.wait_for_ticks()
        (worker,) = wait_until(lambda: running.processes_named(WORKER), "the worker starts")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            os.kill(worker, number)
        running.wait_for_ticks()
        assert running.processes_named(WORKER) == [worker]


def assert_others_are_named(stacks):
    assert chains(stacks, "worker", "spin") == {("worker", "outer", "middle", "inner", "spin")}


def test_file_that_cannot_even_be_opened_costs_only_its_names(working_in):
    program, *arguments = with_shim(BAD_BUILD_ID=build_id(plugin()))
    result = stakeout(*arguments, *working_in(plugin()), "-d", "300ms", "-f", "folded", program=program)
    stacks = parse_folded(result.stdout)
    assert_others_are_named(stacks)
    assert any(stack[-3:-2] == ("main",) and stack[-1].startswith("alpha.so+0x") for stack in stacks)
    assert f"cannot read the symbols in {plugin()}: reading it crashed" in result.stderr


def test_dump_names_the_file(working_in):
    program, *arguments = with_shim(BAD_FUNCTION="alpha_hidden", BAD_HOW="crash")
    text = stakeout(*arguments, "dump", *working_in(plugin()), program=program).stdout
    assert re.search(r"middle .*chain\.c:\d+", text) and "alpha_hidden" in text
    assert f"cannot read the debug information in {plugin()}" in text


def test_report_names_the_debug_file(working_in, tmp_path):
    (tmp_path / "debug").mkdir()
    run("strip", plugin(), "-o", tmp_path / "alpha.so")
    debug_file = shutil.copy(plugin(), tmp_path / "debug")
    stakeout(*working_in(tmp_path / "alpha.so"), "-d", "300ms", "-o", tmp_path / "run.stakeout")
    (tmp_path / "alpha.so").unlink()
    program, *arguments = with_shim(BAD_FUNCTION="alpha_hidden", BAD_HOW="crash")
    result = stakeout(*arguments, "report", tmp_path / "run.stakeout", "--debug-dir", tmp_path / "debug",
                      program=program)
    assert "alpha_hidden" in result.stdout
    assert f"cannot read the debug information in {debug_file}: reading it crashed" in result.stderr


def test_endless_name_in_a_running_program(working_in, tmp_path):
    library = tmp_path / "alpha.so"
    run("objcopy", "--strip-debug", f"--redefine-sym=alpha_hidden={ENDLESS_RUST}", plugin(), library)
    result = stakeout(*working_in(library), "-d", "300ms", "-f", "folded", program=STAKEOUT)
    stacks = parse_folded(result.stdout)
    assert_others_are_named(stacks)
    assert any(stack[-2:] == ("work", ENDLESS_RUST) for stack in stacks)
    assert f"cannot read the name of a function in {library}: reading it did not end" in result.stderr


def library_of(names, path):
    source = "".join(f".type {name}, @function; {name}: ret; .size {name}, 1\n" for name in names)
    run("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", path, input=source)
    addresses = symbols(path)
    return [addresses[name] for name in names]


def full_names(library, addresses):
    return [parse_place(answer[0]).full_name for answer in ask([library], addresses)]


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
