"""Triton. Its kernels get PyTorch tensors, which share CuPy's memory and default stream."""

from collections.abc import Sequence
from typing import Any

import cupy
import torch

from ..core.errors import GemmprofError, KernelError, UnavailableError
from .base import Binding, Call, HostArray, storage_dtype
from .cupy_device import CupyDevice
from .triton_jit import call_on


def as_tensor(array: Any) -> Any:
    bits = array.view(f"i{array.itemsize}")  # the array interface has no name for bfloat16
    return torch.as_tensor(bits, device="cuda").view(getattr(torch, array.dtype.name))


class TritonDevice(CupyDevice):
    def __init__(self, device: int) -> None:
        super().__init__(device)
        if not torch.cuda.is_available():
            raise UnavailableError(
                f"Triton needs PyTorch with CUDA; {torch.__version__} sees no GPU.",
                "Install a CUDA build of torch that the driver supports.",
            )
        torch.cuda.set_device(device)

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        return call_on(binding, [as_tensor(array) for array in arrays])

    def download(self, array: Any) -> HostArray:
        if not isinstance(array, torch.Tensor):
            return super().download(array)
        if array.dtype == torch.bfloat16:
            return (
                super().download(array.detach().view(torch.int16)).view(storage_dtype("bfloat16"))
            )
        return super().download(cupy.asarray(array.detach()))

    def interpret(self, error: BaseException) -> GemmprofError | None:
        if type(error).__name__ == "OutOfResources":
            return KernelError(f"The tiles do not fit: {error}")
        return super().interpret(error)
