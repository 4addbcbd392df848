"""The width and precision of a CPU kernel's arithmetic."""

import re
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


def _remarks(c: Context, place: Place, remarks: dict[Place, list[str]] | None) -> list[str]:
    loops = c.loops(place)[-1:]
    lines = range(loops[0].first, loops[0].last + 1) if loops else [place[1]]
    return [text for line in lines for text in (remarks or {}).get((place[0], line), [])]


def not_vectorized(c: Context) -> Iterator[Finding]:
    seen = set()
    for counts in c.hot:
        place, remarks = counts.place, _remarks(c, counts.place, c.evidence.remarks)
        loop = tuple(c.loops(place))
        if counts.lanes != 1 or loop in seen or c.is_reordered(place):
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
        is_a_sum = "reorder" in reason or "reduction" in reason
        # gcc can put the terms of a sum in vectors, but then adds them one by one all the same.
        if not is_a_sum and "vectorized" in " ".join(_remarks(c, place, c.evidence.timed_remarks)):
            continue
        change: dict[str, bool] = {}
        if c.run.settings.get("vectorize") is False:
            reason, advice, change = "the vectoriser is off", "Turn it on.", {"vectorize": True}
        elif any(text.startswith("vectorized loop") for text in remarks):
            reason = "it made a vector loop, but the runs are too short or the arrays may overlap"
            advice = "Give the innermost loop a longer run over contiguous rows"
            advice += c.worded(".", ", and declare the pointers `restrict`.")
        elif c.evidence.bounds_checked:
            advice, change = "Turn bounds checks off.", {"boundscheck": False}
        elif is_a_sum:
            advice = c.worded(
                "Allow the sum to be reordered with `@njit(fastmath=True)`, or put the j loop "
                "innermost.",
                "Allow the sum to be reordered with -ffast-math or `#pragma omp simd "
                "reduction(+:sum)`, or make the innermost loop one that runs along C.",
            )
            change = {"fastmath": True}
        elif c.is_c:
            advice = (
                "Make the innermost loop run along contiguous memory, with no branch or call in "
                "it. Declare the pointers `restrict`, so that a store to C cannot change A or B."
            )
        else:
            advice = (
                "Count the innermost loop from 0 over contiguous rows or row slices, with no "
                "branch or call in it, and read what it does not change into a local first."
            )
        lanes = c.evidence.vector_bytes // c.problem.format.itemsize
        compiler = (c.run.simulation and c.run.simulation.compiler) or "LLVM"
        reason = re.split(r"\. Enable|; allow", reason)[0].rstrip(".") or "no reason given"
        yield c.finding(
            "not-vectorized",
            place,
            c.loop_share(place) * (0.35 if counts.strides or c.evidence.bounds_checked else 0.75),
            f"Its {units.count(sum(counts.flops.values()))} operations run one at a time; this CPU "
            f"does {lanes}. {compiler}: {reason}.",
            advice,
            **change,
        )
