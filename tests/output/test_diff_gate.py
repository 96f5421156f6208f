"""`diff` with several runs a side, and as a gate."""

import itertools

import pytest
from tests.support.built_profile import Frame, libc, one_thread
from tests.support.gate import judge, record_job
from tests.support.harness import as_json, rows_by_name, stakeout

STEADY = (0.99, 1, 1.01, 1, 1)
UNSTEADY = (0.7, 1, 1.3, 0.8, 1.2)


@pytest.fixture
def sides(tmp_path):
    numbers = itertools.count()

    def save(profiles):
        return [profile.save(tmp_path / f"{next(numbers)}.stakeout") for profile in profiles]

    return lambda before, after: ["--before", *save(before), "--after", *save(after)]


def job(parse_s=4, render_s=6, slowdown=1, **run):
    profile = one_thread(**{"launched": True, "rate_hz": 1000, **run})
    profile.sample(parse_s * slowdown, ["main", "parse"], cpu=parse_s)
    return profile.sample(render_s * slowdown, ["main", "render"], cpu=render_s)


def jobs(factors, parse_s=4, render_s=6, **run):
    return [job(parse_s * factor, render_s * factor, **run) for factor in factors]


def test_figures_are_the_means_of_a_side(sides):
    runs = sides(jobs(STEADY), jobs(STEADY[:3], 5))
    report = as_json("diff", *runs)
    parse = rows_by_name(report)["parse"]
    assert (parse["before_excl"], parse["after_excl"]) == pytest.approx((4, 5))
    assert (report["comparison"]["runs_before"], report["comparison"]["runs_after"]) == (5, 3)
    assert "After    3 runs of shop, on average ran for 11.00s" in stakeout("diff", *runs).stdout
    assert "main;parse 12000 15000" in stakeout("diff", *runs, "-f", "folded").stdout


def test_a_span_is_that_of_each_run(sides):
    rows = rows_by_name(as_json("diff", *sides(jobs((1, 1, 1)), jobs((1, 1), 4.5)), "--time", "3s..5s"))
    seconds = [rows[name][f"{side}_excl"] for side in ("before", "after") for name in ("parse", "render")]
    assert seconds == pytest.approx([1, 1, 1.5, 0.5])


def test_the_start_of_a_thread_has_no_row_as_text(sides):
    runs = sides(*([one_thread(launched=True).sample(seconds, [*libc("start_thread"), "work"])] for seconds in (1, 2)))
    text = stakeout("diff", *runs).stdout
    assert "work" in text and "start_thread" not in text
    assert "start_thread" in stakeout("diff", *runs, "--limit", "0").stdout
    assert "start_thread" in rows_by_name(as_json("diff", *runs))


def test_modules_without_a_build_id_have_one_row(sides):
    report = as_json("diff", *sides(jobs(STEADY, build_id=""), jobs(STEADY, build_id="")), "--view", "modules")
    assert [(row["name"], row["ratio_excl"]) for row in report["views"][0]["rows"]] == [("shop", pytest.approx(1))]


@pytest.mark.parametrize("factors, growth, is_real", [(STEADY, 1.04, True), (UNSTEADY, 1.2, False)])
def test_variation_between_runs_is_measured(sides, factors, growth, is_real):
    report = as_json("diff", *sides(jobs(factors), jobs(factors, 4 * growth, 6 * growth)))
    assert report["changes"]["total"]["significant"] == is_real


def test_growth_above_the_limit_fails(sides):
    runs = sides(jobs(STEADY), jobs(STEADY, 4.6, 5.4))
    failed = stakeout("diff", *runs, "--fail-above", "5%", "-q", status=3)
    assert failed.stdout.startswith("Before ") and failed.stderr.splitlines() == [
        "stakeout: failed: growth of more than 5%",
        "stakeout:   parse: 4.00s before, 4.60s after, +6.0% of the earlier total"]
    gate = as_json("diff", *runs, "--fail-above", "5", status=3)["gate"]
    assert gate["failed"] and gate["limit"] == pytest.approx(0.5) and gate["growths"][0]["name"] == "parse"
    assert "passed: no growth" in stakeout("diff", *runs, "--fail-above", "7%").stderr


