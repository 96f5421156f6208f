"""Names, inlined calls and lines, from each compiler and each form of debug information."""

import os
import re
import shutil
from pathlib import Path

import pytest
from tests.support.harness import MACHINE, TARGETS, build, cached, folded, wait_until
from tests.support.naming import (
    PLAIN, ask, assert_inlined_chain, marks, names, parse_place, places, plain, run, symbols,
)
from tests.support.stacks import meeting, sample

DEAD_CODE = "-DWITH_DEAD_CODE -ffunction-sections -Wl,--gc-sections"
LIBC = f"/lib/{MACHINE}-linux-gnu/libc.so.6"


@pytest.mark.parametrize("recipe", [
    "gcc", "gcc -O0", "gcc -gdwarf-3", "gcc -gdwarf-4", "gcc -gdwarf64", "gcc -flto", "gcc -gz=zlib",
    "gcc -gz=zlib-gnu", "gcc -Wl,--compress-debug-sections=zstd",
    f"gcc {DEAD_CODE}", f"gcc {DEAD_CODE} -gdwarf-4 -fuse-ld=gold",
    "gcc -gsplit-dwarf", "gcc -gsplit-dwarf -gdwarf-4", "gcc -gsplit-dwarf -fno-reorder-functions -O1",
    "clang", "clang -gdwarf-4", "clang -flto -fuse-ld=lld", f"clang {DEAD_CODE} -fuse-ld=lld",
    f"clang {DEAD_CODE} -fuse-ld=mold",
])
def test_inlined_calls_with_files_and_lines(recipe):
    compiler, *flags = recipe.split()
    program = plain(*flags, compiler=compiler)
    assert_inlined_chain(program, marks(program)["inlined"][0])


def test_lines_of_code_that_the_linker_dropped_are_not_lent_to_other_code(tmp_path):
    """Its rows stay in the table, from address 0 on. libdw's reader gives them for addresses of main."""
    lines = ["volatile int n;", "void dropped(void) {", *["n++;"] * 2000, "}", "int main(void) { n *= n; return n; }"]
    run("gcc", "-g", "-O1", *DEAD_CODE.split(), "-xc", "-", "-o", tmp_path / "app", input="\n".join(lines))
    (main,) = places(tmp_path / "app", symbols(tmp_path / "app")["main"])
    answers = ask([tmp_path / "app"], range(main.start, main.end))
    assert {parse_place(answer[0]).line for answer in answers} == {len(lines)}


@pytest.mark.parametrize("recipe", ["clang -gdwarf-5", "clang -gdwarf-4", "gcc -gdwarf-4"])
def test_split_dwarf_in_its_own_file_and_in_a_package(recipe, tmp_path):
    compiler, version = recipe.split()
    (tmp_path / "other.c").write_text("int before(int a) { return a + 1; }\n")
    run(compiler, "-c", "-O2", "-g", version, "-gsplit-dwarf", "other.c", PLAIN, cwd=tmp_path)
    run(compiler, "other.o", "plain.o", "-o", "app", cwd=tmp_path)
    program = tmp_path / "app"
    mark = marks(program)["inlined"][0]
    assert_inlined_chain(program, mark)

    run("llvm-dwp", "other.dwo", "plain.dwo", "-o", "kept.dwp", cwd=tmp_path)
    os.replace(tmp_path / "other.dwo", tmp_path / "plain.dwo")
    assert [(place.name, place.line) for place in places(program, mark.address)] == [("outer", mark.line)]
    os.remove(tmp_path / "plain.dwo")
    os.mkfifo(tmp_path / "plain.dwo")
    assert names(program, mark.address) == ["outer"]
    os.replace(tmp_path / "kept.dwp", tmp_path / "app.dwp")
    assert_inlined_chain(program, mark)


