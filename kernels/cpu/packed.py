"""Pack B into contiguous panels, and keep a tile of C in vector registers.

The rungs below load and store C at every step. Here a micro-kernel holds 6 rows of C in registers
for a whole run of k, so one load feeds several multiply-adds. A block of B is copied into panels
that the micro-kernel reads in order from L2, while six rows of A stay in L1. Each thread owns a
rectangle of C and its own copy of the block, so threads never wait for one another.
"""

from typing import Any

import numpy as np
from numba import get_num_threads, njit, prange

from gemmprof import Param, Problem, kernel
from gemmprof.toolbox import VECTOR_BYTES, Params, cpu_caches

from .simd import (
    LINE_BYTES,
    PANEL_BYTES,
    ROWS,
    at,
    copy_panel_row,
    lanes_in,
    pointer,
    prefetch,
    tile_product,
)

# With fewer rows than this, a panel is used too few times to repay its copy. B is then read in
# place, a few rows at a time, so that it streams from memory in long runs.
PACK_FROM_ROWS = 6 if VECTOR_BYTES == 64 else 3
STREAM_DEPTH = 8
# With fewer rows than this, reading B takes much of the time. Its blocks are then shallow and wide,
# because the hardware prefetches long runs best.
THIN_ROWS, THIN_DEPTH = 128, 32
SMALL_BYTES = 16 << 10  # such a B stays in L1 as it is
PREFETCH_STEPS = 8  # how far ahead of the k loop a panel is fetched
# A thread must have about this many multiply-adds to repay waking it.
WORK_PER_THREAD = 1 << 19

helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
# Numba optimises a callee again inside every caller, so the large ones are merged beforehand.
merged = njit(inline="always")


@helper
def tile(a: Any, lda: int, b: Any, ldb: int, c: Any, ldc: int, shape: Any, add: bool) -> Any:
    return tile_product(a, lda, b, ldb, c, ldc, shape, add)


@helper
def even_step(size: int, limit: int, unit: int) -> int:
    """A multiple of `unit`, about `limit` at most, that cuts `size` into near-equal parts."""
    parts = (size + limit - 1) // limit
    return (size + parts * unit - 1) // (parts * unit) * unit


@helper
def pack(panels: Any, b: Any, ldb: int, depth: int, first: int, columns: int) -> None:
    """Copy columns `first` onward of a block of B into panels, padding the last with zeros."""
    width = lanes_in(b, PANEL_BYTES)
    whole = columns // width * width
    for k0 in range(0, depth, 4):  # four rows together fill whole runs of each panel
        for j in range(first, whole, width):
            for k in range(k0, min(k0 + 4, depth)):
                prefetch(at(b, (k + 4) * ldb + j))
                copy_panel_row(at(panels, (j - first) * depth + k * width), at(b, k * ldb + j))
    if whole < columns:
        edge = at(panels, (whole - first) * depth)
        for k in range(depth):
            for j in range(width):
                edge[k * width + j] = b[k * ldb + whole + j] if whole + j < columns else 0


@merged
def block_product(
    a: Any, lda: int, b: Any, ldb: int, c: Any, ldc: int, shape: Any, add: bool, panels: Any
) -> None:
    """All rows of A times one block of B."""
    rows, columns, depth = shape
    width, line = lanes_in(b, PANEL_BYTES), lanes_in(b, LINE_BYTES)
    in_place = 0 if rows >= PACK_FROM_ROWS else columns // width * width
    pack(panels, b, ldb, depth, in_place, columns)
    i = done = 0
    while i < rows:
        k = 0 if i + ROWS < rows else depth
        for j in range(0, columns, width):
            for _ in range(2):  # fetch the next rows of A little by little
                if k < depth:
                    for row in range(i + ROWS, i + 2 * ROWS):
                        prefetch(at(a, row * lda + k))
                    k += line
            panel, step = at(b, j), ldb
            if j >= in_place:
                panel, step = at(panels, (j - in_place) * depth), width
            part = (rows - i, columns - j, depth, PREFETCH_STEPS * width * (j >= in_place))
            done = tile(at(a, i * lda), lda, panel, step, at(c, i * ldc + j), ldc, part, add)
        i += done


@merged
def small_product(
    a: Any, lda: int, b: Any, ldb: int, c: Any, ldc: int, shape: Any, add: bool
) -> None:
    """No blocks and no packing. What is prefetched is the next B of a batch."""
    M, N, K = shape
    i = done = 0
    while i < M:
        for j in range(0, N, lanes_in(b, PANEL_BYTES)):
            part = (M - i, N - j, K, K * ldb)
            done = tile(at(a, i * lda), lda, at(b, j), ldb, at(c, i * ldc + j), ldc, part, add)
        i += done


