"""The sampler never blocks while a thread is stopped, and a read that does block loses only one stack."""

import os
import re
import signal
import sqlite3
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from tests.support.harness import (
    BUILD, NOBODY, SLOWDOWN, STAKEOUT, build, figures, folded, growing_durations, stakeout, status_of, wait_until,
)
from tests.support.recorded import query
from tests.support.repairs import stopping
from tests.support.sampling import Run, assert_released, refusing, samples_in, threads_of
from tests.support.stacks import TRUNCATED, chains, whole_share

CHAIN = ("worker", "large", "inner")
NO_LEAK_CHECK = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
ONLY_PTRACE = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=+sys_ptrace",
               "--ambient-caps=+sys_ptrace"]

# The words that run stakeout, from a copy that everybody may execute.
WAYS = {
    "default": lambda user: [STAKEOUT],
    "freeze": lambda user: [STAKEOUT, "--freeze"],
    "old kernel": lambda user: [build("unwind/without_query.c"), STAKEOUT],
    "no process_vm_readv": lambda user: refusing("process_vm_readv"),
    "not real-time": lambda user: refusing("sched_setscheduler"),
    "only CAP_SYS_PTRACE": lambda user: [*ONLY_PTRACE, user.stakeout],
}


def without_residency(user):
    """Neither pagemap nor move_pages tells which pages are there."""
    return refusing("move_pages", "setpriv") + [*ONLY_PTRACE[1:], user.stakeout]


def memory_target(name):
    return build(f"memory/{name}.c", "-fno-stack-clash-protection", "-Wl,-z,now")


def start_if_possible(start, *command):
    target = start(*command, ready=False)
    if target.read_line() != "ready":
        pytest.skip("the kernel lacks userfaultfd or FUSE")
    return target


def stops_of(pid, tid):
    """How often a thread was stopped. Right only for one that never sleeps by itself."""
    return int(status_of(pid, tid)["voluntary_ctxt_switches"])


def wait_for_stops(pid, tid, count=20):
    enough = stops_of(pid, tid) + count
    wait_until(lambda: stops_of(pid, tid) >= enough, "the thread is sampled", timeout=60)


def interrupt(run):
    """The sampler may be strace's grandchild."""
    os.kill(int(status_of(run.sampler_pid)["PPid"]), signal.SIGINT)


def sample_with(command, target, stops=60):
    """Until the target's last thread has been stopped that often, however long that takes."""
    with Run("-p", target.pid, "-r", 500, "-f", "folded", command=stopping(*command), env=NO_LEAK_CHECK) as run:
        run.wait_for_ticks(60)
        wait_for_stops(target.pid, last_thread(target), stops)
        interrupt(run)
        return run.stacks(status=None)


def last_thread(target):
    """The thread that was created last. That need not be the highest id, since ids wrap around."""
    return int(os.listdir(f"/proc/{target.pid}/task")[-1])


def check_handler_beside_its_region(start, command):
    """Both threads sleep by themselves, so their switches do not count the stops."""
    target = start_if_possible(start, memory_target("lazy"), "neighbour")
    stacks = Counter()
    for duration in growing_durations(200 * SLOWDOWN, "the handler of faults is met"):
        stacks += folded(*command[1:], "-p", target.pid, "-r", 500, "-d", duration, program=command[0],
                         env=NO_LEAK_CHECK)
        if samples_in(stacks, "work"):
            break
    assert figures(target.finish()) == {"foreign_faults": 0}
    assert chains(stacks, "fill_pages", "work") == {("fill_pages", "work")}


@pytest.mark.parametrize("way", WAYS)
def test_no_fault_on_an_untouched_page_beside_the_stack(start, root, user, way):
    check_handler_beside_its_region(start, WAYS[way](user))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("layout", ["stacks", "red_zone", "coroutines"])
def test_no_fault_on_an_untouched_page(start, root, user, layout, way):
    target = start_if_possible(start, memory_target("lazy"), layout)
    stacks = sample_with(WAYS[way](user), target)
    assert figures(target.finish()) == {"foreign_faults": 0}
    if layout == "coroutines":
        assert chains(stacks, "coroutine", "work") == {("coroutine", "work")}
    else:
        blocked = [] if way == "only CAP_SYS_PTRACE" else ["block"]
        for leaf in ["spin_at_page_start"] if layout == "red_zone" else ["spin", *blocked]:
            assert chains(stacks, "worker", leaf) == {(*CHAIN, leaf)}


@pytest.mark.parametrize("kernel", [[], ["old"]], ids=["query", "old kernel"])
def test_copy_ends_with_the_mapping_where_residency_is_unknown(start, root, user, kernel):
    check_handler_beside_its_region(start, [build("unwind/without_query.c") for _ in kernel] + without_residency(user))


