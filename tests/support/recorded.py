"""Recordings for tests: of real programs, and the one of format version 1."""

import sqlite3
from contextlib import closing

from tests.support.harness import ROOT, Target, stakeout

FORMATS = ROOT / "tests" / "recordings"


def record(program, path, *options, duration="400ms", rate=1000, **target_options):
    target = Target([program], **target_options)
    try:
        assert target.read_line() == "ready"
        stakeout("-p", target.pid, "-d", duration, "-r", rate, "-o", path, *options)
    finally:
        target.kill()
    return path


def record_blocked(program, path, *options, **target_options):
    """Of a program whose threads all come to wait."""
    target = Target([program], **target_options)
    try:
        assert target.read_line() == "ready"
        target.wait_until_blocked()
        stakeout("-p", target.pid, "-d", "100ms", "-o", path, *options)
    finally:
        target.kill()
    return path


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def version_1(path, changes=""):
    """Two threads for a second at 100 Hz, after the SQL in `changes`."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {(FORMATS / 'v1.sql').read_text()}; {changes}")
    return path


def count_so_far(path, rows):
    """In a recording that may be in the middle of a commit, or have had none: then 0."""
    try:
        return query(path, f"SELECT count(*) FROM {rows}")[0][0] if path.exists() else 0
    except sqlite3.OperationalError:
        return 0
