"""Debug information that is there but cannot be read is reported, and costs no memory out of proportion."""

import functools
import lzma
import resource
import shutil
import struct
import sys
import zlib

import pytest
from tests.support.elf_files import SECTION, ElfFile
from tests.support.harness import SANITIZED, STAKEOUT, build, stakeout
from tests.support.naming import NAMER, PLAIN, ask, build_id, marks, parse_place, plain, run, symbols
from tests.support.recorded import query, record, version_1

MIB = 1 << 20
SHF_COMPRESSED, ZLIB, ZSTD = 0x800, 1, 2
TOO_LARGE, DAMAGED = "MiB, the limit for its size", "is damaged"


@functools.cache
def zlib_zeros(size):
    """After a full flush, the same input gives the same output again."""
    compressor = zlib.compressobj(9)
    first, further = (compressor.compress(bytes(MIB)) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    checksum = struct.pack(">HH", size % 65521, 1)
    return first + further * (size // MIB - 1) + compressor.flush()[:-4] + checksum


def zstd_zeros(size):
    """A frame of blocks that each repeat one byte."""
    block = 128 << 10
    repeat, last = ((block << 3 | 2 | is_last).to_bytes(3, "little") + b"\0" for is_last in (0, 1))
    return bytes.fromhex("28b52ffd0038") + repeat * (size // block - 1) + last


def with_stream(program, section, stream, claim, method=ZLIB):
    file = ElfFile(program)
    if section.startswith(".zdebug"):
        file.rename(section.replace(".z", "."), section)
        return file.replace(section, b"ZLIB" + struct.pack(">Q", claim) + stream)
    return file.replace(section, struct.pack("<IIQQ", method, 0, claim, 1) + stream, flags=SHF_COMPRESSED)


def with_bomb(program, section):
    return with_stream(program, section, zlib_zeros(512 * MIB), 512 * MIB)


def run_within(limit_mib, *command, text=""):
    """Linux counts a parent's memory into the peak of a new process, so a small one is put in between."""
    measure = ("import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
               "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)")
    result = stakeout("-c", measure, *command, program=sys.executable, stdin=None, input=text)
    *lines, peak_kib = result.stdout.splitlines()
    assert int(peak_kib) < (limit_mib + (40 if SANITIZED else 0)) * 1024
    return lines, result.stderr


def assert_reported(program, address, path, cause, name="outer", limit_mib=40):
    """The function keeps the name of its symbol."""
    lines, _ = run_within(limit_mib, NAMER, program, text=f"{address:x}\nadvice\n")
    assert parse_place(lines[lines.index("") - 1]).name.startswith(name)
    assert lines[-2].startswith("cannot read the ") and f" in {path}: " in lines[-2] and cause in lines[-2], lines


@pytest.mark.parametrize("section", [".debug_info", ".debug_str", ".zdebug_info"])
@pytest.mark.parametrize("real, claim, cause", [(4, 2500, TOO_LARGE), (4, 200, DAMAGED), (4, 1 << 43, TOO_LARGE)])
def test_header_with_a_false_size(section, real, claim, cause, tmp_path):
    stream = zlib.compress(bytes(real * MIB), 0)
    program = with_stream(plain(), section, stream, claim * MIB).save(tmp_path / "app")
    assert_reported(program, symbols(plain())["outer"], program, cause)


@pytest.mark.parametrize("section, zeros, method", [
    (".debug_info", zlib_zeros, ZLIB), (".debug_line", zstd_zeros, ZSTD), (".zdebug_info", zlib_zeros, ZLIB),
])
@pytest.mark.parametrize("claim, cause", [(512, TOO_LARGE), (1, DAMAGED)])
def test_stream_that_really_expands(section, zeros, method, claim, cause, tmp_path):
    program = with_stream(plain(), section, zeros(512 * MIB), claim * MIB, method).save(tmp_path / "app")
    assert_reported(program, symbols(plain())["outer"], program, cause)


def test_the_limit_is_for_all_sections_together(tmp_path):
    program = plain()
    for section in (".debug_info", ".debug_str", ".debug_line"):
        program = with_stream(program, section, zlib_zeros(40 * MIB), 40 * MIB).save(tmp_path / "app")
    assert_reported(program, symbols(plain())["outer"], program, TOO_LARGE)


@pytest.mark.parametrize("zeros, method", [(zlib_zeros, ZLIB), (zstd_zeros, ZSTD)])
def test_section_within_the_limit_is_read(zeros, method, tmp_path):
    program = with_stream(plain(), ".debug_aranges", zeros(60 * MIB), 60 * MIB, method).save(tmp_path / "app")
    found, advice = ask([program], [marks(plain())["inlined"][0].address, "advice"])
    assert len(found) == 3 and advice == []


def test_mini_debug_info(tmp_path):
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={PLAIN}", plain(), tmp_path / "app")
    assert_reported(tmp_path / "app", symbols(plain())["outer"], tmp_path / "app", DAMAGED, "app+")
    stream = lzma.compress(bytes(200 * MIB), preset=0, check=lzma.CHECK_NONE)
    program = ElfFile(tmp_path / "app").replace(".gnu_debugdata", stream).save(tmp_path / "app")
    assert_reported(program, symbols(plain())["outer"], program, TOO_LARGE, "app+", limit_mib=100)


@pytest.mark.parametrize("section", [".debug_frame", ".zdebug_frame"])
def test_unwind_table(section, tmp_path):
    """Code without a symbol is looked up in the tables, by the reader that the unwinder uses."""
    original = plain("-fno-asynchronous-unwind-tables")
    program = with_bomb(original, section).save(tmp_path / "app")
    assert_reported(program, 1, program, TOO_LARGE, "app+")


def test_section_names(tmp_path):
    program = with_bomb(plain(), ".shstrtab").save(tmp_path / "app")
    assert parse_place(run_within(40, NAMER, program, text="1\n")[0][0]).name == "app+0x1"


def test_the_same_notes_in_many_sections(tmp_path):
    """libelf copies those that are not aligned."""
    file, count = ElfFile(plain()), 500
    notes = SECTION.pack(0, 7, 0, 0, len(file.bytes) + 1, MIB, 0, 0, 4, 0)
    file.bytes += bytes(MIB + 8)
    struct.pack_into("<Q", file.bytes, 40, len(file.bytes))
    struct.pack_into("<HH", file.bytes, 60, count, 0)
    file.bytes += bytes(SECTION.size) + notes * (count - 1)
    assert parse_place(run_within(40, NAMER, file.save(tmp_path / "app"), text="1\n")[0][0]).name == "app+0x1"


def test_millions_of_sections_in_a_sparse_file(tmp_path):
    file, count = ElfFile(plain()), 3_000_000
    struct.pack_into("<H", file.bytes, 60, 0)
    struct.pack_into("<Q", file.bytes, file.table + 32, count)
    with open(file.save(tmp_path / "app"), "r+b") as sparse:
        sparse.truncate(file.table + SECTION.size * count)
    assert parse_place(run_within(40, NAMER, tmp_path / "app", text="1\n")[0][0]).name == "app+0x1"


def test_separate_debug_file(tmp_path):
    run("strip", plain(), "-o", tmp_path / "app")
    debug_file = with_bomb(plain(), ".debug_info").save(tmp_path / "app.debug")
    assert_reported(tmp_path / "app", symbols(plain())["outer"], debug_file, TOO_LARGE)


@pytest.mark.parametrize("name", ["plain.dwo", "app.dwp"])
def test_split_file(name, tmp_path):
    run("clang", "-c", "-O2", "-g", "-gsplit-dwarf", PLAIN, cwd=tmp_path)
    run("clang", "plain.o", "-o", "app", cwd=tmp_path)
    run("llvm-dwp", "plain.dwo", "-o", "package", cwd=tmp_path)
    program = tmp_path / "app"
    bomb = with_bomb(tmp_path / ("package" if name == "app.dwp" else name), ".debug_str.dwo")
    (tmp_path / "plain.dwo").unlink()
    assert_reported(program, symbols(program)["outer"], program, "plain.dwo, which is missing")
    assert_reported(program, symbols(program)["outer"], bomb.save(tmp_path / name), TOO_LARGE)


def test_dwz_file(tmp_path):
    program, twin = (shutil.copy(plain(), tmp_path / name) for name in ("app", "twin"))
    run("dwz", "-m", tmp_path / "common", program, twin)
    shared = with_bomb(tmp_path / "common", ".debug_str").save(tmp_path / "common")
    assert_reported(program, symbols(program)["outer"], shared, TOO_LARGE)
    shared.unlink()
    assert_reported(program, symbols(program)["outer"], program, "common, which is missing")


def test_dwz_file_that_has_only_names(tmp_path):
    """The two programs share a string, but no DWARF entry."""
    sources = {"app": "static inline int square(int x) { return x * x; } int outer(int x) { return square(x); }",
               "twin": "long square(long x) { return x; }"}
    for name, text in sources.items():
        run("gcc", "-O2", "-g", "-shared", "-xc", "-", "-o", tmp_path / name, input=text)
    run("dwz", "-m", tmp_path / "common", tmp_path / "app", tmp_path / "twin")
    assert ".debug_info" not in run("readelf", "--sections", tmp_path / "common")
    found, advice = ask([tmp_path / "app"], [symbols(tmp_path / "app")["outer"], "advice"])
    assert [parse_place(line).name for line in found] == ["square", "outer"] and advice == []


def with_version_9(contents):
    return contents[:4] + b"\x09" + contents[5:]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("section, change, cause", [
    (".debug_info", with_version_9, "a compilation unit"),
    (".debug_line", with_version_9, "a line table"),
    (".debug_abbrev", lambda contents: b"", "a compilation unit"),
    (".debug_info", lambda contents: contents[:60] + b"\x7f" * (len(contents) - 60), "an entry"),
])
def test_dwarf_that_is_damaged_or_unknown(compiler, section, change, cause, tmp_path):
    file = ElfFile(plain(compiler=compiler))
    program = file.replace(section, change(file.contents(section))).save(tmp_path / "app")
    assert_reported(program, symbols(program)["outer"], program, cause)


def assembled(text, path):
    run("gcc", "-nostdlib", "-static", "-xassembler", "-", "-o", path,
        input=f".globl _start; .type _start, @function; _start: .skip 16; .size _start, 16; {text}\n")
    return path


def test_many_functions_with_the_same_long_list_of_ranges(tmp_path):
    program = assembled("""
        .section .debug_abbrev; .byte 1, 0x11, 1, 0x55, 0x17, 0, 0, 2, 0x2e, 0, 0x55, 0x17, 0, 0, 0
        .section .debug_ranges; .rept 3000; .quad _start, _start + 16; .endr; .quad 0, 0
        .section .debug_info; .long end - . - 4; .short 4; .long 0; .byte 8, 1; .long 0
        .rept 3000; .byte 2; .long 0; .endr; .byte 0; end:""", tmp_path / "app")
    assert_reported(program, symbols(program)["_start"], program, "too many ranges", "_start")


def test_unit_that_is_cut_short_beside_a_dwz_file_without_units(tmp_path):
    shared = assembled(".section .debug_line; .long 0", tmp_path / "common")
    link = ", ".join(map(str, bytes.fromhex(build_id(shared))))
    program = assembled(f"""
        .section .debug_info; .long end - . - 4; .short 4; .long 0; .byte 8, 1; .quad _start; .byte 16, 2, 3, 0; end:
        .section .debug_abbrev; .byte 1, 0x11, 1, 0x11, 1, 0x12, 0x0b, 0, 0, 2, 0x39, 1, 0, 0, 3, 0x39, 0, 0, 0, 0
        .section .gnu_debugaltlink; .asciz "{shared}"; .byte {link}""", tmp_path / "app")
    assert parse_place(ask([program], [symbols(program)["_start"]])[0][0]).name == "_start"


def test_unwind_entries_that_take_turns_with_two_long_cies(tmp_path):
    """Each would be decoded again for every second entry: 200 GB in all."""
    cie = ".long 1000005, -1; .byte 1; .skip 1000000, 'z'"
    program = assembled(f""".section .debug_frame; {cie}; second: {cie}
        .rept 100000; .long 4, 0, 4, second; .endr""", tmp_path / "app")
    assert len(ask([program], [1], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (1, 1)))) == 1


def test_runs_and_dumps_report_unreadable_debug_information(start, tmp_path):
    program = with_bomb(build("names/waits.c"), ".debug_info").save(tmp_path / "app")
    target = start(program)
    target.wait_until_blocked()
    words = f"cannot read the debug information in {program}: it inflates to more than"
    profile = stakeout("-p", target.pid, "-d", "200ms")
    assert profile.stderr.count(words) == 1 and "main" in profile.stdout
    assert words in stakeout("dump", "-p", target.pid).stdout


def test_report_names_an_unreadable_file_in_a_debug_folder(tmp_path):
    (tmp_path / "debug").mkdir()
    run("strip", build("till.c"), "-o", tmp_path / "app")
    recording = record(tmp_path / "app", tmp_path / "run.stakeout")
    with_bomb(build("till.c"), ".debug_info").save(tmp_path / "debug" / "app")
    report = stakeout("report", recording, "--debug-dir", tmp_path / "debug", "--view", "modules")
    assert "cannot read the debug information in" in report.stdout


MANY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)"


@pytest.mark.parametrize("rows", ["sources SELECT i + 1, 0, 0, NULL, 0", "code SELECT i, 0, i, 0, NULL"])
def test_recording_that_compresses_well_opens(rows, tmp_path):
    """As with generated source files. Each is inflated only when it is shown."""
    change = f"{MANY} INSERT INTO {rows}, 60 << 20, x'{zlib_zeros(60 * MIB).hex()}' FROM n WHERE i < 9"
    lines, _ = run_within(40, STAKEOUT, "report", version_1(tmp_path / "run.stakeout", change))
    assert any("serve" in line for line in lines)


@pytest.mark.parametrize("change, cause", [
    (f"""DROP TABLE code; CREATE TABLE code(id INTEGER PRIMARY KEY, module, start, notes_size, notes);
         {MANY} INSERT INTO code SELECT i - 1, 0, i, 0, NULL FROM n;
         ALTER TABLE code ADD size DEFAULT {MIB}; ALTER TABLE code ADD bytes DEFAULT x'{{plain}}'""", TOO_LARGE),
    (f"""DROP TABLE files; CREATE TABLE files(id INTEGER PRIMARY KEY); {MANY} INSERT INTO files SELECT i - 1 FROM n;
         ALTER TABLE files ADD path AS (id || hex(zeroblob(1000000)))""", "generated column"),
], ids=["defaults", "generated"])
def test_recording_that_expands(change, cause, tmp_path):
    path = version_1(tmp_path / "bad.stakeout", change.format(plain="00" * MIB))
    _, errors = run_within(250, STAKEOUT, "report", path)
    assert str(path) in errors and cause in errors


def test_recording_whose_pages_repeat_each_other(tmp_path):
    """Several inner B-tree pages of a table each refer to the next one 50 times."""
    path = version_1(tmp_path / "bad.stakeout", "UPDATE run SET finished = 0; PRAGMA page_size = 512; VACUUM")
    (root,), = query(path, "SELECT rootpage FROM sqlite_master WHERE name = 'samples'")
    pages = [bytearray(page) for (page,) in struct.iter_unpack("512s", path.read_bytes())]
    pages.append(pages[root - 1])
    for _ in range(8):
        child, cells = struct.pack(">I", len(pages)), range(512 - 5 * 49, 512, 5)
        header = struct.pack(">BHHHB", 5, 0, len(cells), cells[0], 0) + child + struct.pack(">49H", *cells)
        pages.append(header.ljust(cells[0], b"\0") + (child + b"\6") * len(cells))
    pages[root - 1] = pages.pop()
    struct.pack_into(">I", pages[0], 28, len(pages))
    path.write_bytes(b"".join(pages))
    assert "more rows than the file can hold" in stakeout("report", path, status=1, timeout=20).stderr
