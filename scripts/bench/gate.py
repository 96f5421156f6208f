"""diff --fail-above on a loaded machine: false alarms, and 15% more work in one function."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from tests.support.gate import judge, record_job

from .kit import Row, at_least, at_most, build, scratch, started

PAIRS, RUNS_A_SIDE, ROUNDS = 20, 8, 250


def record_in_turns(folder: Path, percents: list[int]) -> list[list[Path]]:
    turns = [[record_job(folder / f"{side}-{run}.stakeout", ROUNDS, percent) for side, percent in enumerate(percents)]
             for run in range(RUNS_A_SIDE)]
    return [list(side) for side in zip(*turns, strict=True)]


def rows() -> Iterator[Row]:
    alarms = caught = 0
    with scratch() as folder, ExitStack() as load:
        for _ in os.sched_getaffinity(0):
            load.enter_context(started(build("fixed_work.c"), 10**9, 100, ready=False))
        for _ in range(PAIRS):
            before, same, slower = record_in_turns(folder, [100, 100, 115])
            alarms += bool(judge(before, same))
            caught += "parse" in judge(before, slower)
    sides = f"{RUNS_A_SIDE} runs a side"
    yield Row(f"alarms for equal programs, {sides}", "all pairs", at_most(0), [alarms], [PAIRS], "pairs")
    yield Row(f"15% in one function found, {sides}", "all pairs", at_least(0.9), [caught], [PAIRS], "pairs")
