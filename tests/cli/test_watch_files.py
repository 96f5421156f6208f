"""The files of `stakeout watch`: spans, --exec, --max-size, and what docs/watch.md has users copy."""

import gzip
import http.server
import os
import re
import resource
import shlex
import shutil
import signal
import sqlite3
import subprocess
import threading
import urllib.parse
from contextlib import closing

import pytest
from tests.support.harness import ROOT, STAKEOUT, as_json, fill_pipe, rows_by_name, stakeout, wait_until
from tests.support.sampling import Run, cpu_seconds
from tests.support.watching import Watch, order, rows_of, service, unique_name

MANUAL = (ROOT / "docs" / "watch.md").read_text()


@pytest.fixture
def target(start):
    started = start(service())
    started.wait_until_blocked()
    return started


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def recorded_span(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT started_ns, duration_ns FROM run").fetchone()


def fields_of(message):
    """The numbers and values of a protocol buffer's fields."""
    data = iter(message)

    def varint(byte):
        return byte if byte < 128 else byte - 128 + (varint(next(data)) << 7)

    for first in data:
        key, value = varint(first), varint(next(data))
        yield key >> 3, bytes(next(data) for _ in range(value)) if key & 7 == 2 else value


def pprof_span(packed):
    fields = dict(fields_of(gzip.decompress(packed)))
    return fields[9], fields[10]


def assert_adjoining(spans):
    assert len(spans) >= 3
    assert [start for start, _ in spans[1:]] == [start + length for start, length in spans[:-1]]


def test_spans_add_up_to_the_run(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid, "--every", "700ms", "--keep", "100ms") as watch:
        watch.await_target(target)
        before_s = cpu_seconds(target.pid)
        for text in ("burn 1500", "side 900", "lock 900", "burn 500"):
            order(target, text)
        used_s = cpu_seconds(target.pid) - before_s
        paths = [path for _, path in watch.stop()]
    assert paths == sorted(tmp_path.iterdir())
    spans = [recorded_span(path) for path in paths]
    assert_adjoining(spans)
    # Each but the last ends at the first chance after a multiple of its length.
    ends = [(start + length - spans[0][0]) // 700_000_000 for start, length in spans[:-1]]
    assert ends == sorted(set(ends)) and ends[0] > 0

    whole = as_json("report", *paths, "--view", "threads")
    assert whole["total"]["cpu_s"] == pytest.approx(used_s, abs=0.01)
    for name in ("service", "side"):
        assert rows_by_name(whole)[name]["wall_s"] == pytest.approx(whole["run"]["duration_s"], abs=0.01)


def test_spans_in_another_format_adjoin_and_incidents_stay_recordings(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid, "--every", "300ms", "-f", "pprof", "-q") as watch:
        wait_until(lambda: len(list(tmp_path.iterdir())) >= 3, "there are spans")
        incident = watch.ask()
        assert watch.stop() == [] and watch.messages == []
    assert rows_of(incident, "dump")
    assert_adjoining([pprof_span(path.read_bytes()) for path in sorted(tmp_path.glob("*-span.pb.gz"))])


def test_no_span_is_lost_while_stakeout_is_suspended(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid, "--every", "150ms") as watch:
        paths = [watch.next_file()[1]]
        os.kill(watch.pid, signal.SIGSTOP)
        order(target, "sleep 4000")
        os.kill(watch.pid, signal.SIGCONT)
        paths += [watch.next_file()[1] for _ in range(12)] + [path for _, path in watch.stop()]
    assert_adjoining([recorded_span(path) for path in paths])


def test_the_path_is_one_argument_whatever_is_in_it(start, tmp_path):
    target = start(service(tmp_path, "-$(id) `a`;\x1b"))
    folder = "-a b;$(touch x)'"
    script(tmp_path / "note", '#!/bin/sh\nprintf "%s\\n" "$@" "$STAKEOUT_TRIGGER" >noted\nls /proc/self/fd >open\n')
    options = {"cwd": tmp_path, "env": {**os.environ, "STAKEOUT_TRIGGER": "stale"}}
    with Watch("./" + folder, "-p", target.pid, "--exec", "./note 'one word' $HOME", **options) as watch:
        watch.await_target(target)
        path = watch.ask()
        watch.stop()
    assert re.fullmatch(r"___id___a___-[\dT.]+Z-signal\.stakeout", path.name)
    assert (tmp_path / "noted").read_text().splitlines() == ["one word", "$HOME", f"./{folder}/{path.name}", "signal"]
    assert (tmp_path / "open").read_text().split() == ["0", "1", "2", "3"] and not (tmp_path / "x").exists()


def test_slow_and_failing_commands_hold_up_nothing(target, tmp_path):
    command = script(tmp_path / "slow", '#!/bin/sh\necho "$1" >>started\nuntil [ -e go ]; do sleep 0.1; done\nexit 3\n')
    with Watch(tmp_path / "out", "-p", target.pid, "--every", "200ms", "--exec", command, cwd=tmp_path) as watch:
        try:
            paths = [watch.next_file()[1] for _ in range(8)]
            assert (tmp_path / "started").read_text().count("\n") <= 4
        finally:
            (tmp_path / "go").touch()
        paths += [path for _, path in watch.stop()]
    assert_adjoining([recorded_span(path) for path in paths])
    assert sorted((tmp_path / "started").read_text().split()) == [str(path) for path in paths]
    assert sum("failed with status 3" in line for line in watch.messages) == len(paths)


def test_output_that_is_not_read_holds_up_nothing(target, tmp_path):
    reader, writer = os.pipe()
    filling = fill_pipe(writer, b"-")
    with open(reader, "rb") as output, Run("-p", target.pid, "--every", "200ms", "--exec", "false", "-o", tmp_path,
                                           verb=["watch"], stdout=writer, stderr=writer) as watch:
        os.close(writer)
        wait_until(lambda: len(list(tmp_path.iterdir())) >= 5, "spans are written", timeout=60)
        watch.process.terminate()
        text = output.read()[filling:].decode()
        assert watch.process.wait(timeout=60) == 0
    for path in tmp_path.iterdir():
        assert f"  {path}\n" in text and f"stakeout: false failed with status 1, for {path}\n" in text


@pytest.mark.parametrize("options", [[], ["-f", "pprof"]])
def test_sampling_outlasts_a_full_disk(target, tmp_path, options):
    with Watch(tmp_path, "-p", target.pid, "--every", "200ms", *options) as watch:
        watch.next_file()
        limits = resource.prlimit(watch.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(watch.pid, resource.RLIMIT_FSIZE, (100, limits[1]))
        wait_until(lambda: watch.next_file()[1].name == "(not written)", "a file is lost")
        resource.prlimit(watch.pid, resource.RLIMIT_FSIZE, limits)
        wait_until(lambda: watch.next_file()[1].exists(), "files are written again")
        watch.stop(status=1)
    assert any("File too large; sampling goes on" in line for line in watch.messages)
    assert "could not be written" in watch.messages[-1]
    assert all(path.stat().st_size > 100 for path in tmp_path.iterdir())


def test_max_size_deletes_only_what_this_run_wrote(target, tmp_path):
    stakeout("watch", "-p", target.pid, "--every", "1s", "-d", "200ms", "-o", tmp_path)
    [earlier] = tmp_path.iterdir()
    limit = int(5.5 * earlier.stat().st_size)
    with Watch(tmp_path, "-p", target.pid, "--every", "200ms", "--max-size", limit) as watch:
        replaced = watch.next_file()[1]
        replaced.unlink(missing_ok=True)
        shutil.copy(earlier, replaced)
        paths = [watch.next_file()[1] for _ in range(8)] + [path for _, path in watch.stop()]
    kept = sorted(set(tmp_path.iterdir()) - {earlier, replaced})
    assert earlier.exists() and replaced.exists() and kept == paths[-len(kept):]
    assert limit / 2 < sum(path.stat().st_size for path in kept) <= limit


def test_the_newest_file_stays_however_large(target, tmp_path):
    with Watch(tmp_path, "-p", target.pid, "--every", "200ms", "--max-size", "1K") as watch:
        paths = [watch.next_file()[1] for _ in range(2)] + [path for _, path in watch.stop()]
    assert list(tmp_path.iterdir()) == paths[-1:]


def block_of_manual(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.S)[1]


class Ingest(http.server.BaseHTTPRequestHandler):
    """Refuses the first upload."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        with self.server.lock:
            self.server.uploads.append((urllib.parse.urlsplit(self.path), body))
            self.send_response(500 if len(self.server.uploads) == 1 else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def pyroscope():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ingest) as server:
        server.uploads, server.lock = [], threading.Lock()
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_the_manuals_unit_uploads_each_span(start, pyroscope, tmp_path):
    name = unique_name()
    start(service(tmp_path, name))
    unit = block_of_manual("ini")
    for theirs, ours in {
        "%i": name, "$$": "$", "--every 1m": "--every 300ms", "/var/lib/stakeout": tmp_path / "state",
        "/usr/local/bin/stakeout-upload": script(tmp_path / "upload", block_of_manual("sh")),
        "/usr/local/bin/stakeout ": f"{STAKEOUT} ", "localhost:4040": f"127.0.0.1:{pyroscope.server_port}",
    }.items():
        assert theirs in unit
        unit = unit.replace(theirs, str(ours))
    settings = dict(line.split("=", 1) for line in unit.splitlines() if "=" in line)
    variables = dict(word.split("=", 1) for word in settings["Environment"].split())
    watch = start(*shlex.split(settings["ExecStart"]), env={**os.environ, **variables, "no_proxy": "*"}, ready=False)
    wait_until(lambda: len(pyroscope.uploads) >= 3, "spans are uploaded", timeout=60)
    os.kill(watch.pid, signal.SIGUSR1)
    assert "signal" in watch.read_line()
    watch.process.terminate()
    assert watch.process.wait(timeout=60) == 0

    for url, body in pyroscope.uploads:
        begin_ns, length_ns = pprof_span(body)
        assert url.path == "/ingest" and dict(urllib.parse.parse_qsl(url.query)) == {
            "name": name, "format": "pprof",
            "from": str(begin_ns // 10**9), "until": str((begin_ns + length_ns) // 10**9)}
        assert b"side" in gzip.decompress(body)
    assert_adjoining(sorted(pprof_span(body) for _, body in pyroscope.uploads))
    left = sorted((tmp_path / "state" / name).iterdir(), key=lambda path: path.suffix)
    assert [path.suffix for path in left] == [".gz", ".stakeout"] and left[0].read_bytes() == pyroscope.uploads[0][1]


def test_systemd_accepts_the_manuals_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd")
    unit = tmp_path / "stakeout@shop.service"
    unit.write_text(block_of_manual("ini").replace("/usr/local/bin/stakeout ", f"{STAKEOUT} "))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr
