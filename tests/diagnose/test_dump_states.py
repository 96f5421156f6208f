"""`stakeout dump` on threads that spin or stand still, its outputs, and what profiles know of waits."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from tests.support.hangs import Dump, assert_kernel_stack_has, dump_text, line_of, locks, processes, settle
from tests.support.harness import as_json, growing_durations, stakeout, wait_until
from tests.support.on_terminal import on_terminal
from tests.support.sampling import Run


@pytest.mark.alone
def test_spin_is_placed_at_its_line(start):
    target = start(locks(), "spin")
    dump = Dump(target.pid)
    line = line_of("locks.c", "spin")
    assert dump.verdict == f"Spin: thread {target.pid} (locks) spins in await_flag at locks.c:{line}"
    assert dump.threads[target.pid]["state"] == "running"


@pytest.mark.alone
def test_spin_lock_is_told_from_other_loops(start):
    assert "(counter) spins on a spin lock in count at" in Dump(start(locks(), "spin-lock").pid).verdict


@pytest.mark.alone
def test_queue_behind_a_spinner(start):
    target = start(locks(), "spin", "clients")
    settle(target, running=1)
    assert Dump(target.pid).verdict == f"Queue: 3 threads wait behind thread {target.pid} (locks), which spins"


@pytest.mark.alone
def test_varied_work_is_no_spin(start):
    assert Dump(start(locks(), "work").pid).kinds == ["busy", "seen"]


def test_d_state(start):
    target = start(processes(), "vfork")
    wait_until(lambda: target.state == "D", "vfork waits")
    dump = Dump(target.pid)
    thread = dump.threads[target.pid]
    assert dump.kinds[0] == "disk" and thread["state"] == "disk"
    assert_kernel_stack_has(thread, "")
    assert "vfork_parent" in [frame["function"] for frame in thread["frames"]]


def stop(target):
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: target.state == "T", "it stops")
    settle(target)


def test_stopped_process_stays_stopped(start):
    target = start(locks(), "semaphore")
    stop(target)
    assert dump_text(target.pid).splitlines()[:2] == [
        f"Stopped: process {target.pid} (locks) was stopped by a signal, as by Ctrl-Z or SIGSTOP",
        f"  `kill -CONT {target.pid}` lets it go on",
    ]
    wait_until(lambda: target.state == "T", "it is still stopped")


WAITS_FOR_A_STOPPED_GRANDCHILD = """
import os, signal, sys, threading
if os.fork() == 0:
    if (grandchild := os.fork()) == 0:
        os.kill(os.getpid(), signal.SIGSTOP)
    os.waitpid(grandchild, os.WUNTRACED)
    for _ in range(int(sys.argv[1])):
        threading.Thread(target=signal.pause).start()
    print("ready", os.getpid(), sep="\\n", flush=True)
