"""Where results go: files, links, pipes and terminals, and what is left when a write fails."""

import json
import os
import pty
import re
import resource
import stat
import subprocess
from pathlib import Path

import pytest
from tests.support.harness import NOBODY, parse_folded, stakeout


@pytest.fixture
def record(start, tmp_path):
    """A short run on a sleeping process, in the test's own folder."""
    target = start("sleep", "600", ready=False)
    target.wait_until_blocked()
    (tmp_path / "rescue").mkdir()

    def run(*arguments, **options):
        options = {"cwd": tmp_path, "env": {"TMPDIR": str(tmp_path / "rescue")}, **options}
        return stakeout("-p", target.pid, "-d", "30ms", "-r", "1000", *arguments, **options)

    return run


def is_folded(text):
    return any("clock_nanosleep" in stack for stack in parse_folded(text))


def rescued(result):
    return Path(re.search(r"saved as (\S+) instead", result.stderr)[1])


def test_endings_pick_formats(record, tmp_path):
    names = ["a.txt", "a.folded", "a.JSON", "a.speedscope.json", "plain"]
    assert record(*(f"--output={name}" for name in names), umask=0o027).stdout == ""
    assert "exclusive" in (tmp_path / "a.txt").read_text() == (tmp_path / "plain").read_text()
    assert is_folded((tmp_path / "a.folded").read_text())
    assert "views" in json.loads((tmp_path / "a.JSON").read_text())
    assert "profiles" in json.loads((tmp_path / "a.speedscope.json").read_text())
    assert stat.S_IMODE((tmp_path / "a.txt").stat().st_mode) == 0o640
    assert sorted(os.listdir(tmp_path)) == sorted([*names, "rescue"])


def test_format_overrides_one_ending_and_fills_in_among_several(record, tmp_path):
    record("-f", "folded", "-o", "a.txt")
    assert is_folded((tmp_path / "a.txt").read_text())
    assert is_folded(record("-f", "folded", "-o", "a.txt", "-o", "-").stdout)
    assert "exclusive" in (tmp_path / "a.txt").read_text()


@pytest.mark.parametrize("path, cause", [("none/a.txt", "No such file"), ("rescue", "Is a directory"),
                                         ("loop", "Too many levels"), ("/dev/fd/77", "Bad file descriptor")])
def test_unwritable_output_is_refused_before_launching(path, cause, tmp_path):
    (tmp_path / "rescue").mkdir()
    (tmp_path / "loop").symlink_to("loop")
    result = stakeout("-o", path, "--", "touch", "launched", status=1, cwd=tmp_path)
    assert f"cannot write {path}: {cause}" in result.stderr
    assert not (tmp_path / "launched").exists()


def test_closed_stdout_is_refused():
    result = stakeout("-f", "table", "--", "true", status=1, preexec_fn=lambda: os.close(1))
    assert "cannot write to standard output" in result.stderr


@pytest.mark.parametrize("closed", [[0], [1], [2], [0, 1, 2]], ids=str)
def test_command_is_launched_with_the_closed_streams_still_closed(closed):
    script = "sum=40; for fd in 0 1 2; do [ -e /proc/$$/fd/$fd ] && sum=$((sum + (1 << fd))); done; exit $sum"
    expected = 40 + sum(1 << fd for fd in range(3) if fd not in closed)
    stakeout("--", "sh", "-c", script, status=expected, preexec_fn=lambda: [os.close(fd) for fd in closed])


def test_command_can_print_where_its_output_moves_to_a_closed_stderr():
    result = stakeout("-f", "json", "--", "echo", "hello", preexec_fn=lambda: os.close(2))
    assert json.loads(result.stdout)["run"]["launched"]


@pytest.mark.parametrize("arguments", [[], ["-q"], ["--view", "functions", "--view", "threads"]], ids=str)
def test_launched_command_has_stdout_to_itself(arguments):
    result = stakeout(*arguments, "--", "sh", "-c", "sleep 0.1; echo mine")
    assert result.stdout == "mine\n" and "exclusive" in result.stderr


@pytest.mark.parametrize("arguments", [["-f", "table"], ["-o", "-"]], ids=str)
def test_launched_commands_table_goes_to_stdout_on_request(arguments):
    result = stakeout(*arguments, "--", "sh", "-c", "sleep 0.1; echo mine")
    assert result.stdout.startswith("mine\n") and "exclusive" in result.stdout and "exclusive" not in result.stderr


def test_read_only_file_is_not_replaced(user):
    (user.folder / "a.txt").write_text("old")
    (user.folder / "a.txt").chmod(0o444)
    result = stakeout("-o", "a.txt", "--", "true", status=1, program=user.stakeout, **user.options)
    assert "Permission denied" in result.stderr and (user.folder / "a.txt").read_text() == "old"


def test_writable_file_in_a_closed_folder_is_written(user):
    file = user.folder / "closed" / "a.json"
    file.parent.mkdir()
    file.write_text("old" * 100_000)
    file.chmod(0o666)
    file.parent.chmod(0o555)
    stakeout("-o", file, "--", "true", program=user.stakeout, **user.options)
    assert "views" in json.loads(file.read_text())


