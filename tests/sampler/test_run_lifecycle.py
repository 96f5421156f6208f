"""Which processes and threads a run covers, and how it ends."""

import json
import os
import re
import resource
import select
import signal
import subprocess
import time

import pytest
from tests.support.hangs import family
from tests.support.harness import (
    as_json, build, figures, folded, growing_durations, parse_folded, rows_by_name, stakeout, wait_until,
)
from tests.support.repairs import stopping
from tests.support.sampling import (
    Run, assert_released, await_work, cpu_seconds, in_mode, report_from, samples_in, switches, threads_of,
)


@pytest.fixture(scope="module")
def awkward():
    return build("awkward.c")


def rows(report):
    return report["views"][0]["rows"]


def test_threads_born_and_ended_during_the_run(start, awkward):
    target = start(awkward, "relay", 6)
    with Run("-p", target.pid, "-r", 1000, "-f", "json", "--view", "threads") as run:
        run.wait_for_ticks()
        os.kill(target.pid, signal.SIGUSR1)
        report = run.report()
    legs = {row["name"]: row for row in rows(report) if row["name"].startswith("leg-")}
    assert sorted(legs) == [f"leg-{number}" for number in range(6)]
    assert all(row["cpu_s"] < 0.03 < row["wall_s"] for row in legs.values()), legs
    # They follow one another, so a thread that was counted beyond its end would show.
    assert sum(row["wall_s"] for row in legs.values()) <= report["run"]["duration_s"] + 6 * 0.01


def test_cpu_time_of_threads_too_brief_to_sample_is_kept(awkward):
    with Run("-r", 20, "-f", "json", "--", awkward, "thread_storm", stdin=subprocess.PIPE) as run:
        # Enough work that the CPU time before the first sample, and after the last, is within the margin.
        command = wait_until(lambda: run.command_pid, "the command starts")
        wait_until(lambda: cpu_seconds(command) > 1.5, "the command has worked", timeout=60)
        report = run.report()
    truth = next(figures(line) for line in run.stderr.splitlines() if line.startswith("rounds="))
    assert report["total"]["cpu_s"] == pytest.approx(truth["cpu_s"], rel=0.05, abs=0.005)


@pytest.mark.parametrize("spelling", [["{},{}"], ["{} {}"], ["{}", "{1}"], ["{0}", "-p", "{1}", "-p", "{0}"]], ids=str)
def test_several_processes(start, awkward, spelling):
    pids = [start(awkward, "quiet").pid for _ in range(2)]
    report = as_json("-p", *(word.format(*pids) for word in spelling), "-d", "100ms", "--view", "processes")
    assert sorted(row["pid"] for row in rows(report)) == sorted(pids)


def test_a_thread_s_id_names_its_process(start, awkward):
    target = start(awkward, "idle", 3)
    report = as_json("-p", target.tids[-1], "-d", "100ms", "--view", "threads")
    assert sorted(row["tid"] for row in rows(report)) == target.tids


def test_run_goes_on_until_the_last_target_ends(start, awkward):
    first, second = start(awkward, "quiet"), start(awkward, "quiet")
    with Run("-p", f"{first.pid},{second.pid}", "-r", 1000, "-f", "json", "--view", "processes") as run:
        for target in (first, second):
            run.wait_for_ticks(100)
            target.finish()
        wall_s = {row["pid"]: row["wall_s"] for row in rows(run.report())}
    assert 0 < wall_s[first.pid] < wall_s[second.pid]


def test_children_present_and_future(start, awkward):
    present, future = (f"{build('mix.c')} 60 {shape} >/dev/null &" for shape in ("bursts", "lockstep"))
    shell = start("sh", "-c", f"{present} echo ready; read go; sh -c '{future} wait'; wait")

    def both_programs():
        pids = [pid for pid, status in family(shell.pid).items() if status["Name"] == "mix"]
        return len(pids) == 2 and pids

    with Run("-p", shell.pid, "--children", "-r", 500, "-f", "folded") as run:
        run.wait_for_ticks()
        shell.process.stdin.write(b"\n")
        for pid in wait_until(both_programs, "the second starts"):
            wait_until(lambda: run.has_open(f"/proc/{pid}/"), "it is found")
            await_work(pid, 0.05)
        run.process.terminate()
        stacks = run.stacks()
    assert samples_in(stacks, "bursts") and samples_in(stacks, "lockstep")


def test_busy_children_that_were_left_out_are_named(start):
    shell = start("sh", "-c", f"{build('mix.c')} 60 lockstep; true")
    result = stakeout("-p", shell.pid, "-d", "400ms", "-f", "folded")
    assert not samples_in(parse_folded(result.stdout), "lockstep")
    assert "mix" in result.stderr and "--children" in result.stderr


def test_launched_command_includes_its_children_and_orphans():
    mix = build("mix.c")
    for seconds in growing_durations(200, "the orphan and the child are met"):
        script = f"({mix} {seconds} bursts &) | cat; {mix} {seconds} lockstep; true"
        stacks = parse_folded(stakeout("-r", 500, "-f", "folded", "--", "sh", "-c", script).stdout)
        if samples_in(stacks, "bursts") and samples_in(stacks, "lockstep"):
            break


@pytest.mark.parametrize("script, statuses", [
    ("exit 0", [0]), ("sleep 0.05; exit 42", [42]), ("kill -KILL $$", [-9, 128 + 9]), ("kill -TERM $$", [-15, 128 + 15])
])
def test_exit_status_is_the_command_s(script, statuses):
    assert stakeout("--", "sh", "-c", script, status=None).returncode in statuses


def test_command_that_cannot_start_is_named():
    result = stakeout("--", "/no/such/program", status=None)
    assert result.returncode != 0 and "/no/such/program" in result.stderr and "No such file" in result.stderr


