"""The titles that processes give themselves, which change while a run goes on."""

import shutil
import signal
import sqlite3
from contextlib import suppress

from tests.support.harness import STAKEOUT, as_json, build, folded, growing_durations, stakeout, wait_until
from tests.support.recorded import count_so_far, query

ROOM = "x" * 64
MOST_TITLES = 128


def set_title(target, title):
    target.process.stdin.write(f"{title}\n".encode())
    assert target.read_line() == "set"
    target.wait_until_blocked()


def roots(stacks):
    return {stack[0] for stack in stacks} - {"titled"}


def test_each_sample_has_the_title_of_its_time(start, tmp_path):
    target, path = start(build("titled.c"), ROOM), tmp_path / "run.stakeout"
    run = start(STAKEOUT, "record", "-p", target.pid, "-o", path, ready=False)

    def is_recorded(title):
        with suppress(sqlite3.OperationalError):
            return path.exists() and (title,) in query(path, "SELECT title FROM contexts")

    wait_until(path.exists, "the run has begun")
    titles = ["shop: idle", "shop: \x1b UPDATE waiting"]
    shown = [title.replace("\x1b", r"\x1b") for title in titles]
    for title, text in zip(titles, shown):
        set_title(target, title)
        wait_until(lambda text=text: is_recorded(text) and text in roots(folded("report", path, "--by-process")),
                   "the title is recorded", pause=0.1)
    run.process.send_signal(signal.SIGINT)
    run.finish()
    assert roots(folded("report", path, "--by-process")) - {"shop:"} == set(shown)
    assert roots(folded("report", path, "--by-process", "--process", "*waiting")) == {shown[1]}
    assert roots(folded("report", path, "--by-process", "--process", "titled")) >= set(shown)
    row = as_json("report", path, "--view", "waits", "--process", "shop: idle")["views"][0]["rows"][0]
    assert (row["title"], row["state"]) == ("shop: idle", "io")
    assert f"\n  title: {shown[1]}\n" in stakeout("dump", "-p", target.pid).stdout


def test_title_that_changes_faster_than_it_is_read_keeps_only_its_steady_words(start):
    target = start(build("titled.c"), ROOM)
    target.process.stdin.write(b"flip\n")
    for seconds in growing_durations(500, "the title has been seen to change"):
        stacks = folded("-p", target.pid, "-d", seconds, "--by-process")
        steady = sum(count for stack, count in stacks.items() if stack[0] == "shop: worker")
        if steady > 0.8 * sum(stacks.values()):
            break


def test_title_with_a_counter_does_not_make_the_profile_grow(start, tmp_path):
    target, path = start(build("titled.c"), ROOM), tmp_path / "run.stakeout"
    target.process.stdin.write(b"count\n")
    run = start(STAKEOUT, "record", "-p", target.pid, "-o", path, ready=False)

    near_limit_ns = f"""SELECT min(time_ns) FROM samples JOIN stacks ON stacks.id = stack
                        WHERE context >= {MOST_TITLES - 5}"""
    wait_until(lambda: count_so_far(path, f"run WHERE sampled_ns > 1e9 + ({near_limit_ns})"),
               "the run has gone on beyond the limit", timeout=120, pause=0.1)
    run.process.send_signal(signal.SIGINT)
    run.finish()
    titles = roots(folded("report", path, "--by-process"))
    assert len(titles) <= MOST_TITLES + 1 and "shop: worker" in titles


def test_command_line_that_was_joined_into_one_text_is_no_title(start):
    target = start(build("titled.c"), ROOM)
    set_title(target, "/opt/shop/browser --type=renderer --token=secret")
    assert {stack[0] for stack in folded("-p", target.pid, "-d", "50ms", "--by-process")} == {"titled"}


def test_blank_in_a_path_makes_no_title(start, tmp_path):
    (tmp_path / "my programs").mkdir()
    target = start(shutil.copy(build("titled.c"), tmp_path / "my programs"), "an argument")
    assert {stack[0] for stack in folded("-p", target.pid, "-d", "50ms", "--by-process")} == {"titled"}
