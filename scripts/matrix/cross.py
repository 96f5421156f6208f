"""Unpacks Debian's cross compiler for aarch64 and the arm64 libraries into the cache, and prints their folder.

The compiler is not installed, since its package conflicts with gcc-multilib, which the tests need. The folder has:
    bin/       gcc, g++ and pkg-config for aarch64, and `run`, which emulates one program
    sysroot/   the arm64 packages
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from .cache import cached, listed_packages, make_links_relative, this_release, unpack

TRIPLET = "aarch64-linux-gnu"
BINUTILS = Path("/usr") / TRIPLET / "bin"
# What the units and the tests' programs link with, beyond the libraries of stakeout itself.
FOR_TESTS = ["libcmocka-dev", "libpython3-dev", "g++"]


def keep_library_versions(sysroot: Path) -> None:
    """Joins the packages' lists of symbols, so that dpkg-shlibdeps can take the sysroot for one package."""
    (sysroot / "DEBIAN").mkdir()
    for package in sorted(sysroot.glob("var/cache/apt/archives/*.deb")):
        for name in ("shlibs", "symbols"):
            with open(sysroot / "DEBIAN" / name, "a") as joined:
                subprocess.run(["dpkg-deb", "--info", package, name], stdout=joined, stderr=subprocess.DEVNULL)


def unpack_compiler(folder: Path, sysroot: Path) -> None:
    unpack(this_release(), folder, [f"g++-{TRIPLET}"])
    # It comes with an older C library than the sysroot's, which it would prefer.
    own = folder / "usr" / TRIPLET
    (own / "include" / "c++").rename(own / "c++")
    for name in ("bin", "include", "lib"):
        shutil.rmtree(own / name)
    (own / "include").mkdir()
    (own / "c++").rename(own / "include" / "c++")
    (own / "lib").symlink_to(sysroot / "usr" / "lib" / TRIPLET)
    (own / "bin").symlink_to(BINUTILS)


def fill(folder: Path, packages: list[str]) -> None:
    print(f"Unpacking the compiler and libraries for aarch64 into {folder}", file=sys.stderr)
    sysroot, compiler = folder / "sysroot", folder / "compiler"
    (folder / "bin").mkdir(parents=True)
    unpack(this_release(), sysroot, packages, "arm64")
    make_links_relative(sysroot)
    keep_library_versions(sysroot)
    unpack_compiler(compiler, sysroot)
    commands = {
        **{name: [f"{compiler}/usr/bin/{TRIPLET}-{name}", f"--sysroot={sysroot}"] for name in ("gcc", "g++")},
        "pkg-config": ["env", f"PKG_CONFIG_SYSROOT_DIR={sysroot}", "PKG_CONFIG_PATH=",
                       f"PKG_CONFIG_LIBDIR={sysroot}/usr/lib/{TRIPLET}/pkgconfig", "pkg-config"],
        "run": ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", str(sysroot)],
    }
    for name, command in commands.items():
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / "bin" / name).chmod(0o755)


def toolchain() -> Path:
    if not (BINUTILS.exists() and shutil.which("mmdebstrap") and shutil.which("qemu-aarch64")):
        raise SystemExit("Building for aarch64 needs Debian, and the packages of `make setup ARCH=aarch64`.")
    packages = [name for name in listed_packages("build") if name.endswith("-dev")] + FOR_TESTS
    return cached("cross-aarch64", " ".join([this_release(), *packages]), lambda folder: fill(folder, packages))


if __name__ == "__main__":
    print(toolchain())
