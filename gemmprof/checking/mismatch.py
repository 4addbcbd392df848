"""Say where and how a wrong result differs, and what mistake it looks like."""

from collections.abc import Callable

import numpy as np

from ..backends.base import HostArray
from ..core.problem import Problem

SURVEY_FLOPS = 1 << 35  # the most that is spent on mapping the damage
SURVEY_ELEMENTS = 1 << 22


def describe_mismatch(
    problem: Problem,
    arrays: tuple[HostArray, HostArray, HostArray],
    product: int,
    place: tuple[int, int],
    expected: float,
    allowed: float,
) -> str:
    a, b, c = arrays
    index = ", ".join(map(str, (product, *place) if problem.batch > 1 else place))
    text = f"C[{index}] is {float(c[place]):.8g}; it should be {expected:.8g}."
    affordable = min(SURVEY_FLOPS // (2 * problem.K), SURVEY_ELEMENTS) // problem.N
    rows = np.unique(
        [place[0], *np.linspace(0, problem.M - 1, min(problem.M, affordable), dtype=int)]
    )
    precision = np.float64 if c.itemsize == 8 else np.float32
    a, b, got = (np.asarray(array, precision) for array in (a, b, c[rows]))
    want = a[rows] + b[rows] if problem.op == "add" else a[rows] @ b
    wrong = ~(np.abs(got - want) <= allowed)
    wrong[np.searchsorted(rows, place[0]), place[1]] = True
    bad_rows, bad_columns = rows[wrong.any(axis=1)], np.flatnonzero(wrong.any(axis=0))
    text += (
        f" {wrong.sum():,} of {wrong.size:,} {'' if len(rows) == problem.M else 'sampled '}"
        f"elements are wrong, in rows {bad_rows[0]} to {bad_rows[-1]}"
        f" and columns {bad_columns[0]} to {bad_columns[-1]}."
    )
    return f"{text} {_diagnose(problem, a, b, rows, got, want, wrong, allowed)}".rstrip()


def _diagnose(
    problem: Problem,
    a: HostArray,
    b: HostArray,
    rows: HostArray,
    got: HostArray,
    want: HostArray,
    wrong: HostArray,
    allowed: float,
) -> str:
    if not np.isfinite(got[wrong]).all():
        return "They include NaN or infinity: an element was never set, or a read is out of bounds."
    if not got[wrong].any():
        return "They are all zero: the loops or the grid do not cover C."
    if np.abs(got - want).max() < 0.1 and problem.K > 1:
        hint = " If it uses TF32, as tl.dot does by default, pass --dtype tf32."
        close = f"They are close, but less accurate than {problem.dtype} should be."
        return close + hint * (problem.dtype == "float32")
    guesses: dict[str, Callable[[], HostArray]] = {"twice the right result": lambda: 2 * want}
    if problem.op != "add":
        guesses |= {
            "the transpose of the product": lambda: (a @ b[:, rows]).T,
            "A @ B.T": lambda: a[rows] @ b.T,
            "A.T @ B": lambda: a.T[rows] @ b,
            "B @ A": lambda: b[rows] @ a,
            "the sum without its last term": lambda: want - np.outer(a[rows, -1], b[-1]),
            "the sum without its first term": lambda: want - np.outer(a[rows, 0], b[0]),
            "only the last term of the sum": lambda: np.outer(a[rows, -1], b[-1]),
        }
    for name, guess in guesses.items():
        try:
            if (np.abs(got - guess()) <= 4 * allowed).all():
                return f"The result is {name}."
        except (ValueError, IndexError):  # the shapes rule this mistake out
            continue
    return ""
