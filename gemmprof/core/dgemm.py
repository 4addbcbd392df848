"""The result of the DGEMM benchmark."""

import statistics
from dataclasses import dataclass, field

from .document import Document
from .run import Run


@dataclass(kw_only=True)
class Dgemm(Document):
    """The times and speeds are null if the product was wrong."""

    nsize: int
    niterations: int
    accelerator: bool
    run: Run
    creation_s: float | None = None
    matmul_s: float | None = None
    total_s: float | None = None
    iterations_s: list[float] = field(default_factory=list)
    first_gflops: float | None = None
    best_gflops: float | None = None
    median_gflops: float | None = None
    numpy_config: str | None = None
    warnings: list[str] = field(default_factory=list)

    def set_times(self, creation_s: float, iterations_s: list[float]) -> None:
        self.creation_s, self.iterations_s = creation_s, iterations_s
        self.matmul_s = sum(iterations_s)
        self.total_s = creation_s + self.matmul_s
        times = iterations_s[0], min(iterations_s), statistics.median(iterations_s)
        self.first_gflops, self.best_gflops, self.median_gflops = map(self.gflops, times)

    def gflops(self, seconds: float) -> float:
        return 2 * self.nsize**3 / seconds / 1e9
