"""What a report is made from."""

from dataclasses import dataclass, field

from .document import Document
from .evidence import Explanation
from .graph import Graph
from .run import Run
from .timeline import Timeline


@dataclass
class Chapter:
    """One run, with all that is known of its inside."""

    run: Run
    explanation: Explanation | None = None
    graphs: list[Graph] = field(default_factory=list)  # of its machine code
    timeline: Timeline | None = None


@dataclass
class Verdict:
    kernel: str
    problem: str | None
    result: str  # correct, wrong, unverified, crashed and so on
    detail: str | None
    median_s: float | None
    gflops: float | None
    peak_share: float | None
    library_ratio: float | None
    limit: str | None  # the roof that binds
    findings: list[str]
    command: str | None  # that measures it again


@dataclass(kw_only=True)
class Report(Document):
    ROWS = "verdicts"

    verdicts: list[Verdict]
    runs: list[Run] = field(repr=False)
    command: str | None = None
    failed: bool = False  # a kernel that was measured for it was wrong, crashed or timed out
    path: str | None = None
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.text = ""  # the page or the Markdown; not part of the JSON
