"""A real terminal to type into: tmux, on a socket of its own."""

import os
import select
import shlex
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.harness import wait_until


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *words, **options):
        command = ["tmux", "-u", "-S", self.socket, "-f", "/dev/null", *map(str, words)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def enter(self, *words):
        self.type(shlex.join(map(str, words)) + "\n")

    def fact(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, *texts, without=()):
        """The screen, once it shows all of `texts` and none of `without`."""
        def shown():
            screen = self.screen
            return all(text in screen for text in texts) and not any(text in screen for text in without) and screen

        try:
            return wait_until(shown, f"the screen has {texts} without {without}")
        except AssertionError as timeout:
            raise AssertionError(f"{timeout}:\n{self.screen}") from None


@contextmanager
def terminal_running(command, folder, **environment):
    # pytest's own folders can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as private:
        terminal = Terminal(f"{private}/tmux")
        environment = {"PATH": "/usr/bin:/bin", "HOME": private, "LANG": "C.UTF-8", **environment}
        terminal.tmux("new-session", "-d", "-x", 110, "-y", 30, "-c", folder, *command, env=environment)
        shell = os.pidfd_open(int(terminal.fact("pane_pid")))
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")
            # Wait for the shell: as it ends, it writes its history into the folder that is about to be removed.
            select.select([shell], [], [], 20)
            os.close(shell)
