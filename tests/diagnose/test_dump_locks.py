"""`stakeout dump` on locks: who holds them, and the verdict."""

import pytest
from tests.support.hangs import Dump, assert_kernel_stack_has, dump_text, family, line_of, locks, settle, switches
from tests.support.harness import SLOWDOWN, build

GLIBC_MUTEXES = ["normal", "recursive", "errorcheck", "robust", "inherit", "shared"]


def assert_teller_and_auditor_deadlock(dump, tids):
    teller, auditor = tids["teller"], tids["auditor"]
    assert dump.deadlocks == [sorted([teller, auditor])]
    assert (dump.wait(teller)["kind"], dump.wait(teller)["owner_tid"]) == ("mutex", auditor)
    assert (dump.wait(auditor)["kind"], dump.wait(auditor)["owner_tid"]) == ("mutex", teller)


@pytest.mark.parametrize(
    "libc, mutex",
    [(libc, mutex) for libc in ("bare", "glibc") for mutex in GLIBC_MUTEXES]
    + [("O0", "normal"), ("static-stripped", "normal"), ("static-stripped", "robust")]
    + [("musl", "recursive"), ("musl", "robust"), ("musl-static", "errorcheck")],
)
def test_deadlock_on_each_kind_of_mutex(start, libc, mutex):
    target = start(locks(libc), "deadlock", mutex)
    tids = settle(target)
    dump = Dump(target.pid)
    assert_teller_and_auditor_deadlock(dump, tids)
    assert dump.wait(tids["teller"])["object"] == (None if libc == "static-stripped" else "audit_lock")


def test_cycle_comes_first_and_then_the_stacks(start):
    target = start(locks(), "deadlock", "clients")
    tids = settle(target)
    teller, auditor = tids["teller"], tids["auditor"]
    verdict, _, *groups = dump_text(target.pid).split("\n\n")
    members = {
        teller: [f"  thread {teller} (teller) waits for mutex audit_lock, held by {auditor}",
                 f"    in transfer at locks.c:{line_of('locks.c', 'transfer')}"],
        auditor: [f"  thread {auditor} (auditor) waits for mutex accounts_lock, held by {teller}",
                  f"    in audit at locks.c:{line_of('locks.c', 'audit')}"],
    }
    headline, *cycle, behind = verdict.splitlines()
    assert headline == f"Deadlock: 2 threads of process {target.pid} (locks) wait for each other"
    assert cycle in (members[teller] + members[auditor], members[auditor] + members[teller])
    assert behind.startswith(f"  stuck behind them: 3 threads ({tids['client']}")
    headings = [group.splitlines()[0] for group in groups]
    assert [heading.endswith("[deadlocked]") for heading in headings[:4]] == [True, True, False, False]
    assert headings[2].startswith("3 threads: ") and headings[2].endswith("(client)  [held up]")
    assert headings[3] == f"thread {target.pid} (locks)" and "rest (inlined)" in groups[3]


def test_std_mutex_is_placed_in_the_programs_own_line(start):
    target = start(build("hangs/bank.cpp"))
    settle(target)
    text = dump_text(target.pid)
    assert text.startswith("Deadlock: 2 threads") and "mutex bank::savings+0x8, held by" in text
    assert text.count(f"    in bank::transfer at bank.cpp:{line_of('bank.cpp', 'transfer')}\n") == 2
    assert f"stuck behind them: thread {target.pid} (bank)" in text


def test_no_blocked_thread_is_woken(start):
    target = start(locks(), "deadlock", "clients")
    settle(target)
    before = switches(family(target.pid))
    assert Dump(target.pid).deadlocks
    assert switches(family(target.pid)) == before


def test_deadlock_under_freeze(start):
    target = start(locks(), "deadlock")
    tids = settle(target)
    assert_teller_and_auditor_deadlock(Dump(target.pid, "--freeze"), tids)


def test_deadlock_as_an_ordinary_user(start, user):
    target = start(user.share(locks("glibc")), "deadlock", **user.options)
    tids = settle(target)
    dump = Dump(target.pid, program=user.stakeout, **user.options)
    assert_teller_and_auditor_deadlock(dump, tids)
    assert_kernel_stack_has(dump.threads[tids["teller"]], "futex")


def test_holders_in_a_pid_namespace_get_our_ids(start, root):
    target = start("unshare", "--pid", "--fork", locks(), "deadlock")
    tids = settle(target)
    assert_teller_and_auditor_deadlock(Dump(tids["locks"]), tids)


def test_holder_that_has_exited_in_a_pid_namespace_is_not_taken_for_one_of_ours(start, root):
    target = start("unshare", "--pid", "--fork", locks(), "abandoned")
    tids = settle(target)
    wait = Dump(tids["locks"]).wait(tids["client"])
    assert wait["owner_exited"] and wait["owner_tid"] is None


def test_several_processes_at_once(start):
    targets = [start(locks(), "deadlock"), start(locks(), "relock")]
    tids = [settle(target) for target in targets]
    dump = Dump(",".join(str(target.pid) for target in targets))
    assert sorted(dump.deadlocks) == sorted([sorted([tids[0]["teller"], tids[0]["auditor"]]), [targets[1].pid]])


@pytest.mark.parametrize("libc", ["bare", "glibc"])
def test_cycle_that_a_timed_lock_will_break_is_no_deadlock(start, libc):
    target = start(locks(libc), "deadlock", "timed")
    tids = settle(target)
    dump = Dump(target.pid)
    assert dump.deadlocks == [] and dump.kinds == ["timed_cycle"] and "timeout" in dump.verdict
    wait = dump.wait(tids["auditor"])
    assert wait["timed"] and wait["owner_tid"] == tids["teller"]


