"""Why a Python program hangs: the GIL, its locks, and the tasks of asyncio."""

import signal

import pytest
from tests.support.built_profile import one_thread
from tests.support.hangs import Dump, dump_text, family, settle, switches
from tests.support.harness import TARGETS, as_json, growing_durations, rows_by_name, stakeout, wait_until
from tests.support.python import PYTHON, is_free_threaded, line_of, minor, shown

SOURCE = TARGETS / "python" / "hangs.py"


@pytest.fixture
def scene(start):
    return lambda *words: start(PYTHON, "-B", "-W", "ignore", SOURCE, *words)


@pytest.fixture
def hung(scene):
    def start_and_settle(*words):
        target = scene(*words)
        settle(target)
        return target

    return start_and_settle


@pytest.fixture
def gil():
    if is_free_threaded():
        pytest.skip("needs a GIL")


@pytest.fixture
def asyncio_tasks():
    if minor() < 11:
        pytest.skip("tasks are listed from Python 3.11 on")


def tids(dump):
    return {thread["name"]: tid for tid, thread in dump.threads.items()}


def place(mark):
    return f"hangs.py:{line_of(mark, SOURCE)}"


def details(dump):
    return "\n".join(dump.findings[0]["details"])


def is_proven(dump):
    return any(finding["proven"] for finding in dump.findings)


def dump_when(target, condition, what):
    return wait_until(lambda: condition(dump := Dump(target.pid)) and dump, what)


def test_rlocks_in_opposite_order_are_a_deadlock_and_nobody_is_woken(hung):
    target = hung("rlocks")
    before = switches(family(target.pid))
    dump = Dump(target.pid)
    transfer, check = tids(dump)["transfer"], tids(dump)["check"]
    assert dump.deadlocks == [sorted([transfer, check])]
    assert dump.wait(transfer)["text"] == f"RLock audit, held by {check}"
    assert dump.wait(check)["text"] == f"RLock accounts, held by {transfer}"
    assert place("transfer") in details(dump) and place("check") in details(dump)
    assert switches(family(target.pid)) == before
    assert stakeout("-p", target.pid, "-d", "100ms").stdout.startswith("Deadlock: 2 threads")


def test_a_timeout_can_break_a_cycle(hung):
    dump = Dump(hung("rlocks", 600).pid)
    assert dump.kinds == ["timed_cycle"] and not is_proven(dump)


def test_an_alarm_can_break_a_cycle_through_the_main_thread(hung):
    dump = Dump(hung("rlocks_with_handler", "SIGALRM").pid)
    assert dump.kinds == ["possible_cycle"] and not is_proven(dump)
    assert "signal 14" in details(dump)


def test_a_signal_that_nobody_sends_breaks_no_cycle(hung):
    target = hung("rlocks_with_handler", "SIGTERM")
    assert Dump(target.pid).deadlocks == [target.tids]


def test_a_cycle_is_reported_once_though_all_other_threads_wait_too(hung):
    dump = Dump(hung("rlocks_and_idle_worker").pid)
    assert dump.deadlocks == [sorted([tids(dump)["transfer"], tids(dump)["check"]])]


@pytest.mark.parametrize("words", ["Event.wait", "Queue.get SIGTERM", "Queue.get SIGINT", "Queue.get SIGABRT"])
def test_a_program_that_may_be_waiting_for_a_signal_is_no_deadlock(hung, words):
    dump = Dump(hung("only_conditions", *words.split()).pid)
    assert dump.kinds == ["seen"] and "only a signal can" in details(dump)


def test_queues_that_nothing_can_fill_are_a_deadlock(hung):
    target = hung("only_conditions", "Queue.get")
    assert Dump(target.pid).deadlocks == [target.tids]


