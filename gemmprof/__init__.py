"""Verify, time, count and explain matrix multiplication kernels.

Names are imported on first use, so that importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    pass  # EXPORTS

__version__ = "0.1.0"

_HOMES = {
    "api.cfg": ["cfg"],
    "api.compare": ["compare"],
    "api.explain": ["explain"],
    "api.ncu": ["ncu"],
    "api.nsys": ["nsys"],
    "api.trace": ["trace"],
    "api.occupancy": ["occupancy"],
    "api.dgemm": ["dgemm"],
    "api.doctor": ["doctor"],
    "api.dump": ["dump"],
    "api.machine": ["machine"],
    "api.matmul": ["matmul"],
    "api.load": ["load"],
    "api.plot": ["plot"],
    "api.sweep": ["sweep"],
    "api.tune": ["tune"],
    "api.perf": ["perf"],
    "api.roofline": ["roofline"],
    "core.errors": [
        "GemmprofError",
        "InputError",
        "KernelError",
        "KernelTimeoutError",
        "UnavailableError",
    ],
    "core.kernel": ["Param", "kernel"],
    "core.problem": ["Problem"],
    "core.run": ["Counter", "Run", "Runs"],
    "core.settings": ["Settings"],
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "kernels":  # the package of built-in kernels; calling it lists them
        return import_module(".kernels", __name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gemmprof' has no attribute '{name}'")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted([*_MODULE_OF, "kernels", "__version__"])
