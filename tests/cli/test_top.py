"""`stakeout top`, driven through a real terminal."""

import os
import re
import signal
from pathlib import Path

import pytest
from tests.support.hangs import settle
from tests.support.harness import STAKEOUT, build, folded, stakeout, wait_until
from tests.support.sampling import await_handler
from tests.support.tmux import terminal_running


@pytest.fixture
def till(start):
    target = start(build("till.c"))
    settle(target, running=1)
    return target


@pytest.fixture
def terminal(tmp_path):
    with terminal_running(["env", "PS1=prompt> ", "sh"], tmp_path) as terminal:
        terminal.wait_for("prompt>")
        yield terminal


def modes(terminal):
    """The terminal modes that top changes. The shell is dash, which does not restore any of them itself."""
    stty = os.popen(f"stty -g -F {terminal.fact('pane_tty')}")
    with stty:
        return stty.read(), terminal.fact("alternate_on"), terminal.fact("cursor_flag")


def pid_of_top(terminal):
    shell = terminal.fact("pane_pid")
    return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())


def exit_status(terminal):
    terminal.wait_for("prompt>", without=["q quit"])
    terminal.type("echo status=$?.\n")
    return int(wait_until(lambda: re.search(r"status=(\d+)\.", terminal.screen), "the shell answers")[1])


def names(screen):
    return re.findall(r"\b(ring_up|main|_start)\b", screen)


def test_keys(terminal, till, tmp_path):
    terminal.enter(STAKEOUT, "top", "-p", till.pid)
    assert names(terminal.wait_for("ring_up", "functions | wall, by excl | last 5s"))[0] == "ring_up"
    terminal.press("s", "s")
    terminal.wait_for("by name")
    # The rows are drawn after the top line, one by one.
    wait_until(lambda: names(terminal.screen)[-2:] == ["main", "ring_up"], "the rows are sorted by name")
    terminal.press("m", "m")
    terminal.wait_for("wait, by name", "off-CPU time")
    terminal.press("m", "s")
    terminal.type("/RINGé\x7f\n")
    terminal.wait_for("| /RING", "ring_up", without=[" main ", "é"])
    terminal.press("Escape")
    terminal.wait_for(" main ", without=["/RING", "_start"])
    terminal.press("v")
    terminal.wait_for("| threads", "watchman")
    terminal.press("i")
    terminal.wait_for("no idle", without=["watchman"])
    for view in ("modules", "lines", "waits", "tree", "processes", "functions"):
        terminal.press("Tab")
        terminal.wait_for(f"| {view}", "wall")
        assert "no view" not in terminal.screen
    terminal.press("?")
    terminal.wait_for("detach and quit")
    terminal.press("x")

    for answer in ("Saved", "exists"):
        terminal.type("r\x15kept\n")
        terminal.wait_for(answer, "kept.stakeout")
    terminal.press("q")
    assert exit_status(terminal) == 0 and till.tracer_pid == 0
    assert any("ring_up" in stack for stack in folded("report", tmp_path / "kept.stakeout"))


def test_pause_keeps_the_figures_and_old_samples_leave_the_window(terminal, till):
    terminal.enter(STAKEOUT, "top", "-p", till.pid, "-o", "/dev/null")
    terminal.wait_for("ring_up")
    terminal.press("p")
    held = terminal.wait_for("PAUSED")
    os.kill(till.pid, signal.SIGUSR1)
    with terminal_running([STAKEOUT, "top", "-p", till.pid], "/") as other:
        other.wait_for("count_change", "s of ")
    assert terminal.screen == held
    terminal.press("p")
    terminal.wait_for("count_change", without=["ring_up", "PAUSED"])
    terminal.press("w")
    terminal.wait_for("whole run", "count_change", "ring_up")


def test_enter_opens_the_marked_function(terminal, till):
    terminal.enter(STAKEOUT, "top", "-p", till.pid)
    terminal.wait_for("ring_up", " main ")
    terminal.press("Down", "Enter")
    terminal.wait_for("top | main |", "Its calls, by callee", "Source   main")
    terminal.press("Escape")
    terminal.wait_for("| functions |")
    terminal.press("Enter")
    terminal.wait_for("top | ring_up |", "Its time, by caller", "while (!closing)")
    terminal.press("Enter")
    terminal.wait_for("top | main |")
    terminal.press("v", "v", "Enter")
    terminal.wait_for("| threads |", "no row of one is marked")


