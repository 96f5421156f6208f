"""One page of Chromium, with Playwright's own names: `page.click("#theme")`, `page.mouse.move(10, 20)`.

A script error, a dialog or a request to the network fails the call that it happens in, or the next.
"""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.harness import ROOT

NODE_MODULES = ROOT / "tests" / "node_modules"


class Remote:
    def __init__(self, driver, names=()):
        self.driver = driver
        self.names = names

    def __getattr__(self, name):
        return Remote(self.driver, (*self.names, name))

    def __call__(self, *arguments, **options):
        call = {"names": self.names, "parameters": [*arguments, *([options] if options else [])]}
        print(json.dumps(call, default=str), file=self.driver.stdin, flush=True)
        line = self.driver.stdout.readline()
        assert line, "the browser has ended"
        answer = json.loads(line)
        assert not answer["faults"], "\n".join(answer["faults"])
        return answer.get("value")


@contextmanager
def browser_page():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH: run `make setup check`"
    assert NODE_MODULES.exists(), "run `make tests/node_modules`"
    command = ["node", Path(__file__).with_name("browser.js"), chromium]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
        yield Remote(driver)


def open_page(page, path):
    """Returns once stakeout's page shows its profile."""
    page.goto(Path(path).as_uri())
    page.waitForSelector("body:not(.loading)")


def box_of(page, selector):
    return page.evaluate(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")


def drag_span(page, start, end, steps=3):
    """Drags across the timeline, between two shares of its width."""
    ruler = box_of(page, "#ruler")
    page.mouse.move(ruler["x"] + start * ruler["width"], ruler["bottom"] + 10)
    page.mouse.down()
    page.mouse.move(ruler["x"] + end * ruler["width"], ruler["bottom"] + 10, steps=steps)
    page.mouse.up()


def open_in_speedscope(page, path):
    """Hands a file to the viewer in the npm package, and returns once that has read it."""
    page.goto((NODE_MODULES / "speedscope/dist/release/index.html").as_uri())
    page.setInputFiles("#file", path)
    page.waitForSelector("text=Left Heavy")
