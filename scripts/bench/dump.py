"""A dump of a hung process, beside eu-stack and gdb."""

from collections.abc import Callable, Iterator

from .kit import STAKEOUT, Goal, Row, build, interleave, need, run, started, times_as_fast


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


def rows() -> Iterator[Row]:
    need("eu-stack", "gdb")
    many, one = (times_as_fast(5), times_as_fast(10)), (times_as_fast(2), None)
    yield from rows_for("dump, 1,000 threads", ["idle", 1000], "await_work", 999, many)
    yield from rows_for("dump, one thread", ["idle", 1], "play_scene", 1, one)
    yield from rows_for("dump, one thread that spins", ["spin"], "await_flag", 1, one)
