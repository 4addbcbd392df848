"""The names that release 4e3f7a1 offered here. They live in `gemmprof.loading`."""

from ..loading.loader import (
    LARGEST_SOURCE,
    OWN_TRANSFERS,
    load,
    names_in,
    python_function,
    reachable,
)

__all__ = ["LARGEST_SOURCE", "OWN_TRANSFERS", "load", "names_in", "python_function", "reachable"]
