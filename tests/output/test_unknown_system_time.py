"""User and system time are shown only where they are known."""

import csv
import io
import re
import sqlite3
from contextlib import closing

import pytest
from tests.support.built_profile import Profile
from tests.support.harness import as_json, rows_by_name, stakeout
from tests.support.recorded import version_1

CAUSE = "total was measured"


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    profile = Profile().process(4121, "shop")
    profile.thread(4121, "faults", estimated=True)
    profile.sample(5, ["main", "touch"], system=3).sample(5, ["main", "compute"], system=3)
    profile.thread(4122, "sums", estimated=True).sample(9, ["add"]).sample(0.1, ["carry"], system=0.005)
    profile.thread(4123, "reads", estimated=True).sample(9, ["read"], system=9).sample(1, ["seek"], system=1)
    profile.thread(4124, "measured").sample(4, ["copy"], system=3).sample(6, ["hash"])
    profile.thread(4125, "logs", estimated=True).sample(8, ["format"], system=0.16).sample(2, ["log"], system=0.04)
    return profile.save(tmp_path_factory.mktemp("system_time") / "mixed.stakeout")


def system_times(*arguments, key="system_excl_s"):
    return {name: row[key] for name, row in rows_by_name(as_json("report", *arguments)).items()}


def test_only_what_depends_on_an_estimate_is_left_out(mixed):
    assert system_times(mixed, "--thread", "4121-4124") == {
        "touch": None, "compute": None, "main": 0, "add": 0, "carry": 0.005, "read": 9, "seek": 1, "copy": 3, "hash": 0}
    assert system_times(mixed, key="user_excl_s")["compute"] is None


def test_a_row_is_shown_where_the_totals_settle_it(mixed):
    assert system_times(mixed, "--thread", "faults", key="system_incl_s")["main"] == 6
    assert system_times(mixed, "--thread", "logs") == {"format": 0.16, "log": None}


@pytest.mark.parametrize("view", ["lines", "tree", "bottom-up", "callers=compute"])
def test_every_view_leaves_it_out(mixed, view):
    assert system_times(mixed, "--view", view, key="system_incl_s")["compute"] is None


@pytest.mark.parametrize("filters, system_s", [
    ([], 6), (["--time", "2s..8s"], 3.6), (["--hide", "touch"], 6), (["--focus", "touch"], None),
    (["--time", "2s..3s"], None)])
def test_a_whole_thread_keeps_the_kernel_s_figures(mixed, filters, system_s):
    assert system_times(mixed, "--view", "threads", *filters, key="system_s")["faults"] == system_s
    report = as_json("report", mixed, "--view", "summary", "--thread", "faults", *filters)
    assert report["total"]["system_s"] == rows_by_name(report)["system"]["time_s"] == system_s
    text = stakeout("report", mixed, "--thread", "faults", *filters).stdout
    assert ("60.0% system" in text) == (system_s is not None)


def test_the_cause_is_given_once_and_only_with_a_gap(mixed):
    text = stakeout("report", mixed, "--view", "functions", "--view", "tree", "--columns", "system").stdout
    assert re.search(r"\? +\? +compute", text) and text.count(CAUSE) == 1
    assert CAUSE not in stakeout("report", mixed).stdout
    result = stakeout("report", mixed, "-f", "csv")
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(result.stdout))}
    assert rows["compute"]["user_incl_s"] == "" and result.stderr.count(CAUSE) == 1
    assert stakeout("report", mixed, "-f", "csv", "--view", "threads").stderr == ""


def test_an_earlier_recording_has_estimates(tmp_path):
    old = version_1(tmp_path / "v1.stakeout", """
        UPDATE tallies SET cpu_ns = wall_ns, system_ns = wall_ns / 2, state = 0 WHERE thread = 0""")
    stakeout("report", old, "-o", tmp_path / "copy.stakeout")
    assert system_times(old)["next"] is system_times(tmp_path / "copy.stakeout")["next"] is None


@pytest.mark.parametrize("counted_ns, filters, system_s", [
    (10e9, [], 7.5), (9e9, [], None), (11e9, [], None), (10e9, ["--ignore", "accept"], None)])
def test_a_process_s_count_holds_only_for_the_time_that_it_covers(tmp_path, counted_ns, filters, system_s):
    profile = Profile().process(4121, "shop").thread(4121, "shop").sample(2, ["accept"], system=1)
    recording = profile.thread(0, "[unsampled]").sample(8, None).save(tmp_path / "brief.stakeout")
    with closing(sqlite3.connect(recording)) as database, database:
        database.execute("UPDATE processes SET user_ns = ?, system_ns = ?", (counted_ns / 4, counted_ns * 3 / 4))
    assert system_times(recording, "--view", "processes", *filters, key="system_s") == {"shop": system_s}
    assert as_json("report", recording, *filters)["total"]["system_s"] == system_s


def test_no_share_is_given_of_a_total_that_is_not_known(mixed):
    arguments = "report", mixed, "--columns", "system_excl_s", "--thread"
    assert re.search(r"3\.00s +100% +copy", stakeout(*arguments, "measured").stdout)
    assert re.search(r"3\.00s +copy", stakeout(*arguments, "measured,faults", "--ignore", "touch").stdout)
