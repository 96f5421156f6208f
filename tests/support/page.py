"""Reading and pointing at the parts of stakeout's HTML page."""

import json
import shlex

import pytest
from tests.support.browser import first
from tests.support.built_profile import one_thread
from tests.support.harness import as_json, rows_by_name

FLAME_ROW_PX = 18

# A list builds only the rows in view, and the columns that fit. So for a moment it gets room for all.
READ_ROWS = """async (list) => {
    const section = list.closest('section');
    section.style.cssText = `width: 1300px; height: ${list.scrollHeight + 400}px`;
    await drawn();
    const rows = [...list.firstChild.children].map((row) => ({
        kind: row.className.replace('cursor', '').trim(),
        name: row.querySelector('function-name')?.label.name ?? row.querySelector('code')?.textContent ?? null,
        text: row.innerText,
        seconds: [...row.querySelectorAll('data')].map(({value}) => value / 1e9),
    }));
    section.style.cssText = '';
    return rows;
}"""


def shop():
    profile = one_thread().sample(5, ["main", "parse", "hash"]).sample(1, ["main", "parse"])
    return profile.sample(1, ["main", "send", "hash"]).sample(3, ["main", "send", "operator()"], "io")


def rows_of(page, list_id):
    return page.evaluate(f"({READ_ROWS})({first('#' + list_id)})")


def function_names(page):
    return [row["name"] for row in rows_of(page, "functions")]


def thread_names(page):
    """Of the rows in view."""
    return page.texts("#threads .name")


def box_point(page, share, depth):
    page.evaluate(f"{first('#flame')}.scrollIntoView({{block: 'nearest'}})")
    flame = page.box("#flame-canvas")
    return flame["x"] + share * flame["width"], flame["y"] + (depth + 0.5) * FLAME_ROW_PX


def tooltip_at(page, share, depth):
    page.point_at(*box_point(page, share, depth))
    return page.texts("#tooltip div") or None


def colour_at(page, selector, share, y):
    code = "(canvas, share, y) => [...canvas.getContext('2d').getImageData(share * canvas.width, y, 1, 1).data]"
    return page.evaluate(f"({code})({first(selector)}, {json.dumps(share)}, {y})")


def close_to(*seconds):
    return pytest.approx(list(seconds), abs=1e-6)


def times_of(row, metric):
    return close_to(row[f"{metric}_excl_s"], row[f"{metric}_incl_s"])


def options_shown(page):
    return shlex.split(page.text("#filters"))


def assert_figures_are_the_command_lines(page, recording, metric, *options):
    """The options are also those that the page says it has in force."""
    assert options_shown(page) == ["--metric", metric, *options]
    report = as_json("report", recording, *options_shown(page))
    expected = {name: times_of(row, metric) for name, row in rows_by_name(report).items() if row[f"{metric}_incl_s"]}
    assert expected and {row["name"]: row["seconds"] for row in rows_of(page, "functions")} == expected
    totals = [float(page.value(f"#total-{kind} data")) / 1e9 for kind in ("wall", "cpu")]
    assert totals == close_to(report["total"]["wall_s"], report["total"]["cpu_s"])
