"""Targets that hang in a known way, and their dumps."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.harness import KERNEL, TARGETS, as_json, build, cached, stakeout, status_of, wait_until

# `make matrix` names the root of an older glibc, against which the locks are then built and run.
SYSROOT = os.environ.get("STAKEOUT_SYSROOT")


def libc_without_debug_information():
    """A folder with a copy of libc that nothing ties to its debug file, as most users have it."""
    libc = subprocess.run(["gcc", "-print-file-name=libc.so.6"], capture_output=True, text=True, check=True).stdout
    strip = ["objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", libc.strip()]
    version = Path(libc.strip()).stat().st_mtime
    return cached("libc.so.6", version, lambda out: subprocess.run([*strip, out], check=True))


def locks(kind="bare"):
    source = "hangs/locks.c"
    flags = {"O0": ["-O0"], "static-stripped": ["-static", "-s"], "musl-static": ["-static"]}.get(kind, [])
    if kind.startswith("musl"):
        return build(source, *flags, compiler="musl-gcc")
    if SYSROOT:
        flags += [f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{SYSROOT}/usr/lib64",
                  f"-Wl,-rpath,{SYSROOT}/lib64,--dynamic-linker={SYSROOT}/lib64/ld-linux-x86-64.so.2"]
    elif kind == "bare":
        flags += [f"-Wl,-rpath,{libc_without_debug_information().parent}"]
    return build(source, *flags)


def processes():
    return build("hangs/processes.c", f"-Wl,-rpath,{libc_without_debug_information().parent}")


def line_of(source, mark):
    lines = (TARGETS / "hangs" / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"line: {mark}" in line)


def family(pid):
    """The threads of a process and its descendants, by id: their `status`."""
    threads = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            threads[int(task.name)] = status_of(pid, task.name)
            for child in (task / "children").read_text().split():
                threads.update(family(child))
    return threads


def switches(threads):
    return {tid: (each["voluntary_ctxt_switches"], each["nonvoluntary_ctxt_switches"]) for tid, each in threads.items()}


def settle(target, running=0):
    """Waits until all but `running` threads of the target's family have come to rest. Gives their ids by name."""

    def at_rest():
        before, after = family(target.pid), family(target.pid)
        resting = [tid for tid, each in after.items() if each["State"][0] != "R"]
        unmoved = all(switches(before).get(tid) == switches(after)[tid] for tid in resting)
        return unmoved and len(resting) == len(after) - running and after

    names = {}
    for tid, status in sorted(wait_until(at_rest, "the target hangs").items()):
        names.setdefault(status["Name"], tid)
    return names


class Dump:
    def __init__(self, pid, *arguments, **options):
        self.json = as_json("dump", pid, *arguments, **options)
        self.threads = {thread["tid"]: thread for thread in self.json["threads"]}
        self.deadlocks = [sorted(cycle) for cycle in self.json["deadlocks"]]
        self.findings = self.json["findings"]
        self.kinds = [finding["kind"] for finding in self.findings]
        self.verdict = self.json["verdict"]

    def wait(self, tid):
        return self.threads[tid]["wait"]


def dump_text(pid, *arguments, **options):
    return stakeout("dump", "-p", pid, *arguments, **options).stdout


def shows_wait_channel(tid):
    """Whether wchan names a function. On some kernels before 5.16 it never does.

    Later ones give "0" too, for a moment, after a thread has blocked."""
    return KERNEL >= (5, 16) or Path(f"/proc/{tid}/wchan").read_text() != "0"


def assert_kernel_stack_has(thread, word):
    """An ordinary user gets the wait channel only."""
    if thread["kernel_stack"] or shows_wait_channel(thread["tid"]):
        assert word in thread["kernel_stack"]
