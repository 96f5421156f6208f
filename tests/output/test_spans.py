"""No thread has more time than a span, and adjacent spans add up."""

import itertools
import json

import pytest
from tests.support.built_profile import Profile
from tests.support.harness import as_json, rows_by_name, stakeout


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """Most samples stand for much more than their one tick."""
    profile = Profile().process(4121, "shop").thread(4121, "starved")
    profile.sample(1.01, ["one"], cpu=0.01, ticks=(1, 0.01)).sample(0.7, ["two"], cpu=0.01, ticks=(1.7, 0.01))
    profile.sample(1.29, ["three"], cpu=0.02, ticks=(2.5, 0.01))
    profile.thread(4122, "timer").sample(2.7, ["nap"], "sleep", ticks=(0, 2.99))
    profile.sample(0.3, ["ring"], ticks=(2.99, 0.01))
    profile.thread(4123, "late").sample(1, ["four"], ticks=(2.4, 0.01))
    profile.thread(4124, "early").sample(0.5, ["five"], ticks=(0.5, 0.5))
    profile.thread(0, "[unsampled]").sample(0.4, None, ticks=(2.5, 0)).sample(0.2, None, ticks=(3, 0))
    return profile.save(tmp_path_factory.mktemp("spans") / "sparse.stakeout")


def wall_times(recording, span, *options):
    rows = rows_by_name(as_json("report", recording, "--time", span, *options))
    return {name: row["wall_excl_s"] for name, row in rows.items()}


def assert_spans_fit_and_add_up(recording, ends_s):
    def threads(*options):
        rows = as_json("report", recording, "--view", "threads", *options)["views"][0]["rows"]
        return {row["tid"]: row for row in rows}

    parts = []
    for from_s, to_s in zip(ends_s, ends_s[1:]):
        parts.append(threads("--time", f"{from_s}s..{to_s}s"))
        assert max(row["wall_s"] for tid, row in parts[-1].items() if tid) <= to_s - from_s + 1e-9
    for (tid, row), key in itertools.product(threads().items(), ["wall_s", "cpu_s"]):
        assert sum(part[tid][key] for part in parts if tid in part) == pytest.approx(row[key], abs=1e-8)


def test_spans_fit_and_add_up(sparse):
    assert_spans_fit_and_add_up(sparse, [0, 0.001, 1, 1.005, 2, 2.995, 3])


def test_a_sample_counts_for_the_time_around_it(sparse):
    assert wall_times(sparse, "1s..2s") == {"one": 0.01, "two": 0.7, "three": 0.29, "nap": 1}
    assert wall_times(sparse, "0s..0.75s", "--thread", "late,early") == {"five": 0.25}
    assert wall_times(sparse, "2.75s..3s")["[unsampled]"] == 0.1


def test_speedscope_has_the_same_span(sparse):
    tracks = json.loads(stakeout("report", sparse, "--time", "1s..2s", "-f", "speedscope").stdout)["profiles"]
    assert [track["endValue"] for track in tracks] == [1e9, 1e9]


def test_a_thread_that_one_merged_recording_lacks(tmp_path):
    paths = [Profile(build_id="").process(pid, "shop").thread(pid, "shop").sample(2, [name]).save(tmp_path / name)
             for pid, name in [(1, "first"), (2, "second"), (1, "third")]]
    stakeout("report", *paths, "-o", tmp_path / "all.stakeout")
    assert wall_times(tmp_path / "all.stakeout", "3s..5s") == {"second": 1, "third": 1}
