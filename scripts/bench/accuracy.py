"""The largest error of a function's wall share, and that of CPU time, against what `mix` measures of itself."""

from collections.abc import Iterator
from functools import partial

from tests.support.harness import rows_by_name
from tests.support.sampling import SHAPES, errors_against_mix, in_mode, report_from

from .kit import Row, at_most, build, figures, interleave, run, scratch, started
from .throughput import loaded_redis

SECONDS, RATE_HZ, CPU_PERCENT, ROUNDS = 6, 1000, 5, 3
POINTS = {"best": 2, "short-slice": 2, "pinned": 5, "remote": 5, "freeze": 5, "no-stop": 2}


def errors(mode: str, shape: str) -> tuple[float, float, str]:
    """In points and in percent; and the mode that was really used."""
    with started(build("mix.c"), SECONDS, shape) as target:
        report = report_from(in_mode(mode), "-p", target.pid, "-r", RATE_HZ)
        points, cpu_percent = errors_against_mix(report, figures(target.finish()))
    return max(abs(error) for error in points.values()), abs(cpu_percent), report["run"]["mode"]


def epoll_percents(clients: int) -> tuple[float, float]:
    """The share of redis's CPU time that its wait has: ours, and perf's over the same seconds."""
    with scratch() as folder, loaded_redis(folder / "socket", "-c", clients, "-t", "get") as redis:
        data = folder / "perf.data"
        with started("perf", "record", "-q", "-e", "cpu-clock", "-F", 1777, "-g", "-t", redis.pid, "-o", data,
                     "sleep", SECONDS, ready=False) as perf:
            report = report_from(in_mode("best"), "-p", redis.pid, "-r", RATE_HZ, "-d", f"{SECONDS}s")
            perf.finish()
        stacks = run("perf", "script", "-i", data, "-F", "ip,sym").stdout.strip().split("\n\n")
    ours = rows_by_name(report)["epoll_wait"]["cpu_incl_s"] / report["total"]["cpu_s"]
    return 100 * ours, 100 * sum("epoll_wait" in stack for stack in stacks) / len(stacks)


def rows() -> Iterator[Row]:
    for clients in (50, 1):
        [shares] = interleave([partial(epoll_percents, clients)], ROUNDS)
        ours, perf = zip(*shares)
        yield Row(f"epoll_wait in redis, clients: {clients}", "perf", None, ours, perf, "%")
    for mode, most_points in POINTS.items():
        goal = at_most(1)
        cpu_errors: list[float] = []
        for shape in SHAPES:
            [results] = interleave([partial(errors, mode, shape)], ROUNDS)
            points, cpu_percents, (used, *_) = zip(*results)
            cpu_errors += cpu_percents
            yield Row(f"{mode}, {shape}" + f" (as {used})" * (used != mode), "what is allowed", goal, points,
                      [most_points] * len(points), "pt")
        yield Row(f"{mode}, CPU time, worst shape", "what is allowed", goal, [max(cpu_errors)], [CPU_PERCENT], "%")
