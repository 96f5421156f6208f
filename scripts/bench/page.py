"""The HTML page of a million samples over 50,000 distinct stacks, in Chromium."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import mean

from tests.support import browser

from .kit import STAKEOUT, Row, at_most, compare, need, run, scratch, tool

SAMPLES, STACKS = 1_000_000, 50_000
OPENING_S = 2.0
FELT_AS_INSTANT_S = 0.1
DRAG_STEPS = 20

# Timed in the page, since the driver takes longer over a key than the page does.
TIME_EVENTS = """(window.delays = [], ['keydown', 'click', 'pointermove'].forEach((type) => {
    addEventListener(type, ({timeStamp, buttons}) => {
        if (type !== 'pointermove' || buttons) delays.push(drawn().then(() => performance.now() - timeStamp));
    }, true);
}))"""


def until_drawn_s(page: browser.Page, action: Callable[[], object]) -> float:
    """From an event to the frame that shows it, on average."""
    action()
    return float(mean(page.evaluate("Promise.all(delays.splice(0))"))) / 1000


def opening_s(page: browser.Page, path: Path) -> float:
    page.go_to("about:blank")
    start = time.perf_counter()
    browser.open_page(page, path)
    return time.perf_counter() - start


def interactions(page: browser.Page) -> Iterator[tuple[str, Callable[[], object]]]:
    def click(selector: str, x: int, y: int) -> Callable[[], object]:
        page.evaluate(f"{browser.first(selector)}.scrollIntoView({{block: 'nearest'}})")
        box = page.box(selector)
        return lambda: page.click_at(box["x"] + x, box["y"] + y)

    def press(*keys: str) -> Callable[[], object]:
        turns = cycle(keys)
        return lambda: page.press(next(turns))

    yield "switch the metric", press("2", "1")
    yield "invert the graph", press("i")
    yield "colour the threads", press("c")
    yield "pick a thread", click("#threads", 50, 10)
    until_drawn_s(page, press("Escape"))
    page.focus("#functions")
    yield "next function", press("ArrowDown")
    page.focus("#search")
    yield "type into the search", press("7", "Backspace")
    until_drawn_s(page, press("Escape"))
    yield "zoom the graph", click("#flame", 300, 100)


def rows() -> Iterator[Row]:
    need("chromium", "chromedriver")
    with scratch() as folder, browser.browser_page() as page:
        recording, html = folder / "large.stakeout", folder / "large.html"
        run(tool("large_recording"), recording, SAMPLES, STACKS)
        run(STAKEOUT, "report", recording, "-o", html)
        yield compare("open", "the time allowed", at_most(1),
                      ours=partial(opening_s, page, html), peer=lambda: OPENING_S)
        page.evaluate(TIME_EVENTS)
        drag = partial(browser.drag_span, page, 0.05, 0.95, DRAG_STEPS)
        yield compare("each step of dragging a span", "what feels instant", at_most(1),
                      ours=partial(until_drawn_s, page, drag), peer=lambda: FELT_AS_INSTANT_S)
        until_drawn_s(page, lambda: page.press("Escape"))
        for work, action in interactions(page):
            yield compare(work, "what feels instant", at_most(1), rounds=6,
                          ours=partial(until_drawn_s, page, action), peer=lambda: FELT_AS_INSTANT_S)
