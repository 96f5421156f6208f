"""Naming addresses, beside the faster of eu-addr2line and llvm-symbolizer; and lines, beside libdw's reader."""

import os
import random
import re
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from .kit import (Goal, Row, Unavailable, Usage, at_most, cached, compare, interleave, need, peak_memory_mb, run,
                  scratch, times_as_fast, tool)

ADDRESS_COUNT = 20_000
FUNCTION_COUNT = 200_000
DEBUG_FILES = Path("/usr/lib/debug/.build-id")

# Function, file name and line of each inlined call and of the real function.
Answer = list[tuple[str, str, int]]


def many_functions(count: int) -> Path:
    """A library of `count` small functions. The linker shuffles their symbols, as it does any library's."""

    def assemble(path: Path) -> None:
        source = "".join(
            f".globl {name}\n.type {name},@function\n"
            f"{name}:\n.skip {8 + number % 24},0x90\nret\n.size {name},.-{name}\n"
            for number in range(count) for name in [f"module_{number % 997}_function_{number}"]
        )
        command = ["gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", str(path)]
        subprocess.run(command, input=source.encode(), check=True)

    return cached("many_functions.so", count, assemble)


def function_symbols(file: Path) -> list[tuple[int, int, str]]:
    rows = (line.split(maxsplit=3) for line in run("nm", "--print-size", "--defined-only", file).stdout.splitlines())
    return [(int(row[0], 16), int(row[1], 16), row[3]) for row in rows if len(row) == 4 and row[2] in "tTwWi"]


def pick_addresses(symbols: Sequence[tuple[int, int, str]], count: int) -> list[int]:
    chance = random.Random(1)
    addresses: dict[int, None] = {}
    while len(addresses) < count:
        start, size, _ = chance.choice(symbols)
        addresses[start + chance.randrange(size)] = None
    return list(addresses)


def our_answers(text: str) -> list[Answer]:
    blocks = ([line.split("\t") for line in block.splitlines()] for block in text.strip("\n").split("\n\n"))
    return [[(row[0], Path(row[2]).name, int(row[3])) for row in block] for block in blocks]


def llvm_answers(text: str) -> list[Answer]:
    place = re.compile(r"(.*)\n(?:.*/)?(.*):(\d+):\d+")
    return [[(name, file, int(line)) for name, file, line in place.findall(block)] for block in text.split("\n\n")[:-1]]


def without_own_tails(ours: Answer, theirs: Answer) -> Answer:
    """Where gcc has inlined a function's tail into the function itself, llvm-symbolizer shows an extra call."""
    kept: Answer = []
    for at, place in enumerate(theirs):
        surplus = len(kept) + len(theirs) - at > len(ours)
        expected = len(kept) < len(ours) and place[1:] == ours[len(kept)][1:]
        # It names the real function by any of its aliases.
        same_function = kept and (place[0] == kept[-1][0] or at == len(theirs) - 1)
        if expected or not (surplus and same_function):
            kept.append(place)
    return kept


def agree(ours: Answer, theirs: Answer, has_aliases: bool) -> bool:
    """llvm-symbolizer spells names in full, keeps glibc's private prefixes, and picks any of a function's aliases."""
    words = [re.findall(r"\w+", name)[-1] for name, _, _ in ours]
    theirs = without_own_tails(ours, theirs)
    names = list(zip(words, (name for name, _, _ in theirs)))
    same_lines = [place[1:] for place in ours if place[2]] == [place[1:] for place in theirs if place[2]]
    return len(ours) == len(theirs) and same_lines and all(
        word in name for word, name in (names[:-1] if has_aliases else names)
    )


def check_answers(file: Path, addresses: Sequence[int], ours: Usage, llvm: Usage) -> None:
    symbols = function_symbols(file)
    starts = [start for start, _, _ in sorted(symbols)]
    shared = {start for start, following in zip(starts, starts[1:]) if start == following}
    our_starts = [int(block.rsplit("\t", 2)[1], 16) for block in ours.stdout.strip("\n").split("\n\n")]
    answers = zip(addresses, our_starts, our_answers(ours.stdout), llvm_answers(llvm.stdout), strict=True)
    for address, start, mine, theirs in answers:
        if not agree(mine, theirs, start in shared):
            raise RuntimeError(f"{file}+{address:#x} is {mine} to us and {theirs} to llvm-symbolizer")


