"""What works for native code works for Python, from a recording that is read without the interpreter."""

import os
import shutil
import time
from pathlib import Path

import pytest
from tests.support.harness import Target, as_json, folded, growing_durations, rows_by_name, stakeout
from tests.support.python import PYTHON, shown
from tests.support.sampling import await_work, samples_in

FILES = {
    "main.py": "import shop.cart.total\nprint('ready', flush=True)\nshop.cart.total.Cart().add_up()\n",
    "shop/__init__.py": "",
    "shop/cart/__init__.py": "",
    "shop/cart/total.py": ("import fractions, tax\nclass Cart:\n    def add_up(self):\n        while True:\n"
                           "            sum(map(fractions.Fraction, range(300)))\n            tax.rate()\n"),
    "env/site-packages/tax/__init__.py": "def rate():\n    for _ in range(20000): pass\n",
}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    for name, text in FILES.items():
        Path(folder, "app", name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, "app", name).write_text(text)
    path = folder / "shop.stakeout"
    target = Target([PYTHON, folder / "app" / "main.py"], env={"PYTHONPATH": folder / "app/env/site-packages"})
    try:
        assert target.read_line() == "ready"
        await_work(target.pid, 0.01)
        for duration in growing_durations(300, "both libraries are met"):
            stakeout("-p", target.pid, "-d", duration, "-r", 1000, "--archive-source", "--force", "-o", path)
            stacks = folded("report", path)
            if min(samples_in(stacks, "rate (__init__.py)"), samples_in(stacks, "sum")) > 20:
                break
    finally:
        target.kill()
    shutil.rmtree(folder / "app")
    return path


def test_a_module_is_a_top_level_package_or_the_script(recording):
    modules = rows_by_name(as_json("report", recording, "--view", "modules"))
    assert {"main.py", "shop", "tax", "fractions.py", "[built-in]"} <= modules.keys()
    assert not any(name.startswith(("python", "libpython")) for name in modules)


def test_native_applies_to_a_recording(recording):
    plain, native = folded("report", recording), folded("report", recording, "--native")
    assert {stack[0] for stack in plain} == {"<module> (main.py)"}
    assert {stack[0] for stack in native} == {"_start"}
    assert samples_in(native, "Py_BytesMain") == samples_in(native, "<module> (main.py)") == sum(plain.values())


def test_own_code_leaves_out_the_library_and_installed_packages(recording):
    assert set(folded("report", recording, "--own-code")) == {("<module> (main.py)", shown("Cart.add_up", "total.py"))}


def test_source_and_lines(recording):
    listing = stakeout("report", recording, "--view", "source=add_up").stdout
    assert any("%" in line and " 6 " in line and "tax.rate()" in line for line in listing.splitlines()), listing
    assert "total.py:5" in stakeout("report", recording, "--view", "lines", "--own-code").stdout


def test_diff(recording):
    assert "rate (__init__.py)" in rows_by_name(as_json("diff", recording, recording))


@pytest.mark.parametrize("kind", ["svg", "speedscope", "csv"])
def test_formats(recording, kind):
    assert "rate (__init__.py)" in stakeout("report", recording, "-f", kind).stdout


def test_python_has_no_machine_code(recording, disassembler):
    assert "Python" in stakeout("report", recording, "--view", "disasm=add_up", status=2).stderr


def test_source_that_was_edited_since_the_start_is_flagged(start, tmp_path):
    script = tmp_path / "job.py"
    script.write_text("import time\ndef nap(): print('ready', flush=True); time.sleep(1000)\nnap()\n")
    target = start(PYTHON, script)
    target.wait_until_blocked()
    view = ["-p", target.pid, "-d", "50ms", "--view", "source=nap"]
    result = stakeout(*view)
    assert "may have changed" not in result.stdout and "lacks symbols" not in result.stdout + result.stderr
    os.utime(script, (time.time() + 5,) * 2)
    assert "may have changed" in stakeout(*view).stdout
