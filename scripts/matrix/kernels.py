"""Debian's kernels, for the guests."""

import lzma
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from .cache import cached, unpack


class Kernel(NamedTuple):
    suite: str
    flavour: str

    @property
    def architecture(self) -> str:
        return self.flavour.split("-")[0]


KERNELS = {
    "5.10": Kernel("bullseye", "amd64"),
    "6.1": Kernel("bookworm", "amd64"),
    "6.12": Kernel("trixie", "amd64"),
    "arm64-6.1": Kernel("bookworm", "arm64"),
    "arm64-6.12-16k": Kernel("trixie", "arm64-16k"),
}
# What it takes to mount the root. The guest loads any other module from there.
FOR_SHARED_FILES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
BOOT_MODULES = {"amd64": FOR_SHARED_FILES, "arm64": [*FOR_SHARED_FILES, "virtio_blk", "crc32c_generic", "ext4"]}


def fill(folder: Path, kernel: Kernel) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        packages = Path(scratch) / "root"
        unpack(kernel.suite, packages, [f"linux-image-{kernel.flavour}"], kernel.architecture)
        (modules,) = packages.glob(f"usr/lib/modules/*-{kernel.flavour}")
        release = modules.name
        (folder / "lib" / "modules").mkdir(parents=True)
        modules.rename(folder / "lib" / "modules" / release)
        (packages / "boot" / f"vmlinuz-{release}").rename(folder / "vmlinuz")
    subprocess.run(["depmod", "--basedir", folder, release], check=True)
    query = ["modprobe", "--dirname", str(folder), "--set-version", release, "--show-depends", "--all",
             *BOOT_MODULES[kernel.architecture]]
    steps = [line.split() for line in subprocess.check_output(query, text=True).splitlines()]
    (folder / "boot-modules").mkdir()
    for number, module in enumerate(dict.fromkeys(Path(step[1]) for step in steps if step[0] == "insmod")):
        code = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
        (folder / "boot-modules" / f"{number:02}.ko").write_bytes(code)


def folder(name: str) -> Path:
    """It has `vmlinuz`, `lib/modules`, and in `boot-modules` those to load first, named in their order."""
    kernel = KERNELS[name]
    return cached(f"linux-{name}", " ".join(BOOT_MODULES[kernel.architecture]), lambda folder: fill(folder, kernel))
