"""A recording's code is disassembled as what it is, whichever processor reads it."""

import re
from pathlib import Path

import pytest
from tests.support.harness import HAS_ZYDIS_4, STAKEOUT, as_json, stakeout
from tests.support.naming import run
from tests.support.recorded import version_1

HAS_CAPSTONE = Path("/usr/include/capstone/arm64.h").exists()
# cbz x0, to the return; an instruction that no processor has; bl flush; ret
AS_AARCH64 = """
    CREATE TABLE aarch64_code AS SELECT * FROM code; DELETE FROM code;
    UPDATE aarch64_code SET size = 16, bytes = x'600000b4ffffffff3e000094c0035fd6';
    UPDATE locations SET code_end = 0x1110 WHERE code_start = 0x1100;
"""


def listing(path):
    rows = as_json("report", path, "--view", "disasm=serve")["views"][0]["rows"]
    return [(row["address"], row["instruction"], row["target"]) for row in rows]


@pytest.mark.skipif(not HAS_ZYDIS_4, reason="needs Zydis 4")
def test_code_of_x86_64(tmp_path):
    assert listing(version_1(tmp_path / "run.stakeout")) == [
        ("0x1100", "push rbx", None), ("0x1101", "lea ebx, [rdi+0x1]", None), ("0x1104", "call 0x1200", "flush"),
        ("0x1109", "pop rbx", None), ("0x110a", "ret", None)]


@pytest.mark.skipif(not (HAS_CAPSTONE and HAS_ZYDIS_4), reason="needs Capstone and Zydis 4")
def test_code_of_aarch64(tmp_path):
    path = version_1(tmp_path / "run.stakeout", AS_AARCH64)
    stakeout("report", path, "-o", tmp_path / "copy.stakeout")
    for recording in [path, tmp_path / "copy.stakeout"]:
        assert [(address, text.replace("#", ""), target) for address, text, target in listing(recording)] == [
            ("0x1100", "cbz x0, 0x110c", None), ("0x1104", ".inst 0xffffffff", None), ("0x1108", "bl 0x1200", "flush"),
            ("0x110c", "ret", None)]


def test_capstone_is_not_loaded_at_the_start():
    """Its relocations would cost every dump hundreds of page faults."""
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", STAKEOUT))
    assert not [name for name in needed if "capstone" in name]
