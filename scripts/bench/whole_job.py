"""Our CPU time from the attach to a table of inclusive times. We unwind and name while we sample, perf afterwards."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .kit import STAKEOUT, Row, at_most, build, interleave, need, run, scratch, started
from .kit.sampler import perf_record
from .reports import BUSY_PYTHON, PERF_REPORT

SECONDS, RATES_HZ = 3, (100, 1000)


def our_cpu_s(pid: int, rate_hz: int, *options: object) -> float:
    return run(STAKEOUT, "-p", pid, "-r", rate_hz, "-d", SECONDS, *options).cpu_s


def perf_cpu_s(pid: int, rate_hz: int, data: Path) -> float:
    return (run(*perf_record(pid, rate_hz, data), "sleep", SECONDS).cpu_s
            + run("perf", *PERF_REPORT, "-i", data, "--children", "-g", "none").cpu_s)


def rows() -> Iterator[Row]:
    need("perf")
    programs: dict[str, list[object]] = {
        "python3": ["/usr/bin/python3", "-c", BUSY_PYTHON], "inlined C++": [build("scatter.cpp")]}
    for name, command in programs.items():
        with started(*command) as target, scratch() as folder:
            for rate_hz in RATES_HZ:
                ours = partial(our_cpu_s, target.pid, rate_hz)
                with_stops, without, peer = interleave(
                    [ours, partial(ours, "--no-stop"), partial(perf_cpu_s, target.pid, rate_hz, folder / "data")], 3)
                work = f"{name} at {rate_hz:,} Hz"
                yield Row(work, "perf record and report", at_most(0.5), with_stops, peer)
                yield Row(f"{work}, --no-stop", "perf record and report", at_most(0.5), without, peer)
