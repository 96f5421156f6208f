"""Go's function table, as each linker writes it and as later versions lay it out."""

import re
import struct

import pytest
from tests.support.elf_files import ElfFile
from tests.support.go_programs import function_data_address, go_program
from tests.support.harness import MACHINE, TARGETS
from tests.support.naming import ask, places, run, symbols
from tests.support.stacks import chains, meeting, sample

EXTERNAL = "-ldflags=-linkmode=external"
LOADER = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}[MACHINE]
LLD_PIE = ("-buildmode=pie", f"{EXTERNAL} -extldflags=-fuse-ld=lld")


def frames_of(program):
    """What the runtime says of the program's call chain, and the file's own address of the innermost call."""
    frames = [line.split() for line in run(program).splitlines()]
    in_main = next(int(address, 16) for address, name, *_ in frames if name == "main.main")
    bias = (in_main - symbols(program)["main.main"]) // 4096 * 4096 if in_main >> 32 else 0
    return [frame[1:] for frame in frames[:3]], int(frames[0][0], 16) - bias


def assert_agrees_with_runtime(file, program):
    frames, address = frames_of(program)
    found = places(file, address)
    assert [place.name for place in found] == ["main.innermost", "main.cold", "main.(*ledger).post"]
    # The runtime leaves out type arguments.
    assert [[re.sub(r"\[.*\]", "[...]", place.full_name), place.file, str(place.line)] for place in found] == frames
    assert ask([file], [address, "advice", f"quick {address:x}"])[1:] == [[], ["main.(*ledger).post"]]


@pytest.mark.parametrize("flags", [("-ldflags=-s -w",), (EXTERNAL,), ("-buildmode=pie",), LLD_PIE], ids=" ".join)
def test_names_agree_with_the_runtime(flags, tmp_path):
    program = go_program(*flags)
    run("strip", program, "-o", tmp_path / "app")
    for file in (program, tmp_path / "app", ElfFile(program).without_section_headers().save(tmp_path / "bare")):
        assert_agrees_with_runtime(file, program)


def test_table_is_found_without_build_information(tmp_path):
    """A plugin has no .go.buildinfo, and --gc-sections may drop it from an archive."""
    program = go_program(*LLD_PIE)
    run("strip", program, "-o", tmp_path / "app")
    file = ElfFile(tmp_path / "app").rename(".go.buildinfo", ".other")
    assert_agrees_with_runtime(file.save(tmp_path / "app"), program)


def with_words_before_gofunc(program, words):
    """Moves moduledata.gofunc and what follows it back."""
    file = ElfFile(program)
    module = file.offset_of(symbols(program)["runtime.firstmoduledata"])
    at = file.bytes.rindex(struct.pack("<Q", function_data_address(program)), module, module + 512)
    end = module + 512 - 8 * len(words)
    file.bytes[at:module + 512] = struct.pack(f"<{len(words)}Q", *words) + file.bytes[at:end]
    return file


def test_gofunc_is_found_where_it_has_moved(tmp_path):
    """Go 1.27 has three more words before it. Here they point at other data, at zeros, and nearly at it."""
    program = go_program()
    file = ElfFile(program)
    zeros = file.sections[".data"].address + file.contents(".data").index(bytes(64))
    words = [symbols(program)["runtime.types"], zeros, function_data_address(program) + 4]
    assert_agrees_with_runtime(with_words_before_gofunc(program, words).save(tmp_path / "app"), program)


def test_without_gofunc_no_line_is_made_up(tmp_path):
    program = go_program()
    file = with_words_before_gofunc(program, [symbols(program)["runtime.rodata"]] * 16)
    gofunc = struct.pack("<Q", function_data_address(program))
    file.bytes = file.bytes.replace(gofunc, bytes(8))
    address = frames_of(program)[1]
    assert [place[:4:3] for place in places(file.save(tmp_path / "app"), address)] == [("main.(*ledger).post", 0)]
    assert "cannot read the inlined calls in" in ask([tmp_path / "app"], ["advice"])[0][0]


@pytest.mark.parametrize("flags", [(EXTERNAL,), LLD_PIE], ids=" ".join)
def test_stacks_where_the_header_has_no_text_address(flags, start, tmp_path):
    """Go 1.26 and lld leave it out, and C code comes before Go's in .text."""
    program = go_program(*flags, sources=[TARGETS / "unwind" / "chain.go"])
    run("strip", program, "-o", tmp_path / "app")
    # An older runtime checks the address as it starts. A program that the loader runs can be changed after that.
    target = start(LOADER, tmp_path / "app", "spin")
    with open(tmp_path / "app", "r+b") as file:
        file.seek(ElfFile(tmp_path / "app").offset_of(symbols(program)["runtime.pclntab"]) + 24)
        file.write(bytes(8))
    chain = ("runtime.goexit", "runtime.main", "main.main", "main.outer", "main.middle", "main.inner", "main.spin")
    assert chains(sample(target, until=meeting(chain[-1])), chain[0], chain[-1]) == {chain}


def test_stripped_c_code_beside_go_gets_a_hint(tmp_path):
    program = go_program(EXTERNAL)
    run("strip", program, "-o", tmp_path / "app")
    assert ask([tmp_path / "app"], [symbols(program)["x_cgo_thread_start"], "advice"])[1][0].startswith("stripped")