@merged
def product(
    a: Any,
    lda: int,
    b: Any,
    ldb: int,
    c: Any,
    ldc: int,
    shape: Any,
    add: bool,
    blocks: Any,
    panels: Any,
) -> None:
    """c = a @ b, or c += a @ b, on one thread, a cache block at a time."""
    M, N, K = shape
    KC, NC = blocks
    if M < PACK_FROM_ROWS and K * N > KC * NC:
        KC, NC = min(KC, STREAM_DEPTH), N
    elif M < THIN_ROWS and K * N > KC * NC:
        shallow = min(KC, max(M, THIN_DEPTH))
        KC, NC = shallow, max(1, min(K, KC) * min(N, NC) // min(K, shallow))
    depth, span = even_step(K, KC, 1), even_step(N, NC, lanes_in(b, PANEL_BYTES))
    for j in range(0, N, span):
        for k in range(0, K, depth):
            block = (M, min(span, N - j), min(depth, K - k))
            block_product(
                at(a, k), lda, at(b, k * ldb + j), ldb, at(c, j), ldc, block, add or k > 0, panels
            )


@helper
def split(M: int, N: int, width: int, threads: int) -> tuple[int, int]:
    """The rectangle of C for each thread. Packing costs like 24 more rows, reading A 8 columns."""
    best, least = (M, N), -1
    for across in range(threads, 0, -1):
        down = threads // across
        rows = even_step(M, (M + down - 1) // down, ROWS)
        columns = even_step(N, (N + across - 1) // across, width)
        cost = (rows + 24) * (columns + 8)
        if least < 0 or cost < least:
            best, least = (rows, columns), cost
    return best


@njit(no_cfunc_wrapper=True, error_model="numpy", nogil=True)
def share(A: Any, B: Any, C: Any, add: bool, KC: int, NC: int, thread: int, threads: int) -> None:
    """One thread's part: whole products of a batch, or else one rectangle of each.

    The elements of a row are adjacent; the rows may be further apart.
    """
    M, K, N = A.shape[-2], A.shape[-1], B.shape[-1]
    a, b, c = pointer(A), pointer(B), pointer(C)
    lda, ldb, ldc = (
        A.strides[-2] // A.itemsize,
        B.strides[-2] // B.itemsize,
        C.strides[-2] // C.itemsize,
    )
    batch, width = C.size // (M * N), lanes_in(b, PANEL_BYTES)
    first, last, i, j, rows, columns = 0, batch, 0, 0, M, N
    if batch >= 4 * threads or batch % threads == 0:
        first, last = batch * thread // threads, batch * (thread + 1) // threads
    else:
        rows, columns = split(M, N, width, threads)
        across = (N + columns - 1) // columns
        i, j = thread // across * rows, thread % across * columns
        if i >= M:
            return
    shape = (min(rows, M - i), min(columns, N - j), K)
    workspace = np.empty(min(K, KC) * (min(N, NC) + width) + LINE_BYTES, B.dtype)
    panels = at(pointer(workspace), lanes_in(b, -np.intp(workspace.ctypes.data) % LINE_BYTES))
    small = lanes_in(b, SMALL_BYTES) >= K * N and N % lanes_in(b, VECTOR_BYTES) == 0
    for n in range(first, last):
        x, y, z = at(a, n * M * K + i * lda), at(b, n * K * N + j), at(c, n * M * N + i * ldc + j)
        if small:
            small_product(x, lda, y, ldb, z, ldc, shape, add)
        else:
            product(x, lda, y, ldb, z, ldc, shape, add, (KC, NC), panels)
    workspace[0] = 0  # a last use, so that it is not freed while only pointers refer to it


@njit(parallel=True, no_cfunc_wrapper=True)
def on_threads(A: Any, B: Any, C: Any, add: bool, KC: int, NC: int, threads: int) -> None:
    for thread in prange(threads):
        share(A, B, C, add, KC, NC, np.intp(thread), threads)


def cache_blocks(problem: Problem) -> Params:
    """Size the block of B to half of L2, which leaves room for A and C to pass through."""
    caches = cpu_caches()
    elements = min(caches[min(1, len(caches) - 1)].bytes, 2 << 20) // 2 // problem.format.itemsize
    depth = 256 if elements <= 1 << 16 else 512
    return {"KC": depth, "NC": max(64, elements // depth // 64 * 64)}


BLOCKS = {
    "KC": Param(space=(128, 192, 256, 384, 512, 768, 1024), minimum=1),
    "NC": Param(space=(64, 128, 192, 256, 384, 512, 768, 1024), minimum=1),
}


@kernel(
    rung=70,
    backend="numba",
    params=BLOCKS,
    defaults=cache_blocks,
    parallel=True,
    overwrites=True,
    contiguous=True,
    batched=True,
)
def packed(A: Any, B: Any, C: Any, KC: int = 256, NC: int = 256) -> None:
    if not (A.flags.c_contiguous and B.flags.c_contiguous and C.flags.c_contiguous):
        raise ValueError("packed needs C-contiguous arrays; gemmprof.matmul takes any.")
    # Reading B from memory takes as long as several rows of arithmetic.
    useful = 1 + (C.size * A.shape[-1] + 4 * B.size) // WORK_PER_THREAD
    if useful == 1 or (threads := min(useful, get_num_threads())) == 1:
        share(A, B, C, False, KC, NC, 0, 1)
    else:
        on_threads(A, B, C, False, KC, NC, threads)
