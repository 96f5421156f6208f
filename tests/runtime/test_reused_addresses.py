"""A JIT's code gets the name that was true at the time of the sample, or none."""

import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from tests.support.hangs import family
from tests.support.harness import STAKEOUT, as_json, build, folded, status_of, wait_until
from tests.support.sampling import Run, await_work, in_mode, refusing
from tests.support.stacks import TRUNCATED
from tests.support.tmux import terminal_running

NONE = "[jit]"


def names_by_truth(stacks):
    """Samples by the function that really ran, and the name that it was given."""
    names = Counter()
    for stack, count in stacks.items():
        if len(stack) > 1 and stack[-2] in ("run_a", "run_b") and stack[-1] in ("a", "b", NONE):
            names[stack[-2][-1], stack[-1]] += count
    return names


@pytest.fixture
def jit(start, tmp_path):
    """Starts the JIT, which says "ready" where its script does."""
    with (tmp_path / "maps").open("w") as paths:
        yield lambda script: start(build("small_jit.c"), *script.split(), stderr=paths)
    for path in (tmp_path / "maps").read_text().split():
        Path(path).unlink(missing_ok=True)


def has_map_open(run, target):
    with suppress(FileNotFoundError):  # another file has just been closed
        return any(link.readlink().name == f"perf-{target.pid}.map"
                   for worker in run.processes_named("stake-names") for link in Path(f"/proc/{worker}/fd").iterdir())


def await_idle(run, sampler):
    """Until the sampler's main loop has made a whole pass, and no thread of stakeout has work left."""
    def sleeps():
        return int(status_of(sampler)["voluntary_ctxt_switches"])

    enough = sleeps() + 2
    wait_until(lambda: sleeps() >= enough and all(each["State"][0] not in "RD" for each in family(run.pid).values()),
               "stakeout is idle", timeout=60)


def await_start(run):
    sampler = wait_until(lambda: run.sampler_pid, "the sampler starts")
    await_idle(run, sampler)
    return sampler


def play(target, run, sampler):
    """Takes the JIT from its first wait to its end. A turn lasts until samples of it have been walked, which needs its
    code and maps. At each later wait, stakeout gets to read the map."""
    target.process.stdin.write(b"\n")
    while words := target.read_line().split():
        if words[0] == "running":
            await_idle(run, sampler)  # the main loop has to notice that the thread runs again
            await_work(int(words[1]), 0.04)
        else:
            wait_until(lambda: has_map_open(run, target), "the map is opened")
        await_idle(run, sampler)
        target.process.stdin.write(b"\n")


def stacks_of(target, mode="best"):
    with Run("-p", target.pid, "-r", 500, "--children", "-f", "folded", command=in_mode(mode)) as run:
        play(target, run, await_start(run))
        return run.stacks()


def named_in(target):
    return names_by_truth(stacks_of(target))


@pytest.mark.parametrize("script, a, b", [
    pytest.param("+x ready wait +a a +b b", "a", "b", id="in turn"),
    pytest.param("+x ready wait turn=1000 repeat=100 +a a +b b", "a", "b", id="a thousand times a second"),
    pytest.param("+b +a +b +a ready wait a +b b", "a", "b", id="reused before we came"),
    pytest.param("+a ready wait a +x +b +y b", "a", "b", id="several lines at once"),
    pytest.param("+a ready wait a ready wait rewrite +b b", "a", "b", id="emptied"),
    pytest.param("+a ready wait a ready wait rewrite +x b", "a", NONE, id="dropped from the map"),
    pytest.param("+x ready wait a +b b", NONE, "b", id="unlisted code before"),
    pytest.param("rewrite ready wait a +a b +b", NONE, NONE, id="listed late"),
    pytest.param("buffer +a +x block ready wait a +b b ready wait", NONE, NONE, id="buffered"),
    pytest.param("buffer +a block ready wait a +b b ready wait", NONE, NONE, id="buffered to a line's end"),
    pytest.param("+Interpreter +a ready wait a b ready wait rewrite +Interpreter +b", NONE, NONE, id="snapshots"),
    pytest.param("+a age ready wait a b", NONE, NONE, id="stale"),
    pytest.param("+a ready wait a exec b", "a", NONE, id="exec"),
    pytest.param("+a ready wait a exec +b b", "a", "b", id="exec and append"),
    pytest.param("rewrite ready wait a exec +b b", NONE, "b", id="exec of unlisted code"),
    pytest.param("+a fork rewrite ready wait a +b b", NONE, "b", id="fork"),
])
def test_names_hold_for_their_time(jit, script, a, b):
    assert set(named_in(jit(script))) == {("a", a), ("b", b)}


