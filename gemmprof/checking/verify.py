"""Check a result against a float64 reference that uses neither BLAS nor a compiler.

A small product is checked in full. For a large one, Freivalds' test (C·x against A·(B·x)) ranks
every row by how far off it is, in the time of a few matrix-vector products; the worst rows, the
edges and some random ones are then checked exactly. So each verdict rests on a direct comparison
of elements, with one tolerance.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..backends.base import HostArray
from ..core.problem import Problem
from ..core.run import Verification
from .mismatch import describe_mismatch
from .operands import CHUNK, MEAN_SQUARE

FULL_CHECK_FLOPS = 1 << 27
WORST_ROWS, RANDOM_ROWS, PROBES = 6, 4, 2


def typical_size(problem: Problem) -> float:
    """The root mean square of an element of the result, which errors are measured against."""
    return 1.0 if problem.op == "add" else MEAN_SQUARE * math.sqrt(problem.K)


def tolerance(problem: Problem, growth: float = 1.0) -> float:
    """The largest error allowed.

    Rounding errors in a sum of K terms add up like a random walk; summed one by one, the worst of
    millions of elements reaches about 2.5·eps·√K. The second term is for rounding the operands and
    the result. A dropped term costs at least 0.4/√K, so it shows in float32 up to K = 300,000.
    """
    number = problem.format
    return growth * (10 * number.accumulator_eps * math.sqrt(problem.K) + 6 * number.eps)


def verify(
    problem: Problem, A: HostArray, B: HostArray, C: HostArray, growth: float = 1.0
) -> Verification:
    limit, scale = tolerance(problem, growth), typical_size(problem)
    full = problem.op == "add" or problem.flops <= FULL_CHECK_FLOPS * problem.batch
    method = "every element" if full else "Freivalds' test, then exact rows"
    A, B, C = (array.reshape(-1, *array.shape[-2:]) for array in (A, B, C))
    worst = 0.0
    with np.errstate(all="ignore"):
        for index, (a, b, c) in enumerate(zip(A, B, C, strict=True)):
            rows = np.arange(problem.M) if full else _suspect_rows(a, b, c)
            for part in _chunks(len(rows), max(problem.N, problem.K)):
                chosen = rows[part]
                expected = _reference(problem, a, b, chosen)
                errors = np.abs(c[chosen].astype(np.float64) - expected) / scale
                error = float(errors.max())
                if not error <= limit:
                    row, column = np.unravel_index(np.argmax(errors), errors.shape)
                    place = (int(chosen[row]), int(column))
                    detail = describe_mismatch(
                        problem, (a, b, c), index, place, expected[row, column], limit * scale
                    )
                    finite = error if math.isfinite(error) else None
                    return Verification(False, finite, limit, method, detail)
                worst = max(worst, error)
    return Verification(True, worst, limit, method)


def _chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(1, CHUNK // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def _reference(problem: Problem, a: HostArray, b: HostArray, rows: HostArray) -> HostArray:
    left = a[rows].astype(np.float64)
    if problem.op == "add":
        return np.asarray(left + b[rows].astype(np.float64))
    total = np.zeros((len(rows), problem.N))
    for part in _chunks(problem.K, problem.N):
        total += np.einsum("ik,kj->ij", left[:, part], b[part].astype(np.float64))
    return total


def _times(matrix: HostArray, vectors: HostArray) -> HostArray:
    """Each row of `vectors` multiplied by `matrix`."""
    parts = _chunks(*matrix.shape)
    return np.hstack([np.einsum("ij,vj->vi", matrix[p].astype(np.float64), vectors) for p in parts])


def _suspect_rows(a: HostArray, b: HostArray, c: HostArray) -> HostArray:
    rows = len(c)
    if rows <= WORST_ROWS + RANDOM_ROWS:
        return np.arange(rows)
    generator = np.random.default_rng(rows)
    # Unequal sizes, so that two errors in a row cannot cancel.
    shape = (PROBES, c.shape[1])
    probes = generator.uniform(0.5, 1, shape) * generator.choice((-1, 1), shape)
    residual = np.abs(_times(c, probes) - _times(a, _times(b, probes))).max(axis=0)
    worst = np.argsort(residual)[-WORST_ROWS:]  # NaN sorts last
    return np.unique([0, rows - 1, *worst, *generator.integers(rows, size=RANDOM_ROWS)])
