"""Python beside py-spy: the pause at 30 frames, and a dump."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from scripts.matrix import conda
from tests.support.python import SCENES

from .dump import seconds_of
from .kit import STAKEOUT, Row, Target, at_most, figures, interleave, need, run, started
from .pause import Tracer, nobody, stakeout

SECONDS, RATE_HZ, DEPTH = 0.6, 500, 30


def py_spy(program: Path, options: list[str], target: Target) -> float:
    usage = run(program, "record", "-p", target.pid, "-r", RATE_HZ, "-f", "raw", "-o", "/dev/null", *options)
    return sum(map(float, re.findall(r"(?:Samples|Errors): (\d+)", usage.stdout)))


def loss(python: Path, tracer: Tracer) -> tuple[float, float]:
    """Microseconds lost, and stops."""
    with started(python, SCENES, "stall", SECONDS, DEPTH) as target:
        stops = tracer(target)
        return figures(target.finish())["lost_us"], stops


def pause_rows(name: str, python: Path, spy: Path) -> Iterator[Row]:
    tracers: list[Tracer] = [nobody, stakeout, partial(py_spy, spy, []), partial(py_spy, spy, ["--native"])]
    alone, *traced = interleave([partial(loss, python, tracer) for tracer in tracers])
    noise_us = median(lost_us for lost_us, _ in alone)
    ours, plain, native = ([(lost_us - noise_us) / max(stops, 1) for lost_us, stops in rounds] for rounds in traced)
    yield Row(f"pause at {DEPTH} frames, {name}", "py-spy", at_most(0.2), ours, plain, "us")
    yield Row(f"pause at {DEPTH} frames, {name}", "py-spy --native", None, ours, native, "us")


def dump_row(name: str, python: Path, spy: Path) -> Row:
    with started(python, SCENES, "deep", DEPTH) as target:
        target.wait_until_blocked()
        timed: Callable[..., Callable[[], float]] = partial(seconds_of, shows="descend", times=1)
        ours, peer = interleave([timed(STAKEOUT, "dump", "-p", target.pid),
                                 timed(spy, "dump", "--native", "-p", target.pid)])
    return Row(f"dump, {name}", "py-spy dump --native", at_most(0.5), ours, peer)


def rows() -> Iterator[Row]:
    need("micromamba")
    spy = conda.environment("py-spy", "py-spy") / "bin" / "py-spy"
    # Each keeps its frames in another way.
    pythons = {"Debian's Python": Path("/usr/bin/python3"),
               **{f"Python {version}": conda.python(version) for version in ("3.10", "3.13")}}
    for name, python in pythons.items():
        yield from pause_rows(name, python, spy)
        yield dump_row(name, python, spy)
