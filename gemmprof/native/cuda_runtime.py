"""What a CUDA build has beyond a C++ one: the runtime that it links, and a way to launch."""

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..backends import driver
from ..backends.base import Call
from ..core.errors import KernelError
from ..core.kernel import Dims
from ..core.tools import find_libraries
from .compilers import Compiler

DEFAULT_CC = "9.0"
WITH_OWN_FEATURES = 9  # from this major version on, instructions such as wgmma need sm_90a
# Every name has the prefix, since the user's macros are still in force here.
ENTRIES = """
extern "C" __attribute__((visibility("default")))
int gemmprof_launch(const unsigned* gemmprof_shape, void** gemmprof_arguments) {
    return cudaLaunchKernel((const void*)gemmprof_kernel,
        dim3(gemmprof_shape[0], gemmprof_shape[1], gemmprof_shape[2]),
        dim3(gemmprof_shape[3], gemmprof_shape[4], gemmprof_shape[5]),
        gemmprof_arguments, gemmprof_shape[6], 0);
}
extern "C" __attribute__((visibility("default"))) int gemmprof_allow(int gemmprof_bytes) {
    return cudaFuncSetAttribute((const void*)gemmprof_kernel,
        cudaFuncAttributeMaxDynamicSharedMemorySize, gemmprof_bytes);
}
extern "C" __attribute__((visibility("default"))) long gemmprof_static_shared() {
    cudaFuncAttributes gemmprof_found = {};
    cudaFuncGetAttributes(&gemmprof_found, (const void*)gemmprof_kernel);
    return gemmprof_found.sharedSizeBytes;
}
extern "C" __attribute__((visibility("default"))) const char* gemmprof_error() {
    cudaError_t gemmprof_last = cudaGetLastError();
    return gemmprof_last ? cudaGetErrorName(gemmprof_last) : 0;
}
"""


class CudaError(Exception):
    """With the runtime's name for it, which the backend turns into a cause and a remedy."""


def local_cc(device: int) -> str:
    return driver.compute_capability(device) or DEFAULT_CC


def arch(cc: str) -> str:
    is_specific = int(cc.partition(".")[0]) >= WITH_OWN_FEATURES
    name = cc.replace(".", "") + ("a" if is_specific else "")
    return f"-gencode=arch=compute_{name},code=sm_{name}"


def linking(nvcc: Compiler, needed: set[str]) -> list[str]:
    """NVIDIA's packages have no unversioned names for -l to find, so libraries go by path."""
    wanted = ["cudart"]
    if any(word.startswith("cublas") for word in needed):
        wanted += ["cublas", "cublasLt"]
    words = []
    for name in wanted:
        for path in find_libraries(f"lib{name}.so.{nvcc.major}", Path(nvcc.command[0]))[:1]:
            words += [str(path), "-Xlinker", "-rpath", "-Xlinker", str(path.parent)]
    # The driver's library is there only when a kernel runs.
    uses_driver = any(re.match(r"cu[A-Z]", word) for word in needed)
    return words + ([] if uses_driver else ["-Wl,--no-undefined"])


def raise_any_error(library: ctypes.CDLL) -> None:
    library.gemmprof_error.restype = ctypes.c_char_p
    if name := library.gemmprof_error():
        raise CudaError(name.decode())


def launcher(
    library: ctypes.CDLL, arguments: Sequence[Any], grid: Dims, block: Dims, shared_bytes: int
) -> Call:
    """A launch of a bare kernel, whose arguments are objects of ctypes."""
    shape = (ctypes.c_uint * 7)(*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3], shared_bytes)
    addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    if shared_bytes and library.gemmprof_allow(shared_bytes):
        library.gemmprof_error()
        raise KernelError(
            f"The GPU has no room for {shared_bytes:,} bytes of dynamic shared memory in a block.",
            "Choose smaller tiles, or a smaller --dynamic-shared.",
        )

    def launch(kept: Any = arguments) -> None:
        if library.gemmprof_launch(shape, addresses):
            raise_any_error(library)

    return launch
