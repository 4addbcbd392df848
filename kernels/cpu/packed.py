"""Pack B into contiguous panels, and keep a tile of C in vector registers.

The rungs below load and store C at every step. Here a micro-kernel (simd.py) holds 6 rows of C in
registers for a whole run of k, so one load feeds several multiply-adds. A block of B is copied
(packing.py) into panels that the micro-kernel reads in order from L2 (blocks.py). That copy also
undoes any strides. Each thread owns a rectangle of C and its own copy of the block, so threads
never wait for one another.
"""

from typing import Any

import numpy as np
from numba import get_num_threads, njit, prange

from gemmprof import Param, Problem, kernel
from gemmprof.toolbox import Params, cpu_caches

from .blocks import (
    PACK_FROM_ROWS,
    PREFETCH_STEPS,
    SMALL_BYTES,
    STREAM_DEPTH,
    THIN_DEPTH,
    THIN_ROWS,
    block_product,
    even_step,
    product,
    small_product,
    tile,
    workspace_size,
)
from .layouts import (
    batch_offset,
    for_any_layout,
    is_better_transposed,
    piece_of,
    scatter,
    steps_of,
)
from .packing import pack
from .simd import LINE_BYTES, PANEL_BYTES, ROWS, at, helper, lanes_in, merged, pointer

# The parts in the other files can be imported from here too.
__all__ = [
    "BLOCKS", "PACK_FROM_ROWS", "PREFETCH_STEPS", "SMALL_BYTES", "STREAM_DEPTH", "THIN_DEPTH",
    "THIN_ROWS", "WORK_PER_THREAD", "block_product", "cache_blocks", "even_step", "helper",
    "merged", "on_threads", "pack", "packed", "product", "share", "small_product", "split", "tile",
]  # fmt: skip

# A thread must have about this many multiply-adds to repay waking it.
WORK_PER_THREAD = 1 << 19


@helper
def split(M: int, N: int, width: int, threads: int) -> tuple[int, int]:
    """The rectangle of C for each thread. Packing costs like 24 more rows, reading A 8 columns."""
    best, least = (M, N), -1
    for across in range(threads, 0, -1):
        down = threads // across
        rows = even_step(M, (M + down - 1) // down, np.intp(ROWS))
        columns = even_step(N, (N + across - 1) // across, width)
        cost = (rows + 24) * (columns + 8)
        if least < 0 or cost < least:
            best, least = (rows, columns), cost
    return best


@helper
def part_of(batch: int, M: int, N: int, width: int, thread: int, threads: int) -> Any:
    """The products, rows and columns of one thread, each as a start and a stop."""
    if batch >= 4 * threads or batch % threads == 0:
        return batch * thread // threads, batch * (thread + 1) // threads, 0, M, 0, N
    rows, columns = split(M, N, width, threads)
    across = (N + columns - 1) // columns
    top, left = thread // across * rows, thread % across * columns
    return 0, batch, top, min(top + rows, M), left, min(left + columns, N)


@njit(no_cfunc_wrapper=True, no_rewrites=True, error_model="numpy", nogil=True)
def share(A: Any, B: Any, C: Any, add: bool, KC: int, NC: int, thread: int, threads: int) -> None:
    """One thread's part: whole products of a batch, or else one rectangle of each."""
    M, K, N = A.shape[-2], A.shape[-1], B.shape[-1]
    a, b, c = pointer(A), pointer(B), pointer(C)
    lda, a_step = steps_of(a, A.shape, A.strides)
    ldb, b_step = steps_of(b, B.shape, B.strides)
    ldc, c_step = steps_of(c, C.shape, C.strides)
    a_strides, b_strides = A.strides, B.strides
    if is_better_transposed(M, N, K, (lda, a_step), (ldb, b_step), (ldc, c_step)):
        M, N, a, b, a_strides, b_strides = N, M, b, a, b_strides, a_strides
        lda, a_step, ldb, b_step, ldc, c_step = b_step, ldb, a_step, lda, c_step, ldc

    batch, width = C.size // (M * N), lanes_in(b, PANEL_BYTES)
    first, last, top, bottom, left, right = part_of(batch, M, N, width, thread, threads)
    if top >= bottom:
        return
    rows, columns = bottom - top, right - left
    buffered = c_step != 1
    if buffered:
        rows, columns = piece_of(rows, columns)
    size = workspace_size(b, (rows, columns, K), (KC, NC))
    workspace = np.empty(LINE_BYTES + size + (rows * columns if buffered else 0), B.dtype)
    panels = at(pointer(workspace), lanes_in(b, -np.intp(workspace.ctypes.data) % LINE_BYTES))
    for i in range(top, bottom, rows):
        for j in range(left, right, columns):
            shape = (min(rows, bottom - i), min(columns, right - j), K)
            for n in range(first, last):
                x = at(a, batch_offset(a, C.shape, a_strides, n) + i * lda)
                y = at(b, batch_offset(b, C.shape, b_strides, n) + j * b_step)
                home = at(c, batch_offset(c, C.shape, C.strides, n) + i * ldc + j * c_step)
                z, ldz = (at(panels, size), columns) if buffered else (home, ldc)
                adds = add and not buffered
                product(x, lda, y, ldb, z, ldz, shape, adds, (KC, NC), panels, (a_step, b_step))
                if buffered:
                    scatter(home, ldc, c_step, z, ldz, shape, add)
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
    batched=True,
    any_strides=True,
)
def packed(A: Any, B: Any, C: Any, KC: int = 256, NC: int = 256) -> None:
    a, b, c = A.shape, B.shape, C.shape
    if a[-1] != b[-2] or a[-2] != c[-2] or b[-1] != c[-1]:
        raise ValueError(f"A of shape {a} times B of shape {b} does not give C of shape {c}.")
    if len(a) + len(b) + len(c) > 6 and not a[:-2] == b[:-2] == c[:-2]:
        A, B = np.broadcast_to(A, c[:-2] + a[-2:]), np.broadcast_to(B, c[:-2] + b[-2:])
    if not (work := C.size * a[-1]):
        C[...] = 0
    elif not (A.flags.aligned and B.flags.aligned and C.flags.aligned):
        # Such strides, as of a field in packed records, may be no whole number of elements.
        result = np.empty(c, C.dtype)
        packed(np.require(A, requirements="A"), np.require(B, requirements="A"), result, KC, NC)
        C[...] = result
    else:
        # Reading B from memory takes as long as several rows of arithmetic.
        useful = 1 + (work + 4 * B.size) // WORK_PER_THREAD
        if useful == 1 or (threads := min(useful, get_num_threads())) == 1:
            for_any_layout(share, C.dtype, len(c))(A, B, C, False, KC, NC, 0, 1)
        else:
            for_any_layout(on_threads, C.dtype, len(c))(A, B, C, False, KC, NC, threads)
