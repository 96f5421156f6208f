"""--name and --kill."""

import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from tests.support.harness import STAKEOUT, as_json, stakeout, wait_until
from tests.support.sampling import Run, await_handler, refusing
from tests.support.tmux import terminal_running
from tests.support.watching import order, service, unique_name


def pids_for(*arguments, **options):
    report = as_json(*arguments, "-d", "100ms", "--view", "processes", **options)
    return sorted(row["pid"] for row in report["views"][0]["rows"])


@pytest.fixture
def name():
    return unique_name()


def test_name_finds_names_and_titles_but_not_arguments_or_folders(start, tmp_path, name):
    named = [start(service(tmp_path, name)).pid for _ in range(2)]
    titled = start(service(), "room" * 10)
    order(titled, f"title {name}: writer")
    mentions = start(service(), f"{name}.log")
    (tmp_path / f"{name}.d").mkdir()
    start(service(tmp_path / f"{name}.d", "helper"))

    assert pids_for("--name", name) == sorted([*named, titled.pid])
    assert pids_for("--name", f"^{name}$") == sorted(named)
    assert pids_for("--name", f"{name}: wri") == [titled.pid]
    assert pids_for("--name", f"^service {name}", "--name", f"{name}:") == sorted([titled.pid, mentions.pid])
    assert pids_for("--name", f"^{name}$", "-p", mentions.pid, named[0]) == sorted([*named, mentions.pid])
    refusal = stakeout("--name", f"{name}.log", status=1).stderr
    assert "no process has a name or title" in refusal and f"pid {mentions.pid} has it among its arguments" in refusal


def test_name_never_finds_stakeout_or_what_runs_it(start, name):
    other = start(STAKEOUT, "-p", start(service()).pid, "--label", name, ready=False)
    other.wait_until_blocked()
    line = f"timeout 60 {shlex.quote(str(STAKEOUT))} --name '.*{name}'; exit $?"
    assert "no process has" in stakeout("-c", line, program="sh", status=1).stderr


def test_dump_takes_a_name(start, tmp_path, name):
    target = start(service(tmp_path, name))
    assert f"process {target.pid} ({name})" in stakeout("dump", "--name", name).stdout


def test_top_takes_a_name(start, tmp_path, name):
    target = start(service(tmp_path, name))
    with terminal_running([STAKEOUT, "top", "--name", name], tmp_path) as terminal:
        terminal.wait_for(f"pid {target.pid}")


def test_matches_of_other_users_are_left_out(root, user, start, name):
    program = user.share(service()).rename(user.folder / name)
    foreign = start(program)
    options = {"program": user.stakeout, **user.options}
    assert f"cannot attach to {foreign.pid}" in stakeout("--name", name, status=1, **options).stderr
    own = start(program, **user.options)
    result = stakeout("dump", "--name", name, status=None, **options)
    if "Yama" in result.stderr or "Yama" in stakeout("dump", own.pid, status=None, **options).stderr:
        pytest.skip("Yama lets an ordinary user attach to nothing")
    assert "1 of the 2 processes that match are left out" in result.stderr and f"process {own.pid} " in result.stdout


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("command, preamble", [
    ("record", ""), ("dump", ""), ("watch", ""), ("record", "trap '' TERM;")])
def test_kill_ends_the_command_and_its_descendants(start, tmp_path, command, preamble):
    line = f"{preamble} sleep 600 & (sleep 600 & echo ready $$ $!) ; echo $! ; wait"
    run = start(STAKEOUT, command, "-d", "600s", "--kill", "-q", "--", "sh", "-c", line, cwd=tmp_path, ready=False)
    pids = [*run.read_line().split()[1:], run.read_line()]
    await_handler(run.pid, signal.SIGTERM)
    run.process.terminate()
    assert run.process.wait(timeout=60) == 0
    assert len(pids) == 3 and all(map(has_ended, pids))


def test_kill_shows_what_the_command_of_top_printed(tmp_path):
    line = f"{shlex.quote(str(STAKEOUT))} top -d 2s --kill -- sh -c 'echo spoke; sleep 600'"
    with terminal_running(["sh", "-c", f"{line}; echo status $?; sleep 600"], tmp_path) as terminal:
        terminal.wait_for("spoke\nstatus 0")


def test_kill_leaves_the_status_of_a_command_that_has_ended():
    stakeout("--kill", "--", "sh", "-c", "exit 7", status=7)


def test_kill_names_a_command_that_it_cannot_end():
    with Run("-d", "100ms", "--kill", "-q", "--", "sh", "-c", "exec cat >/dev/null 2>&1", command=refusing("kill"),
             stdin=subprocess.PIPE) as run:
        pid = wait_until(lambda: run.command_pid, "the command starts")
        assert run.process.stderr.read().endswith(f"stakeout: --kill could not end pid {pid}\n")
