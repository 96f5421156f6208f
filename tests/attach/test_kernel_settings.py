"""Under settings of the whole kernel. They are changed only in the guests that `make matrix` boots."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from tests.support.hangs import locks, settle
from tests.support.harness import NOBODY, STAKEOUT, as_json, build, folded, rows_by_name, stakeout, wait_until
from tests.support.perf_events import PARANOID
from tests.support.refusals import assert_launch_refused, assert_perf_refused, assert_refused
from tests.support.sampling import Run, assert_released, await_work, cpu_seconds, samples_in

pytestmark = [
    pytest.mark.skipif("STAKEOUT_GUEST" not in os.environ, reason="changes the kernel's settings: needs a guest"),
    pytest.mark.usefixtures("root"),
]
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
KPTR_RESTRICT = Path("/proc/sys/kernel/kptr_restrict")
WAITER = ["sh", "-c", "echo ready; read end"]


@contextmanager
def setting(path, value):
    before = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(before)


def assert_sampled(target, **who):
    target.wait_until_blocked()
    assert any("read" in stack for stack in folded("-p", target.pid, "-d", "200ms", **who))


def test_kernel_thread():
    assert_refused(2, "kernel thread (kthreadd)", "perf")


def test_hidepid(start, user):
    theirs, ours = start(*WAITER), start(user.share(locks("glibc")), "deadlock", **user.options)
    settle(ours)
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t proc -o hidepid=2 proc /proc && exec "$@"', "sh",
              "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", user.stakeout]
    assert_refused(theirs.pid, "/proc hides it", "sudo", hidden)
    assert len(as_json(*hidden[1:], "dump", "-p", ours.pid, program=hidden[0])["deadlocks"]) == 1


@pytest.fixture
def quota():
    """A cgroup with a fifth of a CPU. Gives the start of a command line that runs in it."""
    top = Path("/sys/fs/cgroup")
    (top / "cgroup.subtree_control").write_text("+cpu")
    (top / "quota").mkdir(exist_ok=True)
    (top / "quota" / "cpu.max").write_text("20000 100000")
    return ["sh", "-c", f'echo $$ >{top}/quota/cgroup.procs && exec "$@"', "sh"]


@pytest.mark.parametrize("shares_it", [False, True], ids=["from-outside", "from-inside"])
def test_time_beyond_a_cpu_quota_is_not_cpu_time(start, quota, shares_it):
    target = start(*quota, build("mix.c"), 600, "lockstep")
    before = cpu_seconds(target.pid)
    with Run("-p", target.pid, "-d", "3s", "-f", "json", command=[*quota * shares_it, STAKEOUT]) as run:
        report = run.report(timeout=120)
    total, rows = report["total"], rows_by_name(report)
    assert 0 < total["cpu_s"] <= min(cpu_seconds(target.pid) - before, 0.3 * total["wall_s"])
    assert total["wall_s"] == pytest.approx(report["run"]["duration_s"], rel=0.15)
    assert rows["main"]["wall_incl_s"] >= 0.9 * total["wall_s"]
    assert_released(target)


def test_core_dump_into_a_pipe(start, tmp_path):
    """The dying process waits for the handler, which reads nothing until we let it."""
    handler, go, core = tmp_path / "handler", Path("/tmp/go"), Path("/tmp/core")
    os.mkfifo(go)
    handler.write_text(f"#!/bin/sh\nexec >{core}\nread line <{go}\nexec cat\n")
    handler.chmod(0o755)
    with setting(Path("/proc/sys/kernel/core_pattern"), f"|{handler}"):
        target = start(locks("glibc"), "contended")
        with Run("-p", target.pid, "-r", 500, "-f", "folded") as run:
            run.wait_for_ticks()
            os.kill(target.pid, signal.SIGABRT)
            wait_until(core.exists, "the handler starts")
            run.wait_for_ticks()
            stakeout("dump", "-p", target.pid, status=None)
            assert target.process.poll() is None
            go.write_text("\n")
            assert os.WCOREDUMP(os.waitpid(target.pid, 0)[1])
            assert samples_in(run.stacks(), "contend") > 0
    segments = subprocess.check_output(["readelf", "-lW", core], text=True).splitlines()
    *_, last = (line.split() for line in segments if line.split()[:1] == ["LOAD"])
    wait_until(lambda: core.stat().st_size == int(last[1], 16) + int(last[4], 16), "the core is whole")


def test_each_level_of_perf_event_paranoid(user):
    who = {"command": [user.stakeout], **user.options}
    with setting(PARANOID, 3):
        assert_perf_refused(["--no-stop"], "paranoid is 3", "kernel.perf_event_paranoid=2", user.folder, **who)
        stakeout("--no-stop", "--", "true")
    with setting(PARANOID, 2):
        assert_perf_refused(["--kernel"], "paranoid is 2", "kernel.perf_event_paranoid=1", user.folder, **who)
        stakeout("--no-stop", "--", "true", program=user.stakeout, **user.options)
    with setting(PARANOID, 1), setting(KPTR_RESTRICT, 0):
        command = [user.share(build("counted.c")), "writes", 1]
        result = stakeout("--kernel", "-f", "folded", "--", *command, program=user.stakeout, **user.options)
        assert ";vfs_read_[k];" in result.stdout


def test_kptr_restrict(user):
    with setting(PARANOID, 1), setting(KPTR_RESTRICT, 1):
        assert_perf_refused(["--kernel"], "kptr_restrict is 1", "CAP_SYSLOG", user.folder, [user.stakeout],
                            **user.options)
        stakeout("--kernel", "--", "true")
    with setting(KPTR_RESTRICT, 2):
        assert_perf_refused(["--kernel"], "kptr_restrict is 2", "kernel.kptr_restrict=1", user.folder)


def test_a_low_limit_on_the_rate_of_perf_events(start, tmp_path):
    target = start(build("mix.c"), 600, "lockstep")
    with setting(Path("/proc/sys/kernel/perf_event_max_sample_rate"), 250):
        assert_perf_refused(["-e", "faults"], "allows only 250 samples", "--rate", tmp_path)
        with Run("--no-stop", "-p", target.pid, "-r", 2000, "-d", "2s", "-f", "json") as run:
            report = run.report(timeout=120)
    assert "the kernel throttled" in run.stderr
    assert rows_by_name(report)["main"]["cpu_incl_s"] > 0


@pytest.mark.parametrize("options", [[], ["--no-stop"]], ids=["stops", "no-stop"])
def test_a_cpu_goes_offline_and_comes_back(start, options):
    target = start("taskset", "-c", 1, build("mix.c"), 600, "lockstep")
    with Run(*options, "-p", target.pid, "-f", "json") as run:
        run.wait_for_ticks()
        with setting(Path("/sys/devices/system/cpu/cpu1/online"), 0):
            await_work(target.pid, 1)
        os.sched_setaffinity(target.pid, {1})
        await_work(target.pid, 1)
        run.process.terminate()
        report = run.report(timeout=120)
    assert rows_by_name(report)["main"]["cpu_incl_s"] >= 1.9
    assert_released(target)


def test_yama_1_allows_root_and_what_is_launched_or_admits_it(start, user):
    who = {"program": user.stakeout, **user.options}
    with setting(YAMA, 1):
        target = start(*WAITER, **user.options)
        assert_refused(target.pid, "ptrace_scope is 1", "-- COMMAND", [user.stakeout], **user.options)
        assert_sampled(target)
        launched = stakeout("--children", "-f", "folded", "--", "sh", "-c", "sleep 2; true", **who)
        assert "nanosleep" in launched.stdout
        admitting = start(user.share(build("mix.c")), 600, "lockstep", **user.options)
        assert samples_in(folded("-p", admitting.pid, "-d", "2s", **who), "heavy") > 0


def test_yama_2_allows_root_alone(start, user):
    with setting(YAMA, 2):
        target = start(*WAITER, **user.options)
        assert_refused(target.pid, "ptrace_scope is 2", "sudo", [user.stakeout], **user.options)
        assert_launch_refused("ptrace_scope is 2", user.folder, [user.stakeout], **user.options)
        assert_sampled(target)


def test_yama_3_allows_nobody(start, tmp_path):
    """Only a reboot undoes it, so this test is the last of the file, and the file the last that a guest runs."""
    YAMA.write_text("3")
    assert_refused(start(*WAITER).pid, "ptrace_scope is 3", "reboot")
    assert_launch_refused("ptrace_scope is 3", tmp_path)
