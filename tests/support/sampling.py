"""For tests and benchmarks of the sampler: background runs, restricted environments, and true figures."""

import json
import os
import signal
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

from tests.support.harness import (
    BUILD, SANITIZED, SLOWDOWN, STAKEOUT, as_json, build, figures, growing_durations, parse_folded, rows_by_name,
    status_of, wait_until,
)

SHAPES = ["split", "syscalls", "lockstep", "bursts"]
GRACE_S = 2
FOLLOWED_ROUNDS = 20

# The calls that a seccomp filter must refuse to force stakeout into each mode.
REFUSED_FOR_MODE = {
    "short-slice": "sched_setscheduler",
    "pinned": "sched_setscheduler,sched_setattr",
    "remote": "sched_setaffinity",
}


def refusing(calls, program=STAKEOUT):
    """The start of a command line that runs stakeout without these system calls."""
    # LeakSanitizer needs ptrace.
    sanitizer = ["env", "ASAN_OPTIONS=detect_leaks=0"] if SANITIZED and "ptrace" in calls.split(",") else []
    return [*sanitizer, build("restricted.c"), calls, program]


def preloading(source, **variables):
    """The start of a command line that runs stakeout with this test target preloaded. Never the static one."""
    shim = build(source, "-shared", "-fPIC", name=f"{Path(source).stem}.so")
    return ["env", f"LD_PRELOAD={shim}", "ASAN_OPTIONS=verify_asan_link_order=0",
            *(f"{name}={value}" for name, value in variables.items()), BUILD / "stakeout"]


def hiding(files):
    """The start of a command line that runs stakeout without these files of /proc."""
    return preloading("hide_proc.c", HIDE_PROC=files)


def with_capabilities(*names):
    """The start of a command line that runs stakeout as root with only these capabilities, as in a container."""
    return ["setpriv", "--bounding-set=" + ",".join(["-all", *("+" + name for name in names)]), STAKEOUT]


def in_mode(mode):
    """The start of a command line that samples in this mode; "best" is whatever the user is allowed."""
    if mode in REFUSED_FOR_MODE:
        return refusing(REFUSED_FOR_MODE[mode])
    return {"best": [STAKEOUT], "freeze": [STAKEOUT, "--freeze"], "no-stop": [STAKEOUT, "--no-stop"]}[mode]


def report_from(command, *arguments, **options):
    return as_json(*command[1:], *arguments, program=command[0], **options)


def runs_until(figure, command, *arguments, first_ms, **options):
    """The summary of each run, up to the first in which `figure`, such as "samples", is not 0."""
    runs = []
    for duration in growing_durations(first_ms, f"there are {figure}"):
        runs.append(report_from(command, *arguments, "-d", duration, **options)["run"])
        if runs[-1][figure]:
            return runs


def errors_against_mix(report, truth):
    """Each function's error in points, and that of the total CPU time in percent."""
    rows, total = rows_by_name(report), report["total"]
    metric = "cpu" if truth["of_cpu_time"] else "wall"
    points = {
        name: 100 * rows.get(name, {}).get(f"{metric}_incl_s", 0) / total[f"{metric}_s"] - truth[name]
        for name in ("heavy", "light", "rest", "enter_kernel")
    }
    start = report["run"]["start_unix_s"]
    _, cpu_s = min((abs(float(name.split("_")[-1]) - start), value)
                   for name, value in truth.items() if "_from_" in name)
    return points, 100 * (total["cpu_s"] / cpu_s - 1)


def threads_of(pid):
    """The status of each thread that is there to be read."""
    found = {}
    with suppress(OSError):
        for tid in map(int, os.listdir(f"/proc/{pid}/task")):
            with suppress(OSError):
                found[tid] = status_of(pid, tid)
    return found


def switches(status):
    return int(status["voluntary_ctxt_switches"]) + int(status["nonvoluntary_ctxt_switches"])


def held_threads(pid):
    return {tid for tid, status in threads_of(pid).items() if status["TracerPid"] != "0" or status["State"][0] == "t"}


def wait_until_each_thread_is_free(pid):
    """While sampling goes on, each is stopped now and then; none may stay so."""

    def stopped():
        return {tid for tid, status in threads_of(pid).items() if status["State"][0] == "t"}

    held = stopped()
    wait_until(lambda: held.intersection_update(stopped()) or not held, "no thread is held", timeout=1)


def assert_released(target):
    """The target lives, and is neither traced nor stopped."""
    assert target.process.poll() is None
    assert not held_threads(target.pid)
    assert all(status["State"][0] != "T" for status in threads_of(target.pid).values())


def await_handler(pid, number):
    """Until the process catches that signal."""
    wait_until(lambda: int(status_of(pid)["SigCgt"], 16) >> number - 1 & 1, f"it catches {number.name}")


def cpu_seconds(pid):
    """From the process's CPU clock, as clock_getcpuclockid(3) names it."""
    return time.clock_gettime(~pid << 3 | 2)


def await_work(pid, seconds):
    """Until the process has used that much more CPU time, however long a busy machine takes to give it."""
    enough = cpu_seconds(pid) + seconds
    wait_until(lambda: cpu_seconds(pid) > enough, "it has worked", timeout=60)


