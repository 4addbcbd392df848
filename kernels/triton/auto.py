"""`--kernel auto` with a GPU: the rung and tiling that a model expects to end first.

It needs no tuning run, and never calls a library. Its parameters say what it chose.
"""

from collections.abc import Collection, Iterator
from importlib import import_module
from typing import Any

from gemmprof import InputError, Problem, kernel
from gemmprof.toolbox import Params, current_gpu

from ..grid import blocks
from ..model import Choice, best
from .fp8 import triton_fp8
from .fp16x3 import triton_fp16x3
from .grouped import triton_grouped
from .half import triton_half
from .ozaki import LONGEST_K, triton_ozaki
from .split_k import triton_split_k
from .tf32x3 import triton_tf32x3
from .tile import SIZES

IN_TRITON = {
    function.__name__: function
    for function in (
        triton_grouped,
        triton_half,
        triton_split_k,
        triton_tf32x3,
        triton_fp16x3,
        triton_ozaki,
        triton_fp8,
    )
}
TAKE_DTYPE = ("triton_grouped", "triton_half", "triton_split_k")
# These are imported only when they are chosen, since each brings a compiler with it.
ELSEWHERE = {
    "cuda_register": "cuda.register",
    **dict.fromkeys(("gemv_int8", "gemv_int4"), "cuda_c.quantized"),
    **dict.fromkeys(("gemm_int8", "gemm_int4"), "cuda_c.weight_only"),
}
# Rough fp8 sums can be a tenth out, and the int8 products are never split.
NEEDED: dict[str, Params] = {"triton_fp8": {"promote": 1}, "triton_ozaki": {"splits": 1}}
# On other GPUs, three products on the tensor cores are no faster than one without them.
FAST_TENSOR_CORES = (8.0, 9.0, 10.0, 10.3)
SHORTEST_EMULATED_K = 56  # a shorter float32 sum rounds less than an operand in two parts does
LEAST_FOR_REMAINDERS = 512  # each size; their 14 planes pay only when they are used often
# One long chain of multiply-adds rounds more than the other kernels' sums. It must gain this much.
CHAIN_HANDICAP = 1.1
LAUNCH_US = 30  # a product of a batch that is shorter would wait for Python
MOST_IN_A_LAUNCH = 65535  # products of a batch


def function_of(rung: str) -> Any:
    if rung in IN_TRITON:
        return IN_TRITON[rung]
    return getattr(import_module(f"..{ELSEWHERE[rung]}", __package__), rung)


def suitable_rungs(problem: Problem) -> list[str]:
    capability = current_gpu().capability
    if problem.dtype == "fp8":
        return ["triton_fp8"]
    is_large = min(problem.M, problem.N, problem.K) >= LEAST_FOR_REMAINDERS
    if problem.dtype == "float64" and capability >= 8 and is_large and problem.K <= LONGEST_K:
        return ["triton_split_k", "triton_ozaki"]
    if problem.dtype != "float32":
        return ["triton_split_k"]
    may_emulate = capability in FAST_TENSOR_CORES and problem.K >= SHORTEST_EMULATED_K
    emulated = ["triton_tf32x3", "triton_fp16x3"] if may_emulate else []
    return ["triton_split_k", "cuda_register", *emulated]


def copying_us(problem: Problem, operands: Collection[str]) -> float:
    sizes = dict(zip("ABC", problem.shapes, strict=True))
    elements = [sizes[name][-2] * sizes[name][-1] for name in operands]
    return sum(3 + 3e6 * 4 * count / current_gpu().bytes_per_s for count in elements)


def choices(problem: Problem, by_columns: Collection[str], given: Params) -> Iterator[Choice]:
    """The best of each suitable rung, among the tilings that have the `given` values."""
    for rung in suitable_rungs(problem):
        is_c_ordered = rung == "cuda_register"
        needed = NEEDED.get(rung, {})
        if not (choice := best(rung, problem, () if is_c_ordered else by_columns, needed | given)):
            continue
        time, params = choice.microseconds, {"rung": rung} | choice.params
        if is_c_ordered:
            time = CHAIN_HANDICAP * time + copying_us(problem, by_columns)
        elif rung == "triton_split_k" and problem.dtype == "float32":
            time *= CHAIN_HANDICAP if int(params["block_size_m"]) >= 16 else 1
        is_whole = problem.format.itemsize == 2 and params["splits"] == 1 and "splits" not in given
        if is_whole or rung == "triton_ozaki":
            del params["splits"]
        if is_whole:
            params["rung"] = "triton_half"
        if given.items() <= params.items():
            yield Choice(time, params)


