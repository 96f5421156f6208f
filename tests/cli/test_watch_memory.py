"""`stakeout watch` beside a server that keeps forking, and loading libraries that it has never loaded before."""

import os
import re
import signal
import statistics
import time
from collections import Counter
from contextlib import suppress

import pytest
from tests.support.harness import SANITIZED, TARGETS, figures, folded, status_of, wait_until
from tests.support.java import scene
from tests.support.python import PYTHON
from tests.support.recorded import query
from tests.support.watching import Watch, churning_server, dump_in, process_tree, rows_of

MOST_FUNCTIONS = 1 << 14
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


@pytest.mark.parametrize("module", ["generated.py", "shop"])
def test_generated_functions_are_forgotten_and_a_lasting_wait_keeps_its_own(start, tmp_path, module):
    folder = TARGETS / "watch"
    target = start(*(scene(source=folder / "Generated.java") if module == "shop" else [PYTHON, folder / module]))
    seen, most_rows = set(), 0
    with Watch(tmp_path, "-p", target.pid, "-r", 50, "--keep", "1s", "--every", "1s") as watch:
        def has_met_two_generations():
            nonlocal most_rows
            path = watch.next_file()[1]
            for stack in folded("report", path):
                numbers = [int(number) for number in re.findall(r"[mM]ade_(\d+)", ";".join(stack))]
                assert all(b == a + 1 for a, b in zip(numbers, numbers[1:])), stack
                seen.update(numbers)
            most_rows = max(most_rows, query(path, f"SELECT count(*) FROM modules WHERE name = '{module}'")[0][0])
            names = [row["name"] for row in rows_of(path, "functions") if re.search("[mM]ade_|for_ever", row["name"])]
            assert len(names) == len(set(names))
            return len(seen) > 2.2 * MOST_FUNCTIONS

        wait_until(has_met_two_generations, "the first functions have been forgotten", timeout=600)
        os.kill(watch.pid, signal.SIGUSR1)
        [incident] = wait_until(lambda: list(tmp_path.glob("*-signal.stakeout")), "there is an incident", timeout=60)
        watch.stop()
    # A span in which the functions were listed afresh has their module twice.
    assert most_rows >= 2 and "wait_for_ever" in dump_in(incident)
    assert any("wait_for_ever" in name for stack in folded("report", incident) for name in stack)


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
