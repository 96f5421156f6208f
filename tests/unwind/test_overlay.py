"""A container's files lie on overlayfs, where before Linux 6.8 `maps` and stat() can give different inodes."""

import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from tests.support.harness import SLOWDOWN, build, stakeout
from tests.support.stacks import chains, sample

# Layers on two file systems get inode numbers of the overlay's own.
MOUNT = """
mount -t tmpfs tmpfs . && cd "$PWD" && mkdir lower upper work merged
[ "$1" = xino=off ] || mount -t tmpfs tmpfs lower
cp "$2" lower/loader && cp "$3" lower/alpha.so
mount -t overlay -o "lowerdir=lower,upperdir=upper,workdir=work,$1" overlay merged
"""


def plugin(name):
    return build("unwind/plugin.c", "-shared", "-fPIC", f"-DNAME={name}", "-Wl,--build-id=none", name=f"{name}.so")


def start_in_overlay(start, folder, inodes, change="true", runner=""):
    files = [build("unwind/loader.c", "-Wl,--build-id=none"), plugin("alpha")]

    def in_overlay(script):
        return ["unshare", "--mount", "sh", "-ec", MOUNT + script, "sh", inodes, *files]

    if subprocess.run(in_overlay(""), cwd=folder).returncode:
        pytest.skip("cannot mount an overlay")
    return start(*in_overlay(f"{change}; exec {runner} merged/loader file merged/alpha.so"), cwd=folder)


def sample_together(*targets):
    return sample(SimpleNamespace(pid=",".join(str(target.pid) for target in targets)), first_ms=300 * SLOWDOWN)


@pytest.mark.parametrize("inodes", ["xino=off", "xino=on"])
@pytest.mark.parametrize("change", ["true", "touch merged/*"], ids=["lower", "copied-up"])
def test_files_without_a_build_id_keep_their_names(root, start, tmp_path, inodes, change):
    target = start_in_overlay(start, tmp_path, inodes, change)
    assert chains(sample(target), "main", "alpha_hidden") == {("main", "work", "alpha_hidden")}


@pytest.mark.parametrize("inodes", ["xino=off", "xino=on"])
def test_library_that_was_written_over_lends_no_names(root, start, tmp_path, inodes):
    """The write goes to a copy in the upper layer, which keeps the inode. The process still runs the lower file."""
    old = start_in_overlay(start, tmp_path, inodes)
    shutil.copyfile(plugin("newer_version"), f"/proc/{old.pid}/cwd/merged/alpha.so")
    new = start("nsenter", "--target", old.pid, "--mount", "--wd", "merged/loader", "file", "merged/alpha.so")
    for stacks in [sample_together(old, new), sample_together(new, old)]:
        leaves = {stack[-1].split("+")[0] for stack in stacks if "work" in stack[:-1]}
        assert leaves == {"newer_version_hidden", "alpha.so"}
    assert "alpha.so: its file was overwritten" in stakeout("dump", "-p", old.pid).stdout


def test_program_that_was_written_over_lends_no_names(root, start, tmp_path):
    """It looks like libc, which can be run too. The kernel protects only a file that it has executed itself."""
    linker = re.search(r"interpreter: (.*)]", subprocess.getoutput(f"readelf -l {build('unwind/loader.c')}"))[1]
    old = start_in_overlay(start, tmp_path, "xino=off", runner=linker)
    shutil.copyfile(build("unwind/chain.c"), f"/proc/{old.pid}/cwd/merged/loader")
    new = start("nsenter", "--target", old.pid, "--mount", "--wd", "merged/loader")
    stacks = sample_together(new, old)
    assert chains(stacks, "worker", "spin") == {("worker", "outer", "middle", "inner", "spin")}
    assert {stack[stack.index("work") - 1].split("+")[0] for stack in stacks if "work" in stack} == {"loader"}, stacks