def for_quantized_weights(problem: Problem) -> Params:
    if problem.M == 1:
        return {"rung": f"gemv_{problem.dtype}"}
    rung = f"gemm_{problem.dtype}"
    return {"rung": rung, **function_of(rung).__gemmprof__.defaults(problem)}


def for_a_batch(problem: Problem) -> Params:
    tiles = problem.batch * blocks(problem.M, 64) * blocks(problem.N, 64)
    side = 64 if min(problem.M, problem.N) > 32 and tiles >= current_gpu().processors else 32
    sizes = (side, side, 16 if problem.dtype == "float64" else 32)
    return {"rung": "triton_grouped", **dict(zip(SIZES, sizes, strict=True))}


def plan(problem: Problem, by_columns: Collection[str], given: Params) -> Params:
    found = sorted(choices(problem, by_columns, given), key=lambda choice: choice.microseconds)
    ranked = [choice.params for choice in found]
    if problem.format.weight_bits:
        ranked = [for_quantized_weights(problem)]
    elif problem.batch > 1 and problem.dtype != "fp8":
        is_short = not found or found[0].microseconds < LAUNCH_US
        ranked.insert(0 if is_short else len(ranked), for_a_batch(problem))
    for params in ranked:
        if given.items() <= params.items():
            return params
    raise InputError(
        f"auto has no tiling for {problem} on this GPU{' with those values' if given else ''}.",
        "Name a rung, and give it the parameters; `gemmprof kernels` lists the rungs.",
    )


def work(problem: Problem, params: Params) -> tuple[str, float] | None:
    declared = function_of(str(params["rung"])).__gemmprof__.work
    return declared(problem, params) if declared else None


def call_rung(rung: str, A: Any, B: Any, C: Any, dtype: str, params: dict[str, int]) -> None:
    if rung in ELSEWHERE and not hasattr(type(A), "__cuda_array_interface__"):  # as for `dump`
        raise InputError(f"auto chooses {rung}, which is not in Triton.", f"Pass --kernel {rung}.")
    function = function_of(rung)
    spec = function.__gemmprof__
    if spec.contiguous and not all(one.is_contiguous() for one in (A, B, C)):
        result = C if C.is_contiguous() else C.new_empty(C.shape)
        call_rung(rung, A.contiguous(), B.contiguous(), result, dtype, params)
        C.copy_(result)
    elif spec.backend == "triton":
        function(A, B, C, **params | ({"dtype": dtype} if rung in TAKE_DTYPE else {}))
    elif spec.quantized:
        import cupy

        function(cupy.asarray(A), B, cupy.asarray(C), **params)
    else:
        call_in_numba(function, A, B, C, params)


def call_in_numba(function: Any, A: Any, B: Any, C: Any, params: dict[str, int]) -> None:
    """On PyTorch's stream and with its memory, so that a CUDA graph can capture the call."""
    import cupy
    import torch
    from numba import cuda
    from numba.cuda.core import config

    def allocate(size: int) -> Any:
        tensor = C.new_empty(size, dtype=torch.uint8)
        return cupy.cuda.MemoryPointer(
            cupy.cuda.UnownedMemory(tensor.data_ptr(), size, tensor, C.device.index), 0
        )

    config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    a, b, c = (cuda.as_cuda_array(one, sync=False) for one in (A, B, C))
    c.stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
    with cupy.cuda.using_allocator(allocate):
        function(a, b, c, **params)


@kernel(
    rung=490,
    backend="triton",
    dtypes=("float32", "tf32", "float16", "bfloat16", "float64", "int8", "int4", "fp8"),
    plan=plan,
    work=work,
    overwrites=True,
    batched=True,
    quantized=True,
    any_strides=True,
)
def auto_gpu(A: Any, B: Any, C: Any, *, dtype: str, rung: str, **params: int) -> None:
    if len(C.shape) == 2:
        products: Any = [(A, B, C)]
    elif rung == "triton_grouped":
        products = zip(*(one.split(MOST_IN_A_LAUNCH) for one in (A, B, C)), strict=True)
    else:
        products = zip(A, B, C, strict=True)
    for a, b, c in products:
        call_rung(rung, a, b, c, dtype, params)
