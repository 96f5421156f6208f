"""The files that go with a core, and cores that are compressed, truncated or damaged."""

import os
import random
import resource
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from tests.support.cores import (NT_FILE, NT_PRSTATUS, PACKERS, PC_IN_NOTE, PT_LOAD, SP_IN_NOTE, USED_NOTES, CoreDump,
                                 crashes, essence, notes, segments, take_core)
from tests.support.hangs import locks, settle
from tests.support.harness import MACHINE, STAKEOUT, build, stakeout
from tests.support.naming import build_id
from tests.support.sampling import await_work
from tests.support.servers import debuginfod_server

NO_BUILD_ID = "-Wl,--build-id=none"
# From 2.41, glibc makes the calls that can be cancelled in one function.
PAUSING = ("pause", "syscall_cancel_arch")


class Deployed:
    """A deadlocked program at a path of its own, and its core."""

    def __init__(self, core_at_rest, tmp_path, writer, *flags):
        self.original = build("hangs/locks.c", *flags)
        self.other_build = build("hangs/locks.c", *flags, "-O1")
        self.path = tmp_path / "app" / "locks"
        self.install(self.path)
        self.core, self.tids = core_at_rest(writer, self.path, "deadlock")

    def install(self, path, program=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        shutil.copy(program or self.original, path)
        return path

    def is_named(self, dump):
        return "transfer" in dump.functions(self.tids["teller"])


@pytest.fixture
def deployed(core_at_rest, tmp_path):
    return lambda writer="gcore", *flags: Deployed(core_at_rest, tmp_path, writer, *flags)


@pytest.mark.parametrize("flags", [[], [NO_BUILD_ID]], ids=["build-id", "none"])
def test_another_build_is_reported_and_never_used(deployed, writer, flags):
    app = deployed(writer, *flags)
    assert CoreDump(app.core).files["locks"]["match"] == ("first_page" if flags else "build_id")
    app.install(app.path, app.other_build)
    dump = CoreDump(app.core)
    assert dump.files["locks"] == {"path": str(app.path), "build_id": None if flags else build_id(app.original),
                                   "match": "other_build", "used": False, "found_at": str(app.path)}
    teller = dump.threads[app.tids["teller"]]
    if (writer, MACHINE) == ("gcore", "aarch64"):
        # gcore keeps the whole mapping that has the ELF header, and here the code and its tables are in it.
        unnamed = [name for name in dump.functions(app.tids["teller"]) if name.startswith("locks+0x")]
        assert not teller["truncated"] and len(unnamed) == 2
    else:
        assert teller["truncated"] and teller["frames"][-1]["function"].startswith("locks+0x")
    assert dump.deadlocks == [sorted([app.tids["teller"], app.tids["auditor"]])]
    text = stakeout("dump", app.core).stdout
    assert f"{app.path} is of another build, and is not used" in text and "--debug-dir" in text
    assert "of another build" in stakeout("dump", app.core, "-f", "folded").stderr


def test_files_are_found_in_a_debug_dir(deployed, tmp_path):
    app = deployed()
    app.path.unlink()
    hexadecimal = build_id(app.original)
    assert f"{app.path} (build-id {hexadecimal}) was not found" in CoreDump(app.core).gaps
    wrong = app.install(tmp_path / "wrong" / "locks", app.other_build).parent
    for number, place in enumerate(["locks", str(app.path)[1:], f".build-id/{hexadecimal[:2]}/{hexadecimal[2:]}"]):
        found_at = app.install(tmp_path / str(number) / place)
        dump = CoreDump(app.core, "--debug-dir", wrong, "--debug-dir", tmp_path / str(number))
        assert app.is_named(dump) and not dump.gaps and os.path.samefile(dump.files["locks"]["found_at"], found_at)


@pytest.mark.parametrize("name", ["two words", "locks (deleted)"])
def test_program_with_an_odd_name_is_found(core_at_rest, tmp_path, name):
    core, tids = core_at_rest("gcore", shutil.copy(build("hangs/locks.c"), tmp_path / name), "deadlock")
    assert "transfer" in CoreDump(core).functions(tids["teller"])


def test_only_plain_files_are_read_at_a_cores_paths(deployed, tmp_path):
    app = deployed()
    os.mkfifo(tmp_path / "fifo")
    for other in tmp_path / "fifo", "/dev/zero", "/proc/version":
        app.path.unlink()
        app.path.symlink_to(other)
        result = stakeout("-f", "-y", "-e", "trace=read,pread64,mmap", "-o", tmp_path / "calls", STAKEOUT, "dump",
                          app.core, program="strace", env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
        calls = (tmp_path / "calls").read_text()
        assert "was not found" in result.stdout and f"<{app.core}>" in calls and f"<{other}" not in calls


def test_unstripped_copy_serves_for_a_stripped_program(core_at_rest, tmp_path):
    original = build("hangs/locks.c")
    subprocess.run(["strip", original, "-o", tmp_path / "locks"], check=True)
    core, tids = core_at_rest("gcore", tmp_path / "locks", "deadlock")
    (tmp_path / "locks").unlink()
    assert "transfer" in CoreDump(core, "--debug-dir", original.parent).functions(tids["teller"])


def test_files_come_from_debuginfod_only_when_wanted_and_are_checked(deployed, tmp_path):
    app = deployed()
    app.path.unlink()
    served = tmp_path / "served" / "buildid" / build_id(app.original) / "executable"
    app.install(served, app.other_build)
    with debuginfod_server(tmp_path) as server:
        assert not app.is_named(CoreDump(app.core, env=server.environment)) and server.requests == []
        assert CoreDump(app.core, "--debuginfod", env=server.environment).files["locks"]["match"] == "other_build"
        shutil.rmtree(tmp_path / "cache")
        app.install(served)
        assert app.is_named(CoreDump(app.core, "--debuginfod", env=server.environment))


@pytest.mark.parametrize("packer", PACKERS)
def test_compressed_core(core_at_rest, folder, packer):
    core, _ = core_at_rest("gcore", locks("glibc"), "deadlock")
    packed = subprocess.check_output([packer, "-1", "-c", core])
    (folder / "packed").write_bytes(packed)
    (folder / "tmp").mkdir()
    assert CoreDump(folder / "packed", env={"TMPDIR": folder / "tmp"}).json == CoreDump(core).json
    assert not list((folder / "tmp").iterdir())
    # At a stream's start and at its checksum. Garbage inside a block of gzip's can pass for a file that was cut short.
    contents = core.read_bytes()
    half = subprocess.check_output([packer, "-1", "-c"], input=contents[:len(contents) // 2])
    for sound, flipped in (half, packed), (packed[:-1], packed[-1:]):
        (folder / "packed").write_bytes(sound + bytes(byte ^ 0xff for byte in flipped))
        assert f"is damaged: its {packer} data" in stakeout("dump", folder / "packed", status=1).stderr


def test_core_through_a_pipe(core_at_rest):
    core, _ = core_at_rest("gcore", locks("glibc"), "deadlock")
    piped = stakeout("-c", 'cat "$1" | "$0" dump /dev/stdin', STAKEOUT, core, program="sh")
    assert piped.stdout == stakeout("dump", core).stdout


def test_no_room_to_unpack(core_at_rest):
    core, _ = core_at_rest("gcore", locks(), "deadlock")
    subprocess.run(["zstd", "-q", core], check=True)
    result = stakeout("dump", f"{core}.zst", status=1,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert "cannot unpack" in result.stderr and "TMPDIR" in result.stderr


def test_unpacking_never_fills_the_disk(root, core_at_rest, folder):
    if subprocess.run(["unshare", "--mount", "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("needs a mount namespace")
    core, _ = core_at_rest("gcore", crashes(), "heap", 20)
    subprocess.run(["zstd", "-q", core], check=True)
    contents = core.read_bytes()
    needed = sum(4096 for at in range(0, len(contents), 4096) if any(contents[at:at + 4096]))
    script = 'mount -t tmpfs -o size="$1" none "$2" && TMPDIR="$2" exec "$0" dump "$3"'
    (folder / "tmp").mkdir()
    for room, status in (1.2, 0), (1.03, 1):
        result = stakeout("--mount", "sh", "-c", script, STAKEOUT, int(needed * room), folder / "tmp", f"{core}.zst",
                          program="unshare", status=status)
    assert "No space left" in result.stderr


def end_of_thread_stacks(contents):
    """Those of the threads that a program starts lie below its libraries, and the main thread's above."""
    return max(segment.offset + segment.stored for segment in segments(contents) if segment.stored == 256 << 10)


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "zstd"])
def test_truncated_core_gives_what_it_has(kernel_cores, core_at_rest, folder, packed):
    core, tids = core_at_rest("kernel", locks("glibc"), "deadlock")
    whole, contents = CoreDump(core), core.read_bytes()
    start = contents[:end_of_thread_stacks(contents)]
    if packed:
        rest = subprocess.check_output(["zstd", "-c"], input=contents[len(start):])
        (folder / "cut").write_bytes(subprocess.check_output(["zstd", "-c"], input=start) + rest[:20])
    else:
        (folder / "cut").write_bytes(start)
    dump = CoreDump(folder / "cut")
    assert dump.core["truncated"] and f"truncated: it has {len(start)} of {len(contents)} bytes" in dump.gaps
    assert dump.deadlocks == whole.deadlocks and dump.threads[tids["teller"]] == whole.threads[tids["teller"]]
    assert dump.threads[tids["locks"]]["truncated"] and dump.functions(tids["locks"])[0].endswith(PAUSING)
    [libc] = [file for name, file in dump.files.items() if name.startswith(("libc.so", "libc-2."))]
    assert libc["match"] == "layout" and "the core lacks its build-id" in dump.gaps


def test_file_without_its_first_page_must_be_old_and_fit(kernel_cores, deployed):
    app = deployed("kernel")
    contents = app.core.read_bytes()
    os.truncate(app.core, next(segment.offset for segment in segments(contents) if segment.type == PT_LOAD))
    # It is needed only where a thread's pc is in it.
    at = next(at for kind, at, _ in notes(contents) if kind == NT_PRSTATUS)
    code = next(segment for segment in segments(contents) if segment.flags & 1)
    with open(app.core, "r+b") as file:
        os.pwrite(file.fileno(), struct.pack("<Q", code.address + 64), at + PC_IN_NOTE)

    def match_if_written_at(offset_s):
        os.utime(app.core, (app.path.stat().st_ctime + offset_s,) * 2)
        return CoreDump(app.core).files["locks"]["match"]

    assert [match_if_written_at(1), match_if_written_at(-1)] == ["layout", "doubtful"]
    piped = stakeout("-c", 'cat "$1" | "$0" dump /dev/stdin', STAKEOUT, app.core, program="sh")
    assert f"{app.path} may have changed" in piped.stdout
    app.install(app.path, build("hangs/locks.c", "-static"))
    assert match_if_written_at(1) == "doubtful"


def test_core_that_lacks_threads_proves_nothing(core_at_rest, writer):
    core, _ = core_at_rest(writer, locks(), "deadlock")
    os.truncate(core, [at for kind, at, _ in notes(core.read_bytes()) if kind == NT_PRSTATUS][-1] + 100)
    dump = CoreDump(core)
    assert len(dump.threads) == 2 and dump.core["lacks_threads"] and "threads are missing" in dump.gaps
    assert not any(finding["proven"] for finding in dump.findings)


def test_stacks_that_the_filter_has_left_out_are_reported(launch, folder, writer):
    target = launch(locks(), "deadlock")
    settle(target)
    Path(f"/proc/{target.pid}/coredump_filter").write_text("0x32")
    dump = CoreDump(take_core(writer, target.pid, folder))
    assert "leaves out the stacks of 3 threads" in dump.gaps and "coredump_filter" in dump.gaps
    assert all(thread["truncated"] for thread in dump.threads.values()) and not dump.deadlocks


def test_count_of_segments_beyond_the_elf_header(core_at_rest, writer):
    core, _ = core_at_rest(writer, locks(), "deadlock")
    whole, contents = CoreDump(core), bytearray(core.read_bytes())
    first_section = struct.pack("<44xI16x", len(segments(contents)))
    struct.pack_into("<Q8xH", contents, 40, len(contents), 0xffff)
    struct.pack_into("<HH", contents, 52, 64, 56)
    for ending in [first_section, b""] if writer == "kernel" else [first_section]:
        core.write_bytes(contents + ending)
        assert essence(CoreDump(core)) == essence(whole)


def test_what_is_no_core_gets_a_clear_error(core_at_rest, folder):
    core, _ = core_at_rest("gcore", locks(), "deadlock")
    contents = core.read_bytes()
    at = next(at for kind, at, _ in notes(contents) if kind == NT_FILE)
    cases = {
        "is empty": b"",
        "is not a core file": b"a line of a log\n" * 10,
        "is a program or a library": crashes().read_bytes(),
        "another kind of processor": contents[:18] + b"\x16" + contents[19:],
        "truncated in its headers": contents[:200],
        "gcore writes that list last": contents[:len(contents) // 2],
        f"the note at byte {at} makes no sense": contents[:at + 20] + b"\xff" * 8 + contents[at + 28:],
        "two segments hold address": contents[:176] + contents[120:176] + contents[232:],
    }
    for cause, damaged in cases.items():
        (folder / "file").write_bytes(damaged)
        result = stakeout("dump", folder / "file", status=1)
        assert cause in result.stderr and not result.stdout
    (folder / "file").write_bytes(contents)
    assert f"stakeout dump {folder}/file;" in stakeout("dump", "/bin/sh", folder / "file", status=2).stderr
    assert "Is a directory" in stakeout("dump", folder, status=1).stderr
    assert "is not a core file" in stakeout("dump", "/dev/zero", status=1).stderr
    assert "pgrep nginx" in stakeout("dump", "nginx", cwd=folder, status=1).stderr
    assert "--children is for a live process" in stakeout("dump", core, "--children", status=2).stderr


def test_damaged_cores_give_an_error_or_an_answer(core_at_rest, writer):
    core, _ = core_at_rest(writer, locks(), "deadlock")
    contents, chance, statuses = core.read_bytes(), random.Random(1), set()
    sps = [struct.unpack_from("<Q", contents, at + SP_IN_NOTE)[0] for kind, at, _ in notes(contents)
           if kind == NT_PRSTATUS]
    spans = [(0, 64 + 56 * len(segments(contents)))] * 3
    spans += [(at, size) for kind, at, size in notes(contents) if kind in USED_NOTES]
    spans += [(segment.offset + sp - segment.address, 512) for segment in segments(contents) for sp in sps
              if 0 < sp - segment.address < segment.stored]
    for _ in range(40):
        damaged, (start, size) = bytearray(contents), chance.choice(spans)
        for _ in range(chance.choice([1, 5, 40])):
            damaged[start + chance.randrange(size)] = chance.choice([0, 0x7f, 0xff, chance.randrange(256)])
        core.write_bytes(damaged)
        result = stakeout("dump", core, status=None)
        assert "\nthread " in result.stdout if result.returncode == 0 else result.stderr.startswith(f"stakeout: {core}")
        statuses.add(result.returncode)
    assert statuses == {0, 1}


def test_code_that_was_moved_to_huge_pages_is_still_its_files(launch, folder, writer):
    target = launch(build("unwind/moved.c"), "text", "anonymous")
    await_work(target.pid, 0.02)
    dump = CoreDump(take_core(writer, target.pid, folder))
    assert "run" in dump.functions(target.pid) and not dump.threads[target.pid]["truncated"]
