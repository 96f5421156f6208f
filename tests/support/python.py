"""The interpreter under test: Debian's, or the one that `make matrix` names in STAKEOUT_PYTHON."""

import os
import subprocess
from functools import cache

from tests.support.harness import TARGETS

PYTHON = os.environ.get("STAKEOUT_PYTHON", "/usr/bin/python3")
SCENES = TARGETS / "python" / "scenes.py"


@cache
def config(name):
    """A variable of the interpreter's build."""
    code = f"import sysconfig; print(sysconfig.get_config_var({name!r}) or '')"
    return subprocess.check_output([PYTHON, "-c", code], text=True).strip()


def minor():
    return int(config("VERSION").split(".")[1])


def is_free_threaded():
    return config("Py_GIL_DISABLED") == "1"


def shown(qualified_name, file=SCENES.name):
    """A function's name in a report. Versions before 3.11 know no qualified one."""
    return f"{qualified_name if minor() >= 11 else qualified_name.rpartition('.')[2]} ({file})"


def line_of(mark, source=SCENES):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if line.endswith(f"# {mark}"))
