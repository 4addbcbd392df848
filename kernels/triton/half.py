"""Feed the tensor cores from the copy engine, and keep one program on each multiprocessor.

Tensor descriptors let hardware compute addresses and handle edges. A program loops over many
tiles, so the loads of its next tile overlap the store of its last. That needs compute capability
9.0 and rows of whole 16-byte units; anything else goes to `triton_grouped`.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import Any

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmprof import Param, Problem, kernel
from gemmprof.toolbox import Params, compute_capability, multiprocessors

from ..grid import blocks
from .grouped import triton_grouped
from .tile import grouped_order, powers_of_two


@triton.jit
def matmul_half(
    a, b, c, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr,
    PERSISTENT: tl.constexpr,
):  # fmt: skip
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    for tile in tl.range(tl.program_id(0), down * across, tl.num_programs(0), flatten=PERSISTENT):
        i, j = grouped_order(tile, down, across, GROUP)
        total = tl.zeros((BM, BN), tl.float32)
        for k in range(tl.cdiv(K, BK)):
            total = tl.dot(a.load([i * BM, k * BK]), b.load([k * BK, j * BN]), total)
        # Stored in halves, the result needs less shared memory, which leaves room for a stage.
        left, right = tl.split(tl.permute(tl.reshape(total, (BM, 2, BN // 2)), (0, 2, 1)))
        c.store([i * BM, j * BN], left.to(c.dtype))
        c.store([i * BM, j * BN + BN // 2], right.to(c.dtype))


def tiling(problem: Problem) -> Params:
    """The largest tile that still gives most multiprocessors of a large GPU one."""
    choices = ((128, 256), (128, 128), (64, 128))
    rows, columns = next(
        (c for c in choices if blocks(problem.M, c[0]) * blocks(problem.N, c[1]) >= 100), (64, 64)
    )
    return {"block_size_m": rows, "block_size_n": columns}


@kernel(
    rung=250,
    backend="triton",
    dtypes=("float16", "bfloat16"),
    params={
        "block_size_m": Param(space=(64, 128, 256)),
        "block_size_n": Param(space=(64, 128, 256)),
        "block_size_k": Param(64, (32, 64, 128)),
        "stages": Param(4, (3, 4, 5), minimum=1),
        "group": Param(16, (4, 8, 16), minimum=1),
        "persistent": Param(1, (0, 1)),
    },
    defaults=tiling,
    constraint=powers_of_two,
    overwrites=True,
    contiguous=True,
)
def triton_half(A: Any, B: Any, C: Any, *, dtype: str, **sizes: int) -> None:
    (M, K), N, device = A.shape, B.shape[1], A.device.index
    aligned = (2 * K | 2 * N | A.data_ptr() | B.data_ptr() | C.data_ptr()) % 16 == 0
    if not aligned or compute_capability(device) not in ("9.0", "10.0"):
        triton_grouped(A, B, C, dtype=dtype)
        return
    BM, BN, BK = (sizes[f"block_size_{axis}"] for axis in "mnk")
    tiles = blocks(M, BM) * blocks(N, BN)
    programs = min(tiles, multiprocessors(device) or tiles) if sizes["persistent"] else tiles
    matmul_half[(programs,)](
        TensorDescriptor.from_tensor(A, [BM, BK]),
        TensorDescriptor.from_tensor(B, [BK, BN]),
        TensorDescriptor.from_tensor(C, [BM, BN // 2]),
        M, N, K, BM, BN, BK, sizes["group"], bool(sizes["persistent"]),
        num_warps=8 if BM * BN > 1 << 14 else 4, num_stages=sizes["stages"],
    )  # fmt: skip
