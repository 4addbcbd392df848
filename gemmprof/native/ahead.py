"""A worker task: build many settings side by side, so that each is cached in its turn."""

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..core.errors import CompileError, GemmprofError
from ..core.settings import Case
from ..hardware import cpu
from ..worker.steps import step
from .builds import Job, build
from .compiled import signature_in
from .compilers import CUDA
from .cuda_runtime import local_cc
from .load import recipe_for

LOWEST_PRIORITY = 19


def build_all(cases: Sequence[Case]) -> None:
    """An error is left for the case's own turn to report."""
    os.nice(LOWEST_PRIORITY)  # a kernel on a GPU is timed meanwhile, and must not wait for a CPU
    with ThreadPoolExecutor(cpu.usable()) as pool:
        running = []
        # Loading a kernel waits for the build with its defaults, so those come first.
        defaults = {case.kernel: case for case in cases}.values()
        for case, is_default in (
            *((one, True) for one in defaults),
            *((one, False) for one in cases),
        ):
            with contextlib.suppress(GemmprofError):
                running.append(pool.submit(_build_first, _jobs(case, is_default)))
        for one in running:
            step("compiling", kernel=True)
            one.exception()


def _jobs(case: Case, is_default: bool) -> list[Job]:
    """The whole files, and then only what the function needs."""
    recipe, _ = recipe_for(case.kernel.path or "", case.kernel.function, case.settings)
    parameters, problem = recipe.parameters, case.problem()
    given = {name.lower(): value for name, value in case.settings.params.items()}
    chosen = {name: getattr(problem, role) for name, role in parameters.sizes.items()}
    chosen |= {name: given[name.lower()] for name in parameters.defaults() if name.lower() in given}
    values = parameters.values({} if is_default else chosen, problem.format.storage)
    cc = local_cc(case.settings.device) if recipe.language == CUDA else ""
    return [replace(recipe, is_reduced=one).library(values, cc) for one in (False, True)]


def _build_first(jobs: list[Job]) -> None:
    for job in jobs:
        with contextlib.suppress(CompileError):
            signature_in(build(job))
            return
