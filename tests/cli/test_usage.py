"""What stakeout says to a wrong command line, and about itself."""

import re
import shlex

import pytest
from tests.support.harness import HAS_ZYDIS_4, stakeout

COMMANDS = ["record", "dump", "top", "watch", "report", "diff"]

# No process can have this id, so a command line that is wrongly accepted attaches to nothing.
P = "-p 2147483647"

REFUSALS = [
    ("", "no process to look at", "--help"),
    (f"{P} -d 5x", '"5x" is not a length of time', "1m30s"),
    (f"{P} -d 0", "leaves no time", "Ctrl-C"),
    (f"{P} -d -5", '"-5" is not a length of time', None),
    (f"{P} -d 99999999999999999999h", "more than a year", None),
    (f"{P} -d", "--duration needs a value", None),
    (f"{P} -r 0", "from 1 to 10000", None),
    (f"{P} -F 10001", "from 1 to 10000", None),
    (f"{P} -r 99.5", "whole number", None),
    ("-p redis", '"redis" is not a process id', "pgrep"),
    ("-p 0", '"0" is not a process id', None),
    ("-p 4294967297", '"4294967297" is not a process id', None),
    ("-p ,", "list of processes is empty", None),
    ("-p -d 5", "-p needs a process id", "found no process"),
    ("-p '' -d 5", "-p needs a process id", "found no process"),
    (f"{P} -- true", "only one of them", "-d"),
    (f"{P} --duraton 5", "unknown option --duraton", "--duration"),
    (f"{P} --inlines", "unknown option --inlines", "--no-inlines"),
    (f"{P} --by", "--by could be --by-thread or --by-process", None),
    ("version", 'unknown command "version"', "--version"),
    ("help nosuch", 'unexpected "nosuch"', "lists the commands"),
    (f"{P} -z", "unknown option -z", "--help"),
    (f"{P} -children", "unknown option -c", "--children"),
    (f"{P} --freeze=yes", "--freeze takes no value", None),
    (f"{P} -f foldde", '"foldde" is not table', "folded"),
    (f"{P} -f flamegraph", '"flamegraph" is not table', "-o NAME.svg"),
    (f"{P} --sort cpu", "excl, incl or name", "--metric cpu"),
    (f"{P} --view tree,lines", "no view 'tree,lines'", "repeat the option"),
    (f"{P} --metric memory", "wall, cpu or wait", None),
    (f"{P} --sort", "excl, incl or name", None),
    (f"{P} --limit many", "not a number of rows", None),
    (f"{P} --time 5s", "not a span", None),
    (f"{P} --time 10s..5s", "does not end after it starts", None),
    (f"{P} --time 25:00..", "not a time of day", "14:03:07"),
    (f"{P} --time 14:03.5..", "not a time of day", None),
    (f"{P} --time '..14:03 CET'", "not a time of day", "+01:00"),
    (f"{P} --view nosuch", "nosuch", None),
    (f"{P} --focus '('", "not a regular expression", None),
    (f"{P} --debug-dir nosuch", "No such file", None),
    (f"{P} --source-dir /dev/null", "not a folder", None),
    (f"{P} --debuginfod", "DEBUGINFOD_URLS", None),
    (f"{P} --script s", "--script is for report, not for record", None),
    (f"{P} -o --force", "--output needs a value", None),
    (f"{P} -o a.stakout", "cannot tell the format", ".stakeout"),
    (f"{P} -o a.txt -o ./a.txt", "are one file", None),
    (f"{P} -o a.stakeout -o b.stakeout", "one recording is enough", None),
    (f"{P} -o a.stakeout -f json", "nowhere to go", "-o -"),
    (f"{P} --archive-source", "needs a recording", None),
    (f"{P} dump", 'unexpected "dump"', "comes first"),
    ("dmup", 'unknown command "dmup"', "dump"),
    ("top 4121", 'unexpected "4121"', "-p 4121"),
    ("dump sleep one", "dump reads one core file, and got 2", "-- sleep"),
    ("./solver", 'unexpected "./solver"', "stakeout -- ./solver"),
    ("a.stakeout", 'unexpected "a.stakeout"', "stakeout report a.stakeout"),
    ("dump ./shop core.4121", "dump reads one core file, and got 2", "names its program: stakeout dump core.4121;"),
    ("dump core.1 core.2", "dump reads one core file, and got 2", "once for each core"),
    (f"dump {P} --sort name", "not for dump", None),
    (f"dump {P} --hide '('", "not a regular expression", None),
    (f"{P} --kill", "--kill ends a launched command", "never ends"),
    ("--name '('", "not a regular expression", None),
    ("--name -d 5", "--name needs a value", None),
    ("--name nosuch -- true", "--name attaches", "-d"),
    ("dump --name nosuch core.1", "not both", None),
    (f"{P} --stall 1s", "--stall is for watch, not for record", None),
    ("watch", "no process to look at", "--name"),
    (f"watch {P} --stall 1ms", "less than 10ms", None),
    (f"watch {P} --stall 100ms -r 10", "too few", "50"),
    (f"watch {P} --stall 1s --thread 9-1", "runs backwards", None),
    (f"watch {P} --thread 1", "--thread narrows --stall", None),
    (f"watch {P} --every 0", "less than 100ms", None),
    (f"watch {P} --keep soon", "not a length of time", None),
    (f"watch {P} --cpu 0", "not a percentage", None),
    (f"watch {P} --cpu 1e3", "not a percentage", None),
    (f"watch {P} --max-size 5X", "not a size", None),
    (f"watch {P} --max-size 0", "not a size", None),
    (f"watch {P} -f pprof", "-f is for the spans of --every", "stakeout report"),
    (f"watch {P} -o a.stakeout", "is no folder", "incidents/"),
    (f"watch {P} -o /dev/null", "is no folder", None),
    (f"watch {P} -o a -o b", "one folder", None),
    (f"watch {P} -o a --exec 'nosuch --flag'", 'no program "nosuch"', "no shell"),
    (f"""watch {P} --exec 'echo "a'""", "a quote is not closed", None),
    (f"watch {P} -e page-faults", "not for watch", None),
    ("report", "needs a recording", "-o"),
    ("report a.stakeout -d 5", "is for record, dump, top and watch, not for report", None),
    ("report a.stakeout --script s -o a.txt", "each report would replace", "lines"),
    ("diff a.stakeout", "needs two recordings", "--before"),
    ("diff --before a b", "needs --after too", None),
    ("diff a --before b --after c", "a follows neither", None),
    ("diff --before /dev/null /dev/../dev/null --after c", "twice", None),
    ("diff --before a /dev/null --after /dev/null", "twice", None),
    ("diff /dev/null /dev/null --fail-above 5", "twice", None),
    ("diff a b --fail-above much", "not a percentage", None),
    ("report a --fail-above 5", "is for diff", None),
]


