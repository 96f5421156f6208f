"""What a target can notice: disturbed calls, SIGKILL to all of stakeout's processes, and being traced."""

import os
import random
import subprocess
from collections.abc import Iterator
from functools import partial

from tests.support.sampling import Run, await_first_cut, harm_so_far, kill_after_first_cut, refusing

from .kit import STAKEOUT, Row, at_most, build, compare, figures, need, run, scratch, started

KILLS, EU_STACK_RUNS, FIRST_CUTS, LEAK_CHECKS = 250, 20, 21, 500
WITHOUT_PERF = "perf_event_open"


def disturbed_calls(by_us: bool) -> float:
    with started(build("canary.c"), 0, stderr=subprocess.DEVNULL) as canary:
        if by_us:
            run(STAKEOUT, "-p", canary.pid, "-r", 1000, "-d", 1)
        else:
            for _ in range(EU_STACK_RUNS):
                run("eu-stack", "-q", "-p", canary.pid, check=False)
        return sum(figures(canary.finish().splitlines()[-1]).values())


def kill_rows(way: str, command: list[object], rate_hz: int) -> Iterator[Row]:
    moments = random.Random(f"{way} {rate_hz}")
    with started(build("writer.c")) as writer:
        totals = [harm_so_far(writer)]
        totals += [kill_after_first_cut(writer, command, rate_hz, moments.uniform(0, 0.02)) for _ in range(KILLS)]
    for kind, effect in (("corrupt", "the stream is corrupt"), ("short", "one true short count")):
        count = sum(after[kind] > before[kind] for before, after in zip(totals, totals[1:]))
        yield Row(f"killed at {rate_hz:,} Hz, {way}: {effect}", "all kills", None, [count], [KILLS], "kills")


def window_s() -> float:
    """How long the writer's registers stay changed while its first interrupted call is repaired."""
    shim = build("time_repairs.c", "-shared", "-fPIC", name="time_repairs.so")
    with scratch() as folder, started(build("writer.c")) as writer:
        command = ["env", f"LD_PRELOAD={shim}", f"REPAIR_TIMES={folder / 'times'}", *refusing(WITHOUT_PERF)]
        with Run("-p", writer.pid, "-r", 1000, command=command) as sampling:
            await_first_cut(writer, sampling)
        return int((folder / "times").read_text().split()[0]) / 1e9


def false_leaks() -> int:
    program = build("leak_check.c", "-O1", "-fsanitize=address")
    command = [str(word) for word in (STAKEOUT, "-o", os.devnull, "-f", "folded", "--", program)]
    return sum(subprocess.run(command, stderr=subprocess.DEVNULL).returncode != 0 for _ in range(LEAK_CHECKS))


def rows() -> Iterator[Row]:
    need("eu-stack")
    yield compare("calls disturbed in 1 s at 1,000 Hz", f"{EU_STACK_RUNS} runs of eu-stack", at_most(0), unit="calls",
                  ours=partial(disturbed_calls, True), peer=partial(disturbed_calls, False), rounds=3)
    ways: dict[str, list[object]] = {"perf event": [STAKEOUT], "followed": refusing(WITHOUT_PERF)}
    for way, command in ways.items():
        for rate_hz in (100, 1000):
            yield from kill_rows(way, command, rate_hz)
    yield Row("changed registers at the first cut of a 1 MiB write", "a period at 100 Hz", None,
              [window_s() for _ in range(FIRST_CUTS)], [0.01] * FIRST_CUTS)
    yield Row("LeakSanitizer fails", "all runs", at_most(0), [false_leaks()], [LEAK_CHECKS], "runs")
