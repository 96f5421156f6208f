"""Builds and tests on other systems, one after another, and prints a line for each. Needs root on x86-64 Debian."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from typing import IO

from . import chroot, conda, guest, headers, kernels
from .cache import CHECKOUT

LOGS = CHECKOUT / "build" / "matrix"
JOBS = f"-j{len(os.sched_getaffinity(0))}"
PYTEST = "/usr/bin/python3 -m pytest -q -p no:cacheprovider --tb=short --durations=20 -m 'not soak'"
# What depends on the kernel. Emulation shows behaviour, not speed, and is too slow for compilers, JITs and
# the whole canary at once. The kernel's settings come last, since one of them cannot be undone.
KERNEL_TOPICS = ("canary capabilities containers counter_sampling dump_* kernel_sampling no_stop overlay "
                 "perf_refusals refusals unwind_files unwind_kinds kernel_settings")
TOO_HEAVY = ("compilers or test_java or test_node or all_cases_together or "
             "(slow_to_analyse and walk) or "
             "copy_grows or children_are_sampled or very_often or shares_hold or python_frames_are_kept")
# What depends on the processor. Counter sampling has the cycle counter, which QEMU emulates for arm64.
ARM64_TOPICS = "canary counter_sampling dump_* unwind_files unwind_generated unwind_kinds unwind_steps"
RUNTIME_TOPICS = "go_builds go_tables goroutines java_frames java_hangs python_frames python_hangs"
ARM64_UNITS = "find $STAKEOUT_BUILD/tests/unit -type f -executable | sort | xargs -n 1 env"
# The static file, and the program as the Debian package has it, each profile the demo.
ARM64_PACKAGES = """cd $STAKEOUT_BUILD; ./demo & for program in static/stakeout deb/root/usr/bin/stakeout; do
    $program -p $! -d 2s -f folded | grep ';main;parse_prices' || exit
