"""What every end-to-end test needs: the program under test, targets built from source, and their output."""

import fcntl
import hashlib
import json
import os
import select
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ROOT / "tests" / "targets"
BUILD = ROOT / os.environ.get("STAKEOUT_BUILD", "build")
STAKEOUT = BUILD / ("static/stakeout" if os.environ.get("STAKEOUT_STATIC") else "stakeout")
SANITIZED = BUILD.name == "san"
FIXTURES = ROOT / os.environ.get("STAKEOUT_FIXTURES", "build/fixtures")
NOBODY = 65534
MACHINE = os.uname().machine
KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))
# How much longer a test samples under the emulation of `make matrix`, to get as many samples.
SLOWDOWN = 4 if "STAKEOUT_GUEST" in os.environ else 1
HAS_ZYDIS_4 = Path("/usr/include/Zydis/Disassembler.h").exists()


def cached(name, ingredients, make):
    """The file `name`, which make(path) builds once for each distinct value of `ingredients`."""
    folder = FIXTURES / hashlib.sha256(repr((name, ingredients)).encode()).hexdigest()[:16]
    if (folder / ".done").exists():  # perhaps by another user, whose lock we could not open
        return folder / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            make(folder / name)
            (folder / ".done").touch()
    return folder / name


def build(source, *flags, compiler=None, name=None):
    """Compiles a file of tests/targets, with -O2 -g unless `flags` say otherwise."""
    path = TARGETS / source
    compiler = compiler or ("g++" if path.suffix == ".cpp" else "gcc")
    command = [compiler, "-O2", "-g", "-pthread", str(path), *map(str, flags), "-ldl", "-lutil", "-lrt"]
    if compiler == "musl-gcc" and MACHINE == "aarch64":
        command.append("-mno-outline-atomics")  # They need glibc's __getauxval.
    texts = [file.read_bytes() for file in [path, *sorted(path.parent.glob("*.h"))]]

    def make(out):
        # gcc 10 leaves the .dwo file in the current folder.
        subprocess.run([*command, "-o", out], check=True, cwd=out.parent if "-gsplit-dwarf" in flags else None)

    return cached(name or path.stem, (command, texts), make)


def wait_until(condition, what, timeout=20, pause=0.002):
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(pause)
    return result


def growing_durations(first_ms, what):
    """Seconds for one run after another, until the caller has the samples that it needs. On a starved machine a
    short run can end without them. What the caller checks must hold for every run."""
    duration_ms = first_ms
    while duration_ms < 20_000:
        yield duration_ms / 1000
        duration_ms *= 2
    raise AssertionError(f"timed out sampling until {what}")


def status_of(pid, tid=None):
    text = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text(errors="replace")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


class Target:
    """A process that a test started, in a session of its own."""

    def __init__(self, command, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
        self.process = subprocess.Popen([str(word) for word in command], bufsize=0, start_new_session=True, **options)
        self.pid = self.process.pid

    def read_line(self, timeout=60):
        assert select.select([self.process.stdout], [], [], timeout)[0], "the target printed nothing"
        return self.process.stdout.readline().decode(errors="replace").rstrip("\n")

    def finish(self, timeout=60):
        """Closes the target's input, waits for its end, and returns the rest of what it printed."""
        return self.process.communicate(timeout=timeout)[0].decode(errors="replace")

    @property
    def tids(self):
        return sorted(int(name) for name in os.listdir(f"/proc/{self.pid}/task"))

    @property
    def state(self):
        return status_of(self.pid)["State"][0]

    @property
    def tracer_pid(self):
        return int(status_of(self.pid)["TracerPid"])

    def wait_until_blocked(self):
        wait_until(lambda: all(status_of(self.pid, tid)["State"][0] != "R" for tid in self.tids), "all threads block")

    def kill(self):
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout):
            if stream:
                stream.close()


def stakeout(*arguments, status=0, program=STAKEOUT, timeout=120, **options):
    """Runs stakeout to its end, and checks the exit status unless `status` is None."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    result = subprocess.run([str(word) for word in (program, *arguments)], text=True, timeout=timeout, **options)
    assert status is None or result.returncode == status, result.stderr
    assert "Sanitizer" not in (result.stderr or "") and "runtime error:" not in (result.stderr or ""), result.stderr
    return result


def fill_pipe(writer, byte):
    """Gives how many it took."""
    get_pipe_size = 1032  # Python has F_GETPIPE_SZ from 3.10
    return os.write(writer, byte * fcntl.fcntl(writer, get_pipe_size))


def parse_folded(text):
    """Counts by stack, each a tuple of frames from the root."""
    stacks = Counter()
    for line in text.splitlines():
        frames, count = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(count)
    return stacks


def folded(*arguments, **options):
    return parse_folded(stakeout(*arguments, "-f", "folded", **options).stdout)


def as_json(*arguments, **options):
    return json.loads(stakeout(*arguments, "-f", "json", **options).stdout)


def rows_by_name(report, view=0):
    return {row["name"]: row for row in report["views"][view]["rows"]}


def figures(line):
    """The numbers in a target's line of name=value words."""
    return {name: float(value) for name, _, value in (word.partition("=") for word in line.split()) if value}
