"""A dump of a hung process, beside eu-stack, gdb and Go's own."""

import time
from collections.abc import Callable, Iterator

from tests.support.go_programs import go_program
from tests.support.harness import TARGETS

from .kit import STAKEOUT, Goal, Row, at_most, build, interleave, need, run, started, times_as_fast


def seconds_of(*command: object, shows: str, times: int) -> Callable[[], float]:
    def measure() -> float:
        usage = run(*command)
        if usage.stdout.count(shows) < times:
            raise RuntimeError(f"{command[0]} did not show {shows}:\n{usage.stdout[:1000]}{usage.stderr}")
        return usage.wall_s

    return measure


def rows_for(work: str, scene: list[object], shows: str, threads: int, goals: tuple[Goal, Goal | None]) -> list[Row]:
    with started(build("hangs/locks.c"), *scene) as target:
        if scene[0] != "spin":
            target.wait_until_blocked()
        backtraces = ("gdb", "-nx", "-batch", "-p", target.pid, "-ex", "thread apply all bt")
        ours, eu_stack, gdb = interleave([
            seconds_of(STAKEOUT, "dump", "-p", target.pid, shows=shows, times=1),
            seconds_of("eu-stack", "-i", "-s", "-p", target.pid, shows=shows, times=threads),
            seconds_of(*backtraces, shows=shows, times=threads),
        ])
    return [Row(work, "eu-stack -i -s", goals[0], ours, eu_stack), Row(work, "gdb", goals[1], ours, gdb)]


def rows_for_goroutines(work: str, scene: str) -> list[Row]:
    with started(go_program("-ldflags=-s -w", sources=[TARGETS / "go" / "goroutines.go"]), scene, 100_000) as target:
        def own_dump() -> float:
            start = time.perf_counter()
            target.process.stdin.write(b"stacks\n")
            target.read_line()
            return time.perf_counter() - start

        target.wait_until_blocked()
        ours, own = interleave([
            seconds_of(STAKEOUT, "dump", "-p", target.pid, shows="100,000 goroutines:", times=1), own_dump])
    return [Row(work, "one second", at_most(1), ours, [1.0] * len(ours)), Row(work, "runtime.Stack", None, ours, own)]


def rows() -> Iterator[Row]:
    need("eu-stack", "gdb")
    many, one = (times_as_fast(5), times_as_fast(10)), (times_as_fast(2), None)
    yield from rows_for("dump, 1,000 threads", ["idle", 1000], "await_work", 999, many)
    yield from rows_for("dump, one thread", ["idle", 1], "play_scene", 1, one)
    yield from rows_for("dump, one thread that spins", ["spin"], "await_flag", 1, one)
    need("go")
    yield from rows_for_goroutines("dump, 100,000 goroutines", "hang")
    yield from rows_for_goroutines("dump, 100,000 goroutines of 25 frames", "deep")
