"""Targets that a stop can kill, hang or mislead, and time that is easy to attribute wrongly."""

import json

import pytest
from tests.support.harness import MACHINE, as_json, build, rows_by_name, stakeout, status_of, wait_until
from tests.support.recorded import query
from tests.support.sampling import Run, assert_released, in_mode, report_from, runs_until, switches

SHARED_ROW = "SELECT 1 FROM threads WHERE name = '[brief threads]'"
UNSUPPORTED = 77


def launched(scene, seconds, *arguments):
    return json.loads(stakeout("-f", "json", *arguments, "--", build("touchy.c"), scene, seconds).stdout)


@pytest.mark.parametrize("mode", ["best", "remote"])
@pytest.mark.parametrize("scene", ["filtered",  "ring_worker", "crowded_exec"])
def test_target_runs_to_its_end_unharmed(start, scene, mode):
    target = start(build("touchy.c"), scene, 0.4)
    # Without -d, so that a target that we have hung stays hung.
    stakeout(*in_mode(mode)[1:], "-p", target.pid, "-r", 3000, program=in_mode(mode)[0], status=None, timeout=10)
    if target.process.wait() == UNSUPPORTED:
        pytest.skip("this kernel or sandbox has no io_uring")
    assert target.process.returncode == 0


@pytest.mark.skipif(MACHINE != "aarch64", reason="only a link register makes this wait need a stop")
def test_a_filter_sees_no_restart_syscall_after_a_stop_in_a_timed_wait(start):
    target = start(build("touchy.c"), "filtered_futex", 600)
    runs_until("repaired_calls", in_mode("best"), "-p", target.pid, first_ms=400)
    before = switches(status_of(target.pid))
    wait_until(lambda: switches(status_of(target.pid)) > before + 3 or target.process.poll(), "it has waited again")
    assert_released(target)


def test_work_before_a_long_sleep_is_counted_once():
    """At the default rate, the work would get only ten samples, and on a busy machine sometimes none."""
    report = launched("work_then_sleep", 1.1, "-r", 1000)
    assert report["total"]["cpu_s"] == pytest.approx(0.1, abs=0.01)
    assert rows_by_name(report)["work"]["cpu_incl_s"] == pytest.approx(0.1, abs=0.02)
    assert report["total"]["wall_s"] <= report["run"]["duration_s"] + 0.005


def test_a_launched_command_s_first_page_faults_count():
    report = launched("work_then_sleep", 0.05, "--view", "threads")
    assert sum(row["minor_faults"] for row in report["views"][0]["rows"] if row["tid"]) > 30


def test_a_thread_that_only_wakes_for_a_timer_is_idle(start):
    target = start(build("touchy.c"), "work_beside_timer", 60)
    rows = rows_by_name(report_from(in_mode("best"), "-p", target.pid, "-d", "400ms", "--no-idle"))
    assert "work" in rows and "timer" not in rows


@pytest.mark.alone
def test_brief_threads_share_a_row_once_many_have_ended(start, tmp_path):
    recording = tmp_path / "churn.stakeout"
    with Run("-p", start(build("touchy.c"), "churn", 600).pid, "-r", 500, "-o", recording) as run:
        wait_until(lambda: recording.exists() and query(recording, SHARED_ROW), "2,000 threads have ended", timeout=120)
        run.process.terminate()
        run.finish()
    report = as_json("report", recording, "--view", "threads", "--view", "functions")
    threads = report["views"][0]["rows"]
    shared = rows_by_name(report)["[brief threads]"]["wall_s"]
    assert 2000 < len(query(recording, "SELECT 1 FROM threads")) < 2300 and len(threads) < 2300
    assert 0 < shared < rows_by_name(report, 1)["brief_life"]["wall_incl_s"]
