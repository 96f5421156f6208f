"""The pause per sample, as a busy thread feels it: (time lost - what it loses alone) / stops."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median

from .kit import Row, Target, at_most, build, figures, interleave, need, run, started, times_as_fast
from .kit.sampler import report

SECONDS, RATE_HZ = 0.6, 1000

# Samples a target until it ends, and returns the number of stops.
Tracer = Callable[[Target], float]


def nobody(_: Target) -> float:
    return 0


def stakeout(target: Target) -> float:
    return float(report("-p", target.pid, "-r", RATE_HZ)["run"]["stops"])


def least_stop(target: Target) -> float:
    return figures(run(build("least_stop.c"), target.pid, RATE_HZ).stdout)["stops"]


def again_and_again(command: Sequence[str], target: Target) -> float:
    stops = 0
    while "watch_clock" in run(*command, target.pid, check=False).stdout:
        stops += 1
    return stops


eu_stack = partial(again_and_again, ["eu-stack", "-n", "0", "-p"])
gdb = partial(again_and_again, ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                                "-ex", "thread apply all bt", "-p"])


def loss(tracer: Tracer, depth: int, idle: int, seconds: float = SECONDS) -> tuple[float, float]:
    """Microseconds lost, and stops."""
    with started(build("stall.c"), seconds, depth, idle) as target:
        stops = tracer(target)
        return figures(target.finish())["lost_us"], stops


def pauses_us(tracers: Sequence[Tracer], depth: int, idle: int) -> list[list[float]]:
    alone, *traced = interleave([partial(loss, tracer, depth, idle) for tracer in (nobody, *tracers)])
    noise_us = median(lost_us for lost_us, _ in alone)
    return [[(lost_us - noise_us) / max(stops, 1) for lost_us, stops in rounds] for rounds in traced]


def rows() -> Iterator[Row]:
    need("eu-stack", "gdb")
    for depth, goal in ((30, at_most(1.1)), (1000, None)):
        work = f"pause at depth {depth:,}"
        ours, least, by_eu_stack, by_gdb = pauses_us([stakeout, least_stop, eu_stack, gdb], depth, 0)
        yield Row(work, "least_stop", goal, ours, least, "us")
        yield Row(work, "eu-stack", times_as_fast(4), ours, by_eu_stack, "us")
        yield Row(work, "gdb", times_as_fast(4), ours, by_gdb, "us")
        crowded, least = pauses_us([stakeout, least_stop], depth, 1000)
        yield Row(f"{work}, 1,000 idle threads", "least_stop", goal, crowded, least, "us")
        yield Row(f"{work}, 1,000 idle threads", "ours with none", None, crowded, ours, "us")
