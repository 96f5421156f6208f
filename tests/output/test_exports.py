"""pprof files, read by `go tool pprof`, and SVG flame graphs, read as XML."""

import random
import re
import subprocess
from xml.etree import ElementTree

import pytest
from tests.support.built_profile import Frame, one_thread
from tests.support.harness import as_json, build, rows_by_name, stakeout
from tests.support.pictured import (CUT_TO_24, MARKUP_FUNCTION, MARKUP_THREAD, convert, cut_names, noisy_pair,
                                    record_pictured)

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record_pictured(tmp_path_factory.mktemp("exports") / "run.stakeout")


def pprof(path, *options):
    result = subprocess.run(["go", "tool", "pprof", *options, path], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return result.stdout


def pprof_top(path, *options):
    """Exclusive and inclusive seconds by name."""
    text = pprof(path, "-top", "-unit=ns", "-nodefraction=0", *options)
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)ns +\S+%  (.*?)(?: \((?:partial-)?inline\))?$", text, re.M)
    return {name: pytest.approx((int(flat) / 1e9, int(cum) / 1e9), abs=1e-6) for flat, cum, name in rows}


def our_top(metric, *arguments):
    rows = rows_by_name(as_json("report", *arguments)).items()
    return {name: (row[f"{metric}_excl_s"], row[f"{metric}_incl_s"]) for name, row in rows if row[f"{metric}_incl_s"]}


@pytest.mark.parametrize(
    "metric, options",
    [("wall", []), ("cpu", []), ("wait", ["--time", "0.1s..0.4s", "--by-thread"]), ("cpu", ["--no-inlines"])],
)
def test_pprof_gives_our_figures(recording, tmp_path, metric, options):
    path = convert("report", recording, "--metric", metric, *options, to=tmp_path / "run.pb.gz")
    ours = our_top(metric, recording, *options)
    assert ours.keys() & {"work", "nap"}
    assert pprof_top(path) == ours


def test_pprof_labels_pick_threads_and_states(recording, tmp_path):
    path = convert("report", recording, to=tmp_path / "run.pb.gz")
    assert pprof_top(path, "-tagfocus=thread=worker", "-sample_index=cpu") == our_top(
        "cpu", recording, "--thread", "worker")
    assert pprof_top(path, "-tagfocus=state=sleep") == our_top("wall", recording, "--state", "sleep")


def test_pprof_has_mappings_build_ids_and_inlined_lines(recording, tmp_path):
    raw = pprof(convert("report", recording, to=tmp_path / "run.pb.gz"), "-raw")
    program = build("pictured.c")
    notes = subprocess.run(["readelf", "-n", program], capture_output=True, text=True, check=True).stdout
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    assert re.search(rf"^Mappings\n\d+: \S+ {re.escape(str(program))} {build_id} ", raw, re.M)
    assert re.search(r"M=\d+ churn \S+/pictured\.c:17(:0)? s=14(\(\))?\n +parse \S+/pictured\.c:22(:0)? s=20", raw)
    assert f"thread:[{MARKUP_THREAD}]" in raw and "Comment: <i>nightly</i>" in raw


def test_pprof_keeps_overloads_apart(tmp_path):
    profile = one_thread()
    for seconds, parameter in (1, "int"), (2, "char"):
        profile.sample(seconds, ["main", Frame("shop::add", full_name=f"shop::add({parameter})")])
    recording = profile.save(tmp_path / "run.stakeout")
    ours = our_top("wall", recording)
    assert len(ours) == 3
    assert pprof_top(convert("report", recording, to=tmp_path / "run.pb.gz")) == ours


def boxes_of(path):
    """Each box's attributes and text, by its tooltip."""
    root = ElementTree.parse(path).getroot()
    assert {element.tag.removeprefix(SVG) for element in root.iter()} <= set(
        "svg style rect circle text g title".split())
    return {
        box.findtext(f"{SVG}title"): {**box.find(f"{SVG}rect").attrib, "text": box.findtext(f"{SVG}text")}
        for box in root.iter(f"{SVG}g")
    }


def test_svg_boxes_are_as_wide_as_their_time_and_stand_on_their_caller(tmp_path):
    long_name = "é" * 100
    profile = one_thread().sample(60, ["main", "parse"]).sample(29.97, ["main", "send"], "io")
    profile.sample(0.03, ["main", "rare"])
    recording = profile.sample(10, ["main", "parse", long_name]).save(tmp_path / "run.stakeout")
    boxes = boxes_of(convert("report", recording, to=tmp_path / "wall.svg"))
    titles = ["all (100.00s, 100%)", "main (100.00s, 100%)", "parse (70.00s, 70.0%)", f"{long_name} (10.00s, 10.0%)",
              "send (29.97s, 30.0%)"]
    assert list(boxes) == titles
    _, main, parse, long, send = boxes.values()
    assert [float(box["width"]) for box in (main, parse, long, send)] == pytest.approx([1180, 826, 118, 354], abs=1)
    assert float(send["x"]) == pytest.approx(float(parse["x"]) + 826, abs=1) and long["x"] == parse["x"]
    assert int(long["y"]) < int(parse["y"]) == int(send["y"]) < int(main["y"])
    assert long["text"] == "é" * 8 + "…" + "é" * 7
    assert "send (29.97s, 100%)" in boxes_of(convert("report", recording, "--metric", "wait", to=tmp_path / "wait.svg"))


