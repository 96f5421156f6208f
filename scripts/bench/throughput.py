"""What a saturated redis gets done while it is sampled at 100 Hz."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .kit import STAKEOUT, Row, Target, at_least, interleave, need, scratch, started
from .kit.sampler import perf_record

# stakeout reads the debug information at its first checkpoint, half a second in.
SETTLE_S, WINDOW_S, RATE_HZ = 0.8, 1.2, 100


def commands_served(address: Path) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        connection.sendall(b"INFO stats\r\n")
        with connection.makefile() as reply:
            return next(int(line.split(":")[1]) for line in reply if line.startswith("total_commands_processed"))


def thousands_per_second(address: Path, profiler: Sequence[object]) -> float:
    """Measured once the profiler has started up."""
    with started(*profiler, ready=False, stderr=subprocess.DEVNULL) as running:
        time.sleep(SETTLE_S)
        before, start = commands_served(address), time.perf_counter()
        time.sleep(WINDOW_S)
        served, seconds = commands_served(address) - before, time.perf_counter() - start
        if running.process.poll() is not None:
            raise RuntimeError(f"{profiler[0]} ended early")
        os.killpg(running.pid, signal.SIGINT)
        running.finish()
    return served / seconds / 1000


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
    with scratch() as folder, loaded_redis(address := folder / "socket", *load) as redis:
        profilers: list[list[object]] = [
            ["sleep", 60],
            [STAKEOUT, "-p", redis.pid, "-r", RATE_HZ],
            [*perf_record(redis.pid, RATE_HZ, folder / "perf.data"), "sleep", 60],
        ]
        alone, ours, perf = interleave([partial(thousands_per_second, address, each) for each in profilers], rounds=15)
    yield Row(work, "redis alone", at_least(0.99), ours, alone, "k/s")
    yield Row(work, "perf, DWARF stacks", None, ours, perf, "k/s")


def rows() -> Iterator[Row]:
    # Deep pipelines keep the client cheaper than the server, which then is what limits the throughput.
    yield from throughput_rows("redis, commands served", "-P", 64, "-c", 8, "-r", 10000, "-t", "set")
    yield from throughput_rows("redis, woken for each command", "-c", 1, "-t", "get")
