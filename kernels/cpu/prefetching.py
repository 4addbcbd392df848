"""List the cache lines that are needed next, for the micro-kernel to prefetch a few at a time.

Asked for all at once, they would fill the core's few miss buffers and stall its own loads.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import LINE_BYTES, at, helper, lanes_in, never_inline

MOST_LINES = 1 << 12
# With fewer rows than this, packing B would spend much of the whole time waiting for memory.
FETCH_B_BELOW_ROWS = 256
SHALLOW = 128  # with no more steps of k, a tile ends before its own prefetches of C arrive


@intrinsic
def line_list(typing: Any, x: Any) -> Any:
    """Room on the caller's stack for MOST_LINES addresses."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, args[0].type, MOST_LINES)

    return types.CPointer(x)(x), emit


@helper
def list_lines(lines: Any, count: int, x: Any, steps: Any, shape: Any) -> int:
    """Add a block's lines to the `count` in the list, and return how many it then holds."""
    never_inline()
    (ldx, step), (rows, columns) = steps, shape
    if step != 1:
        ldx, step, rows, columns = step, ldx, columns, rows
    if step != 1 or rows * columns == 0:
        return count
    if ldx == columns:
        rows, columns = 1, rows * columns
    line = lanes_in(x, LINE_BYTES)
    length = (columns + line - 1) // line + 1  # a row may start anywhere in a line
    for i in range(rows):
        for n in range(min(length, MOST_LINES - count)):
            lines[count] = at(x, i * ldx + n * line)
            count += 1
    return count


@helper
def list_coming(
    lines: Any, pointers: Any, steps: Any, shape: Any, top: int, group: int, next_depth: int
) -> Any:
    """List the lines to prefetch during the `group` rows from `top` on, and count them.

    `shape` is the block's, and the block after it has `next_depth` steps of k.
    """
    (a, b, c), (lda, a_step, ldb, b_step, ldc), (rows, columns, depth) = pointers, steps, shape
    bottom = min(top + group, rows)
    below = min(group, rows - bottom)
    x, part = at(a, bottom * lda), (below, depth)
    if below == 0:
        x, part = at(a, depth * a_step), (min(group, rows), next_depth)
    count = list_lines(lines, np.intp(0), x, (lda, a_step), part)
    if rows < FETCH_B_BELOW_ROWS:
        k, end = next_depth * top // rows, next_depth * bottom // rows
        x, part = at(b, (depth + k) * ldb), (end - k, columns)
        count = list_lines(lines, count, x, (ldb, b_step), part)
    elif depth <= SHALLOW:
        count = list_lines(lines, count, at(c, bottom * ldc), (ldc, np.intp(1)), (below, columns))
    return count
