"""Worker tasks that load kernels and settle their parameters, without running them."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ..core.errors import GemmprofError, InputError
from ..core.kernel import Kernel, Value
from ..core.settings import Case, Resolved
from ..hardware import cpu
from ..native.compiled import CompiledFunction
from ..native.compilers import compiler_for
from ..worker.steps import step
from .prepare import bind, likeliest, load_case, problem_of, start_backend


def resolve_all(cases: Sequence[Case]) -> list[Resolved]:
    """The cases are all of one kernel."""
    kernel = load_case(cases[-1])[0]  # the first may leave out parameters that it needs
    return [_resolve(kernel, case) for case in cases]


def _resolve(kernel: Kernel, case: Case) -> Resolved:
    found = Resolved(kernel.backend, given=kernel.known(case.settings.params))
    if isinstance(function := kernel.function, CompiledFunction) and not function.cc:
        found.compiler = str(compiler_for(function.recipe.language))
    try:
        found.problem = problem_of(kernel, case)
        known = case.but(params=found.given)
        binding = bind(kernel, known, likeliest(kernel, known))
        found.problem, found.params = binding.problem, binding.params
    except InputError as error:
        found.params, found.invalid = found.given, error.cause
    return found


def build_all(cases: Sequence[Case]) -> None:
    """Compile the cases of a kernel in C side by side. Each error comes again in its own turn."""
    builds, is_for_gpu = [], False
    for case in cases:
        with contextlib.suppress(GemmprofError):
            kernel = load_case(case)[0]
            if isinstance(function := kernel.function, CompiledFunction):
                values = function.values(bind(kernel, case, likeliest(kernel, case)))
                builds.append(partial(function.build_with, values))
                is_for_gpu = function.stack != "c"
    with ThreadPoolExecutor(cpu.usable()) as pool:
        running = [pool.submit(build) for build in builds]
        if is_for_gpu:  # this takes as long
            with contextlib.suppress(GemmprofError):
                start_backend(kernel.backend, case.settings.device)
        for number, one in enumerate(running, 1):
            step(f"compiling {number} of {len(running)}", kernel=True)
            one.exception()


def search_space(case: Case) -> dict[str, list[Value]]:
    """The declared values; for a kernel that declares none, powers of two around its defaults."""
    kernel = load_case(case)[0]
    declared = {k: list(param.space) for k, param in kernel.spec.params.items() if param.space}
    if declared:
        return declared
    convention = likeliest(kernel, case)
    defaults = {p.name: p.default for p in kernel.arguments if p.name not in convention.roles}
    return {
        name: sorted({max(1, default * 2**n // 8) for n in range(8)})
        for name, default in (defaults | convention.guessed).items()
        if type(default) is int and default > 1
    }
