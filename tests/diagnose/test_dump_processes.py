"""`stakeout dump` on descriptors, and on hangs across processes."""

import os
import re
import socket

import pytest
from tests.support.hangs import Dump, dump_text, family, line_of, processes, settle


def child_of(target):
    settle(target)
    (child,) = {int(status["Tgid"]) for status in family(target.pid).values()} - {target.pid}
    return child


@pytest.mark.parametrize("waits_for", ["child", "any"])
def test_parent_that_waits_for_a_child_that_fills_its_unread_pipe(start, waits_for):
    target = start(processes(), "unread-pipe", waits_for)
    child = child_of(target)
    assert dump_text(target.pid, "--children").split("\n\n")[0].splitlines() == [
        "Deadlock: 2 processes wait for each other",
        f"  thread {target.pid} (processes) waits for child {child} (child)",
        f"    in reap at processes.c:{line_of('processes.c', 'reap')}",
        f"  thread {child} (child) waits in write on fd 4 (pipe), other end in {target.pid} (processes)",
        f"    in produce at processes.c:{line_of('processes.c', 'produce')}",
    ]


def test_cycle_is_found_from_either_process_alone(start):
    target = start(processes(), "unread-pipe")
    child = child_of(target)
    for pid, other in [(target.pid, child), (child, target.pid)]:
        dump = Dump(pid)
        assert dump.deadlocks == [sorted([pid, other])] and list(dump.threads) == [pid]
        assert [thread["tid"] for thread in dump.json["outside_threads"]] == [other]


def test_cycle_as_an_ordinary_user(start, user):
    target = start(user.share(processes()), "unread-pipe", **user.options)
    child = child_of(target)
    assert Dump(child, program=user.stakeout, **user.options).deadlocks == [sorted([target.pid, child])]


@pytest.mark.parametrize("scene", ["unread-pipe", "both-read"])
def test_cycle_in_pid_and_network_namespaces(start, root, scene):
    tids = settle(start("unshare", "--pid", "--net", "--fork", processes(), scene))
    assert Dump(tids["processes"]).deadlocks == [sorted([tids["processes"], tids["child"]])]


def test_cycle_that_another_thread_could_break_is_no_deadlock(start):
    target = start(processes(), "unread-pipe", "helper")
    child = child_of(target)
    dump = Dump(target.pid)
    assert dump.deadlocks == [] and dump.kinds == ["possible_cycle"]
    assert dump.findings[0]["tids"] == [target.pid, child]


@pytest.mark.parametrize("kind", ["unix", "tcp"])
def test_both_ends_of_a_socket_read(start, kind):
    target = start(processes(), "both-read", kind)
    child = child_of(target)
    dump = Dump(target.pid)
    assert dump.deadlocks == [sorted([target.pid, child])] and dump.wait(target.pid)["peer_pids"] == [child]


def test_processes_that_answer_each_other_are_no_deadlock(start):
    target = start(processes(), "ping-pong")
    for _ in range(20):
        dump = Dump(target.pid, "--children")
        assert not {"deadlock", "possible_cycle"} & set(dump.kinds), dump.findings


@pytest.mark.parametrize("handler, deadlocked", [("", True), ("handler", False)])
def test_reading_ones_own_pipe_hangs_unless_a_signal_handler_could_write(start, handler, deadlocked):
    target = start(processes(), "own-pipe", handler)
    settle(target)
    dump = Dump(target.pid)
    assert dump.wait(target.pid)["text"] == "read on fd 3 (pipe), other end in the same process"
    assert bool(dump.deadlocks) == deadlocked


@pytest.mark.parametrize("kind", ["flock", "posix", "ofd"])
def test_cycle_through_a_file_lock(start, tmp_path, kind):
    target = start(processes(), "file-lock", kind, cwd=tmp_path)
    child = child_of(target)
    dump = Dump(child)
    assert dump.deadlocks == [sorted([target.pid, child])]
    assert dump.wait(child)["text"] == f"the lock on fd 3 ({tmp_path}/ledger), held by process {target.pid} (processes)"


def test_file_lock_is_held_by_the_child_that_inherited_it(start, tmp_path):
    target = start(processes(), "inherited-lock", "flock", cwd=tmp_path)
    settle(target)
    dump = Dump(target.pid)
    assert dump.kinds[0] == "queue" and dump.wait(target.pid)["text"].endswith(" (heir)")


def test_stuck_read_names_the_address_and_the_server(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        target = start(processes(), "client", port)
        with server.accept()[0]:
            settle(target)
            dump = Dump(target.pid)
    assert dump.verdict.startswith(
        f"No cycle found; thread {target.pid} (processes) waits in read on fd 3 (tcp 127.0.0.1:{port}), "
        f"other end in {os.getpid()} ("
    )
    assert dump.findings[0]["details"][0] == f"in fetch at processes.c:{line_of('processes.c', 'fetch')}"


def test_local_socket_is_named_by_its_servers_path(start, tmp_path):
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as server:
        target = start(processes(), "client", tmp_path / "s")
        with server.accept()[0]:
            settle(target)
            wait = Dump(target.pid).wait(target.pid)
    assert (wait["object"], wait["fd"], wait["peer_pids"]) == (f"unix {tmp_path}/s", 3, [os.getpid()])


def test_each_wait_in_words(start, tmp_path):
    target = start(processes(), "assorted", cwd=tmp_path)
    tids = settle(target)
    dump = Dump(target.pid)
    for name, pattern in {
        "poll": r"poll on fd 3 \(eventfd\)",
        "select": r"p?select6? on fd 3 \(eventfd\)",
        "epoll": r"epoll_wait on fd 3 \(eventfd\)",
        "accept": r"accept on fd 4 \(tcp 127.0.0.1:\d+, listening\)",
        "open": "openat of requests",
        "sleep": "a sleep of 90s",
        "processes": "pause for a signal",
    }.items():
        assert re.fullmatch(pattern, dump.wait(tids[name])["text"])


@pytest.mark.parametrize("lost", ["array", "stack"])
def test_ends_with_what_it_has_when_the_targets_memory_does_not_answer(start, root, lost):
    target = start(processes(), "unreadable", lost)
    poller = settle(target)["poller"]
    target.process.stdin.write(b"\n")
    if target.read_line() != "gone":
        pytest.skip("needs userfaultfd")
    settle(target)
    dump = Dump(target.pid, timeout=15, status=0 if lost == "array" else None)
    assert dump.wait(poller)["text"] == "poll" and dump.wait(target.pid)["kind"] == "signal"
    assert dump.threads[poller]["truncated"] == (lost == "stack")