@pytest.mark.parametrize("main", ["join", "exit", "native", "faulthandler"])
def test_plain_locks_are_a_deadlock_where_no_thread_is_left(hung, main):
    target = hung("locks", main)
    dump = Dump(target.pid)
    assert dump.deadlocks == [target.tids] and dump.verdict.endswith("is left to release a lock")
    assert [dump.wait(tids(dump)[name])["text"] for name in "ab"] == ["Lock right", "Lock left"]
    assert dump.wait(target.pid)["kind"] == "join"
    assert dump.wait(target.pid)["owner_tid"] in set(target.tids) - {target.pid}
    assert place("take") in details(dump)


def test_plain_locks_are_no_proof_where_a_handler_could_release_one(hung):
    dump = Dump(hung("locks", "SIGTERM").pid)
    assert dump.kinds == ["possible_cycle"] and not is_proven(dump)
    assert place("take") in details(dump) and "handler of signal 15" in details(dump)


@pytest.mark.parametrize("handled", [signal.SIGINT, signal.SIGUSR1, signal.SIGRTMAX])
def test_a_program_that_idles_on_a_lock_for_its_handler_is_no_deadlock(hung, handled):
    dump = Dump(hung("lock_for_handler", handled.name).pid)
    assert dump.kinds == ["possible_cycle"] and not is_proven(dump)
    assert place("lock_for_handler") in details(dump) and f"handler of signal {handled.value} " in details(dump)


def test_a_handler_that_the_main_thread_cannot_run_prevents_no_proof(hung):
    target = hung("lock_for_handler", "SIGTERM", "native")
    assert Dump(target.pid).deadlocks == [target.tids]


@pytest.mark.parametrize("main", ["sleep", "timeout", "SIGALRM", "SIGCHLD"])
def test_plain_locks_prove_nothing_while_anything_could_release_one(hung, main):
    dump = Dump(hung("locks", main).pid)
    assert dump.kinds == ["seen"]
    assert place("take") in details(dump)


def test_rlock_of_a_thread_that_has_exited(hung):
    dump = Dump(hung("abandoned").pid)
    assert dump.verdict.startswith("Abandoned lock: a thread has exited while holding RLock Account.guard at 0x")
    assert is_proven(dump)


def test_a_lock_is_named_through_local_variables(hung):
    dump = Dump(hung("locals_have_locks").pid)
    assert [dump.wait(tids(dump)[name])["object"] for name in ("withdraw", "record")] == ["Account.guard", "journal"]


@pytest.mark.parametrize("lock", ["the import lock of module slow", "the import lock"])
def test_an_import_joins_a_thread_that_imports(hung, tmp_path, lock):
    target = hung("module_lock", tmp_path) if "module" in lock else hung("import_lock")
    dump = Dump(target.pid)
    importer = tids(dump)["importer"]
    assert dump.deadlocks == [target.tids]
    assert dump.wait(importer)["text"] == f"{lock}, held by {target.pid}"
    assert dump.wait(target.pid)["text"] == f"the end of thread {importer}, in Thread.join"


@pytest.mark.parametrize("options", [[], ["--children"]])
@pytest.mark.parametrize("lock, words", [("left", "was forked"), ("audit", "fork copied RLock audit")])
def test_a_child_has_inherited_a_held_lock(hung, lock, words, options):
    target = hung("forked", lock)
    dump = Dump(target.pid, *options)
    (child,) = set(family(target.pid)) - set(target.tids)
    assert is_proven(dump) and dump.findings[0]["tids"] == [child]
    assert words in dump.verdict + details(dump) and place("child") in details(dump)
    assert dump.wait(target.pid)["python_call"] == "Process.join"


@pytest.mark.parametrize("kind", ["Pool", "ProcessPoolExecutor"])
def test_a_pools_worker_has_inherited_a_held_lock(hung, kind):
    dump = Dump(hung("pool", kind).pid)
    assert dump.kinds == ["deadlock"] and "was forked" in details(dump) and place("job") in details(dump)


def test_another_process_can_release_a_shared_lock(hung):
    target = hung("shared_lock")
    dump = Dump(target.pid)
    assert dump.kinds == ["seen"] and "Lock or Semaphore of multiprocessing" in dump.verdict


