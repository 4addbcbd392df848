"""What is there: the results of `kernels`, `machine` and `doctor`."""

from dataclasses import dataclass, field
from typing import Any

from .document import Document
from .machine import Ceilings, Gpu, Machine


@dataclass
class Rung:
    name: str
    backend: str
    op: str
    summary: str
    available: bool
    reason: str | None


@dataclass(kw_only=True)
class Ladder(Document):
    ROWS = "kernels"

    kernels: list[Rung]
    other_names: list[str] = field(default_factory=list)  # from benchmark scripts


@dataclass(kw_only=True)
class MachineReport(Document):
    ROWS = "ceilings"

    machine: Machine
    ceilings: list[Ceilings]
    devices: list[Gpu] = field(default_factory=list)
    known_gpus: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Check:
    name: str
    ok: bool
    detail: str
    remedy: str | None = None


@dataclass(kw_only=True)
class Checkup(Document):
    ROWS = "checks"

    checks: list[Check]
