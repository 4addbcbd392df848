"""Add up the partial sums of tiles whose K was split among blocks, always in the same order."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda, int32, int64, uint32

from ..grid import Division, blocks
from .intrinsics import at, pointer

THREADS = 256
RUN = 4  # elements of a thread


@cache
def build(real: Any, bm: int, bn: int, lanes: int) -> Any:
    """A block has a piece of one tile. Its threads form `lanes` sets that share the parts."""
    width = THREADS // lanes
    piece = RUN * width

    @cuda.jit(launch_bounds=THREADS)
    def add_parts(parts: Any, C: Any, whole: int, rest: int, splits: int) -> None:
        shared, sums = cuda.shared.array((lanes, piece), real), cuda.local.array(RUN, real)
        x, lane, first = cuda.threadIdx.x, cuda.threadIdx.y, int32(cuda.blockIdx.y * piece)
        for e in range(RUN):
            sums[e] = 0
        source = at(pointer(parts), (lane * rest + cuda.blockIdx.x) * (bm * bn) + first + x)
        for _ in range(int32((splits - lane + lanes - 1) // lanes)):
            for e in range(RUN):
                sums[e] += source[e * width] if first + x + e * width < bm * bn else real(0)
            source = at(source, int64(rest) * (lanes * bm * bn))
        if lanes > 1:
            for e in range(RUN):
                shared[lane, x + e * width] = sums[e]
            cuda.syncthreads()
            if lane > 0:
                return
            for other in range(1, lanes):
                for e in range(RUN):
                    sums[e] += shared[other, x + e * width]
        tile, in_a_row = uint32(whole + cuda.blockIdx.x), uint32((C.shape[1] + bn - 1) // bn)
        top, left = int32(tile // in_a_row * bm), int32(tile % in_a_row * bn)
        for e in range(RUN):
            element = int32(first + x + e * width)
            row, column = top + element // bn, left + element % bn
            if element < bm * bn and row < C.shape[0] and column < C.shape[1]:
                pointer(C)[row * C.shape[1] + column] = sums[e]

    return add_parts


def stream_of(array: Any) -> Any:
    return getattr(array, "stream", 0)


def room_for_parts(C: Any, count: int) -> Any:
    if isinstance(C, np.ndarray):  # compiling for `dump` needs no GPU
        return np.empty(count, C.dtype)
    import cupy  # its pool hands out memory without waiting for the GPU

    return cuda.as_cuda_array(cupy.empty(max(1, count), C.dtype), sync=False)


def add_up(parts: Any, C: Any, tile: tuple[int, int], division: Division) -> None:
    if not division.parts:
        return
    lanes = next((lanes for lanes in (1, 8) if division.splits <= 8 * lanes), 32)
    width, elements = THREADS // lanes, min(tile[0], C.shape[0]) * tile[1]
    grid = (division.rest, blocks(elements, RUN * width))
    build(C.dtype.type, *tile, lanes)[grid, (width, lanes), stream_of(C)](parts, C, *division)