@pytest.mark.parametrize("libc", ["bare", "static-stripped"])
def test_deadlock_through_a_write_held_rwlock(start, libc):
    target = start(locks(libc), "rwlock")
    tids = settle(target)
    dump = Dump(target.pid)
    assert dump.deadlocks == [sorted([target.pid, tids["reader"]])]
    for name in ("reader", "writer"):
        assert (dump.wait(tids[name])["kind"], dump.wait(tids[name])["owner_tid"]) == ("rwlock", target.pid)


def test_readers_of_an_rwlock_are_counted_and_not_named(start):
    target = start(locks(), "readers")
    writer = settle(target)["writer"]
    wait = Dump(target.pid).wait(writer)
    assert (wait["text"], wait["owner_tid"]) == ("rwlock table_lock, held by 2 readers", None)


@pytest.mark.parametrize("libc", ["bare", "glibc", "static-stripped", "musl", "musl-static"])
def test_deadlock_through_a_join(start, libc):
    target = start(locks(libc), "join", "errorcheck")
    client = settle(target)["client"]
    dump = Dump(target.pid)
    assert dump.deadlocks == [sorted([target.pid, client])]
    assert (dump.wait(target.pid)["kind"], dump.wait(target.pid)["owner_tid"]) == ("join", client)


def test_deadlock_on_a_mutex_in_shared_memory(start):
    target = start(locks(), "shared")
    settle(target)
    (child,) = set(family(target.pid)) - {target.pid}
    dump = Dump(child)
    assert dump.deadlocks == [sorted([target.pid, child])] and dump.wait(child)["owner_pid"] == target.pid


def test_queue_says_what_its_holder_is_doing(start):
    target = start(locks(), "queue")
    settle(target)
    assert dump_text(target.pid).splitlines()[:2] == [
        f"Queue: 3 threads wait behind thread {target.pid} (locks), which waits in a sleep of 3600s",
        f"  the holder is in queue at locks.c:{line_of('locks.c', 'holder')}",
    ]


def test_waiter_that_takes_its_mutex_again_after_a_signal(start):
    target = start(locks(), "retake")
    worker = settle(target)["worker"]
    assert Dump(target.pid).wait(worker)["text"] == f"mutex audit_lock, held by {target.pid}"


@pytest.mark.parametrize(
    "scene, proven, words",
    [
        ("abandoned", True, "has exited while holding mutex accounts_lock"),
        ("main-exits", True, "has exited while holding mutex accounts_lock"),
        ("forked", True, "fork copied mutex accounts_lock"),
        ("forked-by-holder", False, "fork copied mutex accounts_lock"),
    ],
)
def test_lock_whose_holder_is_gone(start, scene, proven, words):
    target = start(locks(), scene)
    settle(target)
    dump = Dump(target.pid, "--children")
    assert dump.deadlocks == [] and dump.kinds == ["abandoned_lock"]
    assert words in dump.verdict and dump.findings[0]["proven"] == proven


def test_refused_mutex_is_given_to_the_thread_that_closes_its_cycle_alone(start):
    target = start(locks(), "refused-twice", "inherit")
    tids = settle(target)
    dump = Dump(target.pid)
    assert_teller_and_auditor_deadlock(dump, tids)
    assert dump.wait(tids["latecomer"])["text"] == "a priority-inheriting mutex that the kernel refused"


def test_priority_inheriting_mutex_that_cannot_be_found_is_still_a_hang(start):
    target = start(locks("musl"), "deadlock", "inherit")
    settle(target)
    dump = Dump(target.pid)
    assert dump.findings[0]["proven"] and "refused a priority-inheriting mutex" in dump.verdict


@pytest.mark.parametrize("libc", ["bare", "glibc", "musl-static"])
def test_waits_without_a_holder_name_none(start, libc):
    target = start(locks(libc), "holderless")
    tids = settle(target)
    dump = Dump(target.pid)
    assert dump.kinds == ["seen"]
    for kind in ("barrier", "condition", "semaphore", "futex", "libc_lock"):
        assert (dump.wait(tids[kind])["kind"], dump.wait(tids[kind])["owner_tid"]) == (kind, None)


def test_each_waiter_of_a_condition_variable_is_known_as_one(start):
    target = start(locks(), "idle", 5)
    settle(target)
    waits = [thread["wait"] for tid, thread in Dump(target.pid).threads.items() if tid != target.pid]
    assert [wait["text"] for wait in waits] == ["condition variable work_ready"] * 4


def test_musls_default_mutex_records_no_holder_and_the_verdict_admits_it(start):
    target = start(locks("musl"), "deadlock")
    teller = settle(target)["teller"]
    dump = Dump(target.pid)
    assert (dump.wait(teller)["text"], dump.wait(teller)["owner_tid"]) == ("mutex audit_lock", None)
    assert dump.kinds == ["seen"] and "would go unnoticed" in dump.findings[0]["details"][-1]


def test_without_proof_it_says_what_was_seen(start):
    target = start(locks(), "semaphore")
    settle(target)
    assert Dump(target.pid).verdict == "No cycle found; 3 threads wait on one semaphore, 1 thread waits in pause"


@pytest.mark.parametrize("dumps", [100 // SLOWDOWN, pytest.param(500, marks=pytest.mark.soak)])
def test_no_false_alarm_under_heavy_contention(start, dumps):
    target = start(locks(), "contended")
    met_a_holder = False
    for number in range(dumps):
        dump = Dump(target.pid, *(["--freeze"] if number % 5 == 4 else []))
        assert not {"deadlock", "abandoned_lock", "timed_cycle", "possible_cycle"} & set(dump.kinds), dump.findings
        assert all(thread["wait"]["owner_tid"] != tid for tid, thread in dump.threads.items())
        met_a_holder |= "queue" in dump.kinds
    assert met_a_holder
