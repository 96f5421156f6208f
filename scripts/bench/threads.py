"""Thousands of idle threads, and more busy ones than CPUs, at 100 Hz."""

import json
import time
from collections.abc import Iterator, Sequence
from functools import partial

from tests.support.sampling import Run, cpu_seconds

from .kit import STAKEOUT, Row, at_least, at_most, build, figures, interleave, run, started
from .kit.sampler import Report, report

RATE_HZ, SECONDS, BUSY_THREADS, ROUNDS = 100, 2, 64, 3


def cpu_percent(pids: Sequence[int]) -> float:
    """In the steady state: starting up costs the same however long the run is."""
    time.sleep(0.7)
    before = sum(map(cpu_seconds, pids))
    time.sleep(SECONDS)
    return 100 * (sum(map(cpu_seconds, pids)) - before) / SECONDS


def our_cpu_percent(pid: int) -> float:
    with Run("-p", pid, "-r", RATE_HZ) as sampling:
        sampling.wait_for_ticks(2)
        return cpu_percent([sampling.pid, sampling.sampler_pid])


def yardstick_cpu_percent(pid: int) -> float:
    with started(build("read_schedstats.c"), pid, RATE_HZ) as reader:
        return cpu_percent([reader.pid])


def rate_held_hz(pid: int) -> float:
    facts = report("-p", pid, "-r", RATE_HZ, "-d", SECONDS)["run"]
    return float((facts["ticks"] - facts["missed_ticks"]) / facts["duration_s"])


def idle_rows() -> Iterator[Row]:
    for idle in (1000, 10000):
        with started(build("stall.c"), 600, 30, idle) as target:
            work = f"{idle:,} idle threads and a busy one"
            if idle == 1000:
                ours, peer = interleave(
                    [partial(our_cpu_percent, target.pid), partial(yardstick_cpu_percent, target.pid)], ROUNDS)
                yield Row(f"our CPU, {work}", "each schedstat, each tick", at_most(0.5), ours, peer, "%")
            [held] = interleave([partial(rate_held_hz, target.pid)], ROUNDS)
            yield Row(f"rate, {work}", "the rate asked for", at_least(0.99), held, [RATE_HZ] * len(held), "Hz")


def busy_run(*profiler: object) -> tuple[dict[str, float], Report]:
    """What the target says of itself, and the profile if there is one."""
    usage = run("sh", "-c", f'sleep {SECONDS} | "$@"', "sh", *profiler, build("awkward.c"), "busy", BUSY_THREADS)
    lines = (usage.stderr if profiler else usage.stdout).splitlines()
    truth = next(figures(line) for line in lines if line.startswith("rounds="))
    return truth, json.loads(usage.stdout) if profiler else {}


def busy_rows() -> Iterator[Row]:
    alone, sampled = interleave([partial(busy_run), partial(busy_run, STAKEOUT, "-r", RATE_HZ, "-f", "json", "--")])
    work = f"{BUSY_THREADS} busy threads"
    ours, peer = ([1e6 * truth["wall_s"] / truth["rounds"] for truth, _ in side] for side in (sampled, alone))
    yield Row(f"{work}, time for a piece of work", "the target alone", at_most(1.02), ours, peer, "us")
    errors = [100 * abs(profile["total"]["cpu_s"] / truth["cpu_s"] - 1) for truth, profile in sampled]
    yield Row(f"{work}, error in CPU time", "what is allowed", at_most(1), errors, [5] * len(errors), "%")


def rows() -> Iterator[Row]:
    yield from idle_rows()
    yield from busy_rows()