def test_aranges_for_some_units_only(tmp_path):
    (tmp_path / "other.c").write_text("int before(int a) { return a + 1; }\n")
    run("gcc", "-c", "-g", "other.c", cwd=tmp_path)
    run("clang", "-O2", "-g", "other.o", PLAIN, "-o", "app", cwd=tmp_path)
    assert_inlined_chain(tmp_path / "app", marks(tmp_path / "app")["inlined"][0])


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_relative_paths_become_absolute(version, tmp_path):
    run("gcc", "-O2", "-g", version, "./" + os.path.relpath(PLAIN, tmp_path), "-o", "app", cwd=tmp_path)
    assert_inlined_chain(tmp_path / "app", marks(tmp_path / "app")["inlined"][0])


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_clones_cold_parts_and_aliases_take_the_public_name(debug):
    program = plain(debug)
    assert {"__impl_transfer.cold", "hidden.constprop.0"} <= set(symbols(program))
    found = {label: places(program, spots[0].address)[-1] for label, spots in marks(program).items()}
    assert [found[label][:2] for label in ("clone", "hot", "cold")] == [("hidden",) * 2, *[("transfer",) * 2] * 2]
    assert found["hot"].declared_file == found["cold"].declared_file
    assert found["cold"].start == symbols(program)["__impl_transfer.cold"]


def test_libc_has_its_public_names():
    wanted = ["read", "write", "open", "pthread_mutex_lock", "malloc", "free", "fclose", "raise", "__libc_start_main"]
    rows = [line.split() for line in run("nm", "-D", "--defined-only", LIBC).splitlines()]
    starts = {name.partition("@@")[0]: int(address, 16) for address, _, name in rows}
    assert [parse_place(lines[-1]).full_name for lines in ask([LIBC], [starts[name] for name in wanted])] == wanted
    assert ask([LIBC], [f"quick {starts[name]:x}" for name in wanted]) == [[name] for name in wanted]


@pytest.mark.parametrize("recipe", ["g++", "g++ -flto", "g++ -fdebug-types-section", "clang++"])
def test_cxx_names_are_short_and_equal_for_all_copies(recipe):
    compiler, *flags = recipe.split()
    program = build("names/classes.cpp", *flags, compiler=compiler)
    spots = marks(program)
    found = {}
    for label, copies in spots.items():
        innermost = [parse_place(lines[0]) for lines in ask([program], [mark.address for mark in copies])]
        assert len({(place.name, place.full_name, place.declared_file) for place in innermost}) == 1, innermost
        found[label] = innermost[0]
    assert [len(spots[label]) for label in ("template", "audit_int", "audit_text", "from_c")] == [2] * 4
    assert {label: place.name for label, place in found.items() if "lambda" not in label} == {
        "template": "bank::Ledger::post", "operator": "bank::Ledger::operator<", "audit_int": "bank::audit",
        "audit_text": "bank::audit", "member": "bank::Teller::count", "from_c": "from_c",
    }
    assert found["audit_int"].full_name == "bank::audit(int)"
    assert found["audit_text"].full_name == "bank::audit(char const*, double&)"
    assert found["member"].full_name == "bank::(anonymous namespace)::Teller::count() const"
    assert found["template"].full_name.startswith("bank::Ledger<std::map<std::__cxx11::basic_string<char")
    assert found["first_lambda"].full_name != found["second_lambda"].full_name
    for label in ("first_lambda", "second_lambda"):
        assert re.fullmatch(r"open_branch::\{lambda(#\d)?\}::operator\(\)", found[label].name)


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=["legacy", "v0"])
def test_rust_names_have_no_hashes(mangling):
    source = TARGETS / "names" / "traits.rs"
    command = ["/usr/bin/rustc", "-O", "-g", "-Cprefer-dynamic", *mangling, source, "-o"]
    program = cached("traits", (command, source.read_bytes()), lambda out: run(*command, out))
    found = places(program, marks(program)["method"][0].address)
    assert [place.name for place in found] == ["traits::Ledger::post", "traits::Ledger::audit"]
    assert re.fullmatch(r"<traits::Ledger<.*> as traits::Audit>::audit", found[1].full_name)
    assert {place.file for place in found} == {str(source)}