@pytest.mark.parametrize("handled, kind", [("SIGTERM", "deadlock"), ("SIGALRM", "possible_cycle")])
def test_waiting_for_a_child_whose_pipe_is_full(hung, handled, kind):
    dump = Dump(hung("full_pipe", handled).pid)
    assert dump.kinds == [kind] and "the pipe is full, and Popen.wait does not read it" in details(dump)


def test_each_wait_has_pythons_words_and_its_state(hung):
    target = hung("waits")
    conditions = "Queue.get Queue.put SimpleQueue.get Event.wait Barrier.wait Semaphore.acquire Future.result"
    calls = {**dict.fromkeys(conditions.split(), "condition"), "Thread.join": "child", "Popen.wait": "child"}
    dump = Dump(target.pid)
    assert {name: dump.wait(tids(dump)[name])["python_call"] for name in calls} == {name: name for name in calls}
    assert "  waits in Queue.get\n" in dump_text(target.pid, "--all-stacks") and not is_proven(dump)
    for state in ("condition", "child", "lock"):
        report = as_json("-p", target.pid, "-d", "100ms", "--view", "threads", "--state", state)
        expected = {name for name in calls if calls[name] == state} or {"Lock", "RLock"}
        assert set(rows_by_name(report)) == expected


def test_the_gil_against_a_native_mutex(scene, gil):
    target = scene("gil_and_mutex")
    dump = dump_when(target, is_proven, "the deadlock is proved")
    holder = tids(dump)["mutex_holder"]
    assert dump.deadlocks == [target.tids] and place("gil_and_mutex") in details(dump)
    assert dump.wait(holder)["kind"] == "gil" and dump.wait(holder)["text"] == f"the GIL, held by {target.pid}"


def test_dump_names_the_gils_holder_and_what_it_does(scene, gil):
    target = scene("gil_holder_sleeps")
    dump = dump_when(target, lambda dump: "600s" in dump.verdict and dump.kinds[0] == "queue", "the GIL is awaited")
    assert dump.wait(tids(dump)["tick"])["owner_tid"] == target.pid
    assert place("gil_holder_sleeps") in details(dump) and not is_proven(dump)


def test_a_subinterpreter_has_its_own_gil(scene, gil):
    if minor() < 12:
        pytest.skip("needs Python 3.12")
    target = scene("subinterpreter")
    dump = dump_when(target, lambda dump: dump.kinds[0] == "queue", "its holder is named")
    holder, waiter = dump.findings[0]["tids"]
    assert dump.wait(waiter)["text"] == f"the GIL, held by {holder}"


def test_the_creator_of_a_subinterpreter_is_not_taken_for_the_thread_that_runs_it(scene, gil):
    target = scene("subinterpreter_of_another_thread")
    dump = dump_when(target, lambda dump: {"tick", "runner"} <= tids(dump).keys() and
                     dump.wait(tids(dump)["tick"])["kind"] == "gil", "the GIL is awaited")
    assert dump.wait(tids(dump)["tick"])["owner_tid"] in (None, tids(dump)["runner"])
    holders = set(rows_by_name(as_json("-p", target.pid, "-d", "200ms", "--view", "gil")))
    inner = "<module> (<script>)" if minor() >= 14 else "<module> (<string>)"
    assert holders <= {inner}
    if minor() >= 11:
        assert inner in [frame["function"] for frame in dump.threads[tids(dump)["runner"]]["frames"]]


def test_a_profile_charges_the_gils_holder_and_not_one_that_gave_it_up(scene, gil, tmp_path):
    target, recording = scene("gil_taken_in_turns"), tmp_path / "gil.stakeout"
    for seconds in growing_durations(500, "a thread has waited for the GIL"):
        stakeout("-p", target.pid, "-d", f"{seconds}s", "-o", recording)
        report = as_json("report", recording, "--view", "gil", "--view", "summary")
        waited = {}
        for row in report["views"][0]["rows"]:
            waited[row["name"]] = waited.get(row["name"], 0) + row["waited_s"]
        total = rows_by_name(report, 1)["gil"]["time_s"]
        if sum(waited.values()) > 0.15:
            break
    assert waited[shown("hog", SOURCE.name)] > 0.8 * sum(waited.values())
    assert 0.6 * total < sum(waited.values()) <= total + 0.001
    assert "--view gil" in stakeout("report", recording).stdout


