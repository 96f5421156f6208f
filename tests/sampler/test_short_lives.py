"""CPU time of processes that come and go between two ticks."""

import json

import pytest
from tests.support.harness import rows_by_name, stakeout

SCRIPT = "for i in $(seq 1000); do /bin/true; done; times >times.txt"


def seconds(word):
    minutes, _, rest = word.rstrip("s").partition("m")
    return 60 * int(minutes) + float(rest)


def test_total_cpu_time_includes_children_that_were_never_sampled(tmp_path):
    report = json.loads(stakeout("-r", "20", "-f", "json", "--", "bash", "-c", SCRIPT, cwd=tmp_path).stdout)
    used = sum(map(seconds, (tmp_path / "times.txt").read_text().split()))
    # The kernel rounds the children's user and system time down to 10 ms each.
    assert report["total"]["cpu_s"] == pytest.approx(used, abs=0.03)
    assert rows_by_name(report)["[unsampled]"]["cpu_excl_s"] > used / 2
