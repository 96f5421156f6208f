"""Recordings of targets/pictured.c, and built profiles, for the tests of pictures and exports."""

from tests.support.built_profile import one_thread
from tests.support.harness import Target, build, stakeout, status_of, wait_until

MARKUP_FUNCTION = "</script><img src=x onerror=alert(1)>&amp;]]>'"
MARKUP_THREAD = '<b>"&\\x0a\\xff</b>'


def record_pictured(path, *arguments):
    target = Target([build("pictured.c"), *arguments])
    try:
        assert target.read_line() == "ready"
        wait_until(lambda: status_of(target.pid)["State"][0] == "S", "the main thread blocks")
        stakeout("-p", target.pid, "-d", "600ms", "-r", "1000", "--label", "<i>nightly</i>", "-o", path)
    finally:
        target.kill()
    return path


def convert(*arguments, to):
    stakeout(*arguments, "-o", to)
    return to


# A name in each language's spelling, and what a picture shows of it in 24 columns.
CUT_TO_24 = {
    "acme_corporation::storage_engine::Index::merge": "…ge_engine::Index::merge",
    "acme_corporation::Index::put(std::basic_string<char>, int)": "…n::Index::put(std::bas…",
    "acme_corporation::Table<std::pair<int, a::b> >::get": "…:pair<int, a::b> >::get",
    "acme_corporation::storage_engine::Key::operator<": "…_engine::Key::operator<",
    "acme_corporation::Cursor::operator->() const volatile": "…rsor::operator->() con…",
    "acme_corporation::Key::operator std::string": "…y::operator std::string",
    "acme_corporation::scan::{lambda}::operator()": "scan::{l…da}::operator()",
    "(anonymous namespace)::storage_engine::flush": "…::storage_engine::flush",
    "<acme::storage::Index as core::ops::Drop>::drop::{{closure}}": "…rop>::drop::{{closure}}",
    "github.com/acme/storage.(*Index).Merge.func1": "…ge.(*Index).Merge.func1",
    "com.acme.corporation.storage.Index.compact": "…n.storage.Index.compact",
    "StorageEngineIndex.rebuild (storage_engine_index.py)": "…neIndex.rebuild (stora…",
    "JS:*render /srv/shop/node_modules/views/index.js:12": "JS:*render /srv/shop/no…",
    "libacme_storage_engine.so.6+0x1a2b": "libacme_…ine.so.6+0x1a2b",
    "acme_storage_engine_compact_level_zero": "acme_sto…pact_level_zero",
}


def cut_names():
    """Each name has a seventh of the time, which an SVG gives 24 columns."""
    names, profile = list(CUT_TO_24), one_thread()
    for first in range(7):
        profile.sample(1, names[first::7])
    return profile


def noisy_pair():
    """The largest difference is within noise. One real change is small, and the other a function that is gone."""
    before = one_thread(launched=True).sample(100, ["main", "serve"]).sample(0.2, ["main", "log"])
    after = one_thread(launched=True).sample(104, ["main", "serve"]).sample(1, ["main", "log"])
    return before.sample(3, ["main", "verify", "serve"]), after
