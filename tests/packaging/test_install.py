"""Each way of installing gives a stakeout that does the main job outside the checkout."""

import os
import re
import shutil
import subprocess

import pytest
from tests.support.harness import MACHINE, ROOT, SANITIZED, build, folded, growing_durations, stakeout
from tests.support.sampling import samples_in
from tests.support.tmux import terminal_running

pytestmark = pytest.mark.skipif(SANITIZED, reason="what is installed is never sanitized")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def make(*words, folder=ROOT):
    return run("make", "-C", folder, "-j2", *words)


@pytest.fixture
def busy(start):
    return start(build("till.c"))


def check_main_job(program, busy, *before, folder):
    for seconds in growing_durations(200, "the work is met"):
        stacks = folded(*before, "-p", busy.pid, "-d", seconds, program=program, cwd=folder, env={})
        if samples_in(stacks, "ring_up"):
            break
    assert any(stack[0] == "_start" and "ring_up" in stack for stack in stacks), stacks


def test_package(busy, tmp_path):
    make("deb")
    package, = (ROOT / "build").glob(f"stakeout_{stakeout('--version').stdout.split()[1]}_*.deb")
    assert "libunwind8" in run("dpkg-deb", "--field", package, "Depends")
    assert "libcapstone" in run("dpkg-deb", "--field", package, "Depends" if MACHINE == "aarch64" else "Recommends")
    run("dpkg-deb", "--extract", package, tmp_path)
    check_main_job(tmp_path / "usr/bin/stakeout", busy, folder=tmp_path)

    share = tmp_path / "usr/share"
    for name in ["bash-completion/completions/stakeout", "zsh/vendor-completions/_stakeout",
                 "fish/vendor_completions.d/stakeout.fish", "doc/stakeout/docs/containers.md"]:
        assert (share / name).is_file()
    manual = run("man", "-M", share / "man", "stakeout", env={"PATH": os.defpath, "MANWIDTH": "200"})
    helps = "".join(stakeout(command, "--help").stdout for command in ("record", "dump", "watch", "report", "diff"))
    assert set(re.findall(r"--[a-z-]+", helps)) == set(re.findall(r"--[a-z-]+", manual))


@pytest.fixture(scope="module")
def static():
    make("static")
    return ROOT / "build/static/stakeout"


@pytest.fixture
def in_empty_root(static, tmp_path, root):
    """The start of a command line that runs stakeout where there is only itself and /proc."""
    if subprocess.run(["unshare", "--mount-proc", "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("needs a mount namespace")
    shutil.copy(static, tmp_path)
    (tmp_path / "proc").mkdir()
    return [shutil.which("unshare"), f"--root={tmp_path}", "--mount-proc", "/stakeout"]


def test_static_file_in_an_empty_chroot(in_empty_root, busy, tmp_path):
    program, *before = in_empty_root
    check_main_job(program, busy, *before, folder=tmp_path)
    for seconds in growing_durations(100, "the work is recorded"):
        stakeout(*before, "-p", busy.pid, "-d", seconds, "-o", "a.html", "-o", "a.stakeout", "--force", program=program,
                 env={})
        if "ring_up" in stakeout("report", tmp_path / "a.stakeout").stdout:
            break
    with terminal_running([*in_empty_root, "top", "-p", busy.pid], tmp_path) as terminal:
        terminal.wait_for("ring_up")


def test_static_file_says_what_it_leaves_out(static, busy):
    assert "static" in stakeout("--version", program=static).stdout
    for request in (["--debuginfod"], ["--view", "disasm=ring_up"]):
        result = stakeout("-p", busy.pid, "-d", "100ms", *request, program=static, status=2)
        assert "static" in result.stderr


def test_install_from_a_clone(busy, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    clone, stage = tmp_path / "clone", tmp_path / "a stage"
    run("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), clone)
    place = [f"DESTDIR={stage}", "PREFIX=/opt/so"]
    make("install", "CFLAGS=-O0", "WERROR=", *place, folder=clone)
    assert run("git", "-C", clone, "status", "--porcelain") == ""
    shutil.move(clone, tmp_path / "moved")
    check_main_job(stage / "opt/so/bin/stakeout", busy, folder=stage)
    make("uninstall", *place, folder=tmp_path / "moved")
    assert [path for path in stage.rglob("*") if not path.is_dir()] == []
