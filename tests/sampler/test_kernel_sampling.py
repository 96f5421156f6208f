"""--kernel: the kernel's frames on top of the user's."""

import sqlite3

import pytest
from tests.support.harness import as_json, build, folded, parse_folded, stakeout
from tests.support.perf_events import CAP_PERFMON, kernel_part, sample_work, user_part
from tests.support.sampling import with_capabilities

pytestmark = pytest.mark.usefixtures("root", "perf_events")
WAITER = ["sh", "-c", "echo ready; read end"]


def share_with(stacks, user_function, word):
    """Of that function's samples in the kernel, those with the word in a kernel function's name."""
    in_kernel = [(" ".join(kernel_part(stack)), count) for stack, count in stacks.items()
                 if user_function in stack and kernel_part(stack)]
    return sum(count for names, count in in_kernel if word in names) / sum(count for _, count in in_kernel)


def test_a_page_fault_and_a_sleep_each_show_why(start, tmp_path):
    recording = tmp_path / "run.stakeout"
    _, text, _ = sample_work(start(build("counted.c"), "phases", 300), "--kernel", "-r", 1000,
                             "-o", recording, "-o", "-", "-f", "folded")
    stacks = parse_folded(text)
    assert share_with(stacks, "many", "page_fault") > 0.3 and share_with(stacks, "many", "munmap") > 0
    assert share_with(stacks, "nap", "nanosleep") > 0.8
    for stack in stacks:
        assert list(stack) == user_part(stack) + [name + "_[k]" for name in kernel_part(stack)]
    assert folded("report", recording) == stacks
    with sqlite3.connect(recording) as database:
        low, high = database.execute("SELECT min(address), max(address) FROM locations").fetchone()
    assert 0 <= low <= high < 1 << 48


def test_a_slow_call_shows_why(start):
    _, text, _ = sample_work(start(build("counted.c"), "writes", 1), "--kernel", "-f", "folded")
    stacks = parse_folded(text)
    assert share_with(stacks, "read", "vfs_read") > 0.8 and share_with(stacks, "read", "chacha") > 0


def test_a_blocked_thread_has_its_kernel_stack(start):
    target = start(*WAITER)
    target.wait_until_blocked()
    [stack] = folded("--kernel", "-p", target.pid, "-d", "100ms")
    assert user_part(stack)[-1] == "read" and "vfs_read" in kernel_part(stack) and "pipe_read" in kernel_part(stack)[-1]
    [thread] = as_json("dump", "--kernel", "-p", target.pid)["threads"]
    dumped = [frame["function"] for frame in thread["frames"] if frame["module"] == "[kernel]"]
    assert dumped == kernel_part(stack)[::-1]


def test_a_kernel_stack_that_may_not_be_read_is_not_made_up(start):
    target = start(*WAITER)
    target.wait_until_blocked()
    command = with_capabilities("sys_ptrace", CAP_PERFMON, "syslog")
    result = stakeout(*command[1:], "--kernel", "-p", target.pid, "-d", "100ms", "-f", "folded", program=command[0],
                      status=None)
    if "lacks CAP_SYS_ADMIN" in result.stderr:
        pytest.skip("this kernel keeps perf events for CAP_SYS_ADMIN")
    [stack] = parse_folded(result.stdout)
    assert "CAP_SYS_ADMIN would show all" in result.stderr
    assert user_part(stack)[-1] == "read" and kernel_part(stack)[:-1] in ([], ["[kernel]"])
