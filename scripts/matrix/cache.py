"""Downloaded systems, kept between runs in the folder that MATRIX_CACHE names."""

import fcntl
import os
import shutil
import subprocess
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
