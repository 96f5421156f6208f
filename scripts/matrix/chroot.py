"""Runs a shell command in another Debian release, which has the packages that `make setup check` installs there."""

import argparse
import subprocess
import sys
from pathlib import Path

from .cache import CHECKOUT, bootstrap, cached

SUITES = {"11": "bullseye", "13": "trixie"}


def enter(root: Path, build: Path, command: str) -> list[str]:
    """Mounts and processes end with the namespaces."""
    build.mkdir(parents=True, exist_ok=True)
    script = Path(__file__).with_name("chroot_init.sh")
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    return [*unshare, str(script), str(root), str(CHECKOUT), str(build), command]


def command_in(release: str, command: str) -> list[str]:
    """The command line that runs `command` in the checkout's folder, with a build/ of that release's own."""
    suite = SUITES[release]
    root = cached(f"debian-{release}", suite, lambda folder: bootstrap(suite, folder, "--variant=important"))
    build = CHECKOUT / "build" / "matrix" / f"debian-{release}"
    return enter(root, build, f"scripts/setup.sh build test && {command}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.matrix.chroot", description=__doc__)
    parser.add_argument("release", choices=SUITES)
    parser.add_argument("command")
    arguments = parser.parse_args()
    return subprocess.run(command_in(arguments.release, arguments.command)).returncode


if __name__ == "__main__":
    sys.exit(main())
