"""Cuts that the sampler cannot repair, or cannot wait for, are counted."""

import signal
import time
from pathlib import Path

import pytest
from tests.support.hangs import Dump
from tests.support.harness import MACHINE, build, figures, rows_by_name, status_of, wait_until
from tests.support.repairs import needs_repairs
from tests.support.sampling import Run, assert_released, await_work, harm_so_far, preloading, refusing


@pytest.fixture
def family(start):
    """A shell, and its 32-bit child, which waits for input."""
    if MACHINE != "x86_64":
        pytest.skip("the compiler makes no 32-bit programs")
    shell = start("sh", "-c", f"{build('touchy.c', '-m32')} long_reads 0; true", ready=False)
    if shell.read_line() != "ready":
        pytest.skip("this kernel runs no 32-bit programs")
    child = int(Path(f"/proc/{shell.pid}/task/{shell.pid}/children").read_text())
    wait_until(lambda: status_of(child)["State"][0] == "S", "it waits")
    return shell, child


def test_32_bit_child_s_call_is_not_taken_for_another(family):
    """Its read() has the number of our close()."""
    shell, child = family
    assert Dump(shell.pid, "--children").wait(child)["text"] == "the kernel"


def test_32_bit_child_is_stopped_once_and_keeps_its_time(family):
    shell, child = family
    shell.process.stdin.write(b"\n")
    await_work(child, 0.02)

    def stops():
        return int(status_of(child)["voluntary_ctxt_switches"])

    before = stops()
    with Run("-p", shell.pid, "--children", "-r", 2000, "-f", "json", "--view", "processes") as run:
        wait_until(lambda: stops() > before, "it is stopped")
        await_work(child, 0.1)
        run.process.terminate()
        report = run.report()
    assert stops() == before + 1
    assert figures(shell.finish())["cut"] <= report["run"]["disturbed_calls"] <= 1
    assert rows_by_name(report)["touchy"]["cpu_s"] > 0.09


@needs_repairs
@pytest.mark.parametrize("answers", ["soon", "too late"])
def test_copy_that_waits_for_a_disk_at_the_end_is_finished_or_counted(root, start, tmp_path, answers):
    """The interrupt stays pending, and cuts the copy once the disk answers, with or without a tracer."""
    target = start(build("memory/dead_mount.c"), "copy", tmp_path, ready=False)
    if target.read_line() != "ready":
        pytest.skip("the kernel lacks FUSE")
    (copier,) = set(target.tids) - {target.pid}
    with Run("-p", target.pid, "-f", "json", command=preloading("late_interrupt.c", LATE_TID=copier)) as run:
        wait_until(lambda: harm_so_far(target)["hanging_reads"], "the copy waits")
        run.wait_for_ticks(5)
        run.process.terminate()
        if answers == "soon":
            time.sleep(0.3)  # longer than other blocked threads are waited for
        else:
            run.process.wait(30)
            assert_released(target)
        target.process.stdin.close()
        report = run.report()
    assert figures(target.read_line())["cut"] == report["run"]["disturbed_calls"]
    assert report["run"]["repaired_calls"] + report["run"]["disturbed_calls"] > 0


@needs_repairs
def test_read_that_sigcont_has_cut_does_not_clear_the_one_that_a_stop_has(start):
    """Without a copy of the descriptor, a short read is only suspect. SIGCONT cuts the reads of a followed thread."""
    target = start(build("canary.c"), 0, "low_water_unix")
    command = refusing("pidfd_open,pidfd_getfd,perf_event_open,sched_setaffinity")
    with Run("-p", target.pid, "-r", 5000, "-f", "json", command=command) as run:
        wait_until(lambda: harm_so_far(target)["disturbed"], "a read is cut", timeout=60)
        for _ in range(100):
            target.process.send_signal(signal.SIGCONT)
            time.sleep(0.002)
        run.process.terminate()
        assert run.report()["run"]["disturbed_calls"] in (1, 2)
