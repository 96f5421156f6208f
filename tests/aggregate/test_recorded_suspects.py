"""A recording tells which threads its verdict is about."""

from collections import Counter

import pytest
from tests.support.cores import crashes, take_core
from tests.support.harness import as_json, build, stakeout
from tests.support.recorded import query
from tests.support.watching import Watch, order, service


def involved(path):
    return Counter(query(path, "SELECT name, involvement FROM threads WHERE involvement > 0"))


@pytest.mark.parametrize("how", ["record", "dump", "watch", "core"])
def test_also_those_that_the_text_leaves_out(start, tmp_path, how):
    target, path = start(build("hangs/locks.c"), "deadlock", "scattered"), tmp_path / "hang.stakeout"
    target.wait_until_blocked()
    expected = {("teller", 2): 1, ("auditor", 2): 1, ("client", 1): 8}
    if how == "watch":
        with Watch(tmp_path, "-p", target.pid) as watch:
            _, path = watch.next_file()
    elif how == "core":
        core = take_core("gcore", target.pid, tmp_path)
        stakeout("dump", core, "-o", path)
        core.unlink()
        expected = {(None, 2): 2, (None, 1): 8}
    else:
        stakeout(how, "-p", target.pid, "-d", "600ms", "-o", path)
    assert ", ...)" in as_json("report", path)["run"]["verdict"]
    assert involved(path) == expected


def test_the_thread_that_stalled(start, tmp_path):
    target = start(service())
    target.wait_until_blocked()
    with Watch(tmp_path, "-p", target.pid, "--stall", "300ms") as watch:
        watch.await_target(target)
        order(target, "sleep 1500")
        _, path = watch.next_file()
    assert query(path, "SELECT tid FROM threads WHERE involvement = 2") == [(target.pid,)]


def test_the_thread_that_was_running_when_a_command_died(tmp_path):
    path = tmp_path / "run.stakeout"
    stakeout("-o", path, "--", "sh", "-c", 'ulimit -c 0; exec "$0" work', crashes(), status=139)
    assert involved(path) == {("worker", 1): 1}
