"""Cross-compiles the tests' programs for a running arm64 guest, whose own compilers are emulated and slow.

host_compiler.sh leaves each command in a shared folder. One that is declined, or fails, is run by the guest itself.
"""

import os
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cross
from .cache import CACHE, CHECKOUT

POLL_S = 0.05


def commands(toolchain: Path) -> dict[str, list[str]]:
    """By the name of the guest's compiler."""
    gcc, gxx = (str(toolchain / "bin" / name) for name in ("gcc", "g++"))
    for_clang = [f"--target={cross.TRIPLET}", f"--sysroot={toolchain / 'sysroot'}"]
    for_go = ["GOARCH=arm64", f"CC={gcc}", f"CXX={gxx}", f"GOCACHE={CACHE / 'go-cache-arm64'}"]
    return {"gcc": [gcc], "g++": [gxx], "clang": ["/usr/bin/clang", *for_clang],
            "clang++": ["/usr/bin/clang++", *for_clang], "go": ["env", *for_go, "/usr/bin/go"],
            "javac": ["/usr/bin/javac"]}


def names_only_the_checkout(words: list[str]) -> bool:
    """Any other path means another file here than in the guest."""
    paths = (path for word in words for path in re.findall(r"(?:^|^-\w|[=,@ ])(/[^=, ]*)", word))
    return all(Path(path).is_relative_to(CHECKOUT) for path in paths)


def read_words(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).split("\0")[:-1]


def compile_here(request: Path, compilers: dict[str, list[str]]) -> bool:
    folder, name, *arguments = read_words(request)
    if not names_only_the_checkout([folder, *arguments]):
        return False
    settings = [word for word in read_words(request.with_suffix(".environment")) if word.startswith(("GO", "CGO_"))]
    command = ["env", f"--chdir={folder}", "CGO_ENABLED=1", *settings, *compilers[name], *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


@contextmanager
def serving(requests: Path) -> Iterator[list[str]]:
    """Gives the names of the compilers that it serves."""
    compilers, ended = commands(cross.toolchain()), threading.Event()

    def serve() -> None:
        while not ended.wait(POLL_S):
            for request in requests.glob("*.command"):
                request.rename(request.with_suffix(".done" if compile_here(request, compilers) else ".declined"))

    server = threading.Thread(target=serve)
    server.start()
    try:
        yield list(compilers)
    finally:
        ended.set()
        server.join()
