"""A refusal has one form, and a section in docs/troubleshooting.md."""

import re

from tests.support.harness import ROOT, STAKEOUT, stakeout

HEADINGS = re.findall(r"^### (.*)", (ROOT / "docs" / "troubleshooting.md").read_text(), re.MULTILINE)


def is_heading(cause):
    patterns = [re.sub(r"\b(NAME|USER|PID|N)\b", ".+", re.escape(heading)) for heading in HEADINGS]
    return any(re.match(pattern, cause) for pattern in patterns)


def assert_refused(pid, cause, cure, command=(STAKEOUT,), **options):
    result = stakeout(*command[1:], "-p", pid, "-d", "1h", program=command[0], status=1, **options)
    found = re.fullmatch(r"stakeout: cannot attach to \d+: (.*)\nhint: (.*)\n", result.stderr)
    assert found and cause in found[1] and cure in found[2] and not result.stdout, result.stderr
    assert is_heading(found[1])


def assert_launch_refused(cause, folder, command=(STAKEOUT,), **options):
    result = stakeout(*command[1:], "--", "touch", folder / "ran", program=command[0], status=1, **options)
    found = re.fullmatch(r"stakeout: cannot attach to the command: (.*)\nhint: .*\n", result.stderr)
    assert found and cause in found[1] and is_heading(found[1]), result.stderr
    assert not (folder / "ran").exists()


def assert_perf_refused(asked, cause, cure, folder, command=(STAKEOUT,), **options):
    result = stakeout(*command[1:], *asked, "--", "touch", folder / "ran", program=command[0], status=1, **options)
    found = re.fullmatch(r"stakeout: --.*?: (.*)\nhint: (.*)\n", result.stderr)
    assert found and cause in found[1] and cure in found[2] and is_heading(found[1]), result.stderr
    assert not (folder / "ran").exists()
