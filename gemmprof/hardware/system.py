"""The whole machine as a run records it, and whether its BLAS is at its best."""

import os
import platform
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from typing import Any

from ..core import VERSION
from ..core.machine import Gpu, Machine
from . import cpu

PACKAGES = ("numpy", "numba", "llvmlite")
GPU_PACKAGES = ("numba-cuda", "cupy-cuda12x", "cupy-cuda13x", "triton", "pyopencl", "pycuda")
# OpenBLAS's names for kernels that use each instruction set.
BLAS_KERNELS = {
    "avx512": {"skylakex", "cooperlake", "sapphirerapids"},
    "avx2": {"haswell", "zen", "excavator", "skylakex", "cooperlake", "sapphirerapids"},
}


@cache
def version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


@cache
def _blas() -> dict[str, Any]:
    import numpy  # noqa: F401  (loads the BLAS)
    from threadpoolctl import threadpool_info

    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return next((pool for pool in pools if "numpy" in pool["filepath"]), pools[0] if pools else {})


def blas_warning() -> str | None:
    kernels, isa = _blas().get("architecture"), cpu.instruction_set()
    if _blas().get("internal_api") != "openblas" or isa not in BLAS_KERNELS or not kernels:
        return None
    if kernels.lower() in BLAS_KERNELS[isa]:
        return None
    remedy = "Unset OPENBLAS_CORETYPE" if "OPENBLAS_CORETYPE" in os.environ else "Upgrade NumPy"
    return (
        f"NumPy's BLAS is handicapped: it runs {kernels} kernels on an {isa.upper()} CPU, "
        f"which flatters any ratio to it. {remedy}."
    )


def describe(gpu: Gpu | None = None, more_packages: Sequence[str] = ()) -> Machine:
    blas = [_blas().get(key) for key in ("internal_api", "version", "architecture")]
    names = (*PACKAGES, *(GPU_PACKAGES if gpu else ()), *more_packages)
    packages = {name.replace("_", "-"): version(name) for name in names}
    return Machine(
        host=platform.node(),
        system=f"{platform.system()} {platform.release()}",
        cpu=cpu.describe(),
        gpu=gpu,
        blas=" ".join(filter(None, blas)) or None,
        versions={"gemmprof": VERSION, "python": platform.python_version()}
        | {name: found for name, found in packages.items() if found},
    )
