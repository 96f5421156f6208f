"""Reads and changes the sections of an ELF file, to make the files that no linker writes."""

import struct
from collections import namedtuple
from pathlib import Path

Section = namedtuple("Section", "name type flags address offset size link info alignment entry_size")
SECTION = struct.Struct("<IIQQQQIIQQ")


class ElfFile:
    def __init__(self, path):
        self.bytes = bytearray(Path(path).read_bytes())
        self.table, count, names = struct.unpack_from("<Q12xHH", self.bytes, 40)
        headers = [Section(*SECTION.unpack_from(self.bytes, self.table + SECTION.size * i)) for i in range(count)]
        self.sections = {self.text_at(headers[names].offset + header.name): header for header in headers}

    def text_at(self, offset):
        return self.bytes[offset:self.bytes.index(0, offset)].decode()

    def offset_of(self, address):
        return next(section.offset + address - section.address for section in self.sections.values()
                    if section.address and 0 <= address - section.address < section.size)

    def contents(self, name):
        section = self.sections[name]
        return bytes(self.bytes[section.offset:section.offset + section.size])

    def replace(self, name, contents, **fields):
        """Gives a section new contents, at the end of the file."""
        self.bytes += bytes(-len(self.bytes) % 8)
        self.sections[name] = self.sections[name]._replace(offset=len(self.bytes), size=len(contents), **fields)
        SECTION.pack_into(self.bytes, self.table + SECTION.size * list(self.sections).index(name), *self.sections[name])
        self.bytes += contents
        return self

    def rename(self, old, new):
        names = self.contents(".shstrtab")
        self.replace(".shstrtab", names + new.encode() + b"\0")
        self.sections = {new if name == old else name: section for name, section in self.sections.items()}
        self.sections[new] = self.sections[new]._replace(name=len(names))
        return self.replace(new, self.contents(new))

    def without_section_headers(self):
        """As sstrip leaves a file."""
        self.bytes[40:48], self.bytes[60:64] = bytes(8), bytes(4)
        return self

    def save(self, path):
        path.write_bytes(self.bytes)
        path.chmod(0o755)
        return path
