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
    ROOT, STAKEOUT, Row, Unavailable, at_most, build, compare, interleave, need, peak_memory_mb, run, scratch,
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
COMPILE = f"for i in 1 2 3 4 5 6 7 8; do g++ -O2 -S -o /dev/null {ROOT}/tests/targets/reports/job.cpp; done"

# perf's cheapest options for the same facts. It also skips the inlined frames that our reports include, since
# looking them up makes it many times slower.
PERF_REPORT = ["report", "--stdio", "--no-inline"]
PERF_OPTIONS = {
    "--children -g none": ["--view functions", "--view summary", "--view lines", "-f json", "-f csv"],
    "--children -g none --sort dso": ["--view modules"],
    "--no-children -g none --sort pid": ["--view threads", "--view processes"],
    "--children -g caller": ["--view tree", "-f html"],
    "--no-children -g callee": ["--view bottom-up", "--view waits", "--view stalls"],
    "--children -g callee --symbols {function}": ["--view callers={function}"],
    "--no-children -g folded": ["-f folded", "-f svg", "-f pprof", "-f speedscope"],
}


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
    # perf sees no waiting thread, so count only those of our samples that it could have taken too.
    with closing(sqlite3.connect(ours)) as database:
        (running,) = database.execute("SELECT sum(samples) FROM tallies WHERE state = 0").fetchone()
    return Recorded(name, ours, perf, running / int(found[1]))


def record_compiler(folder: Path) -> Recorded:
    """Both launch the same work, so nothing is scaled."""
    ours, perf = folder / "compile.stakeout", folder / "compile.perf"
    run(STAKEOUT, "-r", RATE_HZ, "-o", ours, "--", "sh", "-c", COMPILE)
    run(*PERF_RECORD, "-N", "-e", "cpu-clock", "-o", perf, "sh", "-c", COMPILE)
    return Recorded("g++", ours, perf, 1)


def report_s(recording: Path, *options: object) -> float:
    return run(STAKEOUT, "report", recording, *options).wall_s


def perf_s(recorded: Recorded, command: str, *options: object) -> float:
    return run("perf", command, "-i", recorded.perf, *options).wall_s * recorded.perf_scale


def size_row(recorded: Recorded) -> Row:
    return Row(f"size of a recording of {recorded.name}", "perf record, DWARF stacks", times_as_fast(50),
               [recorded.ours.stat().st_size / 1e6], [recorded.perf.stat().st_size / 1e6 * recorded.perf_scale], "MB")


def hottest_function(recording: Path) -> str:
    report = json.loads(run(STAKEOUT, "report", recording, "--metric", "cpu", "-f", "json").stdout)
    return str(report["views"][0]["rows"][0]["name"])


def report_rows(recorded: Recorded, function: str) -> Iterator[Row]:
    def words(options: str) -> list[str]:
        return [word.format(function=function) for word in options.split()]

    for options, choices in PERF_OPTIONS.items():
        *ours, peer = interleave([*(partial(report_s, recorded.ours, *words(choice)) for choice in choices),
                                  partial(perf_s, recorded, *PERF_REPORT, *words(options))], rounds=3)
        for choice, figures in zip(choices, ours):
            name = choice.split()[1].partition("=")[0]
            yield Row(f"{name} of {recorded.name}", "perf report --no-inline", times_as_fast(5), figures, peer)


def report_memory_row(recorded: Recorded) -> Row:
    return compare(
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
    need("perf", "g++")
    programs: dict[str, list[object]] = {
        "python3": ["/usr/bin/python3", "-c", BUSY_PYTHON], "inlined C++": [build("scatter.cpp")]}
    with scratch() as folder:
        both = {name: record_both(name, command, folder) for name, command in programs.items()}
        for name, recorded in both.items():
            yield size_row(recorded)
            yield from report_rows(recorded, hottest_function(recorded.ours))
            yield report_memory_row(recorded)
            yield compare(f"end of sampling to folded stacks, {name}", "perf script", times_as_fast(10), rounds=3,
                          ours=partial(ending_s, programs[name]), peer=partial(perf_s, recorded, "script"))
            yield recording_memory_row(name, programs[name], folder)
        yield from report_rows(record_compiler(folder), "malloc")
        yield from annotation_rows(both["inlined C++"], "main")
        yield from growth_rows(both["python3"].ours)
