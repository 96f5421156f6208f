"""Cores of targets, by the kernel and by gcore, and their dumps."""

import os
import re
import resource
import signal
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

from tests.support.hangs import Dump
from tests.support.harness import MACHINE, build, status_of, wait_until

WRITERS = ["kernel", "gcore"]
Segment = namedtuple("Segment", "type flags offset address physical stored size alignment")
PACKERS = ["zstd", "xz", "lz4", "gzip"]
PT_LOAD, PT_NOTE = 1, 4
USED_NOTES = NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_SIGINFO, NT_FILE = 1, 3, 6, 0x53494749, 0x46494c45
PC_IN_NOTE, SP_IN_NOTE = (20 + 112 + 8 * register for register in {"x86_64": (16, 19), "aarch64": (32, 31)}[MACHINE])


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


def has_ended(pid):
    try:
        status = status_of(pid)
    except (FileNotFoundError, ProcessLookupError):
        return True
    return status["State"][0] in "ZX" and int(status["Threads"]) <= 1


def core_left_by(pid, folder):
    wait_until(lambda: has_ended(pid), "the core is written", timeout=120)
    (core,) = folder.glob("core*")
    return core


def gcore(pid, folder):
    environment = {**os.environ, "DEBUGINFOD_URLS": ""}
    subprocess.run(["gdb", "-nx", "-batch", "--readnever", "-p", str(pid), "-ex", f"gcore {folder}/gcore"],
                   check=True, capture_output=True, env=environment)
    return folder / "gcore"


def take_core(writer, pid, folder):
    """The kernel's is for SIGXCPU, which ends the target: Python and the JVM leave that alone."""
    if writer == "gcore":
        return gcore(pid, folder)
    os.kill(pid, signal.SIGXCPU)
    return core_left_by(pid, folder)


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

    def names(self):
        return {thread["name"]: tid for tid, thread in self.threads.items()}

    def functions(self, tid):
        return [frame["function"] for frame in self.threads[tid]["frames"]]


def without_names(text):
    """A core has the names of neither threads nor other processes."""
    return re.sub(r"(\d) \([^()]*\)", r"\1", text)


def essence(dump):
    """What a live dump and a core's have in common."""
    findings = [(finding["kind"], finding["proven"], finding["tids"], without_names(finding["text"]),
                 [without_names(line) for line in finding["details"]])
                for finding in dump.findings if finding["kind"] not in ("signal", "core_gap")]
    threads = {tid: (thread["state"], thread["wait"], thread["frames"], thread["truncated"])
               for tid, thread in dump.threads.items()}
    return findings, threads
