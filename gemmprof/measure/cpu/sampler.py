"""Sample where the real kernel's threads are, on the software clock."""

import contextlib
import linecache
import mmap
import os
import signal
import struct
from collections import Counter
from types import FrameType

from ...core.evidence import Place
from ...hardware.load import settle
from ...worker.steps import step
from ..subject import Subject
from ..timing import Series
from . import perf_event, threads
from .interrupts import SHORTEST_PERIOD_S, interrupted_at, profiling_timer

SAMPLING_S = 1.0
# Each thread's buffer is locked memory, of which an ordinary user has little. The period is
# stretched so that a long call does not fill it.
PAGES, RECORD_BYTES = 8, 16
SAMPLE_IP, RECORD_SAMPLE, HEAD_OFFSET = 1, 9, 1024


class AddressSampler:
    """A context manager that samples every thread while entered. Raises OSError if forbidden."""

    def __init__(self, expected_s: float) -> None:
        period = max(SHORTEST_PERIOD_S, 1.5 * expected_s * RECORD_BYTES / (PAGES * mmap.PAGESIZE))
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


def sample_addresses(series: Series, by_signals_too: bool = False) -> Counter[int]:
    """With `by_signals_too`, a timer stands in where perf events are forbidden."""
    _prepare(series.subject)
    try:
        sampler = AddressSampler(SAMPLING_S + series.timing().median_s)
    except OSError:
        if not by_signals_too:
            raise
        with interrupted_at(closely=False) as addresses:
            series.watch(contextlib.nullcontext(), SAMPLING_S)
        return Counter(addresses)
    series.watch(sampler, SAMPLING_S)
    return sampler.finish()


def sample_native(series: Series) -> Counter[Place | str]:
    from ...compiler.addresses import AddressMap

    addresses = sample_addresses(series)
    places, found = AddressMap(), Counter[Place | str]()
    for address, count in addresses.items():
        found[places.place(address)] += count
    return found


def sample_python(series: Series, files: set[str]) -> Counter[Place]:
    """For a kernel that the interpreter runs: the innermost line in one of `files`."""
    found: Counter[Place] = Counter()

    def note(_: int, frame: FrameType | None) -> None:
        while frame and frame.f_code.co_filename not in files:
            frame = frame.f_back
        if frame and frame.f_lineno and linecache.getline(frame.f_code.co_filename, frame.f_lineno):
            found[frame.f_code.co_filename, frame.f_lineno] += 1

    if hasattr(signal, "setitimer"):
        _prepare(series.subject)
        signal.signal(signal.SIGPROF, note)
        with profiling_timer():  # between the calls no frame is in those files
            series.watch(contextlib.nullcontext(), SAMPLING_S / 2)
    return found


def _prepare(subject: Subject) -> None:
    step(f"sampling {subject.kernel.name}", kernel=True)
    settle()
    subject.activate()