def test_svg_keeps_names_as_text(recording, tmp_path):
    path = convert("report", recording, "--by-thread", to=tmp_path / "run.svg")
    assert {MARKUP_FUNCTION, MARKUP_THREAD} <= {title.rpartition(" (")[0] for title in boxes_of(path)}


def test_differential_svg_colours_gains_and_losses(tmp_path):
    def run(name, parse_s, send_s):
        profile = one_thread(launched=True).sample(parse_s, ["main", "parse"]).sample(send_s, ["main", "send"])
        return profile.sample(5, ["main", "log", "parse"]).save(tmp_path / name)

    boxes = boxes_of(convert("diff", run("a.stakeout", 8, 2), run("b.stakeout", 2, 8), to=tmp_path / "diff.svg"))
    assert boxes["parse (8.00s → 2.00s)"]["fill"] == "#559fe8"
    assert boxes["send (2.00s → 8.00s)"]["fill"] == "#f07f3c"
    assert boxes["parse (5.00s → 5.00s, within noise)"]["fill"] == "#dfe1e5"


def test_differential_svg_greys_noise_and_shows_what_is_gone(tmp_path):
    runs = [profile.save(tmp_path / f"{number}.stakeout") for number, profile in enumerate(noisy_pair())]
    boxes = boxes_of(convert("diff", *runs, to=tmp_path / "diff.svg"))
    assert boxes["serve (100.00s → 104.00s, within noise)"]["fill"] == "#dfe1e5"
    assert boxes["log (0.200s → 1.00s)"]["fill"] not in ("#dfe1e5", "#f07f3c")
    gone = boxes["verify (3.00s → 0.00s)"]
    assert gone["fill"] == "#559fe8" and float(gone["width"]) == pytest.approx(1180 * 3 / 208.2, abs=1)


def test_svg_keeps_each_functions_own_name(tmp_path):
    boxes = boxes_of(convert("report", cut_names().save(tmp_path / "run.stakeout"), to=tmp_path / "run.svg"))
    assert {title.rpartition(" (")[0]: box["text"] for title, box in list(boxes.items())[1:]} == CUT_TO_24


def test_svg_says_what_it_was_written_with(tmp_path):
    recording = one_thread().sample(1, ["parse"]).sample(3, ["send"], "io").save(tmp_path / "run.stakeout")
    pattern = "parse|<&" + "|absent" * 30
    path = convert("report", recording, "--focus", pattern, to=tmp_path / "run.svg")
    lines = [text.text for text in ElementTree.parse(path).iter(f"{SVG}text")]
    words = f"Written with --focus '{pattern}'. That keeps 25.0% of the run's wall time and 100% of its CPU time"
    assert words in "".join(lines) and max(map(len, lines)) <= 160


def test_svg_names_every_filter_in_the_help(tmp_path):
    values = {"--thread": "4121\n4122", "--state": "io", "--time": "1.0s..2.0s"}
    filters = stakeout("report", "--help").stdout.partition("\nFilters\n")[2].partition("--debug-dir")[0]
    words = [word for option, value in re.findall(r"^ +(--[a-z-]+)( [A-Z])?", filters, re.M)
             for word in ([option, values.get(option, "shop")] if value else [option])]
    recording = one_thread().sample(3, ["send"], "io").save(tmp_path / "run.stakeout")
    texts = ElementTree.parse(convert("report", recording, *words, to=tmp_path / "run.svg")).iter(f"{SVG}text")
    spelled = " ".join(words).replace("\n", ",")
    assert "--by-process" in words and f"Written with {spelled}." in "".join(text.text for text in texts)


def test_svg_of_deep_recursion_stays_small(tmp_path):
    turns = random.Random(1)
    profile = one_thread().sample(1, ["main", *["plain"] * 500, "leaf"])
    for _ in range(200):
        profile.sample(0.01, ["main", *turns.choices(["left", "right"], k=1000)])
    path = convert("report", profile.save(tmp_path / "run.stakeout"), to=tmp_path / "run.svg")
    assert path.stat().st_size < 3e6 and "the deepest boxes are left out" in path.read_text()
    assert "leaf (1.00s, 33.3%)" in boxes_of(path)


def test_a_selection_without_samples_still_gives_valid_files(tmp_path):
    recording = one_thread().sample(1, ["main"]).save(tmp_path / "run.stakeout")
    stakeout("report", recording, "--state", "lock", "-o", tmp_path / "run.svg", "-o", tmp_path / "run.pb.gz")
    assert list(boxes_of(tmp_path / "run.svg")) == ["all (0.00s, 0%)"]
    assert "Samples:" in pprof(tmp_path / "run.pb.gz", "-raw")
