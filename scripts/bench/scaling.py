"""Sampling at ten times the threads, mappings or run length."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from .kit import STAKEOUT, Row, at_most, build, interleave, peak_memory_mb, run, started


@dataclass(frozen=True)
class Job:
    scene: str
    count: int
    seconds: float = 0.5
    rate_hz: int = 100


def cost(job: Job) -> tuple[float, float]:
    """CPU seconds, and megabytes."""
    with started(build("awkward.c"), job.scene, job.count) as target:
        if job.scene == "mappings":
            target.read_line()
        command = [STAKEOUT, "-p", target.pid, "-r", job.rate_hz, "-d", job.seconds, "-f", "folded"]
        return run(*command).cpu_s, peak_memory_mb(*command)


def rows() -> Iterator[Row]:
    # Memory follows the number of distinct stacks, so a longer run should take hardly any more.
    for work, beside, large, usual, memory_goal in (
        ("10,000 threads", "1,000", Job("idle", 10000), Job("idle", 1000), at_most(10)),
        ("20,000 mappings", "2,000", Job("mappings", 20000), Job("mappings", 2000), at_most(10)),
        ("4 s at 2,000 Hz", "0.4 s", Job("busy", 1, 4, 2000), Job("busy", 1, 0.4, 2000), at_most(1.1)),
    ):
        ours, peer = interleave([partial(cost, large), partial(cost, usual)], rounds=3)
        (our_cpu_s, our_mb), (peer_cpu_s, peer_mb) = zip(*ours), zip(*peer)
        yield Row(f"{work}, CPU time", beside, at_most(10), our_cpu_s, peer_cpu_s, "s")
        yield Row(f"{work}, memory", beside, memory_goal, our_mb, peer_mb, "MB")
