"""What a kernel needs to know of its GPU to choose a tiling."""

from functools import cache
from typing import NamedTuple

from ..backends import driver
from .gpu_table import ARCHITECTURES


class GpuFacts(NamedTuple):
    processors: int
    capability: float
    shared_bytes: int  # that one block can have
    l2_bytes: int
    bytes_per_s: float  # of DRAM, by its clock and bus


H100 = GpuFacts(132, 9.0, 227 << 10, 50 << 20, 3.35e12)


def current_gpu() -> GpuFacts:
    """That of this thread. Without one, as when compiling for `dump`, the figures are an H100's."""
    index = driver.current_device()
    return _facts(index, driver.pretended())


@cache
def _facts(index: int, pretended: str | None) -> GpuFacts:
    found = H100
    if processors := driver.multiprocessors(index):
        shared, l2, kilohertz, bits = (driver.attribute(n, index) or 0 for n in (97, 38, 36, 37))
        capability = float(driver.compute_capability(index) or 0)
        found = GpuFacts(processors, capability, shared, l2, 2e3 * kilohertz * bits / 8)
    if pretended in ARCHITECTURES:
        sm = ARCHITECTURES[pretended]
        shared = (sm.shared_kib << 10) - sm.shared_reserved
        found = found._replace(capability=float(pretended), shared_bytes=shared)
    return found._replace(bytes_per_s=found.bytes_per_s or H100.bytes_per_s)
