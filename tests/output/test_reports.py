"""Views, filters and formats, on profiles with known contents. UPDATE_GOLDEN=1 rewrites tests/golden/reports."""

import csv
import io
import os
import random
import re
import subprocess
import unicodedata

import pytest
from tests.support.built_profile import PROGRAM, Frame, Profile, libc, one_thread
from tests.support.flamegraph_pl import flamegraph
from tests.support.harness import ROOT, SANITIZED, STAKEOUT, as_json, folded, parse_folded, rows_by_name, stakeout
from tests.support.on_terminal import on_terminal

GOLDEN = ROOT / "tests" / "golden" / "reports"
START = [Frame("_start", file="", line=0), *libc("__libc_start_main"), "main"]
THREAD = libc("clone3", "start_thread")
PUSH_BACK = Frame("std::vector::push_back", file="/usr/include/c++/12/vector", inlined=True)
VERDICT = "Deadlock: 2 threads wait for each other\n  4122 waits for 4123\n  4123 waits for 4122"


def overload(name, parameters):
    return Frame(name, full_name=f"{name}({parameters})")


def busy():
    serve = [*START, "serve"]
    profile = Profile().process(4121, "shop", "shop --port 80").thread(4121, "shop")
    profile.sample(3, [*serve, "parse", "parse", "parse"]).sample(1, [*serve, "parse"], cpu=0.9)
    profile.sample(1.5, [*serve, "parse", PUSH_BACK, *libc("malloc")])
    profile.sample(1.2, [*serve, overload("render", "int")]).sample(0.8, [*serve, overload("render", "char const*")])
    profile.sample(0.9, [*serve, "reply", *libc("write")], system=0.8).sample(0.1, ["reply"], truncated=True)
    profile.sample(1.5, [*serve, *libc("epoll_wait")], "poll")
    profile.thread(4122, "logger").sample(9, [*THREAD, "log_loop", *libc("nanosleep")], "sleep")
    profile.sample(1, [*THREAD, "log_loop", *libc("pthread_spin_lock")])
    profile.thread(0, "[unsampled]").sample(0.05, None)
    return profile.process(4130, "gzip", "gzip -9").thread(4130, "gzip").sample(4, [Frame("deflate", "/bin/gzip")])


def server():
    profile = one_thread().sample(8, [*START, "serve", "parse"]).sample(2, [*START, "serve", "reply"])
    for tid in range(4200, 4400):
        wait = [Frame("take_job", line=31), *libc("pthread_cond_wait", "futex_wait")]
        profile.thread(tid, f"pool-{tid - 4200}", ran=False).sample(10, [*THREAD, "worker", *wait], "condition")
    return profile.thread(4400, "signals", ran=False).sample(10, [*THREAD, "on_signal", *libc("sigwait")], "other")


def hung():
    profile = Profile(verdict=VERDICT).process(4121, "bank")
    profile.thread(4121, "bank", ran=False).sample(5, [*START, *libc("pthread_join", "futex_wait")], "child")
    for tid in (4122, 4123):
        stack = [*THREAD, "teller", Frame("transfer", line=31), *libc("pthread_mutex_lock", "futex_wait")]
        profile.thread(tid, "teller", ran=False).sample(5, stack, "lock")
    return profile


def job(parse_s, render_s, signature="int", shift=0, **run):
    parse = Frame("parse", full_name=f"parse({signature})", line=22 + shift, first_line=20 + shift)
    profile = one_thread(**run).sample(parse_s, [*START, parse]).sample(render_s, [*START, "render"])
    return profile.sample(0.5, [*START, "old_way" if signature == "int" else "new_way"])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    profiles = {"busy": busy(), "server": server(), "hung": hung()}
    profiles.update(slow=job(6, 2, launched=True), fast=job(1, 2.1, "long", shift=7, launched=True))
    return {name: profile.save(folder / f"{name}.stakeout") for name, profile in profiles.items()}


@pytest.fixture
def save(tmp_path):
    return lambda profile, name="built": profile.save(tmp_path / f"{name}.stakeout")


