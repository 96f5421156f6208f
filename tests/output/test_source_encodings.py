"""Source is shown however it was saved, with the compiler's line numbers."""

import base64
import gzip
import re
import subprocess

import pytest
from tests.support.harness import as_json, stakeout
from tests.support.recorded import record_blocked

C = """#include <stdio.h>
int main(void)
{
    puts("ready"); /* größe 🙂 */
    fflush(stdout);
    getchar(); /* waits */
    return 0;
}
"""
RUST = """fn main() {
    println!("ready"); /* größe 🙂 */
    std::thread::sleep(std::time::Duration::from_secs(60)); /* waits */
}
"""


def build_and_record(source, text, *compiler):
    source.write_bytes(text.encode())
    subprocess.run([*compiler, "-g", source, "-o", source.parent / "app"], check=True)
    return record_blocked(source.parent / "app", source.parent / "run.stakeout")


def assert_shown(path, function="main"):
    rows = as_json("report", path, "--view", f"source={function}")["views"][0]["rows"]
    assert max(rows, key=lambda row: row["wall_incl_s"])["source"].endswith("/* waits */")
    assert any("größe 🙂" in row["source"] for row in rows)
    text = stakeout("report", path, "--view", f"source={function}").stdout
    assert "größe 🙂" in text and "changed" not in text


@pytest.mark.parametrize("built_with", ["\n", "\r\n"], ids=repr)
def test_saved_again_after_the_build(built_with, tmp_path):
    source = tmp_path / "app.c"
    path = build_and_record(source, C.replace("\n", built_with), "clang", "-gdwarf-5")
    for encoding, mark, line_end in [
        ("utf-16-le", "\ufeff", "\r\n"), ("utf-16-be", "\ufeff", "\n"), ("utf-16-le", "", "\n"),
        ("utf-32-le", "\ufeff", "\n"), ("utf-8", "\ufeff", "\r\n"), ("utf-8", "", "\r"), ("utf-16-be", "", "\r"),
    ]:
        source.write_bytes((mark + C.replace("\n", line_end)).encode(encoding))
        assert_shown(path)
    page = stakeout("report", path, "-f", "html").stdout
    data = gzip.decompress(base64.b64decode(re.search(r'id="profile"[^>]*>([^<]+)<', page)[1] + "=="))
    assert b"getchar(); /* waits */" in data and b"changed since" not in data

    source.write_bytes(C.replace("ready", "edited").encode("utf-16"))
    assert "has changed since the build" in stakeout("report", path, "--view", "source=main").stdout


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("text", [C.replace("\n", "\r"), "/* a\rb */\r\r\n" + C], ids=["only CR", "stray CR"])
def test_a_cr_ends_a_line_of_c(compiler, text, tmp_path):
    assert_shown(build_and_record(tmp_path / "app.c", text, compiler))


def test_a_cr_ends_no_line_of_rust(tmp_path):
    path = build_and_record(tmp_path / "app.rs", "/* a\rb */\n" + RUST, "/usr/bin/rustc", "-Cprefer-dynamic")
    assert_shown(path, "app::main")
