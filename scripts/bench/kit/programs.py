"""Building, starting and measuring programs. Targets are those of the tests, built by their harness."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.harness import BUILD, ROOT, Target, status_of


class Unavailable(Exception):
    """The rest of a topic cannot be measured on this machine."""


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float  # with that of the children that it waited for
    stdout: str
    stderr: str


def need(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")


def tool(name: str) -> Path:
    """The program built from tests/tools/NAME.c."""
    path = BUILD / "tests" / "tools" / name
    subprocess.run(["make", "-s", path.relative_to(ROOT)], cwd=ROOT, check=True)
    return path


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="stakeout-bench-") as folder:
        yield Path(folder)


@contextmanager
def started(*command: object, ready: bool = True, **options: Any) -> Iterator[Target]:
    """Starts a target, waits for its "ready", and kills it afterwards. `options` are Popen's."""
    target = Target(command, **options)
    try:
        if ready and not target.read_line().startswith("ready"):
            raise RuntimeError(f"{command[0]} did not start")
        yield target
    finally:
        target.kill()


def run(*command: object, check: bool = True, **options: Any) -> Usage:
    """Runs a program to its end. Its output goes to files, so that no reader's pace is measured."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **options}
        start = time.perf_counter()
        process = subprocess.Popen(words, **options)
        _, status, used = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        usage = Usage(wall_s, used.ru_utime + used.ru_stime, out.read(), err.read())
    if check and process.returncode:
        raise RuntimeError(f"{' '.join(words)} ended with status {process.returncode}:\n{usage.stderr}")
    return usage


def _note_descendants_peaks_kb(pid: int, peaks_kb: dict[int, int]) -> None:
    with suppress(OSError, KeyError):
        for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            peaks_kb[child] = int(status_of(child)["VmHWM"].split()[0])
            _note_descendants_peaks_kb(child, peaks_kb)


def peak_memory_mb(*command: object, **options: Any) -> float:
    """The sum of the peak resident sizes of a program's processes.

    The kernel reports only the largest process, and includes the size of the parent that forked it. So the parent
    is time(1), which is small. The other processes are polled.
    """
    need("time")
    peaks_kb: dict[int, int] = {}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with tempfile.NamedTemporaryFile("r") as report:
        process = subprocess.Popen(["time", "-f", "%M", "-o", report.name, *map(str, command)], **options)
        while process.poll() is None:
            _note_descendants_peaks_kb(process.pid, peaks_kb)
            time.sleep(0.01)
        if process.returncode:
            raise RuntimeError(f"{command[0]} ended with status {process.returncode}")
        largest_kb = int(report.read())
    return (largest_kb + sum(sorted(peaks_kb.values())[:-1])) / 1024
