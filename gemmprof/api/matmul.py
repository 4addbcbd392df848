from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .. import backends
from ..backends import own_arrays
from ..backends.base import Binding
from ..backends.in_process import call_into, limited
from ..backends.results import storage_dtype
from ..compiler.keeping import keep_compiled
from ..core import catalogue
from ..core.errors import InputError
from ..core.kernel import Kernel, Params
from ..core.problem import FORMATS, OPERATIONS, Problem, Shape
from ..core.settings import Settings

FORMAT_OF = {name: name for name in ("float16", "bfloat16", "float32", "float64")} | {
    "float8_e4m3fn": "fp8"
}
Dtype = np.dtype[Any]


class Plan(NamedTuple):
    """All that depends only on the operands' shapes, dtypes and places."""

    shape: Shape
    dtype: Dtype
    binding: Binding | None  # an empty product needs none
    # The function and its further arguments, if NumPy arrays can go straight to it.
    function: Any = None
    values: tuple[Any, ...] = ()
    any_strides: bool = False


def matmul(
    A: Any,
    B: Any,
    kernel: str = "packed",
    out: Any = None,
    threads: int | None = None,
    **params: Any,
) -> Any:
    """A @ B by a ladder kernel, in this process, on NumPy arrays, CuPy arrays or PyTorch tensors.

    Operands are matrices, or equal-length batches of them, with any strides. The result is the
    same kind of array as A; operands are copied to and from the kernel's device where needed. On a
    GPU the work is queued as if on the current stream of the arrays' package.

    `kernel="auto"` chooses a rung and a tiling for the arrays' device; `auto_choice` says which.
    """
    gpu = None
    if type(A) is type(B) is np.ndarray and (out is None or type(out) is np.ndarray):
        plan = _plan(kernel, A.shape, B.shape, A.dtype, B.dtype, tuple(params.items()))
        result = np.empty(plan.shape, plan.dtype) if out is None else _checked(out, A, B, plan)
        if plan.binding and plan.function and _suit(plan, A, B, result):
            if threads is None:
                plan.function(A, B, result, *plan.values)
            else:
                with limited(plan.binding.kernel.backend, threads):
                    plan.function(A, B, result, *plan.values)
            return result
    else:
        own_arrays.keep_autograd_right(A, B, out)
        A, B = own_arrays.accepted(A), own_arrays.accepted(B)
        gpu = _gpu_of(A, B, out)
        plan = _plan_for(kernel, A, B, gpu, params)
        if out is None:
            result = own_arrays.empty_beside(A, plan.shape, plan.dtype)
        else:
            result = _checked(own_arrays.accepted(out), A, B, plan)
    if not plan.binding:
        result[...] = 0
    else:
        with nullcontext() if threads is None else limited(plan.binding.kernel.backend, threads):
            call_into(plan.binding, A, B, result, gpu)
    return result if out is None else out


def auto_choice(A: Any, B: Any) -> Params:
    """What `matmul(A, B, kernel="auto")` runs: the `rung`, and its parameters.

    Nothing is run. An empty product needs no rung, and gives an empty result.
    """
    A, B = own_arrays.accepted(A), own_arrays.accepted(B)
    binding = _plan_for(catalogue.AUTO, A, B, _gpu_of(A, B, None), {}).binding
    return dict(binding.params) if binding else {}


def _suit(plan: Plan, A: Any, B: Any, C: Any) -> bool:
    a, b, c = A.flags, B.flags, C.flags
    in_order = plan.any_strides or (a.c_contiguous and b.c_contiguous and c.c_contiguous)
    return bool(in_order and a.aligned and b.aligned and c.aligned)


def _gpu_of(A: Any, B: Any, out: Any) -> int | None:
    if not (out is None or hasattr(out, "dtype")):
        raise InputError(f"`out` is a {type(out).__name__}.", "Give an array or a tensor.")
    arrays = (A, B) if out is None else (A, B, own_arrays.accepted(out))
    gpus = {index for index in map(own_arrays.gpu_of, arrays) if index is not None}
    if len(gpus) > 1:
        raise InputError(f"The arrays are on GPUs {sorted(gpus)}.", "Move them to one.")
    return gpus.pop() if gpus else None


def _plan_for(kernel: str, A: Any, B: Any, gpu: int | None, params: Params) -> Plan:
    by_columns = tuple(
        name
        for name, array in (("A", A), ("B", B))
        if gpu is not None and array.ndim > 1 and own_arrays.is_by_columns(array)
    )
    shapes, dtypes = (tuple(A.shape), tuple(B.shape)), map(own_arrays.dtype_of, (A, B))
    return _plan(kernel, *shapes, *dtypes, tuple(params.items()), gpu, by_columns)