@pytest.mark.parametrize("randomised", [True, False])
def test_stacks_are_whole_after_vfork_and_exec(start, randomised):
    """Files of /proc that were opened before the exec still describe the parent's memory."""
    parent = start(*["setarch", "-R"] * (not randomised), memory_target("shifting"), "vfork", build("unwind/chain.c"))
    child = int(Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text())
    with Run("-p", child, "-r", 300, "-f", "folded", command=stopping(STAKEOUT)) as run:
        wait_for_stops(child, child)
        parent.process.stdin.write(b"\n")
        assert parent.read_line() == "ready"
        wait_for_stops(child, max(set(threads_of(child)) - {child}))
        parent.kill()
        stacks = run.stacks()
    assert "before_exec" in {frame for chain in chains(stacks, "main", "work") for frame in chain}
    assert chains(stacks, "worker", "spin") == {("worker", "outer", "middle", "inner", "spin")}


def hanging_reads(target):
    target.process.stdin.write(b"\n")
    return figures(target.read_line())["hanging_reads"]


@pytest.mark.parametrize("way", ["default", "freeze", "no process_vm_readv"])
def test_stack_on_a_dead_mount_is_read_without_the_server(start, root, user, way):
    target = start_if_possible(start, memory_target("dead_mount"), "stack", user.folder)
    stacks = sample_with(WAYS[way](user), target)
    assert hanging_reads(target) == 0
    for leaf in ["spin", "block", "spin_elsewhere"]:
        assert chains(stacks, "worker", leaf) == {(*CHAIN, leaf)}


def test_read_that_hangs_costs_that_threads_stack_alone(start, root, user, tmp_path):
    target = start_if_possible(start, memory_target("dead_mount"), "stack", tmp_path)
    stacks = sample_with(without_residency(user), target, stops=300)
    assert 1 <= hanging_reads(target) <= 2
    assert chains(stacks, "worker", "spin_elsewhere") == {(*CHAIN, "spin_elsewhere")}
    assert stacks[TRUNCATED, "spin"] > 0.5 * samples_in(stacks, "spin_elsewhere")
    assert_released(target)


def test_library_on_a_mount_that_dies_stalls_no_walk(start, root, tmp_path):
    library = build("unwind/plugin.c", "-shared", "-fPIC", "-DNAME=alpha", name="alpha.so")
    folder, path = tmp_path / "mount", tmp_path / "run.stakeout"
    folder.mkdir()
    target = start_if_possible(start, memory_target("dead_mount"), "library", folder, library)
    spinner = os.listdir(f"/proc/{target.pid}/task")[1]
    wait_until(lambda: int(Path(f"/proc/{target.pid}/task/{spinner}/schedstat").read_text().split()[0]) > 10**7,
               "the library's pages have been served")
    with Run("-p", target.pid, "-o", path) as run:
        wait_until(lambda: path.exists() and query(path, "SELECT 1 FROM functions WHERE name = 'alpha_hidden'"),
                   "the library has been read")
        hanging_reads(target)
        run.wait_for_ticks(50)
        hanging = hanging_reads(target)
        if hanging:
            target.kill()  # or the sampler could not end
        assert hanging == 0
        run.process.send_signal(signal.SIGINT)
        run.finish()
    assert chains(folded("report", path), "inner", "alpha_hidden") == {
        ("inner", "spin_in_library", "work", "alpha_hidden")}


def stick_lock(target):
    assert hanging_reads(target) == 1
    holder = os.listdir(f"/proc/{target.pid}/task")[2]
    wait_until(lambda: status_of(target.pid, holder)["State"][0] == "D", "the lock is held")


@pytest.mark.parametrize("way", ["default", "freeze", "old kernel", "not real-time"])
@pytest.mark.parametrize("moment", ["before", "during"])
def test_stuck_mmap_lock_costs_that_processs_stacks_alone(start, root, user, tmp_path, moment, way):
    stuck = start_if_possible(start, memory_target("dead_mount"), "lock", tmp_path)
    healthy = start(build("unwind/chain.c"))
    spinner = last_thread(stuck)
    if moment == "before":
        stick_lock(stuck)
    with Run("-p", f"{stuck.pid},{healthy.pid}", "-r", 200, "--by-process", "-f", "folded",
             command=stopping(*WAYS[way](user))) as run:
        if moment == "during":
            wait_for_stops(stuck.pid, spinner)
            stick_lock(stuck)
        wait_for_stops(healthy.pid, last_thread(healthy), 100)
        wait_for_stops(stuck.pid, spinner)
        interrupt(run)
        stacks = run.stacks(status=None)
        assert "stuck" not in run.stderr
        wait_until(lambda: not [pid for pid in os.listdir("/proc") if is_sampler_of(run, pid)], "the sampler ends")
    assert_released(stuck)
    by_process = defaultdict(dict)
    for (process, *frames), count in stacks.items():
        by_process[process][tuple(frames)] = count
    assert chains(by_process["chain"], "worker", "spin") == {("worker", "outer", "middle", "inner", "spin")}
    ticks = sum(by_process["chain"].values()) / 2
    assert sum(by_process["dead_mount"].values()) == pytest.approx(4 * ticks, rel=0.1)
    assert samples_in(by_process["dead_mount"], TRUNCATED) > (3.5 * ticks if moment == "before" else 50)


