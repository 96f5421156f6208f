"""Reading call chains out of a profile."""

from collections import Counter

from tests.support.harness import SLOWDOWN, STAKEOUT, folded, growing_durations, wait_until
from tests.support.repairs import stopping
from tests.support.sampling import samples_in

TRUNCATED = "[truncated]"
UNSAMPLED = ("[unsampled]",)


def has_every_thread(stacks):
    return stacks and UNSAMPLED not in stacks


def meeting(function, more_than=0):
    """For a target with threads that run too briefly for any sample, as Go's monitor does."""
    return lambda stacks: samples_in(stacks, function) > more_than


def sample(target, *options, first_ms=150 * SLOWDOWN, rate=200, until=has_every_thread, prefix=(), **run_options):
    """Every stack that was seen, in as many runs as `until` needs."""
    stacks = Counter()
    for duration in growing_durations(first_ms, "the stacks that the test needs are met"):
        del stacks[UNSAMPLED]
        stacks += folded(*prefix, "-p", target.pid, "-d", duration, "-r", rate, *options, **run_options)
        if until(stacks):
            return stacks


def sample_by_stops(target, *options):
    """For stacks that a perf event does not copy."""
    program, *prefix = stopping(STAKEOUT)
    return sample(target, *options, prefix=prefix, program=program)


def await_recorded(recording, until):
    """Until the stacks in a recording that is being written are what the test needs. A target that is killed sooner
    takes its maps along, and the samples that still wait for their walk get no frames."""
    wait_until(lambda: recording.exists() and until(folded("report", recording)),
               "the stacks that the test needs are recorded", timeout=60, pause=0.1 * SLOWDOWN)


def between(stack, first, last):
    """The frames from `first` to `last`; all of the stack if it lacks either, to show in a failure."""
    return stack[stack.index(first):stack.index(last) + 1] if first in stack and last in stack else stack


def chains(stacks, first, last):
    """The distinct chains by which `last` was reached. Fails if any of them was cut short."""
    through = [stack for stack in stacks if last in stack]
    assert [stack for stack in through if stack[0] == TRUNCATED] == []
    return {between(stack, first, last) for stack in through}


def whole_share(stacks):
    return sum(count for stack, count in stacks.items() if stack[0] != TRUNCATED) / sum(stacks.values())
