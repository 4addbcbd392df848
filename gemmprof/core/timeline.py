"""What a GPU did, and when."""

from dataclasses import dataclass, field

from .document import Document
from .gpu import RunOccupancy
from .run import Run


@dataclass(slots=True)
class Span:
    name: str
    kind: str  # kernel, copy, fill, or range (on the host)
    start_s: float
    duration_s: float
    track: str
    bytes: int | None = None
    launch: RunOccupancy | None = None


@dataclass
class Total:
    name: str
    count: int
    total_s: float
    median_s: float
    share: float  # of the time in its kind
    bytes: int | None = None


@dataclass(kw_only=True)
class Timeline(Document):
    ROWS = "spans"

    title: str
    source: str  # which clock the spans come from
    spans: list[Span] = field(repr=False)
    kernels: list[Total] = field(default_factory=list)
    copies: list[Total] = field(default_factory=list)
    groups: list[Total] = field(default_factory=list)  # kernel time as GEMM, attention and so on
    busy_s: float = 0.0
    idle_s: float = 0.0  # between the GPU's first and last work
    gaps: list[Span] = field(default_factory=list)  # the longest
    run: Run | None = None
    files: list[str] = field(default_factory=list)
    unavailable: str | None = None  # why the tool that was asked for could not be used
    warnings: list[str] = field(default_factory=list)
