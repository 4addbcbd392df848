"""What each NVIDIA architecture has, and what some well-known GPUs are.

Limits per multiprocessor are from the CUDA C++ Programming Guide ("Technical Specifications per
Compute Capability" and "Throughput of Native Arithmetic Instructions") and from the toolkit's
`cuda_occupancy.h`. Each GPU's row names its source.
"""

import re
from dataclasses import dataclass

from ..core.errors import unknown
from ..core.machine import Ceilings, Gpu
from ..core.problem import FORMATS


@dataclass(frozen=True)
class Architecture:
    """One multiprocessor."""

    warps: int
    blocks: int
    shared_kib: int
    float32_lanes: int
    float64_lanes: int
    registers: int = 65536
    block_registers: int = 65536
    shared_unit: int = 256  # shared memory is handed out in multiples of this
    shared_reserved: int = 0  # what the driver takes for each block
    schedulers: int = 4  # the register file is divided among them


_AMPERE = {"shared_unit": 128, "shared_reserved": 1024}
ARCHITECTURES = {
    "3.5": Architecture(64, 16, 48, 192, 64),
    "3.7": Architecture(64, 16, 112, 192, 64, registers=131072),
    "5.0": Architecture(64, 32, 64, 128, 4),
    "5.2": Architecture(64, 32, 96, 128, 4),
    "5.3": Architecture(64, 32, 64, 128, 4, block_registers=32768),
    "6.0": Architecture(64, 32, 64, 64, 32, schedulers=2),
    "6.1": Architecture(64, 32, 96, 128, 4),
    "6.2": Architecture(64, 32, 64, 128, 4, block_registers=32768),
    "7.0": Architecture(64, 32, 96, 64, 32),
    "7.2": Architecture(64, 32, 96, 64, 2),
    "7.5": Architecture(32, 16, 64, 64, 2),
    "8.0": Architecture(64, 32, 164, 64, 32, **_AMPERE),
    "8.6": Architecture(48, 16, 100, 128, 2, **_AMPERE),
    "8.7": Architecture(48, 16, 164, 128, 2, **_AMPERE),
    "8.9": Architecture(48, 24, 100, 128, 2, **_AMPERE),
    "9.0": Architecture(64, 32, 228, 128, 64, **_AMPERE),
    "10.0": Architecture(64, 32, 228, 128, 64, **_AMPERE),
    "10.3": Architecture(64, 32, 228, 128, 2, **_AMPERE),
    "11.0": Architecture(48, 24, 228, 128, 2, **_AMPERE),
    "12.0": Architecture(48, 24, 100, 128, 2, **_AMPERE),
    "12.1": Architecture(48, 24, 100, 128, 2, **_AMPERE),
}


@dataclass(frozen=True)
class KnownGpu:
    name: str
    cc: str
    multiprocessors: int
    clock_mhz: int
    dram_gbs: int
    float16_tensor_tflops: float | None  # dense, with float32 sums
    source: str


KNOWN_GPUS = (
    KnownGpu("K20", "3.5", 13, 706, 208, None, "Tesla K20 board specification"),
    KnownGpu("P100", "6.0", 56, 1480, 732, None, "Tesla P100 whitepaper, SXM2"),
    KnownGpu("V100", "7.0", 80, 1530, 900, 125, "Tesla V100 whitepaper, SXM2"),
    KnownGpu("T4", "7.5", 40, 1590, 320, 65, "Turing whitepaper"),
    KnownGpu("A100", "8.0", 108, 1410, 1555, 312, "A100 whitepaper, SXM4 40 GB"),
    KnownGpu("RTX 4090", "8.9", 128, 2520, 1008, 165, "Ada whitepaper"),
    KnownGpu("H100", "9.0", 132, 1980, 3350, 989, "H100 datasheet, SXM5"),
    KnownGpu("H200", "9.0", 132, 1980, 4800, 989, "H200 datasheet, SXM"),
)


def known_gpu(name: str) -> KnownGpu:
    squeezed = re.sub(r"nvidia|tesla|geforce|[\s_-]", "", name.lower())
    for gpu in KNOWN_GPUS:
        if gpu.name.lower().replace(" ", "") in (squeezed, f"rtx{squeezed}"):
            return gpu
    names = [gpu.name for gpu in KNOWN_GPUS]
    raise unknown("GPU", name, names, f"Choose from {', '.join(names)}, or give --cc.")


def normal_cc(text: str | float) -> str:
    """'9.0' from 9, 9.0, 90, sm_90 or sm_90a."""
    digits = re.sub(r"^(sm|compute)_?|[af]$", "", str(text).strip().lower()).replace(",", ".")
    for cc in (digits, f"{digits}.0", f"{digits[:-1]}.{digits[-1:]}"):
        if cc in ARCHITECTURES:
            return cc
    raise unknown("compute capability", str(text), ARCHITECTURES)


def peak_gflops(cc: str, multiprocessors: int, clock_hz: float) -> dict[str, float]:
    """Multiprocessors times lanes times two operations a multiply-add times the clock."""
    sm = ARCHITECTURES[cc]
    lanes = {"float32": sm.float32_lanes, "float64": sm.float64_lanes}
    return {name: multiprocessors * count * 2 * clock_hz / 1e9 for name, count in lanes.items()}


def theoretical(gpu: Gpu) -> dict[str, float]:
    """GFLOP/s by format and GB/s by level, from what the driver reports."""
    found = {}
    if gpu.cc in ARCHITECTURES and gpu.clock_hz and gpu.multiprocessors:
        found = peak_gflops(gpu.cc, gpu.multiprocessors, gpu.clock_hz)
        found["L1"] = gpu.multiprocessors * 128 * gpu.clock_hz / 1e9  # 32 banks of 4 bytes
    for known in KNOWN_GPUS:
        same = known.multiprocessors == gpu.multiprocessors and known.name in gpu.name
        if same and known.float16_tensor_tflops:
            found["float16 tensor"] = known.float16_tensor_tflops * 1e3
    if gpu.memory_clock_hz and gpu.memory_bus_bits:
        found["DRAM"] = 2 * gpu.memory_clock_hz * gpu.memory_bus_bits / 8 / 1e9
    return found


def theoretical_ceilings(gpu: Gpu, dtype: str) -> Ceilings | None:
    """For a GPU that is not here to be measured; None if too little is known of it."""
    known = next((one for one in KNOWN_GPUS if one.name in gpu.name), None)
    if known and not gpu.cc:
        gpu = Gpu(gpu.name, None, known.multiprocessors, known.clock_mhz * 1e6, known.cc)
    limits = ({"DRAM": float(known.dram_gbs)} if known else {}) | theoretical(gpu)
    peak = limits.get("float16 tensor" if dtype.endswith("float16") else dtype)
    bandwidth: dict[str, float] = {
        level: limits[level] for level in ("L1", "DRAM") if level in limits
    }
    if not (peak and bandwidth):
        return None
    return Ceilings(
        device=gpu.name,
        dtype=dtype,
        threads=None,
        compute_gflops=peak,
        bandwidth_gbs=bandwidth,
        source="modelled",
    )


def peak_for(dtype: str, peaks: dict[str, float]) -> float:
    """The fastest unit that multiplies in this format."""
    family = "float16" if FORMATS[dtype].itemsize == 2 else dtype
    return max([v for name, v in peaks.items() if name.startswith(family)] or [peaks["float32"]])
