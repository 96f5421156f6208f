"""Go programs for tests of Go's function table."""

import os
import struct

from tests.support.elf_files import ElfFile
from tests.support.harness import FIXTURES, TARGETS, cached
from tests.support.naming import run, symbols

MAGIC_1_18 = 0xFFFFFFF0


def go_program(*flags, sources=(TARGETS / "names" / "inlined.go",)):
    command = ["go", "build", *flags, "-o"]
    environment = {"GOCACHE": str(FIXTURES / "go-cache"), **os.environ}
    ingredients = (command, [source.read_bytes() for source in sources], run("go", "version"))
    name = sources[0].stem + ".a" * ("-buildmode=c-archive" in flags)
    return cached(name, ingredients, lambda out: run(*command, out, *sources, env=environment))


def function_data_address(program):
    """The address of the data that function records refer to, such as their inlined calls."""
    starts = symbols(program)
    return starts.get("go:func.*") or starts["go.func.*"]


class TableCopy:
    """Copies functions out of a program's table, with all that they refer to."""

    def __init__(self, program):
        self.file = ElfFile(program)
        self.old = self.file.contents(".gopclntab")
        self.magic, _, self.count, *self.starts = struct.unpack_from("<IIQ16x5Q", self.old)
        self.function_data = self.file.offset_of(function_data_address(program))
        self.record_size, self.call_size, self.call_name = (40, 20, 12) if self.magic == MAGIC_1_18 else (44, 16, 4)
        self.names, self.values, self.calls = bytearray(b"\0"), bytearray(b"\0"), bytearray()

    def name(self, offset):
        start, copy = self.starts[0] + offset, len(self.names)
        self.names += self.old[start:self.old.index(0, start) + 1]
        return copy

    def value_table(self, offset):
        start, copy = self.starts[3] + offset, len(self.values)
        self.values += self.old[start:self.old.index(0, start + 1) + 1]
        return offset and copy

    def inlined_calls(self, offset):
        """The list has no length: it is copied for as long as it has names."""
        copy, at = len(self.calls), self.function_data + offset
        for _ in range(8):
            call = self.file.bytes[at:at + self.call_size]
            (name,) = struct.unpack_from("<I", call, self.call_name)
            if self.starts[0] + name >= self.starts[1]:
                break
            struct.pack_into("<I", call, self.call_name, self.name(name))
            self.calls += call
            at += self.call_size
        return copy

    def function(self, index, start):
        """The size of its code, and its record for code at `start`."""
        begin, offset, end = struct.unpack_from("<3I", self.old, self.starts[4] + 8 * index)
        at = self.starts[4] + offset
        tables, data = struct.unpack_from("<I", self.old, at + 28)[0], self.old[at + self.record_size - 1]
        first_table = self.record_size // 4
        words = list(struct.unpack_from(f"<{first_table + tables + data}I", self.old, at))
        words[0], words[1], words[8] = start, self.name(words[1]), 0
        for place in [4, 5, 6, *range(first_table, first_table + tables)]:
            words[place] = self.value_table(words[place])
        if data > 3 and words[first_table + tables + 3] != 0xFFFFFFFF:
            words[first_table + tables + 3] = self.inlined_calls(words[first_table + tables + 3])
        return end - begin, struct.pack(f"<{len(words)}I", *words)


def small_go_file(program, path, module_section):
    """An ELF file of a few kilobytes, whose table has the program's last functions."""
    copy, count = TableCopy(program), 6
    size, entries, records = 0, b"", b""
    for index in range(copy.count - count, copy.count):
        code_size, record = copy.function(index, size)
        entries += struct.pack("<II", size, 8 * (count + 1) + len(records))
        size, records = size + code_size, records + record
    parts = {"names": copy.names, "units": bytes(64), "files": b"/src/a.go\0", "values": copy.values,
             "functions": entries + struct.pack("<II", size, 0) + records, "calls": copy.calls}
    path.with_suffix(".s").write_text("\n".join([
        f".text; .globl _start; _start: .skip {size}; end:",
        f'.section .gopclntab, "a"; .balign 8; header: .long {copy.magic}, 0x08010000; .quad {count}, 1, 0',
        *(f".quad {name} - header" for name in list(parts)[:-1]),
        *(f"{name}: .byte {str(list(part))[1:-1]}" for name, part in parts.items()),
        f'.section {module_section}, "aw"; .balign 8; .quad header, names; .skip 18 * 8',
        ".quad _start, end, _start, end; .skip 13 * 8; .quad header, calls; .skip 64\n",
    ]))
    run("gcc", "-static", "-nostdlib", "-s", "-Wl,-z,max-page-size=16,-z,common-page-size=16", path.with_suffix(".s"),
        "-o", path)
    return path
