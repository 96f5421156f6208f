"""Downloaded systems, kept between runs in the folder that MATRIX_CACHE names."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("MATRIX_CACHE") or CHECKOUT / "build" / "matrix" / "cache").resolve()


def cached(name: str, recipe: str, fill: Callable[[Path], object]) -> Path:
    """The folder `name`, which fill(folder) makes again when `recipe` has changed. Several checkouts may share it."""
    folder, stamp = CACHE / name, CACHE / f"{name}.recipe"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.exists() and stamp.exists() and stamp.read_text() == recipe):
            stamp.unlink(missing_ok=True)
            if folder.exists():
                shutil.rmtree(folder)
            fill(folder)
            stamp.write_text(recipe)
    return folder


def debian_mirror() -> str:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split()
    if not mirrors:
        raise SystemExit("apt knows no Debian mirror. This needs a Debian machine on which `apt-get update` has run.")
    return mirrors[0]


def bootstrap(suite: str, folder: Path, *options: str) -> None:
    """Puts packages of a Debian release into a new folder. Its mounts end with the private namespace."""
    command = ["mmdebstrap", "--quiet", *options, suite, str(folder), debian_mirror()]
    subprocess.run(["unshare", "--mount", *command], check=True)


def unpack(suite: str, folder: Path, packages: list[str], architecture: str = "") -> None:
    """Puts the files of packages, and of all that they need, into a new folder. Nothing of them is run, so this
    needs no root, and they may be for another processor. The packages stay in var/cache/apt/archives."""
    # Debian 12 leaves it to the installer to link these folders into /usr.
    merge = 'for name in bin sbin lib; do mkdir -p "$1/usr/$name" && ln -s "usr/$name" "$1/$name"; done'
    command = ["mmdebstrap", "--quiet", "--mode=chrootless", "--variant=extract", f"--setup-hook={merge}",
               "--skip=check/chrootless,check/qemu,essential/unlink,cleanup/apt/cache",
               f"--include={','.join(packages)}", *([f"--architectures={architecture}"] if architecture else [])]
    subprocess.run([*command, suite, str(folder), debian_mirror()], stdout=sys.stderr, check=True)


def this_release() -> str:
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


def make_links_relative(root: Path) -> None:
    for folder, folders, files in os.walk(root):
        for link in (Path(folder) / name for name in [*folders, *files]):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), folder))


def listed_packages(*groups: str, architecture: str = "") -> list[str]:
    """Those in groups of scripts/packages.txt."""
    return subprocess.check_output([CHECKOUT / "scripts" / "setup.sh", "--list", *groups], text=True,
                                   env={**os.environ, "DEB_HOST_ARCH": architecture}).split()
