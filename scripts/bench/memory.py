"""Peak memory of a run and its report, summed over our processes, debug information included."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tests.support import java

from .kit import STAKEOUT, Row, at_most, build, interleave, need, peak_memory_mb, run, scratch, started
from .kit.sampler import perf_record
from .names import debug_file_of

RATE_HZ, SECONDS, LIMIT_MB, LARGE_LIMIT_MB = 1000, 2, 30, 150


def ours_mb(pid: int) -> float:
    return peak_memory_mb(STAKEOUT, "-p", pid, "-r", RATE_HZ, "-d", SECONDS)


def perf_mb(pid: int, data: Path) -> float:
    recording_mb = peak_memory_mb(*perf_record(pid, RATE_HZ, data), "sleep", SECONDS)
    return max(recording_mb, peak_memory_mb("perf", "report", "--stdio", "-i", data))


def large_debug_file_rows() -> Iterator[Row]:
    """A JVM that compiles is met all over libjvm."""
    need("java")
    size_mb = debug_file_of("/usr/lib/jvm/default-java/lib/server/libjvm.so").stat().st_size / 1e6
    command = [STAKEOUT, "-d", SECONDS, "-p"]

    def beside_jvm(measure: Callable[..., float]) -> float:
        with started(*java.scene("stall", 600, 30, flags=["-Xcomp"]), ready=False) as jvm:
            return measure(*command, jvm.pid)

    peaks_mb, late_s = interleave([partial(beside_jvm, peak_memory_mb),
                                   partial(beside_jvm, lambda *words: run(*words).wall_s - SECONDS)], 3)
    work = f"a JVM with {size_mb:.0f} MB of debug information"
    yield Row(work, "what is allowed", at_most(1), peaks_mb, [LARGE_LIMIT_MB] * len(peaks_mb), "MB")
    yield Row(f"{work}, time after -d", "one second", at_most(1), late_s, [1.0] * len(late_s))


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
    yield from large_debug_file_rows()
