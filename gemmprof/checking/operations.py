"""The right answer of each operation, and the mistakes that kernels make in it."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends.base import HostArray
from ..core.problem import Problem
from ..hardware import cpu

CHUNK = 1 << 18  # elements made at once: temporaries stay small whatever the problem
THREADS, FEWEST_SHARED_CHUNKS = 4, 16
MEAN_SQUARE = 7 / 12  # of a value uniform in [0.5, 1]

Rows = Callable[[HostArray, HostArray, HostArray], HostArray]  # of the result, from A, B and which


def chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(1, CHUNK // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def by_chunks(matrix: HostArray, compute: Callable[[slice], HostArray]) -> Iterator[HostArray]:
    """For each chunk of its rows, in order. A large one gets threads, which end with the work."""

    def quietly(part: slice) -> HostArray:
        with np.errstate(all="ignore"):
            return compute(part)

    parts = list(chunks(*matrix.shape))
    if len(parts) < FEWEST_SHARED_CHUNKS or cpu.usable() < THREADS:
        yield from map(quietly, parts)
        return
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(parts), FEWEST_SHARED_CHUNKS):  # so that few results wait
            yield from pool.map(quietly, parts[start : start + FEWEST_SHARED_CHUNKS])


class Reference(NamedTuple):
    exact: Rows  # in float64, with neither BLAS nor a compiler
    quick: Rows  # in the operands' own precision, to map the damage
    typical_size: Callable[[Problem], float]  # the root mean square of an element
    mistakes: dict[str, Rows]
    # For any A and B in float64, what each element's rounding errors are in proportion to.
    sizes: Callable[[HostArray, HostArray], HostArray]


def _exact_product(a: HostArray, b: HostArray, rows: HostArray) -> HostArray:
    left, total = a[rows].astype(np.float64), np.zeros((len(rows), b.shape[1]))
    for part in by_chunks(
        b, lambda part: np.einsum("ik,kj->ij", left[:, part], b[part].astype(np.float64))
    ):
        total += part
    return total


def _sum(a: HostArray, b: HostArray, rows: HostArray) -> HostArray:
    return np.asarray(a[rows].astype(np.float64) + b[rows].astype(np.float64))


# By the operation's `function`.
REFERENCES = {
    "matmul": Reference(
        exact=_exact_product,
        quick=lambda a, b, rows: a[rows] @ b,
        typical_size=lambda problem: MEAN_SQUARE * math.sqrt(problem.K),
        mistakes={
            "the transpose of the product": lambda a, b, rows: (a @ b[:, rows]).T,
            "A @ B.T": lambda a, b, rows: a[rows] @ b.T,
            "A.T @ B": lambda a, b, rows: a.T[rows] @ b,
            "B @ A": lambda a, b, rows: b[rows] @ a,
            "the sum without its last term": lambda a, b, rows: a[rows, :-1] @ b[:-1],
            "the sum without its first term": lambda a, b, rows: a[rows, 1:] @ b[1:],
            "only the last term of the sum": lambda a, b, rows: np.outer(a[rows, -1], b[-1]),
        },
        sizes=lambda a, b: np.maximum(np.sqrt(np.square(a) @ np.square(b)), np.abs(a @ b)),
    ),
    "add": Reference(
        exact=_sum,
        quick=_sum,
        typical_size=lambda _: 1.0,
        mistakes={},
        sizes=lambda a, b: np.hypot(a, b),
    ),
}


def largest_size(problem: Problem, a: HostArray, b: HostArray) -> float:
    """What errors are measured against where the operands hold other than the usual values."""
    with np.errstate(all="ignore"):
        sizes = REFERENCES[problem.operation.function].sizes(a.astype("f8"), b.astype("f8"))
    # Where every term is zero, an algorithm that adds A to B before it multiplies still rounds.
    usual = REFERENCES[problem.operation.function].typical_size(problem)
    return float(sizes.max(initial=0, where=np.isfinite(sizes))) or usual


@dataclass(frozen=True)
class Question:
    """One product of a batch: its result should be alpha times the operation, plus beta·before."""

    problem: Problem
    a: HostArray
    b: HostArray
    alpha: float = 1.0
    beta: float = 0.0
    before: HostArray | None = None  # what C held, where beta is not 0
    size: float | None = None  # of the operation's result, if the operands' values are not usual

    @property
    def reference(self) -> Reference:
        return REFERENCES[self.problem.operation.function]

    @property
    def typical_size(self) -> float:
        """What errors are measured against."""
        product = self.alpha * (self.size or self.reference.typical_size(self.problem))
        return math.hypot(product, self.beta * math.sqrt(MEAN_SQUARE))

    def answer(self, rows: HostArray, compute: Rows) -> HostArray:
        values = self.alpha * compute(self.a, self.b, rows)
        if self.before is None:
            return values
        return np.asarray(values + self.beta * self.before[rows].astype(np.float64))
