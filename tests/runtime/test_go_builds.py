"""Go's code is found with each linker and build mode, stripped or not. These use the `go` that is first on the path."""

import shutil
import subprocess

import pytest
from tests.support.elf_files import ElfFile
from tests.support.go_programs import go_program
from tests.support.harness import TARGETS, build
from tests.support.naming import run
from tests.support.stacks import TRUNCATED, sample

SOURCES = TARGETS / "go"
CHAIN = ("Work", "outer", "inner", "spin")
EXTERNAL_LINKERS = ["bfd", "gold", "lld", "mold"]
BUILDS = [
    *((mode, linker) for mode in ("exe", "pie") for linker in ("no cgo", "internal", *EXTERNAL_LINKERS)),
    *((mode, linker) for mode in ("static", "c-shared", "c-archive", "plugin") for linker in EXTERNAL_LINKERS),
]


def go_file(mode, linker):
    """The file that has the Go code."""
    sources = [SOURCES / "work.go", *[SOURCES / "exported.go"] * (linker != "no cgo")]
    if mode == "c-archive":
        archive = go_program("-buildmode=c-archive", sources=sources)
        return build("go/c_host.c", archive, f"-fuse-ld={linker}", "-Wl,--gc-sections")
    link = f"-linkmode=external '-extldflags=-fuse-ld={linker}{' -static' * (mode == 'static')}'"
    return go_program(f"-buildmode={mode.replace('static', 'exe')}",
                      f"-ldflags={link if linker in EXTERNAL_LINKERS else '-linkmode=internal'}", sources=sources)


def command_for(mode, whole, file):
    if mode == "c-shared":
        return ["env", f"LD_LIBRARY_PATH={file.parent}", build("go/c_host.c", f"-L{whole.parent}", f"-l:{whole.name}")]
    return [go_program(sources=[SOURCES / "plugin_host.go"]), file] if mode == "plugin" else [file]


def in_spin(stacks):
    return [stack for stack in stacks if stack[-1].endswith(".spin")]


def assert_whole_and_named(stacks, mode):
    """A plugin's package is not called main."""
    assert {tuple(name.split(".")[-1] for name in stack[-4:]) for stack in stacks} == {CHAIN}
    assert TRUNCATED not in {stack[0] for stack in stacks}
    assert all(("runtime.cgocallback" if mode.startswith("c-") else "runtime.main") in stack for stack in stacks)


@pytest.mark.soak
@pytest.mark.parametrize("mode, linker", BUILDS)
def test_every_build(mode, linker, start, tmp_path):
    whole = go_file(mode, linker)
    file = tmp_path / whole.name
    for strip in (lambda: shutil.copy(whole, file), lambda: run("strip", file),
                  lambda: ElfFile(file).without_section_headers().save(file)):
        strip()
        target = start(*command_for(mode, whole, file), stderr=subprocess.STDOUT)
        stacks = sample(target, first_ms=100, until=in_spin)
        target.kill()
        assert_whole_and_named(in_spin(stacks), mode)
