"""Names for a JIT's code, from the perf map inside the target's root."""

import os
from functools import partial
from pathlib import Path

import pytest
from tests.support.harness import NOBODY, SANITIZED, status_of
from tests.support.naming import NAMER, converse, parse_place


class Jit:
    def __init__(self, folder, start, uid=os.getuid()):
        (folder / "tmp").mkdir(exist_ok=True)
        self.map = folder / "tmp" / "perf-7.map"
        self.namer = start(NAMER, "--root", folder, "--uid", uid, "--jit", 7, ready=False)

    def append(self, text):
        with self.map.open("a", newline="") as file:
            file.write(text)

    def place(self, address):
        (line,) = converse(self.namer, f"{address:x}")
        return parse_place(line)

    def names(self, *addresses):
        return [self.place(address).name for address in addresses]

    def advice(self):
        return "".join(converse(self.namer, "advice"))


@pytest.fixture
def jit(tmp_path, start):
    jit = Jit(tmp_path, start)
    yield jit
    jit.namer.finish()
    assert jit.namer.process.returncode == 0


def test_map_may_appear_late_and_grow(jit):
    assert jit.names(0x1000) == ["[jit]"]
    assert "--perf-basic-prof" in jit.advice() and "Compiler.perfmap" in jit.advice()
    jit.append("1000 20 first\n2000 20 sec")
    assert jit.names(0xFFF, 0x1000, 0x101F, 0x1020, 0x2000) == ["[jit]", "first", "first", "[jit]", "[jit]"]
    jit.append("ond\n")
    assert jit.names(0x2000) == ["second"]
    assert "again" in jit.advice()


def test_later_lines_override_earlier_ones(jit):
    jit.append("1000 100 old\n1040 10 inside\n2000 10 a\n2010 10 b\n2020 10 c\n2008 20 across\n")
    assert jit.names(0x103F, 0x1040, 0x104F, 0x1050) == ["old", "inside", "inside", "old"]
    assert jit.names(0x2007, 0x2008, 0x2018, 0x2027, 0x2028) == ["a", "across", "across", "across", "c"]
    assert jit.advice() == ""


def test_map_may_be_written_anew(jit):
    jit.append("1000 10 first\n")
    assert jit.names(0x1000) == ["first"]
    jit.map.write_text("1000 10 second\n2000 10 longer\n")
    assert jit.names(0x1000, 0x2000) == ["second", "longer"]
    jit.map.unlink()
    assert jit.names(0x1000) == ["second"]
    jit.append("1000 10 third\n")
    assert jit.names(0x1000) == ["third"]


@pytest.mark.skipif(SANITIZED, reason="freed memory stays resident")
def test_lines_are_kept_once_where_only_the_time_changes(jit):
    def kilobytes_after_touch(time):
        os.utime(jit.map, (time, time))
        assert jit.names(0x1000 + time) == ["f"]
        (worker,) = Path(f"/proc/{jit.namer.pid}/task/{jit.namer.pid}/children").read_text().split()
        return int(status_of(worker)["VmRSS"].split()[0])

    jit.append("1000 100 f\n" * 50_000)
    sizes = [kilobytes_after_touch(time) for time in range(1, 21)]
    assert sizes[-1] < sizes[1] + 5000


def test_map_of_the_same_size_is_read_again(jit):
    for time, name in enumerate(["a", "b", "b", "a"], 1):
        jit.map.write_text(f"1000 10 {name}\n" + "2000 10 other\n" * 20)
        os.utime(jit.map, (time, time))
        assert jit.names(0x1000 + time) == [name]


def test_map_that_is_too_large_gives_no_old_name(jit):
    jit.append("1000 10 old\n")
    assert jit.names(0x1000) == ["old"]
    os.truncate(jit.map, 1 << 30)
    jit.append("\n1000 10 new\n")
    assert jit.names(0x1001) == ["[jit]"]
    assert "too large" in jit.advice()


def test_short_name_is_no_longer_than_its_line(jit):
    spelling = "void [P] T::<f" + ">g__" * 200 + "()"
    jit.append(f"1000 10 {spelling}\n")
    assert len(jit.place(0x1000).name) <= len(spelling)


def test_bad_lines_are_passed_over(jit):
    jit.append("\njunk\n1000\n1000 10\nffffffffffffffff 10 wraps\n\0\0\n" + "x" * 200_000 + "\n0x3000 0x10 good\r\n")
    assert jit.names(0x5, 0x1000, 0x3000) == ["[jit]", "[jit]", "good"]


