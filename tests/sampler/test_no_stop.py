"""--no-stop, and the threads that perf events serve by default."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
from tests.support.harness import (
    SLOWDOWN, STAKEOUT, as_json, build, folded, growing_durations, parse_folded, rows_by_name, stakeout, status_of,
    wait_until,
)
from tests.support.perf_events import sample_work
from tests.support.sampling import (
    Run, await_work, cpu_seconds, refusing, report_from, runs_until, samples_in, switches, threads_of,
)
from tests.support.stacks import TRUNCATED, chains, meeting, sample

pytestmark = pytest.mark.usefixtures("perf_events")


def test_nothing_is_traced_or_woken(start):
    target = start(build("unwind/chain.c"))
    wait_until(lambda: status_of(target.pid)["State"][0] == "S", "the main thread blocks")
    before = switches(status_of(target.pid))
    without_ptrace = refusing("ptrace")
    stacks = folded(*without_ptrace[1:], "--no-stop", "-p", target.pid, "-d", SLOWDOWN / 2, program=without_ptrace[0])
    assert chains(stacks, "outer", "spin") == {("outer", "middle", "inner", "spin")}
    assert chains(stacks, "outer", "block") == {("outer", "middle", "inner", "block")}
    assert switches(status_of(target.pid)) == before


def test_it_works_beside_a_debugger(start):
    target = start(build("unwind/chain.c"))
    start("strace", "-f", "-o", os.devnull, "-p", target.pid, ready=False, stderr=subprocess.DEVNULL)
    wait_until(lambda: target.tracer_pid, "strace has attached")
    assert "--no-stop" in stakeout("-p", target.pid, "-d", "1h", status=1).stderr
    assert sample(target, "--no-stop", until=meeting("spin"))


def test_a_stack_is_whole_up_to_the_kernels_limit_and_marked_beyond(start):
    """Each of these frames takes 16 bytes."""
    fitting = sample(start(build("unwind/chain.c"), "deep", 3900), "--no-stop", until=meeting("spin"))
    assert chains(fitting, "deep", "spin") == {("deep", *["descend"] * 3900, "inner", "spin")}
    deeper = sample(start(build("unwind/chain.c"), "deep", 5000), "--no-stop", until=meeting("spin"))
    assert {stack[:2] for stack in deeper if "spin" in stack} == {(TRUNCATED, "descend")}
    assert chains(deeper, "deep", "block") == {("deep", *["descend"] * 5000, "inner", "block")}


def test_the_copy_grows_when_the_stack_does(start):
    target = start(build("shallow_then_deep.c", "-DFRAME_BYTES=40000"))
    report = report_from([STAKEOUT], "--no-stop", "-p", target.pid, "-r", 1000)
    assert rows_by_name(report)["deep"]["cpu_incl_s"] > 0.4 * report["total"]["cpu_s"]
    assert report["run"]["truncated_cpu_share"] < 0.02


def test_the_program_after_an_exec_is_sampled(start):
    _, text, _ = sample_work(start(build("counted.c"), "exec", 300), "--no-stop", "-r", 500, "-f", "folded")
    assert chains(parse_folded(text), "main", "compute") <= {("main", "work", "phases", "compute")}
    assert samples_in(parse_folded(text), "compute") > 0


def test_the_missed_start_of_a_brief_thread_goes_to_no_function(start):
    for seconds in growing_durations(900, "a thread is met"):
        target = start(build("counted.c"), "halves", round(seconds / 0.006))
        report = json.loads(sample_work(target, "--no-stop", "-r", 500, "-f", "json")[1])
        if late_s := rows_by_name(report).get("late", {}).get("cpu_incl_s"):
            break
    assert late_s < 0.55 * report["total"]["cpu_s"]


def test_children_are_sampled():
    script = f"exec >/dev/null; {build('mix.c')} 0.3 lockstep & {build('mix.c')} 0.3 lockstep; wait"
    stacks = parse_folded(stakeout("--no-stop", "-r", 500, "-f", "folded", "--", "sh", "-c", script).stdout)
    assert samples_in(stacks, "heavy") > samples_in(stacks, "light") > 0


def test_a_dump_finds_a_spin(start):
    dump = as_json("dump", "--no-stop", "-p", start(build("unwind/chain.c")).pid, "-d", SLOWDOWN / 5)
    stacks = [[frame["function"] for frame in thread["frames"]] for thread in dump["threads"]]
    assert sorted(stack[stack.index("inner") - 1] for stack in stacks) == ["block", "spin"]


def test_lost_samples_are_counted_and_the_time_is_right(start):
    target = start(build("mix.c"), 600, "lockstep")
    with Run("--no-stop", "-p", target.pid, "-r", 2000, "-f", "json") as run:
        run.wait_for_ticks()
        began = cpu_seconds(target.pid)
        os.kill(run.sampler_pid, signal.SIGSTOP)
        await_work(target.pid, 0.3)
        os.kill(run.sampler_pid, signal.SIGCONT)
        await_work(target.pid, 0.1)
        run.wait_for_ticks()
        used = cpu_seconds(target.pid) - began
        run.process.terminate()
        rows = rows_by_name(run.report())
    assert re.search(r"\d samples of perf events could not be read in time", run.stderr)
    assert rows["main"]["cpu_incl_s"] >= 0.95 * used


def test_an_ordinary_users_time_in_the_kernel_goes_to_no_function(start, user_with_perf_events):
    user = user_with_perf_events
    target = start(user.share(build("counted.c")), "phases", 500, **user.options)
    run, text, _ = sample_work(target, "--no-stop", "-r", 1000, "-f", "json", command=[user.stakeout], **user.options)
    report = json.loads(text)
    rows, total = rows_by_name(report), report["total"]
    assert rows["[unsampled]"]["cpu_excl_s"] == pytest.approx(total["system_s"], rel=0.1) and total["system_s"] > 0.05
    assert rows["compute"]["cpu_excl_s"] > 0
    assert "time in the kernel is [unsampled]" in run.stderr


@pytest.fixture
def lone_user(root, user_with_perf_events):
    """All of one user's processes share the allowance of locked memory, and other tests run beside this one."""
    user = user_with_perf_events
    user.options["user"] = 100_000 + os.getpid()
    os.chown(user.folder, user.options["user"], -1)
    return user


