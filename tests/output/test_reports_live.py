"""Reports and comparisons of real processes."""

import re

import pytest
from tests.support.flamegraph_pl import flamegraph
from tests.support.harness import as_json, build, folded, parse_folded, rows_by_name, stakeout, status_of, wait_until


@pytest.fixture
def server(start):
    def start_server(*arguments):
        target = start(build("reports/server.c"), *arguments)
        wait_until(
            lambda: [status["Name"] for status in (status_of(target.pid, tid) for tid in target.tids)
                     if status["State"][0] == "R"] == ["busy"],
            "only the busy thread runs",
        )
        return target

    return start_server


def test_idle_threads_are_listed_apart_from_the_work(server, tmp_path):
    path = tmp_path / "server.stakeout"
    stakeout("-p", server(200).pid, "-d", "400ms", "-o", path)
    text = stakeout("report", path).stdout
    lines = text.splitlines()
    first_row = lines[1 + next(number for number, line in enumerate(lines) if "exclusive" in line)]
    assert "crunch" in first_row and "202 threads (201 idle)" in text
    assert re.search(r"200 +condition +\w*pthread_cond_wait < take_job \(server\.c:\d+\) < pool_worker", text)
    assert max(map(len, lines)) <= 100

    report = as_json("report", path, "--view", "functions", "--view", "threads")
    functions, threads = rows_by_name(report), report["views"][1]["rows"]
    assert functions["take_job"]["wall_incl_s"] / report["total"]["wall_s"] == pytest.approx(200 / 202, abs=0.02)
    assert functions["crunch"]["wall_incl_s"] <= functions["busy_worker"]["wall_incl_s"]
    assert threads[0]["name"] == "busy" and sum(row["tid"] is not None for row in threads) == 202


def test_spinning_shows_in_the_summary(server):
    rows = rows_by_name(as_json("-p", server(0, "spin").pid, "-d", "300ms", "--view", "summary", "--own-code"))
    assert rows["spinning"]["time_s"] > 0.8 * rows["cpu"]["time_s"] > 0


def test_awkward_thread_names_pass_through_flamegraph(server):
    text = stakeout("-p", server(7, "names").pid, "-d", "200ms", "-f", "folded", "--by-thread").stdout
    stacks, boxes = parse_folded(text), flamegraph(text)
    names = {"a:b", r"two\x0alines", "worker_12", r"bad\xff\xfe", "=1+1", r"\x1b[31mred", '&amp"'}
    assert {stack[0] for stack in stacks if "take_job" in stack} == names
    assert boxes["all"] == sum(stacks.values()) and names <= set(boxes)


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    old, new = build("reports/job.cpp"), build("reports/job.cpp", "-DREBUILT", name="job2")
    # In short rounds, so that both functions run under the same load of the machine.
    for name, command in {"slow": [old, 12, 4, 50], "fast": [new, 2, 4, 50]}.items():
        stakeout("-r", 1000, "-o", folder / f"{name}.stakeout", "--", *command)
    return folder / "slow.stakeout", folder / "fast.stakeout"


def test_own_code_charges_the_library_to_its_caller(launched):
    assert any("std::" in frame for stack in folded("report", launched[0], "--focus", "^render$") for frame in stack)
    stacks = folded("report", launched[0], "--focus", "^render$", "--own-code")
    assert ("main", "render") in stacks and set(stacks) <= {("main", "render"), ("main", "render", "cpu_ms")}


def test_diff_follows_a_function_across_a_rebuild(launched):
    report = as_json("diff", *launched, "--metric", "cpu", "--full-names", "--view", "functions", "--view", "modules")
    assert report["comparison"]["unit"] == "seconds"
    functions = rows_by_name(report)
    parse, render = functions["parse(double)"], functions["render(int)"]
    assert "parse(int)" not in functions
    assert parse["significant_incl"] and parse["ratio_incl"] == pytest.approx(1 / 6, abs=0.08)
    assert not render["significant_incl"]
    assert rows_by_name(report, 1)["job2"]["before_incl"] > 0.6


def test_diff_tells_noise_from_change_in_attached_runs(start, tmp_path):
    for name, parse_ms, duration in (("first", 9, "400ms"), ("again", 9, "800ms"), ("changed", 1, "400ms")):
        target = start(build("reports/job.cpp"), parse_ms, 10 - parse_ms)
        stakeout("-p", target.pid, "-r", 500, "-d", duration, "-o", tmp_path / f"{name}.stakeout")
        target.kill()
    same, changed = (
        as_json("diff", "first.stakeout", f"{name}.stakeout", cwd=tmp_path) for name in ("again", "changed")
    )
    assert same["comparison"]["unit"] == "seconds per second"
    assert rows_by_name(same)["main"]["ratio_incl"] == pytest.approx(1, abs=0.1)
    assert not rows_by_name(same)["parse"]["significant_incl"] and rows_by_name(changed)["parse"]["significant_incl"]
