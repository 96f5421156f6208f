"""A run that needs perf events, and cannot have them, is refused before it begins."""

import pytest
from tests.support.harness import stakeout
from tests.support.perf_events import CAP_PERFMON
from tests.support.refusals import assert_perf_refused
from tests.support.sampling import refusing, with_capabilities


@pytest.mark.parametrize("options", [["--no-stop"], ["--kernel"], ["-e", "page-faults"]])
def test_seccomp(options, tmp_path):
    assert_perf_refused(options, "a seccomp filter forbids", "--cap-add PERFMON", tmp_path, refusing("perf_event_open"))


@pytest.mark.parametrize("options", [["--kernel"], ["-e", "faults,cs"], ["-e", "faults:k"]])
def test_an_ordinary_user_may_not_see_the_kernel(user_with_perf_events, options):
    user = user_with_perf_events
    assert_perf_refused(options, "kernel.perf_event_paranoid is 2, and stakeout lacks CAP_PERFMON", "sudo", user.folder,
                        [user.stakeout], **user.options)


def test_root_of_a_container(root, user_with_perf_events, tmp_path):
    assert_perf_refused(["--kernel"], "lacks CAP_PERFMON", "--cap-add PERFMON", tmp_path, with_capabilities())
    assert_perf_refused(["--kernel"], "hides their addresses", "SYSLOG", tmp_path, with_capabilities(CAP_PERFMON))


def test_an_event_that_the_machine_lacks(counters_here, tmp_path):
    lacking = [name for name in ("cycles", "bus-cycles", "node-loads") if name not in counters_here]
    if not lacking:
        pytest.skip("this machine has them all")
    assert_perf_refused(["-e", f"faults,{lacking[0]}"], "cannot sample", ", ".join(counters_here), tmp_path)


@pytest.mark.parametrize("options, words", [
    (["-e", "page-fault"], "did you mean page-faults?"), (["-e", "r12g"], "-e list"), (["-e", "cycles:pp"], ":u"),
    (["-e", ","], "names no event"), (["-e", ",".join(f"r{code}" for code in range(9))], "8 events at most"),
    (["--freeze", "--kernel"], "stop none"),
])
def test_bad_requests(options, words):
    assert words in stakeout(*options, "--", "true", status=2).stderr
