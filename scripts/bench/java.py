"""Java: the pause beside that of a native stack, a dump beside the JDK's tools, and accuracy."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from tests.support import java
from tests.support.harness import folded, parse_folded
from tests.support.stacks import whole_share

from .dump import seconds_of
from .kit import (
    STAKEOUT, Row, at_least, at_most, compare, figures, interleave, need, run, scratch, started, times_as_fast,
)
from .pause import Tracer, nobody, stakeout
from .pause import loss as native_loss

# Long enough for the time in which libjvm's debug information is read, and for the time after it.
SECONDS = 3


def java_loss(tracer: Tracer, depth: int) -> tuple[float, float]:
    """Microseconds lost, and stops. Nothing is compiled meanwhile, so only the measuring thread is stopped."""
    with started(*java.scene("stall", SECONDS, depth, flags=["-Xbatch"])) as target:
        stops = tracer(target)
        return figures(target.finish())["lost_us"], stops


def pause_row(depth: int) -> Row:
    def pauses_us(alone: list[tuple[float, float]], traced: list[tuple[float, float]]) -> list[float]:
        noise_us = median(lost_us for lost_us, _ in alone)
        return [(lost_us - noise_us) / max(stops, 1) for lost_us, stops in traced]

    rounds = interleave([*(partial(java_loss, tracer, depth) for tracer in (nobody, stakeout)),
                         *(partial(native_loss, tracer, depth, 0, SECONDS) for tracer in (nobody, stakeout))])
    return Row(f"pause at {depth:,} Java frames", "as many native frames", at_most(1.25), pauses_us(*rounds[:2]),
               pauses_us(*rounds[2:]), "us")


def dump_rows() -> Iterator[Row]:
    with started(*java.scene("blocked")) as target:
        timed = partial(seconds_of, shows="shop.Scenes.compileThenPark", times=1)
        ours, jstack, jhsdb = interleave([timed(STAKEOUT, "dump", "-p", target.pid),
                                          timed(java.PROGRAMS / "jstack", target.pid),
                                          timed(java.PROGRAMS / "jhsdb", "jstack", "--pid", target.pid)])
        Path(f"/tmp/.java_pid{target.pid}").unlink()
    yield Row("dump of a JVM", "jstack", times_as_fast(2), ours, jstack)
    yield Row("dump of a JVM", "jhsdb jstack", times_as_fast(10), ours, jhsdb)


def error_of_shares() -> float:
    with started(*java.steady_shares()) as target:
        before = java.spent(target)
        stacks = folded("-p", target.pid, "-d", "10s", "-r", 1000, *java.BY_CPU)
        return float(java.largest_error(stacks, java.spent(target) - before))


def whole_under_javac() -> float:
    with scratch() as folder:
        usage = run(STAKEOUT, "-r", 1000, *java.BY_CPU, "-f", "folded", "--", *java.compiler(folder))
    return 100 * float(whole_share(parse_folded(usage.stdout)))


def rows() -> Iterator[Row]:
    need("java", "javac", "jstack", "jhsdb")
    yield from map(pause_row, (30, 1000))
    yield from dump_rows()
    yield compare("largest error of a Java method's share", "2 points", at_most(1), ours=error_of_shares,
                  peer=lambda: 2, unit="points")
    yield compare("whole stacks under javac", "all", at_least(0.99), ours=whole_under_javac, peer=lambda: 100, unit="%")