@pytest.mark.parametrize("line, cause, cure", REFUSALS)
def test_wrong_usage_is_refused_with_its_cause(line, cause, cure, tmp_path):
    result = stakeout(*shlex.split(line), status=2, cwd=tmp_path, env={})
    first, *rest = result.stderr.splitlines()
    assert first.startswith("stakeout: ") and cause in first
    assert len(rest) <= 1 and (cure is None or cure in rest[0])
    assert result.stdout == "" and not list(tmp_path.iterdir())


def test_a_refusal_escapes_control_characters():
    assert '"\\x1b[2J"' in stakeout("-d", "\x1b[2J", status=2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_leads_with_examples_and_fits_a_terminal(command):
    text = stakeout(command, "--help").stdout
    assert text == stakeout("help", command).stdout
    assert text.splitlines()[2] == "Examples" and text.splitlines()[3].startswith("  stakeout ")
    assert max(map(len, text.splitlines())) <= 80
    assert ("--pid" in text) == (command in ("record", "dump", "top", "watch"))


def test_plain_help_names_every_command():
    assert re.findall(r"^  ([a-z]+)  +[A-Z]", stakeout("-h").stdout, re.M) == COMMANDS


def test_version():
    assert stakeout("--version").stdout == "stakeout 0.1.0" + ("\n" if HAS_ZYDIS_4 else " (without disassembly)\n")