@pytest.mark.parametrize("script", ["ready wait +a a +b b", "+a ready wait a ready wait replace +b b"])
def test_new_file_leaves_no_wrong_name(jit, script):
    """Until the sampler has found the file, it knows only roughly when a line came."""
    assert set(named_in(jit(script))) - {("a", NONE), ("b", NONE)} == {("a", "a"), ("b", "b")}


def test_late_lines_name_what_ran_before(jit):
    assert set(named_in(jit("ready wait a +a"))) == {("a", "a")}


def test_snapshots_that_agree_keep_the_name(jit):
    script = "+Interpreter +a ready wait a ready wait rewrite +x +Interpreter +a ready wait"
    assert set(named_in(jit(script))) == {("a", "a")}


@pytest.mark.parametrize("script, a, b", [
    pytest.param("+a ready wait a rewrite +b b", NONE, "b", id="log"),
    pytest.param("+Interpreter +a ready wait a rewrite +Interpreter +x +a a", "a", None, id="snapshots"),
])
def test_map_that_is_written_over_before_it_is_read(jit, script, a, b):
    target = jit(script)
    with Run("-p", target.pid, "-r", 500, "-f", "folded") as run:
        sampler = await_start(run)
        run.process.send_signal(signal.SIGSTOP)
        play(target, run, sampler)
        run.process.send_signal(signal.SIGCONT)
        assert set(names_by_truth(run.stacks())) == {("a", a), ("b", b)} - {("b", None)}


def test_new_code_gets_a_new_unwind_rule(jit):
    stacks = stacks_of(jit("+x ready wait turn=250000 frame=24 frame=8"))
    assert {stack[-4:] for stack in stacks if stack[-1] == "called_back" and stack[0] != TRUNCATED} == {
        ("run_with_frame", "call_generated", "a", "called_back")}


@pytest.mark.parametrize("mode", ["best", "freeze"])
def test_code_that_is_replaced_before_the_walk_is_marked(jit, mode):
    """Not quite none: a walk can come between the writing of code and its line."""
    stacks = stacks_of(jit("+x ready wait frame=24 frame=8 turn=3000 repeat=100 frame=24 frame=8"), mode)
    callers = Counter()
    for stack, count in stacks.items():
        if stack[-2:] == ("a", "called_back"):
            callers[stack[-3]] += count
    assert callers["run_with_frame"] < 0.04 * sum(callers.values())


@pytest.mark.parametrize("mode", ["freeze", "remote"])
def test_other_modes_leave_no_wrong_name(jit, mode):
    """As root, "remote" samples by perf events, which tell only roughly when a line came."""
    names = names_by_truth(stacks_of(jit("+x ready wait repeat=2 +a a +b b"), mode))
    assert set(names) - {("a", NONE), ("b", NONE)} == {("a", "a"), ("b", "b")}


def test_map_is_left_to_a_timed_task_where_statx_is_refused(jit):
    """A descriptor that the sampler keeps is asked during stops, where fstat() could wait for a server."""
    target = jit("+a ready wait a")
    with Run("-p", target.pid, "-r", 500, "-f", "folded", command=refusing("statx")) as run:
        sampler = await_start(run)
        wait_until(lambda: not run.has_open(f"perf-{target.pid}.map"), "the map is closed", timeout=5)
        play(target, run, sampler)
        assert set(names_by_truth(run.stacks())) == {("a", "a")}


def test_recording_keeps_each_name(jit, tmp_path):
    target, path = jit("+a ready wait a +b b"), tmp_path / "jit.stakeout"
    with Run("-p", target.pid, "-r", 500, "-o", path, command=(STAKEOUT, "record")) as run:
        play(target, run, await_start(run))
        run.finish()
    assert set(names_by_truth(folded("report", path))) == {("a", "a"), ("b", "b")}


def test_dump_has_the_name_of_its_moment(jit):
    """Or none: a map whose size is by chance that of whole blocks looks buffered."""
    target = jit("turn=1000 +a ready repeat=50000 +a a +b b")
    names = Counter()

    def has_seen_enough():
        (thread,) = as_json("dump", "-p", target.pid)["threads"]
        names.update(names_by_truth({tuple(frame["function"] for frame in reversed(thread["frames"])): 1}))
        return min(names["a", "a"], names["b", "b"]) >= 4

    wait_until(has_seen_enough, "dumps meet the generated code", timeout=60)
    assert set(names) - {("a", NONE), ("b", NONE)} == {("a", "a"), ("b", "b")}


def test_top_takes_names_that_come_later(jit, tmp_path):
    target = jit("ready a +a wait")
    with terminal_running([STAKEOUT, "top", "-p", str(target.pid)], tmp_path) as terminal:
        terminal.wait_for("run_a", NONE)
        target.process.stdin.write(b"\n")
        wait_until(lambda: " a " in terminal.screen, "the code gets its name")
