"""One thread's product, a cache block of B at a time.

The block stays in L2 while every row of A passes it, and meanwhile the next rows are prefetched.
"""

from typing import Any

import numpy as np

from gemmprof.toolbox import VECTOR_BYTES

from .matvec import DOT_COLUMNS, dot_product, row_product
from .packing import copy_block, pack, whole_vectors
from .prefetching import SHALLOW, line_list, list_coming
from .simd import LINE_BYTES, PANEL_BYTES, ROWS, STRETCH, at, helper, lanes_in, merged, tile_product

# With fewer rows than this, a panel is used too few times to repay its copy. B is then read in
# place, a few rows at a time, so that it streams from memory in long runs.
PACK_FROM_ROWS = 6 if VECTOR_BYTES == 64 else 3
STREAM_DEPTH = 8
# With fewer rows than this, reading B takes much of the time. Its blocks are then shallow and wide,
# because the hardware prefetches long runs best.
THIN_ROWS, THIN_DEPTH = 128, 32
SMALL_BYTES = 16 << 10  # such a B stays in L1 as it is
PREFETCH_STEPS = 8  # how far ahead of the k loop a panel is fetched
GROUP_ROWS = 48  # of A, packed together: whole tiles, and whole vectors to transpose
GROUP_BYTES = 32 << 10  # of A and C, prefetched together


@helper
def tile(
    a: Any, lda: int, b: Any, ldb: int, c: Any, ldc: int, shape: Any, add: bool, wanted: Any = None
) -> Any:
    return tile_product(a, lda, b, ldb, c, ldc, shape, add, wanted)


@helper
def even_step(size: int, limit: int, unit: int) -> int:
    """A multiple of `unit`, about `limit` at most, that cuts `size` into near-equal parts."""
    parts = (size + limit - 1) // limit
    return (size + parts * unit - 1) // (parts * unit) * unit


@helper
def block_shape(b: Any, shape: Any, blocks: Any, b_step: int, dots: bool) -> tuple[int, int]:
    """The depth and span of B's blocks: KC by NC, or as large in a shape that suits better."""
    (M, N, K), (KC, NC) = shape, blocks
    width, line = lanes_in(b, PANEL_BYTES), lanes_in(b, LINE_BYTES)
    streams = b_step == 1 and K * N > KC * NC
    if dots:
        KC, NC = KC * width // N, N
    elif streams and M < PACK_FROM_ROWS:
        KC, NC = min(KC, STREAM_DEPTH), N
    elif streams and M < THIN_ROWS:
        size = min(K, KC) * min(N, NC) // 2  # the next block is on its way into L2 as well
        KC = min(KC, max(M, THIN_DEPTH, size // N))
        NC = max(1, size // min(K, KC))
    elif min(KC, SHALLOW) >= K:  # writing C takes the time, and goes best in long runs
        NC = KC * NC // K
    return even_step(K, KC, line if KC % line == 0 else 1), even_step(N, NC, width)


@helper
def workspace_size(x: Any, shape: Any, blocks: Any) -> Any:
    """Enough elements for any block of B and a group of A's rows, both packed and padded."""
    (_, N, K), (KC, NC) = shape, blocks
    depth = min(K, KC) + 2 * lanes_in(x, LINE_BYTES)
    return min(K * N, KC * NC) + depth * (lanes_in(x, PANEL_BYTES) + GROUP_ROWS)


@merged
def block_product(
    a: Any,
    lda: int,
    b: Any,
    ldb: int,
    c: Any,
    ldc: int,
    shape: Any,
    add: bool,
    panels: Any,
    steps: Any = (1, 1),
    next_depth: int = 0,
) -> None:
    """All rows of A times one block of B. The block after it has `next_depth` more steps of k."""
    rows, columns, depth = shape
    a_step, b_step = steps
    width = lanes_in(b, PANEL_BYTES)
    in_place = columns // width * width if rows < PACK_FROM_ROWS and b_step == 1 else 0
    pack(panels, b, ldb, depth, in_place, columns, b_step)
    across, stretches = (columns + width - 1) // width, (depth + STRETCH - 1) // STRETCH
    group = GROUP_ROWS
    if a_step == 1:
        group = max(1, lanes_in(b, GROUP_BYTES) // ((depth + columns) * ROWS)) * ROWS
    lines, all_steps = line_list(a), (lda, a_step, ldb, b_step, ldc)
    for top in range(0, rows, group):
        height, x, ldx = min(group, rows - top), at(a, top * lda), lda
        if a_step != 1:
            x = at(panels, (across * width - in_place) * depth)
            ldx = whole_vectors(a, depth) + lanes_in(a, LINE_BYTES)  # no power of two
            copy_block(x, ldx, at(a, top * lda), lda, a_step, height, depth)
        count = 0
        if not in_place:
            count = list_coming(lines, (a, b, c), all_steps, shape, top, group, next_depth)
        helping = count // ((height + ROWS - 1) // ROWS * across * stretches) + 1
        i = done = fetched = 0
        while i < height:
            for j in range(0, columns, width):
                panel, step, ahead = at(b, j), ldb, width
                if j >= in_place:
                    panel = at(panels, (j - in_place) * depth)
                    step, ahead = width, PREFETCH_STEPS * width
                if fetched + helping * stretches > count:
                    helping = (count - fetched) // stretches
                part = (height - i, columns - j, depth, ahead)
                wanted = (at(lines, fetched), helping)
                z = at(c, (top + i) * ldc + j)
                done = tile(at(x, i * ldx), ldx, panel, step, z, ldc, part, add, wanted)
                fetched += helping * stretches
            i += done


@merged
def small_product(
    a: Any, lda: int, b: Any, ldb: int, c: Any, ldc: int, shape: Any, add: bool
) -> None:
    """No blocks and no packing. What is prefetched is the next B of a batch."""
    M, N, K = shape
    i = done = 0
    nothing = (line_list(a), np.intp(0))
    while i < M:
        for j in range(0, N, lanes_in(b, PANEL_BYTES)):
            part, z = (M - i, N - j, K, K * ldb), at(c, i * ldc + j)
            done = tile(at(a, i * lda), lda, at(b, j), ldb, z, ldc, part, add, nothing)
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
    steps: Any = (1, 1),
) -> None:
    """c = a @ b, or c += a @ b, on one thread. `steps` lead from a column of a or b to the next."""
    M, N, K = shape
    a_step, b_step = steps
    lanes = lanes_in(b, VECTOR_BYTES)
    dots = N <= DOT_COLUMNS and a_step == 1 and N * lanes <= K
    small = lanes_in(b, SMALL_BYTES) >= K * N and N % lanes == 0 and not dots
    if M == 1 and b_step == 1 and not dots:
        row_product(a, a_step, b, ldb, c, shape, add)
    elif small and a_step == b_step == 1:
        small_product(a, lda, b, ldb, c, ldc, shape, add)
    else:
        depth, span = block_shape(b, shape, blocks, b_step, dots)
        for j in range(0, N, span):
            for k in range(0, K, depth):
                block = (M, min(span, N - j), min(depth, K - k))
                x, y, z = at(a, k * a_step), at(b, k * ldb + j * b_step), at(c, j)
                adds, next_depth = add or k > 0, min(depth, K - k - block[2])
                if dots:
                    dot_product(x, lda, y, ldb, z, ldc, block, adds, panels, b_step)
                else:
                    block_product(x, lda, y, ldb, z, ldc, block, adds, panels, steps, next_depth)
