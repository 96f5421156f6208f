"""Python frames are those that the interpreter itself reports, in order with the native ones."""

import json
import os
import random
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from tests.support.hangs import Dump, family, settle, switches
from tests.support.harness import (
    ROOT, as_json, build, figures, folded, growing_durations, rows_by_name, stakeout, wait_until,
)
from tests.support.python import PYTHON, SCENES, config, is_free_threaded, line_of, minor, shown
from tests.support.sampling import Run, await_work, samples_in
from tests.support.stacks import TRUNCATED, await_recorded, chains, meeting, sample, whole_share


@pytest.fixture
def scene(start):
    def start_scene(*arguments, python=(PYTHON,)):
        target = start(*python, SCENES, *arguments, ready=False)
        word, _, target.said = target.read_line().partition(" ")
        assert word == "ready"
        return target

    return start_scene


def at_rest(target, *options):
    """The threads of a dump by name, once none waits for the GIL any more."""
    def look():
        settle(target)
        before = switches(family(target.pid))
        threads = Dump(target.pid, *options).threads.values()
        in_gil = any("cond_" in frame["function"] for thread in threads for frame in thread["frames"])
        return not in_gil and before == switches(family(target.pid)) and {each["name"]: each for each in threads}

    return wait_until(look, "a dump wakes no thread")


def functions(thread, language="python"):
    return [frame["function"] for frame in reversed(thread["frames"]) if frame["language"] == language]


def lines(thread):
    """As a traceback has them, innermost first."""
    return [[frame["file"], frame["line"], frame["function"].rpartition(" (")[0].rpartition(".")[2]]
            for frame in thread["frames"] if frame["language"] == "python" and frame["file"]]


def before_acquire(thread):
    """In some builds, as Debian 13's, that built-in ends in a tail call and so has no frame."""
    names = functions(thread)
    return names[:-1] if names[-1] == "_thread.lock.acquire" else names


def test_offsets_are_those_of_the_headers():
    include = Path(config("INCLUDEPY"))
    folders = [f"-I{folder}" for folder in (include, include / "internal", include / "internal" / "mimalloc")]
    printed = subprocess.check_output([build("python/print_offsets.c", "-DNDEBUG", "-w", *folders)], text=True)
    true = {name: int(value) for name, value in map(str.split, printed.splitlines())}
    table = (ROOT / "runtime" / "python" / "offsets.def").read_text()
    ours = {}
    for kind, name, values in re.findall(r"^(OFFSET|PUBLISHED)\((\w+),(.*)\)", table, re.MULTILINE):
        if kind == "OFFSET":
            ours[name] = int(values.split(",")[minor() - 8 + max(minor() - 13, 0) + is_free_threaded()])
        elif minor() >= 13:
            ours[f"published_{name}"] = int(values.split(",")[minor() - 13])
    # What the interpreter publishes may move from one release to the next.
    wrong = {name: (ours.get(name), true.get(name, 0)) for name in {*ours, *true}
             if ours.get(name) != true.get(name, 0) and f"published_{name}" not in true}
    assert wrong == {}


def test_blocked_threads_have_the_interpreters_own_tracebacks(scene):
    target = scene("blocked")
    threads = at_rest(target)
    by_tid = {thread["tid"]: thread for thread in threads.values()}
    target.process.stdin.write(b"\n")
    tracebacks, handler = json.loads(target.read_line()), "\n".join(iter(target.read_line, "end"))
    for ident, tid in json.loads(target.said).items():
        # In 3.9, throw() leaves a generator without its callers.
        assert by_tid[tid]["truncated"] == (minor() == 9 and by_tid[tid]["name"] == "throw")
        assert lines(by_tid[tid]) == tracebacks[ident]
        if not is_free_threaded():
            block = re.search(rf"Thread 0x{int(ident):016x}.*\n((?:  File.*\n)+)", handler)[1]
            assert [int(line) for line in re.findall(r", line (\d+) in", block)] == [
                line for _, line, _ in lines(by_tid[tid])]
    assert {"MainThread", "wörter-𠮷", "a name that is longer than the kernel's"} <= threads.keys()
    assert before_acquire(threads["wörter-𠮷"])[-6:] == [
        shown("Größe.__init__"), shown("Größe.数える"), shown("𠮷"), "sorted", shown("𠮷.<locals>.<lambda>"),
        shown("wait")]
    modules = {frame["module"] for frame in threads["generators"]["frames"] if frame["language"] == "python"}
    assert modules == {"threading.py", "scenes.py", "[built-in]"}


