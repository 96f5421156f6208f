"""A refusal names its real cause and the cure. Yama and hidepid are in test_kernel_settings.py."""

import os
import subprocess

import pytest
from tests.support.harness import MACHINE, NOBODY, STAKEOUT, build, folded, growing_durations, status_of, wait_until
from tests.support.refusals import assert_launch_refused, assert_refused
from tests.support.sampling import refusing, samples_in, switches, threads_of

CAP_SYS_PTRACE = 19
WITHOUT_CAPABILITY = ["setpriv", "--bounding-set", "-sys_ptrace", STAKEOUT]
# The leak check needs ptrace and /proc itself.
NO_LEAK_CHECK = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}


def sudo_or_container():
    return "sudo" if int(status_of(os.getpid())["CapBnd"], 16) >> CAP_SYS_PTRACE & 1 else "--cap-add"


def test_no_such_process():
    assert_refused(2**22 + 1, "no such process", "pgrep")


def test_another_user_s_process(root, start, user):
    assert_refused(start(build("guarded.c")).pid, "belongs to user root", sudo_or_container(), [user.stakeout],
                   **user.options)


def test_not_dumpable(start, user):
    target = start(user.share(build("guarded.c")), **user.options)
    assert_refused(target.pid, "not dumpable", sudo_or_container(), [user.stakeout], **user.options)


def test_root_in_a_container(root, start, user):
    theirs = start("sh", "-c", "echo ready; read end", **user.options)
    assert status_of(theirs.pid)["Uid"].startswith(str(NOBODY))
    assert_refused(theirs.pid, "lacks CAP_SYS_PTRACE, and the process belongs to user", "--cap-add", WITHOUT_CAPABILITY)
    guarded = start(*WITHOUT_CAPABILITY[:-1], build("guarded.c"))
    assert_refused(guarded.pid, "lacks CAP_SYS_PTRACE", "--cap-add", WITHOUT_CAPABILITY)


def test_own_process_needs_no_capability(root, start):
    target = start(*WITHOUT_CAPABILITY[:-1], build("mix.c"), 60, "bursts")
    for duration in growing_durations(100, "it is met at rest"):
        if samples_in(folded(*WITHOUT_CAPABILITY[1:], "-p", target.pid, "-d", duration, program="setpriv"), "rest"):
            break


def test_ptrace_is_filtered(start):
    target = start(build("mix.c"), 60, "bursts")
    assert_refused(target.pid, "seccomp", "--cap-add", refusing("ptrace"))


def test_command_that_could_not_be_sampled_is_not_launched(tmp_path):
    assert_launch_refused("seccomp", tmp_path, refusing("ptrace"))


def test_already_traced(start):
    tracer = start("strace", "-o", os.devnull, "sh", "-c", "echo ready; echo $$; read end")
    assert_refused(tracer.read_line(), f"strace (pid {tracer.pid}) is already tracing it", "detach")


def test_zombie(start):
    target = start("true", ready=False)
    wait_until(lambda: target.state == "Z", "it exits")
    assert_refused(target.pid, "zombie", f"stakeout dump -p {os.getpid()}")


@pytest.mark.skipif(MACHINE != "x86_64", reason="the compiler makes no 32-bit programs")
def test_32_bit_program(start):
    try:
        target = start(build("mix.c", "-m32"), 60, "bursts")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    assert_refused(target.pid, "32-bit", "64-bit build")


def test_stakeout_itself():
    assert_refused("", "this stakeout itself", "pgrep", ["sh", "-c", 'exec "$0" -p $$', STAKEOUT])


def test_proc_of_another_pid_namespace(root):
    if subprocess.run(["unshare", "--pid", "--fork", "true"]).returncode:
        pytest.skip("cannot make a PID namespace")
    assert_refused(1, "/proc is not mounted", "mount", ["unshare", "--pid", "--fork", STAKEOUT], env=NO_LEAK_CHECK)


def test_one_refusal_ends_the_run_before_any_target_is_touched(start):
    target = start("sh", "-c", "echo ready; read end")
    target.wait_until_blocked()
    before = switches(threads_of(target.pid)[target.pid])
    assert_refused(f"{target.pid},{2**22 + 1}", "no such process", "pgrep")
    assert switches(threads_of(target.pid)[target.pid]) == before
