"""Programs with known stacks, for every version from 3.8 on: scenes.py SCENE [ARGUMENT...]"""

import ctypes
import faulthandler
import gc
import json
import mmap
import os
import select
import sys
import threading
import time

NEVER = threading.Lock()
NEVER.acquire()


def ready(*words):
    print("ready", *words, flush=True)


def start(name, function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def wait():
    NEVER.acquire()  # waits


def spin(seconds):
    """Gives the CPU time that it took."""
    begin = time.thread_time()
    while time.thread_time() - begin < seconds:
        for _ in range(2000):  # spins
            pass
    return time.thread_time() - begin


def descend(depth, function, *arguments):
    return descend(depth - 1, function, *arguments) if depth else function(*arguments)


def called_back(function):
    """Through two libraries and back."""
    def compare(first, second):
        function()
        return 0

    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), ctypes.c_size_t(2), ctypes.c_size_t(4), callback)


def inner_generator():
    yield wait()


def outer_generator():
    yield from inner_generator()


def catching_generator():
    try:
        yield
    except KeyError:
        wait()


def delegating_generator():
    yield from catching_generator()


def throw():
    generator = delegating_generator()
    next(generator)
    generator.throw(KeyError())


async def inner_coroutine():
    wait()


async def outer_coroutine():
    await inner_coroutine()


class Größe:
    def __init__(self):
        self.数える()

    def 数える(self):
        𠮷()


def 𠮷():
    sorted(
        [1],
        key=lambda _: wait(),
    )


def far_lines():
    """Steps in lines and in bytecode that no single entry of a table holds, forwards and back."""
    names = {"wait": wait}
    source = "def far(x):\n" + "\n" * 700 + f"    x = [{'x, ' * 400}]\n    print(\n" + "\n" * 300 + "x, wait())"
    exec(compile(source, "far.py", "exec"), names)
    names["far"](1)


def blocked():
    """At each line of input, faulthandler prints the stacks."""
    threads = [
        start("generators", lambda: next(outer_generator())),
        start("throw", throw),
        start("coroutines", lambda: outer_coroutine().send(None)),
        start("wörter-𠮷", Größe),
        start("callback", called_back, wait),
        start("far lines", far_lines),
        start("a name that is longer than the kernel's", descend, 80, time.sleep, 1000),
    ]
    ready(json.dumps({thread.ident: thread.native_id for thread in threads}))
    while sys.stdin.readline():
        # The free-threaded 3.13 prints no other thread's stack.
        print(json.dumps({ident: [(at.f_code.co_filename, at.f_lineno, at.f_code.co_name) for at in chain(frame)]
                          for ident, frame in sys._current_frames().items()}), flush=True)
        faulthandler.dump_traceback(sys.stdout)
        print("end", flush=True)


def chain(frame):
    while frame:
        yield frame
        frame = frame.f_back


def deep(depth):
    sys.setrecursionlimit(int(depth) + 100)
    threading.stack_size(256 << 20)
    start("deep", descend, int(depth), wait)
    ready()
    sys.stdin.read()


class Job:
    def parse(self):
        return spin(0.0181)

    def plan(self):
        yield spin(0.0013)

    def store(self):
        times = []
        called_back(lambda: times.append(spin(0.0007)))
        return sum(times)


def timed():
    """Prints its own shares of CPU time once its input ends."""
    reader, job, times = start("reader", sys.stdin.read), Job(), dict(parse=0, plan=0, store=0)
    ready()
    while reader.is_alive():
        times["parse"] += job.parse()
        times["plan"] += sum(job.plan())
        times["store"] += job.store()
    print(*(f"{name}={100 * seconds / sum(times.values())}" for name, seconds in times.items()))


def leaf(item):
    return item


def numbers():
    yield from map(leaf, range(3))


class Point:
    def __init__(self):
        self.x = sum(numbers())


def churn():
    """Enters and leaves frames of each kind as fast as it can."""
    ready()
    while True:
        Point()


def recompile():
    """Each function is freed before the next gets its addresses. It calls the one that bears its own number."""
    helpers = {}
    for number in range(7):
        exec(f"def helper_{number}(): spin(0.0007)", globals(), helpers)
    ready()
    while True:
        for number in range(7):
            names = {"helper": helpers[f"helper_{number}"]}
            exec(compile(f"def made_{number}(): helper()", "made.py", "exec"), names)
            names.pop(f"made_{number}")()