def test_native_frames_lie_between_their_caller_and_their_callback(scene):
    target = scene("blocked")
    frames = at_rest(target)["callback"]["frames"]
    names = ["libffi" if frame["module"].startswith("libffi") else frame["function"] for frame in reversed(frames)]
    order = [shown("called_back"), "libffi", "qsort", shown("called_back.<locals>.compare"), shown("wait")]
    found = [name.replace("qsort_r", "qsort") for name in names if name in [*order, "qsort_r"]]
    assert list(dict.fromkeys(found)) == order
    assert names[0] == shown("Thread._bootstrap", "threading.py")
    assert not any("python" in frame["module"].partition(".cpython")[0] for frame in frames)

    whole = at_rest(target, "--native")["callback"]
    assert functions(whole) == functions({"frames": frames})
    assert "start_thread" in functions(whole, "native")
    assert any(re.match("(lib)?python", frame["module"]) for frame in whole["frames"])


def test_the_verdict_names_the_users_own_line(scene):
    target = scene("deep", 1)
    at_rest(target)
    assert f"in wait at scenes.py:{line_of('waits')}\n" in stakeout("dump", "-p", target.pid).stdout


@pytest.mark.parametrize("depth, is_whole", [(1500, True), (20_000, False)])
def test_deep_recursion(scene, depth, is_whole):
    thread = at_rest(scene("deep", depth))["deep"]
    assert thread["truncated"] != is_whole
    assert before_acquire(thread)[-2:] == [shown("descend"), shown("wait")]
    count = functions(thread).count(shown("descend"))
    assert count == depth + 1 if is_whole else 1500 < count < depth


@pytest.mark.alone
def test_shares_are_those_that_the_script_measures(scene):
    """With these shares and this many samples, chance alone gives a standard error of about half a point."""
    target = scene("timed")
    stacks = sample(target, "--metric", "cpu", "--thread", "MainThread", first_ms=2400, rate=1500,
                    until=meeting(shown("spin"), 3000))
    truth = figures(target.finish())
    ours = {name: samples_in({stack: count for stack, count in stacks.items() if shown("spin") in stack},
                             shown(f"Job.{name}")) for name in truth}
    assert {name: 100 * count / sum(ours.values()) for name, count in ours.items()} == pytest.approx(truth, abs=2)


def test_no_half_written_frame_is_shown(scene):
    target = scene("churn")
    await_work(target.pid, 0.01)  # until it has left ready()
    stacks = sample(target, "--thread", "MainThread", first_ms=700, rate=4000, until=meeting(shown("churn"), 2000))
    true = (shown("<module>"), shown("churn"), shown("Point.__init__"), shown("numbers"), shown("leaf"))
    seen = {tuple(name for name in stack if name.endswith(".py)")) for stack in stacks if stack[0] != TRUNCATED}
    assert seen - {()} == {true[:length] for length in range(2, 6)}
    assert whole_share(stacks) >= 0.999


def test_code_at_a_reused_address_has_its_own_name(scene):
    stacks = sample(scene("recompile"), "--metric", "cpu", first_ms=400, rate=1000, until=meeting(shown("spin"), 300))
    pairs = {stack[stack.index(shown("spin")) - 2:][:2] for stack in stacks if shown("spin") in stack}
    assert pairs == {(f"made_{number} (made.py)", f"helper_{number} (<string>)") for number in range(7)}
    assert whole_share(stacks) >= 0.99


def test_longer_code_at_a_reused_address_keeps_its_share(scene):
    stacks = sample(scene("reevaluate"), "--metric", "cpu", first_ms=400, rate=1000, until=meeting(shown("spin"), 500))
    assert samples_in(stacks, shown("descend")) / samples_in(stacks, shown("spin")) == pytest.approx(0.75, abs=0.15)
    assert whole_share(stacks) >= 0.99


def test_the_trampolines_of_perf_support_are_hidden(scene):
    if not config("PY_HAVE_PERF_TRAMPOLINE"):
        pytest.skip("this interpreter has no -X perf")
    target = scene("deep", 2, python=(PYTHON, "-X", "perf"))
    try:
        thread, whole = at_rest(target)["deep"], at_rest(target, "--native")["deep"]
    finally:
        os.unlink(f"/tmp/perf-{target.pid}.map")
    assert [frame["function"] for frame in reversed(thread["frames"])][:len(functions(thread))] == functions(thread)
    assert any(frame["function"].startswith("py::descend") for frame in whole["frames"])