@pytest.mark.parametrize("limit", ["-l 64", "-n 128"])
def test_idle_threads_leave_events_for_the_one_that_works(start, lone_user, limit):
    user = lone_user
    target = start(user.share(build("counted.c")), "pool", 100, **user.options)
    target.process.stdin.write(b"\n")
    target.read_line()
    limited = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", user.stakeout]
    with Run("-e", "faults:u", "-p", target.pid, "-f", "json", command=limited, **user.options) as run:
        run.wait_for_ticks(3)
        await_work(target.pid, 0.2)
        run.process.terminate()
        report = run.report()
    assert rows_by_name(report)["compute"]["cpu_excl_s"] > 0.8 * report["total"]["cpu_s"]


def test_time_after_the_kernel_took_the_events_goes_to_no_function(start, lone_user):
    """The exec of a file that its user cannot read does that, as a setuid one does."""
    user = lone_user
    program = user.share(build("mix.c"))
    os.chmod(program, 0o711)
    script = f"echo ready; read line; i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; exec {program} 600 lockstep"
    target = start("sh", "-c", script, **user.options)
    with Run("--no-stop", "-p", target.pid, "-f", "json", command=[user.stakeout], **user.options) as run:
        run.wait_for_ticks(3)
        target.process.stdin.write(b"\n")
        wait_until(lambda: status_of(target.pid)["Name"] != "sh", "it has called exec")
        await_work(target.pid, 0.4)
        run.process.terminate()
        report = run.report()
    assert "has gained privileges" in run.stderr
    assert rows_by_name(report)["[unsampled]"]["cpu_excl_s"] > 0.25


def test_python_frames_are_kept_in_an_address_space_as_large_as_a_sanitizers():
    script = """if True:
        import mmap, time
        reserved = mmap.mmap(-1, 5 << 40, flags=mmap.MAP_PRIVATE, prot=0)
        def hot():
            while time.process_time() < 0.6:
                sum(range(1000))
        hot()
    """
    report = json.loads(stakeout("-f", "json", "--", sys.executable, "-c", script).stdout)
    assert rows_by_name(report)["hot (<string>)"]["cpu_incl_s"] > 0.5 * report["total"]["cpu_s"]


def test_threads_beyond_the_limit_on_locked_memory_are_counted(start, lone_user):
    user = lone_user
    count = 16 * os.cpu_count() + 20
    target = start(user.share(build("counted.c")), "crowd", count, **user.options)
    target.process.stdin.write(b"\n")
    target.read_line()
    limited = ["sh", "-c", 'ulimit -l 0 && exec "$@"', "sh", user.stakeout]
    began = cpu_seconds(target.pid)
    with Run("--no-stop", "-p", target.pid, "-r", 500, "-f", "json", command=limited, **user.options) as run:
        run.wait_for_ticks(3)
        await_work(target.pid, 0.5)
        run.process.terminate()
        report = run.report()
    rows = rows_by_name(report)
    assert "raise `ulimit -l`" in run.stderr
    assert rows["compute"]["cpu_excl_s"] > 0 and rows["[unsampled]"]["cpu_excl_s"] > 0
    assert 0.45 <= report["total"]["cpu_s"] <= cpu_seconds(target.pid) - began


def test_a_process_with_a_sanitizer_is_not_stopped_while_it_runs(start):
    target = start(build("mix.c", "-fsanitize=address"), 600, "lockstep")
    assert [run["stops"] for run in runs_until("samples", [STAKEOUT], "-p", target.pid, first_ms=300)][-1] == 0
    assert "perf events sampled 1 thread " in stakeout("-p", target.pid, "-r", 1000, "-d", SLOWDOWN / 2).stderr


def test_a_thread_that_wakes_very_often_is_left_to_a_perf_event(start):
    target = start(build("often_woken.c"), 600)
    with Run("-p", target.pid) as run:
        wait_until(lambda: run.has_perf_event, "it has a perf event")
        run.wait_for_ticks(3)
        for _ in range(200):
            assert threads_of(target.pid)[target.pid]["TracerPid"] == "0"
            time.sleep(0.001)


def test_a_thread_that_wakes_very_often_is_named_as_a_limit_without_perf_events(start):
    target = start(build("often_woken.c"), 600)
    for duration in growing_durations(300, "its wakings are noticed"):
        program, *words = refusing("perf_event_open")
        if "wakes thousands of times" in stakeout(*words, "-p", target.pid, "-d", duration, program=program).stderr:
            break


def test_perf_events_are_not_advised_where_they_would_go_unused(start):
    target = start(build("often_woken.c"), 600)
    assert "CAP_PERFMON" not in stakeout("-p", target.pid, "--freeze", "-d", SLOWDOWN / 2).stderr


def test_a_thread_that_is_preempted_very_often_is_still_stopped(root, start):
    cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    target = start(*cpu, build("unwind/chain.c"))
    start(*cpu, "chrt", "-f", 2, sys.executable, "-c", "import time\nprint('ready', flush=True)\n"
          "while True: time.sleep(0.00006)")
    assert "perf events sampled" not in stakeout("-p", target.pid, "-d", "400ms").stderr