def test_growth_within_noise_passes_and_is_told(sides):
    assert "within noise" in stakeout("diff", *sides(jobs(UNSTEADY), jobs(UNSTEADY, 5)), "--fail-above", "5").stderr


def test_one_run_a_side_can_fail(sides):
    runs = [word for word in sides([job()], [job(6)]) if word not in ("--before", "--after")]
    assert "one run a side" in stakeout("diff", *runs, "--fail-above", "10%", status=3).stderr
    stakeout("diff", *reversed(runs), "--fail-above", "0")


def test_load_neither_fails_nor_hides_growth(sides):
    def loaded(parse_s):
        return [job(parse_s, slowdown=slowdown) for slowdown in (1.5, 3, 2)]

    stakeout("diff", *sides(jobs(STEADY), loaded(4)), "--fail-above", "0")
    stakeout("diff", *sides(loaded(4), jobs(STEADY, 4.6)), "--fail-above", "5", status=3)


def test_idle_threads_do_not_raise_the_limit(sides):
    def with_pool(profile):
        return profile.thread(4122, "pool", ran=False).sample(profile.clocks[0] / 1e9, ["pause"], "sleep")

    runs = sides(map(with_pool, jobs(STEADY)), map(with_pool, jobs(STEADY, 4.6)))
    gate = as_json("diff", *runs, "--fail-above", "5", status=3)["gate"]
    assert [growth["name"] for growth in gate["growths"]] == [None, "parse", "main"]


def test_a_rebuilt_stripped_function_is_not_new(sides):
    def stripped(build_id):
        return [one_thread(launched=True, build_id=build_id).sample(5, [Frame("shop+0x10", file="")])]

    stakeout("diff", *sides(stripped("aa"), stripped("bb")), "--fail-above", "5")


@pytest.mark.parametrize("seconds, grown", [
    ({"read": 4, "render": 6}, []),
    ({"read": 5, "render": 6}, [None, "main"]),
    ({"parse": 4, "render": 4, "audit": 2}, ["audit"]),
    ({"read": 9, "render": 1}, ["read"])])
def test_a_new_name_alone_is_no_growth(sides, seconds, grown):
    after = one_thread(launched=True, rate_hz=1000)
    for name, amount in seconds.items():
        after.sample(amount, ["main", name])
    gate = as_json("diff", *sides([job()], [after]), "--fail-above", "5", status=3 if grown else 0)["gate"]
    assert [growth["name"] for growth in gate["growths"]] == grown


def test_a_service_that_waits_more_is_told_of_the_metric_cpu(sides):
    def service(busy_s):
        profile = one_thread(rate_hz=1000).sample(busy_s, ["main", "serve"])
        return [profile.sample(10 - busy_s, ["main", "poll"], "poll")]

    runs = [*sides(service(5), service(3)), "--fail-above", "5"]
    assert "--metric cpu" in stakeout("diff", *runs, status=3).stderr
    stakeout("diff", *runs, "--metric", "cpu")


def test_the_caller_that_grew_is_named_before_its_own_callers(sides):
    def run(fetch_s, render_s):
        profile = one_thread(launched=True, rate_hz=1000).sample(render_s, ["main", "render"])
        return [profile.sample(fetch_s, ["main", "fetch", "read"], "io")]

    gate = as_json("diff", *sides(run(1, 5), run(3, 5.1)), "--fail-above", "5", status=3)["gate"]
    assert [growth["name"] for growth in gate["growths"]] == [None, "read", "fetch", "main"]


def test_a_gate_without_samples_does_not_pass(sides):
    runs = sides([job()], [job()])
    assert "nothing to judge" in stakeout("diff", *runs, "--fail-above", "5", "--thread", "nosuch", status=1).stderr


def test_the_gate_on_real_runs(tmp_path):
    before, after = ([record_job(tmp_path / f"{percent}-{run}.stakeout", 20, percent) for run in range(5)]
                     for percent in (100, 1000))
    assert "parse" in judge(before, after) and not judge(after, before)
