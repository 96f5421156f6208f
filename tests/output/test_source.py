"""The views lines, source, disasm and stalls."""

import os
import re
import shutil
import subprocess
from datetime import datetime

import pytest
from tests.support.harness import NOBODY, TARGETS, as_json, build, figures, rows_by_name, stakeout
from tests.support.recorded import query, record, record_blocked, version_1

KITCHEN, WAITS = TARGETS / "kitchen.c", TARGETS / "names" / "waits.c"


def line_of(path, comment):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if comment in line)


def rows(path, view, *options):
    return as_json("report", path, "--view", view, *options)["views"][0]["rows"]


def compile_copy(folder, compiler="gcc", *flags):
    folder.mkdir(exist_ok=True)
    source = shutil.copy(WAITS, folder)
    subprocess.run([compiler, "-O1", "-g", "-pthread", source, "-o", folder / "waits", *flags], check=True)
    return folder / "waits"


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    return record(build("kitchen.c"), tmp_path_factory.mktemp("source") / "kitchen.stakeout", duration="600ms")


def test_hot_lines_start_as_editors_expect(kitchen):
    text = stakeout("report", kitchen, "--view", "lines", "--metric", "cpu", cwd=TARGETS.parent).stdout
    assert re.search(r"^(\S+:\d+): ", text, re.M)[1] == f"targets/kitchen.c:{line_of(KITCHEN, 'stirring')}"
    hottest = rows(kitchen, "lines", "--metric", "cpu", "--no-inlines")[0]
    assert (hottest["name"], hottest["file"]) == ("cook", str(KITCHEN))
    assert hottest["line"] == line_of(KITCHEN, "inlined call")


@pytest.mark.parametrize("options", [[], ["--no-inlines"], ["--own-code"], ["--time", "100ms..300ms"]])
def test_lines_add_up_to_the_function_table(disassembler, kitchen, options):
    names = ["main", "cook", "peel", "wait_for_ever"]
    views = [word for name in names for view in ("source", "disasm") for word in ("--view", f"{view}={name}")]
    report = as_json("report", kitchen, "--view", "functions", "--view", "lines", *views, *options)
    tables = [view["rows"] for view in report["views"]]
    assert sum(row["wall_excl_s"] for row in tables[1]) == pytest.approx(report["total"]["wall_s"], abs=1e-7)
    for name, source, code in zip(names, tables[2::2], tables[3::2]):
        function = rows_by_name(report)[name]
        for key in ("wall_excl_s", "wall_incl_s", "cpu_excl_s", "cpu_incl_s"):
            assert sum(row[key] for row in source) == pytest.approx(function[key], abs=1e-7)
        assert sum(row["wall_incl_s"] for row in code) == pytest.approx(function["wall_incl_s"], abs=1e-7)


def test_source_shows_the_whole_function_and_names_its_main_callee(kitchen):
    lines = rows(kitchen, "source=cook")
    assert "void cook(" in lines[0]["source"] and lines[-1]["source"] == "}"
    hottest = max(lines, key=lambda row: row["cpu_incl_s"])
    assert (hottest["line"], hottest["callee"], hottest["callee_inlined"]) == (
        line_of(KITCHEN, "inlined call"), "stir", True)
    assert sum(row["cpu_incl_s"] for row in rows(kitchen, "source=stir")) == pytest.approx(hottest["cpu_incl_s"])
    text = stakeout("report", kitchen, "--view", "source=cook").stdout
    assert re.search(r">> +\d+ +stir\(", text) and "source=stir" in text
    assert [row["line"] for row in rows(kitchen, "source=cook", "--limit", "1")] == [hottest["line"]]


def test_inlined_library_code_counts_at_the_line_that_called_it(tmp_path):
    path = record(build("scatter.cpp"), tmp_path / "run.stakeout", duration="300ms")
    report = as_json("report", path, "--view", "functions", "--view", "source=main")
    hottest = max(report["views"][1]["rows"], key=lambda row: row["wall_incl_s"])
    assert hottest["line"] == line_of(TARGETS / "scatter.cpp", "hot line")
    assert hottest["wall_incl_s"] > 0.95 * rows_by_name(report)["main"]["wall_incl_s"] > 2 * hottest["wall_excl_s"]


