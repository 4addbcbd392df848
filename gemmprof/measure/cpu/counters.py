"""Count events over all of the worker's threads, only while the kernel runs."""

import contextlib
import errno
import os
import struct
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Self

from ...core.run import Counter
from . import perf_event
from .perf_event import DISABLED, INHERIT, ON_EXEC, USER_ONLY, Event
from .threads import thread_ids

DEFAULT_EVENTS = [
    "cycles",
    "instructions",
    "L1-dcache-loads",
    "L1-dcache-load-misses",
    "L2-loads",
    "L2-load-misses",
    "LLC-loads",
    "LLC-load-misses",
    "branches",
    "branch-misses",
    "task-clock",
    "page-faults",
    "context-switches",
]
CLOCKS = ("task-clock", "cpu-clock")  # counted in nanoseconds
IN_KERNEL = ("context-switches", "cpu-migrations")  # would count 0 with the kernel excluded

Reading = tuple[int, int, int]  # count, time enabled, time running


class Counters:
    """A context manager that counts while entered. It can be entered many times.

    With `children`, it counts the programs that this thread starts instead of this process.
    """

    def __init__(self, extra: Iterable[str] = (), children: bool = False) -> None:
        self._children = children
        events = {event.name: event for event in map(perf_event.resolve, [*DEFAULT_EVENTS, *extra])}
        self._events = list(events.values())
        self._files: dict[str, list[list[int]]] = {}  # by event, then thread, then PMU
        self._reasons: dict[str, str] = {}
        self._usage = dict.fromkeys(_usage(self._children), 0.0)
        self._before = _usage(self._children)
        if sys.platform == "linux":
            import resource

            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        for event in self._events:
            try:
                self._open(event)
            except OSError as error:
                self._close(event.name)
                self._reasons[event.name] = perf_event.why_not(error)

    def _open(self, event: Event) -> None:
        if not event.codes:
            raise OSError(errno.ENOENT, "no code is known")
        opened = self._files[event.name] = []
        flags = DISABLED | INHERIT | ON_EXEC * self._children
        for thread in thread_ids() if sys.platform == "linux" and not self._children else [0]:
            opened.append([])
            with contextlib.suppress(ProcessLookupError):  # the thread has ended
                for code in event.codes:
                    opened[-1].append(_open_one(event, code, thread, flags))

    def __enter__(self) -> Self:
        self._before = _usage(self._children)
        if self._files and not self._children:
            perf_event.switch(True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._files and not self._children:
            perf_event.switch(False)
        for name, value in _usage(self._children).items():
            self._usage[name] += value - self._before[name]

    def finish(self, calls: int) -> dict[str, Counter]:
        """Each event's count for one call."""
        found = {event.name: self._counter(event, calls) for event in self._events}
        self.close()
        return found

    def _counter(self, event: Event, calls: int) -> Counter:
        if event.name not in self._files:
            if event.name in self._usage:
                return Counter(self._usage[event.name] / calls, "software", "from getrusage")
            return Counter.missing(self._reasons[event.name])
        readings = [[_read(file) for file in thread] for thread in self._files[event.name]]
        total, running = combine(readings)
        if total is None:
            return Counter.missing("other events held every counter; ask for fewer")
        value = total / calls / (1e9 if event.name in CLOCKS else 1)
        source = "software" if event.software else "hardware"
        return Counter(value, source, running=running if running < 0.999 else None)  # type: ignore[arg-type]

    def close(self) -> None:
        for name in list(self._files):
            self._close(name)

    def _close(self, name: str) -> None:
        for thread in self._files.pop(name, []):
            for file in thread:
                os.close(file)


def combine(threads: Sequence[Sequence[Reading]]) -> tuple[float | None, float]:
    """The estimated total, and the share of the time that it was really counted.

    On a hybrid CPU a thread's PMUs each count while it runs on their cores, so their counts and
    running times add up. What is still missing was lost to multiplexing, and is scaled up.
    """
    total, enabled_sum, running_sum, unseen = 0.0, 0, 0, 0
    for readings in filter(None, threads):
        enabled = max(reading[1] for reading in readings)
        running = min(enabled, sum(reading[2] for reading in readings))
        total += sum(reading[0] for reading in readings) * enabled / running if running else 0
        unseen += 0 if running else enabled
        enabled_sum, running_sum = enabled_sum + enabled, running_sum + running
    if not running_sum:
        return None, 0.0
    return total * enabled_sum / (enabled_sum - unseen), running_sum / enabled_sum


def _open_one(event: Event, code: tuple[int, int], thread: int, flags: int) -> int:
    if event.name in IN_KERNEL:
        return perf_event.open_event(code, thread, flags)
    try:
        return perf_event.open_event(code, thread, flags | USER_ONLY)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return perf_event.open_event(code, thread, flags)  # some PMUs cannot exclude


def _read(file: int) -> Reading:
    count, enabled, running = struct.unpack("QQQ", os.read(file, 24))
    return count, enabled, running


def _usage(children: bool) -> dict[str, float]:
    """What the system reports with no permission needed."""
    found = {} if children else {"task-clock": time.process_time()}
    if sys.platform != "win32":
        import resource

        usage = resource.getrusage(resource.RUSAGE_CHILDREN if children else resource.RUSAGE_SELF)
        found.setdefault("task-clock", usage.ru_utime + usage.ru_stime)
        found["page-faults"] = usage.ru_minflt + usage.ru_majflt
        found["context-switches"] = usage.ru_nvcsw + usage.ru_nivcsw
    return found
