"""Triton: `@triton.jit` kernels, autotuned or not, and functions that launch them."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ...core.problem import MIXED
from ..stack import TENSOR_CORES, TENSOR_FORMATS, LaunchHints, Stack


def is_triton_kernel(function: Any) -> bool:
    return type(function).__module__.startswith("triton.") and hasattr(function, "fn")


def _adapt(function: Any) -> Any:
    if not is_triton_kernel(function):
        return function
    return import_module("..triton_jit", __package__).BareKernel(function)


def _launch_hints(function: Any, _: Mapping[str, Any]) -> LaunchHints | None:
    return function.launch_hints if type(function).__name__ == "BareKernel" else None


STACK = Stack(
    "triton_device:TritonDevice",
    ("triton", "torch", "cupy"),
    "triton",
    "cuda",
    arrays="PyTorch tensors on the GPU",
    dtypes=TENSOR_FORMATS,
    mixed=MIXED,
    narrower=TENSOR_CORES,
    raw_pointers=True,
    takes_tensors=True,
    owns=is_triton_kernel,
    used_by=lambda clues: "triton" in clues.packages,
    adapt=_adapt,
    launch_hints=_launch_hints,
    mention=b"triton",
    offline="triton_offline",
)
