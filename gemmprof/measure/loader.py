"""The names that release 4e3f7a1 offered here. Loading lives in `gemmprof.loading`."""

from ..backends.reach import names_in, python_function, reachable
from ..loading.loader import load
from ..loading.recognition import OWN_TRANSFERS
from ..native.sources import LARGEST_SOURCE

__all__ = ["LARGEST_SOURCE", "OWN_TRANSFERS", "load", "names_in", "python_function", "reachable"]
