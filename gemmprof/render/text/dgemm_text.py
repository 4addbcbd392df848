"""The DGEMM benchmark in the terminal."""

from rich.console import Console

from ...core import units
from ...core.dgemm import Dgemm
from .run_text import heading, summary
from .terminal import facts, table, text


def show_dgemm(out: Console, result: Dgemm) -> None:
    if result.numpy_config:
        out.print(text(result.numpy_config), soft_wrap=True)
    out.print(text(f"DGEMM: {heading(result.run)}", "bold"))
    times = {"creation": result.creation_s, "matmul": result.matmul_s, "total": result.total_s}
    speeds = {
        "first": result.first_gflops,
        "best": result.best_gflops,
        "median": result.median_gflops,
    }
    out.print(
        facts(
            [
                ("result", dict(summary(result.run))["result"]),
                *((f"{name} time", s and units.seconds(s)) for name, s in times.items()),
                *((name, g and f"{units.figure(g)} GFLOP/s") for name, g in speeds.items()),
            ]
        )
    )
    if result.run.time:
        rows = [
            (index, units.seconds(seconds), units.figure(result.gflops(seconds)))
            for index, seconds in enumerate(result.iterations_s, 1)
        ]
        out.print()
        out.print(table((">iteration", ">time", ">GFLOP/s"), rows))
        note = f"Timed on the {result.run.time.clock} clock, synchronised, without compilation."
        out.print(text(note, "dim"))