def test_disassembly_agrees_with_objdump(disassembler, kitchen):
    code = rows(kitchen, "disasm=cook")
    listing = subprocess.check_output(
        ["objdump", "--disassemble=cook", "--no-show-raw-insn", "-l", build("kitchen.c")], text=True)
    assert [row["address"] for row in code] == [f"0x{at}" for at in re.findall(r"^ +(\w+):\t", listing, re.M)]
    assert {row["target"]: row["line"] for row in code if row["target"]} == {
        "chop": line_of(KITCHEN, "direct call"), "peel": line_of(KITCHEN, "indirect call"),
        "puts@plt": line_of(KITCHEN, "library call")}
    assert max(code, key=lambda row: row["cpu_excl_s"])["inlined"] == "stir"
    text = stakeout("report", kitchen, "--view", "disasm=cook").stdout
    assert "next one" in text and re.search(r"^kitchen.c:\d+: chop\(20000\)", text, re.M)


def test_code_that_was_not_kept_still_has_its_addresses(disassembler, tmp_path):
    code = rows(version_1(tmp_path / "run.stakeout"), "disasm=main")
    assert [(row["address"], row["instruction"], row["wall_incl_s"]) for row in code] == [
        ("0x1010", None, 0.4), ("0x1020", None, 0.59)]


def test_long_cold_stretches_are_folded_for_people_only(tmp_path):
    (tmp_path / "main.c").write_text("".join(f"\tline {number}\r\n" for number in range(1, 300)))
    path = version_1(tmp_path / "run.stakeout", "UPDATE places SET line = 200 WHERE location = 0")
    options = ["source=main", "--source-dir", tmp_path]
    tmp_path.chmod(0o755)
    text = stakeout("report", path, "--view", *options).stdout
    assert " line 13 " in text and " line 200 " in text and "\n...\n" in text and " line 100" not in text
    assert "    line 100" in [row["source"] for row in rows(path, *options)]


def test_moved_and_archived_source(tmp_path):
    path = record_blocked(compile_copy(tmp_path / "src"), tmp_path / "run.stakeout")
    record_blocked(tmp_path / "src" / "waits", tmp_path / "whole.stakeout", "--archive-source")
    expected = [row["source"] for row in rows(path, "source=main")]
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved" / "waits.c").write_text("another file of that name\n")
    os.rename(tmp_path / "src", tmp_path / "moved" / "src")

    assert "--source-dir" in stakeout("report", path, "--view", "source=main").stdout
    assert [row["source"] for row in rows(path, "source=main", "--source-dir", tmp_path / "moved")] == expected
    stakeout("report", path, "--source-dir", tmp_path / "moved", "--archive-source", "-o", tmp_path / "later.stakeout")
    shutil.rmtree(tmp_path / "moved")
    for name in ("whole", "later"):
        assert [row["source"] for row in rows(tmp_path / f"{name}.stakeout", "source=main")] == expected


@pytest.mark.parametrize("compiler, if_touched, if_edited", [
    (["gcc"], "is newer than the build", "is newer than the build"),
    (["clang", "-gdwarf-5"], None, "has changed since the build"),
])
def test_changed_source_is_flagged(tmp_path, compiler, if_touched, if_edited):
    path = record_blocked(compile_copy(tmp_path, *compiler), tmp_path / "run.stakeout")
    source = tmp_path / "waits.c"

    def warning():
        text = stakeout("report", path, "--view", "source=main").stdout
        found = re.search(r"^Warning .*waits.c (.*build)", text, re.M)
        return found and found[1]

    assert warning() is None
    later = (source.stat().st_mtime + 60,) * 2
    os.utime(source, later)
    assert warning() == if_touched
    source.write_text("\n" + source.read_text())
    os.utime(source, later)
    assert warning() == if_edited


