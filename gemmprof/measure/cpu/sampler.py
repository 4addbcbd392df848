"""Sample where the real kernel's threads are, on the software clock."""

import contextlib
import linecache
import mmap
import os
import signal
import struct
import traceback
from collections import Counter
from collections.abc import Container, Iterator
from types import FrameType

from ...core.evidence import Place
from ...hardware.load import settle
from ...worker.steps import step
from ..subject import Subject
from ..timing import FEWEST_SAMPLES, Series, Watcher
from . import perf_event, threads
from .interrupts import SHORTEST_PERIOD_S, noted_addresses, profiling_timer

SAMPLING_S = 1.0
TIMED_PERIOD_S = 5e-3  # in a timed call, where the interrupts then take under 0.5%
# Each thread's buffer is locked memory, of which an ordinary user has little. The period is
# stretched so that a long call does not fill it.
PAGES, RECORD_BYTES = 8, 16
SAMPLE_IP, RECORD_SAMPLE, HEAD_OFFSET = 1, 9, 1024


class AddressSampler:
    """A context manager that samples every thread while entered. Raises OSError if forbidden."""

    def __init__(self, expected_s: float, shortest_period_s: float = SHORTEST_PERIOD_S) -> None:
        period = max(shortest_period_s, 1.5 * expected_s * RECORD_BYTES / (PAGES * mmap.PAGESIZE))
        flags, self._rings = perf_event.DISABLED | perf_event.USER_ONLY, list[mmap.mmap]()
        os.close(perf_event.open_event(perf_event.GENERIC["cpu-clock"], 0, flags))
        for thread in threads.thread_ids():
            with contextlib.suppress(ProcessLookupError):
                code = perf_event.GENERIC["cpu-clock"]
                file = perf_event.open_event(code, thread, flags, int(period * 1e9), SAMPLE_IP)
                try:
                    self._rings.append(mmap.mmap(file, (1 + PAGES) * mmap.PAGESIZE))
                finally:
                    os.close(file)

    def __enter__(self) -> None:
        perf_event.switch(True)

    def __exit__(self, *_: object) -> None:
        perf_event.switch(False)

    def finish(self) -> Counter[int]:
        addresses: Counter[int] = Counter()
        for ring in self._rings:
            with ring:
                at, end = (
                    mmap.PAGESIZE,
                    mmap.PAGESIZE + struct.unpack_from("Q", ring, HEAD_OFFSET)[0],
                )
                while at + RECORD_BYTES <= min(end, len(ring)):
                    kind, _, size, address = struct.unpack_from("IHHQ", ring, at)
                    addresses[address] += kind == RECORD_SAMPLE
                    at += size or RECORD_BYTES
        return +addresses


class Sampler:
    """Finds the running address, and for a kernel that the interpreter runs, the running lines."""

    def __init__(self, subject: Subject, expected_s: float, shortest_period_s: float) -> None:
        self.addresses = Counter[int]()
        self.stacks = Counter[tuple[Place, ...]]()  # of the interpreter, the innermost line first
        self.refusal: OSError | None = None  # of perf events
        self._stack, self._period_s = subject.stack, shortest_period_s
        self._events: AddressSampler | None = None
        try:
            self._events = AddressSampler(expected_s, shortest_period_s)
        except OSError as error:
            self.refusal = error

    def events(self) -> Watcher:
        """Around calls, within `timer`."""
        return self._events or contextlib.nullcontext()

    @contextlib.contextmanager
    def timer(self) -> Iterator[None]:
        """Around a stretch of calls, since it only fires at the scheduler's tick."""
        if self._stack.instrumented or (self._stack.has_lines and self._events):
            yield
        elif self._stack.has_lines:  # it stands in for the events
            with noted_addresses() as found, profiling_timer(self._period_s):
                yield
            self.addresses.update(found)
        elif hasattr(signal, "setitimer"):
            signal.signal(signal.SIGPROF, self._note_stack)
            with profiling_timer(self._period_s):
                yield
        else:
            yield

    def _note_stack(self, _: int, frame: FrameType | None) -> None:
        frames = traceback.walk_stack(frame) if frame else ()
        self.stacks[tuple((one.f_code.co_filename, line) for one, line in frames)] += 1

    def finish(self) -> None:
        if self._events:
            self.addresses = self._events.finish()

    def lines_in(self, files: Container[str]) -> Counter[Place]:
        """The interpreter's innermost lines in those files. Between the calls there are none."""
        found = Counter[Place]()
        for stack, count in self.stacks.items():
            place = next((place for place in stack if place[0] in files), None)
            if place and place[1] and linecache.getline(*place):
                found[place] += count
        return found


def sample(series: Series) -> Sampler:
    """In calls of its own, after the timing."""
    subject = series.subject
    step(f"sampling {subject.kernel.name}", kernel=True)
    settle()
    subject.activate()
    sampler = Sampler(subject, SAMPLING_S + series.timing().median_s, SHORTEST_PERIOD_S)
    if not (sampler.refusal and subject.stack.instrumented):
        with sampler.timer():
            series.watch(sampler.events(), SAMPLING_S)
    sampler.finish()
    return sampler


@contextlib.contextmanager
def sampling_timed_calls(series: Series) -> Iterator[Sampler]:
    """For long calls, which are sampled so seldom that their time stays as it is."""
    subject, settings = series.subject, series.subject.case.settings
    calls = settings.reps or max(FEWEST_SAMPLES, 1 + settings.budget / subject.call_s)
    sampler = Sampler(subject, calls * subject.call_s, TIMED_PERIOD_S)
    series.samplers = (sampler.timer, sampler.events)
    yield sampler
    series.samplers = ()
    sampler.finish()
