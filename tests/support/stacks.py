"""Reading call chains out of a profile."""

from tests.support.harness import SLOWDOWN, folded

TRUNCATED = "[truncated]"


def sample(target, *options, duration=f"{150 * SLOWDOWN}ms", rate=200, **run_options):
    return folded("-p", target.pid, "-d", duration, "-r", rate, *options, **run_options)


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
