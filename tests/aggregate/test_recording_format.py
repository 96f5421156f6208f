"""Old recordings open; damaged, foreign and newer ones are refused."""

import os
import random

import pytest
from tests.support.harness import stakeout
from tests.support.recorded import FORMATS, query, version_1

EVERY_READER = ["--view", "summary", "--view", "lines", "--view", "stalls", "--view", "source=serve",
                "--view", "disasm=serve"]


def test_version_1_gives_the_same_reports(disassembler, tmp_path):
    path = version_1(tmp_path / "v1.stakeout")
    assert stakeout("report", path, "--script", FORMATS / "v1.script").stdout == (FORMATS / "v1.expected").read_text()


def test_saving_again_keeps_every_value(tmp_path):
    old, new = tmp_path / "v1.stakeout", tmp_path / "new.stakeout"
    version_1(old, "UPDATE run SET verdict = 'two' || char(10) || 'lines'")
    stakeout("report", old, "-o", new)
    for (table,) in query(old, "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'states'"):
        columns = ", ".join(row[1] for row in query(old, f"PRAGMA table_info({table})"))
        assert query(new, f"SELECT {columns} FROM {table}") == query(old, f"SELECT * FROM {table}"), table


def test_additions_of_a_later_release_are_ignored(tmp_path):
    path = version_1(tmp_path / "v1.stakeout", "ALTER TABLE threads ADD mood TEXT; CREATE TABLE extras(id)")
    assert "serve" in stakeout("report", path).stdout


@pytest.mark.parametrize("change, cause", [
    ("PRAGMA user_version = 2", "has format version 2, and this stakeout reads up to version 1"),
    ("PRAGMA application_id = 7", "is not a stakeout recording"),
    ("DROP TABLE stacks", "is damaged: no such table: stacks"),
    ("DELETE FROM run", "is damaged: it describes no run"),
    ("DELETE FROM tallies", "is damaged: it has samples but no tallies"),
    ("DELETE FROM functions WHERE id = 2", "is damaged: functions.id is wrong in row 3"),
    ("UPDATE frames SET caller = 3 WHERE id = 2", "frames.caller"),
    ("UPDATE places SET level = 2 WHERE level = 1", "places.level"),
    ("UPDATE places SET function = 5 WHERE location = 0", "places.function"),
    ("UPDATE run SET rate_hz = 0", "run.rate_hz"),
    ("UPDATE tallies SET cpu_ns = wall_ns + 1", "tallies.cpu_ns"),
    ("UPDATE tallies SET wall_ns = 1 << 62", "centuries"),
    ("UPDATE samples SET span_ns = 1 << 40", "samples.span_ns"),
    ("UPDATE threads SET tid = 'one'", "threads.tid"),
    ("UPDATE code SET size = 1 << 40", "code.size"),
    ("UPDATE modules SET build_id = '../../etc'", "modules.build_id"),
    ("""DROP TABLE labels; CREATE VIEW labels AS WITH RECURSIVE endless(id) AS
        (SELECT 0 UNION ALL SELECT id + 1 FROM endless) SELECT id, '' AS label FROM endless""", "is damaged"),
    ("""WITH RECURSIVE n(i) AS (SELECT 8 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
        INSERT INTO frames SELECT i, i - 1, 0 FROM n;
        INSERT INTO stacks SELECT id - 3, id, 0 FROM frames WHERE id >= 8""", "is too large"),
])
def test_refusal_names_the_cause(tmp_path, change, cause):
    result = stakeout("report", version_1(tmp_path / "bad.stakeout", change), "--view", "stalls", status=1)
    assert cause in result.stderr and "bad.stakeout" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("column", [
    "threads.process", "functions.module", "functions.file", "locations.module", "places.function", "places.file",
    "frames.caller", "frames.location", "stacks.frame", "tallies.thread", "tallies.stack", "tallies.state",
    "samples.thread", "samples.stack", "samples.state", "code.module", "sources.file", "modules.kind", "run.mode",
])
def test_every_id_is_checked(tmp_path, column):
    table, name = column.split(".")
    for number, value in enumerate([13, -1, 1 << 32]):
        path = version_1(tmp_path / f"{number}.stakeout", f"UPDATE {table} SET {name} = {value}")
        assert f"{column} is wrong" in stakeout("report", path, "--view", "stalls", status=1).stderr


def test_what_is_no_recording_is_refused(tmp_path):
    whole = version_1(tmp_path / "whole.stakeout").read_bytes()
    os.mkfifo(tmp_path / "fifo")
    for name, content in {"empty": b"", "text": b"main;parse 12\n" * 100, "half": whole[:len(whole) // 2]}.items():
        (tmp_path / name).write_bytes(content)
    for name, cause in {"empty": "is empty", "text": "is not a stakeout recording", "half": "is damaged",
                        "fifo": "not a regular file", ".": "not a regular file", "none": "No such file"}.items():
        assert cause in stakeout("report", tmp_path / name, status=1).stderr
    assert not (tmp_path / "none").exists()


def test_flipped_bytes_never_crash(tmp_path):
    path = version_1(tmp_path / "v1.stakeout", "PRAGMA page_size = 512; VACUUM")
    whole, chance = path.read_bytes(), random.Random(1)
    used = [at for at, byte in enumerate(whole) if byte]
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[chance.choice(used)] = chance.randrange(256)
        path.write_bytes(damaged)
        result = stakeout("report", path, *EVERY_READER, status=None)
        assert result.returncode == 0 or (result.returncode in (1, 2) and result.stderr.startswith("stakeout: "))


def test_control_characters_from_a_recording_are_escaped(disassembler, tmp_path):
    path = version_1(tmp_path / "v1.stakeout", """
        UPDATE run SET host = char(27), verdict = 'one' || char(10, 27); UPDATE labels SET label = char(27);
        UPDATE files SET path = path || char(27); UPDATE threads SET name = char(27);
        UPDATE sources SET text = x'0a1b0a1b0a1b0a1b', size = 8;
        UPDATE code SET notes = CAST('target 1200 ' || char(27) AS BLOB), notes_size = 13""")
    text = stakeout("report", path, *EVERY_READER).stdout
    assert "\x1b" not in text and "call 0x1200 <\\x1b>" in text
