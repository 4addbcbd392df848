"""From a case to a binding: load the kernel, and settle its problem and parameters."""

from functools import cache
from pathlib import Path

from .. import backends
from ..backends.base import Binding
from ..compiler import cuda_hooks, hooks
from ..core.errors import InputError
from ..core.kernel import Kernel, Spec
from ..core.problem import Problem
from ..core.reference import KernelRef
from ..core.settings import Case
from ..worker.blame import blaming
from ..worker.steps import step
from .loader import load

start_backend = cache(backends.start)


def load_case(case: Case) -> Kernel:
    hooks.install()
    maybe_cuda = not case.kernel.builtin or case.kernel.builtin.backend == "cuda"
    if maybe_cuda and not backends.obstacle("cuda"):
        cuda_hooks.install()
    if mentions(case.kernel, b"pycuda") and not backends.obstacle("pycuda"):
        start_backend("pycuda", case.settings.device)  # its modules must load in our context
    step(f"loading {case.kernel.name}", kernel=True)
    return load(case.kernel, case.settings.backend)


def mentions(reference: KernelRef, word: bytes) -> bool:
    return word in (
        Path(reference.path).read_bytes() if reference.path else reference.pickled or b""
    )


def problem_of(kernel: Kernel, case: Case) -> Problem:
    declared = kernel.spec.op if kernel.spec != Spec() else None
    problem = case.problem(declared)
    if declared and (problem.op == "add") != (declared == "add"):
        raise InputError(f"{kernel.name} computes {declared}.", "Leave out --op.")
    return problem


def prepare(case: Case) -> Binding:
    """Load the kernel and settle its problem and parameters, without touching a device."""
    kernel, given = load_case(case), case.settings.params
    problem = problem_of(kernel, case)
    with blaming(kernel.name):
        params = kernel.resolve(problem, kernel.known(given) if case.settings.lenient else given)
    return Binding(kernel, problem, params, case.settings)


def operand_count(binding: Binding) -> int:
    return binding.kernel.operand_count(binding.settings.params)
