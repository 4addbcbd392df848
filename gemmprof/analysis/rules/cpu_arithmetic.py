"""The width and precision of a CPU kernel's arithmetic."""

import ast
from collections.abc import Iterator

from ...core import units
from ...core.evidence import Finding, Place
from ..context import Context


def mixed_precision(c: Context) -> Iterator[Finding]:
    for counts in c.hot if c.problem.dtype == "float32" else ():
        wide = sum(n for kind, n in counts.flops.items() if kind.startswith("float64"))
        if wide > 0.2 * sum(counts.flops.values()):
            yield c.finding(
                "mixed-precision",
                counts.place,
                c.loop_share(counts.place) * 0.4,
                f"The operands are float32, but {units.count(wide)} operations here are float64, "
                f"with {units.count(counts.conversions)} conversions.",
                c.widen_advice(counts.place),
            )


def _remarks(c: Context, place: Place) -> list[str]:
    loops = c.around(place, ast.For, ast.While)[-1:]
    lines = range(loops[0].lineno, loops[0].end_lineno + 1) if loops else [place[1]]
    return [text for line in lines for text in c.evidence.remarks.get((place[0], line), [])]


def not_vectorized(c: Context) -> Iterator[Finding]:
    seen = set()
    for counts in c.hot:
        place, remarks = counts.place, _remarks(c, counts.place)
        loop = tuple(node.lineno for node in c.around(place, ast.For, ast.While))
        if counts.lanes != 1 or loop in seen:
            continue
        seen.add(loop)
        reasons = [
            text.removeprefix("loop not vectorized: ")
            for text in remarks
            if ": " in text or "cost-model" in text
        ]
        reason = next(
            (r for r in reasons if "reorder" in r or "reduction" in r),
            reasons[0] if reasons else "",
        )
        change: dict[str, bool] = {}
        if c.run.settings.get("vectorize") is False:
            reason, advice, change = "the vectoriser is off", "Turn it on.", {"vectorize": True}
        elif any(text.startswith("vectorized loop") for text in remarks):
            reason = "it made a vector loop, but the runs are too short or the arrays may overlap"
            advice = "Give the innermost loop a longer run over contiguous rows."
        elif c.evidence.bounds_checked:
            advice, change = "Turn bounds checks off.", {"boundscheck": False}
        elif "reorder" in reason or "reduction" in reason:
            advice = (
                "Allow the sum to be reordered with `@njit(fastmath=True)`, or put the j loop "
                "innermost."
            )
            change = {"fastmath": True}
        else:
            advice = (
                "Count the innermost loop from 0 over contiguous rows or row slices, with no "
                "branch or call in it, and read what it does not change into a local first."
            )
        lanes = c.evidence.vector_bytes // c.problem.format.itemsize
        yield c.finding(
            "not-vectorized",
            place,
            c.loop_share(place) * (0.35 if counts.strides or c.evidence.bounds_checked else 0.75),
            f"Its {units.count(sum(counts.flops.values()))} operations run one at a time; this CPU "
            f"does {lanes}. LLVM: {reason.split('. Enable')[0].rstrip('.') or 'no reason given'}.",
            advice,
            **change,
        )
