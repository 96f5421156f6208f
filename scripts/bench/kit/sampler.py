"""Running the sampler as its tests do."""

import importlib
from collections.abc import Callable
from typing import Any

from .programs import STAKEOUT

Report = dict[str, Any]

_sampling = importlib.import_module("sampling")

SHAPES: list[str] = _sampling.SHAPES
Run: Any = _sampling.Run
await_first_cut: Callable[[Any, Any], None] = _sampling.await_first_cut
cpu_seconds: Callable[[int], float] = _sampling.cpu_seconds
errors_against_mix: Callable[[Report, dict[str, float]], tuple[dict[str, float], float]] = _sampling.errors_against_mix
harm_so_far: Callable[[Any], dict[str, float]] = _sampling.harm_so_far
in_mode: Callable[[str], list[object]] = _sampling.in_mode
kill_after_first_cut: Callable[[Any, list[object], int, float], dict[str, float]] = _sampling.kill_after_first_cut
refusing: Callable[[str], list[object]] = _sampling.refusing
report_from: Callable[..., Report] = _sampling.report_from


def report(*arguments: object) -> Report:
    return report_from([STAKEOUT], *arguments)


def perf_record(pid: int, rate_hz: int, output: object) -> list[object]:
    """The command line of perf at the same job. It samples until its workload, to be appended, has ended."""
    return ["perf", "record", "-q", "--no-buildid-cache", "-F", rate_hz, "--call-graph", "dwarf", "-p", pid,
            "-o", output, "--"]
