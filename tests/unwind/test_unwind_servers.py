"""Debian's own servers, unmodified: whole stacks under load, and the frames that debuggers see when idle."""

import os
import re
import signal
import subprocess

import pytest
from tests.support.hangs import settle
from tests.support.harness import as_json, status_of, wait_until
from tests.support.servers import free_port, nginx_command, nginx_load, postgresql, wait_for_port
from tests.support.stacks import TRUNCATED, meeting, sample, whole_share

BUSY_PYTHON = """
import decimal, hashlib, json, re, threading, time, zlib
threading.Thread(target=threading.Event().wait, daemon=True).start()
print("ready", flush=True)
while True:
    text = json.dumps([{"at": time.time(), "root": str(decimal.Decimal(n).sqrt())} for n in range(50)])
    hashlib.sha256(zlib.compress(re.sub(r"\\d+", lambda found: found[0][::-1], text).encode())).digest()
"""


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def redis(start, port, tmp_path):
    server = start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--hz", 1,
                   ready=False, cwd=tmp_path, stdout=subprocess.DEVNULL)
    wait_for_port(port)
    # It listens before it starts its threads.
    subprocess.run(["redis-cli", "-p", str(port), "ping"], check=True, stdout=subprocess.DEVNULL)
    return server


@pytest.fixture
def nginx(start, port, tmp_path):
    server = start(*nginx_command(tmp_path, port), ready=False)
    wait_for_port(port)
    return server


def assert_whole_under_load(server, function):
    stacks = sample(server, "--children", "--no-idle", first_ms=1000, rate=1000, until=meeting(function, more_than=50))
    assert whole_share(stacks) >= 0.999, [stack for stack in stacks if stack[0] == TRUNCATED]


def test_redis(redis, start, port):
    start("redis-benchmark", "-p", port, "-l", "-q", "-P", 16, "-n", 5000, ready=False, stdout=subprocess.DEVNULL)
    assert_whole_under_load(redis, "processInputBuffer")


def test_nginx(nginx, start, port):
    start(*nginx_load(port), ready=False)
    assert_whole_under_load(nginx, "ngx_http_core_run_phases")


def test_postgresql(start, user, port):
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **user.options}
    with postgresql(start, user) as (server, tools):
        client = [tools / "pgbench", "-h", user.folder, "postgres"]
        wait_until(lambda: subprocess.run([*client, "-i"], **quietly).returncode == 0, "the tables are filled")
        start(*client, "-T", 60, ready=False, **quietly)
        assert_whole_under_load(server, "PortalRun")


def test_python(start):
    assert_whole_under_load(start("/usr/bin/python3", "-c", BUSY_PYTHON), "<module> (<string>)")


GDB_SCRIPT = """
for thread in gdb.selected_inferior().threads():
    thread.switch()
    print(f"TID {thread.ptid[1]}:")
    frame = gdb.newest_frame()
    while frame:
        print(f"#0 {frame.pc():#x}")
        frame = frame.older()
"""


def place_in_page(address):
    """What a module's own address and its runtime address have in common."""
    return address % 4096


def debugger_stacks(*command):
    text = subprocess.check_output(list(map(str, command)), text=True, env={**os.environ, "DEBUGINFOD_URLS": ""})
    stacks = {}
    for tid, frames in re.findall(r"^TID (\d+):\n((?:#.*\n)+)", text, re.MULTILINE):
        leaf, *returns = (int(line.split()[1], 16) for line in frames.splitlines())
        stacks[int(tid)] = [place_in_page(address) for address in [leaf, *(address - 1 for address in returns)]]
    return stacks


@pytest.mark.parametrize("name", ["redis", "nginx"])
def test_blocked_frames_agree_with_eu_stack_and_gdb(request, name):
    server = request.getfixturevalue(name)
    settle(server)
    server.process.send_signal(signal.SIGSTOP)  # so that no timer moves it between the three looks
    wait_until(lambda: all(status_of(server.pid, tid)["State"][0] == "T" for tid in server.tids), "it stops")
    ours = {
        thread["tid"]: [place_in_page(int(frame["address"], 16)) for frame in thread["frames"] if not frame["inlined"]]
        for thread in as_json("dump", "-p", server.pid)["threads"]
    }
    assert sorted(ours) == server.tids
    assert ours == debugger_stacks("eu-stack", "-q", "-p", server.pid)
    assert ours == debugger_stacks("gdb", "-nx", "-batch", "-iex", "set debug-file-directory /none", "-p", server.pid,
                                   "-ex", "set backtrace past-main on", "-ex", f"python exec({GDB_SCRIPT!r})")
