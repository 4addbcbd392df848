"""Each thread keeps a tile of C in registers, so one shared load feeds many multiply-adds.

A block computes `bm` by `bn` of C, and a thread `tm` by `tn`, reading its operands as 128-bit
vectors. While one `bk`-deep slab of A and B is multiplied, the next `stages - 1` are on their way
into shared memory, with one barrier a slab. Small problems have too few tiles to fill the GPU, so
`ks` groups of warps each take a slice of every slab and add their sums at the end. Where that is
not enough, as for a long K or the last wave, `splits` blocks share a tile, as in `triton_split_k`.
`resident` is how many blocks a multiprocessor holds, which sets the size of a wave.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, int64, uint32

from gemmprof import InputError, Param, Problem, kernel
from gemmprof.toolbox import Params, current_gpu

from ..grid import Division, blocks
from ..model import planner
from .intrinsics import at, copier, instruction, pointer, tile_ops
from .parts import add_up, room_for_parts, stream_of

PAD = 4  # puts neighbouring rows of A in different banks
# Tall thread tiles store A transposed. That takes narrower copies, but far fewer registers.
FLIP_FROM = 16
MOST_ROWS_OF_BLOCKS = 65535  # in a grid


def shared_elements(bm: int, bn: int, bk: int, tm: int, ks: int, stages: int) -> int:
    """The slabs' buffers, which are reused for adding up the slices."""
    a_size = bk * (bm + PAD) if tm >= FLIP_FROM else bm * (bk + PAD)
    return max(stages * (a_size + bk * bn), ks // 2 * bm * bn)


@cache
def build(
    real: Any, aligned: bool, asynchronous: bool, tiling: tuple[int, ...], split: bool = False
) -> Any:
    """The kernel for one tiling. `aligned`: every row starts on a 16-byte boundary."""
    bm, bn, bk, tm, tn, ks, stages = tiling
    group = (bm // tm) * (bn // tn)
    threads, depth, sums_size, flipped = group * ks, bk // ks, tm * tn, tm >= FLIP_FROM
    across = bn // tn // 8  # warps
    lda = (bm if flipped else bk) + PAD
    i_step, k_step, lane_rows = (1, lda, 4) if flipped else (lda, 1, 1)
    b_start = lda * (bk if flipped else bm)
    buffer = b_start + bk * bn
    shared_size = shared_elements(bm, bn, bk, tm, ks, stages)
    # Threads copy runs of `run` elements; together they cover `a_rows` or `b_rows` rows at once.
    run = 16 // real().itemsize if aligned else 1
    a_run = 1 if flipped else run
    a_rows, b_rows = threads * a_run // bk, max(1, threads * run // bn)
    a_turns, b_span = max(1, bm // a_rows), min(bn, threads * run)
    copy_a, copy_b = (copier(n * real().itemsize, asynchronous) for n in (a_run, run))
    commit = instruction("cp.async.commit_group;", asynchronous)
    wait = instruction(f"cp.async.wait_group {stages - 2};", asynchronous)
    # Where stores are single elements, neighbouring lanes should have neighbouring columns. So B is
    # shuffled on its way in, and a lane's run of four holds every eighth column.
    step = 1 if aligned else 8
    multiply, share, collect, write = tile_ops(tm, tn, depth, lda, bn, flipped, aligned, step)

    @cuda.jit(device=True, inline="always")
    def fetch(slab: Any, a: Any, b: Any, t: int, K: int, N: int, live: Any) -> None:
        """Start copying a slab. What lies outside the `live` rows, depth and columns is zero."""
        rows, deep, columns = live
        i, k = int32(t // (bk // a_run)), int32(t % (bk // a_run) * a_run)
        to, source = at(slab, int32(i * i_step + k * k_step)), at(a, int64(i) * K + k)
        for r in range(a_turns):
            inside = (i < int32(rows - r * a_rows)) & (k < deep)
            if a_rows <= bm or i < bm:
                copy_a(at(to, r * a_rows * i_step), at(source, int64(K) * (r * a_rows)), inside)
        k, j = int32(t // (b_span // run)), int32(t % (b_span // run) * run)
        place = j if aligned else j // 32 * 32 + j % 8 * 4 + j % 32 // 8
        to, source = at(slab, int32(b_start + k * bn + place)), at(b, int64(k) * N + j)
        for r in range(bk // b_rows):
            for c in range(bn // b_span):
                inside = (k < int32(deep - r * b_rows)) & (j < int32(columns - c * b_span))
                offset = int64(N) * (r * b_rows) + c * b_span
                copy_b(at(to, r * b_rows * bn + c * b_span), at(source, offset), inside)
        commit()

    @cuda.jit(device=True, inline="always")
    def one_tile(A: Any, B: Any, top: int, left: int, span: Any, c: Any, ldc: int) -> None:
        """Write the sums over a `span` of k, as its start and length, to the tile at `c`."""
        tiles = pointer(cuda.shared.array(shared_size, real, alignment=16))
        sums = pointer(cuda.local.array(sums_size, real))
        for e in range(sums_size):
            sums[e] = 0

        M, K, N = int32(A.shape[0]), int32(A.shape[1]), int32(B.shape[1])
        t = cuda.threadIdx.x & (threads - 1)
        part, warp, lane = t // group, t % group // 32, t % 32
        row = warp // across * 4 * tm + (lane // 16 * 2 + lane % 2) * lane_rows
        # Skewed, so that the warps of one column are on different schedulers, like those of a row.
        strip, mine = (warp + warp // across) % across * 8 * tn, lane // 2 % 8
        column = strip + mine * (4 if aligned else 1)
        a_mine = at(tiles, int32(row * i_step + part * depth * k_step))
        b_mine = at(tiles, int32(b_start + part * depth * bn + strip + mine * 4))

        a, b = at(pointer(A), int64(top) * K + span[0]), at(pointer(B), int64(span[0]) * N + left)
        rows, deep, columns = int32(M - top), int32(span[1]), int32(N - left)
        busy = (row < rows) & (column < columns)  # so a thin edge tile ends early
        for stage in range(stages - 1):
            fetch(at(tiles, stage * buffer), a, b, t, K, N, (rows, deep, columns))
            a, b, deep = at(a, bk), at(b, int64(N) * bk), int32(deep - bk)
        full, free = int32(0), int32((stages - 1) * buffer)
        while deep > -(stages - 1) * bk:
            wait()
            cuda.syncthreads()
            fetch(at(tiles, free), a, b, t, K, N, (rows, deep, columns))
            a, b, deep = at(a, bk), at(b, int64(N) * bk), int32(deep - bk)
            if aligned or busy:
                multiply(sums, at(a_mine, full), at(b_mine, full))
            free, full = full, int32(0 if full == (stages - 1) * buffer else full + buffer)

        for _ in range(stages - 2):  # the zeros fetched past the end of K must land first
            commit()
        wait()
        half = ks // 2
        while half > 0:
            slot = at(tiles, int32((part & (half - 1)) * bm * bn + t % group * 4))
            cuda.syncthreads()
            if half <= part < 2 * half:
                share(sums, slot, group)
            cuda.syncthreads()
            if part < half:
                collect(sums, slot, group)
            half //= 2
        if part == 0:
            write(sums, at(c, int64(row) * ldc + column), ldc, rows - row, columns - column)

    @cuda.jit(launch_bounds=(threads, 1))
    def cuda_register(A: Any, B: Any, C: Any) -> None:
        top, left, N = int32(cuda.blockIdx.y * bm), int32(cuda.blockIdx.x * bn), int32(C.shape[1])
        one_tile(A, B, top, left, (0, A.shape[1]), at(pointer(C), int64(top) * N + left), N)

    @cuda.jit(launch_bounds=(threads, 1))
    def cuda_register_split(A: Any, B: Any, C: Any, parts: Any, division: Any) -> None:
        """The first `whole` blocks have a tile each, and the others a part of one of the `rest`."""
        whole, rest, length = uint32(division[0]), uint32(division[1]), division[2]
        job, K, N = uint32(cuda.blockIdx.x), A.shape[1], int32(C.shape[1])
        tile, first, number = job, int64(0), uint32(job - whole)
        if job >= whole:
            tile, first = uint32(whole + number % rest), int64(number // rest) * length
        in_a_row = uint32((N + bn - 1) // bn)
        top, left = int32(tile // in_a_row * bm), int32(tile % in_a_row * bn)
        c, ldc, span = at(pointer(C), int64(top) * N + left), N, (first, K)
        if job >= whole:
            c, ldc = at(pointer(parts), int64(number) * (bm * bn)), int32(bn)
            span = (first, min(length, K - first))
        one_tile(A, B, top, left, span, c, ldc)

    return cuda_register_split if split else cuda_register


def tiling(problem: Problem) -> Params:
    """Beside parameters that fit no modelled tiling: the one whose waves would end first."""
    processors = current_gpu().processors

    def cost(choice: tuple[Any, ...]) -> float:
        bm, bn, *_, efficiency = choice
        waves = blocks(blocks(problem.M, bm) * blocks(problem.N, bn), processors)
        thin_edge = waves > 1 and 0 < problem.M % bm <= bm // 2  # its last wave ends early
        return float((waves - thin_edge / 2) * bm * bn / efficiency)

    choices = TILINGS if problem.format.itemsize == 4 else TILINGS_64
    return dict(zip(SPACE, min(choices, key=cost), strict=False))


# bm, bn, bk, tm, tn, ks, stages, and roughly the speed on a full GPU, relative to the first.
TILINGS = (
    (128, 256, 8, 16, 8, 1, 3, 1.0),
    (64, 128, 16, 8, 8, 2, 3, 0.87),
    (32, 64, 32, 4, 8, 4, 3, 0.65),
    (16, 32, 64, 4, 4, 4, 3, 0.4),
)
TILINGS_64 = ((64, 128, 8, 8, 8, 1, 3, 1.0), (32, 32, 32, 4, 4, 4, 2, 0.5))
SPACE = {
    "bm": Param(space=(16, 32, 64, 128, 256), minimum=4),
    "bn": Param(space=(32, 64, 128, 256), minimum=32),
    "bk": Param(space=(8, 16, 32, 64), minimum=4),
    "tm": Param(space=(4, 8, 16), minimum=1),
    "tn": Param(space=(4, 8, 16), minimum=4),
    "ks": Param(space=(1, 2, 4, 8), minimum=1),
    "stages": Param(space=(2, 3, 4), minimum=2),
}
SHARED_LIMIT = 48 << 10  # for statically sized arrays, on every architecture


def fits(params: Any, itemsize: int = 4) -> bool | str:
    bm, bn, bk, tm, tn, ks, stages = (params[name] for name in SPACE)
    threads = (bm // tm) * (bn // tn) * ks
    if any(value & (value - 1) for value in (bm, bn, bk, tm, tn, ks)):
        return "every size must be a power of two"
    if bm < 4 * tm or bn < 8 * tn or bk < 4 * ks:
        return "a warp needs bm >= 4*tm, bn >= 8*tn and bk >= 4*ks"
    if not bk <= threads <= min(1024, bn * bk // 4):
        return f"{threads} threads cannot copy the slabs in equal runs"
    if tm * tn > 128 or threads * (tm * tn + 48) > 1 << 16:
        return "the accumulators do not fit in registers"
    if shared_elements(bm, bn, bk, tm, ks, stages) * itemsize > SHARED_LIMIT:
        return "the buffers exceed 48 KiB of shared memory"
    return True


def starts_aligned(array: Any) -> bool:
    interface = getattr(array, "__cuda_array_interface__", None) or array.__array_interface__
    return bool(array.shape[1] % 4 == 0 and interface["data"][0] % 16 == 0)


@kernel(
    rung=140,
    backend="cuda",
    params=SPACE | {"splits": Param(1, minimum=1), "resident": Param(1, minimum=1)},
    defaults=tiling,
    plan=planner("cuda_register"),
    constraint=fits,
    dtypes=("float32", "float64"),
    overwrites=True,
    contiguous=True,
)
def cuda_register(A: Any, B: Any, C: Any, splits: int = 1, resident: int = 1, **sizes: int) -> None:
    if isinstance(reason := fits(sizes, C.dtype.itemsize), str):
        raise InputError(f"In {C.dtype}, {reason}.", "Choose smaller tiles.")
    bm, bn, bk, tm, tn, ks, _ = chosen = tuple(sizes[name] for name in SPACE)
    aligned = all(map(starts_aligned, (A, B, C)))
    asynchronous = tuple(cuda.get_current_device().compute_capability) >= (8, 0)
    (M, K), N, threads = A.shape, B.shape[1], (bm // tm) * (bn // tn) * ks
    division = Division.of(
        blocks(M, bm) * blocks(N, bn), splits, resident * current_gpu().processors
    )
    if not division.parts and blocks(M, bm) <= MOST_ROWS_OF_BLOCKS:
        built = build(C.dtype.type, aligned, asynchronous, chosen)
        built[(blocks(N, bn), blocks(M, bm)), threads, stream_of(C)](A, B, C)
        return
    parts, length = room_for_parts(C, division.parts * bm * bn), blocks(blocks(K, bk), splits) * bk
    built = build(C.dtype.type, aligned, asynchronous, chosen, split=True)
    shares = (division.whole, division.rest, length)
    built[division.jobs, threads, stream_of(C)](A, B, C, parts, shares)
    add_up(parts, C, (bm, bn), division)
