"""How many blocks fit on a multiprocessor, by the rules of CUDA's occupancy calculator."""

from ..core.gpu import RunOccupancy
from .gpu_table import ARCHITECTURES

WARP, MOST_THREADS, MOST_REGISTERS = 32, 1024, 255
REGISTER_UNIT = 256  # a warp's registers come in multiples of this
BLOCK_SHARED_BEFORE_VOLTA = 48 << 10


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def most_shared(cc: str) -> int:
    """What one block can have, with the opt-in for dynamic shared memory."""
    sm = ARCHITECTURES[cc]
    return (
        BLOCK_SHARED_BEFORE_VOLTA if float(cc) < 7 else (sm.shared_kib << 10) - sm.shared_reserved
    )


def block_limits(cc: str, threads: int, registers: int, shared: int) -> dict[str, int]:
    """The blocks that each resource allows. One that is not used sets no limit."""
    sm, warps = ARCHITECTURES[cc], -(-threads // WARP)
    limits = {"warps": sm.warps // warps if threads <= MOST_THREADS else 0, "blocks": sm.blocks}
    if registers:
        each = _round_up(registers * WARP, REGISTER_UNIT)
        # The launch check assumes that every one of four schedulers gets as many warps.
        fits = registers <= MOST_REGISTERS and each * _round_up(warps, 4) <= sm.block_registers
        limits["registers"] = sm.registers // sm.schedulers // each * sm.schedulers // warps * fits
    if taken := _round_up(shared + sm.shared_reserved, sm.shared_unit):
        limits["shared"] = (sm.shared_kib << 10) // taken * (shared <= most_shared(cc))
    return limits


def percent(cc: str, threads: int, registers: int, shared: int) -> float:
    blocks = min(block_limits(cc, threads, registers, shared).values())
    return 100 * blocks * -(-threads // WARP) / ARCHITECTURES[cc].warps


def theoretical_pct(launch: RunOccupancy) -> float | None:
    if launch.cc not in ARCHITECTURES or not launch.threads or launch.registers is None:
        return None
    return percent(launch.cc, launch.threads, launch.registers, launch.shared_bytes or 0)