@pytest.mark.parametrize("flags", [
    "-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold", "-fcf-protection -Wl,-z,ibtplt", "-Wl,-z,now",
])
def test_plt_stubs(flags, tmp_path):
    program = plain(*flags.split())
    calls = re.findall(r"(?:call|jmp)q? +(\w+) <(printf|getenv|strlen)[@$]plt>", run("objdump", "-d", program))
    assert len({name for _, name in calls}) == 3
    run("strip", program, "-o", tmp_path / "app")
    for file in (program, tmp_path / "app"):
        answers = ask([file], [int(address, 16) + offset for address, _ in calls for offset in (0, 5, 11)])
        assert [parse_place(lines[0]).name for lines in answers] == [f"{name}@plt" for _, name in calls for _ in "abc"]


def test_plt_stub_of_a_static_program():
    program = plain("-static")
    address = re.search(r"callq? +(\w+) <[^>]*\+0x", run("objdump", "--disassemble=main", program))[1]
    assert names(program, int(address, 16)) == ["strlen@plt"]


def test_stripped_function_is_one_frame_and_not_the_symbol_before(tmp_path):
    program = plain("-rdynamic")
    starts = symbols(program)
    run("strip", program, "-o", tmp_path / "app")
    start, inside = starts["hidden.constprop.0"], marks(program)["clone"][0].address
    for address in (start, inside):
        (place,) = places(tmp_path / "app", address)
        assert (place.name, place.start) == (f"app+{start:#x}", start) and place.end > inside
    assert ask([tmp_path / "app"], [f"quick {inside:x}", f"quick {starts['exported'] + 1:x}"]) == [[], ["exported"]]
    assert "debug package" in ask([tmp_path / "app"], ["advice"])[0][0]
    assert ask([program], ["advice"]) == [[]]


def test_symbol_without_a_size_ends_with_its_unwind_entry():
    program = plain("-g0")
    start = symbols(program)["sizeless"]
    assert [names(program, start + offset) for offset in (0, 3, 4, 7)] == (
        [["sizeless"]] * 2 + [[f"plain+{start + 4:#x}"]] * 2
    )


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_exported_names_without_section_headers(style, tmp_path):
    program = plain("-rdynamic", f"-Wl,--hash-style={style}")
    run("llvm-objcopy", "--strip-sections", program, tmp_path / "app")
    wanted = ["exported", "outer", "main", "transfer"]
    starts = symbols(program)
    assert ask([tmp_path / "app"], [f"quick {starts[name]:x}" for name in wanted]) == [[name] for name in wanted]


def test_variables():
    start = symbols(plain())["ledger"]
    inside, after = ask([plain()], [f"variable {start + 12:x}", f"variable {start + 64:x}"])
    assert inside == ["ledger+12"] and "ledger+64" not in after


@pytest.mark.parametrize("compiler, verdicts", [
    ("clang", ["same", "same", "changed"]), ("gcc", ["unknown", "newer", "newer"]),
])
def test_changed_source(compiler, verdicts, tmp_path):
    for name in ("plain.c", "mark.h"):
        shutil.copy2(PLAIN.parent / name, tmp_path)
    source, program = tmp_path / "plain.c", tmp_path / "app"
    run(compiler, "-g", "-gdwarf-5", source, "-o", program)

    def verdict():
        return ask([program], [symbols(program)["outer"], f"source {source}"])[1][0]

    found = [verdict()]
    later = program.stat().st_mtime + 10
    for addition in ("", "/* edited */\n"):
        source.write_text(source.read_text() + addition)
        os.utime(source, (later, later))
        found.append(verdict())
    assert found == verdicts


def test_a_function_s_own_inlined_tail_is_no_call(start):
    """gcc builds glibc's read() so, where a process has several threads."""
    target = start(build("awkward.c"), "main_exits_later")
    calls = [Path(f"/proc/{tid}/syscall") for tid in target.tids]
    wait_until(lambda: any(call.read_text().startswith("0 ") for call in calls), "a thread reads")
    stacks = folded("-p", target.pid, "-d", "100ms")
    assert [(stack[stack.index("read") - 1], stack.count("read")) for stack in stacks if "read" in stack] == [
        ("await_end", 1)]


def test_the_vdso_s_functions_are_told_from_libc_s(start):
    stacks = sample(start(build("stall.c"), 60), rate=1000, until=meeting("clock_gettime", more_than=20))
    assert any(stack[-2:] == ("clock_gettime", "__vdso_clock_gettime") for stack in stacks)