def test_each_of_many_threads_has_its_name(scene):
    """So many that the registry's table has collisions, deleted entries, and indexes of two bytes."""
    assert {f"kept {number}" for number in range(0, 400, 2)} <= at_rest(scene("many_threads", 400)).keys()


def test_threads_that_come_and_go(scene):
    stacks = sample(scene("short_threads"), "--by-thread", first_ms=300, rate=500, until=meeting(shown("spin"), 50))
    assert "short" in {stack[0] for stack in stacks if shown("spin") in stack}
    assert not any(TRUNCATED in stack for stack in stacks if shown("spin") in stack)


def test_a_native_thread_that_calls_python(scene):
    target = scene("foreign_threads", build("python/caller.c", "-shared", "-fPIC"))
    stacks = sample(target, rate=500, until=meeting(shown("spin"), 50))
    assert {chain[-2] for chain in chains(stacks, "call_for_ever", shown("spin"))} == {
        shown("foreign_threads.<locals>.<lambda>")}
    assert all("call_for_ever" in stack for stack in stacks if shown("spin") in stack)


def test_a_subinterpreters_frames_follow_its_callers(scene):
    thread = at_rest(scene("subinterpreter"))["guest"]
    assert not thread["truncated"]
    assert [name for _, _, name in lines(thread)][:4] == ["inside", "<module>", "enter", "run"]


def test_a_forked_child(scene):
    target = scene("forked")
    threads = at_rest(target, "--children").values()
    in_child = [lines(thread) for thread in threads if thread["pid"] == int(target.said)]
    assert [stack[1][2] for stack in in_child if stack[1][2] == "run"] == ["run"]
    child = Dump(int(target.said)).threads[int(target.said)]
    assert [name for _, _, name in lines(child)][:3] == ["wait", "in_child", "fork"]


def test_a_launched_script_that_calls_exec(tmp_path):
    second = "import os\ndef second(): os.read(0, 1)\nsecond()"
    first = second.replace("second", "first") + f"\nos.execv({PYTHON!r}, [{PYTHON!r}, '-c', {second!r}])"
    recording = tmp_path / "run.stakeout"
    with Run("-r", 200, "-o", recording, "--", PYTHON, "-c", first, stdin=subprocess.PIPE) as run:
        for name in ("first", "second"):
            await_recorded(recording, meeting(f"{name} (<string>)", more_than=50))
            os.write(run.process.stdin.fileno(), b"\n")
        run.finish()
    stacks = folded("report", recording)
    assert {stack[:3] for stack in stacks if "posix.read" in stack} == {
        ("<module> (<string>)", f"{name} (<string>)", "posix.read") for name in ("first", "second")}
    assert whole_share(stacks) > 0.9


def test_in_another_pid_namespace(root, scene):
    target = scene("deep", 2, python=("unshare", "--pid", "--fork", "--mount-proc", PYTHON))
    assert before_acquire(at_rest(target, "--children")["deep"])[-2:] == [shown("descend"), shown("wait")]


def test_after_the_interpreters_file_was_replaced(scene, user):
    program = user.share(os.path.realpath(PYTHON))
    prefix = ["env", f"PYTHONHOME={config('prefix')}", f"LD_LIBRARY_PATH={config('LIBDIR')}"]
    target = scene("deep", 2, python=(*prefix, program))
    program.unlink()
    shutil.copy("/bin/true", program)
    assert before_acquire(at_rest(target)["deep"])[-2:] == [shown("descend"), shown("wait")]


