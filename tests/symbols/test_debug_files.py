"""Finding a module's debug information, and coping with files that are wrong, damaged or hostile."""

import os
import random
import re
import shutil

import pytest
from tests.support.naming import NAMER, ask, assert_inlined_chain, build_id, converse, marks, names, plain, run, symbols
from tests.support.servers import debuginfod_server

NO_BUILD_ID = "-Wl,--build-id=none"


class Package:
    """A stripped program as /opt/app in a root of its own, and its debug file, which is not in place yet."""

    def __init__(self, folder, program):
        self.root, self.debug_file = folder / "root", folder / "app.debug"
        self.program = self.root / "opt" / "app"
        self.program.parent.mkdir(parents=True)
        self.mark = marks(program)["inlined"][0]
        self.unnamed = [f"app+{symbols(program)['outer']:#x}"]
        self.arguments = ["--root", self.root, "--as", "/opt/app", "--debug-dir", folder / "mine"]
        run("objcopy", "--only-keep-debug", program, self.debug_file)
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={self.debug_file}", program, self.program)

    def place(self, path):
        if "{" in path:
            hexadecimal = build_id(self.program)
            path = path.format(id=hexadecimal, by_id=f".build-id/{hexadecimal[:2]}/{hexadecimal[2:]}.debug")
        (self.root.parent / path).parent.mkdir(parents=True, exist_ok=True)
        return self.root.parent / path

    def install(self, path, file=None):
        return shutil.copy(file or self.debug_file, self.place(path))

    def names(self, *arguments, **options):
        return names(self.program, self.mark.address, *self.arguments, *arguments, **options)

    def assert_whole(self, *arguments, **options):
        assert_inlined_chain(self.program, self.mark, *self.arguments, *arguments, **options)


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path, plain())


@pytest.mark.parametrize("path", [
    "root/usr/lib/debug/{by_id}", "root/opt/app.debug", "root/opt/.debug/app.debug", "root/usr/lib/debug/opt/app.debug",
    "mine/{by_id}", "mine/app.debug", "mine/opt/app.debug", "mine/app",
])
def test_debug_file_is_found(package, path):
    assert package.names() == package.unnamed
    package.install(path)
    package.assert_whole()


def test_file_of_another_build_gives_no_names(package):
    for path in ("mine/{by_id}", "mine/app.debug", "root/opt/app.debug"):
        package.install(path, plain("-gdwarf-4"))
    assert package.names() == package.unnamed
    package.install("root/usr/lib/debug/opt/app.debug")
    package.assert_whole()


def test_checksum_decides_without_a_build_id(tmp_path):
    package = Package(tmp_path, plain(NO_BUILD_ID))
    installed = package.install("root/opt/app.debug")
    package.assert_whole()
    with open(installed, "ab") as file:
        file.write(b"\0")
    assert package.names() == package.unnamed


def test_endless_sparse_file_is_not_read(tmp_path):
    package = Package(tmp_path, plain(NO_BUILD_ID))
    os.truncate(package.install("root/opt/app.debug"), 1 << 40)
    assert package.names() == package.unnamed


def test_links_stay_inside_the_root(package):
    package.place("root/opt/app.debug").symlink_to(package.debug_file)
    package.place("root/opt/.debug/app.debug").symlink_to("../../../app.debug")
    assert package.names() == package.unnamed
    package.install(f"root{package.debug_file}")
    package.assert_whole()


def test_fifo_is_not_opened(package):
    for path in ("root/usr/lib/debug/{by_id}", "root/opt/app.debug", "mine/app.debug"):
        os.mkfifo(package.place(path))
    assert package.names() == package.unnamed


@pytest.mark.parametrize("link, path", [
    ("/usr/lib/debug/.dwz/common", "root/usr/lib/debug/.dwz/common"),
    ("/usr/lib/debug/.dwz/common", "mine/.dwz/common"),
    ("../shared/common", "root/shared/common"),
])
def test_dwz(package, tmp_path, link, path):
    twin = shutil.copy(package.debug_file, tmp_path / "twin")
    run("dwz", "-m", tmp_path / "common", "-M", link, package.debug_file, twin)
    package.install("root/opt/app.debug")
    package.install(path, plain("-gdwarf-4"))
    assert package.names() == ["outer"]
    package.install(path, tmp_path / "common")
    package.assert_whole()


