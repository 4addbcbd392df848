"""Compile the points of kernels in C ahead of their turn, on every CPU."""

import contextlib
import threading
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Self

from ..core.errors import GemmprofError
from ..core.reference import is_library
from ..core.settings import Case
from ..measure import tasks
from ..worker.process import Worker

AT_ONCE = 64  # so that a long sweep has results early


class Builder:
    """Nothing may be timed between `start` and the end of `wait`."""

    def __init__(self) -> None:
        self._worker, self._lock = Worker({}), threading.Lock()
        self._thread: threading.Thread | None = None
        self._started: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._worker.close()

    def lacks(self, case: Case) -> bool:
        is_source = case.kernel.is_native and not is_library(case.kernel.path or "")
        return is_source and _key(case) not in self._started

    def start(self, cases: Iterable[Case]) -> None:
        """On the first of them that it lacks."""
        with self._lock:
            if batch := list(islice(filter(self.lacks, cases), AT_ONCE)):
                self.wait()
                self._started |= set(map(_key, batch))
                self._thread = threading.Thread(target=self._build, args=(batch,), daemon=True)
                self._thread.start()

    @property
    def is_busy(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _build(self, cases: list[Case]) -> None:
        with contextlib.suppress(GemmprofError):
            self._worker.call(tasks.build_all, cases, timeout=cases[0].settings.timeout)


def _key(case: Case) -> str:
    params = {name.lower(): value for name, value in sorted(case.settings.params.items())}
    return repr((case.kernel, case.N, replace(case.settings, params=params)))