GOLDEN_CASES = {
    "busy.txt": "report busy",
    "server.txt": "report server",
    "hung.txt": "report hung",
    "views.txt": "report busy --view summary --view modules --view threads --view processes --view callers=parse",
    "trees.txt": "report busy --view tree --view bottom-up",
    "wait.txt": "report busy --metric wait --sort incl --limit 4",
    "columns.txt": "report busy --columns user,system_excl_s --limit 3",
    "busy.folded": "report busy -f folded",
    "busy.json": "report busy -f json --view functions --view summary --limit 2",
    "busy.csv": "report busy -f csv --view threads --view callers=reply",
    "diff.txt": "diff slow fast --view functions --view modules --view lines --view threads",
    "diff.folded": "diff slow fast -f folded",
}


@pytest.mark.parametrize("name", GOLDEN_CASES)
def test_golden(files, name):
    output = stakeout(*(files.get(word, word) for word in GOLDEN_CASES[name].split())).stdout
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / name).write_text(output)
    assert output == (GOLDEN / name).read_text()


def test_off_cpu_is_the_metric_wait(files):
    assert stakeout("report", files["busy"], "--metric", "off-cpu", "--sort", "incl", "--limit", 4).stdout == (
        GOLDEN / "wait.txt").read_text()


@pytest.mark.parametrize("options", ["-f json", "-f csv --metric cpu", "-f json --sort name", "-f json --thread 1"])
def test_streamed_trees_are_those_of_a_limit(files, options):
    words = "report", files["busy"], "--view", "tree", "--view", "bottom-up", *options.split()
    assert stakeout(*words).stdout == stakeout(*words, "--limit", 1000).stdout


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory would be measured")
def test_a_large_tree_is_not_held_in_memory(save):
    profile, draw = one_thread(), random.Random(1)
    for _ in range(200):
        profile.sample(0.01, draw.choices(["left", "right"], k=1000))
    path = save(profile)

    def peak_kb(view):
        words = "-f", "%M", STAKEOUT, "report", path, "--view", view, "-f", "csv"
        return int(stakeout(*words, program="/usr/bin/time", stdout=subprocess.DEVNULL).stderr)

    # 200,000 rows would take 70 MB, and their nodes alone 15.
    assert peak_kb("tree") < peak_kb("functions") + 5000


def ranked(path, *options):
    return re.findall(r"[%-] +(pselect|wait4|compile|flock|_start) ", stakeout("report", path, *options).stdout)


@pytest.mark.parametrize("work_s, order", [(9, "compile flock pselect wait4"), (1, "pselect wait4 flock compile")])
def test_work_and_locks_come_before_the_waits_of_parents(save, work_s, order):
    profile = one_thread().sample(9.9, [*START, *libc("pselect")], "poll").sample(0.1, START)
    profile.thread(4122, "gcc").sample(9.5, [*START, *libc("wait4")], "child")
    profile.thread(4123, "ld").sample(2, [*START, *libc("flock")], "lock")
    path = save(profile.thread(4124, "cc1").sample(work_s, [*START, "compile"]))
    assert ranked(path) == order.split()
    assert ("Not ranked: 19.40s" in stakeout("report", path).stdout) == (work_s == 9)
    assert ranked(path, "--sort", "excl")[:2] == list(rows_by_name(as_json("report", path)))[:2] == ["pselect", "wait4"]
    assert "_start" in ranked(path, "--limit", "0")


def test_the_wait_of_a_working_thread_keeps_its_rank(save):
    profile = one_thread().sample(1.5, [*START, *libc("pselect")], "poll").sample(1, [*START, "compile"])
    assert ranked(save(profile.sample(7.5, [*START, "parse"]))) == ["pselect", "compile"]


def test_recursion_counts_once(files):
    parse = rows_by_name(as_json("report", files["busy"]))["parse"]
    assert [parse[key] for key in ("wall_incl_s", "wall_excl_s", "cpu_incl_s", "cpu_excl_s")] == [5.5, 4, 5.4, 3.9]


def test_one_function_has_the_shares_of_the_table(files):
    assert re.search(r"80.0%.* parse", stakeout("report", files["server"], "--view", "callers=parse").stdout)
    assert re.search(r"2000.0s.* take_job", stakeout("report", files["server"], "--view", "callers=take_job").stdout)


def test_json_and_csv_get_the_whole_verdict(files):
    assert as_json("report", files["hung"])["run"]["verdict"] == VERDICT
    text = stakeout("report", files["hung"], "--view", "summary", "-f", "csv").stdout
    assert list(csv.DictReader(io.StringIO(text)))[-1]["text"] == VERDICT


