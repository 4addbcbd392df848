"""Time several kernels in turn, so that each round pairs them under the same conditions."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.run import Run
from ..core.settings import Case
from ..core.stats import relative_width
from ..worker.process import Worker, environment

TIGHT = 0.01  # half-width of the interval of each ratio
FEWEST_ROUNDS, ENOUGH_ROUNDS, MOST_ROUNDS = 6, 20, 400  # a 95% interval by ranks needs 6


@dataclass
class Entrant:
    run: Run
    rounds: list[float]  # seconds a call, round by round


def race(
    cases: Sequence[Case], worker: Worker | None = None, until: float = math.inf
) -> list[Entrant]:
    """Cases with the same compiler settings share a worker, and with it their very arrays."""
    with contextlib.ExitStack() as stack:
        groups: dict[str, list[Case]] = {}
        for case in cases:
            groups.setdefault(str(case.settings.environment), []).append(case)
        workers = {
            k: worker or stack.enter_context(Worker(environment(*g))) for k, g in groups.items()
        }

        def call(task: str, index: int, *args: object) -> Any:
            settings = cases[index].settings
            own = workers[str(settings.environment)]
            return own.call(f"measure.session:{task}", index, *args, timeout=settings.timeout)

        # --reps is the number of rounds here.
        entrants = [
            Entrant(call("open_case", n, case.but(reps=None)), []) for n, case in enumerate(cases)
        ]
        order = [n for n, entrant in enumerate(entrants) if entrant.run.verification.passed]
        for one in workers.values():
            one.call("measure.session:begin")
        running, spent = [entrants[n] for n in order], 0.0
        while running and not _done(running, cases[0], spent):
            spent = 0.0
            for n in order:
                median, seconds = call("turn", n)
                entrants[n].rounds.append(median)
                spent += seconds / len(order)
            order.reverse()
            spent = spent if time.monotonic() < until else math.inf
        for n in order:
            entrants[n].run = call("finish", n)
    return entrants


def _done(entrants: list[Entrant], case: Case, spent_s: float) -> bool:
    first, rounds = entrants[0].rounds, len(entrants[0].rounds)
    if case.settings.reps:
        return rounds >= case.settings.reps
    if spent_s >= case.settings.budget or rounds >= MOST_ROUNDS:
        return rounds >= FEWEST_ROUNDS
    ratios = [[a / b for a, b in zip(first, e.rounds, strict=True)] for e in entrants[1:]] or [
        first
    ]
    return rounds >= ENOUGH_ROUNDS and all(relative_width(values) <= TIGHT for values in ratios)
