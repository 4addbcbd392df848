"""A kernel bound to its operands, which can be called and checked."""

import math
import time
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..backends.arrays import handed
from ..backends.base import Backend, Binding, Call, HostArray
from ..backends.results import to_host, waiting_for
from ..core.run import Verification
from ..worker.blame import blaming
from ..worker.steps import marked
from .operands import Operands
from .verify import verify


class BoundKernel:
    def __init__(self, binding: Binding, backend: Backend, operands: Operands) -> None:
        self.binding, self.backend, self.operands = binding, backend, operands
        self.kernel, self.problem = binding.kernel, binding.problem
        self.convention = binding.convention
        self.result_dtype: str | None = None  # of the last result that was checked
        self.spoilt_result = False  # the last checked call left a wrong result in a zeroed C
        self._result: Any = None
        self._call: Call | None = None
        self._round = operands.round
        self._wait: Any = None

    def blamed(self) -> AbstractContextManager[None]:
        return blaming(self.kernel.name, self.backend)

    @property
    def call(self) -> Call:
        """One call on the operands as they are now. Fetch it before the clock starts."""
        is_stale = self.backend.copies_operands and self._round != self.operands.round
        if self._call is None or is_stale:
            self._call, self._round = self._bind(), self.operands.round
        return self._call

    def _bind(self) -> Call:
        arrays = handed(self.binding, self.operands.memories)
        if self.kernel.spec.quantized:
            arrays[0][1] = self.operands.weights
        calls = [self.backend.bind(self.binding, one) for one in arrays]
        if wait := self._wait:
            calls = [_then(call, wait) for call in calls]
        return calls[0] if len(calls) == 1 else lambda: [call() for call in calls]

    def reset_result(self, to_check: bool = False) -> None:
        """Give C what a call expects to find there. For a check, NaN if it should not look."""
        if self.convention.beta:
            self.operands.reset_result(None)
        elif self.kernel.spec.overwrites:
            if to_check:
                self.operands.reset_result(math.nan)
        elif "C" in self.convention.operands:
            self.operands.reset_result(0)

    def run(self, calls: int = 1) -> tuple[float, float]:
        """Call on a fresh C. Returns wall seconds a call, and CPU time over wall time."""
        with self.blamed():
            self.reset_result(to_check=True)
            call = self.call
            self.backend.synchronize()
            wall, cpu = time.perf_counter(), time.process_time()
            for _ in range(calls):
                self._result = None
                self._result = call()
            self.backend.synchronize()
            wall = max(time.perf_counter() - wall, 1e-9)
            load = (time.process_time() - cpu) / wall
        self._notice_lazy_result()
        return wall / calls, load

    def _notice_lazy_result(self) -> None:
        """A function of host arrays that returns a device's array has only started its work."""
        if self.backend.memory == "host" and not self.backend.copies_operands and not self._wait:
            self._wait = waiting_for(self._results()[0])
            self._call = None if self._wait else self._call

    def _results(self) -> list[Any]:
        looped = self.problem.batch > 1 and not self.binding.takes_batches
        return self._result if looped else [self._result]

    def verify(self) -> Verification:
        """Check the last call."""
        with self.blamed(), marked("download"):
            damage = self.operands.damage()
            result = self._returned() if self.convention.returns else self.operands.result()
            self._result = None
        if damage or isinstance(result, str):
            return Verification(False, detail=damage or str(result))
        self.result_dtype = result.dtype.name
        beta = self.convention.beta
        with marked("verify"):
            verdict = verify(
                self.problem,
                *self.operands.inputs,
                result,
                self.binding.settings.error_growth or self.kernel.spec.error_growth,
                alpha=self.convention.alpha,
                beta=beta,
                before=self.operands.first_result if beta else None,
            )
        self.spoilt_result = not (verdict.passed or self.convention.returns or beta) and bool(
            result.any()
        )
        return verdict

    def _returned(self) -> HostArray | str:
        """What the call returned, as C; or why it is no result."""
        parts = [part for part in map(to_host, self._results()) if part is not None]
        if len(parts) < len(self._results()):
            return f"It takes ({', '.join(self.convention.operands)}) but returns no array."
        result = np.stack(parts) if len(parts) > 1 else parts[0]
        shape = self.problem.shapes[2]
        as_matrix = result.shape[-2:] in (shape[-2:], shape[:-3:-1])
        flat = self.convention.flat and not as_matrix and result.size == math.prod(shape)
        by_columns = self.convention.placements[2].column_major
        flipped = by_columns if flat else "C" in self.convention.transpose
        wanted = (*shape[:-2], shape[-1], shape[-2]) if flipped else shape
        if not flat and result.shape not in (wanted, (1, *wanted)):
            return f"It returns an array of shape {result.shape}, not {wanted}."
        return result.reshape(wanted).swapaxes(-1, -2) if flipped else result.reshape(wanted)


def _then(call: Call, wait: Any) -> Call:
    def call_and_wait() -> Any:
        result = call()
        wait(result)
        return result

    return call_and_wait
