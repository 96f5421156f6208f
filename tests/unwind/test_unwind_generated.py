"""Generated code, sampled: each frame once, whether the code keeps a frame pointer or not."""

import sys

import pytest
from tests.support.harness import as_json, build, parse_folded, stakeout
from tests.support.stacks import TRUNCATED, between, chains, meeting, sample, whole_share

MATCHING = """
import ctypes
pcre = ctypes.CDLL("libpcre2-8.so.0")
pcre.pcre2_compile_8.restype = pcre.pcre2_match_data_create_8.restype = ctypes.c_void_p
size, place, text = ctypes.c_size_t, ctypes.byref(ctypes.c_size_t()), "één ab (c) ".encode() * 5000
UTF_AND_PROPERTIES = 0xa0000
code = ctypes.c_void_p(pcre.pcre2_compile_8(rb"(\\w+)\\b\\s+\\1\\d", size(-1), UTF_AND_PROPERTIES, place, place, None))
match = ctypes.c_void_p(pcre.pcre2_match_data_create_8(4, None))
assert pcre.pcre2_jit_compile_8(code, 1) == 0
print("ready", flush=True)
while True:
    pcre.pcre2_jit_match_8(code, text, size(len(text)), size(0), 0, match, None)
"""


@pytest.mark.parametrize("options", [[], ["--freeze"]], ids=["copied", "in place"])
def test_method_that_was_replaced_while_it_ran_is_one_frame_and_hides_none(start, options):
    target = start(build("unwind/endless_code.c", "-fno-omit-frame-pointer"))
    assert chains(sample(target, *options), "main", "spin") == {("main", "run", "[jit]", "[jit]", "spin")}
    (thread,) = as_json("dump", "-p", target.pid)["threads"]
    outer_call = 15
    assert int(thread["frames"][2]["address"], 16) % 4096 < outer_call, "the outer method, not the replaced one"


def test_loop_of_luajit(start):
    target = start(build("unwind/endless_code.c", "-fno-omit-frame-pointer"), "trace")
    assert chains(sample(target), "main", "spin") == {("main", "run", "[jit]", "spin")}


def test_regular_expressions_of_pcre2(start):
    stacks = sample(start(sys.executable, "-c", MATCHING), rate=1000, until=meeting("[jit]", 100))
    assert whole_share(stacks) > 0.97, [stack for stack in stacks if stack[0] == TRUNCATED]
    callers = {stack[stack.index("[jit]") - 1] for stack in stacks if "[jit]" in stack and stack[0] != TRUNCATED}
    assert len(callers) == 1 and "pcre2" in callers.pop()


@pytest.mark.parametrize("length", [10000, 3000], ids=["one address", "one walk"])
def test_code_that_is_slow_to_analyse_is_given_up(start, length):
    """Without a limit, the one walk takes minutes."""
    (thread,) = as_json("dump", "-p", start(build("unwind/costly_code.c"), length).pid)["threads"]
    assert thread["truncated"] and (len(thread["frames"]) > 10) == (length == 3000)


def test_walk_in_place_skips_no_caller_in_code_that_is_new():
    program = build("unwind/new_callers.c", "-fno-omit-frame-pointer")
    stacks = parse_folded(stakeout("--freeze", "-r", 500, "-f", "folded", "--", program).stdout)
    whole = {between(stack, "main", "spin") for stack in stacks if "spin" in stack and stack[0] != TRUNCATED}
    assert whole == {("main", "[jit]", "[jit]", "spin")}
