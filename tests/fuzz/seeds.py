"""Builds the first inputs of one fuzzer: python3 -m tests.fuzz.seeds FUZZER FOLDER.

They are small, so that most mutations hit a parser.
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import cores
from tests.support.go_programs import go_program, small_go_file
from tests.support.harness import MACHINE, TARGETS, Target
from tests.support.naming import PLAIN, run
from tests.support.recorded import query, version_1

CLASSES = TARGETS / "names" / "classes.cpp"
CHAIN = TARGETS / "unwind" / "chain.c"
PROTECTED_BRANCHES = {"x86_64": "-fcf-protection -Wl,-z,ibtplt",
                      "aarch64": "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"}[MACHINE]
SMALL = ["-O2", "-fPIC", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,-z,common-page-size=16"]


def library(folder, recipe, source=PLAIN):
    run(*recipe.split()[:1], *SMALL, *recipe.split()[1:], "-shared", "-nostdlib", source, "-o", folder / "app")
    return folder / "app"


def elf(folder):
    for recipe in ["gcc", "gcc -s", "gcc -g1 -gz=zlib", "gcc -g1 -gz=zlib-gnu", f"gcc {PROTECTED_BRANCHES}",
                   "gcc -g1 -Wl,--compress-debug-sections=zstd"]:
        yield library(folder, recipe).read_bytes()
    yield library(folder, "g++", CLASSES).read_bytes()
    for style in ("gnu", "sysv"):
        run("llvm-objcopy", "--strip-sections", library(folder, f"gcc -Wl,--hash-style={style}"))
        yield (folder / "app").read_bytes()
    run("objcopy", "--only-keep-debug", library(folder, "gcc"), folder / "mini")
    run("xz", "--keep", "--check=none", folder / "mini")
    for addition in (f"--add-section=.gnu_debugdata={folder}/mini.xz", f"--add-gnu-debuglink={folder}/mini"):
        run("objcopy", "--strip-all", addition, folder / "app", folder / "stripped")
        yield (folder / "stripped").read_bytes()


def dwarf(folder):
    app, second = folder / "app", folder / "second.dwo"
    for recipe in ["gcc -g", "gcc -gdwarf-3", "gcc -g -gdwarf64", "gcc -g -flto", "clang -g", "clang -gdwarf-4"]:
        yield library(folder, f"{recipe} -fno-asynchronous-unwind-tables").read_bytes()
    yield library(folder, "g++ -g -fno-var-tracking", TARGETS / "names" / "signatures.cpp").read_bytes()
    for recipe in ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-5"]:
        run(*recipe.split(), "-O2", "-fPIC", "-gsplit-dwarf", "-c", PLAIN, "-o", "second.o", cwd=folder)
        library(folder, "gcc", folder / "second.o")
        yield app.read_bytes() + second.read_bytes()
        if recipe != "gcc -gdwarf-5":
            run("llvm-dwp", second, "-o", folder / "package")
            yield app.read_bytes() + (folder / "package").read_bytes()
    (folder / "twin").write_bytes(library(folder, "gcc -g").read_bytes())
    run("dwz", "-m", second, "-M", second.name, app, folder / "twin")
    yield app.read_bytes() + second.read_bytes()


def files_to_unwind(folder):
    no_tables = "-fno-asynchronous-unwind-tables"
    for recipe in ["gcc", "gcc -O0", "clang", "gcc -Wl,--no-eh-frame-hdr", f"gcc {no_tables}",
                   f"gcc -O0 {no_tables} -fstack-clash-protection"]:
        yield library(folder, f"{recipe} -s", CHAIN).read_bytes()
    for recipe in ["gcc", "gcc -gz=zlib", "gcc -gz=zlib-gnu"]:
        yield library(folder, f"{recipe} -g1 {no_tables}").read_bytes()
    yield library(folder, "g++ -s", CLASSES).read_bytes()


def unwind_tables(folder):
    """The tenth byte picks the place whose machine code is followed."""
    for seed in files_to_unwind(folder):
        for place in range(40, 100, 7):
            yield seed[:9] + bytes([place]) + seed[10:]


def go_tables(folder):
    for module_section in (".noptrdata", ".go.module"):
        yield small_go_file(go_program(), folder / "app", module_section).read_bytes()


def perf_map(folder):
    spellings = ["JS:*parse /srv/a.js:12:3", "LazyCompile:~ file:///srv/a.mjs:1:1", "int a.B.next(java.lang.String)",
                 "py::Parser.next:/srv/a.py", "_RNvMs_NtCs1_3app6ledgerINtB4_6LedgerpE4post", "_D3app4postFiZv",
                 "int32 [P] A.B`1+<>c[C]::<<Main>$>g__Add|0_0(int32)[Tier1]", "stub<4> Resolve", "JS:fib-3-liftoff",
                 "TRACE_1::a.lua:7", "TRACE-1$P::next$4", "$lists:map/2-CodeInfoPrologue",
                 "_ZN42_$LT$app..Ledger$u20$as$u20$app..Audit$GT$5audit17h0123456789abcdefE"]
    spellings += [line.split()[-1] for line in run("nm", library(folder, "g++", CLASSES)).splitlines() if "_Z" in line]
    for name in spellings:
        yield f"1000 100 old\n0x1040 0x10 {name}\r\n1048 100 later\n".encode()


def python_memory(folder):
    """One thread with one frame, in the layouts of 3.8 and 3.11. Addresses are offsets, and the runtime is at 0."""
    interpreter, state, cframe, root, frame, code, code_type, text_type, text, lines = range(512, 3072, 256)
    shared = {state + 16: interpreter, code + 8: code_type, code_type + 24: code_type + 32, code_type + 32: 0x65646f63,
              text_type + 168: 3 << 27, text + 8: text_type, text + 16: 1, text + 32: 0x64, text + 48: ord("f"),
              lines + 8: text_type, lines + 16: 2, lines + 32: 0x02e8}
    layouts = {8: {32: interpreter, interpreter + 8: state, state + 24: frame, state + 176: 1, frame + 32: code,
                   code + 48: lines, code + 104: text, code + 112: text, code + 120: lines},
               11: {40: interpreter, interpreter + 16: state, state + 56: cframe, state + 152: 1, cframe + 8: frame,
                    cframe + 16: root, frame + 32: code, frame + 56: code + 184, frame + 64: 1 << 32, code + 16: 4,
                    code + 112: text, code + 128: text, code + 136: lines}}
    for minor in range(8, 15):
        words = {0: int.from_bytes(b"xdebugpy", "little"), **shared, **layouts[8 if minor < 11 else 11]}
        header = bytes([minor, 1, *[0] * 6, 0, 1, 2, 1, 0, 0, 0, 0])
        yield header + b"".join(words.get(at, 0).to_bytes(8, "little") for at in range(0, 3072, 8))


def recording(folder):
    unfinished = """UPDATE run SET finished = 0; DELETE FROM places WHERE location = 3;
                    INSERT INTO open_samples SELECT *, 1 FROM samples WHERE id = 4"""
    for number, changes in enumerate(["", unfinished]):
        path = version_1(folder / str(number), f"{changes}; PRAGMA page_size = 512; VACUUM")
        assert query(path, "PRAGMA page_size") == [(512,)]
        yield path.read_bytes()


def small_core(contents, as_kernel):
    """Without vector registers, and of the memory only the first pages of files and a page of each stack."""
    kept = [(kind, contents[at:at + size]) for kind, at, size in cores.notes(contents) if kind in cores.USED_NOTES]
    sps = [struct.unpack_from("<Q", note, cores.SP_IN_NOTE)[0] for kind, note in kept if kind == cores.NT_PRSTATUS]
    if as_kernel:
        kept.insert(1, kept.pop(0))
    pieces = [(cores.Segment(cores.PT_NOTE, *[0] * 7), b"".join(note for _, note in kept))]
    for segment in cores.segments(contents)[1:]:
        skipped = next((sp - segment.address for sp in sps if 0 < sp - segment.address < segment.stored), 0)
        page = contents[segment.offset + skipped:segment.offset + segment.stored][:4096]
        pieces.append((segment._replace(address=segment.address + skipped, size=segment.size - skipped),
                       page if skipped or page.startswith(b"\x7fELF") else b""))
    headers, body = b"", b""
    for segment, piece in pieces:
        offset = 64 + 56 * len(pieces) + len(body)
        headers += struct.pack("<IIQQQQQQ", *segment._replace(offset=offset, stored=len(piece)))
        body += piece
    return contents[:64] + headers + body


def core(folder):
    target = Target([cores.crashes(), "store"])
    try:
        target.read_line()
        contents = cores.gcore(target.pid, folder).read_bytes()
    finally:
        target.kill()
    for as_kernel in (False, True):
        yield (seed := small_core(contents, as_kernel))
    for packer in cores.PACKERS:
        yield subprocess.run([packer, "-c"], input=seed, capture_output=True, check=True).stdout


def main(fuzzer, destination):
    Path(destination).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(globals()[fuzzer](Path(folder))):
            Path(destination, str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
