"""Worker tasks that only describe the hardware."""

from .. import backends
from ..backends.driver import gpu_count
from ..core.machine import Gpu, Machine
from ..hardware import system


def cuda_machine(device: int) -> tuple[Machine, list[Gpu]]:
    """The machine with that GPU, and all of its GPUs."""
    machine = system.describe(backends.start(backends.CUDA_LIBRARY, device).gpu())
    gpus = [backends.start(backends.CUDA_LIBRARY, number).gpu() for number in range(gpu_count())]
    return machine, [gpu for gpu in gpus if gpu]


def opencl_devices() -> list[Gpu]:
    from ..backends import opencl

    return [opencl.describe(device) for device in opencl.devices()]