def test_json_and_csv_get_idle_threads_too(files):
    assert rows_by_name(as_json("report", files["server"]))["take_job"]["wall_incl_s"] == 2000
    assert sum(folded("report", files["server"]).values()) == 202 * 1000
    assert sum(folded("report", files["server"], "--no-idle").values()) == 1000


@pytest.mark.parametrize(
    "options, wall_s",
    [
        (["--thread", "4122"], 10),
        (["--thread", "4121 4130"], 14),
        (["--thread", "4121-4122"], 20),
        (["--thread", "log*, gzip"], 14),
        (["--thread", "nobody"], 0),
        (["--process", "gzip"], 4),
        (["--process", "4121"], 20.05),
        (["--state", "poll,sleep"], 10.5),
        (["--focus", "^parse$"], 5.5),
        (["--focus", "^render$"], 2),
        (["--focus", "push_back", "--no-inlines"], 1.5),
        (["--focus", "parse", "--ignore", "malloc"], 4),
        (["--ignore", "truncated"], 23.95),
        (["--hide", "."], 24.05),
        (["--time", "8.5s..9.5s", "--thread", "logger", "--state", "sleep"], 0.5),
    ],
)
def test_filters_keep(files, options, wall_s):
    assert as_json("report", files["busy"], *options)["total"]["wall_s"] == pytest.approx(wall_s)


@pytest.mark.parametrize(
    "options, stack",
    [
        ([], "_start;__libc_start_main;main;serve;parse;std::vector::push_back;malloc"),
        (["--no-inlines"], "_start;__libc_start_main;main;serve;parse;malloc"),
        (["--own-code"], "main;serve;parse"),
        (["--hide", "start|^parse"], "main;serve;std::vector::push_back;malloc"),
        (["--hide", "."], "[hidden]"),
        (["--own-code", "--by-process", "--by-thread"], "shop;shop;main;serve;parse"),
    ],
)
def test_filters_reshape(files, options, stack):
    assert folded("report", files["busy"], "--focus", "malloc", *options) == {tuple(stack.split(";")): 150}


def test_own_code_keeps_a_stack_that_has_none(save):
    assert folded("report", save(one_thread().sample(1, THREAD)), "--own-code") == {("clone3", "start_thread"): 100}


def test_thread_is_found_by_the_name_that_the_kernel_cut(save):
    path = save(one_thread().thread(7, "connection-hand").sample(1, ["f"]))
    assert as_json("report", path, "--thread", "connection-handler")["total"]["wall_s"] == 1


def test_names_are_kept_apart_only_where_they_would_be_mistaken(save):
    long_type = "std::map<std::string, std::vector<std::pair<int, int>>, std::less<std::string>> const&"
    frames = [overload("alone", "int"), overload("twice", "int"), overload("twice", long_type)]
    frames += [Frame("helper", file="a.c"), Frame("helper", file="b.c"), Frame("main"), Frame("main", "/bin/other")]
    path = save(one_thread().sample(1, frames))
    short = ("alone", "twice(int)", "twice(std::map<...> const&)", "helper (a.c)", "helper (b.c)", "main", "main")
    assert list(folded("report", path)) == [short]
    assert list(folded("report", path, "--full-names"))[0][:3] == ("alone(int)", "twice(int)", f"twice({long_type})")


@pytest.mark.parametrize(
    "options, words",
    [
        (["--view", "callers=prase"], "near matches: 'parse'"),
        (["--view", "callers=render"], "'render(int)', 'render(char const*)'"),
        (["--view", "callers"], "callers=FUNCTION"),
        (["--view", "tree=x"], "tree"),
        (["--columns", "colour"], "wall_excl_s"),
        (["--state", "asleep"], "sleep"),
        (["--thread", "9-3"], "backwards"),
        (["--focus", "("], "not a regular expression"),
    ],
)
def test_wrong_usage_gets_a_hint(files, options, words):
    result = stakeout("report", files["busy"], *options, status=2)
    assert words in result.stderr and not result.stdout


def test_function_is_found_by_the_end_of_its_name(files):
    rows = as_json("report", files["busy"], "--view", "callers=push_back")["views"][0]["rows"]
    expected = [("caller", "parse"), ("self", "std::vector::push_back"), ("callee", "malloc")]
    assert [(row["relation"], row["name"]) for row in rows] == expected