os.wait()
"""


@pytest.mark.parametrize("other_threads, verdict", [(0, "stopped"), (1, "seen")])
def test_a_distant_stopped_process_is_blamed_only_if_nothing_else_could_end_the_wait(start, other_threads, verdict):
    target = start(sys.executable, "-c", WAITS_FOR_A_STOPPED_GRANDCHILD, other_threads)
    child = target.read_line()
    for pid in target.pid, child:
        wait_until(lambda pid=pid: Path(f"/proc/{pid}/syscall").read_text().startswith("61 "), "it is in wait4")
    assert [finding["kind"] for finding in Dump(target.pid).findings] == [verdict]


@pytest.mark.parametrize("scene, name, kind", [("deadlock timed", "auditor", "mutex"), ("queue", "locks", "sleep")])
def test_timed_wait_is_recognised_after_a_restart(start, scene, name, kind):
    target = start(locks(), *scene.split())
    tid = settle(target)[name]
    stop(target)
    os.kill(target.pid, signal.SIGCONT)
    wait_until(lambda: Path(f"/proc/{tid}/syscall").read_text().startswith("219 "), "restart_syscall waits")
    assert Dump(target.pid).wait(tid)["kind"] == kind


@contextmanager
def frozen(target, hierarchy, control, freeze, thaw):
    group = Path(hierarchy) / f"stakeout-test-{target.pid}"
    try:
        group.mkdir()
    except OSError:
        pytest.skip(f"cannot make a cgroup in {hierarchy}")
    try:
        (group / "cgroup.procs").write_text(str(target.pid))
        (group / control).write_text(freeze)
        yield group
    finally:
        (group / control).write_text(thaw)
        target.kill()
        group.rmdir()


@pytest.mark.parametrize("filesystem, option", [("cgroup2", "rw"), ("cgroup", "freezer")])
def test_frozen_cgroup(start, root, filesystem, option):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    places = [mount[1] for mount in mounts if mount[2] == filesystem and option in mount[3].split(",")]
    if not places:
        pytest.skip(f"no {filesystem} is mounted for freezing")
    is_v2 = filesystem == "cgroup2"
    target = start(locks(), "semaphore")
    controls = ("cgroup.freeze", "1", "0") if is_v2 else ("freezer.state", "FROZEN", "THAWED")
    with frozen(target, places[0], *controls) as group:
        state, sign = ("cgroup.events", "frozen 1") if is_v2 else ("freezer.state", "FROZEN")
        wait_until(lambda: sign in (group / state).read_text(), "it is frozen")
        assert "was frozen with its cgroup" in Dump(target.pid).verdict


def test_a_thousand_threads_are_one_group(start):
    target = start(locks(), "idle", 1001)
    target.wait_until_blocked()
    text = dump_text(target.pid)
    assert text.startswith("No cycle found; 1000 threads wait on one condition variable")
    assert "\n1,000 threads: " in text and text.count("await_work") == 2


def test_node_has_locks_that_cannot_be_checked_and_python_has_not(start):
    node = start("node", "-e", "console.log('ready'); process.stdin.resume()")
    python = start(sys.executable, "-uc", "print('ready'); input()")
    for target, remark in (node, ", but the locks of Node.js cannot be checked"), (python, ""):
        target.wait_until_blocked()
        assert Dump(target.pid).findings[-1]["text"].startswith(f"No cycle found{remark};")


@pytest.mark.parametrize("file, runtime", [
    ("beam.smp", "Erlang"), ("ruby3.1", "Ruby"), ("node_exporter", None), ("node.abi3.so", None)])
def test_runtime_with_hidden_locks_is_known_by_its_file(start, tmp_path, file, runtime):
    target = start(shutil.copy(locks(), tmp_path / file), "idle", 2)
    target.wait_until_blocked()
    remark = f", but the locks of {runtime} cannot be checked" if runtime else ""
    assert Dump(target.pid).findings[-1]["text"].startswith(f"No cycle found{remark};")


def test_json_has_the_documented_shape(start):
    target = start(locks("glibc"), "deadlock")
    tids = settle(target)
    thread = Dump(target.pid).threads[tids["teller"]]
    assert [thread[key] for key in ("pid", "name", "state", "truncated")] == [target.pid, "teller", "blocked", False]
    functions = [frame["function"] for frame in thread["frames"]]
    frame = thread["frames"][functions.index("transfer")]
    assert functions[functions.index("transfer") - 1] == "pthread_mutex_lock"
    assert (frame["module"], Path(frame["file"]).name) == ("locks", "locks.c")
    assert frame["line"] == line_of("locks.c", "transfer")


def test_a_timed_run_on_a_stripped_hang_says_how_to_get_names(start):
    target = start(locks("static-stripped"), "deadlock")
    settle(target)
    assert "locks lacks symbols" in stakeout("-p", target.pid, "-d", "50ms").stderr


def test_paths_lose_their_folders_to_fit_a_terminal(start):
    target = start(locks(), "deep")
    settle(target)
    text = on_terminal(48, "dump", "-p", str(target.pid), NO_COLOR="1")
    frames = [line for line in text.splitlines() if line.startswith("    #") and "descend" in line]
    assert frames and all(len(line) <= 48 and ".../" in line and "/locks.c:" in line for line in frames)
    assert ".../" not in dump_text(target.pid)


def test_recursion_is_folded_and_control_characters_are_escaped(start):
    target = start(locks(), "deep")
    settle(target)
    text = dump_text(target.pid)
    assert "499 more frames, which repeat the last 1" in text and "\x1b" not in text
    thread = Dump(target.pid).threads[target.pid]
    assert thread["name"] == r'\x1b[2J"\xff\x0a'
    assert [frame["function"] for frame in thread["frames"]].count("descend") == 501


def test_outputs_keep_the_dump_and_the_verdict(start, tmp_path):
    target = start(locks(), "deadlock")
    settle(target)
    names = ["hang.txt", "hang.json", "hang.html", "hang.folded", "hang.stakeout"]
    assert dump_text(target.pid, *(word for name in names for word in ("-o", tmp_path / name))) == ""
    headline = (tmp_path / "hang.txt").read_text().splitlines()[0]
    assert headline.startswith("Deadlock: ") and json.loads((tmp_path / "hang.json").read_text())["verdict"] == headline
    assert ";transfer;" in (tmp_path / "hang.folded").read_text() and (tmp_path / "hang.html").stat().st_size
    assert as_json("report", tmp_path / "hang.stakeout")["run"]["verdict"].startswith(headline)


def test_launched_command_is_dumped_after_the_duration_and_waited_for():
    for seconds in growing_durations(100, "the shell has started its child"):
        with Run("-d", seconds, "--", "sh", "-c", "cat; exit 3", verb=["dump"], stdin=subprocess.PIPE) as run:
            # The command ends with its input, and so only after the dump.
            assert select.select([run.process.stderr], [], [], 60)[0]
            assert run.finish(status=3) == "" and "(sh)" in run.stderr
        if "(cat)" in run.stderr:
            break
    assert "-d 5s" in stakeout("dump", "--", "true", status=2).stderr
    assert "ended before" in stakeout("dump", "-d", "5s", "--", "true", status=1).stderr


@pytest.mark.parametrize("scene, verdict", [("deadlock", "Deadlock"), ("abandoned", "Abandoned lock"), ("queue", "")])
def test_timed_run_reports_only_a_proven_hang(start, scene, verdict):
    target = start(locks(), scene)
    settle(target)
    assert (as_json("-p", target.pid, "-d", "50ms")["run"]["verdict"] or "").partition(":")[0] == verdict


@pytest.mark.parametrize("libc", ["bare", "glibc"])
def test_waits_view_ranks_by_kind_and_first_caller_outside_libc(start, libc):
    target = start(locks(libc), "queue")
    settle(target)
    report = as_json("-p", target.pid, "-d", "100ms", "--view", "waits")
    lock, sleep = report["views"][0]["rows"]
    assert [lock[key] for key in ("state", "name", "call", "threads", "line")] == [
        "lock", "deposit", "pthread_mutex_lock", 3, line_of("locks.c", "deposit"),
    ]
    assert (sleep["state"], sleep["name"], sleep["threads"]) == ("sleep", "queue", 1)
    assert lock["wait_s"] == pytest.approx(3 * sleep["wait_s"], rel=0.01)
    assert lock["wait_s"] + sleep["wait_s"] == pytest.approx(report["total"]["wait_s"], abs=1e-5)
