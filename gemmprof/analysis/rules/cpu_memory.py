"""How a CPU kernel walks through memory."""

import re
from collections.abc import Iterator

from ...core import units
from ...core.convention import C_ORDER
from ...core.evidence import Finding
from ..context import Context


def _elements(c: Context, *statements: str) -> list[str]:
    """In C, A[i, k] is written as A(i, k), for the element however the kernel indexes it."""
    return [one.replace("[", "(").replace("]", ")") if c.is_c else one for one in statements]


def _loop_order(c: Context) -> str:
    """The order that walks along memory, which depends on how the operands lie."""
    placements = c.run.convention.placements if c.run.convention else C_ORDER
    a_by_columns, b_by_columns, c_by_columns = (one.column_major for one in placements)
    if not (b_by_columns or c_by_columns):
        first, then = _elements(c, "a = A[i, k]", "C[i, j] += a * B[k, j]")
        return (
            "Make the innermost loop run along the last index. Order the loops i, k, j with "
            f"`{first}` outside `{then}`, or transpose B first."
        )
    if a_by_columns and c_by_columns:
        first, then = _elements(c, "b = B[k, j]", "C[i, j] += A[i, k] * b")
        return (
            "The columns of A and C are contiguous, so make the innermost loop run down one. "
            f"Order the loops j, k, i with `{first}` outside `{then}`."
        )
    if b_by_columns and not a_by_columns:
        return "A and B are both contiguous along k, so make the sum over k the innermost loop."
    return "No loop order walks along all three operands. Copy A and B so that both run along k."


def strided_access(c: Context) -> Iterator[Finding]:
    total = c.accesses
    for place, counts in c.counts.items():
        for operand, stride in counts.strides.items():
            accesses = counts.operands[operand].accesses if operand in counts.operands else 0
            if stride < 64 or accesses < 0.15 * total or c.is_reordered(place):
                continue
            missed = counts.operands[operand].misses.get("L1", 0) / accesses
            name = "a temporary" if operand == "other" else operand
            yield c.finding(
                "strided-access",
                place,
                c.loop_share(place) * (0.7 + 0.25 * min(1, missed)),
                f"Each step jumps {stride:,} bytes through {name}, so it uses one element of every "
                f"cache line; {units.percent(missed)} of these {units.count(accesses)} "
                "accesses miss L1.",
                _loop_order(c),
            )
            break


def cache_conflict(c: Context) -> Iterator[Finding]:
    padded = (
        {counts.place: counts for counts in c.evidence.padded.lines} if c.evidence.padded else {}
    )
    for place, counts in c.counts.items():
        if place not in padded or counts.traffic.accesses < 0.15 * c.accesses:
            continue
        if c.is_reordered(place):
            continue
        before, after = counts.traffic.misses, padded[place].traffic.misses
        saved = {
            k: before[k] - after.get(k, 0)
            for k in before
            if k != "TLB" and before[k] > 3 * after.get(k, 0)
        }
        level = max(saved, key=saved.__getitem__, default=None)
        if level is None or (rate := saved[level] / counts.traffic.accesses) < 0.08:
            continue
        step = 64 // c.problem.format.itemsize
        sizes = {name: getattr(c.problem, name) + step for name in ("N", "K")}
        yield c.finding(
            "cache-conflict",
            place,
            c.loop_share(place) * min(0.7, 0.3 + rate),
            f"Rows are a multiple of a power of two apart, so they fall in the same {level} sets: "
            f"{units.count(before[level])} simulated misses, against "
            f"{units.count(after.get(level, 0))} with the rows padded.",
            f"Pad each row by {step} elements, or copy the part being reused into a contiguous "
            f"buffer. A size such as N={sizes['N']} avoids it.",
            **sizes,
            M=c.problem.M + step * (c.problem.M == c.problem.N),
        )


def non_contiguous(c: Context) -> Iterator[Finding]:
    for place in [counts.place for counts in c.hot[:1]] or [c.hottest]:
        used = set(re.findall(r"\w+", c.text(place)))
        if names := sorted(used.intersection(c.evidence.any_layout.get(place[0], ()))):
            yield c.finding(
                "non-contiguous",
                place,
                c.loop_share(place) * (0.76 if c.hot and c.hot[0].lanes == 1 else 0.15),
                f"Numba types {', '.join(names)} with layout 'A', so every index is multiplied by "
                "a stride that is known only at run time.",
                "In a signature write `float32[:, ::1]` rather than `float32[:, :]`. Slice rows, "
                "not columns or blocks, or copy a block with np.ascontiguousarray.",
            )
