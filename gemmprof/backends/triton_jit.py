"""Launch a bare `@triton.jit` kernel, autotuned or not. This imports no Triton."""

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..core.errors import InputError
from ..core.kernel import Dims
from ..core.problem import Problem
from .base import Binding, Call
from .launch import shape_argument

_BLOCK = re.compile(r"(?:b|block|tile)_?(?:size_?)?([mnk]?)(?:_size)?", re.I)
DEFAULT_BLOCK, DEFAULT_DEPTH, DEFAULT_GROUP = 64, 32, 8


def is_triton_kernel(function: Any) -> bool:
    return type(function).__module__.startswith("triton.") and hasattr(function, "fn")


class BareKernel:
    """Looks like f(A, B, C, ...): sizes and strides are filled in, and the grid covers C."""

    def __init__(self, function: Any) -> None:
        self.fn, inner, tuned = function, function, set[str]()
        while is_triton_kernel(inner):
            for config in getattr(inner, "configs", ()):
                tuned |= {*config.kwargs, "num_warps", "num_stages"}
            tuned |= set(getattr(inner, "values", ()))  # triton.heuristics
            inner = inner.fn
        self._python = inner
        arguments = list(inspect.signature(inner).parameters.values())
        self._shaped = [
            p.name for p in arguments[3:] if shape_argument(p.name, Problem(1, 1, 1)) is not None
        ]
        free = {"num_warps": 4, "num_stages": 3} | {p.name: _default(p) for p in arguments[3:]}
        self.__signature__ = inspect.Signature(
            arguments[:3]
            + [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in free.items()
                if name not in (*tuned, *self._shaped)
            ]
        )

    def __call__(self, *_: Any) -> None:
        raise InputError(f"{self._python.__name__} is a Triton kernel.", "Leave out --backend.")

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        problem, declared = binding.problem, binding.kernel.spec.launch
        two_axes = re.search(r"program_id\((axis\s*=\s*)?1\)", inspect.getsource(self._python))
        grid: Any = binding.settings.grid or (declared and declared(problem, binding.params)[0])
        shape = {name: shape_argument(name, problem) for name in self._shaped}
        launch = self.fn[grid or partial(_cover, problem, bool(two_axes))]
        return partial(launch, *arrays, **shape, **binding.params)


def _default(argument: inspect.Parameter) -> Any:
    if argument.default is not argument.empty:
        return argument.default
    if block := _BLOCK.fullmatch(argument.name):
        return DEFAULT_DEPTH if block[1].lower() == "k" else DEFAULT_BLOCK
    return DEFAULT_GROUP if argument.name.lower().startswith("group") else argument.empty


def _cover(problem: Problem, two_axes: bool, meta: Mapping[str, Any]) -> Dims:
    sizes = {m[1].lower(): value for name, value in meta.items() if (m := _BLOCK.fullmatch(name))}
    rows, columns = (sizes.get(axis) or sizes.get("") for axis in "mn")
    if not (rows and columns):
        raise InputError(
            "The kernel has no BLOCK_M and BLOCK_N, so its grid is unknown.",
            "Give --grid, or name the function that launches it.",
        )
    down, across = -(-problem.M // rows), -(-problem.N // columns)
    return (down, across) if two_axes else (down * across,)


def call_on(binding: Binding, arrays: Sequence[Any]) -> Call:
    function = binding.kernel.function
    if isinstance(function, BareKernel):
        return function.bind(binding, arrays)
    return partial(function, *arrays, **binding.keywords)
