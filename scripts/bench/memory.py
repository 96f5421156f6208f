"""Peak memory of a run and its report, summed over our processes, debug information included."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .kit import STAKEOUT, Row, at_most, build, interleave, need, peak_memory_mb, scratch, started
from .kit.sampler import perf_record

RATE_HZ, SECONDS, LIMIT_MB = 1000, 2, 30


def ours_mb(pid: int) -> float:
    return peak_memory_mb(STAKEOUT, "-p", pid, "-r", RATE_HZ, "-d", SECONDS)


def perf_mb(pid: int, data: Path) -> float:
    recording_mb = peak_memory_mb(*perf_record(pid, RATE_HZ, data), "sleep", SECONDS)
    return max(recording_mb, peak_memory_mb("perf", "report", "--stdio", "-i", data))


def rows() -> Iterator[Row]:
    need("perf")
    targets: dict[str, list[object]] = {
        "mix": [build("mix.c"), 600, "split"],
        "1,000 idle threads and a busy one": [build("stall.c"), 600, 30, 1000],
    }
    for name, command in targets.items():
        with started(*command) as target, scratch() as folder:
            ours, perf = interleave([partial(ours_mb, target.pid), partial(perf_mb, target.pid, folder / "data")], 3)
        yield Row(name, "perf record, perf report", at_most(0.5), ours, perf, "MB")
        yield Row(name, "what is allowed", at_most(1), ours, [LIMIT_MB] * len(ours), "MB")
