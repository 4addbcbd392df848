"""Time a call by CUPTI's records of its kernels and copies. Events would see one stream only."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from time import perf_counter
from typing import Any

from ...backends.base import Backend, Call
from ...core.errors import UnavailableError
from ...core.gpu import COPY_NAMES
from ...core.timeline import Span
from ...worker.steps import marked
from ..clocks import SHORTEST_S, Clock, WaitingClock
from . import cupti

HOLD = "gemmprof_hold"
LONGEST_HOLD_S = 0.05
MOST_OVERRUNS = 2
TRY_AGAIN_AFTER = 10  # overruns in a row
WAKING_S = 1e-4  # a call that waits for the GPU takes up to this long to notice that it is done
DOWNLOAD = COPY_NAMES[2]


def cuda_clock(backend: Backend) -> Clock:
    try:
        with cupti.recording() as spans:
            backend.hold(0)
            backend.synchronize()
        if not any(span.name == HOLD and span.duration_s > 0 for span in spans):
            raise UnavailableError("CUPTI records no kernels on this system.")
    except UnavailableError as error:
        caveat = "The time is the host's, so it includes the launch and the wait for the GPU."
        return WaitingClock(backend, f"{caveat} {error.cause} {error.remedy}".rstrip())
    return CuptiClock(backend)


class CuptiClock(Clock):
    """Python launches slower than the GPU runs short kernels. A spinning kernel holds the GPU until
    every launch of a call is queued, so that the time has no launch cost."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self.name = "CUPTI"
        self._launch_s = 2e-4
        self._overruns = 0
        self._can_hold = True
        self.idle_s = 0.0  # the longest that the GPU waited for the host, in the last held call

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with super().running(), cupti.recording():
            yield

    @property
    def hold_s(self) -> float:
        return min(LONGEST_HOLD_S, 1.5 * self._launch_s + 1e-4) if self._can_hold else 0

    def learn(self, taken_s: float, hold_s: float) -> None:
        """A call that outlasts longer and longer holds is not slow to launch: it waits for them.

        Or else the host was held up, so longer holds are tried again now and then.
        """
        self._overruns = (self._overruns + 1) % TRY_AGAIN_AFTER if taken_s >= hold_s else 0
        self._launch_s = taken_s - hold_s / 1.5 if self._overruns > MOST_OVERRUNS else taken_s

    def time(self, call: Call) -> tuple[float, Any]:
        backend = self.backend
        hold_s = self.hold_s
        backend.synchronize()
        cupti.collect()  # our own, from between the calls
        # The first launch after that waits for CUPTI to clear a buffer, even once its kernel runs.
        # That must not use up the hold.
        backend.hold(0)
        began = perf_counter()
        backend.hold(hold_s)
        with marked("measure"):
            returned = call()
        taken_s = perf_counter() - began
        backend.hold(0)  # marks when the call returned, or else when the stream's work ended
        backend.synchronize()
        self.learn(taken_s, hold_s)
        spans = sorted(cupti.collect(), key=lambda span: span.start_s)
        _, hold, *_, mark = (span for span in spans if span.name == HOLD)
        work = [span for span in spans if span.name != HOLD and span.duration_s > 0]
        if any(span.start_s < _end(hold) for span in work):
            self._can_hold = False  # it uses a stream that does not wait for ours
        self.idle_s = longest_gap([*work, mark]) if self._can_hold else 0.0
        return max(seconds_of(work, _end(hold), mark.start_s, self._can_hold), SHORTEST_S), returned


def _end(span: Span) -> float:
    return span.start_s + span.duration_s


def longest_gap(spans: Sequence[Span]) -> float:
    ends = accumulate(map(_end, spans), max)
    return max([0.0, *(span.start_s - end for span, end in zip(spans[1:], ends, strict=False))])


def seconds_of(work: Sequence[Span], released_s: float, returned_s: float, held: bool) -> float:
    """The time of a call's spans, which are in order of their starts.

    Gaps between them count, unless they are only Python's launches: so if the call was held, or
    if the host may have been computing with what it downloaded.
    """
    if not work:
        return returned_s - released_s
    first, last = work[0].start_s, max(map(_end, work))
    afterwards = returned_s - max(last, released_s)
    on_the_host = afterwards if afterwards > WAKING_S else 0
    if held or any(span.name == DOWNLOAD for span in work):
        return last - first + on_the_host
    busy, until = 0.0, -math.inf
    for span in work:
        busy += max(0, _end(span) - max(span.start_s, until))
        until = max(until, _end(span))
    return busy
