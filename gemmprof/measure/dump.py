"""Worker tasks that compile a kernel and return what the compiler made."""

import linecache
import re
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..backends.base import Binding, host_dtype
from ..backends.host import Host
from ..compiler import capture, cuda_offline, hooks, toolkit, triton_offline
from ..compiler.parsers.assembly import unquote
from ..core.dumps import Capture
from ..core.errors import InputError, UnavailableError
from ..core.gpu import CompiledLaunch
from ..core.settings import Case
from ..loading.prepare import mentions, operand_count, prepare
from ..worker.blame import blaming
from ..worker.steps import step
from .cpu.calls import intercepting
from .subject import Subject

DEFAULT_CC = "9.0"
RUN_ONLY = ("cupy", "pycuda", "opencl")


def dump(case: Case, cc: str | None, everything: bool) -> Capture:
    hooks.install()
    with capture.recording(everything) as recorder:
        binding = _prepare_offline(case, cc)
        on_cpu = binding.kernel.backend in ("numba", "numpy", "python")
        called = _compile_for_cpu(case, binding) if on_cpu else []
    if on_cpu:
        result = recorder.finish(called)
        result.called = [function.py_func.__qualname__ for function in called]
    else:
        result = _gpu_stages(_launches(case, binding, cc))
    files = {file for notes in result.notes.values() for _, file, _ in notes}
    named = re.findall(r'\.file\s+\d+\s+"([^"]+)"', result.stages.get("ptx", ""))
    files |= set(map(unquote, named))
    result.sources = {file: linecache.getlines(file) for file in files}
    return result


def compiled_launches(case: Case, cc: str | None) -> tuple[str, list[CompiledLaunch] | None]:
    """The architecture, and each kernel that a call launches; None if they must run to be seen."""
    target, entry = cc or _local_cc(case), case.kernel.builtin
    if entry and entry.backend in RUN_ONLY:
        return target, None
    binding = _prepare_offline(case, cc)
    return target, None if binding.kernel.backend in RUN_ONLY else _launches(case, binding, cc)


def _local_cc(case: Case) -> str:
    from ..backends.driver import compute_capability

    return compute_capability(case.settings.device) or DEFAULT_CC


def _prepare_offline(case: Case, cc: str | None) -> Binding:
    entry = case.kernel.builtin
    maybe_cuda = entry.backend == "cuda" if entry else find_spec("numba_cuda") is not None
    if maybe_cuda:  # before the file loads: a declared signature compiles at once
        cuda_offline.intercept(cc or _local_cc(case))
    if (
        entry.backend == "triton"
        if entry
        else mentions(case.kernel, b"triton") and find_spec("triton")
    ):
        triton_offline.intercept(cc or _local_cc(case))
    if entry and entry.backend in RUN_ONLY:
        raise _nothing_compiled(entry.name)
    return prepare(case)


def _launches(case: Case, binding: Binding, cc: str | None) -> list[CompiledLaunch]:
    name, backend = binding.kernel.name, binding.kernel.backend
    step(f"compiling {name}", kernel=True)
    with blaming(name):
        if backend == "cuda":
            cuda_offline.intercept(cc or _local_cc(case))
            return cuda_offline.compile_launches(
                binding, operand_count(binding), cc or _local_cc(case)
            )
        if backend == "triton":
            triton_offline.intercept(cc or _local_cc(case))
            return triton_offline.compile_launches(binding, operand_count(binding))
    raise InputError(
        f"{name} is not a numba.cuda or Triton kernel.",
        f"On a GPU, `gemmprof ncu --kernel {name}` shows what it launches.",
    )


def _gpu_stages(launches: list[CompiledLaunch]) -> Capture:
    result = Capture(gpu=True, called=[launch.name for launch in launches])
    for launch in launches:
        try:
            launch.stages["sass"] = toolkit.disassemble(launch.cubin)
        except UnavailableError as error:
            result.missing["sass"] = f"{error.cause} {error.remedy}"
        for stage, text in launch.stages.items():
            result.stages[stage] = result.stages.get(stage, "") + text
    return result


def _compile_for_cpu(case: Case, binding: Binding) -> list[Any]:
    """A Numba function is only compiled. A plain one must run to show what it calls."""
    function, called = binding.kernel.function, []
    direct = hasattr(function, "overloads")

    def note(dispatcher: Any, result: Any, arguments: tuple[Any, ...]) -> Any:
        if dispatcher not in called:
            called.append(dispatcher)
        return None if direct else result.entry_point(*arguments)

    if direct:
        batched = binding.problem.batch > 1 and binding.kernel.spec.batched
        array = np.empty((2,) * (2 + batched), host_dtype(binding.problem))
        call = Host(0).bind(binding, [array] * operand_count(binding))
    else:
        subject = Subject(case)
        subject.operands.renew()
        call = subject.call
    step(f"compiling {binding.kernel.name}", kernel=True)
    with blaming(binding.kernel.name), intercepting(note):
        call()
    if not called:
        raise _nothing_compiled(binding.kernel.name)
    return called


def _nothing_compiled(name: str) -> InputError:
    return InputError(
        f"{name} runs no code that Numba or Triton compiles, so there is nothing to dump.",
        "Give an @njit, @cuda.jit or Triton kernel.",
    )
