"""A core gives the verdict, the stacks and the holders that the live process gave."""

import os
import signal
import subprocess

import pytest
from tests.support.cores import CoreDump, crashes, essence, gcore, take_core
from tests.support.hangs import Dump, line_of, locks, settle
from tests.support.harness import MACHINE, SANITIZED, STAKEOUT, as_json, build, folded, stakeout, wait_until


def test_dump_takes_a_bare_pid(start):
    target = start(locks(), "deadlock")
    settle(target)
    text = stakeout("dump", target.pid).stdout
    assert text.startswith("Deadlock: 2 threads") and text == stakeout("dump", "-p", target.pid).stdout
    assert as_json("dump", target.pid)["core"] is None


@pytest.mark.parametrize("libc, scene, kind", [
    ("glibc", "deadlock clients", "deadlock"), ("bare", "deadlock inherit", "deadlock"), ("bare", "rwlock", "deadlock"),
    ("bare", "join", "deadlock"), ("bare", "abandoned robust", "abandoned_lock"),
    ("musl", "deadlock robust", "deadlock"), ("static-stripped", "deadlock normal", "deadlock"),
    ("glibc", "idle 200", "seen"),
])
def test_core_says_what_the_live_dump_said(launch, folder, writer, libc, scene, kind):
    target = launch(locks(libc), *scene.split())
    settle(target)
    live = Dump(target.pid)
    dump = CoreDump(take_core(writer, target.pid, folder))
    assert live.kinds[0] == kind and essence(dump) == essence(live)
    assert dump.core["written_by"] == ("kernel" if writer == "kernel" else "debugger") and not dump.core["truncated"]
    assert dump.kinds[0] == ("signal" if writer == "kernel" else kind)


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_code_is_found_in_any_linkers_layout(core_at_rest, writer, linker):
    core, tids = core_at_rest(writer, build("hangs/locks.c", f"-fuse-ld={linker}"), "deadlock")
    dump = CoreDump(core)
    assert "transfer" in dump.functions(tids["teller"]) and not dump.threads[tids["teller"]]["truncated"]


def test_signal_from_outside_comes_first_and_blames_no_thread(kernel_cores, core_at_rest):
    core, tids = core_at_rest("kernel", locks("glibc"), "deadlock")
    lines = stakeout("dump", core).stdout.splitlines()
    assert lines[:4] == [f"Signal: thread {tids['locks']} (locks) took SIGXCPU (CPU time limit exceeded)",
                         f"  process {os.getpid()} sent it",
                         f"Deadlock: 2 threads of process {tids['locks']} (locks) wait for each other",
                         f"  thread {tids['teller']} waits for mutex audit_lock, held by {tids['auditor']}"]
    assert "[crashed]" not in "".join(lines) and CoreDump(core).signal["sender_pid"] == os.getpid()


@pytest.mark.parametrize("scene, name, cause, function", [
    ("store", "SIGSEGV", "address 0x10 is not mapped", "store"),
    ("call", "SIGSEGV", "it jumped to 0x0, where there is no code", "bad_call"),
    ("vdso", "SIGSEGV", "address 0x10 is not mapped", "in_vdso"),
    ("overrun", "SIGSEGV", " is not mapped", "overrun"),
    ("abort", "SIGABRT", "the process sent it itself", "give_up"),
    ("limit", "SIGXFSZ", "past the limit on a file's size", "write_too_much"),
    ("bus", "SIGBUS", "past the end of a mapped file", "past_the_end"),
])
def test_crash_leads_with_its_signal_thread_and_line(crash, scene, name, cause, function):
    core, tids = crash(crashes(), scene)
    tid = tids.get("poster", tids["crashes"])
    dump = CoreDump(core)
    assert dump.kinds == ["signal"] and dump.verdict.startswith(f"Crash: thread {tid} ") and name in dump.verdict
    assert (dump.signal["name"], dump.signal["number"], dump.signal["tid"]) == (name, signal.Signals[name], tid)
    why, where = dump.findings[0]["details"]
    assert cause in why and where.endswith(f"in {function} at crashes.c:{line_of('crashes.c', scene)}")
    assert dump.json["threads"][0]["tid"] == tid and "stand_by" in dump.functions(tids["bystander"])
    assert not any(thread["truncated"] for thread in dump.threads.values())
    assert stakeout("dump", core).stdout.split("\n\n")[2].splitlines()[0].endswith("[crashed]")


@pytest.mark.parametrize("victim", ["blocked", "busy"])
def test_thread_that_a_watchdog_has_signalled_has_not_crashed(crash, victim):
    dump = CoreDump(crash(crashes(), "watchdog", victim)[0])
    assert dump.verdict.startswith("Signal: ") and dump.findings[0]["details"] == ["another of its threads sent it"]


def test_thread_that_took_a_signal_in_an_everyday_wait_is_not_idle(crash):
    core, _ = crash(crashes(), "watchdog", "blocked")
    dump = CoreDump(core, "--no-idle")
    assert set(dump.findings[0]["tids"]) <= set(dump.threads)


@pytest.mark.parametrize("first, cause, function", [("store", "has caught a fault here", "store"),
                                                    ("abort", "sent it itself", "give_up")])
def test_signal_that_a_handler_has_raised_again_is_a_crash(crash, first, cause, function):
    dump = CoreDump(crash(crashes(), "again", first)[0])
    why, where = dump.findings[0]["details"]
    assert dump.verdict.startswith("Crash: ") and why.endswith(cause) and where.startswith(f"in {function} ")


