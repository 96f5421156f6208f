"""Threads that wait do not dilute what is said about the work."""

import re

import pytest
from tests.support.built_profile import one_thread
from tests.support.harness import as_json, build, growing_durations, stakeout
from tests.support.recorded import version_1


@pytest.fixture
def diluted(tmp_path):
    profile = one_thread().sample(2, ["multiply"], truncated=True).thread(0, "[unsampled]").sample(1, None)
    for tid in range(5000, 5019):
        profile.thread(tid, "pool", ran=False).sample(2, ["worker", "pause"], "sleep")
    return profile.save(tmp_path / "diluted.stakeout")


def test_the_truncated_share_is_of_the_cpu_time(diluted):
    assert "100% truncated by CPU time (5.0% by wall time)" in stakeout("report", diluted, "--view", "summary").stdout
    run = as_json("report", diluted)["run"]
    assert (run["truncated_cpu_share"], run["truncated_wall_share"]) == (1, 0.05)


def test_without_cpu_time_it_is_of_the_waits(tmp_path):
    profile = one_thread().sample(1, ["read"], "io", truncated=True).sample(3, ["main", "read"], "io")
    recording = profile.save(tmp_path / "waits.stakeout")
    assert "25.0% truncated;" in stakeout("report", recording, "--view", "summary").stdout
    assert as_json("report", recording)["run"]["truncated_cpu_share"] is None


def test_the_closing_line_has_the_summary_s_share(start):
    target = start(build("lost_caller.c"))
    for seconds in growing_durations(300, "a sample meets the thread running"):
        result = stakeout("-p", target.pid, "-d", f"{seconds}s", "--view", "summary")
        if share := re.search(r"([\d.]+)% truncated by CPU time \(([\d.]+)% by wall time\)", result.stderr):
            break
    assert float(share[1]) > 90 and float(share[2]) < 10 and share[0] in result.stdout


def test_the_summary_gives_the_shares_of_the_threads_that_worked(diluted):
    assert "\nOn-CPU   100%" in stakeout("report", diluted, "--view", "summary").stdout


def test_a_module_with_all_the_cpu_time_gets_its_advice(tmp_path):
    recording = version_1(tmp_path / "v1.stakeout", """
        UPDATE tallies SET state = 0, cpu_ns = wall_ns WHERE id = 0;
        UPDATE tallies SET wall_ns = 1000 * wall_ns WHERE id = 2""")
    assert "libwait.so: stripped" in stakeout("report", recording, "--view", "modules").stdout
