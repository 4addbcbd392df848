"""Ask the CUDA driver whether there is a GPU, with no CUDA package installed."""

import ctypes
import sys
from functools import cache

from ..core.errors import UnavailableError


@cache
def library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


@cache
def gpu_count() -> int:
    driver, count = library(), ctypes.c_int(0)
    if driver and driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def gpu_obstacle() -> UnavailableError | None:
    if gpu_count():
        return None
    why = "the driver sees none" if library() else "its driver is not installed"
    return UnavailableError(
        f"No NVIDIA GPU: {why}.",
        "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or choose a CPU kernel.",
    )


def compute_capability(device: int) -> str | None:
    driver = library()
    if driver is None or device >= gpu_count():
        return None
    major, minor = ctypes.c_int(), ctypes.c_int()
    driver.cuDeviceGetAttribute(ctypes.byref(major), 75, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, device)
    return f"{major.value}.{minor.value}"
