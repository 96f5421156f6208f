"""Code that a program has copied to other memory at the same address, to get huge pages, is still its module's."""

import os
import shutil
import signal
import struct
import sys

import pytest
from tests.support.elf_files import ElfFile
from tests.support.harness import STAKEOUT, build, stakeout, wait_until
from tests.support.naming import symbols
from tests.support.sampling import Run, await_work, samples_in
from tests.support.stacks import chains, meeting, sample

CHAIN = ("run", "outer", "leaf")
JIT = "[jit]"
WITH_GAPS = "-Wl,-z,max-page-size=0x200000,-z,separate-code"


def program(*flags):
    return build("unwind/moved.c", *flags)


def library(*flags):
    return build("unwind/moved.c", "-DLIBRARY", "-shared", "-fPIC", *flags, name="moved.so")


def has_samples(stacks):
    """On a starved machine, all of a short run's can be of one moment."""
    return samples_in(stacks, "leaf") >= 3


def assert_named(stacks):
    assert samples_in(stacks, JIT) == 0 and chains(stacks, "run", "leaf") == {CHAIN}


@pytest.mark.parametrize("what, memory, flags", [
    ("text", "anonymous", []),
    ("text", "anonymous", ["-no-pie", WITH_GAPS]),
    ("text", "anonymous", ["-static"]),
    ("text", "anonymous", ["-fuse-ld=lld"]),
    ("text", "anonymous", ["-Wl,-z,noseparate-code,--build-id=none"]),
    ("text", "memfd", []),
    ("part", "anonymous", []),
    ("part", "shared", []),
    ("header", "anonymous", []),
    ("header", "memfd", []),
    ("header", "file", []),
    ("all", "anonymous", []),
    ("all", "memfd", []),
], ids=str)
def test_program(start, tmp_path, what, memory, flags):
    target = start(program(*flags), what, tmp_path / "copy" if memory == "file" else memory)
    assert_named(sample(target, first_ms=50, until=has_samples))


@pytest.mark.parametrize("what, memory", [("text", "anonymous"), ("part", "memfd"), ("header", "anonymous")])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_library(start, root, tmp_path, what, memory, is_deleted):
    path = shutil.copy(library(), tmp_path)
    target = start("true", what, memory, env={**os.environ, "LD_PRELOAD": path})
    if is_deleted:
        os.unlink(path)
    assert_named(sample(target, first_ms=50, until=has_samples))


def test_program_headers_far_from_the_elf_header(start, tmp_path):
    """As BOLT lays a program out."""
    file = ElfFile(program("-no-pie"))
    (table,), (count,) = struct.unpack_from("<Q", file.bytes, 32), struct.unpack_from("<H", file.bytes, 56)
    room = file.offset_of(symbols(program("-no-pie"))["room"])
    file.bytes[room:room + 56 * count] = file.bytes[table:table + 56 * count]
    # The first of them, PT_PHDR, has their offset and address.
    struct.pack_into("<QQ", file.bytes, room + 8, room, symbols(program("-no-pie"))["room"])
    struct.pack_into("<Q", file.bytes, 32, room)
    file.save(tmp_path / "app").chmod(0o755)
    assert_named(sample(start(tmp_path / "app", "text", "anonymous"), first_ms=50, until=has_samples))


def test_walk_in_place_and_dump(start):
    target = start(program(), "text", "anonymous")
    assert_named(sample(target, "--freeze", until=has_samples))
    assert " run " in stakeout("dump", "-p", target.pid).stdout


def stacks_after_the_move(target, run):
    target.process.stdin.write(b"\n")
    assert target.read_line() == "ready"
    await_work(target.pid, 0.1)
    run.wait_for_ticks()
    run.process.send_signal(signal.SIGINT)
    return run.stacks()


@pytest.mark.parametrize("kernel", ["query", "old kernel"])
def test_moved_during_the_run(start, kernel):
    target = start(program(), "text", "anonymous", "late")
    command = [STAKEOUT] if kernel == "query" else [build("unwind/without_query.c"), STAKEOUT]
    with Run("-p", target.pid, "-r", 300, "-f", "folded", command=command) as run:
        wait_until(lambda: run.has_open(program()), "the program is met")
        stacks = stacks_after_the_move(target, run)
    assert samples_in(stacks, JIT) == 0 and chains(stacks, "run", "outer") == {CHAIN[:2]}


def test_library_that_is_loaded_and_moved_during_the_run(start, tmp_path):
    """Its text is first met as anonymous memory. The script's name is the library's first argument."""
    (tmp_path / "text").write_text(f"import ctypes; input('ready\\n'); ctypes.CDLL({str(library())!r})")
    target = start(sys.executable, "text", "anonymous", cwd=tmp_path)
    with Run("-p", target.pid, "-r", 300, "-f", "folded") as run:
        run.wait_for_ticks()
        stacks = stacks_after_the_move(target, run)
    assert samples_in(stacks, JIT) == 0 and chains(stacks, "run", "outer") == {CHAIN[:2]}


@pytest.mark.parametrize("where", ["gap", "reused"])
def test_generated_code_in_the_same_mapping_gets_no_names(start, where):
    def meets_both(stacks):
        return meeting(JIT)(stacks) and meeting("leaf")(stacks)

    stacks = sample(start(program(WITH_GAPS), where, "anonymous"), first_ms=100, until=meets_both)
    assert {stack[-1] for stack in stacks} <= {*CHAIN, JIT}
    assert chains(stacks, "run", "leaf") == {CHAIN} and chains(stacks, "run", JIT) == {("run", JIT)}
