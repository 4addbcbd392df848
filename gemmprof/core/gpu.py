"""The parts of a run that only a GPU has."""

from dataclasses import dataclass, field

# CUPTI's numbers for the directions, which nsys uses too.
COPY_NAMES = {1: "host to device", 2: "device to host", 8: "device to device", 10: "peer to peer"}


@dataclass
class RunOccupancy:
    theoretical_pct: float | None = None
    achieved_pct: float | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    threads: int | None = None
    blocks: int | None = None
    local_bytes: int | None = None  # for each thread: spills and arrays outside registers
    cc: str | None = None


@dataclass
class Copies:
    """Seconds to move the operands, with one kind of host memory."""

    upload_s: float
    download_s: float
    speedup_over_cpu: float | None = None  # counting these copies


@dataclass
class Transfers:
    upload_bytes: int
    download_bytes: int
    pageable: Copies
    pinned: Copies | None
    host_clock_s: float  # one synchronised call, as the host sees it
    cpu_s: float | None = None  # NumPy on every usable CPU
    speedup_over_cpu: float | None = None  # compute alone


@dataclass
class GpuActivity:
    """NVML's readings while the kernel ran back to back. None: the driver does not say."""

    sm_clock_hz: float | None = None
    memory_clock_hz: float | None = None
    power_w: float | None = None
    memory_used_bytes: int | None = None
    throttled: list[str] = field(default_factory=list)
    gflop_per_joule: float | None = None
    other_processes: int | None = None
    source: str = "hardware"
    reason: str | None = None


@dataclass
class LineMetrics:
    file: str
    line: int
    metrics: dict[str, float]


@dataclass
class KernelProfile:
    """One launch as Nsight Compute saw it, in base units. Its duration is not a speed."""

    name: str
    mangled: str
    metrics: dict[str, float]
    occupancy: RunOccupancy
    stalls: dict[str, float] = field(default_factory=dict)  # share of warp time, largest first
    lines: list[LineMetrics] = field(default_factory=list)


@dataclass
class Resources:
    registers: int
    shared_bytes: int  # static
    local_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int


@dataclass
class CompiledLaunch:
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_shared_bytes: int
    resources: Resources
    stages: dict[str, str]
    cubin: bytes
    symbol: str = ""  # where the cubin has other kernels too
