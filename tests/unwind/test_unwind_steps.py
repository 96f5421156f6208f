"""The walker alone, against the truth: at every instruction of a program, and on whole libraries."""

import re
import subprocess

import pytest
from tests.support.harness import BUILD, MACHINE, SLOWDOWN, build, figures

TOOLS = BUILD / "tests" / "tools"
NO_TABLES = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
PROTECTION = {"x86_64": "-fcf-protection", "aarch64": "-mbranch-protection=standard"}[MACHINE]
HARDENED = ["-fno-omit-frame-pointer", "-fstack-clash-protection", PROTECTION]
TOURS = {
    "gcc": ("gcc", []),
    "hardened": ("gcc", HARDENED),
    "lld": ("clang", ["-fuse-ld=lld"]),
    "mold": ("gcc", ["-O0", "-fuse-ld=mold"]),
    "musl": ("musl-gcc", []),
    "frame pointers only": ("clang", [*NO_TABLES, *HARDENED]),
    "nothing at all": ("gcc", NO_TABLES),
}
# The vDSO reads the time again if the kernel's tick came meanwhile. Between emulated steps, one always does.
CLOCK = ["-DCLOCK=CLOCK_THREAD_CPUTIME_ID"] * (SLOWDOWN > 1)


def run_tool(name, *arguments):
    result = subprocess.run([TOOLS / name, *arguments], stdout=subprocess.PIPE, text=True, check=True,
                            timeout=120 * SLOWDOWN)
    *lines, counts = result.stdout.splitlines()
    return lines, figures(counts)


def assert_whole_and_true(lines, counts):
    assert [line for line in lines if line.startswith(("wrong", "cut"))] == []
    assert counts["steps"] > 3000 and counts["wrong"] == counts["cut"] == 0
    for function in ["inner_handler", "outer_handler", "many_arguments", "compare", "never_returns"]:
        assert f"in {function}" in lines


@pytest.mark.parametrize("kind", TOURS)
def test_every_walk_is_true_at_every_instruction(kind):
    """Through PLT stubs, lazy binding, prologues, epilogues, the vDSO and signal trampolines."""
    compiler, flags = TOURS[kind]
    program = build("unwind/tour.c", *flags, *CLOCK, compiler=compiler)
    lines, counts = run_tool("single_step", "trap", program, "marked")
    assert_whole_and_true(lines, counts)
    assert counts["left_copy"] > 0, "the alternate stack is not in the copy"
    # Without registers, fp is derived wherever the frame's size is fixed, and nowhere else.
    assert "needs-register variable_frame" in lines
    if MACHINE == "x86_64":  # Elsewhere each function needs the link register at its first instruction.
        assert not {f"needs-register {name}" for name in ["main", "with_switch", "many_arguments", "leaf"]} & set(lines)


def test_a_program_is_whole_from_its_first_instruction_to_its_last():
    program = build("unwind/tour.c", "-static", *CLOCK, compiler="musl-gcc")
    assert_whole_and_true(*run_tool("single_step", "entry", program))


@pytest.mark.parametrize("place", [[], ["copied"]], ids=["in a file", "generated"])
@pytest.mark.parametrize("flags", [[], ["-fno-omit-frame-pointer"]], ids=["plain", "frame pointers"])
def test_assembly_without_tables_is_whole_at_every_instruction(flags, place):
    """With frame pointers in its callers, a step by fp would give a stack that looks whole and lacks a frame."""
    lines, counts = run_tool("single_step", "trap", build("unwind/assembly.c", *flags), *place)
    assert [line for line in lines if line.startswith(("wrong", "cut"))] == []
    assert counts["steps"] > {"x86_64": 1000, "aarch64": 900}[MACHINE]
    assert {"in empty_table", "in inline_push"} <= set(lines)


# The functions at which a stack may be cut, apart from those that a library does not name.
JUMPS = {
    "exception": "_Unwind_|middle",
    "cancel": "_Unwind_|middle|longjmp",
    "longjmp": "longjmp",
    "siglongjmp": "longjmp",
    "builtin": "leave_by_builtin",
    "setcontext": "setcontext",
    "swapcontext": "swapcontext|setcontext",
    "own": "switch_stack|with_own_switch|setcontext",
}


def cut_functions(lines):
    return {line.split()[1] for line in lines if line.startswith("cut")}


@pytest.mark.parametrize("way", [pytest.param(way, marks=[pytest.mark.soak] * (way == "cancel")) for way in JUMPS])
def test_no_walk_is_false_while_frames_are_left_without_a_return(way):
    lines, counts = run_tool("single_step", "trap", build("unwind/jumps.cpp", "-fno-omit-frame-pointer"), way)
    assert [line for line in lines if line.startswith("wrong")] == []
    assert "in middle" in lines and counts["cut"] > 0
    assert {name for name in cut_functions(lines) if not re.search(JUMPS[way], name) and name != "?"} == set()


def test_frame_of_variable_size_is_whole_while_an_exception_lands_in_it():
    """Without frame pointers in its callees, only libgcc has saved its own."""
    lines, counts = run_tool("single_step", "trap", build("unwind/jumps.cpp"), "exception")
    assert "in middle" in lines and counts["wrong"] == 0
    assert len([line for line in lines if line.startswith("cut middle")]) <= 1, "only after its cleanup"


@pytest.mark.skipif(MACHINE != "x86_64", reason="on aarch64, gcc's tables give each size that is fixed")
def test_the_size_of_nearly_every_frame_in_a_real_binary_is_derived():
    _, counts = run_tool("frames_without_tables", "/usr/lib/jvm/default-java/lib/server/libjvm.so", "401")
    assert counts["sizes_wrong"] == 0 and counts["sizes_unknown"] < 0.02 * counts["sizes_right"]


@pytest.mark.parametrize("path", [f"/lib/{MACHINE}-linux-gnu/libc.so.6", "/usr/sbin/nginx"])
def test_code_alone_agrees_with_the_tables_of_real_binaries(path):
    """A wrong frame size gives a false frame only if a return address happens to lie there."""
    _, counts = run_tool("frames_without_tables", path, "41")
    assert counts["functions"] > 1000 and counts["out_of_step"] == 0
    assert counts["overruled"] < 0.002 * counts["leaves_right"], "only some assembly has wrong tables"
    for kind in ["leaves", "calls"]:
        assert counts[f"{kind}_wrong"] < 0.01 * counts[f"{kind}_right"]
        assert counts[f"{kind}_unknown"] < 0.1 * counts[f"{kind}_right"]