def reevaluate():
    """Up to 3.9, the two have the same addresses, name, path and lines. Only their bytecode differs."""
    codes = [compile(source, path, "eval") for path in "abc" for source in ("spin(0.002)", "descend(0, spin, 0.006)")]
    pairs = [(code, bytearray(code.co_code)) for code in codes]
    ready()
    while True:
        for code, bytecode in pairs:
            eval(code.replace(co_code=bytes(bytecode)))


def many_threads(count):
    threading.stack_size(256 << 10)
    go = threading.Event()
    threads = [start(f"kept {number}", go.wait if number % 2 else wait) for number in range(int(count))]
    go.set()
    # join() returns before the kernel's thread has gone.
    while any(os.path.exists(f"/proc/self/task/{thread.native_id}") for thread in threads[1::2]):
        time.sleep(0.001)
    ready()
    sys.stdin.read()


def short_threads():
    ready()
    while True:
        for thread in [start("short", spin, 0.01) for _ in range(3)]:
            thread.join()


def foreign_threads():
    """Each call from a thread of C's gets a new thread state."""
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: spin(0.002) > 1)
    ready()
    libc.pthread_create(ctypes.byref(thread), None, ctypes.CDLL(sys.argv[2]).call_for_ever, callback)
    wait()


def subinterpreter():
    def enter():
        module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
        code = "import os, time\ndef inside():\n    os.write(1, b'ready\\n')\n    time.sleep(1000)\ninside()"
        module.run_string(module.create(), code)

    start("guest", enter)
    wait()


def forked():
    def in_child():
        start("helper", wait)
        ready(os.getpid())
        wait()

    def fork():
        return os.wait() if os.fork() else in_child()

    start("forker", fork)
    wait()


def execute():
    ready()
    sys.stdin.readline()
    os.execv(sys.argv[2], sys.argv[2:])


def busy(depth="0"):
    ready()
    descend(int(depth), spin, 1000)


def stall(seconds, depth):
    """Under that many distinct functions, adds up the gaps in the clock."""
    def watch_clock():
        last = time.perf_counter()
        end, lost = last + float(seconds), 0
        while last < end:
            now = time.perf_counter()
            lost += now - last if now - last > 5e-6 else 0
            last = now
        print(f"lost_us={lost * 1e6}")

    names = {"level_0": watch_clock}
    for level in range(1, int(depth) - 2):
        exec(f"def level_{level}(): level_{level - 1}()", names)
    ready()
    names[f"level_{level}"]()


def often_woken():
    ready()
    while True:
        time.sleep(0.00002)


def addresses():
    """Lists the words of a blocked thread's state, frames and code, which nothing touches afterwards. Then an
    untouched page, and the state."""
    def tell():
        ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
        frames = list(chain(sys._getframe()))
        places = [ctypes.pythonapi.PyThreadState_Get(), *(id(frame.f_code) for frame in frames)]
        # From 3.11 on, the frame object points to the frame, after its header and f_back.
        places += [ctypes.c_void_p.from_address(id(frame) + object.__basicsize__ + 8).value
                   if sys.version_info >= (3, 11) else id(frame) for frame in frames]
        words = [place + 8 * index for place in places for index in range(18)]
        name = id(frames[0].f_code.co_filename)
        words += [name + object.__basicsize__ + 8 * index for index in range(-1, 3)]
        ready(json.dumps([words, ctypes.addressof(ctypes.c_char.from_buffer(untouched)), places[0]]))
        NEVER.acquire()

    gc.disable()
    untouched = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
    start("victim", lambda: sorted([1], key=lambda _: descend(2, tell)))
    wait()


def writes():
    """Says at the end of its input how many of its writes came back short."""
    def drain():
        while os.read(source, 1 << 16):
            pass
        os._exit(0)

    def report():
        sys.stdin.read()
        print(f"short={short}", flush=True)
        os._exit(0)

    source, sink = os.pipe()
    if os.fork() == 0:
        os.close(sink)
        drain()
    block, short = bytes(1 << 20), 0
    start("reporter", report)
    ready()
    while True:
        short += os.write(sink, block) < len(block)


def serves():
    """Like a busy event loop, it makes calls all the time, and never waits where a stop is known to be harmless."""
    with select.epoll() as events:
        ready()
        while True:
            events.poll(0.001)
            spin(0.01)


if __name__ == "__main__":
    scene = globals()[sys.argv[1]]
    scene(*sys.argv[2:2 + scene.__code__.co_argcount])
