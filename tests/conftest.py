import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from tests.support.harness import HAS_ZYDIS_4, NOBODY, STAKEOUT, Target, stakeout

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


@pytest.fixture(scope="session")
def counters_here():
    listing = stakeout("-e", "list", status=None)
    if listing.returncode:
        pytest.skip(listing.stderr)
    return listing.stdout.split()


@pytest.fixture
def perf_events(counters_here):
    """Those that see the kernel too."""
    if "context-switches" not in counters_here:
        pytest.skip("perf events may see only user code")


@pytest.fixture
def user_with_perf_events(user):
    """One whose perf events see only user code."""
    listing = stakeout("-e", "list", program=user.stakeout, status=None, **user.options)
    if listing.returncode or "context-switches" in listing.stdout:
        pytest.skip("needs kernel.perf_event_paranoid at 2")
    return user


@pytest.fixture
def disassembler():
    if not HAS_ZYDIS_4:
        pytest.skip("needs Zydis 4")
