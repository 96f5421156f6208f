"""Programs that hang, or only seem to: `hangs.py SCENE [ARGUMENT]`. Each says "ready" just before its last wait."""

import ctypes
import faulthandler
import os
import queue
import signal
import sys
import threading
import time

accounts, audit = threading.RLock(), threading.RLock()
left, right = threading.Lock(), threading.Lock()
both_hold = threading.Barrier(2)
with_gil, without_gil = ctypes.PyDLL(None), ctypes.CDLL(None)


def ready():
    print("ready", flush=True)


def spawn(function, *arguments, name=None):
    thread = threading.Thread(target=function, args=arguments, name=name or function.__name__)
    thread.start()
    return thread


def idle():
    """Ends the main thread's work, and leaves it able to release any lock."""
    ready()
    time.sleep(600)


def transfer(timeout=-1):
    with accounts:
        both_hold.wait()
        audit.acquire(timeout=timeout)  # transfer


def check():
    with audit:
        both_hold.wait()
        with accounts:  # check
            pass


def rlocks(timeout="-1"):
    spawn(transfer, float(timeout))
    spawn(check)
    idle()


def rlocks_and_idle_worker():
    worker = spawn(queue.Queue().get)
    spawn(transfer)
    spawn(check)
    ready()
    worker.join()


def only_conditions(call, handled=None):
    signal.signal(signal.SIGQUIT, signal.SIG_IGN)  # as in a shell's background job
    if handled:
        signal.signal(getattr(signal, handled), lambda *_: sys.exit())
    spawn(queue.Queue().get)
    ready()
    {"Event.wait": threading.Event().wait, "Queue.get": queue.Queue().get}[call]()


def rlocks_with_handler(handled):
    signal.signal(getattr(signal, handled), lambda *_: sys.exit())
    spawn(check)
    ready()
    transfer()


def take(first, second):
    with first:
        both_hold.wait()
        with second:  # take
            pass


def locks(main="join"):
    threads = [spawn(take, left, right, name="a"), spawn(take, right, left, name="b")]
    if main.startswith("SIG"):
        signal.signal(getattr(signal, main), lambda *_: left.release())
    if main == "SIGCHLD":
        os.posix_spawnp("sleep", ["sleep", "600"], os.environ)
    if main == "native":
        condition, mutex = ctypes.create_string_buffer(64), ctypes.create_string_buffer(64)
        spawn(lambda: without_gil.pthread_mutex_lock(mutex) or without_gil.pthread_cond_wait(condition, mutex))
    if main == "faulthandler":
        faulthandler.register(signal.SIGUSR1)
    if main == "sleep":
        idle()
    ready()
    if main != "exit":
        threads[0].join(600 if main == "timeout" else None)


def lock_for_handler(handled, main="lock"):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(getattr(signal, handled), lambda *_: left.release())
    left.acquire()
    if main == "native":
        condition, mutex = ctypes.create_string_buffer(64), ctypes.create_string_buffer(64)
        spawn(left.acquire)
        without_gil.pthread_mutex_lock(mutex)
        ready()
        without_gil.pthread_cond_wait(condition, mutex)
    ready()
    left.acquire()  # lock_for_handler


class Account:
    def __init__(self):
        self.guard = threading.RLock()

    def close(self):
        with self.guard:
            pass


def abandoned():
    account = Account()
    spawn(account.guard.acquire).join()
    ready()
    account.close()


def locals_have_locks():
    def withdraw(amount, account):
        with account.guard:
            pass

    def record(journal):
        with journal:
            pass

    account, lock = Account(), threading.Lock()
    with account.guard, lock:
        spawn(withdraw, 5, account)
        spawn(record, lock)
        idle()


def module_lock(folder):
    with open(f"{folder}/slow.py", "w") as module:
        module.write("import __main__\n__main__.join_importer('slow')\n")
    sys.path.insert(0, folder)
    __import__("slow")


def join_importer(module):
    thread = spawn(__import__, module, name="importer")
    ready()
    thread.join()


def import_lock():
    class Finder:
        def find_spec(self, *_):
            join_importer("other")

    sys.meta_path.insert(0, Finder())
    __import__("missing")


def gil_and_mutex():
    mutex, holds_mutex = ctypes.create_string_buffer(64), threading.Event()

    def mutex_holder():
        without_gil.pthread_mutex_lock(mutex)
        holds_mutex.set()
        tick()

    spawn(mutex_holder)
    holds_mutex.wait()
    ready()
    with_gil.pthread_mutex_lock(mutex)  # gil_and_mutex


def subinterpreter():
    """The GIL that is waited for is its own, from 3.12 on."""
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    code = """if True:
        import threading, time
        def work():
            while True: pass
        threading.Thread(target=work).start()
        print("ready", flush=True)
        work()"""
    interpreters.run_string(interpreters.create(), code)


