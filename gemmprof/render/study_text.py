"""Comparisons, studies and tuning in the terminal."""

from rich.console import Console

from ..analysis.compare import Comparison, Comparisons
from ..core import units
from ..core.run import Counter
from .run_text import counter_value
from .terminal import table, text

MOST_MOVED = 6


def speedup_interval(comparison: Comparison) -> str:
    return " to ".join(map(units.figure, comparison.ci95)) if comparison.ci95 else "unknown"


def show_comparisons(out: Console, result: Comparisons) -> None:
    colours = {"faster": "green", "slower": "red"}
    rows = [
        (
            *(c.baseline, c.candidate, c.problem),
            *map(units.seconds, (c.baseline_s, c.candidate_s)),
            f"{units.figure(c.speedup)}x",
            speedup_interval(c),
            text(c.verdict, colours.get(c.verdict, "")),
        )
        for c in result.comparisons
    ]
    headers = ("baseline", "candidate", "problem", ">before", ">after", ">speed-up", "95% interval")
    out.print(table((*headers, "verdict"), rows))
    for method in dict.fromkeys(c.method for c in result.comparisons):
        out.print(text(f"Method: {method}.", "dim"))
    for comparison in result.comparisons[:4]:
        moved = [
            (
                m.counter,
                *(
                    counter_value(m.counter, Counter(v, "counted"))
                    for v in (m.baseline, m.candidate)
                ),
                m.source,
            )
            for m in comparison.counters[:MOST_MOVED]
        ]
        if moved:
            out.print()
            out.print(
                table((f"moved in {comparison.candidate}", ">before", ">after", "source"), moved)
            )
    if result.gate:
        out.print(text(f"\nGate {result.gate}.", "bold red" if result.failed else "green"))
