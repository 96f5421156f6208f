"""For tests and benchmarks of `stakeout watch`."""

import os
import queue
import signal
import threading
import uuid
from contextlib import suppress
from pathlib import Path

from tests.support.harness import as_json, build, wait_until
from tests.support.sampling import Run


def unique_name():
    """No other process has it, so --name finds only those of one test."""
    return "w" + uuid.uuid4().hex[:12]


def service(folder=None, name=None):
    """The program of tests/targets/watch/service.c, under another name if one is given."""
    program = build("watch/service.c")
    if not name:
        return program
    with suppress(FileExistsError):
        (folder / name).symlink_to(program)
    return folder / name


def churning_server():
    """Its command line. It fills the current folder."""
    libraries = [build("watch/plugin.c", "-shared", "-fPIC", f"-DNAME={name}_work", name=f"{name}.so")
                 for name in ("red", "blue")]
    return [build("watch/churn.c"), *libraries]


def order(target, text, wait=True):
    target.process.stdin.write(text.encode() + b"\n")
    if wait:
        assert target.read_line() == "done"


def process_tree(pid):
    found = [pid]
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                found += process_tree(int(child))
    return found


class Watch(Run):
    """Its lines are read as they come. Each is the time, the reason and the path."""

    def __init__(self, folder, *arguments, **options):
        super().__init__("-o", folder, *arguments, verb=["watch"], **options)
        self.folder, self.messages, self._lines = folder, [], queue.Queue()
        self._readers = [
            threading.Thread(target=lambda: [self._lines.put(line.rstrip("\n")) for line in self.process.stdout]),
            threading.Thread(target=lambda: [self.messages.append(line) for line in self.process.stderr]),
        ]
        for reader in self._readers:
            reader.start()

    def __exit__(self, *_):
        self.process.kill()
        self._join()
        super().__exit__()

    def _join(self):
        for reader in self._readers:
            reader.join()

    def await_message(self, text, count=1):
        wait_until(lambda: sum(text in line for line in self.messages) >= count, f"it says {text}", timeout=60)

    def await_target(self, target, ticks=20):
        """Until it has seen the target's threads wait for a while."""
        self.await_message(f"watching process {target.pid} ")
        self.wait_for_ticks(ticks)

    def next_file(self):
        _, reason, path = self._lines.get(timeout=60).split("  ")
        return reason, Path(path)

    def ask(self):
        """The recording for a SIGUSR1, which must be the next file."""
        os.kill(self.pid, signal.SIGUSR1)
        reason, path = self.next_file()
        assert reason == "signal: asked for by SIGUSR1"
        return path

    def rest(self, status=0):
        """Waits for the end, and gives the reasons and paths of the lines that have not been read."""
        self.process.wait(timeout=60)
        self._join()
        stderr = "".join(self.messages)
        assert self.process.returncode == status, stderr
        assert "Sanitizer" not in stderr and "runtime error:" not in stderr, stderr
        return [self.next_file() for _ in range(self._lines.qsize())]

    def stop(self, status=0):
        self.process.terminate()
        return self.rest(status)


def rows_of(path, view):
    return as_json("report", path, "--view", view)["views"][0]["rows"]


def dump_in(path):
    return "\n".join(row["line"] or "" for row in rows_of(path, "dump"))
