"""CPU time of processes and threads that come and go between two ticks."""

import json
import subprocess

import pytest
from tests.support.harness import (
    STAKEOUT, as_json, build, folded, growing_durations, rows_by_name, stakeout, wait_until,
)
from tests.support.sampling import cpu_seconds

UNSEEN = "[unseen children]"
BRIEF = "for i in $(seq {}); do /bin/true; done"
LONG = "for i in $(seq 60000); do :; done"
# Brief and long children, some below a shell that is itself a child.
SCRIPT = f"{BRIEF.format(200)}; ({LONG}; {BRIEF.format(200)}); ({LONG}); times >times.txt"


def seconds(word):
    minutes, _, rest = word.rstrip("s").partition("m")
    return 60 * int(minutes) + float(rest)


def own_and_childrens_time(folder):
    return [sum(map(seconds, line.split())) for line in (folder / "times.txt").read_text().splitlines()]


def processes(recording, *options):
    return as_json("report", recording, "--view", "processes", *options)["views"][0]["rows"]


def cpu_s(rows, **wanted):
    return sum(row["cpu_s"] for row in rows if wanted.items() <= row.items())


def test_children_that_were_never_seen_are_a_row_of_their_own(tmp_path):
    recording = tmp_path / "run.stakeout"
    stakeout("-r", "20", "-o", recording, "--", "bash", "-c", f"echo $$ >pid; {SCRIPT}", cwd=tmp_path)
    own_s, children_s = own_and_childrens_time(tmp_path)
    rows, pid = processes(recording), int((tmp_path / "pid").read_text())
    assert cpu_s(rows, pid=pid) <= own_s + 0.01
    assert cpu_s(rows) - cpu_s(rows, pid=pid) == pytest.approx(children_s, abs=0.01)
    assert cpu_s(rows) == pytest.approx(own_s + children_s, abs=0.03)

    unseen_s = cpu_s(rows, name=UNSEEN)
    assert unseen_s > 0.05 and [row["system_s"] for row in rows if row["name"] == UNSEEN] == [None]
    assert rows_by_name(as_json("report", recording, "--view", "threads"))[UNSEEN]["cpu_s"] == unseen_s
    assert folded("report", recording)[UNSEEN, "[unsampled]"] == pytest.approx(20 * unseen_s, abs=1)


def test_a_command_without_children_has_no_such_row():
    script = "for ((i = 0; i < 30000; i++)); do :; done"
    report = json.loads(stakeout("-r", "5", "--view", "processes", "-f", "json", "--", "bash", "-c", script).stdout)
    assert list(rows_by_name(report)) == ["bash"]


@pytest.mark.parametrize("ending", ["sleep 0.7", "echo ended; read"], ids=["target_ends", "target_stays"])
def test_an_attached_shell_s_children_count_from_the_start_of_the_run(start, tmp_path, ending):
    script = f"cd {tmp_path}; {BRIEF.format(100)}; times >times.txt; echo ready; read; {SCRIPT}; {ending}"
    shell, recording = start("bash", "-c", script), tmp_path / "run.stakeout"
    earlier_s = own_and_childrens_time(tmp_path)[1]
    with subprocess.Popen([STAKEOUT, "-q", "-p", str(shell.pid), "--children", "-r", "20", "-o", recording]) as run:
        wait_until(recording.exists, "the run has begun")
        shell.process.stdin.write(b"\n")
        if "read" in ending:
            assert shell.read_line() == "ended"
            wait_until(lambda: cpu_s(processes(recording), name=UNSEEN), "they are counted while the run goes on")
            run.terminate()
    rows = processes(recording)
    # At each end of the run, the kernel rounds the children's user and system time down to 10 ms.
    children_s = own_and_childrens_time(tmp_path)[1] - earlier_s
    assert children_s - 0.045 <= cpu_s(rows) - cpu_s(rows, pid=shell.pid) <= children_s + 0.01


def test_idle_processes_that_once_had_children_hide_no_unseen_ones(start, tmp_path):
    idle = "(for i in $(seq 15000); do :; done); touch $k.idle; exec sleep 60"
    script = f"""cd {tmp_path}; for k in $(seq 12); do {{ {idle}; }} & done
        for k in $(seq 12); do until [ -e $k.idle ]; do sleep 0.05; done; done
        times >times.txt; echo ready; read; {BRIEF.format(300)}; times >times.txt; echo ended; read"""
    shell, recording = start("bash", "-c", script), tmp_path / "run.stakeout"
    earlier_s = own_and_childrens_time(tmp_path)[1]
    with subprocess.Popen([STAKEOUT, "-q", "-p", str(shell.pid), "--children", "-r", "20", "-o", recording]) as run:
        wait_until(recording.exists, "the run has begun")
        shell.process.stdin.write(b"\n")
        assert shell.read_line() == "ended"
        run.terminate()
    rows = processes(recording)
    assert cpu_s(rows) - cpu_s(rows, pid=shell.pid) >= own_and_childrens_time(tmp_path)[1] - earlier_s - 0.045


def test_a_process_with_brief_threads_has_the_kernel_s_system_time(start, tmp_path):
    target, recording = start(build("brief_threads.c")), tmp_path / "run.stakeout"
    with subprocess.Popen([STAKEOUT, "-q", "-p", str(target.pid), "-o", recording]) as run:
        wait_until(recording.exists, "the run has begun")
        target.process.stdin.write(b"\n")
        system_s = float(target.read_line())
        run.terminate()
    report = as_json("report", recording, "--view", "processes", "--view", "threads")
    assert report["total"]["system_s"] == pytest.approx(system_s, abs=0.04)
    assert report["views"][0]["rows"][0]["system_s"] == report["total"]["system_s"]
    assert rows_by_name(report, 1)["[unsampled]"]["system_s"] is None
    assert "involuntary), without threads that no tick met" in stakeout("report", recording).stdout


def test_samples_of_a_thread_per_job_stand_for_the_jobs_between_ticks(start, tmp_path):
    target, recording = start(build("thread_per_job.c"), 2000, 0), tmp_path / "run.stakeout"
    for duration in growing_durations(1000, "ticks meet jobs"):
        began_s = cpu_seconds(target.pid)
        stakeout("-p", target.pid, "-d", duration, "-o", recording, "--force")
        report = as_json("report", recording, "--view", "threads", "--view", "functions")
        assert report["total"]["cpu_s"] <= cpu_seconds(target.pid) - began_s + 0.02
        between_s = rows_by_name(report).get("[between ticks]", {"cpu_s": 0})["cpu_s"]
        if between_s > 0.05:
            break
    assert rows_by_name(report, 1)["run_job"]["cpu_incl_s"] > between_s / 2
