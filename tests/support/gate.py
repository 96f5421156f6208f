"""Real runs of a job with a known amount of work, and what `diff --fail-above` says of them."""

import json

from tests.support.harness import build, stakeout


def record_job(path, rounds, parse_percent=100):
    stakeout("-q", "-r", 1000, "-o", path, "--force", "--", build("fixed_work.c"), rounds, parse_percent)
    return path


def judge(before, after, limit="2%"):
    """The functions that fail the gate, with None for the total."""
    result = stakeout("diff", "--before", *before, "--after", *after, "--fail-above", limit, "-f", "json", status=None)
    grown = [growth["name"] for growth in json.loads(result.stdout)["gate"]["growths"] if growth["significant"]]
    assert result.returncode == (3 if grown else 0), result.stderr
    return grown
