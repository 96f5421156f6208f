"""One page in the browser that STAKEOUT_BROWSER names, used with a real pointer and real keys.

A script error, a dialog or a request to the network fails the next call that reads the page.
"""

import base64
import html
import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.harness import ROOT, wait_until
from tests.support.webdriver import BROWSERS, TIMEOUT_S

NODE_MODULES = ROOT / "tests" / "node_modules"
WIDTH_PX, HEIGHT_PX = 1400, 1100
KEYS = {"Backspace": "\ue003", "Tab": "\ue004", "Enter": "\ue006", "Shift": "\ue008", "Control": "\ue009",
        "Escape": "\ue00c", "End": "\ue010", "Home": "\ue011", "ArrowLeft": "\ue012", "ArrowUp": "\ue013",
        "ArrowRight": "\ue014", "ArrowDown": "\ue015"}

# Waits for a frame first, since that is when a page hears of scrolling and of new sizes.
EVALUATE = """
const answer = arguments[0], root = document.documentElement;
if (!root.dataset.faults) {
    const note = (fault) => (root.dataset.faults = JSON.stringify([...JSON.parse(root.dataset.faults), fault]));
    root.dataset.faults = '[]';
    window.addEventListener('error', ({message, error}) => note(`${message} ${error?.stack}`));
    window.addEventListener('unhandledrejection', ({reason}) => note(String(reason)));
    window.addEventListener('securitypolicyviolation', ({blockedURI}) => note(`asked for ${blockedURI}`));
}
const all = (selector, text = '') =>
    [...document.querySelectorAll(selector)].filter(({textContent}) => textContent.includes(text));
const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
drawn().then(async () => {
    const value = await (%s);
    const requests = performance.getEntriesByType('resource').filter(({name}) => !/^(file|blob|data):/.test(name));
    answer(JSON.stringify({value, faults: [...JSON.parse(root.dataset.faults), ...requests.map(({name}) => name)]}));
}).catch((error) => answer(JSON.stringify({faults: [String(error)]})));
"""

# The middle of the element, where it must be what the pointer meets.
AIM = """(target) => {
    target.scrollIntoView({block: 'nearest'});
    const {left, top, width, height} = target.getBoundingClientRect();
    const point = [Math.round(left + width / 2), Math.round(top + height / 2)];
    return target.contains(document.elementFromPoint(...point)) ? point : null;
}"""


def first(selector, text=""):
    """JavaScript for the first element that matches, and holds the text."""
    return f"all({json.dumps(selector)}, {json.dumps(text)})[0]"


def move_to(x, y):
    return {"type": "pointerMove", "x": round(x), "y": round(y), "duration": 0}


DOWN, UP = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))


class Page:
    def __init__(self, send):
        self.send = send

    def evaluate(self, expression):
        """The expression may use `await`, `all(selector, text)` and `drawn()`."""
        answer = json.loads(self.send("ExecuteAsyncScript", script=EVALUATE % expression, args=[]))
        assert not answer["faults"], "\n".join(answer["faults"])
        return answer.get("value")

    def wait_for(self, expression):
        wait_until(lambda: self.evaluate(f"Boolean({expression})"), expression, TIMEOUT_S)

    def go_to(self, address):
        self.send("Navigate", url=address)

    def text(self, selector):
        return self.evaluate(f"{first(selector)}.innerText.trim()")

    def texts(self, selector):
        """Of the elements that are shown."""
        shown = f"all({json.dumps(selector)}).filter((one) => one.checkVisibility())"
        return self.evaluate(f"{shown}.map((one) => one.innerText.trim())")

    def is_visible(self, selector):
        return bool(self.texts(selector))

    def value(self, selector):
        return self.evaluate(f"{first(selector)}.value")

    def box(self, selector, text=""):
        return self.evaluate(f"{first(selector, text)}.getBoundingClientRect().toJSON()")

    def focus(self, selector):
        self.evaluate(f"{first(selector)}.focus()")

    def use_pointer(self, *actions):
        self.send("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def point_at(self, x, y):
        """By way of the next pixel, since WebKit drops a move to where the pointer already is."""
        self.use_pointer(move_to(x, y + 1), move_to(x, y))

    def click_at(self, x, y):
        self.use_pointer(move_to(x, y), DOWN, UP)

    def click(self, selector, text=""):
        point = self.evaluate(f"({AIM})({first(selector, text)})")
        assert point, f"{selector} is hidden or covered"
        self.click_at(*point)

    def drag(self, *points):
        self.use_pointer(move_to(*points[0]), DOWN, *(move_to(*point) for point in points[1:]), UP)

    def press(self, *keys):
        """Each is a character, a name, or several that are held together: "Shift+Tab"."""
        actions = []
        for chord in keys:
            held = [KEYS.get(key, key) for key in (chord.split("+") if len(chord) > 1 else [chord])]
            actions += [{"type": "keyDown", "value": key} for key in held]
            actions += [{"type": "keyUp", "value": key} for key in reversed(held)]
        self.send("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])

    def fill(self, selector, text):
        self.click(selector)
        self.press("Control+a", *text)

    def travel(self, command):
        """The browser's Back or Forward."""
        address = self.evaluate("location.href")
        self.send(command)
        self.wait_for(f"location.href !== {json.dumps(address)}")

    def save_picture(self, path):
        Path(path).write_bytes(base64.b64decode(self.send("TakeScreenshot")))


@contextmanager
def browser_page():
    start = BROWSERS[os.environ.get("STAKEOUT_BROWSER", "chromium")]
    with tempfile.TemporaryDirectory() as folder, start(Path(folder)) as send:
        send("SetWindowRect", width=WIDTH_PX, height=HEIGHT_PX + 150)
        yield Page(send)


def wait_for_profile(page):
    page.wait_for(first("body:is(.single, .comparison)"))


def open_page(page, path, view="", size=None):
    """Returns once stakeout's page shows its profile. `view` is the address from its "#" on. With a `size`, the page
    is in a frame, since no browser's window gets as narrow as a phone."""
    address = Path(path).as_uri() + view
    page.go_to("about:blank")
    if size:
        outer = Path(path).with_suffix(".frame.html")
        outer.write_text(f'<body style="margin: 0"><iframe style="border: 0" width={size[0]} height={size[1]} '
                         f'src="{html.escape(address)}"></iframe>')
        page.go_to(outer.as_uri())
        page.send("SwitchToFrame", id=0)
        page.evaluate("focus()")
    else:
        page.go_to(address)
    wait_for_profile(page)


def drag_span(page, start, end, steps=3):
    """Drags across the timeline, between two shares of its width."""
    ruler = page.box("#ruler")
    shares = (start + (end - start) * step / steps for step in range(steps + 1))
    page.drag(*((ruler["x"] + share * ruler["width"], ruler["bottom"] + 10) for share in shares))


def open_in_speedscope(page, path):
    """Hands a file to the viewer in the npm package, and returns once that has read it."""
    assert NODE_MODULES.exists(), "run `make tests/node_modules`"
    page.go_to((NODE_MODULES / "speedscope/dist/release/index.html").as_uri())
    page.wait_for(first("#file"))
    page.evaluate(f"""(() => {{
        const chosen = new DataTransfer(), field = {first("#file")};
        chosen.items.add(new File([{json.dumps(path.read_text())}], {json.dumps(path.name)}));
        field.files = chosen.files;
        field.dispatchEvent(new Event('change', {{bubbles: true}}));
    }})()""")
    page.wait_for(first("div", "Left Heavy"))
