"""Verify, time, count and explain matrix multiplication kernels.

Names are imported on first use, so that importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core import VERSION

if TYPE_CHECKING:
    kernels: Any
    from .api.cfg import cfg as cfg
    from .api.check import check as check
    from .api.compare import compare as compare
    from .api.dgemm import dgemm as dgemm
    from .api.doctor import doctor as doctor
    from .api.dump import dump as dump
    from .api.explain import explain as explain
    from .api.load import load as load
    from .api.machine import machine as machine
    from .api.matmul import auto_choice as auto_choice
    from .api.matmul import matmul as matmul
    from .api.ncu import ncu as ncu
    from .api.nsys import nsys as nsys
    from .api.occupancy import occupancy as occupancy
    from .api.perf import perf as perf
    from .api.plot import plot as plot
    from .api.record import record as record
    from .api.report import report as report
    from .api.roofline import roofline as roofline
    from .api.sweep import sweep as sweep
    from .api.trace import trace as trace
    from .api.tune import tune as tune
    from .core.convention import Convention as Convention
    from .core.errors import GemmprofError as GemmprofError
    from .core.errors import InputError as InputError
    from .core.errors import KernelError as KernelError
    from .core.errors import KernelTimeoutError as KernelTimeoutError
    from .core.errors import UnavailableError as UnavailableError
    from .core.kernel import Param as Param
    from .core.kernel import kernel as kernel
    from .core.problem import Problem as Problem
    from .core.run import Counter as Counter
    from .core.run import Run as Run
    from .core.run import Runs as Runs
    from .core.settings import Settings as Settings

__version__ = VERSION
__all__ = [
    "Convention",
    "Counter",
    "GemmprofError",
    "InputError",
    "KernelError",
    "KernelTimeoutError",
    "Param",
    "Problem",
    "Run",
    "Runs",
    "Settings",
    "UnavailableError",
    "auto_choice",
    "cfg",
    "check",
    "compare",
    "dgemm",
    "doctor",
    "dump",
    "explain",
    "kernel",
    "kernels",
    "load",
    "machine",
    "matmul",
    "ncu",
    "nsys",
    "occupancy",
    "perf",
    "plot",
    "record",
    "report",
    "roofline",
    "sweep",
    "trace",
    "tune",
]

_HOMES = {
    "api.cfg": ["cfg"],
    "api.check": ["check"],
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
    "api.matmul": ["auto_choice", "matmul"],
    "api.load": ["load"],
    "api.plot": ["plot"],
    "api.sweep": ["sweep"],
    "api.tune": ["tune"],
    "api.perf": ["perf"],
    "api.record": ["record"],
    "api.report": ["report"],
    "api.roofline": ["roofline"],
    "core.convention": ["Convention"],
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
    if name == "testing":
        return import_module(".testing", __name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gemmprof' has no attribute '{name}'")
    import_module(".api", __name__)  # lets results display themselves
    globals()[name] = getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
