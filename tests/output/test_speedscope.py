"""speedscope's files, opened in its own viewer."""

import json

import pytest
from tests.support.browser import first, open_in_speedscope
from tests.support.page import shop
from tests.support.pictured import convert

pytestmark = pytest.mark.alone


def test_speedscope_opens_our_file_with_our_figures(browser, tmp_path):
    profile = shop().thread(4122, "<b>logger").sample(10, ["log"], "sleep")
    path = convert("report", profile.save(tmp_path / "run.stakeout"), to=tmp_path / "run.speedscope.json")
    open_in_speedscope(browser, path)
    browser.press("3")
    browser.wait_for(first("td", "hash"))
    row = browser.evaluate(first("tr", "parse") + ".innerText")
    assert row.split() == ["6.00s", "(60%)", "1.00s", "(10%)", "parse"]

    file = json.loads(path.read_text())
    assert [thread["name"] for thread in file["profiles"]] == ["shop (4121)", "<b>logger (4122)"]
    leaves = [file["shared"]["frames"][stack[-1]]["name"] for stack in file["profiles"][0]["samples"]]
    assert leaves == ["hash", "parse", "hash", "operator()"]
    assert file["profiles"][0]["weights"] == [5e9, 1e9, 1e9, 3e9]


def test_a_selection_without_samples_opens(browser, tmp_path):
    recording = shop().save(tmp_path / "run.stakeout")
    open_in_speedscope(browser, convert("report", recording, "--state", "lock", to=tmp_path / "empty.speedscope.json"))
    browser.wait_for(first("div", "no samples"))