@pytest.mark.parametrize("name, is_flagged", [("main.c", True), ("Main.kt", False)])
def test_a_line_past_the_end_shows_a_change_except_in_kotlin(tmp_path, name, is_flagged):
    source = tmp_path / name
    source.write_text('#include <unistd.h>\n#line 500\nint main(void) { write(1, "ready\\n", 6); pause(); }\n')
    subprocess.run(["gcc", "-g", "-xc", source, "-o", tmp_path / "app"], check=True)
    path = record_blocked(tmp_path / "app", tmp_path / "run.stakeout")
    assert ("has changed since the build" in stakeout("report", path, "--view", "source=main").stdout) == is_flagged


def test_root_reads_source_with_the_rights_of_the_programs_user(root, user):
    program, path = compile_copy(user.folder), user.folder / "run.stakeout"
    source = user.folder / "waits.c"
    source.chmod(0o640)
    live = ["--archive-source", "--view", "source=main", "-o", user.folder / "live.txt"]
    record_blocked(program, path, *live, **user.options)
    assert "Permission denied" in (user.folder / "live.txt").read_text()
    assert query(path, "SELECT size FROM sources JOIN files ON files.id = file WHERE path LIKE '%waits.c'") == [(0,)]

    def shows_source(*options):
        return "pthread_create" in stakeout("report", path, "--view", "source=main", *options).stdout

    assert not shows_source() and not shows_source("--source-dir", user.folder)
    source.chmod(0o644)
    assert shows_source()


def test_root_does_not_trust_the_uid_in_another_users_recording(root, user):
    secret = user.folder / "secret"
    secret.write_text("hidden\n" * 20)
    secret.chmod(0o600)
    path = version_1(user.folder / "run.stakeout", f"UPDATE modules SET uid = 0; UPDATE files SET path = '{secret}' "
                                                   "WHERE id = 0")
    assert "hidden" in stakeout("report", path, "--view", "source=main").stdout
    os.chown(path, NOBODY, NOBODY)
    assert "hidden" not in stakeout("report", path, "--view", "source=main").stdout


@pytest.mark.parametrize("source", ["fifo", "/dev/zero", "/proc/self/status"])
def test_only_real_files_are_read_as_source(tmp_path, source):
    os.mkfifo(tmp_path / "fifo")
    path = version_1(tmp_path / "run.stakeout",
                     f"UPDATE modules SET uid = 0; UPDATE files SET path = '{tmp_path / source}' WHERE id = 0")
    assert [(row["line"], row["source"]) for row in rows(path, "source=main")] == [(13, None), (14, None)]


def test_stalls_are_those_that_the_program_measured(start):
    loop = start(build("event_loop.c"))
    stalls = as_json("-p", loop.pid, "-d", "900ms", "-r", "500", "--view", "stalls")["views"][0]["rows"]
    felt = [figures(line) for line in loop.finish().splitlines()]
    # The longest that the run has not cut, and that is not mostly a wait for a CPU.
    stall = next(row for row in stalls if 0 < row["start_s"] < 0.89 - row["duration_s"] and row["state"] != "runnable")
    assert stall["usual_wait"] == "poll" and "usleep < slow_command < main" in stall["stack"]
    start_s = datetime.fromisoformat(stall["clock"].replace("Z", "+00:00")).timestamp()
    end_s = start_s + stall["duration_s"]
    nearest = min(felt, key=lambda own: abs(own["end"] - end_s))
    assert nearest["due"] - 0.05 < start_s < nearest["start"] + 0.05
    assert end_s == pytest.approx(nearest["end"], abs=0.05)


def test_stall_ends_where_samples_are_missing(tmp_path):
    path = version_1(tmp_path / "run.stakeout", "UPDATE samples SET span_ns = 200000000 WHERE id = 2")
    assert [(row["start_s"], row["duration_s"], row["state"]) for row in rows(path, "stalls")] == [
        (0.2, 0.2, "running"), (0.5, 0.1, "disk")]


def test_thread_that_never_waits_has_no_stalls(kitchen):
    assert "1 thread that never waited" in stakeout("report", kitchen, "--view", "stalls").stdout
