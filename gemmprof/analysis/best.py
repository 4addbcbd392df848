"""Pick the fastest runs of a study."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ..core.run import FAILED, Run

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
_ON_A_CPU = re.compile(
    r"(?i)cpu|host|numpy|numba|python|blas|mkl|omp(?![a-z])|avx|neon|serial|sequential"
)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def fastest(runs: Iterable[Run], key: Callable[[Run], K]) -> dict[K, Run]:
    """For each key, the run with the highest speed or, where that is unknown, the least time.

    A run that failed is never the fastest, though another tool's table may give it a time.
    """
    timed = (
        run
        for run in runs
        if run.time and run.status not in FAILED and run.verification.passed is not False
    )
    return {
        name: max(same, key=lambda run: (run.gflops or 0, -run.time.median_s if run.time else 0))
        for name, same in grouped(timed, key).items()
    }


def of_no_known_device(runs: Sequence[Run]) -> list[Run]:
    """In a bare table that has a GPU's kernel, one named `naive` may have run on either."""
    bare = [run for run in runs if run.imported_from and not (run.machine.cpu or run.machine.gpu)]
    with_a_gpu = {run.imported_from for run in bare if on_gpu(run)}
    return [
        run
        for run in bare
        if run.imported_from in with_a_gpu and not on_gpu(run) and not _ON_A_CPU.search(run.kernel)
    ]


def on_gpu(run: Run) -> bool:
    if run.machine.cpu or run.machine.gpu:
        return run.machine.gpu is not None
    if run.time and run.time.clock == "nsys":
        return True
    return bool(re.search("triton|cupy|cuda|cublas|gpu", run.kernel.lower()))  # a bare table