@pytest.mark.parametrize("arguments, on_stdout", [
    ([], True), (["-f", "folded"], False), (["-f", "json"], False), (["-o", "out.json"], True)
], ids=str)
def test_command_s_output_never_mixes_with_a_format(tmp_path, arguments, on_stdout):
    result = stakeout(*arguments, "--", "tr", "a-z", "A-Z", stdin=None, input="spoken\n", cwd=tmp_path)
    assert ("SPOKEN" in result.stdout, "SPOKEN" in result.stderr) == (on_stdout, not on_stdout)


def test_command_inherits_what_it_would_without_us():
    script = "grep -E '^(SigBlk|SigIgn|Cpus_allowed|NoNewPrivs|Umask):' /proc/self/status; ls /proc/self/fd; ulimit -Sn"
    script += "; nice; cut -d' ' -f41 /proc/self/stat; cat /proc/self/timerslack_ns"

    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    alone = subprocess.check_output(["sh", "-c", script], text=True, preexec_fn=lower_limit)
    assert stakeout("-o", os.devnull, "-f", "folded", "--", "sh", "-c", script, preexec_fn=lower_limit).stdout == alone


def test_duration_ends_the_sampling_and_not_the_command():
    result = stakeout("-d", "100ms", "-f", "json", "--", "sh", "-c", "sleep 0.4; echo survived; exit 3", status=3)
    assert "survived" in result.stderr
    assert json.loads(result.stdout)["run"]["duration_s"] == pytest.approx(0.1, abs=0.1)


def test_ctrl_c_reaches_a_launched_command_and_gives_the_result(awkward):
    with Run("-r", 1000, "-f", "folded", "--", awkward, "quiet", stdin=subprocess.PIPE) as run:
        run.wait_for_ticks(100)
        assert run.process.stderr.readline() == "ready\n"
        await_work(run.command_pid, 0.05)
        os.killpg(run.pid, signal.SIGINT)
        assert samples_in(run.stacks(status=None), "bystander")
    assert run.process.returncode in (-signal.SIGINT, 128 + signal.SIGINT)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_signal_ends_the_run_early_with_its_result(start, awkward, number):
    target = start(awkward, "quiet")
    with Run("-p", target.pid, "-r", 1000, "-d", "1h", "-f", "folded") as run:
        run.wait_for_ticks()
        os.killpg(run.pid, number)
        assert samples_in(run.stacks(), "bystander")
    assert_released(target)


@pytest.mark.parametrize("mode", ["best", "freeze"])
def test_target_s_exit_ends_the_run_and_its_status_reaches_its_parent(start, mode):
    target = start("sh", "-c", "trap 'exit 42' USR1; echo ready; while :; do :; done")
    with Run("-p", target.pid, "-r", 5000, "-d", "1h", "-f", "json", command=stopping(*in_mode(mode))) as run:
        run.wait_for_ticks()
        os.kill(target.pid, signal.SIGUSR1)
        assert run.report()["run"]["stops"] > 0
    assert target.process.wait(timeout=2) == 42


def test_progress_shows_on_a_terminal_only(start, awkward):
    target = start(awkward, "idle", 2)
    screen, terminal = os.openpty()
    with Run("-p", target.pid, "-f", "folded", stderr=terminal) as run, open(screen, "rb", buffering=0) as shown:
        os.close(terminal)
        assert select.select([shown], [], [], 20)[0]
        assert re.match(rb"\rsampling [0-9.]+s: ", shown.read(200))
        run.wait_for_ticks(5)
        run.process.send_signal(signal.SIGINT)
        assert samples_in(run.stacks(), "idle_worker")
    assert "sampling" not in stakeout("-p", target.pid, "-d", "250ms").stderr


def switches_of_blocked_threads(target, count):
    """Once `count` threads have come to rest: how often each has left a CPU."""
    def at_rest():
        before = {tid: switches(status) for tid, status in threads_of(target.pid).items()}
        time.sleep(0.02)
        still = {tid: switches(status) for tid, status in threads_of(target.pid).items()
                 if status["State"][0] == "S" and before.get(tid) == switches(status)}
        return len(still) >= count and still

    return wait_until(at_rest, "the threads are blocked")


@pytest.mark.parametrize("flags", [[], ["-O0"], ["-fno-omit-frame-pointer"]], ids=["O2", "O0", "frame-pointers"])
@pytest.mark.parametrize("mode", ["best", "freeze"])
def test_blocked_threads_are_never_woken(start, mode, flags):
    target = start(build("awkward.c", *flags), "fragile_waits")
    before = switches_of_blocked_threads(target, 5)
    stacks = folded(*in_mode(mode)[1:], "-p", target.pid, "-r", 1000, "-d", "150ms")
    assert {tid: switches(threads_of(target.pid)[tid]) for tid in before} == before
    for wait in ("in_timed_epoll", "in_half_a_write", "in_lingering_close"):
        assert samples_in(stacks, wait) == pytest.approx(150, abs=2)
    assert not samples_in(stacks, "[truncated]")


@pytest.mark.alone
def test_ten_thousand_threads_under_1024_descriptors(start, awkward):
    target = start(awkward, "idle", 10000)
    before = switches_of_blocked_threads(target, 10002)
    limited = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *in_mode("best")]
    report = report_from(limited, "-p", target.pid, "-d", "1s")
    functions = rows_by_name(report)
    assert functions["idle_worker"]["wall_incl_s"] == pytest.approx(10000 * report["run"]["duration_s"], rel=0.01)
    assert functions["bystander"]["cpu_incl_s"] > 0
    after = threads_of(target.pid)
    assert {tid: switches(after[tid]) for tid in before} == before