AWKWARD = ["a;b", "two\nlines", "stage 2", "v 1.5", "ends ", " begins", "7", '<&">', "=cmd()", "-1", "@x", "a,b", "名前"]


@pytest.fixture
def awkward(save):
    profile = one_thread()
    for name in AWKWARD:
        profile.sample(1, ["main", name])
    return save(profile)


def test_folded_names_cannot_be_mistaken_for_separators_or_counts(awkward):
    text = stakeout("report", awkward, "-f", "folded").stdout
    assert [(len(stack), count) for stack, count in parse_folded(text).items()] == [(2, 100)] * len(AWKWARD)
    boxes = flamegraph(text)
    assert boxes.pop("all") == boxes.pop("main") == 100 * len(AWKWARD)
    assert list(boxes.values()) == [100] * len(AWKWARD)


def test_names_stay_text_in_csv_and_json(awkward):
    printable = {name.replace("\n", "\\x0a") for name in ["main", *AWKWARD]}
    assert set(rows_by_name(as_json("report", awkward))) == printable
    cells = {row["name"] for row in csv.DictReader(io.StringIO(stakeout("report", awkward, "-f", "csv").stdout))}
    assert cells == {f"'{name}" if name[0] in "=-@" else name for name in printable}


@pytest.mark.parametrize("columns", [80, 100])
def test_tables_fit_the_terminal(save, columns):
    path = save(server().process(9, "x", "x " * 99).thread(9, "名前").sample(9, ["名前" * 40, *"abcdefg" * 9, "n" * 300]))
    views = [f"--view={view}" for view in "functions modules threads processes tree bottom-up callers=a".split()]
    for command in (["report", path, *views], ["report", path, "--view=summary"], ["diff", path, path]):
        coloured, plain = on_terminal(columns, *command), on_terminal(columns, *command, NO_COLOR="1")
        assert coloured != plain and re.sub(r"\x1b\[[0-9;]*m", "", coloured) == plain
        for line in plain.splitlines():
            assert sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line) <= columns, line


def test_a_narrow_terminal_keeps_names_and_source_readable(save, tmp_path):
    code = "total += weigh(items[i]) * rate[i];"
    (tmp_path / "shop.c").write_text("\n" * 11 + code + "\n")
    tmp_path.chmod(0o755)  # root reads source with the rights of the program's user
    callee = Frame("weigh(" + "long, " * 20 + "int)", file="/usr/include/c++/12/bits/random.tcc", inlined=True)
    path = save(one_thread().sample(1, ["main", callee]))

    def shown(*options):
        return on_terminal(80, "report", path, "--source-dir", tmp_path, *options, NO_COLOR="1")

    source = shown("--view=source=main")
    assert code in source and "wall time" in source and f"'source={callee.name}'" in source
    assert "CPU time" in shown("--view=source=main", "--metric=cpu")
    assert "CPU time" in shown("--view=source=main", "--columns=wall,cpu")
    lines = on_terminal(80, "report", path, "--view=lines", NO_COLOR="1")
    assert "random.tcc:12:" in lines and max(map(len, lines.splitlines())) <= 80


def test_deep_stacks_keep_lines_short(save):
    path = save(one_thread().sample(1, ["even", "odd"] * 2500).sample(1, ["main", *["again"] * 5000]))
    for view in ("tree", "bottom-up"):
        text = stakeout("report", path, "--view", view, "--limit", "0").stdout
        assert "again (5,000 deep)" in text and max(map(len, text.splitlines())) < 80
        assert len(stakeout("report", path, "--view", view).stdout.splitlines()) < 120
        assert max(row["depth"] for row in as_json("report", path, "--view", view)["views"][0]["rows"]) == 5000


def test_empty_reports_say_why(files, save):
    assert "No samples pass the filters" in stakeout("report", files["busy"], "--thread", "nobody").stdout
    views = [f"--view={view}" for view in "summary functions modules threads processes tree bottom-up".split()]
    empty = save(Profile())
    assert "No samples were taken" in stakeout("report", empty, *views).stdout
    assert as_json("report", empty, *views)["total"]["wall_s"] == 0
    assert as_json("diff", empty, empty)["views"][0]["rows"] == []


