"""Recordings and reports beside perf's, at the same number of samples; and from 1 to 10 million samples."""

import json
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .kit import (
    STAKEOUT, Row, Unavailable, at_most, build, compare, interleave, need, peak_memory_mb, run, scratch,
    started, times_as_fast,
)

RATE_HZ = 1000
RECORDED_S = 10
PERF_RECORD = ["perf", "record", "-q", "-F", RATE_HZ, "--call-graph", "dwarf"]
BUSY_PYTHON = """
import json, re
print("ready", flush=True)
while True:
    rows = json.loads(json.dumps([{str(i): [i] * 5} for i in range(500)]))
    re.findall(r"[0-9]+", str(sorted(rows, key=str)))
"""
TABLES = ["summary", "functions", "modules", "lines", "threads", "processes", "waits", "stalls", "tree", "bottom-up"]
FORMATS = ["folded", "json", "csv", "svg", "html", "pprof", "speedscope"]


@dataclass(frozen=True)
class Recorded:
    """One program, recorded by both."""

    name: str
    ours: Path
    perf: Path
    perf_scale: float  # our samples per sample of perf's: its size and times are scaled by this


def record_both(name: str, command: Sequence[object], folder: Path) -> Recorded:
    ours, perf = folder / f"{name}.stakeout", folder / f"{name}.perf"
    with started(*command) as target:
        run(STAKEOUT, "-p", target.pid, "-d", RECORDED_S, "-r", RATE_HZ, "-o", ours)
        attempt = run(*PERF_RECORD, "-o", perf, "-p", target.pid, "--", "sleep", RECORDED_S, check=False)
    found = re.search(r"SAMPLE events: +(\d+)", run("perf", "report", "-i", perf, "--stats", check=False).stdout)
    if not found:
        raise Unavailable(f"perf cannot record here: {attempt.stderr.strip()}")
    # perf sees no waiting thread, so only those of our samples count that it could have taken too.
    with closing(sqlite3.connect(ours)) as database:
        (running,) = database.execute("SELECT sum(samples) FROM tallies WHERE state = 0").fetchone()
    return Recorded(name, ours, perf, running / int(found[1]))


def report_s(recording: Path, *options: object) -> float:
    return run(STAKEOUT, "report", recording, *options).wall_s


def perf_s(recorded: Recorded, command: str, *options: object) -> float:
    return run("perf", command, "-i", recorded.perf, *options).wall_s * recorded.perf_scale


def size_row(recorded: Recorded) -> Row:
    return Row(f"size of a recording of {recorded.name}", "perf record, DWARF stacks", times_as_fast(50),
               [recorded.ours.stat().st_size / 1e6], [recorded.perf.stat().st_size / 1e6 * recorded.perf_scale], "MB")


def report_rows(recorded: Recorded) -> Iterator[Row]:
    hottest = json.loads(run(STAKEOUT, "report", recorded.ours, "--metric", "cpu", "-f", "json").stdout)
    views = [*TABLES, f"callers={hottest['views'][0]['rows'][0]['name']}"]
    choices = [("--view", view) for view in views] + [("-f", name) for name in FORMATS]
    *ours, peer = interleave([*(partial(report_s, recorded.ours, *choice) for choice in choices),
                              partial(perf_s, recorded, "report", "--stdio")], rounds=3)
    for (_, name), figures in zip(choices, ours):
        yield Row(f"{name.partition('=')[0]} of {recorded.name}", "perf report", times_as_fast(5), figures, peer)
    yield compare(
        f"peak memory of a report of {recorded.name}", "perf report", at_most(0.5), unit="MB", rounds=3,
        ours=lambda: peak_memory_mb(STAKEOUT, "report", recorded.ours),
        peer=lambda: peak_memory_mb("perf", "report", "-i", recorded.perf, "--stdio"))


def annotation_rows(recorded: Recorded, function: str) -> Iterator[Row]:
    source, code, peer = interleave([
        partial(report_s, recorded.ours, "--view", f"source={function}"),
        partial(report_s, recorded.ours, "--view", f"disasm={function}"),
        partial(perf_s, recorded, "annotate", "--stdio", function)], rounds=3)
    yield Row(f"source of {recorded.name}", "perf annotate", times_as_fast(5), source, peer)
    yield Row(f"disasm of {recorded.name}", "perf annotate", times_as_fast(5), code, peer)


