"""The list of rules for CPU kernels.

A finding's cost is modelled: the measured share of the time in its loop, times the part of that
which such a change typically saves.
"""

from .context import Rule
from .rules.cpu_arithmetic import mixed_precision, not_vectorized
from .rules.cpu_memory import cache_conflict, non_contiguous, strided_access
from .rules.cpu_overhead import CALL_S as CALL_S
from .rules.cpu_overhead import allocation_in_loop, bounds_check, not_compiled, poor_scaling
from .rules.cpu_tiles import SHORT_RUN as SHORT_RUN
from .rules.cpu_tiles import tile_too_large, tile_too_small

RULES: tuple[Rule, ...] = (
    strided_access,
    cache_conflict,
    mixed_precision,
    not_vectorized,
    tile_too_large,
    tile_too_small,
    allocation_in_loop,
    bounds_check,
    non_contiguous,
    poor_scaling,
    not_compiled,
)
