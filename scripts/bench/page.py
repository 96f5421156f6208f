"""The HTML page of a million samples over 50,000 distinct stacks, in Chromium."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from tests.support import browser

from .kit import STAKEOUT, Row, at_most, compare, need, run, scratch, tool

SAMPLES, STACKS = 1_000_000, 50_000
OPENING_S = 2.0
FELT_AS_INSTANT_S = 0.1
DRAG_STEPS = 20


def until_drawn_s(page: Any, action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
    return time.perf_counter() - start


def opening_s(page: Any, path: Path) -> float:
    page.goto("about:blank")
    return until_drawn_s(page, lambda: browser.open_page(page, path))


def interactions(page: Any) -> Iterator[tuple[str, Callable[[], object]]]:
    def click(selector: str, x: int, y: int) -> Callable[[], object]:
        box = browser.box_of(page, selector)
        return lambda: page.mouse.click(box["x"] + x, box["y"] + y)

    def press(*keys: str) -> Callable[[], object]:
        turns = cycle(keys)
        return lambda: page.keyboard.press(next(turns))

    yield "switch the metric", press("2", "1")
    yield "invert the graph", press("i")
    yield "colour the threads", press("c")
    yield "pick a thread", click("#threads", 50, 10)
    page.keyboard.press("Escape")
    page.focus("#functions")
    yield "next function", press("ArrowDown")
    page.focus("#search")
    yield "type into the search", press("7", "Backspace")
    page.keyboard.press("Escape")
    yield "zoom the graph", click("#flame", 300, 100)


def rows() -> Iterator[Row]:
    need("chromium", "node")
    with scratch() as folder, browser.browser_page() as page:
        recording, html = folder / "large.stakeout", folder / "large.html"
        run(tool("large_recording"), recording, SAMPLES, STACKS)
        run(STAKEOUT, "report", recording, "-o", html)
        yield compare("open", "the time allowed", at_most(1),
                      ours=partial(opening_s, page, html), peer=lambda: OPENING_S)
        drag = partial(browser.drag_span, page, 0.05, 0.95, DRAG_STEPS)
        yield compare("each step of dragging a span", "what feels instant", at_most(1),
                      ours=lambda: until_drawn_s(page, drag) / DRAG_STEPS, peer=lambda: FELT_AS_INSTANT_S)
        page.keyboard.press("Escape")
        for work, action in interactions(page):
            yield compare(work, "what feels instant", at_most(1), rounds=6,
                          ours=partial(until_drawn_s, page, action), peer=lambda: FELT_AS_INSTANT_S)
