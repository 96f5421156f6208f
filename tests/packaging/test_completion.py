"""Tab, pressed in each real shell."""

import os
import shutil
import uuid

import pytest
from tests.support.harness import BUILD, ROOT, stakeout
from tests.support.tmux import terminal_running

SCRIPTS = ROOT / "packaging" / "completions"

SHELLS = {
    "bash": (["bash", "--norc"], f"source '{SCRIPTS}/stakeout.bash'"),
    "zsh": (["zsh", "-f"], f"fpath=('{SCRIPTS}' $fpath); autoload compinit; compinit -uD"),
    "fish": (["fish", "--no-config", "-C", "set fish_autosuggestion_enabled 0"], f"source '{SCRIPTS}/stakeout.fish'"),
}

# What is typed, and what the line holds after Tab and a "%".
LINES = [
    ("du", "dump %"),
    ("top --met", "top --metric %"),
    ("-p 1 -f fol", "-p 1 -f folded %"),
    ("--metric=wai", "--metric=wait %"),
    ("--view call", "--view callers=%"),
    ("--state lock,pol", "--state lock,poll %"),
    ("report slo", "report slow.stakeout %"),
    ("report --script slow.t", "report --script slow.txt %"),
    ("--output=slow.t", "--output=slow.txt %"),
    ("--debug-dir s", "--debug-dir symbols/%"),
    ("wat", "watch %"),
    ("watch --sta", "watch --stall %"),
    ("watch -o s", "watch -o symbols/%"),
    ("-d 5 -- sha256s", "-d 5 -- sha256sum %"),
]


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, tmp_path):
    (tmp_path / "symbols").mkdir()
    (tmp_path / "slow.stakeout").touch()
    (tmp_path / "slow.txt").touch()
    command, load = SHELLS[shell]
    with terminal_running(command, tmp_path, PATH=f"{BUILD}:/usr/bin:/bin") as terminal:
        terminal.type(f"{load}; echo load''ed\n")
        terminal.wait_for("loaded")
        for typed, completed in LINES:
            terminal.type(f"\x15stakeout {typed}\t%")
            terminal.wait_for(f"stakeout {completed}")


def test_processes_are_offered_with_their_names(start):
    target = start("sleep", "600", ready=False)
    target.wait_until_blocked()
    offered = stakeout("__complete", "dump", "-p", f"{os.getpid()},{target.pid}").stdout.splitlines()
    assert f"{os.getpid()},{target.pid}\tsleep" in offered


def test_names_of_processes_are_offered(start, tmp_path):
    name = uuid.uuid4().hex[:12]
    (tmp_path / name).symlink_to(shutil.which("sleep"))
    start(tmp_path / name, "600", ready=False).wait_until_blocked()
    assert stakeout("__complete", "watch", "--name", name[:-1]).stdout == f"words\n{name}\t\n"


def test_only_a_commands_own_options_are_offered():
    assert "--script" in stakeout("__complete", "report", "--s").stdout
    assert "--script" not in stakeout("__complete", "dump", "--s").stdout
