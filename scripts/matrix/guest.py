"""Runs a shell command under one of Debian's kernels, in an emulated machine with two CPUs and no network.

An x86-64 guest sees this machine's files. An arm64 guest has a Debian of its own, and sees only the checkout.
What a guest writes is lost when it ends, except in the folder that $STAKEOUT_SHARED names in an arm64 guest.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from . import arm64_disk, host_compiler, kernels
from .cache import CHECKOUT

# Emulation makes self-tests, and the clearing of memory, slow.
FOR_SPEED = "mitigations=off cryptomgr.notests init_on_alloc=0 transparent_hugepage=madvise"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
ARM64_BUILD = "build/aarch64"
NO_STATUS = 125


class Machine(NamedTuple):
    emulator: list[str]  # connects the character devices console, output and status
    kernel_options: str
    busybox: Path
    settings: dict[str, str]  # for guest_init.sh


@contextmanager
def amd64_machine() -> Iterator[Machine]:
    ports = [word for name in ("console", "output", "status") for word in ("-serial", f"chardev:{name}")]
    emulator = ["qemu-system-x86_64", "-accel", "tcg,thread=multi", "-cpu", "Nehalem", *ports]
    yield Machine(emulator, "console=ttyS0 tsc=reliable", Path("/bin/busybox"),
                  {"output_port": "ttyS1", "status_port": "ttyS2", "perf_event_open": "298"})


def shared_folder() -> Path:
    """Every user of the guest may write there, but no other user of this machine."""
    shared = CHECKOUT / ARM64_BUILD / "guest" / "shared"
    shared.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for folder in (shared, shared / "fixtures"):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o1777)
    return shared


@contextmanager
def arm64_machine() -> Iterator[Machine]:
    disk, shared = arm64_disk.folder(), shared_folder()
    # The standard cipher of pointer authentication, and long vectors, are slow to emulate.
    emulator = [
        "qemu-system-aarch64", "-machine", "virt,gic-version=3", "-cpu", "max,pauth-impdef=on,sve=off,sme=off",
        # Each instruction takes 4 ns of the guest's time, so its timeouts do not depend on this machine's load.
        "-accel", "tcg", "-icount", "shift=2",
        "-drive", f"file={disk / 'disk'},format=raw,if=virtio,snapshot=on",
        "-virtfs", f"local,path={shared},mount_tag=shared,security_model=none", "-serial", "chardev:console",
        "-device", "pci-serial,chardev=output", "-device", "pci-serial,chardev=status",
    ]
    with tempfile.TemporaryDirectory(dir=shared) as requests, host_compiler.serving(Path(requests)) as compilers:
        Path(requests).chmod(0o1777)
        yield Machine(emulator, "console=ttyAMA0", disk / "busybox", {
            "output_port": "ttyS0", "status_port": "ttyS1", "perf_event_open": "241", "disk": "vda",
            "build": ARM64_BUILD, "shared": str(shared), "requests": requests, "compilers": " ".join(compilers)})


MACHINES = {"amd64": amd64_machine, "arm64": arm64_machine}


def write_initramfs(archive: Path, kernel: Path, machine: Machine, command: list[str]) -> None:
    tree = archive.with_suffix(".tree")
    shutil.copytree(kernel / "boot-modules", tree / "modules")
    shutil.copy(machine.busybox, tree)
    shutil.copy(Path(__file__).with_name("guest_init.sh"), tree / "init")
    settings = {"checkout": str(CHECKOUT), "kernel": str(kernel), "command": shlex.join(command), **machine.settings}
    (tree / "settings").write_text("".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items()))
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    pack = ["cpio", "--quiet", "--create", "--format=newc", "-O", str(archive)]
    subprocess.run(pack, input=names, text=True, cwd=tree, check=True)


def run(name: str, command: str, as_user: bool, timeout_s: float, output: IO[str]) -> int:
    """Runs `command` in the checkout's folder, and gives its exit status."""
    kernel = kernels.folder(name)
    with tempfile.TemporaryDirectory() as scratch, MACHINES[kernels.KERNELS[name].architecture]() as machine:
        initramfs, console, status = (Path(scratch) / name for name in ("initramfs", "console", "status"))
        write_initramfs(initramfs, kernel, machine, [*(AS_NOBODY if as_user else []), "sh", "-c", command])
        emulator = [
            *machine.emulator, "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none",
            "-smp", "2", "-m", "3G",
            "-kernel", str(kernel / "vmlinuz"), "-initrd", str(initramfs),
            "-append", f"{machine.kernel_options} quiet panic=-1 {FOR_SPEED}",
            "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            "-chardev", f"file,id=console,path={console}", "-chardev", "stdio,id=output",
            "-chardev", f"file,id=status,path={status}",
        ]
        try:
            subprocess.run(emulator, stdin=subprocess.DEVNULL, stdout=output, timeout=timeout_s, check=True)
        except subprocess.TimeoutExpired:
            print(f"The guest was ended after {timeout_s:g} s.", file=output)
        if reported := status.read_text().strip():
            return int(reported)
        print(f"The command did not finish. The guest's console:\n{console.read_text(errors='replace')}", file=output)
        return NO_STATUS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.matrix.guest", description=__doc__)
    parser.add_argument("--user", action="store_true", help="run as nobody instead of root")
    parser.add_argument("--timeout", type=float, default=1800, metavar="SECONDS")
    parser.add_argument("kernel", choices=kernels.KERNELS)
    parser.add_argument("command")
    arguments = parser.parse_args()
    return run(arguments.kernel, arguments.command, arguments.user, arguments.timeout, sys.stdout)


if __name__ == "__main__":
    sys.exit(main())
