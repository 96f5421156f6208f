"""What the tests of names share: the driver tests/tools/name_addresses, and programs with marked addresses."""

import os
import re
import subprocess
from collections import namedtuple

from tests.support.harness import BUILD, TARGETS, build, stakeout

NAMER = BUILD / "tests" / "tools" / "name_addresses"
PLAIN = TARGETS / "names" / "plain.c"

Place = namedtuple("Place", "name full_name file line declared_file declared_line start end")
Mark = namedtuple("Mark", "address line")


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True, **options).stdout


def plain(*flags, compiler="gcc"):
    return build("names/plain.c", *flags, compiler=compiler)


def marks(program):
    """For each label, the places in the program that printed it."""
    found = {}
    for line in subprocess.run([program], capture_output=True, text=True).stdout.splitlines():
        label, address, number = line.split()
        found.setdefault(label, []).append(Mark(int(address, 16), int(number)))
    return found


def symbols(program):
    rows = (line.split() for line in run("nm", "--defined-only", program).splitlines())
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3}


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "--notes", program))[1]


def ask(arguments, questions, **options):
    """The lines of each answer."""
    text = "".join(f"{question:x}\n" if isinstance(question, int) else f"{question}\n" for question in questions)
    options = {"stdin": None, "input": text, "timeout": 30, "errors": "replace", **options}
    answers = [[]]
    for line in stakeout(*arguments, program=NAMER, **options).stdout.split("\n")[:-1]:
        answers[-1].append(line) if line else answers.append([])
    return answers[:-1]


def parse_place(line):
    name, full_name, file, number, declared_file, declared_line, start, end = line.split("\t")
    return Place(name, full_name, file, int(number), declared_file, int(declared_line), int(start, 16), int(end, 16))


def places(program, address, *arguments, **options):
    return [parse_place(line) for line in ask([*arguments, program], [address], **options)[0]]


def names(program, address, *arguments, **options):
    return [place.name for place in places(program, address, *arguments, **options)]


def converse(process, question):
    """Asks a driver that the `start` fixture started."""
    os.write(process.process.stdin.fileno(), f"{question}\n".encode())
    return list(iter(process.read_line, ""))


def line_of(comment):
    return next(number for number, line in enumerate(PLAIN.read_text().splitlines(), 1) if comment in line)


def assert_inlined_chain(program, mark, *arguments, **options):
    """plain.c's three functions, with their files and lines."""
    found = places(program, mark.address, *arguments, **options)
    assert [(place.name, place.file, place.line, place.declared_file) for place in found] == [
        ("innermost", str(PLAIN), mark.line, str(PLAIN)),
        ("middle", str(PLAIN), line_of("call of innermost"), str(PLAIN)),
        ("outer", str(PLAIN), line_of("call of middle"), str(PLAIN)),
    ]
    assert found[0].declared_line == line_of("void innermost")
