"""Compares stakeout with another tool: alternating rounds, their ratios, and the goal."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Goal:
    """A bound on ours / peer or, if `inverted`, on peer / ours."""

    bound: float
    is_ceiling: bool
    inverted: bool = False

    def holds_for(self, ratio: float) -> bool:
        return ratio <= self.bound if self.is_ceiling else ratio >= self.bound

    def __str__(self) -> str:
        return f"{'<=' if self.is_ceiling else '>='} {self.bound:g}"


def at_most(bound: float) -> Goal:
    return Goal(bound, is_ceiling=True)


def at_least(bound: float) -> Goal:
    return Goal(bound, is_ceiling=False)


def times_as_fast(factor: float) -> Goal:
    """The peer's figure is at least `factor` times ours. The row shows peer / ours."""
    return Goal(factor, is_ceiling=False, inverted=True)


@dataclass(frozen=True)
class Row:
    """One figure per round for each side. A row without a goal is only for information."""

    work: str
    beside: str
    goal: Goal | None
    ours: Sequence[float]
    peer: Sequence[float]
    unit: str = "s"

    @property
    def ratios(self) -> list[float]:
        sides = (self.peer, self.ours) if self.goal and self.goal.inverted else (self.ours, self.peer)
        return [above / below if below > 0 else math.inf for above, below in zip(*sides, strict=True)]

    @property
    def missed(self) -> bool:
        return self.goal is not None and not self.goal.holds_for(median(self.ratios))


def interleave(measures: Sequence[Callable[[], Result]], rounds: int = 5) -> list[list[Result]]:
    """The results of each measure. Each round starts with another one, so that drift favours none.

    BENCH_ROUNDS in the environment overrides `rounds`.
    """
    results: list[list[Result]] = [[] for _ in measures]
    for round_number in range(int(os.environ.get("BENCH_ROUNDS", rounds))):
        for turn in range(len(measures)):
            index = (round_number + turn) % len(measures)
            results[index].append(measures[index]())
    return results


def compare(
    work: str, beside: str, goal: Goal | None, *, ours: Callable[[], float], peer: Callable[[], float],
    unit: str = "s", rounds: int = 5,
) -> Row:
    our_figures, peer_figures = interleave([ours, peer], rounds)
    return Row(work, beside, goal, our_figures, peer_figures, unit)
