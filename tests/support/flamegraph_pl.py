"""The real reader of folded stacks."""

import re
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

SCRIPT = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")


def flamegraph(folded_text):
    """The samples in the boxes that flamegraph.pl draws, by name. It must understand every line."""
    if not SCRIPT.exists():
        pytest.skip("needs flamegraph.pl, from libdevel-nytprof-perl")
    result = subprocess.run(["perl", SCRIPT], input=folded_text.encode(), capture_output=True, check=True)
    assert not result.stderr
    boxes = Counter()
    for title in ElementTree.fromstring(result.stdout).findall(".//{*}title"):
        name, count = re.fullmatch(r"(.*) \(([\d,]+) samples, .*\)", title.text).groups()
        boxes[name] += int(count.replace(",", ""))
    return boxes
