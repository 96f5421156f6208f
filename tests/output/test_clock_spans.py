"""--time with times of day."""

from datetime import datetime

import pytest
from tests.support.built_profile import ns, one_thread
from tests.support.harness import as_json, rows_by_name, stakeout

BERLIN = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}


@pytest.fixture
def run_from(tmp_path):
    def save(start, seconds=10):
        profile = one_thread(start_ns=ns(datetime.fromisoformat(start).timestamp()))
        profile.sample(1, ["poll"], "poll").sample(2, ["early"]).sample(1, ["poll"], "poll")
        return profile.sample(seconds - 4, ["late"]).save(tmp_path / f"{start}.stakeout")

    return save


def kept(span, *paths):
    report = as_json("report", *paths, "--time", span, env=BERLIN)
    return {name: round(row["wall_excl_s"], 3) for name, row in rows_by_name(report).items()}


def refusal(span, *paths):
    return stakeout("report", *paths, "--time", span, env=BERLIN, status=2).stderr


@pytest.mark.parametrize("end", [
    "00:00:00.5", "23:00:00.500Z", "23:00:00.5 UTC", "18:00:00.5-0500", "2027-01-01T00:00:00.5+01:00",
    "2027-01-01 00:00:00,500", "2027/01/01 00:00:00.5", "01/Jan/2027:00:00:00.5 +0100", "01 Jan 2027 00:00:00.500",
    "Jan  1 00:00:00.5", "@1798758000.5", "5.5s"])
def test_a_span_across_new_year(run_from, end):
    assert kept(f"23:59:57..{end}", run_from("2026-12-31T23:59:55+01:00")) == {"early": 1, "poll": 1, "late": 1.5}


def test_the_clock_of_a_stall_selects_it(run_from):
    path = run_from("2027-07-01T12:00:00+02:00")
    late, early = as_json("report", path, "--view", "stalls")["views"][0]["rows"]
    assert kept(f"{late['clock']}..", path) == {"late": 6}
    assert "12:00:01.000" in stakeout("report", path, "--view", "stalls", env=BERLIN).stdout
    assert kept("12:00:01.000..12:00:03", path) == {"early": 2}
    assert kept(f"11:00..{early['clock']}", path) == {"poll": 1}


@pytest.mark.parametrize("hour", [10, 22])
def test_a_span_that_reaches_more_than_half_a_day_from_the_run(run_from, hour):
    path = run_from(f"2027-07-01T{hour}:00:00+02:00")
    assert kept("09:00..23:00", path) == {"poll": 2, "early": 2, "late": 6}


@pytest.mark.parametrize("span", [
    "13:00..", "13:00..11:00", "..11:59", "12:00:05..12:00:02", "2027-06-30 12:00..2027-06-30 12:01"])
def test_a_span_that_misses_the_run_is_refused(run_from, span):
    path = run_from("2027-07-01T12:00:00+02:00")
    assert "from 2027-07-01 12:00:00 +0200 to 2027-07-01 12:00:10" in refusal(span, path)


def test_the_hour_that_comes_twice(run_from):
    first, second = (run_from(f"2027-10-31T02:30:00+0{zone}:00") for zone in (2, 1))
    assert kept("02:30:01..02:30:03", first) == kept("02:30:01..02:30:03", second) == {"early": 2}
    assert "comes twice" in refusal("02:30:01..", first, second)


def test_merged_recordings_keep_their_own_clocks(run_from):
    first, second = run_from("2027-01-04T12:00:00+01:00"), run_from("2027-01-04T12:10:00+01:00")
    assert kept("12:05..12:10:02", first, second) == {"poll": 1, "early": 1}
    assert "out of order" in refusal("12:05..", second, first)