def test_a_holder_that_few_ticks_met_is_charged_by_its_weight(tmp_path):
    profile = one_thread()
    for name, seconds, tick in [("parse", 0.6, 0.1), ("render", 0.2, 0.7), ("alone", 1, 1.5)]:
        profile.sample(seconds, [name], ticks=(tick, 0.01), holds_gil=True)
    profile.thread(2, "compressor").sample(2, ["deflate"])
    for tid in (3, 4):
        profile.thread(tid, "waiter").sample(1, ["handle"], "gil")
    recording = profile.save(tmp_path / "built.stakeout")
    rows = rows_by_name(as_json("report", recording, "--view", "gil"))
    waited = {name: row["waited_s"] for name, row in rows.items()}
    assert waited == pytest.approx({"parse": 1.2, "render": 0.4, "alone": 0})
    assert "Left out: 0.400s" in stakeout("report", recording, "--view", "gil").stdout
    assert as_json("report", recording, "--view", "gil", "--focus", "parse")["views"][0]["rows"] == [rows["parse"]]


@pytest.mark.parametrize("state, held_s", [("runnable", 1), ("running", 2), ("sleep", 2)])
def test_waits_for_a_cpu_do_not_make_a_gil_held_for_longer_than_the_run(tmp_path, state, held_s):
    profile = one_thread()
    profile.sample(1, ["parse"], state, holds_gil=True)
    profile.thread(2, "other").sample(1, ["parse"], state, holds_gil=True)
    rows = rows_by_name(as_json("report", profile.save(tmp_path / "built.stakeout"), "--view", "gil"))
    assert rows["parse"]["held_s"] == pytest.approx(held_s)


def test_a_contended_program_is_never_proved_to_hang(scene):
    target = scene("healthy")
    for _ in range(25):
        dump = Dump(target.pid)
        assert not is_proven(dump) and "abandoned_lock" not in dump.kinds, dump.findings


def test_nonsense_in_a_lock_names_no_holder(hung):
    dump = Dump(hung("garbage", 1).pid)
    assert not is_proven(dump) and not any(thread["wait"]["owner_tid"] for thread in dump.threads.values())


def test_tasks_are_grouped_with_what_they_await(hung, asyncio_tasks):
    target = hung("tasks", 20_000)
    dump = Dump(target.pid).json
    workers, *others = dump["tasks"]
    others = {group["examples"][0]["name"]: group for group in others}

    def frames(group):
        return [frame["function"].rpartition(">.")[2] for frame in group["frames"]]

    assert not dump["tasks_incomplete"] and set(others) == {"Task-1", "streamer", "supervisor"}
    assert (workers["count"], workers["awaits"]) == (20_000, "Future")
    assert frames(workers) == ["Queue.get (queues.py)", "fetch (hangs.py)"]
    assert workers["frames"][1]["line"] == line_of("fetch", SOURCE)
    assert frames(others["streamer"]) == ["sleep (tasks.py)", "lines (hangs.py)", "stream (hangs.py)"]
    assert others["supervisor"]["examples"][0]["awaited_task"] == "streamer"
    assert others["Task-1"]["awaits"] == "gather"
    text = dump_text(target.pid)
    assert "asyncio: 20,003 suspended tasks" in text and "task supervisor\n  awaits task streamer\n" in text
    focused, = Dump(target.pid, "--focus", "fetch", "--own-code").json["tasks"]
    assert frames(focused) == ["fetch (hangs.py)"]


def test_nonsense_in_tasks_spoils_only_those(hung, asyncio_tasks):
    dump = Dump(hung("tasks", 2000, "seed").pid)
    assert not is_proven(dump) and 0 < sum(group["count"] for group in dump.json["tasks"]) <= 2002
