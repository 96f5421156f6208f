"""Recordings with known contents, for tests whose answers must be exact."""

import json
import subprocess
from collections import Counter
from typing import NamedTuple, Optional

from tests.support.harness import BUILD

STATES = "running runnable lock condition io poll sleep disk stopped child other gil".split()
PROGRAM = "/srv/shop/shop"
LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"


class Frame(NamedTuple):
    name: str
    module: str = PROGRAM
    file: str = "/src/shop.c"
    line: int = 12
    first_line: int = 10
    full_name: Optional[str] = None
    inlined: bool = False


def libc(*names):
    return [Frame(name, LIBC, "", 0, 0) for name in names]


def kernel(*names):
    return [Frame(name, "[kernel]", "", 0, 0) for name in names]


def ns(seconds):
    return round(seconds * 1e9)


def index_in(table, key):
    return table.setdefault(key, len(table))


class Profile:
    """Each thread's samples follow one another in time, and the longest thread sets the duration."""

    def __init__(self, rate_hz=100, launched=False, verdict=None, build_id="b1d0", counters=(), **run):
        self.run = {"rate_hz": rate_hz, "launched": launched, "verdict": verdict, "counters": list(counters), **run}
        self.build_id = build_id
        self.processes, self.threads, self.samples = [], [], []
        self.modules, self.locations, self.clocks = {}, {}, Counter()

    def process(self, pid, name, command_line=""):
        self.processes.append({"pid": pid, "name": name, "command_line": command_line})
        return self

    def thread(self, tid, name, ran=True, estimated=False, methods=0, involvement=0):
        """Of the last process. The samples that follow are its own."""
        thread = {"tid": tid, "name": name, "ran": ran, "estimated": estimated, "events": 30 if ran and tid else 0}
        self.threads.append({**thread, "methods": methods, "involvement": involvement,
                             "process": len(self.processes) - 1})
        return self

    def sample(self, seconds, stack, state="running", cpu=None, system=0, truncated=False, ticks=None, holds_gil=False,
               **context):
        """`stack` is frames or names from the root, or None for unsampled time. `ticks` is when it was seen and for
        how long, where that is not all of its time. `context` is a `title`, and locks that it `awaits` and `holds`."""
        thread = len(self.threads) - 1
        cpu = seconds if cpu is None and state == "running" else cpu or 0
        time_ns, span_ns = map(ns, ticks) if ticks else (self.clocks[thread], ns(seconds))
        sample = {"thread": thread, "state": STATES.index(state), "time_ns": time_ns, "span_ns": span_ns}
        sample.update(wall_ns=ns(seconds), cpu_ns=ns(cpu), system_ns=ns(system), truncated=truncated,
                      holds_gil=holds_gil, **context)
        if stack is not None:
            sample.update(locations=self.locate(stack), samples=max(1, round(span_ns / 1e9 * self.run["rate_hz"])))
        self.samples.append(sample)
        self.clocks[thread] += ns(seconds)
        return self

    def count(self, counter, events, stack, at=0, samples=None):
        """Events at a moment, `at` seconds into the run. By default each has a sample."""
        sample = {"thread": len(self.threads) - 1, "counter": self.run["counters"].index(counter), "events": events}
        sample.update(time_ns=ns(at), count_samples=events if samples is None else samples)
        self.samples.append(sample if stack is None else {**sample, "locations": self.locate(stack)})
        return self

    def locate(self, stack):
        calls = []
        for frame in (Frame(frame) if isinstance(frame, str) else frame for frame in stack):
            calls.append((frame, *calls.pop()) if frame.inlined else (frame,))
        return [index_in(self.locations, frames) for frames in reversed(calls)]

    def save(self, path):
        locations = [
            {
                "module": index_in(self.modules, frames[-1].module),
                "places": [{**frame._asdict(), "named": "+0x" not in frame.name} for frame in frames],
            }
            for frames in self.locations
        ]
        profile = {
            **self.run,
            "duration_ns": max(self.clocks.values(), default=ns(1)),
            "modules": [{"path": module, "build_id": self.build_id} for module in self.modules],
            "locations": locations,
            "processes": self.processes,
            "threads": self.threads,
            "samples": self.samples,
        }
        subprocess.run([BUILD / "tests/tools/build_recording", path], input=json.dumps(profile), text=True, check=True)
        return path


def one_thread(**run):
    return Profile(**run).process(4121, "shop").thread(4121, "shop")
