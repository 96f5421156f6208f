"""Recordings of targets/pictured.c, for the tests of pictures and exports."""

from tests.support.harness import Target, build, stakeout, status_of, wait_until

MARKUP_FUNCTION = "</script><img src=x onerror=alert(1)>&amp;]]>'"
MARKUP_THREAD = '<b>"&\\x0a\\xff</b>'


def record_pictured(path, *arguments):
    target = Target([build("pictured.c"), *arguments])
    try:
        assert target.read_line() == "ready"
        wait_until(lambda: status_of(target.pid)["State"][0] == "S", "the main thread blocks")
        stakeout("-p", target.pid, "-d", "600ms", "-r", "1000", "--label", "<i>nightly</i>", "-o", path)
    finally:
        target.kill()
    return path


def convert(*arguments, to):
    stakeout(*arguments, "-o", to)
    return to