def test_an_ordinary_user_after_an_upgrade(start, user):
    """Only root may open the deleted file, so it is rebuilt from memory."""
    program = user.share(os.path.realpath("/usr/bin/python3"))
    code = "import time\ndef nap(): print('ready', flush=True); time.sleep(1000)\nnap()"
    target = start(program, "-c", code, **user.options)
    program.unlink()
    target.wait_until_blocked()
    thread = Dump(target.pid, program=user.stakeout, **user.options).threads[target.pid]
    assert functions(thread)[:2] == ["<module> (<string>)", "nap (<string>)"]


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_embedded(start, linking, tmp_path):
    archive = Path(config("LIBPL"), config("LIBRARY"))
    if linking == "static" and "STAKEOUT_PYTHON" in os.environ:
        pytest.skip("only Debian's Python has a static library")
    folder = config("LIBDIR")
    libraries = {"shared": [f"-L{folder}", f"-Wl,-rpath,{folder}", f"-lpython{config('LDVERSION')}"],
                 "static": ["-no-pie", archive, "-lexpat", "-lz", "-lm"]}[linking]
    # A name that begins like the interpreter's, as that of uWSGI's plugin does.
    host = shutil.copy(build("python/host.c", f"-I{config('INCLUDEPY')}", *libraries), tmp_path / "python3_host")
    code = "import time\ndef plugin(): print('ready', flush=True); time.sleep(1000)\nplugin()"
    target = start(host, code, env={"PYTHONHOME": config("prefix")})
    target.wait_until_blocked()
    names = [frame["function"] for frame in reversed(Dump(target.pid).threads[target.pid]["frames"])]
    assert names[names.index("main"):][:5] == [
        "main", "run_plugin", "<module> (<string>)", "plugin (<string>)", "time.sleep"]


def test_without_stops_the_missing_frames_are_announced(root, scene):
    target = scene("busy")
    for duration in growing_durations(300, "the thread is met running"):
        result = stakeout("-p", target.pid, "-d", duration, "--no-stop", "-f", "folded")
        assert "scenes.py" not in result.stdout
        if "Py_BytesMain" in result.stdout:
            break
    assert "running threads' Python frames are missing" in result.stderr


def test_a_thread_that_lives_in_transfers_is_not_cut_for_its_frames(perf_events, scene):
    target = scene("writes")
    for _ in range(3):
        sample(target, until=meeting(shown("writes")))
    assert figures(target.finish()) == {"short": 0}


def test_an_event_loop_has_its_frames_while_it_runs(scene):
    stacks = sample(scene("serves"), "--metric", "cpu", until=meeting(shown("spin"), 10))
    assert chains(stacks, shown("serves"), shown("spin")) == {(shown("serves"), shown("spin"))}


def test_freeze(scene):
    stacks = sample(scene("busy", 1), "--freeze", until=meeting(shown("spin"), 10))
    assert chains(stacks, shown("busy"), shown("spin")) == {
        (shown("busy"), shown("descend"), shown("descend"), shown("spin"))}


def test_garbage_gives_a_marked_stack(scene):
    target = scene("addresses")
    places, rng, marked = json.loads(target.said)[0], random.Random(16), 0
    victim = at_rest(target)["victim"]
    true = [name for _, _, name in lines(victim)]
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        for _ in range(int(os.environ.get("STAKEOUT_GARBAGE_ROUNDS", 20))):
            saved = []
            for _ in range(6):
                address = rng.choice(places)
                saved.append((address, os.pread(memory.fileno(), 8, address)))
                value = rng.choice([rng.getrandbits(64), rng.getrandbits(47) & ~7, 0, 2**64 - 1, address & ~15])
                os.pwrite(memory.fileno(), struct.pack("Q", value), address)
            thread = Dump(target.pid).threads[victim["tid"]]
            for address, word in reversed(saved):
                os.pwrite(memory.fileno(), word, address)
            names = [name for _, _, name in lines(thread)]
            marked += thread["truncated"]
            assert set(names) <= set(true) and (thread["truncated"] or names == true), saved
    assert marked > 0


def test_a_pointer_to_an_untouched_page_is_not_followed(scene):
    target = scene("addresses")
    _, page, state = json.loads(target.said)
    victim = at_rest(target)["victim"]
    with open(f"/proc/{target.pid}/mem", "r+b") as memory, open(f"/proc/{target.pid}/pagemap", "rb") as pagemap:
        # Every version has its pointer to the frames among these.
        os.pwrite(memory.fileno(), struct.pack("Q", page) * 7, state + 24)
        assert Dump(target.pid).threads[victim["tid"]]["truncated"]
        assert struct.unpack("Q", os.pread(pagemap.fileno(), 8, page // 4096 * 8))[0] >> 63 == 0


def test_a_thread_that_wakes_often_is_not_moved_to_a_perf_event(scene):
    result = stakeout("-p", scene("often_woken").pid, "-d", "700ms", "-r", 500, "-f", "folded")
    assert shown("often_woken") in result.stdout and "Python frames are missing" not in result.stderr


def test_times_by_function(scene):
    target = scene("busy")
    rows = wait_until(lambda: rows_by_name(as_json("-p", target.pid, "-d", "200ms")).get(shown("spin")), "a sample")
    assert rows["module"] == "scenes.py"
