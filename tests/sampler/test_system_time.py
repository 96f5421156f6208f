"""User and system time belong to the function and the line that spent them."""

import pytest
from tests.support.harness import TARGETS, build, rows_by_name
from tests.support.sampling import in_mode, report_from


@pytest.mark.alone
@pytest.mark.parametrize("mode", ["best", "remote"])
def test_page_faults_and_calls_are_system_time_and_nothing_else_is(root, start, mode):
    """A remote thread is sampled by a perf event, which also sees the interrupts."""
    rows = rows_by_name(report_from(in_mode(mode), "-p", start(build("system_time.c")).pid, "-r", 1000, "-d", "2s"))
    shares = {name: rows[name]["system_incl_s"] / rows[name]["cpu_incl_s"]
              for name in ("touch", "clear_new", "compute", "clear_again", "munmap")}
    assert max(shares["compute"], shares["clear_again"]) < 0.2, shares
    assert min(shares["touch"], shares["munmap"]) > 0.7 and shares["clear_new"] > 0.5, shares


@pytest.mark.alone
def test_the_line_that_faults_has_the_system_time(start):
    target = start(build("system_time.c"))
    [view] = report_from(in_mode("best"), "-p", target.pid, "-r", 1000, "-d", "1s", "--view", "lines")["views"]
    source = (TARGETS / "system_time.c").read_text().splitlines()
    [line] = {row["line"] for row in view["rows"] if row["name"] == "touch" and row["system_excl_s"]}
    assert source[line - 1].endswith("/* the fault */")
