"""Repeat kernels, in turn, until their medians are known well enough."""

import math
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from ..core.run import Counter, Timing, Verification
from ..core.stats import relative_width
from ..worker.steps import marked, step
from .cpu import threads
from .cpu.counters import Counters
from .subject import Subject

TIGHT = 0.01  # half-width of the median's interval at which to stop
FEWEST_SAMPLES, ENOUGH_SAMPLES, MOST_SAMPLES = 3, 10, 2000
SHORTEST_S = 0.3  # long enough to span the machine's short disturbances
# A turn is long enough to repay switching: far longer where a thread pool must go idle first.
TURN_S, THREADED_TURN_S = 0.02, 0.12
SPREADING_S = 0.06  # threads that wake start on one CPU, until the scheduler spreads them
COUNTING_S = 0.1  # long enough for multiplexed events each to get several turns
SLOW_CALL_S = 0.05  # such a call needs no warm-up, and is counted and checked as it is timed


@dataclass
class Series:
    """One subject's samples, turn by turn."""

    subject: Subject
    around: AbstractContextManager[Any] | None = None
    turns: list[list[float]] = field(default_factory=list)
    calls: int = 1
    spent_s: float = 0.0
    verdict: Verification | None = None  # of the first timed call, where that was checked

    @property
    def samples(self) -> list[float]:
        return [sample for turn in self.turns for sample in turn]

    @property
    def slow(self) -> bool:
        return self.subject.call_s >= SLOW_CALL_S

    @property
    def threaded(self) -> bool:
        return self.subject.on_host and self.subject.threads > 1

    def timing(self) -> Timing:
        return Timing.of(self.samples, self.calls, self.subject.backend.clock)

    def done(self) -> bool:
        settings, samples = self.subject.case.settings, self.samples
        if self.verdict and not self.verdict.passed:
            return True
        if settings.reps:
            return len(samples) >= settings.reps
        if self.spent_s >= settings.budget or len(samples) >= MOST_SAMPLES:
            return len(samples) >= FEWEST_SAMPLES
        settled = len(samples) >= ENOUGH_SAMPLES and self.spent_s >= SHORTEST_S
        return settled and relative_width(samples) <= TIGHT

    def take_turn(self, length_s: float, switched: bool) -> None:
        subject, reps = self.subject, self.subject.case.settings.reps
        left = reps - len(self.samples) if reps else MOST_SAMPLES
        if left <= 0:
            return
        step(f"timing {subject.kernel.name}", kernel=True)
        if switched:
            subject.activate()
            if not self.slow:
                self._warm_up()
        began, turn = time.perf_counter(), list[float]()
        while not turn or (time.perf_counter() - began < length_s and len(turn) < left):
            turn.append(subject.sample(self.calls, self.around))
        self.spent_s += time.perf_counter() - began
        if self.slow and not self.turns and len(turn) == 1:
            self.verdict = subject.check_again(fresh=True)
        self.turns.append(turn)

    def _warm_up(self) -> None:
        subject, backend = self.subject, self.subject.backend
        with subject.blamed(), marked("warm-up"):
            once, began = backend.time(subject.call, 1), time.perf_counter()
            while self.threaded and time.perf_counter() - began < SPREADING_S:
                once = backend.time(subject.call, 1)
            if not self.turns and not subject.case.settings.cold:
                once = min(once, backend.time(subject.call, 1))
                wanted = math.ceil(backend.shortest_sample_s / max(once, 1e-8))
                self.calls = min(wanted, backend.most_calls)

    def final_check(self) -> Verification:
        return self.verdict or self.subject.check_again()


def renew_inputs(series: Iterable[Series]) -> None:
    for operands in {id(one.subject.operands): one.subject.operands for one in series}.values():
        operands.renew()


def interleave(main: Series, peer: Series | None) -> None:
    """Give both turns until `main` is done, in an order that a drifting machine cannot favour."""
    series = [main, peer] if peer else [main]
    renew_inputs(series)
    previous = None
    while not main.done():
        for one in series:
            if one is not previous and one.threaded:
                threads.settle()
            one.take_turn(THREADED_TURN_S if one.threaded else TURN_S, one is not previous)
            previous = one
        series.reverse()


def count_events(series: Series, counters: Counters) -> dict[str, Counter]:
    """A slow kernel was counted while it was timed; a fast one gets a stretch of its own."""
    if series.around:
        return counters.finish(len(series.samples))
    subject = series.subject
    step(f"counting events in {subject.kernel.name}", kernel=True)
    if subject.threads > 1:
        threads.settle()
    subject.activate()
    calls = math.ceil(COUNTING_S / series.timing().median_s)
    if subject.case.settings.cold:
        calls = min(calls, 5)
        for _ in range(calls):
            subject.sample(1, counters)
    else:
        subject.sample(1)
        subject.sample(calls, counters)
    return counters.finish(calls)
