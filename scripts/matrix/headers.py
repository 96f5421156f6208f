"""Compiles every source against the headers of other C libraries and kernels. Nothing is linked or run."""

import shutil
import subprocess
from pathlib import Path

from . import conda
from .cache import CHECKOUT, listed_packages

KERNEL_HEADERS = "linux-libc-dev"
INCLUDE_FOLDERS = [Path("/usr/include/x86_64-linux-gnu"), Path("/usr/include")]


def sysroot(glibc: str) -> Path:
    """conda-forge's copy of a glibc, with the kernel headers of its time: those of RHEL 7, 8 or 9 and their clones."""
    prefix = conda.environment(f"glibc-{glibc}", f"sysroot_linux-64={glibc}")
    return prefix / "x86_64-conda-linux-gnu" / "sysroot"


def link_headers(folder: Path, packages: list[str]) -> None:
    """Links those packages' headers alone: through /usr/include, a header that the other system lacks is found."""
    shutil.rmtree(folder, ignore_errors=True)
    for path in map(Path, subprocess.check_output(["dpkg-query", "--listfiles", *packages], text=True).splitlines()):
        base = next((base for base in INCLUDE_FOLDERS if base in path.parents), None)
        if base and path.is_file():
            # Fedora and RHEL have libiberty's headers at the top.
            link = folder / str(path.relative_to(base)).removeprefix("libiberty/")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)


def compile_command(library: str, build: Path) -> list[str]:
    """`library` is "musl" or a version of glibc."""
    packages = [name for name in listed_packages("build") if name.endswith("-dev") and name != "libzydis-dev"]
    if library == "musl":
        compiler, packages = "musl-gcc", [*packages, KERNEL_HEADERS]
    else:
        compiler = f"gcc --sysroot={sysroot(library)}"
    link_headers(build / "include", packages)
    if library == "musl":
        # Alpine has it in bsd-compat-headers.
        (build / "include" / "sys").mkdir(exist_ok=True)
        (build / "include" / "sys" / "queue.h").symlink_to(INCLUDE_FOLDERS[0] / "sys" / "queue.h")
    return ["make", "--keep-going", "objects", f"BUILD={build.relative_to(CHECKOUT)}", f"CC={compiler}", "CFLAGS=-O0",
            "WERROR=1", f"CPPFLAGS=-idirafter {build / 'include'}"]
