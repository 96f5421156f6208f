"""--no-stop, --kernel and -e beside perf: the pause, our own cost, the hottest functions, and counters' totals."""

import json
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import mean

from tests.support.perf_events import sample_work
from tests.support.servers import free_port, nginx_command, nginx_load, wait_for_port

from .kit import STAKEOUT, Row, Target, at_most, build, interleave, need, peak_memory_mb, run, scratch, started
from .kit.sampler import perf_record, report
from .pause import pauses_us
from .throughput import loaded_redis

RATE_HZ, SECONDS, HOTTEST, POINTS, PERCENT = 1000, 3, 10, 2, 2
START_S = 0.2

Shares = defaultdict[str, float]


def our_samples(target: Target) -> float:
    return float(report("--no-stop", "-p", target.pid, "-r", RATE_HZ)["run"]["samples"])


def perf_samples(target: Target) -> float:
    with scratch() as folder:
        run(*perf_record(target.pid, RATE_HZ, folder / "data")[:-1], check=False)
        return len(run("perf", "script", "-i", folder / "data", "-G", "-F", "tid").stdout.split())


def our_cost(pid: int) -> tuple[float, float]:
    """CPU seconds and megabytes."""
    command = [STAKEOUT, "--no-stop", "-p", pid, "-r", RATE_HZ, "-d", SECONDS]
    return cpu_s_with_orphans(*command), peak_memory_mb(*command)


def cpu_s_with_orphans(*command: object) -> float:
    """Our workers end unwaited for, so a parent's figure would leave them out."""
    counts = run("perf", "stat", "-x,", "-e", "task-clock", *command).stderr
    return float(counts.splitlines()[-1].split(",")[0]) / 1000


def perf_cost(pid: int) -> tuple[float, float]:
    with scratch() as folder:
        commands: list[list[object]] = [[*perf_record(pid, RATE_HZ, folder / "data"), "sleep", SECONDS],
                                        ["perf", "report", "-f", "--stdio", "-i", folder / "data"]]
        return (sum(cpu_s_with_orphans(*command) for command in commands),
                max(peak_memory_mb(*command) for command in commands))


def plain_name(name: str) -> str:
    """perf shows a function by any of its aliases, and the compiler's copies apart."""
    return re.sub(r"^(__GI_)?(__)?(libc_)?|[.@].*", "", name)


def shares_over_the_same_seconds(pid: int, perf_begins: bool) -> tuple[Shares, Shares]:
    """Of the CPU time, by function: ours, and perf's."""
    with scratch() as folder, ExitStack() as running:
        commands: list[list[object]] = [
            [STAKEOUT, "--kernel", "--no-inlines", "-q", "-p", pid, "--thread", pid, "-r", 2 * RATE_HZ,
             "-d", 2 * SECONDS, "-o", folder / "ours.json"],
            ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", 3 * RATE_HZ + 1, "-t", pid, "-o", folder / "data",
             "sleep", 2 * SECONDS]]
        profilers = []
        for command in commands[::-1 if perf_begins else 1]:
            profilers.append(running.enter_context(started(*command, ready=False)))
            time.sleep(START_S)
        for profiler in profilers:
            profiler.finish()
        lines = run("perf", "script", "-i", folder / "data", "-F", "ip,sym").stdout.splitlines()
        result = json.loads((folder / "ours.json").read_text())
    ours: Shares = defaultdict(float)
    theirs: Shares = defaultdict(float)
    for row in result["views"][0]["rows"]:
        ours[plain_name(row["name"])] += row["cpu_excl_s"] / result["total"]["cpu_s"]
    for line in lines:
        theirs[plain_name(line.split()[1])] += 1 / len(lines)
    return ours, theirs


def largest_gap_points(pid: int) -> float:
    """Among perf's hottest named functions. The event that is opened second starts later at each context switch,
    and sees less of the scheduler; so each tool begins once."""
    ours, theirs = zip(*(shares_over_the_same_seconds(pid, perf_begins) for perf_begins in (True, False)))
    hottest = sorted(theirs[0].keys() - {"[unknown]"}, key=theirs[0].get)[-HOTTEST:]
    return max(100 * abs(mean(one[name] for one in ours) - mean(one[name] for one in theirs)) for name in hottest)


@contextmanager
def loaded_nginx(folder: Path) -> Iterator[Target]:
    port = free_port()
    with started(*nginx_command(folder, port), "-g", "master_process off;", ready=False) as nginx:
        wait_for_port(port)
        with started(*nginx_load(port), ready=False, stdout=subprocess.DEVNULL):
            yield nginx


def total_gaps_percent(*command: object) -> dict[str, float]:
    """Between our totals and those of `perf stat`, for one run of a counted.c."""
    working = run(STAKEOUT, "-e", "list").stdout.split()
    events = [event for event in ("page-faults", "context-switches", "cycles", "instructions") if event in working]
    with scratch() as folder, started(*command) as target:
        with started("perf", "stat", "-x,", "-o", folder / "counts", "-e", ",".join(events), "-p", target.pid,
                     "sh", "-c", "echo ready; read end") as perf:
            _, text, _ = sample_work(target, "--children", "-e", ",".join(events), "-f", "json")
            perf.finish()
        theirs = [int(line.split(",")[0]) for line in (folder / "counts").read_text().splitlines() if "," in line]
    rows = json.loads(text)["views"][0]["rows"]
    ours = [sum(row[event.replace("-", "_") + "_excl"] for row in rows) for event in events]
    return {event: 100 * abs(our / their - 1) for event, our, their in zip(events, ours, theirs, strict=True)}


def rows() -> Iterator[Row]:
    need("perf", "ab", "/usr/sbin/nginx")
    for depth in (30, 300):
        ours, perf = pauses_us([our_samples, perf_samples], depth, 0)
        yield Row(f"pause under --no-stop, depth {depth}", "perf record", at_most(1), ours, perf, "us")
    with scratch() as redis_folder, scratch() as nginx_folder:
        servers = {"redis": loaded_redis(redis_folder / "socket", "-t", "get,set", "-l"),
                   "nginx": loaded_nginx(nginx_folder)}
        for name, server in servers.items():
            with server as target:
                [gaps] = interleave([partial(largest_gap_points, target.pid)], rounds=1)
                yield Row(f"{HOTTEST} hottest functions of {name}, --kernel", "what is allowed", at_most(1), gaps,
                          [POINTS] * len(gaps), "pt")
                costs = interleave([partial(our_cost, target.pid), partial(perf_cost, target.pid)], rounds=1)
            for index, (what, unit) in enumerate([("CPU time", "s"), ("memory", "MB")]):
                ours, perf = ([cost[index] for cost in side] for side in costs)
                yield Row(f"{what}, --no-stop on {name}", "perf record, perf report", at_most(0.5), ours, perf, unit)
    for work, command in {"one thread": ["phases", 1000], "1,000 children": ["children", 1000]}.items():
        for event, gap in total_gaps_percent(build("counted.c"), *command).items():
            yield Row(f"total of {event}, {work}", "what is allowed", at_most(1), [gap], [PERCENT], "%")
