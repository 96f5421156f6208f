"""What stakeout prints to a terminal of a given width."""

import fcntl
import os
import pty
import struct
import subprocess
import termios

import pytest
from tests.support.harness import STAKEOUT


def on_terminal(columns, *arguments, **environment):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with subprocess.Popen([STAKEOUT, *arguments], stdout=theirs, env={"TERM": "xterm", **environment}) as process:
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:
                output += terminal.read(4096)
    assert process.returncode == 0
    return output.decode()
