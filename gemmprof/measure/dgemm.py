"""The worker's side of `dgemm`: make the matrices, multiply them, and check the product."""

import contextlib
import io
import math
import time
from typing import Any

import numba
import numpy as np

from .. import backends
from ..checking.operands import check_memory
from ..checking.verify import verify
from ..core.dgemm import Dgemm
from ..core.problem import Problem
from ..core.run import Run, Timing
from ..hardware import cpu, system
from ..worker.blame import blaming
from ..worker.steps import marked, step


def _elements(i: int, j: int) -> tuple[float, float]:
    """A[i, j] and B[i, j]. Neither matrix is symmetric, or the other's transpose."""
    return math.sin(0.7 * (i + 1) * (j + 2)), math.cos(1.3 * (i + 3) * (j + 1))


def _creator(accelerator: bool) -> Any:
    elements = numba.njit(_elements)

    @numba.njit(parallel=True)
    def on_cpu(A: Any, B: Any) -> None:
        for i in numba.prange(len(A)):
            for j in range(len(A)):
                A[i, j], B[i, j] = elements(i, j)

    if not accelerator:
        return on_cpu
    from numba import cuda

    on_device = cuda.jit(device=True)(_elements)

    @cuda.jit
    def on_gpu(A: Any, B: Any) -> None:
        j, i = cuda.grid(2)
        if i < len(A) and j < len(A):
            A[i, j], B[i, j] = on_device(i, j)

    return lambda A, B: on_gpu[(-(-len(A) // 16),) * 2, (16, 16)](A, B)


def dgemm(size: int, iterations: int, accelerator: bool, show_numpy: bool, device: int) -> Dgemm:
    name = backends.CUDA_LIBRARY if accelerator else backends.CPU_LIBRARY
    problem = Problem(size, size, size, dtype="float64")
    backend = backends.start("cuda" if accelerator else name, device)
    check_memory(backend, problem)
    library, create = __import__(name), _creator(accelerator)

    def synchronised(action: Any) -> float:
        began = time.perf_counter()
        action()
        backend.synchronize()
        return time.perf_counter() - began

    with blaming(name, backend):
        step("creating the matrices", kernel=True)
        with marked("compile"):
            compile_s = synchronised(lambda: create(*library.empty((2, 1, 1))))
        A, B, C = (library.empty((size, size)) for _ in "ABC")
        creation_s, samples = synchronised(lambda: create(A, B)), []
        for index in range(iterations):
            step(f"product {index + 1} of {iterations}", kernel=True)
            with marked("measure"):
                samples.append(max(backend.span(lambda: library.matmul(A, B, out=C)), 1e-9))
        step("checking the product")
        # Sines can line up, so a sum can grow like K where random terms grow like its root.
        a, b, c = map(backend.download, (A, B, C))
        verdict = verify(problem, a, b, c, growth=math.sqrt(size))
    run = Run(
        kernel=name,
        backend=name,
        threads=None if accelerator else cpu.usable(),
        verification=verdict,
        status="ok" if verdict.passed else "wrong",
        compile_s=compile_s,
        machine=system.describe(backend.gpu()),
    )
    run.set_problem(problem)
    result = Dgemm(nsize=size, niterations=iterations, accelerator=accelerator, run=run)
    if verdict.passed:
        run.set_time(Timing.of(samples, clock=backend.clock))
        result.set_times(creation_s, samples)
    if not accelerator and (handicap := system.blas_warning()):
        result.warnings.append(handicap)
    if show_numpy:
        with contextlib.redirect_stdout(io.StringIO()) as text:
            np.show_config()
        result.numpy_config = text.getvalue()
    return result
