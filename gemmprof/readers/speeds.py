"""Hold a table's times against its speeds."""

import math
import re
import statistics
from collections.abc import Sequence

from .titles import TIME_UNITS, Unit

# A script may take its speed from the best time and print the mean, or count 2MN more operations.
TOLERANCE = 0.10
COARSE, NEGLIGIBLE = 0.03, 0.01
IMPOSSIBLE_GFLOPS = 1e8
TOO_FAST = (
    "has rows above 100 PFLOP/s, which no device reaches. "
    "Check that they are matrix products, and the unit of their times."
)


def unit_that_fits(factors: Sequence[float]) -> Unit | None:
    """Each factor is the time that a row's speed implies, over the number in its time column."""
    if not factors:
        return None
    usual = statistics.median(factors)
    return next((unit for unit in TIME_UNITS if unit.scale / 3 < usual < unit.scale * 3), None)


def agree(implied: float, seconds: float, *cells: str) -> bool:
    """Whether two times are the same, given how the cells that they came from were rounded."""
    gap = abs(math.log(implied / seconds))
    return gap <= TOLERANCE or gap <= TOLERANCE + sum(map(_rounding, cells))


def is_more_exact(factor: float, speed: str, time: str) -> bool:
    """Whether that multiple of a time such as 0.01, which the speed implies, was rounded to it."""
    is_coarse = _rounding(time) > max(COARSE, 2 * _rounding(speed))
    return is_coarse and NEGLIGIBLE < abs(factor - 1) <= math.expm1(_rounding(time))


def _rounding(cell: str) -> float:
    """How far, as a logarithm, a number may be from what was written."""
    digits = re.sub(r"\D", "", cell.lower().partition("e")[0]).lstrip("0")[:15]
    return math.log(1 + 0.5 / int(digits)) if digits and int(digits) else 0.0