@lru_cache(1024)
def _plan(
    name: str,
    a_shape: Shape,
    b_shape: Shape,
    a_dtype: Dtype,
    b_dtype: Dtype,
    params: tuple[tuple[str, Any], ...],
    gpu: int | None = None,
    by_columns: tuple[str, ...] = (),
) -> Plan:
    entry = catalogue.auto(gpu is not None) if name == catalogue.AUTO else catalogue.find(name)
    if FORMATS[entry.dtype].weight_bits:
        raise InputError(f"{name} takes quantised weights.", "Choose another kernel.")
    if not OPERATIONS[entry.op].sums:
        raise InputError(f"{name} is not a matrix product.", "Choose another kernel.")
    shape, number = _result_shape(a_shape, b_shape), _format(a_dtype, b_dtype)
    dtype = storage_dtype(FORMATS[number].result or number)
    if 0 in (*shape, a_shape[-1]):
        return Plan(shape, dtype, None)
    if obstacle := backends.obstacle(entry.backend):
        raise obstacle
    batch = shape[0] if len(shape) == 3 else 1
    problem = Problem(shape[-2], shape[-1], a_shape[-1], batch, number, entry.op)
    with nullcontext() if gpu is None else import_module("cupy").cuda.Device(gpu):
        binding = _binding(entry, problem, dict(params), by_columns)
    spec = binding.kernel.spec
    is_direct = (
        spec.overwrites and (spec.batched or len(shape) == 2) and a_dtype == b_dtype == dtype
    )
    if not (is_direct and backends.stack(entry.backend).memory == "host"):
        return Plan(shape, dtype, binding)
    values = tuple(binding.in_order([None] * 3)[3:])
    return Plan(shape, dtype, binding, binding.kernel.function, values, spec.any_strides)


def _binding(
    entry: catalogue.Entry, problem: Problem, params: Params, by_columns: tuple[str, ...]
) -> Binding:
    function = getattr(import_module(entry.module), entry.function)
    keep_compiled(function)
    dtypes = backends.stack(entry.backend).dtypes
    kernel = Kernel(entry.name, function, function.__gemmprof__, entry.backend, dtypes)
    if problem.dtype not in (own := kernel.spec.dtypes or dtypes):
        usable = " or ".join(name for name, number in FORMAT_OF.items() if number in own)
        raise InputError(
            f"{entry.name} does not compute in {problem.dtype}.",
            f"Convert the operands to {usable}, or choose another kernel.",
        )
    usual = kernel.usual_convention(params)
    convention = replace(usual, layout=dict.fromkeys(by_columns, "F"))
    settings = Settings(params=params)
    return Binding(kernel, problem, kernel.resolve(problem, settings.params, convention), settings)


def _result_shape(a: Shape, b: Shape) -> Shape:
    if len(a) not in (2, 3) or len(a) != len(b) or a[:-2] != b[:-2]:
        remedy = "Give two matrices, or two equal batches with one batch axis each."
        raise InputError(f"A has shape {a} and B {b}.", remedy)
    if a[-1] != b[-2]:
        raise InputError(f"A has {a[-1]} columns but B has {b[-2]} rows.", "They must be equal.")
    return (*a[:-1], b[-1])


def _format(a: Dtype, b: Dtype) -> str:
    try:
        return FORMAT_OF[np.promote_types(a, b).name]
    except (KeyError, TypeError):
        kinds = " and ".join(dict.fromkeys((a.name, b.name)))
        raise InputError(
            f"The operands are {kinds}.", "Give real floats, such as float32."
        ) from None


def _checked(out: Any, A: Any, B: Any, plan: Plan) -> Any:
    is_numpy = type(out) is type(A) is type(B) is np.ndarray
    dtype = out.dtype if is_numpy else own_arrays.dtype_of(out)
    if out.shape != plan.shape or dtype != plan.dtype:
        raise InputError(
            "`out` does not fit the product.", f"It must be {plan.dtype}, {plan.shape}."
        )
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InputError("`out` is read-only.", "Give a writable array.")
    overlap = np.shares_memory if is_numpy else own_arrays.overlap
    if overlap(out, A) or overlap(out, B):
        raise InputError("`out` overlaps an input.", "Give a separate array, or leave it out.")
    is_dense = (is_numpy and out.flags.c_contiguous) or not plan.binding
    if not is_dense and own_arrays.may_overlap_itself(out):
        raise InputError("Elements of `out` share memory.", "Give one that is not expanded.")
    return out
