"""While a target is sampled, large compressed sections are inflated only where they are read."""

import random
import signal
from pathlib import Path

import pytest
from tests.support.elf_files import ElfFile
from tests.support.harness import build, cached, status_of
from tests.support.naming import NAMER, PLAIN, ask, assert_inlined_chain, converse, marks, names, plain, run, symbols


@pytest.fixture(scope="module")
def padded():
    """plain.c's unit and lines lie between two fillers, so they are passed before they are asked for."""
    filler = build("names/filler.s", "-c", "-g0", "-gz=zlib", name="filler.o")
    return cached("padded", (filler, plain()),
                  lambda out: run("gcc", "-O2", "-g", "-gz=zlib", filler, PLAIN, filler, "-o", out))


def test_the_answers_are_those_of_a_whole_section(padded):
    assert_inlined_chain(padded, marks(padded)["inlined"][0], "--background")
    addresses = list(range(min(symbols(padded)[name] for name in ("main", "outer")), symbols(padded)["_fini"]))
    random.Random(1).shuffle(addresses)
    assert ask(["--background", padded], [*addresses, "advice"]) == ask([padded], [*addresses, "advice"])


def test_what_is_not_read_takes_no_memory(start, padded):
    def peak_mb(*options):
        namer = start(NAMER, *options, padded, ready=False)
        assert len(converse(namer, f"{marks(padded)['inlined'][0].address:x}")) == 3
        worker = int(Path(f"/proc/{namer.pid}/task/{namer.pid}/children").read_text())
        return int(status_of(worker)["VmHWM"].split()[0]) / 1024

    assert peak_mb("--background") < peak_mb() - 30


@pytest.mark.parametrize("section", [".debug_info", ".debug_line"])
@pytest.mark.parametrize("damage", ["checksum", "middle", "end cut off"])
def test_damage_anywhere_in_the_stream_is_reported(padded, tmp_path, section, damage):
    file = ElfFile(padded)
    stream = bytearray(file.contents(section))
    if damage == "end cut off":
        del stream[-100:]
    else:
        stream[-1 if damage == "checksum" else len(stream) // 2] ^= 0x55
    program, address = file.replace(section, stream).save(tmp_path / "app"), marks(padded)["inlined"][0].address
    [advice] = ask(["--background", program], [address, "advice"])[1]
    assert f"the compressed data of {section} is damaged" in advice
    assert names(program, address, "--background")[-1] == "outer"


def test_a_blocked_sigsegv_does_no_harm(padded):
    def block():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGSEGV])

    assert_inlined_chain(padded, marks(padded)["inlined"][0], "--background", preexec_fn=block)
