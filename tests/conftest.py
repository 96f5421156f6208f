import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from tests.support.harness import HAS_ZYDIS_4, NOBODY, STAKEOUT, Target

# A shell ignores SIGINT for a job in the background, and nohup SIGHUP. Every program that the tests start would
# inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def start():
    """Starts targets, waits for their "ready", and kills them after the test."""
    started = []

    def start_target(*command, ready=True, **options):
        started.append(Target(command, **options))
        if ready:
            assert started[-1].read_line().startswith("ready")
        return started[-1]

    yield start_target
    for target in started:
        target.kill()


class OrdinaryUser:
    """Runs programs without privilege: `start(user.share(program), **user.options)`,
    `stakeout(..., program=user.stakeout, **user.options)`."""

    def __init__(self, folder):
        self.folder = folder
        self.options = {"cwd": folder}
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            self.options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        self.stakeout = self.share(STAKEOUT)

    def share(self, path):
        return Path(shutil.copy(path, self.folder))


@pytest.fixture
def user():
    with tempfile.TemporaryDirectory() as folder:
        yield OrdinaryUser(Path(folder))


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def disassembler():
    if not HAS_ZYDIS_4:
        pytest.skip("needs Zydis 4")
