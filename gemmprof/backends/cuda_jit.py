"""How a numba.cuda kernel is called. This needs no GPU, so compiling for one can use it too."""

import ast
import inspect
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..core.kernel import Dims
from .base import Binding, Call, positional
from .launch import MOST_THREADS, launch_shape


def is_cuda_kernel(function: Any) -> bool:
    return type(function).__name__ in ("CUDADispatcher", "FakeCUDAKernel")


def call_on(binding: Binding, arrays: Sequence[Any]) -> Call:
    function = binding.kernel.function
    if not is_cuda_kernel(function):
        return partial(function, *arrays, **binding.keywords)
    grid, block = launch_shape(binding, implied_block(binding.kernel.python))
    return partial(function[grid, block], *arrays, *positional(binding, len(arrays)))


def implied_block(function: Any) -> Dims | None:
    """The block that the source implies: a square shared tile's size, or 1-D for `grid(1)`."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
        known = inspect.getclosurevars(function)
    except (OSError, SyntaxError, TypeError, ValueError):
        return None
    names = {**known.globals, **known.nonlocals}
    implied: Dims | None = None
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call):
            continue
        called = ast.unparse(node.func)
        first = [*node.args, *(k.value for k in node.keywords if k.arg in ("shape", "ndim"))][:1]
        if called.endswith("shared.array") and first and isinstance(first[0], ast.Tuple):
            rows = first[0].elts[0]
            side = names.get(rows.id) if isinstance(rows, ast.Name) else getattr(rows, "value", 0)
            if len(first[0].elts) == 2 and isinstance(side, int) and 0 < side**2 <= MOST_THREADS:
                return side, side
        if called.endswith("grid") and first and getattr(first[0], "value", None) == 1:
            implied = (256,)
    return implied
