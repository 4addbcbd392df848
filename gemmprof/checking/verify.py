"""Check a result against a float64 reference that uses neither BLAS nor a compiler.

A small product is checked in full. For a large one, Freivalds' test (C·x against A·(B·x)) ranks
every row by how far off it is, in the time of a few matrix-vector products; the worst rows, the
edges and some random ones are then checked exactly. So each verdict rests on a direct comparison
of elements, with one tolerance.
"""

import math

import numpy as np

from ..backends.base import HostArray
from ..core.problem import Problem
from ..core.run import Verification
from .mismatch import describe_mismatch
from .operations import Question, chunks

FULL_CHECK_FLOPS = 1 << 27
WORST_ROWS, RANDOM_ROWS, PROBES = 6, 4, 2


def tolerance(problem: Problem, growth: float = 1.0) -> float:
    """The largest error allowed.

    Rounding errors in a sum of K terms add up like a random walk; summed one by one, the worst of
    millions of elements reaches about 2.5·eps·√K. The second term is for rounding the operands and
    the result. A dropped term costs at least 0.4/√K, so it shows in float32 up to K = 300,000.
    """
    number = problem.format
    return growth * (10 * number.accumulator_eps * math.sqrt(problem.K) + 6 * number.eps)


def verify(
    problem: Problem,
    A: HostArray,
    B: HostArray,
    C: HostArray,
    growth: float = 1.0,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    before: HostArray | None = None,
) -> Verification:
    """Whether C is alpha times the operation on A and B, plus beta times what C held `before`."""
    limit = tolerance(problem, growth)
    full = not problem.operation.sums or problem.flops <= FULL_CHECK_FLOPS * problem.batch
    method = "every element" if full else "Freivalds' test, then exact rows"
    worst = 0.0
    with np.errstate(all="ignore"):
        for index in np.ndindex(C.shape[:-2]):
            held = None if before is None else before[index]
            question, c = Question(problem, A[index], B[index], alpha, beta, held), C[index]
            suspects = np.arange(problem.M) if full else _suspect_rows(question, c)
            for part in chunks(len(suspects), max(problem.N, problem.K)):
                rows = suspects[part]
                expected = question.answer(rows, question.reference.exact)
                errors = np.abs(c[rows].astype(np.float64) - expected) / question.typical_size
                error = float(errors.max())
                if not error <= limit:
                    row, column = np.unravel_index(np.argmax(errors), errors.shape)
                    place = (*index, int(rows[row]), int(column))
                    detail = describe_mismatch(question, c, place, expected[row, column], limit)
                    finite = error if math.isfinite(error) else None
                    return Verification(False, finite, limit, method, detail)
                worst = max(worst, error)
    return Verification(True, worst, limit, method)


def _times(matrix: HostArray, vectors: HostArray) -> HostArray:
    """Each row of `vectors` multiplied by `matrix`."""
    parts = chunks(*matrix.shape)
    return np.hstack([np.einsum("ij,vj->vi", matrix[p].astype(np.float64), vectors) for p in parts])


def _suspect_rows(question: Question, c: HostArray) -> HostArray:
    rows = len(c)
    if rows <= WORST_ROWS + RANDOM_ROWS:
        return np.arange(rows)
    generator = np.random.default_rng(rows)
    # Unequal sizes, so that two errors in a row cannot cancel.
    shape = (PROBES, c.shape[1])
    probes = generator.uniform(0.5, 1, shape) * generator.choice((-1, 1), shape)
    expected = question.alpha * _times(question.a, _times(question.b, probes))
    if question.before is not None:
        expected += question.beta * _times(question.before, probes)
    residual = np.abs(_times(c, probes) - expected).max(axis=0)
    worst = np.argsort(residual)[-WORST_ROWS:]  # NaN sorts last
    return np.unique([0, rows - 1, *worst, *generator.integers(rows, size=RANDOM_ROWS)])