def feed(questions: Path, *command: object) -> Usage:
    with questions.open() as stream:
        return run(*command, stdin=stream)


def race(work: str, file: Path, count: int) -> Row:
    addresses = pick_addresses(function_symbols(file), count)
    with scratch() as folder:
        questions = folder / "addresses"
        questions.write_text("".join(f"{address:#x}\n" for address in addresses))
        ours = partial(feed, questions, tool("name_addresses"), file)
        llvm = partial(feed, questions, "llvm-symbolizer", f"--obj={file}")
        elfutils = ("eu-addr2line", "--functions", "--inlines", "--demangle", "-e", file)
        our_runs, llvm_runs = interleave([ours, llvm])
        check_answers(file, addresses, our_runs[0], llvm_runs[0])
        peer, peer_s = "llvm-symbolizer", [usage.wall_s for usage in llvm_runs]
        # eu-addr2line can take minutes, so it gets only as long as its rival took.
        with questions.open() as stream:
            limited = run("timeout", median(peer_s), *elfutils, stdin=stream, check=False)
        if limited.wall_s < median(peer_s):
            our_runs, elfutils_runs = interleave([ours, partial(feed, questions, *elfutils)])
            peer, peer_s = "eu-addr2line", [usage.wall_s for usage in elfutils_runs]
    return Row(work, peer, times_as_fast(2), [usage.wall_s for usage in our_runs], peer_s)


def growth() -> Row:
    with scratch() as folder:
        measures = []
        for count in (FUNCTION_COUNT, FUNCTION_COUNT // 10):
            file, questions = many_functions(count), folder / str(count)
            addresses = pick_addresses(function_symbols(file), count // 10)
            questions.write_text("".join(f"{address:#x}\n" for address in addresses))
            measures.append(partial(feed, questions, tool("name_addresses"), file))
        large, small = ([usage.wall_s for usage in runs] for runs in interleave(measures))
    return Row("ten times the functions and addresses", "the usual size", at_most(10), large, small)


def lines_beside_libdw(name: str, file: Path, goal: Goal | None) -> Iterator[Row]:
    """Both sides include inflating the sections and finding the unit."""
    with scratch() as folder:
        questions = folder / "addresses"
        addresses = pick_addresses(function_symbols(file), ADDRESS_COUNT)
        questions.write_text("".join(f"{address:#x}\n" for address in addresses))
        finder = tool("find_lines")

        def cpu_s(reader: str) -> float:
            return feed(questions, finder, reader, file).cpu_s

        def memory_mb(reader: str) -> float:
            with questions.open() as stream:
                return peak_memory_mb(finder, reader, file, stdin=stream)

        for figure, measure, unit in [("CPU time", cpu_s, "s"), ("memory", memory_mb, "MB")]:
            yield compare(f"{ADDRESS_COUNT:,} lines in {name}, {figure}", "dwarf_getsrc_die", goal,
                          ours=partial(measure, "ours"), peer=partial(measure, "libdw"), unit=unit)


def debug_file_of(binary: str) -> Path:
    found = re.search(r"Build ID: (..)(\w+)", run("readelf", "--notes", binary, check=False).stdout)
    if not found or not (path := DEBUG_FILES / found[1] / f"{found[2]}.debug").exists():
        raise Unavailable(f"the debug package of {binary} is not installed")
    return path


def rows() -> Iterator[Row]:
    need("eu-addr2line", "llvm-symbolizer", "nm", "readelf")
    library = many_functions(FUNCTION_COUNT)
    yield race(f"{ADDRESS_COUNT:,} addresses, {FUNCTION_COUNT:,} functions", library, ADDRESS_COUNT)
    yield growth()
    libc = debug_file_of(f"/lib/{os.uname().machine}-linux-gnu/libc.so.6")
    yield race("10 addresses, libc with DWARF", libc, 10)
    yield race(f"{ADDRESS_COUNT:,} addresses, libc with DWARF", libc, ADDRESS_COUNT)
    yield from lines_beside_libdw("libc", libc, None)
    jvm = debug_file_of("/usr/lib/jvm/default-java/lib/server/libjvm.so")
    yield race(f"{ADDRESS_COUNT:,} addresses, libjvm with DWARF", jvm, ADDRESS_COUNT)
    yield from lines_beside_libdw("libjvm", jvm, at_most(0.75))