def test_empty_stacks_say_why(files):
    for options, reason in (("--metric=cpu", "used no CPU time"), ("--focus=nothing", "pass the filters")):
        result = stakeout("report", files["hung"], "-f", "folded", options)
        assert result.stdout == "" and reason in result.stderr
    assert stakeout("report", files["hung"], "-f", "folded").stderr == ""


def test_a_command_that_ends_before_any_sample(save):
    assert "a command that ended at once" in stakeout("report", save(Profile(launched=True), "none")).stdout
    brief = Profile(launched=True).process(7, "true").thread(7, "true", ran=False).sample(0.001, None, "other")
    assert "0 threads" not in stakeout("report", save(brief.thread(0, "[unsampled]").sample(0.001, None))).stdout


def test_long_names_line_up_in_a_pipe(save):
    text = stakeout("report", save(one_thread().sample(1, ["main", "n" * 55]))).stdout
    assert len({line.rindex("shop") for line in text.splitlines()[-2:]}) == 1


def test_diff_compares_attached_runs_per_second(save):
    short, long = save(job(6, 3.5), "short"), save(job(18, 11.5, rate_hz=1000), "long")
    report = as_json("diff", short, long)
    assert report["comparison"] == {"metric": "wall", "unit": "seconds per second", "runs_before": 1, "runs_after": 1}
    parse = rows_by_name(report)["parse"]
    assert (parse["before_excl"], parse["after_excl"], parse["significant_excl"]) == (0.6, 0.6, False)
    assert "_start;__libc_start_main;main;parse 18000 18000\n" in stakeout("diff", short, long, "-f", "folded").stdout


def test_diff_does_not_match_addresses_across_builds(save):
    old, new = (save(one_thread(build_id=build).sample(1, ["shop+0x10"]), build) for build in ("aa", "bb"))
    assert [row["ratio_excl"] for row in as_json("diff", old, old)["views"][0]["rows"]] == [1]
    assert {row["ratio_excl"] for row in as_json("diff", old, new)["views"][0]["rows"]} == {0, None}


def test_diff_draws_in_flamegraph(files):
    assert flamegraph(stakeout("diff", files["slow"], files["fast"], "-f", "folded").stdout)["parse"] == 100


@pytest.mark.parametrize(
    "words, cause",
    [
        ("slow", "two recordings"),
        ("slow fast --view stalls", "cannot be compared"),
        ("slow fast --columns user", "before_excl"),
        ("slow fast -o out.stakeout", "comparison"),
        ("slow fast -o out.pb.gz", "comparison"),
    ],
)
def test_diff_refuses(files, tmp_path, words, cause):
    assert cause in stakeout("diff", *(files.get(word, word) for word in words.split()), status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize("view", ["functions", "lines", "tree", "bottom-up", "callers=main.serve"])
def test_rows_have_a_language(tmp_path, view):
    serve = Frame("main.serve", file="/src/shop.go")
    callees = {"runtime.memmove": ("go", PROGRAM, "/go/memmove_amd64.s"), "crosscall": ("native", PROGRAM, "gcc.S"),
               "copy": ("native", "/srv/libcopy.so", "/src/copy.s")}
    profile = one_thread()
    for name, (_, module, file) in callees.items():
        profile.sample(1, [serve, Frame(name, module, file)])
    rows = rows_by_name(as_json("report", profile.save(tmp_path / "run.stakeout"), "--view", view))
    assert {name: row["language"] for name, row in rows.items()} == {
        "main.serve": "go", **{name: language for name, (language, *_) in callees.items()}}


def test_no_idle_keeps_the_threads_of_a_verdict(tmp_path):
    profile = one_thread(verdict="Deadlock").sample(1, ["work"])
    profile.thread(4122, "pool", ran=False).sample(1, ["rest"], "sleep")
    profile.thread(4123, "teller", ran=False, involvement=2).sample(1, ["transfer"], "lock")
    path = profile.save(tmp_path / "hung.stakeout")
    for span in [], ["--time", "..0.5s"]:
        assert set(folded("report", path, "--no-idle", *span)) == {("work",), ("transfer",)}
    table, apart = stakeout("report", path, "--no-idle").stdout.split("1 thread stayed in one wait (shown apart)")
    assert "transfer" in apart and "transfer" not in table


def test_a_picture_of_waiting_says_off_cpu(files):
    assert ">Off-CPU time: " in stakeout("report", files["server"], "--metric", "wait", "-f", "svg").stdout
