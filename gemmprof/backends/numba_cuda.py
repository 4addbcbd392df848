"""numba.cuda: a `@cuda.jit` kernel, or a function that launches some on device arrays."""

from collections.abc import Sequence
from typing import Any

from numba import cuda
from numba.cuda.core import config

from .base import Binding, Call
from .cuda_jit import call_on
from .cupy_device import CupyDevice


class NumbaCuda(CupyDevice):
    def __init__(self, device: int) -> None:
        super().__init__(device)
        cuda.select_device(device)
        config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # `explain` says this, with evidence

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        views = [cuda.as_cuda_array(array, sync=False) for array in arrays]
        return call_on(binding, views)
