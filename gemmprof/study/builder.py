"""Get ahead of the points of kernels in C: compile them on every CPU, and start their worker."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Self

from ..backends.driver import gpu_count
from ..core.errors import GemmprofError
from ..core.reference import is_library
from ..core.settings import Case
from ..measure import tasks
from ..worker.process import Worker, environment

AT_ONCE = 64  # so that a long sweep has results early


class _Background:
    """A worker, and the task that it is busy with. That task's errors come again in their turn."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.worker = Worker(env)
        self._thread: threading.Thread | None = None

    def start(self, task: Callable[[Any], None], argument: Any, timeout: float) -> None:
        def call() -> None:
            with contextlib.suppress(GemmprofError):
                self.worker.call(task, argument, timeout=timeout)

        self.wait()
        self._thread = threading.Thread(target=call, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()


class Builder:
    """Nothing may be timed on the CPU between `start` and the end of `wait`."""

    def __init__(self) -> None:
        self._building, self._lock = _Background({}), threading.Lock()
        self._spare: _Background | None = None
        self._started: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for one in filter(None, [self._building, self._spare]):
            one.worker.close()

    def lacks(self, case: Case) -> bool:
        is_source = case.kernel.is_native and not is_library(case.kernel.path or "")
        return is_source and _key(case) not in self._started

    def start(self, cases: Iterable[Case]) -> None:
        """On the first of them that it lacks."""
        with self._lock:
            if batch := list(islice(filter(self.lacks, cases), AT_ONCE)):
                self._started |= set(map(_key, batch))
                self._building.start(tasks.build_all, batch, batch[0].settings.timeout)

    def wait(self) -> None:
        self._building.wait()

    def start_worker(self, cases: Sequence[Case], device: int) -> None:
        """For the cases of one kernel, if that is CUDA C++: a GPU takes seconds to start."""
        if (cases[0].kernel.path or "").lower().endswith((".cu", ".cuh")):
            self._spare = _Background(environment(*cases))
            threading.Thread(target=gpu_count, daemon=True).start()  # this process will ask
            self._spare.start(tasks.get_ready, device, cases[0].settings.timeout)

    def worker(self, env: Mapping[str, str]) -> Worker:
        """The one that was started, if it suits; else a new one."""
        spare, self._spare, new = self._spare, None, Worker(env)
        if spare:
            spare.wait()
            if spare.worker.env == new.env:
                return spare.worker
            spare.worker.close()
        return new


def _key(case: Case) -> str:
    params = {name.lower(): value for name, value in sorted(case.settings.params.items())}
    return repr((case.kernel, case.N, replace(case.settings, params=params)))
