"""The canary under a seccomp filter, sampled with each set of capabilities that docs/containers.md names."""

import pytest
from tests.support.harness import NOBODY, SLOWDOWN, build, figures
from tests.support.sampling import report_from

# The calls that Docker's default profile refuses, among those that a profiler or the canary could make.
REFUSED = ["bpf", "userfaultfd", "io_uring_setup", "setns", "unshare", "mount", "open_by_handle_at"]
PERFMON = "cap_38"  # Debian 11's setpriv does not know its name
REFUSED_WITHOUT = {"sys_ptrace": ["pidfd_getfd", "kcmp"], PERFMON: ["perf_event_open"]}
# Repairing these needs pidfd_getfd, or a call for which the target's seccomp filter might kill it.
BEYOND_REPAIR = {"sendmmsg_unix", "sendmmsg_tcp", "sendmmsg_datagram", "reset_receiving", "low_water_unix",
                 "low_water_tcp", "low_water_pty"}
# An empty list means all cases. Under emulation only a few run.
CASES = [] if SLOWDOWN == 1 else ["write_pipe", "writev_unix", "splice_tcp", "recv_waitall_unix", "epoll_untimed"]
DEFAULT = ("chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw sys_chroot mknod "
           "audit_write setfcap").split()
# stakeout's user and capabilities, and the target's user.
CONTAINERS = {
    "debug": (0, [*DEFAULT, "sys_ptrace"], NOBODY),
    "debug-with-sys_nice": (0, [*DEFAULT, "sys_ptrace", "sys_nice"], NOBODY),
    "debug-with-options": (0, [*DEFAULT, "sys_ptrace", "sys_nice", PERFMON], NOBODY),
    "only-sys_ptrace": (0, ["sys_ptrace"], NOBODY),
    "sys_ptrace-and-dac_read_search": (0, ["sys_ptrace", "dac_read_search"], NOBODY),
    "inside-as-root": (0, DEFAULT, 0),
    "inside-as-its-user": (NOBODY, [], NOBODY),
}


def confined(uid, capabilities):
    """The start of a command line that runs a program as a container's engine would."""
    refused = REFUSED + [call for name, calls in REFUSED_WITHOUT.items() if name not in capabilities for call in calls]
    return [build("restricted.c"), ",".join(refused), "setpriv", f"--reuid={uid}", f"--regid={uid}",
            "--clear-groups", "--bounding-set=" + ",+".join(["-all", *capabilities])]


@pytest.mark.alone
@pytest.mark.parametrize("uid, capabilities, target_uid", CONTAINERS.values(), ids=CONTAINERS)
def test_calls_are_repaired_or_else_disturbed_once_and_counted(root, start, user, uid, capabilities, target_uid):
    target = start(*confined(target_uid, DEFAULT), user.share(build("canary.c")), 0, *CASES, cwd=user.folder)
    command = [*confined(uid, capabilities), user.stakeout]
    run = report_from(command, "-p", target.pid, "-r", 1000, "-d", f"{500 * SLOWDOWN}ms")["run"]
    *lines, total = target.finish().splitlines()
    disturbed = {line.split()[0]: figures(line)["disturbed"] for line in lines if figures(line)["disturbed"]}
    assert figures(total)["corrupt"] == 0
    assert disturbed.keys() <= BEYOND_REPAIR and set(disturbed.values()) <= {1}, disturbed
    assert len(disturbed) <= run["disturbed_calls"]
    assert run["samples"] > 0 and (run["mode"] == "realtime") == ("sys_nice" in capabilities)
