"""-e: each counter's total, and the functions that it goes to."""

import json

import pytest
from tests.support.harness import build, figures, rows_by_name, stakeout
from tests.support.perf_events import sample_work
from tests.support.recorded import query

pytestmark = pytest.mark.usefixtures("perf_events")


def total_of(report, key):
    return sum(row[f"{key}_excl"] for row in report["views"][0]["rows"])


def count_work(target, events, *options, **run_options):
    _, text, truth = sample_work(target, "-e", events, "-f", "json", *options, **run_options)
    return json.loads(text), truth


def test_faults_and_switches_go_to_their_functions(start):
    report, truth = count_work(start(build("counted.c"), "phases", 1000), "page-faults,context-switches")
    rows = rows_by_name(report)
    assert total_of(report, "page_faults") == pytest.approx(truth["faults"], rel=0.002)
    assert total_of(report, "context_switches") == pytest.approx(truth["switches"], rel=0.02)
    assert rows["many"]["page_faults_incl"] > rows["few"]["page_faults_incl"] > 0
    assert rows["compute"]["page_faults_incl"] == rows["nap"]["page_faults_incl"] == 0
    assert rows["nap"]["context_switches_incl"] > 0
    assert report["run"]["stops"] == 0


@pytest.mark.parametrize("mode, amount", [("paced", 1000), ("phases", 4000)], ids=["computes", "sleeps"])
def test_shares_hold_for_a_loop_as_long_as_the_sampling_period(start, mode, amount):
    rows = rows_by_name(count_work(start(build("counted.c"), mode, amount), "page-faults")[0])
    in_both = rows["many"]["page_faults_incl"] + rows["few"]["page_faults_incl"]
    assert rows["many"]["page_faults_incl"] / in_both == pytest.approx(0.75, abs=0.08)


@pytest.mark.parametrize("clock", ["cpu-clock", "task-clock"])
def test_a_clock_keeps_its_rate(start, tmp_path, clock):
    recording = tmp_path / "run.stakeout"
    report, _ = count_work(start(build("counted.c"), "phases", 500), clock, "-o", "-", "-o", recording)
    [(samples,)] = query(recording, "SELECT sum(samples) FROM counts")
    assert 0 < samples < 1100 * total_of(report, clock.replace("-", "_")) / 1e9


@pytest.mark.parametrize("mode, options", [("threads", []), ("children", ["--children"])])
def test_lives_too_brief_to_be_met_are_in_the_total(start, mode, options):
    report, truth = count_work(start(build("counted.c"), mode, 200), "faults", *options)
    assert total_of(report, "faults") == pytest.approx(truth["faults"], rel=0.02)


def test_an_ordinary_user_counts_in_user_code(start, user_with_perf_events):
    user = user_with_perf_events
    target = start(user.share(build("counted.c")), "phases", 100, **user.options)
    report, truth = count_work(target, "page-faults", command=[user.stakeout], **user.options)
    assert total_of(report, "page_faults") == pytest.approx(truth["faults"], rel=0.002)


def test_a_command_is_counted_from_its_exec(tmp_path):
    output = tmp_path / "run.json"

    def count(children):
        """Our total, and the target's own figure for its work."""
        result = stakeout("-e", "page-faults", "-o", output, "--", build("counted.c"), "children", children)
        return total_of(json.loads(output.read_text()), "page_faults"), figures(result.stdout)["faults"]

    (at_start, _), (total, in_work) = count(0), count(50)
    assert 30 < at_start < 1000
    assert total == pytest.approx(at_start + in_work, rel=0.02)


def test_hardware_counters(start, counters_here):
    if "instructions" not in counters_here:
        pytest.skip("this machine has no hardware counters")
    report, _ = count_work(start(build("counted.c"), "phases", 1000), "cycles,instructions:u")
    rows = rows_by_name(report)
    # Each turn of its loop takes between three and eight instructions.
    assert 3 <= rows["compute"]["instructions_u_excl"] / (1000 * 300_000) <= 8
    assert rows["many"]["cycles_incl"] > rows["few"]["cycles_incl"] > 0


def test_cycles_go_to_their_functions(start, counters_here):
    """QEMU's arm64 processor counts these, but no instructions."""
    if "cycles" not in counters_here:
        pytest.skip("this machine has no cycle counter")
    report, _ = count_work(start(build("counted.c"), "phases", 1000), "cycles")
    rows = rows_by_name(report)
    assert rows["many"]["cycles_incl"] > rows["few"]["cycles_incl"] > 0
    assert rows["compute"]["cycles_excl"] > 0