def subinterpreter_of_another_thread():
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    shares_gil = {"config": "legacy"} if sys.version_info >= (3, 13) else {"isolated": False}
    interpreter = interpreters.create(**shares_gil if sys.version_info >= (3, 9) else {})
    code = "import os, time; time.sleep(0.1); os.write(1, b'ready\\n'); sum(range(10**15))"
    waiter = spawn(tick)
    spawn(interpreters.run_string, interpreter, code, name="runner")
    waiter.join()


def tick():
    while True:
        time.sleep(0.001)


def hog():
    with_gil.usleep(30_000)


def polite():
    without_gil.usleep(30_000)


def gil_holder_sleeps():
    spawn(tick)
    ready()
    with_gil.sleep(600)  # gil_holder_sleeps


def gil_taken_in_turns():
    spawn(tick)
    ready()
    while True:
        hog()
        polite()


def forked(kind):
    import multiprocessing

    lock, held = globals()[kind], threading.Event()
    spawn(lambda: lock.acquire() and held.set() or time.sleep(600))
    held.wait()

    def child():
        ready()
        with lock:  # child
            pass

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()


def job():
    ready()
    with left:  # job
        pass


def pool(kind):
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    left.acquire()
    context = multiprocessing.get_context("fork")
    if kind == "Pool":
        context.Pool(2).apply(job)
    ProcessPoolExecutor(2, context).submit(job).result()


def shared_lock():
    import multiprocessing

    lock = multiprocessing.get_context("fork").Lock()
    lock.acquire()
    if os.fork() == 0:
        time.sleep(600)
        lock.release()
    ready()
    lock.acquire()


def full_pipe(handled=None):
    import subprocess

    if handled:
        signal.signal(getattr(signal, handled), lambda *_: sys.exit())
    child = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
    ready()
    child.wait()


def waits():
    import subprocess
    from concurrent.futures import Future

    full = queue.Queue(1)
    full.put(0)
    left.acquire()
    accounts.acquire()
    child = subprocess.Popen(["sleep", "600"])
    calls = {
        "Queue.get": queue.Queue().get,
        "Queue.put": lambda: full.put(0),
        "SimpleQueue.get": queue.SimpleQueue().get,
        "Event.wait": threading.Event().wait,
        "Barrier.wait": both_hold.wait,
        "Semaphore.acquire": threading.Semaphore(0).acquire,
        "Future.result": Future().result,
        "Thread.join": spawn(time.sleep, 600).join,
        "Popen.wait": child.wait,
        "Lock": lambda: left.acquire(),
        "RLock": lambda: accounts.acquire(),
    }
    for name, call in calls.items():
        spawn(call, name=name)
    idle()


def healthy():
    """Contends for every kind of lock, always in one order."""
    mutex, there, back = ctypes.create_string_buffer(64), queue.Queue(1), queue.Queue(1)

    shared = Account()

    def contend():
        while True:
            with shared.guard, audit, left:
                sum(range(2000))
            without_gil.pthread_mutex_lock(mutex)
            without_gil.pthread_mutex_unlock(mutex)
            spawn(Account.close, shared).join()

    def echo():
        while True:
            back.put(there.get())

    for function in (contend, contend, contend, echo):
        spawn(function)
    ready()
    while True:
        there.put(0)
        back.get()


def garbage(seed):
    """Threads wait for the main one, which goes on, while the owners of their locks are nonsense."""
    import random

    generator, held = random.Random(seed), [threading.RLock() for _ in range(8)]
    for lock in held:
        lock.acquire()
        spawn(lambda lock=lock: lock.acquire(timeout=600))
    time.sleep(0.1)
    for lock in held:
        owner = ctypes.c_uint64.from_address(id(lock) + object.__basicsize__ + 8)
        owner.value = generator.choice([1, 2**64 - 1, id(lock), generator.getrandbits(47)])
    idle()


def tasks(count, spoil=None):
    import asyncio
    import gc
    import random

    async def fetch(jobs):
        await jobs.get()  # fetch

    async def lines():
        yield await asyncio.sleep(600)

    async def stream():
        async for _ in lines():  # stream
            pass

    async def supervise(task):
        await task  # supervise

    async def main():
        jobs = asyncio.Queue()
        workers = [asyncio.create_task(fetch(jobs)) for _ in range(int(count))]
        finished = asyncio.create_task(asyncio.sleep(0), name="finished")
        streamer = asyncio.create_task(stream(), name="streamer")
        supervisor = asyncio.tasks._PyTask(supervise(streamer), name="supervisor")
        await finished
        if spoil:
            gc.disable()
            generator = random.Random(spoil)
            victims = [(id(each), type(each).__basicsize__) for task in workers for each in (task, task.get_coro())]
            for address, size in victims:
                nonsense = [0, 1, 2**64 - 1, address, id(jobs), id(streamer), generator.getrandbits(47)]
                word = ctypes.c_uint64.from_address(address + generator.randrange(0, size, 8))
                word.value = generator.choice(nonsense)
            os.write(1, b"ready\n")
            with_gil.sleep(600)
        asyncio.get_running_loop().call_soon(ready)
        await asyncio.gather(supervisor, streamer)

    asyncio.run(main())


globals()[sys.argv[1]](*sys.argv[2:])
