"""Which differences between two runs `diff` calls real, and what it blames for the others."""

import re

import pytest
from tests.support.built_profile import one_thread
from tests.support.harness import as_json, rows_by_name, stakeout

QUEUE = "waiting for a CPU"


@pytest.fixture
def save(tmp_path):
    return lambda *profiles: [profile.save(tmp_path / f"{number}.stakeout") for number, profile in enumerate(profiles)]


def job(parse_s, render_s, slowdown=1, launched=True):
    profile = one_thread(launched=launched).sample(parse_s * slowdown, ["main", "parse"], cpu=parse_s)
    return profile.sample(render_s * slowdown, ["main", "render"], cpu=render_s)


def with_waiting(profile, count, stack, state="sleep", ran=False):
    seconds = profile.clocks[0] / 1e9
    for _ in range(count):
        profile.thread(5000 + len(profile.threads), "pool", ran=ran).sample(seconds, stack, state)
    return profile


def real_rows(report, kind="excl", view=0):
    return [row["name"] for row in report["views"][view]["rows"] if row[f"significant_{kind}"]]


@pytest.mark.parametrize("metric", ["wall", "cpu"])
def test_the_kernel_s_totals_are_no_noise(save, metric):
    runs = *save(job(0.25, 0.25), job(0.35, 0.35)), "--metric", metric
    assert "after: 1.40x" in stakeout("diff", *runs).stdout
    report = as_json("diff", *runs, "--view", "functions", "--view", "threads", "--view", "modules")
    assert report["changes"]["total"]["significant"] and report["changes"]["cpu"]["significant"]
    assert [real_rows(report, "incl", view) for view in range(3)] == [["main"], ["shop"], ["shop"]]


def test_a_filtered_total_is_a_sampled_share(save):
    assert "~1.40x" in stakeout("diff", *save(job(0.25, 5), job(0.35, 5)), "--focus", "parse").stdout


def test_a_function_that_fills_one_thread_is_as_exact_as_that(save):
    runs = [job(5, 5).thread(4122, "writer").sample(seconds, ["flush"]) for seconds in (0.5, 0.7)]
    assert real_rows(as_json("diff", *save(*runs))) == ["flush"]


def test_two_runs_may_differ_a_little(save):
    assert "~1.03x" in stakeout("diff", *save(job(50, 50), job(51.5, 51.5))).stdout


def test_waiting_for_a_cpu_is_named(save):
    runs = save(job(2, 2), job(2, 2, slowdown=1.71))
    text, report = stakeout("diff", *runs).stdout, as_json("diff", *runs)
    assert f"~1.71x, due to {QUEUE}" in text and re.search(f"~1.71x +parse +shop +{QUEUE}", text)
    assert real_rows(report, "incl") == [] and rows_by_name(report)["parse"]["due_to"] == QUEUE
    assert report["changes"]["waiting_for_cpu"]["after"] == pytest.approx(2.84)
    assert QUEUE in stakeout("diff", *runs, "-f", "folded").stderr
    assert f"parse (2.00s → 3.42s, due to {QUEUE})" in stakeout("diff", *runs, "-f", "svg").stdout


def test_waiting_for_a_cpu_takes_the_place_of_cpu_time_in_an_attached_run(save):
    runs = save(job(2, 2, launched=False), job(1, 1, slowdown=2, launched=False))
    assert rows_by_name(as_json("diff", *runs, "--metric", "cpu"))["main"]["due_to"] == QUEUE


def test_a_real_change_is_found_on_a_busier_machine(save):
    assert real_rows(as_json("diff", *save(job(1, 9), job(3, 9, slowdown=2)))) == ["parse"]


@pytest.mark.parametrize("view, first", [("functions", "parse"), ("lines", "shop.c:12"), ("threads", "shop")])
def test_idle_threads_do_not_outrank_the_work(save, view, first):
    runs = [with_waiting(job(parse_s, 0.1), 20, ["worker", "pause"]) for parse_s in (0.2, 1.2)]
    # A thread that waits for the job is idle only where the job is long.
    runs = save(*(with_waiting(run, 2, ["join"], "child", ran) for run, ran in zip(runs, (True, False))))
    report = as_json("diff", *runs, "--view", view)
    assert report["views"][0]["rows"][0]["name"] == first and real_rows(report) == [first]
    text = stakeout("diff", *runs, "--view", view).stdout
    assert "Active   0.300 before, 1.300 after: 4.33x" in text and re.search("~4.33x .* idle threads", text)


def test_a_wait_that_made_the_run_longer_is_real(save):
    runs = [job(0.1, 0.1).thread(4122, "timer", ran=False).sample(seconds, ["nap"], "sleep") for seconds in (1, 2)]
    assert real_rows(as_json("diff", *save(*runs))) == ["nap"]


def test_a_thread_that_is_stuck_on_a_lock_is_real(save):
    assert real_rows(as_json("diff", *save(job(1, 1), with_waiting(job(1, 1), 1, ["lock"], "lock")))) == ["lock"]


def test_a_slow_start_does_not_make_idle_threads_count(save):
    runs = [job(1, 1).thread(4122, "pool", ran=False).sample(seconds, ["pause"], "sleep") for seconds in (2, 2.4)]
    assert rows_by_name(as_json("diff", *save(*runs)))["pause"]["due_to"] == "idle threads"


def test_time_that_happened_to_get_no_sample_is_no_change(save):
    runs = [job(1, 1).thread(4122, "brief").sample(seconds, None) for seconds in (0.001, 0.05)]
    assert real_rows(as_json("diff", *save(*runs))) == []
