"""What a saturated redis gets done while it is sampled."""

import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .kit import STAKEOUT, Row, Target, at_least, interleave, need, run, scratch, started
from .kit.sampler import perf_record

SECONDS, ROUNDS = 2, 15


def commands_served(address: Path) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        connection.sendall(b"INFO stats\r\n")
        with connection.makefile() as reply:
            return next(int(line.split(":")[1]) for line in reply if line.startswith("total_commands_processed"))


def thousands_per_second(address: Path, profiler: Sequence[object]) -> float:
    """From the profiler's start to its end."""
    before = commands_served(address)
    seconds = run(*profiler).wall_s
    return (commands_served(address) - before) / seconds / 1000


@contextmanager
def loaded_redis(address: Path, *load: object) -> Iterator[Target]:
    """`load` are options of redis-benchmark."""
    need("redis-server", "redis-benchmark", "perf")
    with started("redis-server", "--port", 0, "--unixsocket", address, "--save", "", ready=False,
                 cwd=address.parent) as redis:
        while "ready to accept" not in (line := redis.read_line()).lower():
            if not line and redis.process.poll() is not None:
                raise RuntimeError("redis-server did not start")
        with started("redis-benchmark", "-s", address, "-n", 2 * 10**9, *load, ready=False, stdout=subprocess.DEVNULL):
            yield redis


def throughput_rows(work: str, *load: object) -> Iterator[Row]:
    """The loss at 100 Hz is smaller than the noise. A tenth of that at 1,000 Hz tells it better."""
    with scratch() as folder, loaded_redis(address := folder / "socket", *load) as redis:
        profilers: list[list[object]] = [
            ["sleep", SECONDS],
            *([STAKEOUT, "-p", redis.pid, "-r", rate_hz, "-d", SECONDS] for rate_hz in (100, 1000)),
            [*perf_record(redis.pid, 1000, folder / "perf.data"), "sleep", SECONDS],
        ]
        alone, slow, fast, perf = interleave(
            [partial(thousands_per_second, address, each) for each in profilers], ROUNDS)
    yield Row(f"{work}, 100 Hz", "redis alone", at_least(0.99), slow, alone, "k/s")
    yield Row(f"{work}, 1,000 Hz", "redis alone", at_least(0.9), fast, alone, "k/s")
    yield Row(f"{work}, 1,000 Hz", "perf, DWARF stacks", None, fast, perf, "k/s")


def rows() -> Iterator[Row]:
    # Deep pipelines keep the client cheaper than the server, which then is what limits the throughput.
    yield from throughput_rows("redis, commands served", "-P", 64, "-c", 8, "-r", 10000, "-t", "set")
    yield from throughput_rows("redis, woken for each command", "-c", 1, "-t", "get")