def test_a_key_gives_the_dump(terminal, till):
    terminal.enter(STAKEOUT, "top", "-p", till.pid)
    terminal.wait_for("ring_up")
    terminal.press("d")
    terminal.wait_for("| dump", f"thread {till.pid} (till)", "#0   ring_up", "(watchman)")
    os.kill(till.pid, signal.SIGUSR1)
    terminal.press("Escape")
    terminal.wait_for("| functions |", "count_change")
    terminal.press("d")
    terminal.wait_for("#0   count_change")


def test_deadlock_is_named(terminal, start):
    stuck = start(build("till.c"), "stuck")
    stuck.wait_until_blocked()
    terminal.enter(STAKEOUT, "top", "-p", stuck.pid)
    assert "deadlock" in terminal.wait_for("drawer", "q quit").lower()


def test_resizing_and_scrolling(terminal, till):
    terminal.enter(STAKEOUT, "top", "-p", till.pid)
    terminal.wait_for("ring_up")
    for width, height in [(1, 1), (20, 4), (300, 80), (80, 8)]:
        terminal.tmux("resize-window", "-x", width, "-y", height)
    wait_until(lambda: "q quit" in terminal.screen.splitlines()[7], "the keys are on the last line")
    terminal.wait_for("ring_up", "exclusive")
    terminal.press("End")
    terminal.wait_for("exclusive", without=["ring_up"])
    terminal.press("Home")
    terminal.wait_for("ring_up")


@pytest.mark.parametrize("ending, status", [("C-c", 0), (signal.SIGTERM, 0), (signal.SIGUSR1, 128 + signal.SIGUSR1),
                                            ("target", 0)])
def test_terminal_is_restored(ending, status, terminal, till):
    before = modes(terminal)
    terminal.enter(STAKEOUT, "top", "-p", till.pid)
    terminal.wait_for("q quit")
    assert modes(terminal) != before
    if ending == "C-c":
        terminal.press(ending)
    elif ending == "target":
        till.kill()
    else:
        os.kill(pid_of_top(terminal), ending)
    assert exit_status(terminal) == status
    assert modes(terminal) == before


def test_suspending_gives_the_terminal_back(terminal, till):
    before = modes(terminal)
    terminal.enter(STAKEOUT, "top", "-p", till.pid)
    terminal.wait_for("q quit")
    # ncurses ignores SIGTSTP while it draws, which a paused display does not.
    terminal.press("p")
    terminal.wait_for("PAUSED")
    await_handler(pid_of_top(terminal), signal.SIGTSTP)
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert modes(terminal) == before
    terminal.enter("fg")
    terminal.wait_for("PAUSED", "q quit")
    terminal.press("p")
    terminal.wait_for("ring_up", "q quit", without=["PAUSED"])


def test_launched_commands_output_waits_for_the_end(terminal, tmp_path):
    os.mkfifo(tmp_path / "gate")
    terminal.enter("env", "TERM=unheard-of", STAKEOUT, "top", "-o", "/dev/null", "--",
                   "sh", "-c", "cat; echo spo''ken; read word <gate; exit 7")
    terminal.wait_for("q quit", "wall", without=["spoken"])
    (tmp_path / "gate").write_text("open\n")
    assert exit_status(terminal) == 7
    assert "spoken" in terminal.screen


def test_refused_without_a_terminal(till):
    assert "top needs a terminal" in stakeout("top", "-p", till.pid, status=2).stderr


def test_counters_are_among_the_metrics(terminal, start):
    target = start(build("system_time.c"))
    if stakeout("-p", target.pid, "-d", "10ms", "-e", "page-faults", status=None).returncode != 0:
        pytest.skip("perf events are not allowed here")
    terminal.enter(STAKEOUT, "top", "-p", target.pid, "-e", "page-faults", "--metric", "wait")
    terminal.wait_for("| wait, by excl")
    terminal.press("m")
    assert re.search(r"Counts +[1-9]\S* page-faults", terminal.wait_for("| page-faults, by excl", "touch"))
    terminal.press("m")
    terminal.wait_for("| wall, by excl")
