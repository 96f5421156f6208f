"""Output files when stakeout is killed while it writes them, and when something else wants the same name."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from tests.support.harness import STAKEOUT, as_json, build, rows_by_name, stakeout, status_of, wait_until
from tests.support.recorded import query, version_1
from tests.support.sampling import Run, preloading


@pytest.fixture
def sleeper(start):
    return start("sleep", "600", ready=False)


@pytest.mark.parametrize("existing", [False, True], ids=["new", "existing"])
@pytest.mark.parametrize("name", ["a.stakeout", "a.html", "a.folded"])
def test_kill_at_the_first_write_leaves_no_file(name, existing, tmp_path):
    source, folder = version_1(tmp_path / "source.stakeout"), tmp_path / "out"
    folder.mkdir()
    if existing:
        (folder / name).write_text("old")
    stakeout("-o", os.devnull, "-e", "inject=write,pwrite64:signal=KILL", STAKEOUT, "report", source, "--force",
             "-o", folder / name, program="strace", status=-signal.SIGKILL)
    assert {path.name: path.read_text() for path in folder.iterdir()} == ({name: "old"} if existing else {})


def test_kill_before_a_runs_first_commit_leaves_no_file(tmp_path):
    """Threads that end are written at once, long before the commit."""
    def is_writing(pid):
        return any(os.path.realpath(fd).startswith(str(tmp_path)) and fd.exists()
                   for fd in Path(f"/proc/{pid}/fd").iterdir())

    with Run("-r", 1000, "-o", tmp_path / "a.stakeout", "--", "sh", "-c", "sleep 0.05; read end",
             stdin=subprocess.PIPE) as run:
        run.wait_for_ticks(5)
        wait_until(lambda: is_writing(run.pid), "the first row")
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith("a.stakeout-")] in ([], ["a.stakeout"])


def test_files_are_written_without_o_tmpfile(sleeper, tmp_path):
    """That is so without /proc, which is needed to give an O_TMPFILE file its name."""
    (tmp_path / "a.txt").write_text("old")
    calls = "faccessat,faccessat2"
    stakeout("-o", os.devnull, "-e", f"inject={calls}:error=ENOENT", STAKEOUT, "-p", sleeper.pid, "-d", "50ms",
             "-o", "a.txt", "-o", "a.stakeout", program="strace", cwd=tmp_path, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert sorted(os.listdir(tmp_path)) == ["a.stakeout", "a.txt"]
    assert "exclusive" in (tmp_path / "a.txt").read_text() and as_json("report", tmp_path / "a.stakeout")["views"]


def label_of(path):
    return query(path, "SELECT * FROM labels")[0][1]


def test_force_does_not_replace_a_recording_in_progress(sleeper, tmp_path):
    path = tmp_path / "a.stakeout"
    with Run("-p", sleeper.pid, "--force", "-o", path) as first:
        wait_until(path.exists, "the first commit")
        second = stakeout("--force", "-o", path, "--", "touch", tmp_path / "launched", status=1)
        first.process.send_signal(signal.SIGINT)
        first.finish()
    assert f"another run is recording into {path}" in second.stderr
    assert os.listdir(tmp_path) == ["a.stakeout"] and label_of(path) == first.label


@pytest.mark.parametrize("existing", [False, True], ids=["new", "existing"])
def test_loser_of_two_forced_runs_is_told_and_keeps_its_result(existing, sleeper, tmp_path):
    path = tmp_path / "a.stakeout"
    if existing:
        path.write_text("old")
    arguments, options = ["-p", sleeper.pid, "--force", "-o", path], {"env": {"TMPDIR": str(tmp_path)}}
    with Run(*arguments, "-d", "100ms", command=preloading("stop_before_fork.c"), **options) as loser:
        wait_until(lambda: status_of(loser.pid)["State"][0] == "T", "it has checked its output")
        with Run(*arguments, **options) as winner:
            wait_until(lambda: path.exists() and path.stat().st_size > 3, "the first commit")
            loser.process.send_signal(signal.SIGCONT)
            loser.finish(status=1)
            winner.process.send_signal(signal.SIGINT)
            winner.finish()
    assert "another run is recording" in loser.stderr and "holds the run" not in loser.stderr
    assert "saved as" in loser.stderr and label_of(path) == winner.label


@pytest.mark.parametrize("replaced", [False, True], ids=["removed", "replaced"])
def test_run_whose_recording_is_taken_away_is_told(replaced, start, tmp_path):
    path, kitchen = tmp_path / "a.stakeout", start(build("kitchen.c"))
    with Run("-p", kitchen.pid, "-o", path, env={"TMPDIR": str(tmp_path)}) as run:
        wait_until(path.exists, "the first commit")
        other = shutil.copy(version_1(tmp_path / "other.stakeout"), tmp_path / "copy")
        os.replace(other, path) if replaced else path.unlink()
        run.process.send_signal(signal.SIGINT)
        run.finish(status=1)
    assert "removed or replaced during the run" in run.stderr and "holds the run" not in run.stderr
    assert "saved as" in run.stderr
    assert not replaced or "serve" in rows_by_name(as_json("report", path))