def test_call_that_cannot_be_cut_does_not_wait_for_a_stuck_lock(start, root, tmp_path):
    """The stuck lock hides whether writev() wrote everything. Waiting would time out, and count as a disturbance."""
    target = start_if_possible(start, memory_target("dead_mount"), "writev", tmp_path)
    with Run("-p", target.pid, "-r", 500, "-f", "json", command=stopping(STAKEOUT)) as run:
        wait_for_stops(target.pid, last_thread(target))
        stick_lock(target)
        wait_for_stops(target.pid, last_thread(target), 100)
        interrupt(run)
        assert run.report(status=None)["run"]["disturbed_calls"] == 0


def test_search_for_a_deleted_file_does_not_wait_for_a_stuck_lock(start, root, user):
    program = user.share(memory_target("dead_mount"))
    (user.folder / "mount").mkdir()
    target = start_if_possible(start, program, "lock", user.folder / "mount")
    program.unlink()
    finder = start(BUILD / "tests/tools/open_mapped_file", target.pid, env=NO_LEAK_CHECK)
    stick_lock(target)
    assert finder.finish(timeout=20) in ("blocked\n", "opened\n")


def test_process_is_read_again_once_its_lock_is_released(start, root, tmp_path):
    target = start_if_possible(start, memory_target("dead_mount"), "lock", tmp_path)
    stick_lock(target)
    recording = tmp_path / "run.stakeout"
    with Run("-p", target.pid, "-r", 200, "-o", recording, command=stopping(STAKEOUT, "record")) as run:
        wait_for_stops(target.pid, last_thread(target))
        os.kill(int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text()), signal.SIGKILL)
        wait_for_stops(target.pid, last_thread(target), 100)
        interrupt(run)
        run.finish(status=None)
    ((command_line,),) = query(recording, "SELECT command_line FROM processes")
    assert command_line.endswith(f"dead_mount lock {tmp_path}")
    whole = [stack for stack in folded("report", recording) if TRUNCATED not in stack]
    assert chains(whole, "worker", "spin_elsewhere") == {(*CHAIN, "spin_elsewhere")}
    assert [stack for stack in whole if "main" in stack], "the thread that has rested throughout"


def is_sampler_of(run, pid):
    """Also if only one of its threads is left. Reads only samplers' command lines: reading the target's hangs."""
    try:
        return pid.isdigit() and status_of(pid)["Name"] == "stake-sampler" and any(
            run.label.encode() in Path(f"/proc/{pid}/task/{tid}/cmdline").read_bytes() for tid in threads_of(pid))
    except OSError:
        return False


@pytest.mark.parametrize("way", ["default", "only CAP_SYS_PTRACE"])
def test_dump_of_a_process_with_a_stuck_lock(start, root, user, tmp_path, way):
    stuck = start_if_possible(start, memory_target("dead_mount"), "lock", tmp_path)
    stick_lock(stuck)
    *prefix, program = WAYS[way](user)
    first, *rest = [*prefix, program, "dump", "-p", stuck.pid]
    result = stakeout(*rest, program=first, status=None, timeout=10, env=NO_LEAK_CHECK)
    assert all(str(tid) in result.stdout for tid in (stuck.pid, last_thread(stuck))) and "stuck" not in result.stderr
    assert_released(stuck)


def traced(log, calls, *arguments):
    return ["strace", "-f", "-y", "--seccomp-bpf", "-e", f"trace={calls}", "-s", "0", "-o", log, STAKEOUT, *arguments]


def calls_during_stops(log):
    """What each thread called between reading a held thread's registers and releasing it."""
    holding, calls = set(), []
    for line in log.read_text().splitlines():
        tid, call = line.split(maxsplit=1)
        if "PTRACE_GETREGS" in call:
            holding.add(tid)
        elif "PTRACE_DETACH" in call or "PTRACE_SYSCALL" in call:
            holding.discard(tid)
        elif tid in holding and not call.startswith(("<...", "---")):
            calls.append(call)
    return calls


