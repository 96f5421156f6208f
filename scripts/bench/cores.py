"""A dump of a core file, beside gdb and eu-stack."""

from collections.abc import Iterator
from pathlib import Path

from tests.support.cores import crashes, gcore

from .dump import seconds_of
from .kit import (STAKEOUT, Row, at_most, build, compare, interleave, need, peak_memory_mb, run, scratch, started,
                  times_as_fast)


def core_of(folder: Path, *command: object) -> Path:
    folder.mkdir()
    with started(*command) as target:
        target.wait_until_blocked()
        return Path(gcore(target.pid, folder))


def speed_rows(folder: Path) -> Iterator[Row]:
    program = build("hangs/locks.c")
    core = core_of(folder / "threads", program, "idle", 1000)
    ours, gdb, eu_stack = interleave([
        seconds_of(STAKEOUT, "dump", core, shows="await_work", times=1),
        seconds_of("gdb", "-nx", "-batch", "-ex", "thread apply all bt", program, core, shows="await_work", times=999),
        seconds_of("eu-stack", "-i", "-s", "-e", program, "--core", core, shows="await_work", times=999),
    ])
    yield Row("core, 1,000 threads", "gdb", times_as_fast(5), ours, gdb)
    yield Row("core, 1,000 threads", "eu-stack -i -s", None, ours, eu_stack)


def memory_rows(folder: Path) -> Iterator[Row]:
    small, large = (core_of(folder / str(size), crashes(), "heap", size) for size in (16, 1024))
    run("zstd", "-q", small, large)
    for work, ending in ("memory, core of 1 GB", ""), ("memory, core of 1 GB in zstd", ".zst"):
        yield compare(work, "one of 16 MB", at_most(1.1), unit="MB", rounds=3,
                      ours=lambda: peak_memory_mb(STAKEOUT, "dump", f"{large}{ending}"),
                      peer=lambda: peak_memory_mb(STAKEOUT, "dump", f"{small}{ending}"))


def rows() -> Iterator[Row]:
    need("gdb", "eu-stack", "zstd")
    with scratch() as folder:
        yield from speed_rows(folder)
        yield from memory_rows(folder)
