"""Worker tasks that keep several kernels ready, so that the parent can time them in turn."""

import statistics
from typing import NamedTuple

from ..core.derived import derive
from ..core.run import Run
from ..core.settings import Case
from ..core.study import Candidate
from .cpu import threads
from .cpu.counters import Counters
from .perf import count
from .record import finish_run, start_run
from .subject import Subject
from .timing import THREADED_TURN_S, Series, renew_inputs

TURN_S = 0.01  # short, so that neighbouring turns meet the same disturbances

HOPELESS = 1.5
_open: dict[int, tuple[Run, Series]] = {}
_screened: list[Subject] = []  # keeps the operands for the next candidate


class Turn(NamedTuple):
    median_s: float
    spent_s: float


def screen(case: Case, best_s: float) -> Candidate:
    """Verify a candidate for `tune`, and time it briefly unless it is clearly slower."""
    subject, params = Subject(case), case.settings.params
    _screened[:] = [subject]
    if not (verdict := subject.first_check()).passed:
        return Candidate(params, "wrong", error=verdict.detail)
    if subject.on_host and subject.call_s > HOPELESS * best_s + TURN_S:
        return Candidate(params, "dropped", subject.call_s)
    series = Series(subject)
    for first in (True, False, False):
        series.take_turn(TURN_S, switched=first)
        if min(series.samples) > HOPELESS * best_s:
            break
    if series.verdict and not series.verdict.passed:
        return Candidate(params, "wrong", error=series.verdict.detail)
    seconds = min(series.samples)  # disturbances only ever add time
    return Candidate(params, "dropped" if seconds > HOPELESS * best_s else "ok", seconds)


def open_case(key: int, case: Case) -> Run:
    subject = Subject(case)
    run = start_run(subject, subject.first_check())
    if run.verification.passed:
        _open[key] = run, Series(subject)
    return run


def begin() -> None:
    renew_inputs(series for _, series in _open.values())


def turn(key: int) -> Turn:
    series = _open[key][1]
    series.take_turn(THREADED_TURN_S if series.threaded else TURN_S, switched=True)
    if series.threaded:
        threads.settle()
    return Turn(statistics.median(series.turns[-1]), series.spent_s)


def finish(key: int) -> Run:
    run, series = _open.pop(key)
    subject, settings = series.subject, series.subject.case.settings
    if finish_run(run, series) and subject.on_host and settings.counters != "none":
        run.counters = count(series, Counters(settings.events))
        if settings.simulates:
            from .cpu.simulate import add_simulated

            add_simulated(run, subject)
        derive(run.counters)
    return run