done"""
# Static linking and pthread_exit() need a libgcc as old as the C library.
LOCK_TESTS = f"{PYTEST} tests/diagnose/test_dump_locks.py -k 'not musl and not static and not main-exits'"
# Parts of the names of tests that a release cannot run, and what it lacks for them.
LEFT_OUT = {
    "11": {
        "mold": "mold", "gdwarf64": "gcc 11", "(inlined_calls and zstd)": "binutils 2.40",
        "(split_dwarf and clang and 5)": "an llvm-dwp that reads DWARF 5", "test_rust_names": "a newer Rust",
        "test_rust_deadlock": "Rust 1.63",
        "test_go": "Go 1.18", "test_cgo": "Go 1.18", "test_java": "JDK 17", "nginx": "nginx 1.19.5", "fish": "fish 3.3",
        "dwz_file_that_has_only_names": "dwz 0.14",
        "(test_page and not test_page_faults)": "Chromium 123", "test_speedscope.py": "a newer Chromium",
        "test_rust_closures_and_traits": "a Rust that takes identifiers outside ASCII",
        "(interrupted_malloc and bare)": "a free() that stays on the stack, and so shows in a stripped libc",
    },
    "13": {"(test_embedded and static)": "a static libpython that has its hash functions"},
}
GUEST_TIMEOUT_S = 3600
PYTHONS = "3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t".split()
GOS = "1.18 1.19 1.20 1.21 1.22 1.23 1.24 1.25 1.26".split()
JDKS = "8 11 21 25".split()
BROWSERS = ("firefox", "webkit")
FROM_CONDA = ("glibc-", "python-", "go-", "java-")

# A step writes to the log and gives an exit status.
Step = Callable[[IO[str]], int]


def run(command: list[str], log: IO[str]) -> int:
    return subprocess.run(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode


def tests_of(topics: str, left_out: str = "") -> str:
    chosen = [f"-k 'not ({left_out})'"] if left_out else []
    return " ".join([PYTEST, *chosen, *(f"tests/*/test_{topic}.py" for topic in topics.split())])


def in_shell(command: str, log: IO[str]) -> int:
    return run(["sh", "-c", command], log)


def build_here(log: IO[str]) -> int:
    return run(["make", JOBS, "SAN=", "all", "static"], log)


def build_for_arm64(log: IO[str]) -> int:
    """`make check` can give clang-tidy only the files of its own processor."""
    own_files = [*CHECKOUT.glob("arch/aarch64/*"), *CHECKOUT.glob("tests/unit/aarch64/*")]
    linted = " ".join(str(path.relative_to(CHECKOUT)) for path in own_files)
    return run(["make", JOBS, "ARCH=aarch64", "SAN=", "WERROR=1", "programs", "demo-programs", "static", "deb",
                "lint", f"FILES={linted}"], log)


def compile_against(library: str, log: IO[str]) -> int:
    return run([*headers.compile_command(library, LOGS / f"headers-{library}"), JOBS], log)


def dump_locks_of(glibc: str, log: IO[str]) -> int:
    return in_shell(f"STAKEOUT_SYSROOT={shlex.quote(str(headers.sysroot(glibc)))} {LOCK_TESTS}", log)


def profile_python(version: str, packages: list[str], log: IO[str]) -> int:
    python = shlex.quote(str(conda.python(version, *packages)))
    return in_shell(f"make {JOBS} SAN= programs && STAKEOUT_PYTHON={python} {PYTEST} tests/*/test_python*.py", log)


def dump_goroutines(version: str, log: IO[str]) -> int:
    # These builds of Go come with cgo turned off. The later -m takes in the rarer kinds of build.
    settings = f'PATH={shlex.quote(str(conda.go(version)))}:"$PATH" CGO_ENABLED=1 CC=gcc'
    tests = "-m '' -k 'not long_storm' tests/diagnose/test_goroutines.py"
    return in_shell(f"make {JOBS} SAN= programs && {settings} {PYTEST} {tests}", log)


def profile_java(version: str, log: IO[str]) -> int:
    programs = shlex.quote(str(conda.java(version)))
    return in_shell(f"make {JOBS} SAN= programs && STAKEOUT_JAVA={programs} {PYTEST} tests/*/test_java*.py", log)


def use_page_in(browser: str, log: IO[str]) -> int:
    return in_shell(f"make {JOBS} SAN= programs && STAKEOUT_BROWSER={browser} {PYTEST} tests/output/test_page*.py", log)


def build_and_test_on(release: str, log: IO[str]) -> int:
    # gcc 10 warns of the fields that some designated initializers leave out.
    strict = "WERROR=" if release == "11" else "WERROR=1"
    chosen = " and ".join(f"not {words}" for words in LEFT_OUT.get(release, {}))
    options = shlex.quote(shlex.join(["--tb=short", "-k", chosen]))
    # node_modules is this machine's, and not for an older npm to install again.
    command = (f"make {JOBS} {strict} programs static && "
               f"PYTEST_ADDOPTS={options} make --old-file=tests/node_modules {strict} test")
    return run(chroot.command_in(release, command), log)


def list_guests() -> dict[str, list[Step]]:
    def on(kernel: str, command: str, who: str = "root") -> Step:
        return partial(guest.run, kernel, command, who == "user", GUEST_TIMEOUT_S)

    kernel_tests = f"STAKEOUT_STATIC=1 {tests_of(KERNEL_TOPICS, TOO_HEAVY)}"
    arm64_tests = f"{ARM64_UNITS} && {tests_of(ARM64_TOPICS, TOO_HEAVY)}"
    # Comes before the x86-64 guests, since it leaves the test programs built. They would take long to compile them.
    systems: dict[str, list[Step]] = {"linux-host": [build_here, partial(in_shell, kernel_tests)]}
    for name, kernel in kernels.KERNELS.items():
        for who in ("root", "user"):
            if kernel.architecture == "amd64":
                systems[f"linux-{name}-{who}"] = [build_here, on(name, kernel_tests, who)]
            else:
                systems[f"{name}-{who}"] = [build_for_arm64, on(name, arm64_tests, who)]
    systems["arm64-runtimes"] = [build_for_arm64, on("arm64-6.1", tests_of(RUNTIME_TOPICS))]
    systems["arm64-packages"] = [build_for_arm64, on("arm64-6.1", ARM64_PACKAGES)]
    return systems


def list_systems() -> dict[str, list[Step]]:
    return {
        "glibc-2.17": [build_here, partial(dump_locks_of, "2.17")],
        **{f"glibc-{version}": [partial(compile_against, version), build_here, partial(dump_locks_of, version)]
           for version in ("2.28", "2.34")},
        "musl": [partial(compile_against, "musl")],
        **{f"python-{version}": [partial(profile_python, version, [])] for version in PYTHONS},
        "python-libraries": [partial(profile_python, "3.12", ["flask", "numpy", "greenlet"])],
        **{f"go-{version}": [partial(dump_goroutines, version)] for version in GOS},
        **{f"java-{version}": [partial(profile_java, version)] for version in JDKS},
        **{browser: [partial(use_page_in, browser)] for browser in BROWSERS},
        **{f"debian-{release}": [partial(build_and_test_on, release)] for release in chroot.SUITES},
        **list_guests(),
    }


def count_tests(log_text: str) -> str:
    """The sums of pytest's closing lines."""
    closing = " ".join(re.findall(r"^\d+ \w+.* in [\d.]+s", log_text, re.MULTILINE))
    counts = {word: sum(map(int, re.findall(rf"(\d+) {word}", closing)))
              for word in ("passed", "failed", "error", "skipped")}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count)


def try_system(name: str, steps: list[Step]) -> bool:
    path, start = LOGS / f"{name}.log", time.monotonic()
    with open(path, "w", buffering=1) as log:
        try:
            passed = all(step(log) == 0 for step in steps)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"Could not set the system up: {error}", file=log)
            passed = False
    details = [count_tests(path.read_text(errors="replace")), "" if passed else f"see {path.relative_to(CHECKOUT)}"]
    print(f"{name:<19} {'ok' if passed else 'FAILED':<6} {time.monotonic() - start:5.0f} s  "
          f"{'; '.join(filter(None, details))}".rstrip(), flush=True)
    return passed


def main() -> int:
    systems = list_systems()
    parser = argparse.ArgumentParser(prog="make matrix", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="SYSTEM", help="a name, or a pattern such as 'linux-*'")
    patterns = parser.parse_args().patterns or ["*"]
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in systems):
            parser.error(f"no system matches {pattern}. They are: {' '.join(systems)}")
    if os.geteuid() != 0 or os.uname().machine != "x86_64":
        parser.error("this needs root, on x86-64")
    chosen = {name for name in systems if any(fnmatch(name, pattern) for pattern in patterns)}
    if any(name.startswith(FROM_CONDA) for name in chosen) and not shutil.which("micromamba"):
        parser.error("other glibcs, Pythons, Gos and JDKs come from conda-forge, which needs micromamba on the PATH. "
                     "Debian has no package of it. Install it, or leave them out: "
                     "SYSTEMS='musl debian-* linux-* arm64-*'")
    if any(name.startswith("linux-") for name in chosen):
        chosen.add("linux-host")
    LOGS.mkdir(parents=True, exist_ok=True)
    results = [try_system(name, steps) for name, steps in systems.items() if name in chosen]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
