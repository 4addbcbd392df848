"""Choose the rows of a large product that are worth checking exactly."""

import numpy as np

from ..backends.base import HostArray
from .operations import Question, by_chunks, chunks

WORST_ROWS, RANDOM_ROWS, PROBES = 6, 4, 2
# In a narrow format the rounding of a whole row would drown one wrong element, so each probe
# covers this many columns only.
BAND = 16
MOST_ZEROS = 256


def suspect_rows(question: Question, c: HostArray) -> HostArray:
    rows = len(c)
    if rows <= WORST_ROWS + RANDOM_ROWS:
        return np.arange(rows)
    generator, is_rough = np.random.default_rng(rows), question.problem.format.is_rough
    residual = (_by_bands if is_rough else _by_rows)(question, c, generator)
    worst = np.argsort(residual)[-WORST_ROWS:]  # NaN sorts last
    zeroed = _with_unlikely_zeros(question, c) if is_rough else ()
    return np.unique([0, rows - 1, *worst, *zeroed, *generator.integers(rows, size=RANDOM_ROWS)])


def _probes(generator: np.random.Generator, shape: tuple[int, ...]) -> HostArray:
    """Of unequal sizes, so that two errors in a row cannot cancel."""
    return np.asarray(generator.uniform(0.7, 1, shape) * generator.choice((-1, 1), shape))


def _by_rows(question: Question, c: HostArray, generator: np.random.Generator) -> HostArray:
    probes = _probes(generator, (PROBES, c.shape[1]))
    expected = question.alpha * _times(question.a, _times(question.b, probes))
    if question.before is not None:
        expected += question.beta * _times(question.before, probes)
    return np.asarray(np.abs(_times(c, probes) - expected).max(axis=0))


def _times(matrix: HostArray, vectors: HostArray) -> HostArray:
    """Each row of `vectors` multiplied by `matrix`."""

    def of_rows(part: slice) -> HostArray:
        return np.asarray(np.einsum("ij,vj->vi", matrix[part].astype(np.float64), vectors))

    return np.hstack(list(by_chunks(matrix, of_rows)))


def _by_bands(question: Question, c: HostArray, generator: np.random.Generator) -> HostArray:
    """This uses BLAS, which can only make it choose other rows."""
    probe = _probes(generator, c.shape[1:]).astype(np.float32)
    whole = len(probe) // BAND * BAND

    def in_bands(matrix: HostArray) -> HostArray:
        sums = []
        for part in chunks(*matrix.shape):
            rows = matrix[part].astype(np.float32)
            bands = rows[:, :whole].reshape(len(rows), -1, BAND)
            full = np.einsum("ibj,bj->ib", bands, probe[:whole].reshape(-1, BAND))
            sums.append(np.column_stack([full, rows[:, whole:] @ probe[whole:]]))
        return np.vstack(sums)

    b, a = question.alpha * in_bands(question.b), question.a
    residual = in_bands(c)
    if question.before is not None:
        residual -= question.beta * in_bands(question.before)
    for part in chunks(len(a), a.shape[1] // 8 + 1):
        residual[part] -= a[part].astype(np.float32) @ b
    return np.asarray(np.abs(residual).max(axis=1))


def _with_unlikely_zeros(question: Question, c: HostArray) -> HostArray:
    """The rows of those zeros that should be furthest from zero."""
    magnitudes = c.view(f"u{c.itemsize}") << 1  # without the sign, and quick in any format
    places = np.flatnonzero(magnitudes == 0)
    rows, columns = np.divmod(places[:: 1 + len(places) // MOST_ZEROS], c.shape[1])
    sums = np.einsum("ik,ki->i", question.a[rows].astype("f4"), question.b[:, columns].astype("f4"))
    return np.asarray(rows[np.argsort(np.abs(sums))[-2:]])