def test_links_stay_links(record, tmp_path):
    (tmp_path / "old").write_text("old")
    (tmp_path / "old").chmod(0o604)
    (tmp_path / "twin").write_text("old")
    (tmp_path / "a.folded").symlink_to("old")
    (tmp_path / "b.folded").symlink_to("rescue/../new")
    os.link(tmp_path / "twin", tmp_path / "c.folded")
    record("-o", "a.folded", "-o", "b.folded", "-o", "c.folded")
    assert all(is_folded((tmp_path / name).read_text()) for name in ("old", "new", "twin"))
    assert (tmp_path / "a.folded").is_symlink() and (tmp_path / "b.folded").is_symlink()
    assert stat.S_IMODE((tmp_path / "old").stat().st_mode) == 0o604


def test_root_leaves_a_file_with_its_owner(record, tmp_path, root):
    (tmp_path / "a.txt").touch()
    os.chown(tmp_path / "a.txt", NOBODY, NOBODY)
    record("-o", "a.txt")
    assert (tmp_path / "a.txt").stat().st_uid == NOBODY and (tmp_path / "a.txt").stat().st_size > 0


def test_fifo_is_written_to(record, start, tmp_path):
    os.mkfifo(tmp_path / "a.folded")
    reader = start("cat", tmp_path / "a.folded", ready=False)
    record("-o", "a.folded")
    assert is_folded(reader.finish()) and (tmp_path / "a.folded").is_fifo()


def test_dev_stdout_appends_where_the_shell_appends(record, tmp_path):
    (tmp_path / "log").write_text("before 1\n")
    with open(tmp_path / "log", "a") as log:
        record("-f", "folded", "-o", "/dev/stdout", stdout=log)
    text = (tmp_path / "log").read_text()
    assert text.startswith("before 1\n") and is_folded(text)


def test_closed_pipe_ends_quietly_and_the_files_are_written(record, tmp_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = record("-q", "-o", "-", "-o", "a.folded", stdout=write_end)
    os.close(write_end)
    assert result.stderr == "" and is_folded((tmp_path / "a.folded").read_text())


def test_launched_command_still_dies_of_a_closed_pipe():
    result = stakeout("-o", "/dev/null", "--", "grep", "SigIgn", "/proc/self/status")
    assert result.stdout == subprocess.check_output(["grep", "SigIgn", "/proc/self/status"], text=True)


def test_full_device_does_not_lose_the_result(record, tmp_path):
    result = record("-f", "folded", "-o", "/dev/full", status=1)
    assert "cannot write /dev/full: No space left on device" in result.stderr
    assert is_folded(rescued(result).read_text())
    assert stat.S_IMODE(rescued(result).parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("linked", [False, True])
def test_failed_write_keeps_the_old_file_and_the_samples(linked, record, tmp_path):
    (tmp_path / "a.json").write_text("old")
    if linked:
        os.link(tmp_path / "a.json", tmp_path / "rescue" / "twin")
    result = record("-q", "-o", "a.json", status=1,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)))
    assert "cannot write a.json: File too large" in result.stderr
    assert (tmp_path / "a.json").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["a.json", "rescue"]
    assert is_folded(result.stderr.partition("the result follows\n")[2])


def test_mistyped_function_does_not_lose_the_run(record):
    result = record("--view", "callers=no_such_function", status=None)
    assert result.returncode != 0 and "no_such_function" in result.stderr
    assert is_folded(stakeout("report", rescued(result), "-f", "folded").stdout)


@pytest.fixture
def terminal():
    ours, theirs = pty.openpty()
    yield ours, theirs
    os.close(ours)
    os.close(theirs)


def shown_on(terminal):
    os.write(terminal[1], b"END")
    shown = b""
    while not shown.endswith(b"END"):
        shown += os.read(terminal[0], 4096)
    return shown[:-3]


def test_binary_format_is_refused_on_a_terminal(record, terminal):
    assert "-o NAME.pb.gz" in record("-f", "pprof", stdout=terminal[1], status=2).stderr
    assert "-o NAME.pb.gz" in record("-f", "pprof", "-o", os.ttyname(terminal[1]), status=2).stderr


@pytest.mark.parametrize("environment, coloured", [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False),
                                                   ({"TERM": "dumb"}, False)])
def test_colour_on_a_terminal_unless_refused(environment, coloured, record, terminal):
    record("--limit", "3", stdout=terminal[1], env={"TERM": "xterm", **environment})
    shown = shown_on(terminal)
    assert b"exclusive" in shown and (b"\x1b[" in shown) == coloured


def test_launched_commands_table_is_styled_for_stderr(terminal):
    arguments, environment = ["-q", "--limit", "3", "--", "sleep", "0.1"], {"TERM": "xterm"}
    plain = stakeout(*arguments, stdout=terminal[1], env=environment).stderr
    assert "exclusive" in plain and "\x1b[" not in plain and shown_on(terminal) == b""
    assert stakeout(*arguments, stderr=terminal[1], env=environment).stdout == ""
    assert b"\x1b[" in shown_on(terminal)
