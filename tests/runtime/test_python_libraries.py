"""Stacks are whole in a loaded server, a numerical job and greenlets. `make matrix` installs the libraries."""

import subprocess

import pytest
from tests.support.harness import TARGETS
from tests.support.python import PYTHON, shown
from tests.support.stacks import meeting, sample, whole_share


@pytest.mark.parametrize("library", ["flask", "numpy", "greenlet"])
def test_stacks_are_whole(start, library):
    if subprocess.run([PYTHON, "-c", f"import {library}"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip(f"needs {library}")
    target = start(PYTHON, TARGETS / "python" / "libraries.py", library, ready=False)
    for port in target.read_line().split()[1:]:
        start("ab", "-q", "-n", 1_000_000, "-c", 4, f"http://127.0.0.1:{port}/", ready=False)
    work = shown(f"{library}.<locals>.work", "libraries.py")
    stacks = sample(target, first_ms=2000, rate=1000, until=meeting(work, 1500))
    assert whole_share(stacks) >= 0.999
