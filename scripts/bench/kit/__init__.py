"""What every topic builds on."""

from tests.support.harness import BUILD, ROOT, STAKEOUT, Target, build, cached, figures

from .comparison import Goal, Row, at_least, at_most, compare, interleave, times_as_fast
from .programs import Unavailable, Usage, need, peak_memory_mb, run, scratch, started, tool

__all__ = [
    "BUILD", "ROOT", "STAKEOUT", "Goal", "Row", "Target", "Unavailable", "Usage", "at_least", "at_most", "build",
    "cached", "compare", "figures", "interleave", "need", "peak_memory_mb", "run", "scratch", "started",
    "times_as_fast", "tool",
]