@pytest.mark.parametrize("options", [[], ["--freeze"]], ids=["signal stack", "freeze"])
def test_no_file_is_read_during_a_stop(start, tmp_path, options):
    target = start(memory_target("shifting"), "signal")
    calls = "ptrace,openat,openat2,read,pread64,mmap,fstat,newfstatat,sendmsg,sendto,recvfrom,recvmsg"
    stacks = sample_with(traced(tmp_path / "log", calls, *options), target)
    (chain,) = chains(stacks, "main", "wander")
    assert chain[:2] == ("main", "interrupted") and chain[-2:] == ("handler", "wander") and whole_share(stacks) == 1
    during = calls_during_stops(tmp_path / "log")
    assert any("schedstat" in call for call in during)
    assert [call for call in during if not re.search(r'^ptrace|[<"]/proc/|MAP_ANONYMOUS', call)] == []


def test_samples_with_a_cold_leaf_on_a_signal_stack_are_kept(start, tmp_path):
    target = start(memory_target("shifting"), "signal")
    recording = tmp_path / "run.stakeout"
    with Run("-p", target.pid, "-r", 500, "-o", recording, command=stopping(STAKEOUT, "record")) as run:
        wait_for_stops(target.pid, target.pid, 200)
        interrupt(run)
        run.finish(status=None)
    database = sqlite3.connect(recording)
    ((stops, addresses),) = database.execute("SELECT stops, (SELECT count(*) FROM locations) FROM run")
    database.close()
    assert addresses > 0.8 * stops > 20


@pytest.mark.parametrize("options", [[], ["--freeze"]], ids=["default", "freeze"])
def test_running_thread_with_a_megabyte_of_frames(start, options):
    stacks = sample_with([STAKEOUT, *options], start(build("stall.c"), 100, 9000))
    assert samples_in(stacks, "watch_clock") > 30 and whole_share(stacks) == 1


def test_freeze_walks_in_place_through_ptrace(start, tmp_path):
    target = start(build("unwind/chain.c"))
    stacks = sample_with(traced(tmp_path / "log", "ptrace", "--freeze"), target)
    assert chains(stacks, "worker", "spin") == {("worker", "outer", "middle", "inner", "spin")}
    assert "PTRACE_PEEKDATA" in (tmp_path / "log").read_text()


def test_freeze_holds_no_thread_until_a_slow_one_stops(start):
    """If it did, both would be stopped equally often."""
    target = start(memory_target("slow_to_stop"))
    (slow,) = set(target.tids) - {target.pid}
    with Run("-p", target.pid, "-r", 1000, "--freeze", command=stopping(STAKEOUT)):
        wait_for_stops(target.pid, slow)
        assert stops_of(target.pid, target.pid) > 2 * stops_of(target.pid, slow)


def test_resting_threads_are_read_in_batches(start, tmp_path):
    target = start(build("stall.c"), 100, 1, 500)
    wait_until(lambda: sum(status_of(target.pid, tid)["State"][0] == "S" for tid in threads_of(target.pid)) == 500,
               "all threads rest")
    strace, *arguments = traced(tmp_path / "log", "futex", "dump", "-p", target.pid, "-f", "folded")
    output = stakeout(*arguments, program=strace, env=NO_LEAK_CHECK).stdout
    assert "start_thread" in output and TRUNCATED not in output
    assert (tmp_path / "log").read_text().count("FUTEX_WAKE") < 500


def test_slow_search_for_children_at_the_end_costs_no_samples(start, tmp_path):
    target = start(build("unwind/chain.c"))
    delay = ["-P", "/proc/.", "-e", "inject=openat:delay_enter=3s:when=2"]
    strace, *arguments = traced(tmp_path / "log", "openat", "-p", target.pid, "-d", "400ms", "-f", "folded")
    result = stakeout(*delay, *arguments, program=strace, status=None, env=NO_LEAK_CHECK)
    openers = re.findall(r"^(\d+) +openat", (tmp_path / "log").read_text(), re.M)
    assert len(set(openers)) < len(openers), "no second search was delayed"
    assert "worker;outer;middle;inner;" in result.stdout


def test_copy_that_grew_shrinks_again(start, tmp_path):
    target = start(memory_target("shifting"), "shrinking")
    log = tmp_path / "log"

    def sizes():
        return [int(size) for size in re.findall(r"= (\d+)$", log.read_text(), re.M)] if log.exists() else []

    command = stopping(*traced(log, "process_vm_readv"))
    with Run("-p", target.pid, "-r", 500, "-f", "folded", command=command, env=NO_LEAK_CHECK) as run:
        wait_until(lambda: sum(size > 1 << 20 for size in sizes()) > 3, "copies of the deep stack are large")
        target.process.stdin.write(b"\n")
        wait_until(lambda: max(sizes()[-30:]) <= 64 << 10, "copies are small again")
        target.kill()
        assert ("coroutine", "work") in chains(run.stacks(), "coroutine", "work")
