"""`make setup`, against stand-ins for dpkg and sudo: nothing is really installed."""

import os
import re
import shutil
import subprocess

import pytest
from tests.support.harness import ROOT

LISTED = re.findall(r"^[a-z]\S+", (ROOT / "scripts" / "packages.txt").read_text(), re.M)


@pytest.fixture
def machine(tmp_path):
    """Makes a PATH with the usual tools and the given scripts, and runs make with it."""
    for tool in ("awk", "dirname", "echo", "grep", "nproc"):
        (tmp_path / tool).symlink_to(shutil.which(tool))

    def make(*goals, **scripts):
        for name, body in scripts.items():
            script = tmp_path / name.replace("_", "-")
            script.write_text(f"#!/bin/sh\n{body}\n")
            script.chmod(0o755)
        command = [shutil.which("make", path=os.defpath), "-j4", "MAKE=echo then", *goals]
        return subprocess.run(command, cwd=ROOT, env={"PATH": str(tmp_path)}, text=True, capture_output=True)

    return make


def debian_without(*missing):
    installed = " ".join(name for name in LISTED if name not in missing)
    return {"apt_get": "exit 1", "id": "echo 1000", "dpkg": "echo amd64",
            "dpkg_query": f"printf 'installed %s\\n' {installed}"}


def test_installs_only_what_the_goals_need_and_before_them(machine):
    scripts = {**debian_without("libdw-dev", "libcmocka-dev"), "sudo": 'echo sudo "$@"'}
    assert machine("setup", "demo", **scripts).stdout.splitlines()[1:] == [
        "sudo scripts/setup.sh --install libdw-dev", "then demo"]
    assert machine("check", "setup").stdout.splitlines()[1:] == [
        "sudo scripts/setup.sh --install libdw-dev libcmocka-dev", "then check"]


def test_fuzzing_needs_libfuzzer_and_what_builds_its_seeds(machine):
    scripts = {**debian_without("libclang-rt-dev", "golang-go"), "sudo": 'echo sudo "$@"'}
    assert machine("setup", "fuzz", **scripts).stdout.splitlines()[1:] == [
        "sudo scripts/setup.sh --install golang-go libclang-rt-dev", "then fuzz"]


@pytest.mark.parametrize("processor, architecture, goals, installed", [
    ("x86_64", "amd64", ["check"], "libdw-dev gcc-multilib"),
    ("aarch64", "arm64", ["check"], "libdw-dev"),
    ("x86_64", "amd64", ["static", "ARCH=aarch64"], "libdw-dev qemu-user"),
    ("aarch64", "arm64", ["static", "ARCH=aarch64"], "libdw-dev"),
    ("x86_64", "amd64", ["matrix"], "libdw-dev gcc-multilib qemu-user"),
])
def test_packages_depend_on_the_processors(machine, processor, architecture, goals, installed):
    scripts = {**debian_without("libdw-dev", "gcc-multilib", "qemu-user"), "sudo": 'echo sudo "$@"',
               "uname": f"echo {processor}", "dpkg": f"echo {architecture}"}
    assert machine("setup", *goals, **scripts).stdout.splitlines()[1] == f"sudo scripts/setup.sh --install {installed}"


def test_needs_no_sudo_when_all_is_there(machine):
    assert machine("setup", "check", **debian_without()).stdout == "then check\n"


def test_stops_where_it_cannot_install(machine):
    result = machine("setup", "demo", **debian_without("libdw-dev"))
    assert result.returncode != 0 and "As root, run" in result.stderr and "then" not in result.stdout


def test_names_the_packages_of_other_distributions(machine):
    output = machine("setup", "all").stdout
    assert re.search("dnf install .* elfutils-devel ", output) and re.search("pacman .* libunwind ", output)
    assert " - " not in output and output.endswith("then all\n")
