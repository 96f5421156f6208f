"""The disk of an arm64 guest: Debian's packages for the tests, unpacked.

Their installation scripts cannot run on this processor, so what the tests need of those is done here.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from .cache import cached, listed_packages, make_links_relative, this_release, unpack

BASE = ("base-files base-passwd bash bsdutils busybox-static coreutils dash diffutils findutils grep gzip hostname "
        "iproute2 kmod libc-bin mawk mount ncurses-base ncurses-bin perl-base procps sed tar util-linux").split()
# Linters, the browser, and what works only once it is installed.
LEFT_OUT = ("clang-format clang-tidy flake8 mypy shellcheck npm chromium chromium-driver libc6-dbg man-db "
            "postgresql").split()
JDK = "usr/lib/jvm/default-java/bin"
# What update-alternatives would link in /usr/bin. For javac, see host_compiler.sh.
ALTERNATIVES = {"awk": "mawk", "cc": "gcc", "c++": "g++", "which": "which.debianutils", "java": f"/{JDK}/java",
                "javac": "/usr/local/bin/javac"}


def configure(root: Path) -> None:
    for name in ("passwd", "group"):
        shutil.copy(root / "usr" / "share" / "base-passwd" / f"{name}.master", root / "etc" / name)
    (root / "etc" / "hosts").write_text("127.0.0.1 localhost\n")
    (root / "usr" / "local" / "bin").mkdir(parents=True, exist_ok=True)
    for name, target in ALTERNATIVES.items():
        (root / "usr" / "bin" / name).unlink(missing_ok=True)
        (root / "usr" / "bin" / name).symlink_to(target)
    make_links_relative(root)
    emulated = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", str(root)]
    subprocess.run([*emulated, root / "sbin" / "ldconfig", "-r", root], check=True)
    subprocess.run([*emulated, root / JDK / "java", "-Xshare:dump"], stdout=subprocess.DEVNULL, check=True)
    # Bytecode is the same for every processor, and this machine has the same Python.
    subprocess.run(["/usr/bin/python3", "-m", "compileall", "-qq", "-s", root, "-p", "/",
                    *root.glob("usr/lib/python3*")], check=True)


def fill(folder: Path, packages: list[str]) -> None:
    print(f"Making the disk of the arm64 guests in {folder}", file=sys.stderr)
    root = folder / "root"
    folder.mkdir()
    unpack(this_release(), root, packages, "arm64")
    shutil.rmtree(root / "var" / "cache" / "apt")
    configure(root)
    shutil.copy(root / "bin" / "busybox", folder)
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, folder / "disk", "6G"],
                   stdout=subprocess.DEVNULL, check=True)
    shutil.rmtree(root)


def folder() -> Path:
    """It has the image `disk`, and a `busybox` for the initramfs."""
    packages = [*BASE, *(name for name in listed_packages("build", "test", architecture="arm64")
                         if name not in LEFT_OUT)]
    return cached("disk-arm64", " ".join([this_release(), *packages]), lambda folder: fill(folder, packages))
