"""stakeout report --script"""

import pytest
from tests.support.harness import stakeout
from tests.support.recorded import version_1

CLEAN = "-f folded --focus ser.e\n-f csv --view threads --columns tid\n"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return version_1(tmp_path_factory.mktemp("script") / "run.stakeout")


@pytest.fixture
def run(recording, tmp_path):
    def run_script(content, *options, status=0):
        (tmp_path / "daily").write_bytes(content if isinstance(content, bytes) else content.encode())
        return stakeout("report", recording, "--script", "daily", *options, status=status, cwd=tmp_path)

    return run_script


@pytest.mark.parametrize("script", [
    CLEAN,
    CLEAN.rstrip(),
    "\ufeff" + CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "\r"),
    "# it's daily\n\n \t\n" + CLEAN.replace("\n", "  # why\n\n").replace(" -", "\t -"),
    CLEAN.replace("ser.e", "'serve|a #b'"),
    CLEAN.replace("ser.e", r'"serve|\"x y"'),
    CLEAN.replace("ser.e", r"se\wve|a\ b"),
])
def test_script_with_any_line_ends_comments_and_blanks(run, script):
    assert run(script).stdout == "main;serve;flush 10\nmain;serve;next 30\ntid,name\n4121,shop\n4122,janitor\n"


def test_lines_inherit_from_the_command_line_but_not_from_each_other(run, tmp_path):
    result = run("--no-inlines -o 'first one.folded'\n-f folded\n", "--state", "running", "--ignore", "unsampled")
    assert (tmp_path / "first one.folded").read_text() == "main;serve 30\n"
    assert result.stdout == "main;serve;next 30\n"


def test_script_from_a_pipe(recording):
    result = stakeout("report", recording, "--script", "-", stdin=None, input="-f folded --focus next")
    assert result.stdout == "main;serve;next 30\n"


@pytest.mark.parametrize("script, cause", [
    ("-f folded\r\n\r\n--view lies\r\n", "daily:3: "),
    ("-f folded\n--focus 'open\n", "daily:2: a quote is not closed"),
    ("-o a.txt\n-o a.txt\n", "daily:2: an earlier report goes to a.txt too"),
    ("# nothing\n", "daily asks for no report"),
    (CLEAN.encode("utf-16"), "daily is not UTF-8"),
])
def test_mistake_is_refused_before_any_report(run, tmp_path, script, cause):
    result = run(script, status=2)
    assert cause in result.stderr and result.stdout == "" and not (tmp_path / "a.txt").exists()


def test_report_that_fails_does_not_stop_the_rest(run):
    result = run("--view source=serv\n-f folded --focus next\n", status=2)
    assert "'serve'" in result.stderr and "daily:1:" in result.stderr
    assert result.stdout == "main;serve;next 30\n"
