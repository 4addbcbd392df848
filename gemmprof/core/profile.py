"""Counts by source line, from the instrumented kernel."""

from dataclasses import dataclass, field

from .machine import Cache


@dataclass
class Traffic:
    """Accesses, and the misses that they caused at each level."""

    loads: float = 0
    stores: float = 0
    bytes: float = 0
    misses: dict[str, float] = field(default_factory=dict)


@dataclass
class LineCounts:
    file: str
    line: int
    instructions: int = 0  # LLVM instructions executed
    flops: dict[str, int] = field(default_factory=dict)  # by format and lanes: "float32x8"
    conversions: int = 0  # values widened or narrowed between float formats
    allocations: int = 0
    bounds_checks: int = 0
    traffic: Traffic = field(default_factory=Traffic)
    operands: dict[str, Traffic] = field(default_factory=dict)  # A, B, C and other
    strides: dict[str, int] = field(default_factory=dict)  # by operand: usual step in bytes
    # Iterations for each entry of the innermost loop that holds this line's busiest code.
    trips: float | None = None

    @property
    def lanes(self) -> int | None:
        """The vector width that does most of this line's arithmetic."""
        if not self.flops:
            return None
        return int(max(self.flops, key=self.flops.__getitem__).rpartition("x")[2])


@dataclass
class Simulation:
    caches: list[Cache]  # nearest first, then the TLB as a cache of pages
    start: str  # warm or cold, as in the timed calls
    sampled: float  # share of the cache sets simulated; 1 is all
    error: float | None  # relative error to expect of the L1 misses where sampled, at 95%
    seconds: float
    lines: list[LineCounts]
    operands: dict[str, Traffic]
    opaque: list[str]  # calls whose work cannot be seen, such as BLAS
