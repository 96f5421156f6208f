"""Runs a shell command under one of Debian's kernels, in an emulated machine with two CPUs and no network.

The guest sees this machine's files through an overlay, so what it writes is lost when it ends.
"""

import argparse
import lzma
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO

from .cache import CHECKOUT, bootstrap, cached

SUITES = {"5.10": "bullseye", "6.1": "bookworm", "6.12": "trixie"}
# What it takes to mount the root. The guest loads any other module from there.
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
# Emulation makes self-tests, and the clearing of memory, slow.
FOR_SPEED = "mitigations=off cryptomgr.notests init_on_alloc=0 transparent_hugepage=madvise"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
NO_STATUS = 125


def unpack_kernel(suite: str, folder: Path) -> None:
    """Leaves `vmlinuz`, `lib/modules`, and in `boot-modules` those to load first, named in their order."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        packages = Path(scratch) / "root"
        bootstrap(suite, packages, "--variant=extract", "--include=linux-image-amd64")
        (modules,) = {path.resolve() for path in packages.glob("**/lib/modules/*-amd64")}
        release = modules.name
        (folder / "lib" / "modules").mkdir(parents=True)
        modules.rename(folder / "lib" / "modules" / release)
        (packages / "boot" / f"vmlinuz-{release}").rename(folder / "vmlinuz")
    subprocess.run(["depmod", "--basedir", folder, release], check=True)
    query = ["modprobe", "--dirname", str(folder), "--set-version", release, "--show-depends", "--all", *BOOT_MODULES]
    steps = [line.split() for line in subprocess.check_output(query, text=True).splitlines()]
    (folder / "boot-modules").mkdir()
    for number, module in enumerate(dict.fromkeys(Path(step[1]) for step in steps if step[0] == "insmod")):
        code = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
        (folder / "boot-modules" / f"{number:02}.ko").write_bytes(code)


def write_initramfs(archive: Path, kernel: Path, command: list[str]) -> None:
    tree = archive.with_suffix(".tree")
    shutil.copytree(kernel / "boot-modules", tree / "modules")
    shutil.copy("/bin/busybox", tree)
    shutil.copy(Path(__file__).with_name("guest_init.sh"), tree / "init")
    settings = {"checkout": str(CHECKOUT), "kernel": str(kernel), "command": shlex.join(command)}
    (tree / "settings").write_text("".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items()))
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    pack = ["cpio", "--quiet", "--create", "--format=newc", "-O", str(archive)]
    subprocess.run(pack, input=names, text=True, cwd=tree, check=True)


def run(version: str, command: str, as_user: bool, timeout_s: float, output: IO[str]) -> int:
    """Runs `command` in the checkout's folder, and gives its exit status."""
    kernel = cached(f"linux-{version}", " ".join(BOOT_MODULES), lambda folder: unpack_kernel(SUITES[version], folder))
    with tempfile.TemporaryDirectory() as scratch:
        initramfs, console, status = (Path(scratch) / name for name in ("initramfs", "console", "status"))
        write_initramfs(initramfs, kernel, [*(AS_NOBODY if as_user else []), "sh", "-c", command])
        machine = [
            "qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none",
            "-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", "2", "-m", "3G",
            "-kernel", str(kernel / "vmlinuz"), "-initrd", str(initramfs),
            "-append", f"console=ttyS0 quiet panic=-1 tsc=reliable {FOR_SPEED}",
            "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            "-serial", f"file:{console}", "-serial", "stdio", "-serial", f"file:{status}",
        ]
        try:
            subprocess.run(machine, stdin=subprocess.DEVNULL, stdout=output, timeout=timeout_s, check=True)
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
    parser.add_argument("kernel", choices=SUITES)
    parser.add_argument("command")
    arguments = parser.parse_args()
    return run(arguments.kernel, arguments.command, arguments.user, arguments.timeout, sys.stdout)


if __name__ == "__main__":
    sys.exit(main())
