"""The JDK under test: Debian's, or the one whose folder of programs `make matrix` names in STAKEOUT_JAVA."""

import os
import re
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

from tests.support.harness import TARGETS, cached, figures
from tests.support.sampling import samples_in

PROGRAMS = Path(os.environ.get("STAKEOUT_JAVA", "/usr/bin"))
BY_CPU = ("--metric", "cpu", "--thread", "main")
SOURCES = TARGETS / "java"
SCENES, HANGS = (SOURCES / "shop" / name for name in ("Scenes.java", "Hangs.java"))


@cache
def settings():
    listing = subprocess.check_output([PROGRAMS / "java", "-XshowSettings:properties", "-version"],
                                      stderr=subprocess.STDOUT, text=True)
    return dict(re.findall(r"^ +(\S+) = (.*)$", listing, re.MULTILINE))


def version():
    return int(settings()["java.specification.version"].removeprefix("1."))


def home():
    return Path(settings()["java.home"].removesuffix("/jre"))


def classes(source=SCENES):
    def make(out):
        out.mkdir(exist_ok=True)
        subprocess.run(compiler(out, source), check=True)

    return cached("classes", (version(), source.read_bytes()), make)


def scene(*arguments, flags=(), source=SCENES):
    """The command. A JVM that is killed would leave its file of counters in /tmp."""
    return [PROGRAMS / "java", "-XX:-UsePerfData", "-Xmx128m", *flags, "-cp", classes(source),
            f"shop.{source.stem}", *arguments]


def steady_shares():
    """Its own clock also runs before and after the sampling, so no compilation or new page may change its pace."""
    return scene("shares", flags=["-XX:+UseG1GC", "-Xbatch", "-Xms128m", "-XX:+AlwaysPreTouch"])


def compiler(out, source=SCENES):
    return [PROGRAMS / "javac", "-J-XX:-UsePerfData", "-d", out, source]


def spent(target):
    """The CPU time so far of each function of the scene "shares", by its own clock."""
    target.process.stdin.write(b"\n")
    return Counter(figures(target.read_line()))


def largest_error(stacks, truth):
    """In points."""
    found = {name: samples_in(stacks, f"shop.Scenes.{name}") for name in truth}
    return 100 * max(abs(found[name] / sum(found.values()) - truth[name] / sum(truth.values())) for name in truth)


def line_of(mark, source=SCENES):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if line.endswith(f"// {mark}"))
