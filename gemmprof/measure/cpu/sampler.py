"""Sample where the real kernel's threads are, on the software clock."""

import contextlib
import linecache
import math
import mmap
import os
import signal
import struct
from collections import Counter
from collections.abc import Iterator
from types import FrameType

from ...core.evidence import Place
from ...worker.steps import step
from ..subject import Subject
from . import perf_event, threads

SAMPLING_S = 1.0
SHORTEST_PERIOD_S = 1e-3  # an interrupt costs about 10 µs in a VM, so about 1%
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


def sample_native(subject: Subject, call_s: float) -> Counter[Place | str]:
    from ...compiler.addresses import AddressMap

    calls = _prepare(subject, call_s)
    sampler = AddressSampler(calls * call_s)
    if subject.case.settings.cold:
        for _ in range(min(calls, 100)):
            subject.sample(1, sampler)
    else:
        subject.sample(calls, sampler)
    places, found = AddressMap(), Counter[Place | str]()
    for address, count in sampler.finish().items():
        found[places.place(address)] += count
    return found


def sample_python(subject: Subject, call_s: float, files: set[str]) -> Counter[Place]:
    """For a kernel that the interpreter runs: the innermost line in one of `files`."""
    found: Counter[Place] = Counter()

    def note(_: int, frame: FrameType | None) -> None:
        while frame and frame.f_code.co_filename not in files:
            frame = frame.f_back
        if frame and frame.f_lineno and linecache.getline(frame.f_code.co_filename, frame.f_lineno):
            found[frame.f_code.co_filename, frame.f_lineno] += 1

    @contextlib.contextmanager
    def timer() -> Iterator[None]:
        signal.signal(signal.SIGPROF, note)
        signal.setitimer(signal.ITIMER_PROF, SHORTEST_PERIOD_S, SHORTEST_PERIOD_S)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    if hasattr(signal, "setitimer"):
        subject.sample(_prepare(subject, 2 * call_s), timer())
    return found


def _prepare(subject: Subject, call_s: float) -> int:
    step(f"sampling {subject.kernel.name}", kernel=True)
    threads.settle()
    subject.activate()
    return math.ceil(SAMPLING_S / call_s)
