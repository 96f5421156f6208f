"""Environments of conda-forge's packages."""

import subprocess
from pathlib import Path

from .cache import cached


def environment(name: str, *packages: str) -> Path:
    create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    return cached(name, " ".join(packages), lambda folder: subprocess.run(
        [*create, "--prefix", folder, *packages], stdout=subprocess.DEVNULL, check=True))


def python(version: str, *packages: str) -> Path:
    """The interpreter of a version such as "3.12", or "3.14t" for the free-threaded build."""
    interpreter = f"python-freethreading={version[:-1]}" if version.endswith("t") else f"python={version}"
    return environment("-".join(["python", version, *packages]), interpreter, *packages) / "bin" / "python"


def java(version: str) -> Path:
    """The folder of a JDK's programs."""
    return environment(f"java-{version}", f"openjdk={version}") / "bin"


def go(version: str) -> Path:
    """The folder with the `go` command of a version such as "1.22"."""
    return environment(f"go-{version}", f"go-nocgo={version}") / "bin"
