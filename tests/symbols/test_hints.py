"""A hint about missing names gives their real cause."""

import os
import shutil
import socket
import subprocess
from types import SimpleNamespace

import pytest
from tests.support.harness import build, growing_durations, stakeout
from tests.support.naming import NAMER, ask, marks, plain, run
from tests.support.sampling import await_work


def library(name="alpha"):
    return build("unwind/plugin.c", "-shared", "-fPIC", f"-DNAME={name}", name=f"{name}.so")


def start_in_library(user, start, mode="file"):
    loader = user.share(build("unwind/loader.c"))
    target = start(loader, mode, user.folder / "alpha.so", **user.options)
    await_work(target.pid, 0.01)
    return target


def hint(user, target):
    """Of a run by the target's own user, who cannot open /proc/PID/map_files."""
    for duration in growing_durations(50, "there is a hint"):
        messages = stakeout("-p", target.pid, "-d", duration, program=user.stakeout, **user.options).stderr
        for line in messages.splitlines():
            if "lacks symbols" in line and "libc" not in line:
                return line.split("lacks symbols: ")[1]


@pytest.mark.parametrize("change, cause", [
    (os.unlink, "its file was deleted or replaced"),
    (lambda path: os.replace(shutil.copy(library("omega"), path.parent), path), "its file was deleted or replaced"),
    (lambda path: path.chmod(0), "no permission to read its file"),
], ids=["deleted", "replaced", "unreadable"])
def test_library_that_cannot_be_opened(user, start, change, cause):
    path = user.share(library())
    target = start_in_library(user, start)
    change(path)
    assert hint(user, target).startswith(cause)


def test_dump_and_source_view_give_the_cause_too(user, start):
    path = user.share(library())
    target = start_in_library(user, start)
    path.unlink()
    assert "deleted or replaced" in stakeout("dump", "-p", target.pid, program=user.stakeout, **user.options).stdout
    for duration in growing_durations(50, "the function is met"):
        result = stakeout("-p", target.pid, "-d", duration, "--view", "source=work", program=user.stakeout, status=None,
                          **user.options)
        if result.returncode == 0:
            break
    assert "deleted or replaced" in result.stdout


def test_closed_memfd(user, start):
    user.share(library())
    assert "memfd" in hint(user, start_in_library(user, start, "closed-memfd"))


def test_library_under_a_later_mount(user, start, root):
    (user.folder / "lib").mkdir()
    script = """mount -t tmpfs none lib; cp alpha.so lib; setpriv --reuid=65534 --regid=65534 --clear-groups \
                ./loader file lib/alpha.so & echo $!; read line; mount -t tmpfs none lib; echo covered; wait"""
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs mount namespaces")
    user.share(library())
    user.share(build("unwind/loader.c"))
    shell = start("unshare", "--mount", "sh", "-ec", script, cwd=user.folder, ready=False)
    shell_said = sorted([shell.read_line(), shell.read_line()])
    shell.process.stdin.write(b"\n")
    assert shell_said[1] == "ready" and shell.read_line() == "covered"
    assert "mount namespace" in hint(user, SimpleNamespace(pid=int(shell_said[0])))


def advice_for(program, *arguments, **options):
    return "".join(ask([*arguments, program], [marks(plain())["inlined"][0].address, "advice"], **options)[1])


def stripped(folder, program, strip="--strip-all"):
    run("objcopy", "--only-keep-debug", program, folder / "app.debug")
    run("objcopy", strip, f"--add-gnu-debuglink={folder / 'app.debug'}", program, folder / "app")
    return folder / "app"


@pytest.mark.parametrize("flags, mark", [((), "build-id"), (("-Wl,--build-id=none",), "checksum")])
@pytest.mark.parametrize("strip", ["--strip-all", "--strip-debug"])
def test_debug_file_of_another_build(tmp_path, flags, mark, strip):
    program = stripped(tmp_path, plain(*flags), strip)
    assert advice_for(program) == ""
    run("objcopy", "--only-keep-debug", plain("-gdwarf-4"), tmp_path / "app.debug")
    assert f"{tmp_path}/app.debug: it is of another build: its {mark}" in advice_for(program)


def test_debug_file_that_may_not_be_read(user):
    program = stripped(user.folder, plain())
    (user.folder / "app.debug").chmod(0)
    namer = user.share(NAMER)
    result = stakeout(program, program=namer, stdin=None, input="advice\n", **user.options)
    assert f"no permission to look for its debug file at {user.folder}/app.debug" in result.stdout


def test_debuginfod_is_suggested_only_for_a_file_with_a_build_id(tmp_path):
    for flags in [(), ("-Wl,--build-id=none",)]:
        program = stripped(tmp_path, plain(*flags))
        (tmp_path / "app.debug").unlink()
        assert advice_for(program).startswith("stripped") and ("--debuginfod" in advice_for(program)) == (not flags)


def test_debuginfod_server_that_does_not_answer(tmp_path):
    run("strip", plain(), "-o", tmp_path / "app")
    # A port of our own, on which nothing listens.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{closed.getsockname()[1]}", "DEBUGINFOD_RETRY_LIMIT": "0",
                       "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
        assert "asking debuginfod failed" in advice_for(tmp_path / "app", "--debuginfod", env=environment)


def test_perf_map_that_may_not_be_read(user):
    (user.folder / "tmp").mkdir()
    (user.folder / "tmp" / "perf-7.map").touch(0)
    result = stakeout("--root", user.folder, "--jit", 7, program=user.share(NAMER), stdin=None, input="advice\n",
                      **user.options)
    assert "/tmp/perf-7.map cannot be opened: Permission denied" in result.stdout
