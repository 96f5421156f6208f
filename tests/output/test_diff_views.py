"""The views `tree`, `waits` and `source` of a comparison."""

import re
import tempfile
from pathlib import Path

import pytest
from tests.support.built_profile import Frame, libc, one_thread
from tests.support.harness import as_json, stakeout

BODY = ["void parse(void)", "{", "    scan();", "    check();", "    tally();", "}"]


@pytest.fixture
def source():
    """A built recording names no user, so its source is read with no rights."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shop.c")
        path.write_text("\n" * 10 + "\n".join(BODY) + "\n")
        path.parent.chmod(0o755)
        path.chmod(0o644)
        yield path


@pytest.fixture
def runs(source, tmp_path):
    """The later text has ten more lines above parse()."""

    def run(first, check_s, lock_s, last):
        def parse(offset):
            return Frame("parse", file=str(source), line=first + offset, first_line=first)

        profile = one_thread(launched=True).sample(2, ["main", parse(2)]).sample(check_s, ["main", parse(3), "check"])
        profile.sample(3, ["main", "render", "check"]).sample(1, ["main", last])
        profile.sample(lock_s, ["main", Frame("log", line=first), *libc("pthread_mutex_lock")], "lock")
        return profile.sample(1, ["main", "log", *libc("fsync")], "io").save(tmp_path / f"{first}.stakeout")

    return run(1, 1, 1, "old_way"), run(11, 4, 3, "new_way")


def figures(runs, view, *keys):
    rows = as_json("diff", *runs, "--view", view)["views"][0]["rows"]
    return [(*(row[key] for key in keys), row["before_incl"], row["after_incl"], row["significant_incl"])
            for row in rows]


def test_tree_tells_the_callers_of_one_function_apart(runs):
    assert figures(runs, "tree", "depth", "name") == [
        (0, "main", 9, 14, True), (1, "parse", 3, 6, True), (2, "check", 1, 4, True), (1, "log", 2, 4, True),
        (2, "pthread_mutex_lock", 1, 3, True), (2, "fsync", 1, 1, False), (1, "render", 3, 3, False),
        (2, "check", 3, 3, False), (1, "new_way", 0, 1, True), (1, "old_way", 1, 0, True)]
    assert re.search(r"gone +`- old_way\n", stakeout("diff", *runs, "--view", "tree").stdout)


def test_folded_recursion_has_the_time_of_its_whole_chain(tmp_path):
    runs = [one_thread(launched=True).sample(1, ["main", *["walk"] * depth]).save(tmp_path / f"{depth}.stakeout")
            for depth in (5, 9)]
    assert re.search(r"1.000 +1.000 .* walk \(9 deep\)\n", stakeout("diff", *runs, "--view", "tree").stdout)


def test_waits_match_on_whatever_line(runs):
    assert figures(runs, "waits", "state", "name", "where") == [
        ("lock", "log", "pthread_mutex_lock", 1, 3, True), ("io", "log", "fsync", 1, 1, False)]


def test_source_follows_a_function_that_moved(runs):
    rows = figures(runs, "source=parse", "line", "source")
    assert [row[1] for row in rows] == BODY
    assert [row for row in rows if row[2]] == [(13, BODY[2], 2, 2, False), (14, BODY[3], 1, 4, True)]
    assert re.search(r"4.00x +14 +check\(\);\n", stakeout("diff", *runs, "--view", "source=parse").stdout)


def test_source_of_a_function_on_one_side_or_on_none(runs):
    assert figures(runs, "source=old_way", "line") == [(12, 1, 0, True)]
    assert figures(runs, "source=new_way", "line") == [(12, 0, 1, True)]
    assert "parse" in stakeout("diff", *runs, "--view", "source=prase", status=2).stderr
