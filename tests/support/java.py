"""The JDK under test: Debian's, or the one whose folder of programs `make matrix` names in STAKEOUT_JAVA."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

from tests.support.harness import TARGETS, cached

PROGRAMS = Path(os.environ.get("STAKEOUT_JAVA", "/usr/bin"))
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
        subprocess.run([PROGRAMS / "javac", "-d", out, source], check=True)

    return cached("classes", (version(), source.read_bytes()), make)


def scene(*arguments, flags=(), source=SCENES):
    """The command. A JVM that is killed would leave its file of counters in /tmp."""
    return [PROGRAMS / "java", "-XX:-UsePerfData", "-Xmx128m", *flags, "-cp", classes(source),
            f"shop.{source.stem}", *arguments]


def line_of(mark, source=SCENES):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if line.endswith(f"// {mark}"))
