"""Calls of the canary that are disturbed, and what SIGKILL to the sampler process itself does to its streams."""

import os
import random
import signal
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from .kit import STAKEOUT, Row, at_most, build, compare, figures, need, run, started
from .kit.sampler import Run

KILLS, EU_STACK_RUNS = 100, 20
# Each is in a blocking transfer nearly all the time, so these give the worst case.
STREAMS = ["write_pipe", "writev_unix", "recv_waitall_tcp"]


def totals(verdict: str) -> dict[str, float]:
    return figures(verdict.splitlines()[-1])


def disturbed_calls(by_us: bool) -> float:
    with started(build("canary.c"), 0, stderr=subprocess.DEVNULL) as canary:
        if by_us:
            run(STAKEOUT, "-p", canary.pid, "-r", 1000, "-d", 1)
        else:
            for _ in range(EU_STACK_RUNS):
                run("eu-stack", "-q", "-p", canary.pid, check=False)
        return sum(totals(canary.finish()).values())


def totals_after_kill(rate_hz: int, moments: random.Random) -> dict[str, float]:
    with started(build("canary.c"), 0, *STREAMS) as canary, Run("-p", canary.pid, "-r", rate_hz) as sampling:
        sampling.wait_for_ticks(3)
        sampler = sampling.sampler_pid
        time.sleep(moments.uniform(0.01, 0.03))
        os.kill(sampler, signal.SIGKILL)
        sampling.finish(status=None)
        time.sleep(0.01)
        return totals(canary.finish())


def rows() -> Iterator[Row]:
    need("eu-stack")
    yield compare("calls disturbed in 1 s at 1,000 Hz", f"{EU_STACK_RUNS} runs of eu-stack", at_most(0), unit="calls",
                  ours=partial(disturbed_calls, True), peer=partial(disturbed_calls, False), rounds=3)
    moments = random.Random(1)
    for rate_hz in (100, 1000):
        outcomes = [totals_after_kill(rate_hz, moments) for _ in range(KILLS)]
        for kind, effect in (("corrupt", "a stream is corrupt"), ("disturbed", "a call ends early")):
            count = sum(outcome[kind] > 0 for outcome in outcomes)
            yield Row(f"sampler killed at {rate_hz:,} Hz: {effect}", "all kills", None, [count], [KILLS], "kills")
