"""What `stakeout watch` costs while a service is idle: the CPU time of all our processes."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.support.sampling import cpu_seconds
from tests.support.servers import free_port
from tests.support.watching import Watch, process_tree, service, unique_name

from .kit import Row, at_most, interleave, need, scratch, started

# A minute holds what is done only now and then: compaction, and the searches for hangs and names.
SETTLING_S, SECONDS, ROUNDS, LIMIT_PERCENT = 6, 60, 1, 0.5
TRIGGERS: list[list[str]] = [[], ["--stall", "200ms", "--cpu", "80"]]

POOL = """
import sys, threading, time
for _ in range(int(sys.argv[1])):
    threading.Thread(target=threading.Event().wait).start()
while True:
    time.sleep(1)
"""


def our_cpu_seconds(pid: int) -> float:
    """With that of the writers and workers that have ended."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    total = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    for member in process_tree(pid):
        with suppress(OSError):
            total += cpu_seconds(member)
    return total


def cpu_percent(folder: Path, arguments: Sequence[object]) -> float:
    with Watch(folder, *arguments) as watch:
        time.sleep(SETTLING_S)
        before = our_cpu_seconds(watch.pid)
        time.sleep(SECONDS)
        used = our_cpu_seconds(watch.pid) - before
        watch.stop()
    return 100 * used / SECONDS


def rows() -> Iterator[Row]:
    need("redis-server")
    name = unique_name()
    with scratch() as folder:
        services: dict[str, list[object]] = {
            "an event loop": [service(folder, name)],
            "Redis": ["redis-server", "--bind", "127.0.0.1", "--port", free_port(), "--save", ""],
            "Python, 200 threads": [sys.executable, "-c", POOL, 200],
            "Python, 1,000 threads": [sys.executable, "-c", POOL, 1000],
        }
        for work, command in services.items():
            with started(*command, ready=False, cwd=folder) as target:
                target_words: list[object] = ["--name", name] if work == "an event loop" else ["-p", target.pid]
                for triggers in TRIGGERS:
                    [ours] = interleave([partial(cpu_percent, folder / "out", [*target_words, *triggers])], ROUNDS)
                    label = " ".join([f"{work},", str(target_words[0]), *triggers[:2]])
                    yield Row(label, "what is allowed", at_most(1), ours, [LIMIT_PERCENT] * len(ours), "%")