@pytest.mark.parametrize("spelling, expected", [
    ("JS:*parse /srv/my app/a.js:12:3", ("parse", "parse /srv/my app/a.js:12:3", "/srv/my app/a.js", 12)),
    ("LazyCompile:~parse /srv/my app/a.js:12:3", ("parse", "parse /srv/my app/a.js:12:3", "/srv/my app/a.js", 12)),
    ("JS:^get size node:fs:40:9", ("get size", "get size node:fs:40:9", "node:fs", 40)),
    ("JS:~ file:///srv/a.mjs:1:1", ("(anonymous)", "(anonymous) file:///srv/a.mjs:1:1", "/srv/a.mjs", 1)),
    ("int a.B.next(java.lang.String, int)", ("a.B.next", "int a.B.next(java.lang.String, int)", "", 0)),
    ("StubRoutines (1)", ("StubRoutines (1)", "StubRoutines (1)", "", 0)),
    ("py::Parser.next:/srv/a.py", ("py::Parser.next", "py::Parser.next:/srv/a.py", "/srv/a.py", 0)),
    ("JS:fib-3-liftoff", ("fib", "fib-3", "", 0)),
    ("TRACE_12::lib/app.lua:34", ("app.lua:34", "lib/app.lua:34", "lib/app.lua", 34)),
    (r"TRACE-3$App\{closure}$2", (r"App\{closure}", r"App\{closure}$2", "", 0)),
    ("JIT$$assign_var", ("JIT$$assign_var", "JIT$$assign_var", "", 0)),
    ("void ns::f(int)", ("void ns::f(int)", "void ns::f(int)", "", 0)),
])
def test_spellings_of_runtimes(jit, spelling, expected):
    jit.append(f"1000 10 {spelling}\n")
    assert jit.place(0x1000)[:4] == expected


@pytest.mark.parametrize("name, spellings", [
    ("Shop.Program.Work", [f"int64 [P] Shop.Program::Work(string,int32[]){tier}" for tier in (
        "", "[QuickJitted]", "[InstrumentedTier]", "[OptimizedTier1OSR]", "[OptimizedTier1]", "[Tier1]", "[PreJIT]")]),
    ("f", [f"{kind}f /a.js:2:11" for kind in ("JS:~", "JS:^", "JS:+", "JS:*", "JS:*'", "LazyCompile:*")]),
    ("fib", ["JS:fib-3-liftoff", "JS:fib-3-turbofan"]),
    ("a.lua:7", ["TRACE_1::a.lua:7", "TRACE_25::a.lua:7"]),
    (r"App\P::next", [r"JIT$App\P::next", r"TRACE-1$App\P::next$4", r"TRACE-2$App\P::next$9"]),
    ("lists:map/2", ["$lists:map/2-CodeInfoPrologue", "$lists:map/2"]),
    ("GenerateResolveStub<STUB>", ["stub<4> GenerateResolveStub<STUB>", "stub<5> GenerateResolveStub<STUB>"]),
])
def test_tiers_are_one_function(jit, name, spellings):
    jit.append("".join(f"{0x1000 + index:x} 1 {spelling}\n" for index, spelling in enumerate(spellings)))
    (place,) = {jit.place(0x1000 + index)[:4] for index in range(len(spellings))}
    assert place[0] == name


def test_dotnet_methods_as_they_were_written(jit):
    names = {
        "int64 [P] Shop.Program::Work(int32)": "Shop.Program.Work",
        "int64 [P] Shop.Program::Work(int64)": "Shop.Program.Work",
        "int32[] [P] Shop.Program::All()": "Shop.Program.All",
        "class [Lib]System.List`1<int32> [P] Shop.Program::Go()": "Shop.Program.Go",
        "instance !0 [P] Shop.Box`1+Lid[Shop.Program+<Go>d__2]::Get(!!0)": "Shop.Box.Lid.Get",
        "instance void [P] Shop.Box`1[System.Int32]::.ctor()": "Shop.Box..ctor",
        "instance void [P] Shop.Program+<Go>d__2::MoveNext()": "Shop.Program.Go.MoveNext",
        "instance int32 [P] Shop.Program+<>c::<Main>b__4_0(int32)": "Shop.Program.Main.{lambda}",
        "int32 [P] Shop.Program::<Main>g__Add|3_0(int32)": "Shop.Program.Main.Add",
        "int32 [P] Program::<<Main>$>g__Add|0_0(int32)": "Program.Main.Add",
    }
    jit.append("".join(f"{0x1000 + index:x} 1 {name}[QuickJitted]\n" for index, name in enumerate(names)))
    assert [jit.place(0x1000 + index)[:2] for index in range(len(names))] == [pair[::-1] for pair in names.items()]


def test_map_is_a_regular_file_inside_the_root(tmp_path, start):
    (tmp_path / "outside").write_text("1000 10 secret\n")
    (tmp_path / "root").mkdir()
    jit = Jit(tmp_path / "root", start)
    for make in (os.mkfifo, partial(os.symlink, tmp_path / "outside"), partial(os.symlink, "../../outside")):
        make(jit.map)
        assert jit.names(0x1000) == ["[jit]"]
        jit.map.unlink()


def test_map_of_another_user_is_refused(root, jit, tmp_path, start):
    (tmp_path / "planted").write_text("1000 10 planted\n")
    os.chown(tmp_path / "planted", NOBODY, NOBODY)
    os.replace(tmp_path / "planted", jit.map)
    assert jit.names(0x1000) == ["[jit]"]
    assert "belongs to" in jit.advice()
    assert Jit(tmp_path, start, uid=NOBODY).names(0x1000) == ["planted"]
