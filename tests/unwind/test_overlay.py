"""A container's files lie on overlayfs, where before Linux 6.8 `maps` and stat() can give different inodes."""

import subprocess

import pytest
from tests.support.harness import build
from tests.support.stacks import chains, sample

# Layers on two file systems get inode numbers of the overlay's own.
MOUNT = """
mount -t tmpfs tmpfs . && cd "$PWD" && mkdir lower upper work merged
[ "$1" = xino=off ] || mount -t tmpfs tmpfs lower
cp "$2" lower/loader && cp "$3" lower/alpha.so
mount -t overlay -o "lowerdir=lower,upperdir=upper,workdir=work,$1" overlay merged
"""


@pytest.mark.parametrize("inodes", ["xino=off", "xino=on"])
@pytest.mark.parametrize("change", ["true", "touch merged/*"], ids=["lower", "copied-up"])
def test_files_without_a_build_id_keep_their_names(root, start, tmp_path, inodes, change):
    files = [build("unwind/loader.c", "-Wl,--build-id=none"),
             build("unwind/plugin.c", "-shared", "-fPIC", "-DNAME=alpha", "-Wl,--build-id=none", name="alpha.so")]

    def in_overlay(script):
        return ["unshare", "--mount", "sh", "-ec", MOUNT + script, "sh", inodes, *files]

    if subprocess.run(in_overlay(""), cwd=tmp_path).returncode:
        pytest.skip("cannot mount an overlay")
    target = start(*in_overlay(f"{change}; exec merged/loader file merged/alpha.so"), cwd=tmp_path)
    assert chains(sample(target), "main", "alpha_hidden") == {("main", "work", "alpha_hidden")}
