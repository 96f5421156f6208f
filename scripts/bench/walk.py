"""Walking a copied stack: our cached rules beside unw_step with its own cache."""

from collections.abc import Iterator

from .kit import Row, Target, build, figures, interleave, run, started, times_as_fast, tool

NESTED_PYTHON = """
def nest(left):
    return sorted([left], key=lambda _: nest(left - 1)) if left else (print("ready", flush=True), input())
nest(8)
"""


def walk_row(work: str, target: Target) -> Row:
    target.wait_until_blocked()
    program = tool("walk_speed")

    def walk(how: str) -> dict[str, float]:
        return figures(run(program, how, target.pid, 0.2).stdout)

    ours, peer = interleave([lambda: walk("cached"), lambda: walk("unw_step")])
    if ours[0]["frames"] != peer[0]["frames"]:
        raise RuntimeError(f"the two walks of {work} differ")
    return Row(
        f"a frame of {work}, {ours[0]['frames']:,.0f} deep", "unw_step, cache on", times_as_fast(5),
        [each["ns_per_frame"] for each in ours], [each["ns_per_frame"] for each in peer], "ns",
    )


def rows() -> Iterator[Row]:
    for depth in (20, 990):
        with started(build("unwind/chain.c"), "deep", depth, "alone") as target:
            yield walk_row("a C program", target)
    with started("/usr/bin/python3", "-c", NESTED_PYTHON) as target:
        yield walk_row("python3", target)
