"""Worker tasks that load kernels and settle their parameters, without compiling or running."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.errors import InputError
from ..core.kernel import Kernel, Params, Value
from ..core.problem import Problem
from ..core.settings import Case
from ..worker.blame import blaming
from .prepare import load_case, problem_of


@dataclass
class Resolved:
    backend: str
    problem: Problem | None = None
    given: Params = field(default_factory=dict)  # those of the case's that the kernel has
    params: Params = field(default_factory=dict)
    invalid: str | None = None


def resolve_all(cases: Sequence[Case]) -> list[Resolved]:
    """The cases are all of one kernel."""
    kernel = load_case(cases[0])
    return [_resolve(kernel, case) for case in cases]


def _resolve(kernel: Kernel, case: Case) -> Resolved:
    found = Resolved(kernel.backend, given=kernel.known(case.settings.params))
    try:
        found.problem = problem_of(kernel, case)
        with blaming(kernel.name):
            found.params = kernel.resolve(found.problem, found.given)
    except InputError as error:
        found.params, found.invalid = found.given, error.cause
    return found


def search_space(case: Case) -> dict[str, list[Value]]:
    """The declared values; for a kernel that declares none, powers of two around its defaults."""
    kernel = load_case(case)
    declared = {k: list(param.space) for k, param in kernel.spec.params.items() if param.space}
    guessed: dict[str, list[Value]] = {
        argument.name: sorted({max(1, argument.default * 2**n // 8) for n in range(8)})
        for argument in kernel.arguments[2:]
        if type(argument.default) is int and argument.default > 1
    }
    return declared or guessed
