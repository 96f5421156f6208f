"""When `stakeout watch` writes an incident, and what its recording holds."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from tests.support.harness import as_json, folded, stakeout, status_of, wait_until
from tests.support.sampling import Run, assert_released, await_work, samples_in
from tests.support.watching import Watch, dump_in, order, rows_of, service, unique_name


@pytest.fixture
def target(start):
    started = start(service())
    started.wait_until_blocked()
    return started


def test_a_stall_gives_one_file_with_the_time_around_it_and_a_dump(target, tmp_path):
    with Watch(tmp_path / "new" / "folder", "-p", target.pid, "--stall", "500ms") as watch:
        watch.await_target(target)
        began = time.time()
        order(target, "sleep 3000")
        reason, path = watch.next_file()
        assert watch.stop() == []
    assert reason.startswith(f"stall: thread {target.pid} (service) was away from its usual wait for ")
    assert list(watch.folder.iterdir()) == [path]
    assert re.fullmatch(r"service-\d{8}T\d{6}\.\d{3}Z-stall\.stakeout", path.name)

    run, stall = as_json("report", path)["run"], rows_of(path, "stalls")[0]
    assert "slow_disk" in stall["stack"] and stall["duration_s"] > 2.5
    assert run["start_unix_s"] < began and run["duration_s"] > stall["start_s"] + stall["duration_s"] + 0.9
    assert reason in stakeout("report", path).stdout
    dump = stakeout("report", path, "--view", "dump").stdout
    assert re.search(rf"\n\nthread {target.pid} \(service\)\n  waits in a sleep of 3s\n(.+\n)+.* slow_disk ", dump)
    assert dump.count(reason) == 1 and "already over" not in dump
    assert_released(target)


def test_a_running_stall_is_dumped_as_it_runs(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid, "--stall", "1s") as watch:
        watch.await_target(target)
        order(target, "burn 600000", wait=False)
        reason, path = watch.next_file()
        watch.ask()
        assert watch.stop() == []
    assert reason.startswith(f"stall: thread {target.pid} ")
    assert re.search(r"#\d+ +hot_loop ", dump_in(path))


def test_a_stall_is_met_among_a_thousand_idle_threads(target, tmp_path):
    order(target, "crowd 1000")
    with Watch(tmp_path, "-p", target.pid, "--stall", "200ms") as watch:
        # The sampler wakes often while it reads so many stacks, before its first tick. A file shows that it has begun.
        watch.await_message("watching process")
        watch.ask()
        order(target, "sleep 2000")
        reason, path = watch.next_file()
        watch.stop()
    assert reason.startswith(f"stall: thread {target.pid} ") and "slow_disk" in dump_in(path)


def test_stalls_with_calm_between_them_are_incidents_of_their_own(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid, "--stall", "300ms") as watch:
        watch.await_target(target)
        for _ in range(2):
            order(target, "sleep 1500")
            assert watch.next_file()[0].startswith("stall: ")
        assert watch.stop() == []


def test_what_is_shorter_than_the_limits_is_no_trigger(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid, "--stall", "20s", "--cpu", "150") as watch:
        watch.await_target(target)
        for text in ("sleep 300", "burn 1200", "lock 300", "side 300"):
            order(target, text)
        watch.ask()
        assert watch.stop() == []


@pytest.mark.parametrize("thread, text, words", [
    ("side", "side", "was away"), ("locker", "lock", "waited for one lock")])
def test_thread_narrows_the_trigger_and_not_the_recording(target, tmp_path, thread, text, words):
    with Watch(tmp_path, "-p", target.pid, "--stall", "300ms", "--thread", thread) as watch:
        watch.await_target(target)
        order(target, "sleep 1000")
        order(target, f"{text} 2000")
        reason, path = watch.next_file()
        assert watch.stop() == []
    assert f"({thread}) {words}" in reason
    assert target.pid in [row["tid"] for row in rows_of(path, "threads")]
    assert thread != "locker" or f"mutex first_lock, held by {target.pid}" in dump_in(path)


def test_cpu_use_that_goes_on_is_one_incident(target, tmp_path):
    order(target, "burn 600000", wait=False)
    await_work(target.pid, 0.02)
    with Watch(tmp_path, "-p", target.pid, "--cpu", "1%") as watch:
        reason, path = watch.next_file()
        watch.ask()
        assert watch.stop() == []
    assert re.fullmatch(r"cpu: \d+% of a core for a second", reason) and path.name.endswith("-cpu.stakeout")
    assert "hot_loop" in dump_in(path)


@pytest.mark.parametrize("options", [[], ["--stall", "200ms"], ["--stall", "3s"]])
def test_a_deadlock_is_one_incident(target, tmp_path, options):
    with Watch(tmp_path, "-p", target.pid, *options) as watch:
        watch.await_target(target)
        order(target, "deadlock")
        reason, path = watch.next_file()
        watch.ask()
        assert watch.stop() == []
    assert f"hang: Deadlock: 2 threads of process {target.pid} " in reason
    assert "Deadlock" in stakeout("report", path).stdout and "[deadlocked]" in dump_in(path)


def test_a_second_hang_is_told_of_beside_the_first(start, target, tmp_path):
    other = start(service())
    with Watch(tmp_path, "-p", target.pid, other.pid) as watch:
        watch.await_target(other)
        for hung in (target, other):
            order(hung, "deadlock")
            assert watch.next_file()[0].startswith(f"hang: Deadlock: 2 threads of process {hung.pid} ")
        target.kill()
        assert watch.next_file()[0] == f"end: process {target.pid} (service) ended"
        assert watch.stop() == []


def test_the_targets_end_keeps_its_last_moments(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid) as watch:
        watch.await_target(target)
        order(target, "sleep 1000")
        target.kill()
        [(reason, path)] = watch.rest()
    assert reason == f"end: process {target.pid} (service) ended"
    assert samples_in(folded("report", path), "slow_disk") > 0
    assert "There is no dump here" in stakeout("report", path, "--view", "dump").stdout


def test_a_launched_command_gives_its_status(tmp_path):
    with Run("-o", tmp_path, "--", "sh", "-c", "read end; exit 7", verb=["watch"], stdin=subprocess.PIPE) as watch:
        assert "watching process" in watch.process.stderr.readline()
        lines = watch.finish(status=7)
    assert re.fullmatch(r"\S+ \S+  end: process \d+ \(sh\) ended  \S+-end\.stakeout\n", lines)


def blocked_call(pid):
    number = Path(f"/proc/{pid}/syscall").read_text().split()[0]
    return number if number.isdigit() else None


@pytest.mark.parametrize("stalls_first", [False, True])
def test_a_launched_command_that_dies_has_its_signal_and_last_stacks(tmp_path, stalls_first):
    os.mkfifo(tmp_path / "orders")
    line = f"exec {service()} <>orders >/dev/null"
    options = ["--keep", "100ms", *(["--stall", "200ms"] if stalls_first else [])]
    with Watch(tmp_path / "out", *options, "--", "sh", "-c", line, cwd=tmp_path) as watch:
        pid = wait_until(lambda: watch.command_pid, "the command starts")
        wait_until(lambda: status_of(pid)["Threads"] == "2", "it has started its thread")
        idle_call = wait_until(lambda: blocked_call(pid), "it waits for an order")
        watch.wait_for_ticks(25)
        (tmp_path / "orders").write_text("sleep 600000\n")
        wait_until(lambda: blocked_call(pid) not in (None, idle_call), "it sleeps")
        watch.wait_for_ticks(25)
        os.kill(pid, signal.SIGKILL)
        reason, path = watch.rest(status=128 + signal.SIGKILL)[-1]
    death = f"the command (pid {pid}) died of SIGKILL (Killed)"
    assert reason.endswith(f"end: {death}") and f"Signal: {death}" in stakeout("report", path).stdout
    earlier, last = dump_in(path).split("Signal: ")
    assert re.search(r"#\d+ +slow_disk ", last) and "(side)" in last
    assert ("slow_disk" in earlier) == reason.startswith("stall: ")


def test_a_file_holds_only_what_is_to_be_kept(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid, "--keep", "1s") as watch:
        watch.await_target(target)
        order(target, "burn 500")
        order(target, "side 4000")
        order(target, "sleep 600000", wait=False)
        asked = time.time()
        path = watch.ask()
        assert watch.stop() == []
    report, stacks = as_json("report", path, "--view", "threads"), folded("report", path)
    assert asked - 3 < report["run"]["start_unix_s"] < asked and report["run"]["duration_s"] >= 2
    assert samples_in(stacks, "hot_loop") == 0 and samples_in(stacks, "slow_disk") > 0
    assert report["run"]["stops"] <= 2 and report["total"]["cpu_s"] < 0.02
    for row in report["views"][0]["rows"]:
        assert row["wall_s"] == pytest.approx(report["run"]["duration_s"], abs=0.3)
        assert row["involuntary_switches"] + row["voluntary_switches"] <= 8


def test_a_signal_just_before_the_end_is_not_lost(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid) as watch:
        watch.await_target(target)
        os.kill(watch.pid, signal.SIGUSR1)
        [(reason, path)] = watch.stop()
    assert reason.startswith("signal: ") and rows_of(path, "threads")


def test_a_service_is_followed_across_restarts(start, tmp_path):
    name = unique_name()
    with Watch(tmp_path / "out", "--name", name) as watch:
        watch.await_message("waiting for one")
        pids = []
        for _ in range(2):
            target = start(service(tmp_path, name))
            pids.append(target.pid)
            watch.await_target(target)
            order(target, "deadlock")
            assert watch.next_file()[0].startswith(f"hang: Deadlock: 2 threads of process {target.pid} ")
            target.kill()
            reason, path = watch.next_file()
            assert reason == f"end: process {target.pid} ({name}) ended"
        assert watch.stop() == []
    assert path.name.startswith(name) and sorted(row["pid"] for row in rows_of(path, "processes")) == sorted(pids)


def test_a_workers_end_is_no_trigger(start, tmp_path):
    name = unique_name()
    target = start(service(tmp_path, name))
    with Watch(tmp_path / "out", "--name", name) as watch:
        watch.await_target(target)
        order(target, "worker", wait=False)
        assert target.read_line() == "forked"
        wait_until(lambda: len(rows_of(watch.ask(), "processes")) == 2, "the worker is sampled", timeout=60)
        order(target, "")
        watch.ask()
        assert watch.stop() == []


@pytest.mark.parametrize("is_older_than_run", [True, False])
def test_a_process_that_takes_the_name_late_brings_none_of_its_past(start, tmp_path, is_older_than_run):
    name = unique_name()
    older = is_older_than_run and start(service(), "room" * 10)
    with Watch(tmp_path, "--name", name) as watch:
        watch.wait_for_ticks(5)
        target = older or start(service(), "room" * 10)
        order(target, "burn 1000")
        order(target, f"title {name}: idle")
        watch.await_target(target)
        assert as_json("report", watch.ask())["total"]["cpu_s"] < 0.01


def test_a_followed_process_that_may_not_be_attached_to_is_told_of(root, user, start, tmp_path):
    name = unique_name()
    with Watch(user.folder, "--name", name, command=[user.stakeout], **user.options) as watch:
        watch.await_message("waiting for one")
        target = start(service(tmp_path, name))
        watch.await_message(f"cannot attach to {target.pid}: it belongs to user root")
        assert watch.stop() == []
