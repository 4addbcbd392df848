"""Do less arithmetic: seven products of half the size instead of eight, with `packed` beneath.

This is Winograd's form of Strassen's method. Each level saves an eighth of the work for three
passes over memory, and roughly triples the error. That error is relative to the largest elements
of A and B, not to each element of C, and an infinity or NaN spreads to other rows and columns.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba import njit, prange

from gemmprof.core.kernel import Param, Params, kernel
from gemmprof.core.problem import Problem

from .packed import BLOCKS, cache_blocks, share

SMALLEST_HALF = 1024  # below this, the passes cost more than the product that they save
ROW_PADDING = 16  # keeps the rows of a temporary from being a power of two apart


def leaf(A: Any, B: Any, C: Any, add: bool, KC: int, NC: int, threads: int) -> None:
    for thread in prange(threads):
        share(A, B, C, add, KC, NC, np.intp(thread), threads)


def left_sums(A: Any, S: Any) -> None:
    _, m, k = S.shape
    for i in prange(m):
        top, bottom = A[i], A[np.intp(i) + m]
        for j in range(k):
            S[0, i, j] = s0 = bottom[j] + bottom[k + j]
            S[1, i, j] = s1 = s0 - top[j]
            S[2, i, j] = top[j] - bottom[j]
            S[3, i, j] = top[k + j] - s1


def right_sums(B: Any, T: Any) -> None:
    _, k, n = T.shape
    for i in prange(k):
        top, bottom = B[i], B[np.intp(i) + k]
        for j in range(n):
            T[0, i, j] = t0 = top[n + j] - top[j]
            T[1, i, j] = t1 = bottom[n + j] - t0
            T[2, i, j] = bottom[n + j] - top[n + j]
            T[3, i, j] = bottom[j] - t1


def combine(C11: Any, C12: Any, C21: Any, C22: Any) -> None:
    for i in prange(C11.shape[0]):
        for j in range(C11.shape[1]):
            common = C11[i, j] + C12[i, j]
            C12[i, j] = common + C22[i, j]
            C21[i, j] += common
            C22[i, j] += C21[i, j]


@cache
def compiled(function: Any, dtype: np.dtype[Any]) -> Any:
    """One version for views and whole arrays alike."""
    real, index = numba.from_dtype(dtype), numba.intp
    signatures = {
        leaf: (*[real[:, :]] * 3, numba.boolean, index, index, index),
        combine: (real[:, :],) * 4,
    }
    return njit(signatures.get(function, (real[:, :], real[:, :, :])), parallel=True)(function)


def temporary(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return np.empty((*shape[:-1], shape[-1] + ROW_PADDING), dtype)[..., : shape[-1]]


def multiply(A: Any, B: Any, C: Any, add: bool, levels: int, blocks: tuple[int, int]) -> None:
    (M, K), N, dtype = A.shape, B.shape[1], C.dtype
    m, n, k = M // 2, N // 2, K // 2
    if levels == 0 or min(m, n, k) == 0:
        if C.size and K:
            compiled(leaf, dtype)(A, B, C, add, *blocks, numba.get_num_threads())
        return
    if add:
        multiply(A, B, product := temporary(C.shape, dtype), False, levels, blocks)
        C += product
        return
    S, T = temporary((4, m, k), dtype), temporary((4, k, n), dtype)
    compiled(left_sums, dtype)(A, S)
    compiled(right_sums, dtype)(B, T)
    C11, C12, C21, C22 = (C[i : i + m, j : j + n] for i in (0, m) for j in (0, n))
    for a, b, c in (
        (A[:m, :k], B[:k, :n], C11),
        (S[1], T[1], C12),
        (S[2], T[2], C21),
        (S[0], T[0], C22),
    ):
        multiply(a, b, c, False, levels - 1, blocks)
    compiled(combine, dtype)(C11, C12, C21, C22)
    multiply(A[:m, k : 2 * k], B[k : 2 * k, :n], C11, True, levels - 1, blocks)
    multiply(S[3], B[k : 2 * k, n : 2 * n], C12, True, levels - 1, blocks)
    multiply(A[m : 2 * m, k : 2 * k], T[3], C21, True, levels - 1, blocks)
    # What an odd size leaves over: one step of k, one column and one row.
    multiply(A[: 2 * m, 2 * k :], B[2 * k :, : 2 * n], C[: 2 * m, : 2 * n], True, 0, blocks)
    multiply(A[: 2 * m], B[:, 2 * n :], C[: 2 * m, 2 * n :], False, 0, blocks)
    multiply(A[2 * m :], B, C[2 * m :], False, 0, blocks)


def by_size(problem: Problem) -> Params:
    halvings = (min(problem.M, problem.N, problem.K) // SMALLEST_HALF).bit_length() - 1
    return {"levels": min(2, max(0, halvings))} | cache_blocks(problem)


@kernel(
    rung=80,
    backend="numba",
    params={"levels": Param(space=(0, 1, 2), minimum=0), **BLOCKS},
    defaults=by_size,
    constraint=lambda p: p["levels"] <= 2 or "more than 2 levels lose too much accuracy",
    work=lambda problem, p: (problem.dtype, (7 / 8) ** p["levels"]),
    error_growth=4,
    parallel=True,
    overwrites=True,
)
def strassen(A: Any, B: Any, C: Any, levels: int = 1, KC: int = 256, NC: int = 256) -> None:
    multiply(A, B, C, False, levels, (KC, NC))
