"""The check of a stack's libraries during its stop costs little time and few samples."""

import os
import shutil

from tests.support.harness import STAKEOUT, as_json, build, growing_durations
from tests.support.repairs import stopping
from tests.support.sampling import Run, samples_in
from tests.support.stacks import TRUNCATED, sample


def libraries(folder, count):
    """They run no code of their own while they are loaded. They look old, since a file just written is in doubt."""
    library = build("unwind/plugin.c", "-shared", "-fPIC", "-nostartfiles", "-DNAME=alpha", name="alpha.so")
    paths = [shutil.copy(library, folder / f"{number}.so") for number in range(count)]
    for path in paths:
        os.utime(path, (0, 0))
    return paths


def start_host(start, mode, paths):
    return start(build("unwind/plugin_host.c"), mode, *paths)


def test_stop_checks_few_of_the_hundreds_of_libraries_that_a_stack_points_into(start, tmp_path):
    target, log = start_host(start, "listed", libraries(tmp_path, 300)), tmp_path / "calls"
    for duration in growing_durations(200, "there is a stop"):
        stops = as_json("-f", "--seccomp-bpf", "-e", "trace=readlink,readlinkat", "-o", log,
                        build("unwind/without_query.c"), *stopping(STAKEOUT), "-p", target.pid, "-d", duration,
                        program="strace", env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})["run"]["stops"]
        if stops:
            break
    assert 0 < log.read_text().count("/map_files/") < 100 * stops


def test_samples_in_libraries_that_have_just_been_loaded_are_kept(start, tmp_path):
    """Each sample is the first in its library."""
    target = start_host(start, "in-turn", libraries(tmp_path, 60))
    with Run("-p", target.pid, "-r", 10, "-f", "json", command=stopping(STAKEOUT)) as run:
        run.wait_for_ticks(3)
        target.process.stdin.write(b"\n")
        summary = run.report(timeout=120)["run"]
    assert summary["samples"] - summary["truncated"] > 0.6 * summary["stops"] > 0


def test_library_that_comes_and_goes_costs_no_samples_of_another(start, tmp_path):
    """The maps are too long to be copied during a stop."""
    target = start_host(start, "churn", libraries(tmp_path, 2))
    stacks = sample(target, until=lambda stacks: samples_in(stacks, "alpha_hidden") > 100)
    assert stacks[(TRUNCATED,)] < 0.02 * sum(stacks.values())
