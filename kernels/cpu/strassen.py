"""Do less arithmetic: seven products of half the size instead of eight, with `packed` beneath.

This is Winograd's form of Strassen's method. Each level saves an eighth of the work for three
passes over memory, and roughly triples the error. That error is relative to the largest elements
of A and B, not to each element of C, and an infinity or NaN spreads to other rows and columns.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import njit

from gemmprof import Param, Problem, kernel
from gemmprof.toolbox import Params

from .layouts import for_any_layout
from .packed import BLOCKS, cache_blocks, share
from .simd import pointer

SMALLEST_HALF = 1024  # below this, the passes cost more than the product that they save
ROW_PADDING = 16  # keeps the rows of a temporary from being a power of two apart


def left_sums(A: Any, S: Any, thread: int, threads: int) -> None:
    _, m, k = S.shape
    for i in range(m * thread // threads, m * (thread + 1) // threads):
        s0, s1, s2, s3 = pointer(S[0, i]), pointer(S[1, i]), pointer(S[2, i]), pointer(S[3, i])
        x11, x12, x21, x22 = (
            pointer(A[i]),
            pointer(A[i, k:]),
            pointer(A[m + i]),
            pointer(A[m + i, k:]),
        )
        for j in range(k):
            s0[j] = x21[j] + x22[j]
            s2[j] = x11[j] - x21[j]
        for j in range(k):
            s1[j] = s0[j] - x11[j]
            s3[j] = x12[j] - s1[j]


def right_sums(B: Any, T: Any, thread: int, threads: int) -> None:
    _, k, n = T.shape
    for i in range(k * thread // threads, k * (thread + 1) // threads):
        x11, x12, x21, x22 = (
            pointer(B[i]),
            pointer(B[i, n:]),
            pointer(B[k + i]),
            pointer(B[k + i, n:]),
        )
        t0, t1, t2, t3 = pointer(T[0, i]), pointer(T[1, i]), pointer(T[2, i]), pointer(T[3, i])
        for j in range(n):
            t0[j] = x12[j] - x11[j]
            t2[j] = x22[j] - x12[j]
        for j in range(n):
            t1[j] = x22[j] - t0[j]
            t3[j] = x21[j] - t1[j]


def combine(C11: Any, C12: Any, C21: Any, C22: Any, thread: int, threads: int) -> None:
    m, n = C11.shape
    for i in range(m * thread // threads, m * (thread + 1) // threads):
        c11, c12, c21, c22 = pointer(C11[i]), pointer(C12[i]), pointer(C21[i]), pointer(C22[i])
        for j in range(n):
            common = c11[j] + c12[j]
            c12[j] = common + c22[j]
            c21[j] += common
            c22[j] += c21[j]


@cache
def compiled(function: Any, kinds: tuple[Any, ...]) -> Any:
    return njit((*kinds, numba.intp, numba.intp), nogil=True, error_model="numpy")(function)


pool = cache(ThreadPoolExecutor)


def on_threads(function: Any, *arguments: Any) -> None:
    """Every thread calls it for its own part. Views and whole arrays share one compiled version."""
    if function is share:
        run = for_any_layout(share, arguments[0].dtype, 2)
    else:
        kinds = [numba.typeof(argument) for argument in arguments]
        run = compiled(
            function, tuple(k.copy(layout="A") if hasattr(k, "ndim") else k for k in kinds)
        )
    threads = numba.get_num_threads()
    others = [pool(threads).submit(run, *arguments, n, threads) for n in range(1, threads)]
    run(*arguments, 0, threads)
    for other in others:
        other.result()


def temporary(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return np.empty((*shape[:-1], shape[-1] + ROW_PADDING), dtype)[..., : shape[-1]]


def multiply(A: Any, B: Any, C: Any, add: bool, levels: int, blocks: tuple[int, int]) -> None:
    (M, K), N, dtype = A.shape, B.shape[1], C.dtype
    m, n, k = M // 2, N // 2, K // 2
    if levels == 0 or min(m, n, k) == 0:
        if C.size and K:
            on_threads(share, A, B, C, add, *blocks)
        return
    if add:
        multiply(A, B, product := temporary(C.shape, dtype), False, levels, blocks)
        C += product
        return
    S, T = temporary((4, m, k), dtype), temporary((4, k, n), dtype)
    on_threads(left_sums, A, S)
    on_threads(right_sums, B, T)
    C11, C12, C21, C22 = (C[i : i + m, j : j + n] for i in (0, m) for j in (0, n))
    for a, b, c in (
        (A[:m, :k], B[:k, :n], C11),
        (S[1], T[1], C12),
        (S[2], T[2], C21),
        (S[0], T[0], C22),
    ):
        multiply(a, b, c, False, levels - 1, blocks)
    on_threads(combine, C11, C12, C21, C22)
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
    contiguous=True,
)
def strassen(A: Any, B: Any, C: Any, levels: int = 1, KC: int = 256, NC: int = 256) -> None:
    multiply(A, B, C, False, levels, (KC, NC))
