"""Views of a recording with ten times the distinct stacks."""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.support.built_profile import Frame, Profile

from .kit import STAKEOUT, Row, at_most, compare, run, scratch, tool


def wall_s(*command: object) -> float:
    return run(*command).wall_s


def build_recording(path: Path, stack_count: int) -> Path:
    """Stacks that branch off one another, some 35 deep, five to a thread."""
    chance = random.Random(1)
    frames = [Frame(f"space::function_{n}", f"/lib/lib{n % 40}.so") for n in range(stack_count // 3)]
    profile, stacks = Profile().process(1, "many"), [frames[:5]]
    for number in range(stack_count):
        if number % 5 == 0:
            profile.thread(10 + number, f"thread-{number}")
        trunk = chance.choice(stacks)[:34]
        stacks.append(trunk[: max(3, len(trunk) - chance.randrange(8))] + chance.choices(frames, k=6))
        profile.sample(chance.randrange(1, 9) / 100, stacks[-1])
    profile.save(path)
    return path


def growth_rows(folder: Path) -> Iterator[Row]:
    tool("build_recording")
    small, large = (build_recording(folder / f"{count}.stakeout", count) for count in (5_000, 50_000))
    for view in ("--view functions", "--view threads", "--view tree", "--view bottom-up", "-f folded"):
        yield compare(
            f"{view}: 50,000 stacks", "5,000 stacks", at_most(10),
            ours=partial(wall_s, STAKEOUT, "report", large, *view.split()),
            peer=partial(wall_s, STAKEOUT, "report", small, *view.split()),
        )


def rows() -> Iterator[Row]:
    with scratch() as folder:
        yield from growth_rows(folder)
