"""The user's own code stays that where a library's templates call it, and is found by the name shown."""

import pytest
from tests.support.harness import TARGETS, as_json, build, cached, folded
from tests.support.naming import run
from tests.support.recorded import record_blocked

CALLBACKS = TARGETS / "names" / "callbacks.cpp"


def own_lines(path):
    rows = as_json("report", path, "--own-code", "--view", "lines", "--limit", 0)["views"][0]["rows"]
    return {(row["file"], row["line"]) for row in rows if row["wall_excl_s"] and row["name"] != "[unsampled]"}


def lines_with(source, *texts):
    lines = enumerate(source.read_text().splitlines(), 1)
    return {(str(source), number) for number, line in lines if any(text in line for text in texts)}


@pytest.mark.parametrize("recipe", ["g++", "clang++ -gline-tables-only"])
def test_lambdas_and_templates(recipe, tmp_path):
    compiler, *flags = recipe.split()
    path = record_blocked(build("names/callbacks.cpp", *flags, compiler=compiler), tmp_path / "run.stakeout")
    assert own_lines(path) == lines_with(CALLBACKS, "WAIT(); //", "getchar")
    stacks = folded("report", path, "--own-code")
    assert {frame for stack in stacks for frame in stack if frame.startswith(("std::", "__"))} <= {
        "std::hash::operator()"}
    if compiler != "g++":
        return
    for name in {stack[-1] for stack in stacks if "lambda" in stack[-1]}:
        assert [stack[-1] for stack in folded("report", path, "--own-code", "--focus", name)] == [name]
    listed = as_json("report", path, "--view", "source=main::{lambda}::operator()")["views"][0]["rows"]
    assert "std::thread([]" in listed[0]["source"]


def test_without_debug_information_a_lambda_is_known_by_its_caller(tmp_path):
    path = record_blocked(build("names/callbacks.cpp", "-g0"), tmp_path / "run.stakeout")
    stacks = folded("report", path, "--own-code")
    leaves = [stack[-1] for stack in stacks]
    assert {"std::_Function_handler::_M_invoke", "Box::hold"} <= set(leaves)
    assert sum("_M_run" in leaf for leaf in leaves) == 1


@pytest.mark.parametrize("debug", ["-g", "-Cdebuginfo=0"])
def test_rust_closures_and_traits(debug, tmp_path):
    source = TARGETS / "names" / "closures.rs"
    command = ["/usr/bin/rustc", debug, source, "-o"]
    program = cached("closures", (command, source.read_bytes()), lambda out: run(*command, out))
    path = record_blocked(program, tmp_path / "run.stakeout")
    frames = {frame for stack in folded("report", path, "--own-code") for frame in stack}
    assert {"closures::größe::{{closure}}", "alloc::vec::Vec::audit"} <= frames
    assert not {frame for frame in frames if "sleep" in frame or "$" in frame}
    assert len(folded("report", path, "--focus", "closures::größe::{{closure}}")) == 1
