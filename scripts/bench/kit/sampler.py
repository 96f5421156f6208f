"""Running the sampler as its tests do."""

from typing import Any

from tests.support.harness import STAKEOUT
from tests.support.sampling import report_from

Report = dict[str, Any]


def report(*arguments: object) -> Report:
    return report_from([STAKEOUT], *arguments)


def perf_record(pid: int, rate_hz: int, output: object) -> list[object]:
    """The command line of perf at the same job. It samples until its workload, to be appended, has ended."""
    return ["perf", "record", "-q", "--no-buildid-cache", "-F", rate_hz, "--call-graph", "dwarf", "-p", pid,
            "-o", output, "--"]
