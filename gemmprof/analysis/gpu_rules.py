"""The list of rules for GPU kernels.

Line metrics come from ncu; without it, the rules that need only ptxas or the clocks still run.
"""

from .context import Rule
from .rules.gpu_launch import LATENCY_STALLS as LATENCY_STALLS
from .rules.gpu_launch import launch_bound, low_occupancy, tail_wave, transfer_bound
from .rules.gpu_lines import bank_conflict, mixed_precision, register_spill, uncoalesced

IN_THE_KERNEL: tuple[Rule, ...] = (
    uncoalesced,
    bank_conflict,
    register_spill,
    mixed_precision,
    low_occupancy,
    tail_wave,
)
AROUND_THE_KERNEL: tuple[Rule, ...] = (transfer_bound, launch_bound)
