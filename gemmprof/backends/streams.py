"""Keep work in order across CUDA streams. PyTorch, CuPy and Numba each have a current one."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from . import driver

NO_TIMING = 2  # CU_EVENT_DISABLE_TIMING


@contextmanager
def in_stream_order(outer: int, inner: int) -> Iterator[None]:
    """What the block queues on `inner` runs as if on `outer`. The host does not wait."""
    _make_wait(inner, outer)
    try:
        yield
    finally:
        _make_wait(outer, inner)


def _make_wait(stream: int, other: int) -> None:
    if stream == other or not (library := driver.library()):
        return
    event = ctypes.c_void_p()
    library.cuEventCreate(ctypes.byref(event), NO_TIMING)
    library.cuEventRecord(event, ctypes.c_void_p(other))
    library.cuStreamWaitEvent(ctypes.c_void_p(stream), event, 0)
    library.cuEventDestroy_v2(event)  # the driver frees it once it has happened
