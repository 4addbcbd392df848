"""The stages and launches of a function in C, C++ or CUDA C++, without running it."""

from dataclasses import replace

from .. import backends
from ..backends import driver
from ..backends.base import Binding
from ..core.dumps import Capture
from ..core.errors import InputError, UnsettledError
from ..core.gpu import CompiledLaunch
from ..core.kernel import Dims
from ..core.settings import Case
from ..loading.cuda_launch import stated_launch
from ..loading.prepare import prepare
from ..native import listings, offline
from ..native.compiled import CompiledFunction
from ..native.cuda import CudaFunction, CudaKernel
from ..worker.blame import blaming
from ..worker.steps import step

ANY_SHAPE = ((1,), (1,), 0)


def prepare_native(case: Case, cc: str) -> Binding:
    driver.pretend(cc)
    binding = prepare(case)
    step(f"compiling {binding.kernel.name}", kernel=True)
    return binding


def cpu_stages(binding: Binding) -> Capture:
    if not isinstance(function := binding.kernel.function, CompiledFunction):
        raise InputError(
            f"{binding.kernel.name} is compiled already.", "Name the function in its source file."
        )
    return listings.capture(function, function.values(binding))


def gpu_launches(case: Case, binding: Binding, with_shapes: bool) -> list[CompiledLaunch]:
    """A grid that is only a guess is left empty."""
    function, is_guessed = binding.kernel.function, False
    shape: tuple[Dims, Dims, int] | None = None
    if not isinstance(function, CudaFunction) or not function.uses_gpu:
        raise InputError(f"{binding.kernel.name} launches no CUDA kernel.", "Give one that does.")
    if with_shapes and not (case.convention or backends.obstacle("cupy")):
        raise UnsettledError(binding.convention)
    if isinstance(function, CudaKernel) and not with_shapes:
        shape = ANY_SHAPE
    elif isinstance(function, CudaKernel):
        if not (launch := case.convention.launch if case.convention else None):
            launch = stated_launch(binding)
            is_guessed = bool(launch and launch.covers and not case.settings.grid)
        if not launch:
            raise InputError(
                f"Nothing in its files says with which block {function.name} is launched.",
                "Give --block, or name the host function that launches it.",
            )
        convention = replace(binding.convention, launch=launch)
        shape = function.shape(replace(binding, convention=convention))
    with blaming(binding.kernel.name):
        launches = offline.launches(function, binding, shape)
    return [replace(one, grid=()) for one in launches] if is_guessed else launches
