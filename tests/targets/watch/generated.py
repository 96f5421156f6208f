"""Sleeps below functions that it has never had before, and has a thread that waits for ever.
Function N calls function N + 1."""

import threading
import time

DEPTH = 200
made = 0


def wait_for_ever():
    threading.Event().wait()


threading.Thread(target=wait_for_ever, daemon=True).start()
print("ready", flush=True)
while True:
    names = {f"made_{made + DEPTH}": lambda: time.sleep(0.03)}
    exec("".join(f"def made_{n}(): made_{n + 1}()\n" for n in range(made, made + DEPTH)), names)
    names[f"made_{made}"]()
    made += DEPTH
