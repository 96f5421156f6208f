"""Which threads and frames a dump lists."""

import re

import pytest
from tests.support.hangs import Dump, dump_text, locks, settle
from tests.support.harness import as_json, build, stakeout


@pytest.fixture
def pools(start):
    target = start(build("hangs/idle_pools.c"))
    target.names = settle(target)
    return target


def names_in(dump):
    return sorted(thread["name"] for thread in dump.threads.values())


def functions_of(dump, tid):
    return [frame["function"] for frame in dump.threads[tid]["frames"]]


def test_idle_groups_have_a_line_each(pools):
    # Where libc has no debug file, advice on that comes last.
    *whole, folded = (part for part in dump_text(pools.pid).split("\n\n")[2:] if not part.startswith("libc.so"))
    assert [group.splitlines()[0] for group in whole] == [
        f"thread {pools.names['reader']} (reader)", f"thread {pools.pid} (idle_pools)"]
    heading, *lines = folded.splitlines()
    assert heading == "6 threads seem idle; --all-stacks shows their stacks:" and len(lines) == 5
    assert re.fullmatch(r"  \d+(-|, )\d+ \(mailer\): semaphore, in mailer at idle_pools.c:\d+", lines[0])


def test_idle_stacks_are_whole_on_request_and_in_a_file(pools, tmp_path):
    dump_text(pools.pid, "-o", tmp_path / "named.txt")
    with open(tmp_path / "redirected.txt", "w") as out:
        stakeout("dump", pools.pid, stdout=out)
    asked = [dump_text(pools.pid, *words) for words in (["--all-stacks"], ["--thread", "*"], ["--focus", "."])]
    for text in *asked, *(file.read_text() for file in tmp_path.glob("*.txt")):
        assert "seem idle" not in text and text.count("    #0 ") == 7


@pytest.mark.parametrize("words, names", [
    ("--thread mailer,ti*", "mailer mailer timer"),
    ("--state poll,io", "listener reader"),
    ("--no-idle", "reader"),
    ("--focus sem_wait --ignore mailer", "indexer"),
    ("--focus sem_wait --own-code --process idle_pools", "indexer mailer mailer"),
    ("--process nosuch", ""),
])
def test_filters_choose_the_threads(pools, words, names):
    assert names_in(Dump(pools.pid, *words.split())) == names.split()
    left_out = 8 - len(names.split())
    closing = f"The filters leave out {left_out} threads." if names else "No thread passes the filters."
    assert closing in dump_text(pools.pid, *words.split()).splitlines()


def test_the_verdict_is_that_of_all_threads(start):
    target = start(locks(), "deadlock", "clients")
    tids = settle(target)
    dump = Dump(target.pid, "--thread", tids["client"])
    assert list(dump.threads) == [tids["client"]] and dump.deadlocks == [sorted([tids["teller"], tids["auditor"]])]
    assert f"\nthread {tids['client']} (client)  [held up]\n" in dump_text(target.pid, "--thread", tids["client"])


def test_options_for_frames(start):
    target = start(build("hangs/bank.cpp"))
    settle(target)
    tid = target.tids[1]
    whole = Dump(target.pid)
    assert {"std::mutex::lock", "bank::transfer"} <= set(functions_of(whole, tid))
    own = functions_of(Dump(target.pid, "--own-code"), tid)
    assert own == ["bank::transfer"]
    assert functions_of(Dump(target.pid, "--hide", "^std::"), tid) == [
        name for name in functions_of(whole, tid) if not name.startswith("std::")]
    assert functions_of(Dump(target.pid, "--no-inlines"), tid) == [
        frame["function"] for frame in whole.threads[tid]["frames"] if not frame["inlined"]]
    assert "#0   bank::transfer(bank::Account&, bank::Account&) " in dump_text(target.pid, "--full-names", "--own-code")


@pytest.mark.parametrize("filters", [[], ["--thread", "idle_pools"]], ids=str)
def test_a_recording_keeps_the_dump_as_a_file_has_it(pools, tmp_path, filters):
    stakeout("dump", pools.pid, *filters, "-o", tmp_path / "dump.txt", "-o", tmp_path / "dump.stakeout")
    kept = stakeout("report", tmp_path / "dump.stakeout", "--view", "dump").stdout
    assert kept.split() == (tmp_path / "dump.txt").read_text().split()


@pytest.mark.parametrize("options, rate_hz", [([], 1000), (["-r", 100], 100), (["-d", "20ms"], 100)], ids=str)
def test_the_rate_of_a_dump(pools, tmp_path, options, rate_hz):
    stakeout("dump", pools.pid, *options, "-o", tmp_path / "dump.stakeout")
    assert as_json("report", tmp_path / "dump.stakeout")["run"]["rate_hz"] == rate_hz
