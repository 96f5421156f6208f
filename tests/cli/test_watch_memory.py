"""`stakeout watch` beside a server that keeps forking, and loading libraries that it has never loaded before."""

import os
import statistics
import time
from collections import Counter
from contextlib import suppress

import pytest
from tests.support.harness import SANITIZED, figures, folded, status_of, wait_until
from tests.support.watching import Watch, churning_server, process_tree

LASTING = {"stakeout", "stake-sampler", "stake-names", "stake-unwind"}


def rounds_of(server):
    server.process.stdin.write(b"\n")
    return figures(server.read_line())["rounds"]


def assert_rightly_named(*paths):
    """Each library's function is under its own caller, although their ids and addresses are used again and again."""
    seen = Counter()
    for stack, count in folded("report", *paths).items():
        for colour in ("red", "blue"):
            if f"{colour}_work" in stack and stack[0] != "[truncated]":
                assert f"call_{colour}" in stack, stack
                seen[colour] += count
    assert seen["red"] and seen["blue"]


def test_names_stay_right_while_old_ones_are_forgotten(start, tmp_path):
    server = start(*churning_server(), cwd=tmp_path)
    with Watch(tmp_path / "out", "-p", server.pid, "--children", "-r", 100, "--keep", "1s", "--every", "1s") as watch:
        watch.await_target(server)
        enough = rounds_of(server) + 200
        wait_until(lambda: rounds_of(server) > enough, "hundreds of libraries were loaded", timeout=300, pause=0.2)
        assert_rightly_named(*(path for _, path in watch.stop()))


def usage_of(watch):
    """The private memory in kB, and the descriptors, of each of our processes that lasts."""
    usage = {}
    for pid in process_tree(watch.pid):
        with suppress(OSError, KeyError):
            status = status_of(pid)
            name = status["Name"]
            # The front's workers have its name.
            if name in LASTING and name not in usage and (name != "stakeout" or pid == watch.pid):
                usage[name] = (int(status["RssAnon"].split()[0]), len(os.listdir(f"/proc/{pid}/fd")))
    return usage


@pytest.mark.soak
def test_memory_and_descriptors_stay_flat(start, tmp_path):
    """STAKEOUT_SOAK_SECONDS sets its length. The first quarter warms up. A leak shows in each later one; debug
    information that is first needed late shows only in one. With -s it prints the median of each eighth."""
    if SANITIZED:
        pytest.skip("the sanitizer holds on to freed memory")
    seconds = float(os.environ.get("STAKEOUT_SOAK_SECONDS", 300))
    server = start(*churning_server(), cwd=tmp_path)
    with Watch(tmp_path / "out", "-p", server.pid, "--children", "-r", 100, "--keep", "5s", "--every", "5s",
               "--stall", "500ms", "--max-size", "5M", "--exec", "true") as watch:
        watch.await_target(server)
        readings = []
        for _ in range(200):
            time.sleep(seconds / 200)
            readings.append(usage_of(watch))
        print(f"\n{rounds_of(server):.0f} children and twice as many libraries in {seconds:.0f} s")
        paths = [path for _, path in watch.stop()]

    grown = []
    for name in sorted(LASTING):
        for index, unit, slack in ((0, "kB", 128), (1, "descriptors", 2)):
            eighths = [statistics.median(reading[name][index] for reading in readings[at:at + 25] if name in reading)
                       for at in range(0, 200, 25)]
            print(f"{name:14}{unit:12}", *(f"{figure:7.0f}" for figure in eighths))
            if all(eighths[at + 2] > eighths[at] * 1.01 + slack for at in (3, 5)):
                grown.append(f"{name}: {unit}")
    assert not grown
    assert sum(path.stat().st_size for path in watch.folder.iterdir()) <= 5 << 20
    assert_rightly_named(*paths[-3:])
