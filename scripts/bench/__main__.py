"""Measures stakeout beside its peers. Each row is a ratio: the median of its rounds, then their range."""

import argparse
import importlib
import pkgutil
import sys
import traceback
from pathlib import Path
from statistics import median
from types import ModuleType

from .kit import Row, Unavailable

COLUMNS = "  {:<50} {:<26} {:>11} {:>11} {:>8} {:<17} {:<8} {}"


def find_topics() -> dict[str, ModuleType]:
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]) if found.name != "__main__"]
    modules = {name: importlib.import_module(f"{__package__}.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "rows")}


def title_of(topic: ModuleType) -> str:
    return (topic.__doc__ or "").partition("\n")[0]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def format_row(row: Row) -> str:
    ours, peer = (f"{number(median(side))} {row.unit}" for side in (row.ours, row.peer))
    spread = f"({number(min(row.ratios))} to {number(max(row.ratios))})"
    goal, verdict = (str(row.goal), "MISSED" if row.missed else "met") if row.goal else ("", "")
    return COLUMNS.format(row.work, row.beside, ours, peer, number(median(row.ratios)), spread, goal, verdict).rstrip()


def measure(topic: ModuleType, rows: list[Row]) -> bool:
    """Prints each row as it comes, and adds it to `rows`. False if the topic broke down."""
    try:
        for row in topic.rows():
            rows.append(row)
            print(format_row(row), flush=True)
    except Unavailable as reason:
        print(f"  skipped: {reason}")
    except Exception:
        traceback.print_exc()
        return False
    return True


def main() -> int:
    topics = find_topics()
    parser = argparse.ArgumentParser(
        prog="python3 -m scripts.bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="topics:\n" + "\n".join(f"  {name:<12}{title_of(topic)}" for name, topic in topics.items()),
    )
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help="default: all")
    chosen = parser.parse_args().topics or list(topics)
    if unknown := [name for name in chosen if name not in topics]:
        parser.error(f"no topic {unknown[0]}; there are: {', '.join(topics)}")

    rows: list[Row] = []
    broken = []
    print(COLUMNS.format("work", "beside", "ours", "theirs", "ratio", "(range)", "goal", "").rstrip())
    for name in chosen:
        print(f"\n{name}: {title_of(topics[name])}", flush=True)
        if not measure(topics[name], rows):
            broken.append(name)
    judged = [row for row in rows if row.goal]
    print(f"\n{sum(not row.missed for row in judged)} of {len(judged)} goals met")
    if broken:
        print(f"could not be measured: {', '.join(broken)}", file=sys.stderr)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
