"""For tests of sampling through perf events."""

from pathlib import Path

from tests.support.harness import STAKEOUT, figures, wait_until
from tests.support.sampling import Run

# By number, since an older setpriv lacks the name.
CAP_PERFMON = "cap_38"
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")


def sample_work(target, *options, command=(STAKEOUT,), **run_options):
    """Samples all that a ready counted.c does. Gives the ended run, its output, and the target's own figures."""
    with Run("-p", target.pid, *options, command=command, **run_options) as run:
        # A CPU worker makes its timer once the events are enabled.
        timers = Path(f"/proc/{wait_until(lambda: run.sampler_pid, 'the sampler starts')}/timers")
        wait_until(timers.read_text, "the run starts")
        target.process.stdin.write(b"\n")
        truth = figures(target.read_line(timeout=300))
        run.process.terminate()
        return run, run.finish(timeout=120), truth


def kernel_part(stack):
    return [frame.removesuffix("_[k]") for frame in stack if frame.endswith("_[k]")]


def user_part(stack):
    return [frame for frame in stack if not frame.endswith("_[k]")]
