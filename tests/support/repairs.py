"""What the sampler can repair on this processor."""

import pytest
from tests.support.harness import MACHINE
from tests.support.sampling import refusing

# On aarch64, only the calls of a followed thread can be repaired. The stop that begins following may cut one.
REPAIRS_ANY_STOP = MACHINE != "aarch64"
UNREPAIRED_CUTS = 0 if REPAIRS_ANY_STOP else 1
needs_repairs = pytest.mark.skipif(not REPAIRS_ANY_STOP, reason="a first cut cannot be repaired on this processor")


def stopping(program, *arguments):
    """The command, so that stakeout stops running threads. Without repairs it would use perf events instead."""
    return [program, *arguments] if REPAIRS_ANY_STOP else [*refusing("perf_event_open", program), *arguments]