def ending_s(command: Sequence[object]) -> float:
    """From Ctrl-C, which ends the sampling, until the folded stacks are written."""
    with started(*command) as target, started(
        STAKEOUT, "-p", target.pid, "-r", RATE_HZ, "-f", "folded", ready=False, stderr=subprocess.DEVNULL
    ) as sampler:
        time.sleep(RECORDED_S)
        start = time.perf_counter()
        sampler.process.send_signal(signal.SIGINT)
        stacks = sampler.finish()
        if sampler.process.returncode or not stacks:
            raise RuntimeError("the run gave no folded stacks")
        return time.perf_counter() - start


def recording_memory_row(name: str, command: Sequence[object], folder: Path) -> Row:
    with started(*command) as target:
        return compare(
            f"peak memory while recording {name}", "perf record, DWARF stacks", at_most(0.5), unit="MB", rounds=3,
            ours=lambda: peak_memory_mb(STAKEOUT, "-p", target.pid, "-d", 2, "-r", RATE_HZ, "--force",
                                        "-o", folder / "memory.stakeout"),
            peer=lambda: peak_memory_mb(*PERF_RECORD, "-o", folder / "memory.perf", "-p", target.pid, "--", "sleep", 2))


def lengthen(recording: Path, rows_wanted: int) -> Path:
    """The same run over and over, until it has that many rows of samples."""
    longer = Path(shutil.copy(recording, recording.with_name(f"{rows_wanted}.stakeout")))
    with closing(sqlite3.connect(longer)) as database:
        count, length_ns = database.execute("SELECT count(*), (SELECT sampled_ns FROM run) FROM samples").fetchone()
        times = round(rows_wanted / count)
        database.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TEMP TABLE once AS SELECT * FROM samples ORDER BY id;
            WITH RECURSIVE turns(turn) AS (SELECT 1 UNION ALL SELECT turn + 1 FROM turns WHERE turn < {times - 1})
            INSERT INTO samples SELECT NULL, thread, stack, state, samples, wall_ns, cpu_ns, system_ns,
                time_ns + turn * {length_ns}, span_ns FROM turns CROSS JOIN once;
            UPDATE tallies SET samples = samples * {times}, wall_ns = wall_ns * {times}, cpu_ns = cpu_ns * {times},
                system_ns = system_ns * {times};
            UPDATE run SET duration_ns = {times * length_ns}, sampled_ns = {times * length_ns}""")
    return longer


def growth_rows(recording: Path) -> Iterator[Row]:
    small, large = lengthen(recording, 1_000_000), lengthen(recording, 10_000_000)
    cases = {"functions": ["--view", "functions"], "stalls": ["--view", "stalls"], "--time": ["--time", "1s..1h"],
             "html": ["-f", "html"]}
    for name, options in cases.items():
        yield compare(f"{name}, 10 million samples", "1 million", at_most(10), rounds=3,
                      ours=partial(report_s, large, *options), peer=partial(report_s, small, *options))
        if name != "html":
            yield compare(f"peak memory of {name}, 10 million samples", "1 million", at_most(1.1), unit="MB", rounds=1,
                          ours=partial(peak_memory_mb, STAKEOUT, "report", large, *options),
                          peer=partial(peak_memory_mb, STAKEOUT, "report", small, *options))


def rows() -> Iterator[Row]:
    need("perf")
    programs: dict[str, list[object]] = {
        "python3": ["/usr/bin/python3", "-c", BUSY_PYTHON], "inlined C++": [build("scatter.cpp")]}
    with scratch() as folder:
        both = {name: record_both(name, command, folder) for name, command in programs.items()}
        for name, recorded in both.items():
            yield size_row(recorded)
            yield from report_rows(recorded)
            yield compare(f"end of sampling to folded stacks, {name}", "perf script", times_as_fast(10), rounds=3,
                          ours=partial(ending_s, programs[name]), peer=partial(perf_s, recorded, "script"))
            yield recording_memory_row(name, programs[name], folder)
        yield from annotation_rows(both["inlined C++"], "main")
        yield from growth_rows(both["python3"].ours)
