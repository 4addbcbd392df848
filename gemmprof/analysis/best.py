"""Pick the fastest runs of a study."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ..core.run import Run
from ..core.study import Best

K = TypeVar("K", bound=Hashable)


def grouped(runs: Iterable[Run], key: Callable[[Run], K]) -> dict[K, list[Run]]:
    groups: dict[K, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def fastest(runs: Iterable[Run], key: Callable[[Run], K]) -> dict[K, Run]:
    """For each key, the run with the highest speed or, where that is unknown, the least time."""
    return {
        name: max(same, key=lambda run: (run.gflops or 0, -run.time.median_s if run.time else 0))
        for name, same in grouped((run for run in runs if run.time), key).items()
    }


def best_settings(runs: Sequence[Run]) -> list[Best]:
    """By problem, and within it from the fastest kernel down."""
    counts = Counter((run.problem, run.kernel) for run in runs if run.time)
    places = {p: n for n, p in enumerate(dict.fromkeys(problem for problem, _ in counts))}
    found = [
        (places[problem], run.time.median_s, run)
        for (problem, _), run in fastest(runs, lambda run: (run.problem, run.kernel)).items()
        if run.time
    ]
    return [
        Best(
            kernel=run.kernel,
            problem=str(run.problem or "unknown"),
            params=run.params,
            threads=run.threads,
            vectorize=run.settings.get("vectorize"),
            median_s=seconds,
            gflops=run.gflops,
            verified=run.verification.passed,
            of=counts[run.problem, run.kernel],
        )
        for _, seconds, run in sorted(found, key=lambda item: item[:2])
    ]


def on_gpu(run: Run) -> bool:
    if run.machine.cpu or run.machine.gpu:
        return run.machine.gpu is not None
    if run.time and run.time.clock == "nsys":
        return True
    return bool(re.search("triton|cupy|cuda|cublas|gpu", run.kernel.lower()))  # a bare table
