"""Benchmarks: `python3 -m scripts.bench [TOPIC...]`, from the project's root.

A topic is a module of this package with a function `rows()`, and the first line of its docstring describes it:

    def rows() -> Iterator[Row]:
        with started(build("stall.c"), 600) as target:
            yield compare(
                "dump, one thread", "eu-stack", at_most(0.5), unit="s",
                ours=lambda: run(STAKEOUT, "dump", "-p", target.pid).wall_s,
                peer=lambda: run("eu-stack", "-p", target.pid).wall_s,
            )

What topics build on is in `kit`: comparison.py for rows and goals, programs.py for running things.
"""
