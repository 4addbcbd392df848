"""Time several kernels in turn, so that each round pairs them under the same conditions."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.errors import GemmprofError
from ..core.run import Run
from ..core.settings import Case
from ..core.stats import relative_width
from ..worker.process import Worker, environment
from . import tasks
from .path import Measurement

TIGHT = 0.01  # half-width of the interval of each ratio
FEWEST_ROUNDS, ENOUGH_ROUNDS, MOST_ROUNDS = 6, 20, 400  # a 95% interval by ranks needs 6


@dataclass
class Entrant:
    run: Run
    rounds: list[float]  # seconds a call, round by round
    process: int = 0  # those with one number ran in one process, on the same arrays


def race(
    cases: Sequence[Case], worker: Worker | None = None, until: float = math.inf
) -> list[Entrant]:
    """Cases from one file with the same compiler settings share a worker, and their very arrays."""
    with contextlib.ExitStack() as stack:
        groups = _groups(cases)
        workers = {
            group: worker
            if worker and group == groups[0]
            else stack.enter_context(Worker(environment(*_members(cases, groups, group))))
            for group in dict.fromkeys(groups)
        }
        # --reps is the number of rounds here, and each entrant is the others' baseline.
        entries = [
            Measurement(workers[group], case.but(reps=None, baseline=False), key)
            for key, (case, group) in enumerate(zip(cases, groups, strict=True))
        ]
        entries = _in_one_format(entries)
        while lost := [one for one in entries if one.is_lost]:
            entries[lost[0].key] = Measurement(lost[0].worker, lost[0].case, lost[0].key)
        running, rounds = [one for one in entries if one.passed], [list[float]() for _ in entries]
        for own in workers.values():
            own.call(tasks.begin_race, [one.key for one in running if one.worker is own])
        timed, spent_s = [rounds[one.key] for one in running], 0.0
        cpu = None
        while running and not _done(timed, cases[0], spent_s):
            spent_s = 0.0
            for one in running:
                median, seconds, cpu = one.worker.call(
                    tasks.take_turn, one.key, cpu, timeout=one.timeout
                )
                rounds[one.key].append(median)
                spent_s += seconds / len(running)
            running.reverse()
            spent_s = spent_s if time.monotonic() < until else math.inf
        return [
            Entrant(one.finish(), rounds[one.key], groups.index(groups[one.key])) for one in entries
        ]


def _groups(cases: Sequence[Case]) -> list[tuple[str, str | None]]:
    """A built-in kernel joins the first of the user's."""
    first = next(filter(None, (case.kernel.home for case in cases)), None)
    return [(str(case.settings.environment), case.kernel.home or first) for case in cases]


def _members(cases: Sequence[Case], groups: Sequence[object], group: object) -> list[Case]:
    return [case for case, own in zip(cases, groups, strict=True) if own == group]


def _in_one_format(entries: list[Measurement]) -> list[Measurement]:
    """Where one kernel turned out to need another dtype, the others take it too if they can."""
    needed = [one.run.convention.dtype for one in entries if one.passed and one.run.convention]
    if not (dtype := next(filter(None, needed), None)):
        return entries
    found = list(entries)
    for one, own in zip([one for one in entries if one.passed], needed, strict=True):
        if own is None and one.case.settings.dtype is None:
            case = replace(one.case, convention=None).but(dtype=dtype)
            with contextlib.suppress(GemmprofError):
                found[one.key] = Measurement(one.worker, case, one.key)
                if found[one.key].passed:
                    continue
            found[one.key] = Measurement(one.worker, one.case, one.key)
    return found


def _done(rounds: list[list[float]], case: Case, spent_s: float) -> bool:
    first, count = rounds[0], len(rounds[0])
    if case.settings.reps:
        return count >= case.settings.reps
    if spent_s >= case.settings.budget or count >= MOST_ROUNDS:
        return count >= FEWEST_ROUNDS
    ratios = [[a / b for a, b in zip(first, other, strict=True)] for other in rounds[1:]] or [first]
    return count >= ENOUGH_ROUNDS and all(relative_width(values) <= TIGHT for values in ratios)
