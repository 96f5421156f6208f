"""What the sampler can repair on this processor."""

import pytest
from tests.support.harness import MACHINE

# On aarch64, only the calls of a followed thread can be repaired. The stop that begins following may cut one.
REPAIRS_ANY_STOP = MACHINE != "aarch64"
UNREPAIRED_CUTS = 0 if REPAIRS_ANY_STOP else 1
needs_repairs = pytest.mark.skipif(not REPAIRS_ANY_STOP, reason="a first cut cannot be repaired on this processor")
