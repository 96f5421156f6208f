"""Views of a recording beside perf report, on the same work at the same rate; and ten times the stacks."""

import importlib
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .kit import ROOT, STAKEOUT, Row, at_most, compare, need, run, scratch, times_as_fast, tool

RATE_HZ = 1000
COMPILE = f"for i in 1 2 3 4 5 6 7 8; do g++ -O2 -S -o /dev/null {ROOT}/tests/targets/reports/job.cpp; done"

# perf is spared the inlined frames that ours include: looking them up makes it many times slower.
PERF_OPTIONS = {
    "--view functions": "--children -g none",
    "--view modules": "--children -g none --sort dso",
    "--view threads": "--no-children -g none --sort pid",
    "--view tree": "--children -g caller",
    "--view bottom-up": "--no-children -g callee",
    "--view callers=malloc": "--children -g callee --symbols malloc",
    "-f folded": "--no-children -g folded",
}


def wall_s(*command: object) -> float:
    return run(*command).wall_s


def perf_rows(folder: Path) -> Iterator[Row]:
    need("perf", "g++")
    ours, theirs = folder / "compile.stakeout", folder / "compile.data"
    run(STAKEOUT, "-r", RATE_HZ, "-o", ours, "--", "sh", "-c", COMPILE)
    run("perf", "record", "-N", "-e", "cpu-clock", "-F", RATE_HZ, "--call-graph", "dwarf", "-o", theirs,
        "sh", "-c", COMPILE)
    for view, options in PERF_OPTIONS.items():
        yield compare(
            f"report {view}", "perf report --no-inline", times_as_fast(5),
            ours=partial(wall_s, STAKEOUT, "report", ours, *view.split()),
            peer=partial(wall_s, "perf", "report", "--stdio", "--no-inline", "-i", theirs, *options.split()), rounds=3,
        )


def build_recording(path: Path, stack_count: int) -> Path:
    """Stacks that branch off one another, some 35 deep, five to a thread."""
    sys.path.append(str(ROOT / "tests"))
    built = importlib.import_module("built_profile")
    chance = random.Random(1)
    frames = [built.Frame(f"space::function_{n}", f"/lib/lib{n % 40}.so") for n in range(stack_count // 3)]
    profile, stacks = built.Profile().process(1, "many"), [frames[:5]]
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
        yield from perf_rows(folder)
