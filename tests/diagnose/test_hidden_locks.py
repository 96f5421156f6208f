"""The verdict says when a runtime has locks that cannot be checked."""

import shutil

import pytest
from tests.support.hangs import Dump, locks
from tests.support.harness import TARGETS, cached
from tests.support.naming import run


def assert_cannot_check(target, runtime):
    target.wait_until_blocked()
    assert Dump(target.pid).findings[-1]["text"].startswith(
        f"No cycle found, but the locks of {runtime} cannot be checked; ")


@pytest.mark.parametrize("flags, runtime", [([], "Rust"), (["-Clink-arg=-s"], "an unknown kind")])
def test_rust_deadlock(start, flags, runtime):
    source = TARGETS / "hangs" / "deadlock.rs"
    command = ["/usr/bin/rustc", "-O", *flags, source, "-o"]
    program = cached("deadlock", (command, source.read_bytes()), lambda out: run(*command, out))
    assert_cannot_check(start(program), runtime)


def test_perl_deadlock(start):
    script = """$| = 1; my $lock :shared; lock $lock;
        my $thread = threads->create(sub { print "ready\\n"; lock $lock }); sleep 100"""
    assert_cannot_check(start("perl", "-Mthreads", "-Mthreads::shared", "-e", script), "Perl")


def test_openj9_is_known_by_its_library(start, tmp_path):
    assert_cannot_check(start(shutil.copy(locks(), tmp_path / "libj9thr29.so"), "idle", 2), "this JVM")


def test_haskell_is_known_by_its_scheduler(start, tmp_path):
    run("objcopy", "--redefine-sym", "await_work=scheduleWaitThread", locks(), tmp_path / "program")
    assert_cannot_check(start(tmp_path / "program", "idle", 2), "Haskell")
