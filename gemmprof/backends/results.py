"""What a kernel returns can be any stack's array, whichever stack's arrays it was given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import driver
from .base import HostArray, storage_dtype


def the_array_in(result: Any) -> Any:
    """The result itself, or the one array of a tuple such as (C, seconds)."""
    if isinstance(result, tuple):
        arrays = [part for part in result if getattr(part, "ndim", 0) or isinstance(part, list)]
        return arrays[0] if len(arrays) == 1 else None
    return result


def to_host(result: Any) -> HostArray | None:
    """As a NumPy array; None if it is no array of real numbers."""
    result = the_array_in(result)
    if hasattr(result, "detach"):  # PyTorch, which cannot hand bfloat16 to NumPy
        import torch

        tensor = result.detach().cpu()
        if tensor.dtype == torch.bfloat16:
            return np.asarray(tensor.view(torch.int16).numpy()).view(storage_dtype("bfloat16"))
        return np.asarray(tensor.numpy())
    if not hasattr(result, "shape") and not isinstance(result, list):
        return None
    fetch = getattr(result, "copy_to_host", None) or getattr(result, "get", None)
    try:
        host = np.asarray(fetch() if fetch else result)
    except (ValueError, TypeError):  # rows of unequal lengths, or a table of some other kind
        return None
    return host if host.dtype.kind in "fiuV" else None


def waiting_for(result: Any) -> Callable[[Any], Any] | None:
    """How to wait for such a result, if a function of host arrays may return before it is ready."""
    array = the_array_in(result)
    if hasattr(array, "block_until_ready"):
        return lambda later: the_array_in(later).block_until_ready()
    on_gpu = getattr(array, "is_cuda", None)
    if on_gpu or (on_gpu is None and hasattr(type(array), "__cuda_array_interface__")):
        return lambda _: driver.synchronize()
    return None