def harm_so_far(canary):
    """Asks a canary that runs until its input ends."""
    canary.process.stdin.write(b"\n")
    return figures(canary.read_line())


def await_rounds(writer, count):
    enough = harm_so_far(writer)["rounds"] + count
    wait_until(lambda: harm_so_far(writer)["rounds"] >= enough, "the writer goes on", timeout=60)


def await_first_cut(writer, run):
    """Until the sampler knows that a stop would cut the writer's calls, and any that it did cut has ended. It then
    either has a perf event, or traces the writer for longer than one call takes."""
    traced_since = None

    def is_cut():
        nonlocal traced_since
        rounds = harm_so_far(writer)["rounds"]
        traced_since = (traced_since or rounds) if writer.tracer_pid else None
        return run.has_perf_event or (traced_since and rounds > traced_since + FOLLOWED_ROUNDS)

    wait_until(is_cut, "a call is cut", timeout=60)
    await_rounds(writer, 2)


def kill_after_first_cut(writer, command, rate_hz, delay_s):
    """SIGKILL to all of stakeout's processes at once. Gives the writer's figures."""
    with Run("-p", writer.pid, "-r", rate_hz, command=command) as run:
        await_first_cut(writer, run)
        sampler = run.sampler_pid
        time.sleep(delay_s)
        for pid in (sampler, run.pid):
            os.kill(pid, signal.SIGKILL)
        run.wait_until_sampler_ends()
    await_rounds(writer, 2)
    return harm_so_far(writer)


def assert_unharmed(canary):
    verdict = canary.finish()
    harmed = [line for line in verdict.splitlines() if not line.endswith("disturbed=0 corrupt=0")]
    assert canary.process.returncode == 0, "\n".join(harmed)
    assert verdict.endswith("\ndisturbed=0 corrupt=0\n")


def samples_in(stacks, function):
    return sum(count for stack, count in stacks.items() if function in stack)


class Run:
    """stakeout in the background, in a process group of its own, as a shell's job is."""

    def __init__(self, *arguments, command=(STAKEOUT,), verb=(), **options):
        self.label = uuid.uuid4().hex
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        words = [str(word) for word in (*command, *verb, "--label", self.label, *arguments)]
        self.process = subprocess.Popen(words, text=True, preexec_fn=os.setpgrp, **options)
        self.pid = self.process.pid
        self.rate_hz = int(words[words.index("-r") + 1]) if "-r" in words else 100

    def __enter__(self):
        return self

    def __exit__(self, failure=None, *_):
        if failure is AssertionError:
            # Its closing lines often say what went wrong.
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired, ValueError):
                print(self.process.communicate(timeout=GRACE_S * SLOWDOWN)[1])
        self.process.kill()
        self.process.__exit__(None, None, None)

    def processes_named(self, name):
        """They have our label on their command line, also once they are orphans."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "comm").read_text(errors="replace") == name + "\n":
                    found += [int(folder.name)] * (self.label.encode() in (folder / "cmdline").read_bytes())
        return found

    @property
    def sampler_pid(self):
        return next(iter(self.processes_named("stake-sampler")), None)

    @property
    def unwind_worker_pid(self):
        """It takes its name only once it has had a CPU."""
        return wait_until(lambda: self.processes_named("stake-unwind"), "the unwind worker starts")[0]

    @property
    def command_pid(self):
        for parent in self.processes_named("stakeout-launch"):
            return next(map(int, Path(f"/proc/{parent}/task/{parent}/children").read_text().split()), None)

    def has_open(self, name):
        """Whether the sampler has a descriptor of that name."""
        with suppress(OSError):
            return any(str(name) in os.readlink(link) for link in Path(f"/proc/{self.sampler_pid}/fd").iterdir())

    @property
    def has_perf_event(self):
        return self.has_open("perf_event")

    def wait_for_ticks(self, count=30):
        """Waits until the sampler's threads have woken `count` more times, and `count` periods have passed: a thread
        can wake more than once in a period."""
        sampler = wait_until(lambda: self.sampler_pid, "the sampler starts")

        def wakeups():
            return max((int(status["voluntary_ctxt_switches"]) for status in threads_of(sampler).values()), default=0)

        enough, end = wakeups() + count, time.monotonic() + count / self.rate_hz
        wait_until(lambda: wakeups() >= enough and time.monotonic() >= end, "the sampler is at work")

    def wait_until_sampler_ends(self):
        wait_until(lambda: not self.sampler_pid, "the sampler ends", GRACE_S)

    def finish(self, status=0, timeout=30):
        """Waits for the end, and returns the standard output."""
        stdout, self.stderr = self.process.communicate(timeout=timeout)
        assert status is None or self.process.returncode == status, self.stderr
        assert "Sanitizer" not in (self.stderr or "") and "runtime error:" not in (self.stderr or ""), self.stderr
        return stdout

    def stacks(self, **options):
        return parse_folded(self.finish(**options))

    def report(self, **options):
        return json.loads(self.finish(**options))
