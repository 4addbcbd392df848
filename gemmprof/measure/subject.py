"""A kernel ready to be measured: loaded, bound to its operands, and checked."""

import contextlib
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .. import backends
from ..backends.base import Backend, Call
from ..checking.operands import Operands
from ..checking.verify import verify
from ..compiler import hooks
from ..core.kernel import Kernel
from ..core.problem import Problem
from ..core.run import Verification
from ..core.settings import Case
from ..loading.loader import reachable
from ..loading.prepare import operand_count, prepare, start_backend
from ..worker.blame import blaming
from ..worker.steps import marked, step
from .cpu import threads

_operands: weakref.WeakValueDictionary[Any, Operands] = weakref.WeakValueDictionary()
PARALLEL_LOAD = 1.2  # CPU time over wall time that shows a second thread at work


class Subject:
    def __init__(self, case: Case) -> None:
        entry, settings = case.kernel.builtin, case.settings
        if entry and (obstacle := backends.obstacle(entry.backend)):
            raise obstacle
        compiled_before = hooks.compile_seconds()
        self.case, self.binding = case, prepare(case)
        self.kernel: Kernel = self.binding.kernel
        self.problem: Problem = self.binding.problem
        hooks.forget_all_but(reachable(self.kernel.function))
        self.backend: Backend = start_backend(self.kernel.backend, settings.device)
        self.on_host = self.backend.memory == "host"
        self.compile_s = hooks.compile_seconds() - compiled_before  # a signature compiles at import
        pinned = None if isinstance(settings.pin, bool) else len(settings.pin)
        self.threads = settings.threads or pinned or threads.USABLE
        self.parallel = False
        self.call_s = 0.0  # a rough time for one call

        step("making the inputs")
        key = (self.backend.memory, settings.device, self.problem, settings.seed)
        with self.blamed():
            self.operands = _operands.get(key) or Operands(
                self.backend, self.problem, settings.seed
            )
            _operands[key] = self.operands
            self._returns = operand_count(self.binding) == 2
            self.call = self._bind()
        self._result: Any = None

    def _bind(self) -> Call:
        arrays = self.operands.arrays[: operand_count(self.binding)]
        if self.kernel.spec.quantized:
            arrays[1] = self.operands.weights
        if self.problem.batch == 1 or self.kernel.spec.batched:
            return self.backend.bind(self.binding, arrays)
        calls = [
            self.backend.bind(self.binding, [array[index] for array in arrays])
            for index in range(self.problem.batch)
        ]
        return lambda: [call() for call in calls]

    def blamed(self) -> AbstractContextManager[None]:
        return blaming(self.kernel.name, self.backend)

    def activate(self) -> None:
        if self.on_host:
            threads.use(self.threads, self.case.settings.pin)

    def first_check(self) -> Verification:
        """Compile by calling once, and check that call's result."""
        self.activate()
        self.operands.renew()
        step(f"compiling and first running {self.kernel.name}", kernel=True)
        compiled = hooks.compile_seconds()
        with marked("compile"):
            wall, load = self._run()
        compiling = hooks.compile_seconds() - compiled
        self.compile_s += compiling
        self.call_s = max(wall - compiling, 1e-7)
        verdict = self._verify()
        if not verdict.passed:
            return verdict
        if not self.on_host or self.call_s < 0.2:  # the first call also pays for start-up
            step(f"warming up {self.kernel.name}", kernel=True)
            with marked("warm-up"):
                self.call_s, load = self._run()
            if not self.on_host:
                self.compile_s += max(0.0, wall - compiling - self.call_s)
        if self.on_host:
            self._find_threads(load)
        return verdict

    def _find_threads(self, load: float) -> None:
        """Unless told otherwise, a serial kernel is measured, and compared, on one thread."""
        threads.find_pools()
        declared = self.kernel.spec.parallel
        options = [getattr(f, "targetoptions", {}) for f in reachable(self.kernel.function)]
        self.parallel = bool(declared) or any(
            isinstance(found, dict) and found.get("parallel") for found in options
        )
        if declared is None and not self.parallel and not self.case.kernel.builtin:
            if self.call_s < 0.2 and self.threads > 1:  # watch it for longer, undisturbed
                threads.settle()
                load = self._run(min(1000, 1 + int(0.03 / self.call_s)))[1]
            self.parallel = load > PARALLEL_LOAD
        if not self.parallel and self.case.settings.threads is None:
            self.threads = 1
        self.activate()

    def check_again(self, fresh: bool = False) -> Verification:
        """Check a later call. With `fresh`, the result of the last timed call is good to check."""
        if not fresh or self._returns:
            self.activate()
            step(f"checking {self.kernel.name} again", kernel=True)
            self._run()
        verdict = self._verify()
        if not verdict.passed:
            verdict.detail = (
                "Its first call was right, but a later one on new inputs was not: it keeps "
                f"something between calls, or has a race. {verdict.detail}"
            )
        return verdict

    def _run(self, calls: int = 1) -> tuple[float, float]:
        """Call on a fresh C. Returns wall seconds a call, and CPU time over wall time."""
        with self.blamed():
            self.backend.fill(self.operands.arrays[2], np.nan if self.kernel.spec.overwrites else 0)
            self.backend.synchronize()
            wall, cpu = time.perf_counter(), time.process_time()
            for _ in range(calls):
                self._result = None
                self._result = self.call()
            self.backend.synchronize()
            wall = max(time.perf_counter() - wall, 1e-9)
            return wall / calls, (time.process_time() - cpu) / wall

    def _verify(self) -> Verification:
        step(f"verifying {self.kernel.name}")
        with self.blamed(), marked("download"):
            damage = self.operands.damage()
            result, self._result = self._download(), None
        expected = self.problem.shapes[2]
        if result is None:
            damage = damage or "It takes (A, B) but returns no array."
        elif result.shape != expected:
            damage = damage or f"It returns an array of shape {result.shape}, not {expected}."
        if damage or result is None:
            return Verification(False, detail=damage)
        A, B = self.operands.inputs
        with marked("verify"):
            return verify(self.problem, A, B, result, self.kernel.spec.error_growth)

    def _download(self) -> Any:
        if not self._returns:
            return self.backend.download(self.operands.arrays[2])
        looped = self.problem.batch > 1 and not self.kernel.spec.batched
        parts = self._result if looped else [self._result]
        if not all(hasattr(part, "shape") for part in parts):
            return None
        results = [self.backend.download(part) for part in parts]
        return np.stack(results) if looped else results[0]

    @contextlib.contextmanager
    def ready(self) -> Iterator[None]:
        """Around a measured call: C is reset, and the caches are as the settings ask."""
        with self.blamed():
            if not self._returns and not self.kernel.spec.overwrites:
                self.backend.fill(self.operands.arrays[2], 0)
            if self.case.settings.cold:
                self.backend.evict()
            yield

    def sample(self, calls: int, around: AbstractContextManager[Any] | None = None) -> float:
        """Seconds for one call, from `calls` of them in a row."""
        with self.ready(), around or contextlib.nullcontext():
            return max(self.backend.time(self.call, calls, lambda: marked("measure")), 1e-9) / calls
