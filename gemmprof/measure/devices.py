"""Worker tasks that only describe the hardware."""

from .. import backends
from ..core.machine import Gpu, Machine
from ..hardware import system


def describe(backend: str, device: int = 0) -> Machine:
    return system.describe(backends.start(backend, device).gpu())


def cuda_devices() -> list[Gpu]:
    from ..backends.driver import gpu_count

    return [gpu for n in range(gpu_count()) if (gpu := backends.start("cupy", n).gpu())]


def opencl_devices() -> list[Gpu]:
    from ..backends import opencl

    return [opencl.describe(device) for device in opencl.devices()]