def test_mini_debug_info(package, tmp_path):
    run("objcopy", "--strip-all", "--keep-symbol=outer", package.debug_file, tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", package.program)
    assert package.names() == ["outer"]


def test_module_of_a_recording_is_found_by_build_id(package):
    arguments = ["--debug-dir", package.root.parent / "mine", "--build-id", build_id(package.program)]
    ask([*arguments, plain("-gdwarf-4")], [], status=1)
    package.install("mine/{by_id}")
    assert_inlined_chain("/gone/app", package.mark, *arguments)


@pytest.fixture
def server(tmp_path):
    with debuginfod_server(tmp_path) as listener:
        yield listener


def test_debuginfod_is_asked_only_when_wanted(package, server):
    package.install("served/buildid/{id}/debuginfo")
    assert package.names(env=server.environment) == package.unnamed
    quick = f"quick {package.mark.address:x}"
    assert ask([*package.arguments, "--debuginfod", package.program], [quick], env=server.environment) == [[]]
    assert server.requests == []
    package.assert_whole("--debuginfod", env=server.environment)


def test_debuginfod_answer_is_checked(package, server):
    package.install("served/buildid/{id}/debuginfo", plain("-gdwarf-4"))
    assert package.names("--debuginfod", env=server.environment) == package.unnamed
    assert server.requests


def test_debug_file_that_is_cut_short_while_in_use(tmp_path, start):
    package = Package(tmp_path, plain("-static"))
    installed = package.install("root/opt/app.debug")
    namer = start(NAMER, *package.arguments, package.program, ready=False)
    assert converse(namer, f"quick {package.mark.address:x}") == ["outer"]
    os.truncate(installed, 0)
    for address in [package.mark.address, *sorted(symbols(plain("-static")).values())[::50]]:
        assert converse(namer, f"{address:x}")
    namer.finish()
    assert namer.process.returncode == 0


def test_file_that_was_overwritten_in_place_gives_no_names(tmp_path, start):
    program = shutil.copy(plain(), tmp_path / "app")
    address = symbols(program)["outer"]
    namer = start(NAMER, program, ready=False)
    assert converse(namer, "source /nowhere") == []
    os.utime(program, (0, 0))
    assert converse(namer, f"quick {address:x}") == ["outer"]
    program.write_bytes(program.read_bytes().replace(bytes.fromhex(build_id(program)), bytes(20)))
    assert converse(namer, f"{address:x}")[-1].startswith("app+0x")
    assert "overwritten" in converse(namer, "advice")[0]


def damage(contents, spans, chance):
    start, size = chance.choice(spans)
    if chance.random() < 0.1:
        return contents[:start + chance.randrange(size)]
    damaged = bytearray(contents)
    for _ in range(chance.choice([1, 3, 20])):
        damaged[start + chance.randrange(size)] = chance.choice([0, 1, 0x7F, 0x80, 0xFF, chance.randrange(256)])
    return damaged


@pytest.mark.parametrize("recipe", ["gcc", "clang", "gcc -gz=zlib", "gcc -s"])
def test_damaged_files_still_give_an_answer(recipe, tmp_path):
    compiler, *flags = recipe.split()
    program = plain(*flags, compiler=compiler)
    contents = program.read_bytes()
    headers = re.findall(r"\] \S+ +[A-Z_]+ +\w{16} (\w+) (\w+)", run("readelf", "-SW", program))
    spans = [(int(offset, 16), int(size, 16)) for offset, size in headers if int(size, 16)]
    spans += [(0, 64), (64, 700), (len(contents) - 2000, 2000)]
    questions = [*range(0x1000, 0x1300, 5), "variable 4040", "advice"]
    chance = random.Random(recipe)
    for _ in range(30):
        (tmp_path / "app").write_bytes(damage(contents, spans, chance))
        answers = ask([tmp_path / "app"], questions)
        assert len(answers) >= len(questions) and answers[0]
        assert ": reading it " not in "".join(answers[-1]), "the worker crashed or hung"
