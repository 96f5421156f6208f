"""The kernel's frames in reports."""

import sqlite3
from contextlib import closing

import pytest
from tests.support.built_profile import kernel, libc, one_thread
from tests.support.harness import as_json, folded, rows_by_name, stakeout

WAIT = ["main", *libc("pthread_cond_wait", "__futex_abstimed_wait_common")]
FUTEX = kernel("do_futex", "futex_wait", "schedule")


@pytest.fixture
def recording(tmp_path):
    profile = one_thread().sample(2, WAIT + FUTEX, "condition").sample(1, ["main", "touch", *kernel("page_fault")])
    profile.sample(1, WAIT + kernel("do_futex", "futex_wait"), "condition")
    profile.thread(4122, "signals", ran=False)
    profile.sample(4, ["watch", *libc("sigsuspend"), *kernel("sigsuspend")], "other")
    return profile.save(tmp_path / "k.stakeout")


def test_folded_names_are_marked_and_waits_end_at_the_public_call(recording):
    assert {";".join(stack) for stack in folded("report", recording)} == {
        "main;pthread_cond_wait;do_futex_[k];futex_wait_[k];schedule_[k]",
        "main;pthread_cond_wait;do_futex_[k];futex_wait_[k]",
        "main;touch;page_fault_[k]",
        "watch;sigsuspend;sigsuspend_[k]",
    }


def test_the_kernel_is_not_own_code(recording):
    assert folded("report", recording, "--own-code") == {("main",): 300, ("main", "touch"): 100, ("watch",): 400}


def test_functions_of_one_name_stay_apart(recording):
    rows = rows_by_name(as_json("report", recording))
    assert [(rows[name]["language"], rows[name]["wall_excl_s"]) for name in ("sigsuspend", "sigsuspend_[k]")] == [
        ("native", 0), ("kernel", 4)]


def test_waits_name_the_call_and_the_cause(recording):
    rows = as_json("report", recording, "--view", "waits")["views"][0]["rows"]
    assert [(row["name"], row["call"], row["kernel"], row["wait_s"]) for row in rows] == [
        ("watch", "sigsuspend", "sigsuspend", 4), ("main", "pthread_cond_wait", "futex_wait", 3)]
    assert "sigsuspend [sigsuspend] < watch" in stakeout("report", recording).stdout


def test_stalls_ignore_the_kernel(recording):
    rows = as_json("report", recording, "--view", "stalls")["views"][0]["rows"]
    assert [(row["duration_s"], row["stack"], row["usual_wait"]) for row in rows] == [
        (1, "touch < main", "pthread_cond_wait")]


def test_listings_say_that_there_are_none(disassembler, recording):
    text = stakeout("report", recording, "--view", "source=page_fault", "--view", "disasm=page_fault").stdout
    assert "kernel, for which stakeout has no source" in text and "has no machine code" in text


def test_the_kernel_has_its_own_colour(recording):
    svg = stakeout("report", recording, "-f", "svg").stdout
    colour = bytes.fromhex(svg.split("<title>page_fault (")[1].split('fill="#')[1][:6])
    assert ">kernel</text>" in svg and max(colour) == colour[1]


def test_a_run_with_them_compares_with_one_without(tmp_path):
    plain = one_thread().sample(4, ["main", "touch"]).save(tmp_path / "plain.stakeout")
    deep = one_thread().sample(1, ["main", "touch"]).sample(3, ["main", "touch", *kernel("page_fault")])
    deep = deep.save(tmp_path / "deep.stakeout")
    for runs in (plain, deep), (deep, plain):
        rows = rows_by_name(as_json("diff", *runs))
        assert {name: row["change_excl"] for name, row in rows.items()} == {"main": 0, "touch": 0}
        assert "only one run has the kernel's frames" in stakeout("diff", *runs).stderr
    assert "page_fault" in rows_by_name(as_json("diff", deep, deep))


def test_a_function_s_offsets_are_one_listing(disassembler, tmp_path):
    profile = one_thread()
    for line in 0, 1:
        profile.sample(1, ["main", kernel("page_fault")[0]._replace(line=line)])
    path = profile.save(tmp_path / "k.stakeout")
    with closing(sqlite3.connect(path)) as database:
        database.executescript("UPDATE locations SET code_start = address, code_end = address + 1")  # as in a run
    text = stakeout("report", path, "--view", "disasm=page_fault").stdout
    assert text.count("(code not kept)") == 2 and "In page_fault:" not in text