def test_bad_call_that_a_handler_has_caught_is_walked_on(crash):
    core, tids = crash(crashes(), "handled-call")
    dump = CoreDump(core)
    functions = dump.functions(tids["crashes"])
    assert functions[functions.index("on_fault"):][:3] == ["on_fault", "<signal handler called>", "bad_call"]
    assert not dump.threads[tids["crashes"]]["truncated"]


@pytest.mark.parametrize("scene", ["overflow", "handled-overflow"])
def test_stack_overflow_is_named_and_walked_to_its_root(crash, scene):
    dump = CoreDump(crash(crashes(), scene)[0])
    functions = dump.functions(dump.signal["tid"])
    assert "overflowed" in dump.findings[0]["details"][0] and functions.count("recurse") > 1000
    assert "play_role" in functions


def test_crash_that_gdb_has_caught(folder):
    subprocess.run(["gdb", "-nx", "-batch", "--readnever", "-ex", "run", "-ex", "gcore caught", "--args", crashes(),
                    "store"], cwd=folder, check=True, capture_output=True, stdin=subprocess.DEVNULL,
                   env={**os.environ, "DEBUGINFOD_URLS": ""})
    dump = CoreDump(folder / "caught")
    assert dump.verdict.startswith("Crash: ") and dump.signal["address"] == "0x10"
    assert dump.functions(dump.signal["tid"])[:2] == ["store", "post_entry"]


def test_descriptors_are_not_called_closed_and_a_cut_write_still_waits(core_at_rest, writer):
    core, tids = core_at_rest(writer, crashes(), "pipes")
    dump = CoreDump(core)
    # On aarch64, the count has overwritten the descriptor.
    write = "write" if MACHINE == "aarch64" else "write on fd 4"
    assert [dump.wait(tids[name])["text"] for name in ("crashes", "writer")] == ["read on fd 0", write]


def child_of(parent):
    with open(f"/proc/{parent}/task/{parent}/children") as children:
        return int(children.read())


def test_holder_in_another_process_is_not_called_dead(launch, folder, writer):
    target = launch(locks(), "shared")
    settle(target)
    child = child_of(target.pid)
    dump = CoreDump(take_core(writer, child, folder))
    assert dump.wait(child)["text"].endswith(f"held by {target.pid}, which is not in this core")
    assert "abandoned_lock" not in dump.kinds and not dump.wait(child)["owner_exited"]


def test_lock_that_fork_left_held(launch, folder, writer):
    target = launch(locks(), "forked")
    settle(target)
    child = child_of(target.pid)
    live = Dump(child)
    assert "fork copied" in live.verdict and essence(CoreDump(take_core(writer, child, folder))) == essence(live)


def test_main_thread_that_has_exited(kernel_cores, launch, folder):
    target = launch(locks(), "main-exits")
    settle(target)
    live = Dump(target.pid)
    assert target.pid not in live.threads
    assert essence(CoreDump(take_core("kernel", target.pid, folder))) == essence(live)


def test_holders_in_a_pid_namespace(root, launch, folder, writer):
    """gcore writes our ids, and the locks hold the namespace's. Its first process would ignore the signal."""
    tids = settle(launch("unshare", "--pid", "--fork", "sh", "-c", '"$0" deadlock; true', locks()))
    dump = CoreDump(take_core(writer, tids["locks"], folder))
    assert dump.deadlocks == [[3, 4] if writer == "kernel" else sorted([tids["teller"], tids["auditor"]])]


def test_running_thread_is_shown_where_it_was(launch, folder, writer):
    target = launch(locks(), "spin")
    wait_until(lambda: "await_flag" in Dump(target.pid).verdict, "it spins")
    dump = CoreDump(take_core(writer, target.pid, folder))
    assert dump.threads[target.pid]["state"] == "running" and dump.functions(target.pid)[0] == "await_flag"


def test_other_formats_count_each_thread_once(crash, folder):
    core, _ = crash(crashes(), "store")
    stacks = folded("dump", core)
    assert list(stacks.values()) == [1, 1, 1] and any(stack[-2:] == ("post_entry", "store") for stack in stacks)
    stakeout("dump", core, "-o", folder / "a.stakeout", "-o", folder / "a.html", "-o", folder / "a.svg")
    assert folded("report", folder / "a.stakeout") == stacks and "post_entry" in (folder / "a.svg").read_text()
    assert as_json("report", folder / "a.stakeout")["run"]["verdict"].startswith("Crash: ")


@pytest.mark.skipif(SANITIZED, reason="ASan keeps freed memory")
def test_memory_does_not_grow_with_the_core(launch, folder):
    def peak_kb(core):
        """Python's own size would count as its child's."""
        script = 'import os, resource, sys; os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]); '
        script += 'print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)'
        output = stakeout("-S", "-c", script, STAKEOUT, "dump", core, program="/usr/bin/python3").stdout
        assert "play_scene" in output
        return int(output.splitlines()[-1])

    peaks = []
    for megabytes in (1, 200):
        target = launch(crashes(), "heap", megabytes)
        settle(target)
        core = gcore(target.pid, folder)
        subprocess.run(["zstd", "-qf", core], check=True)
        peaks.append(max(peak_kb(core), peak_kb(f"{core}.zst")))
    assert peaks[1] < peaks[0] + 10_000
