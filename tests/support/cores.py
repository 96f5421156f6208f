"""Cores of targets, by the kernel and by gcore, and their dumps."""

import os
import resource
import signal
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

from tests.support.hangs import Dump
from tests.support.harness import build

WRITERS = ["kernel", "gcore"]
Segment = namedtuple("Segment", "type flags offset address physical stored size alignment")
PACKERS = ["zstd", "xz", "lz4", "gzip"]
PT_LOAD, PT_NOTE = 1, 4
USED_NOTES = NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_SIGINFO, NT_FILE = 1, 3, 6, 0x53494749, 0x46494c45
SP_IN_NOTE = 20 + 112 + 19 * 8


def crashes(*flags, **options):
    return build("hangs/crashes.c", *flags, **options)


def why_kernel_writes_no_cores():
    """None if it leaves them in the process's current folder."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if not pattern.startswith("core") or "/" in pattern:
        return f"kernel.core_pattern is {pattern!r}"
    return None if resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY else "ulimit -Hc is set"


def allowing_cores(folder):
    """Options for a target."""
    def prepare():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    return {"cwd": folder, "preexec_fn": prepare}


def core_left_by(target, folder):
    target.process.wait(timeout=120)
    (core,) = folder.glob("core*")
    return core


def gcore(pid, folder):
    environment = {**os.environ, "DEBUGINFOD_URLS": ""}
    subprocess.run(["gdb", "-nx", "-batch", "--readnever", "-p", str(pid), "-ex", f"gcore {folder}/gcore"],
                   check=True, capture_output=True, env=environment)
    return folder / "gcore"


def take_core(writer, target, folder):
    """The kernel's is for SIGXCPU, which ends the target: Python and the JVM leave that alone."""
    if writer == "gcore":
        return gcore(target.pid, folder)
    os.kill(target.pid, signal.SIGXCPU)
    return core_left_by(target, folder)


def segments(contents):
    (offset,), (count,) = struct.unpack_from("<Q", contents, 32), struct.unpack_from("<H", contents, 56)
    return [Segment(*struct.unpack_from("<IIQQQQQQ", contents, offset + 56 * index)) for index in range(count)]


def notes(contents):
    """The type, the offset and the size of each, with its header."""
    segment = next(segment for segment in segments(contents) if segment.type == PT_NOTE)
    at = segment.offset
    while at < segment.offset + segment.stored:
        owner, size, kind = struct.unpack_from("<III", contents, at)
        whole = 12 + (owner + 3 & ~3) + (size + 3 & ~3)
        yield kind, at, whole
        at += whole


class CoreDump(Dump):
    def __init__(self, core, *arguments, **options):
        super().__init__(core, *arguments, **options)
        self.signal, self.core = self.json["signal"], self.json["core"]
        self.files = {Path(file["path"]).name: file for file in self.core["files"]}
        self.gaps = "\n".join(line for finding in self.findings if finding["kind"] == "core_gap"
                              for line in [finding["text"], *finding["details"]])

    def functions(self, tid):
        return [frame["function"] for frame in self.threads[tid]["frames"]]
