"""Worker tasks that compile a kernel and return what the compiler made."""

import contextlib
import linecache
import re
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .. import backends
from ..backends.arrays import stand_ins
from ..backends.base import Binding
from ..backends.host import Host
from ..compiler import capture, hooks, toolkit
from ..compiler.keeping import compile_afresh
from ..compiler.parsers.assembly import unquote
from ..core.dumps import Capture
from ..core.errors import InputError, KernelError, UnavailableError, UnsettledError, install_hint
from ..core.gpu import CompiledLaunch
from ..core.settings import Case
from ..loading.candidates import Candidates
from ..loading.prepare import bind, possible_stacks, prepare
from ..native.cuda_runtime import local_cc
from ..worker.blame import blaming
from ..worker.steps import step
from . import native_dump
from .cpu.calls import intercepting, with_visible_calls
from .subject import Subject


def dump(case: Case, cc: str | None, everything: bool) -> Capture:
    hooks.install()
    compile_afresh()
    cc = cc or local_cc(case.settings.device)
    if case.kernel.is_native:
        return _dump_native(case, cc)
    with capture.recording(everything) as recorder:
        binding = _prepare_offline(case, cc)
        on_cpu = backends.stack(binding.kernel.backend).memory == "host"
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


def _dump_native(case: Case, cc: str) -> Capture:
    binding = native_dump.prepare_native(case, cc)
    function = binding.kernel.function
    if not getattr(function, "is_native", False):
        raise UnavailableError("Its stages need nvcc to build it.", install_hint("cuda13"))
    if function.uses_gpu:
        result = _gpu_stages(native_dump.gpu_launches(case, binding, with_shapes=False))
        result.compilers = dict.fromkeys(result.stages, function.built(binding)[0].compiler)
    else:
        result = native_dump.cpu_stages(binding)
    result.sources = {file.path: file.text.split("\n") for file in function.code.files}
    return result


def compiled_launches(case: Case, cc: str | None) -> tuple[str, list[CompiledLaunch] | None]:
    """The architecture, and each kernel that a call launches; None if they must run to be seen."""
    target, entry = cc or local_cc(case.settings.device), case.kernel.builtin
    if entry and _must_run(entry.backend):
        return target, None
    if case.kernel.is_native:
        binding = native_dump.prepare_native(case, target)
        if not getattr(binding.kernel.function, "is_native", False):
            return target, None
        return target, native_dump.gpu_launches(case, binding, with_shapes=True)
    binding = _prepare_offline(case, target)
    return target, None if _must_run(binding.kernel.backend) else _launches(case, binding, target)


def _must_run(name: str) -> bool:
    return backends.stack(name).memory != "host" and not backends.stack(name).offline


def _compiler(name: str) -> Any:
    return import_module(f"gemmprof.compiler.{name}")


def _prepare_offline(case: Case, cc: str) -> Binding:
    """Raises UnsettledError for a kernel that can run here and whose convention is in doubt."""
    entry = case.kernel.builtin
    if entry and _must_run(entry.backend):
        raise _nothing_compiled(entry.name)
    for stack in possible_stacks(case.kernel).values():
        if stack.offline and (entry or find_spec(stack.packages[0])):
            _compiler(stack.offline).intercept(cc)  # now, since a signature compiles at import
    binding = prepare(case)
    if not (entry or case.convention or backends.obstacle(binding.kernel.backend)):
        is_plain = Candidates(binding.kernel, case, binding.problem).needs_no_probe
        if not is_plain or backends.stack(binding.kernel.backend).narrower:
            raise UnsettledError(binding.convention)
    return binding


def _launches(case: Case, binding: Binding, cc: str) -> list[CompiledLaunch]:
    name, stack = binding.kernel.name, backends.stack(binding.kernel.backend)
    if not stack.offline:
        raise InputError(
            f"{name} is not a numba.cuda, Triton or CUDA C++ kernel.",
            f"On a GPU, `gemmprof ncu --kernel {name}` shows what it launches.",
        )
    step(f"compiling {name}", kernel=True)
    compiler = _compiler(stack.offline)
    compiler.intercept(cc)

    def compile_as(one: Binding) -> list[CompiledLaunch]:
        with blaming(name):
            return list(compiler.compile_launches(one, cc))

    try:
        return compile_as(binding)
    except KernelError:
        is_open = not (case.kernel.builtin or case.convention or case.settings.dtype)
        for dtype in stack.narrower[1:] if is_open else ():  # it may refuse float32
            with contextlib.suppress(KernelError):
                return compile_as(
                    bind(binding.kernel, case, replace(binding.convention, dtype=dtype))
                )
        raise


def _gpu_stages(launches: list[CompiledLaunch]) -> Capture:
    result = Capture(gpu=True, called=[launch.name for launch in launches])
    for launch in launches:
        try:
            launch.stages["sass"] = toolkit.disassemble(launch.cubin, launch.symbol)
        except UnavailableError as error:
            result.missing["sass"] = f"{error.cause} {error.remedy}"
        for stage, text in launch.stages.items():
            result.stages[stage] = result.stages.get(stage, "") + text
    return result


def _compile_for_cpu(case: Case, binding: Binding) -> list[Any]:
    """A Numba function is only compiled. A plain one must run to show what it calls."""
    binding = with_visible_calls(binding)
    function, called = binding.kernel.function, []
    direct = hasattr(function, "overloads")

    def note(dispatcher: Any, result: Any, arguments: tuple[Any, ...]) -> Any:
        if dispatcher not in called:
            called.append(dispatcher)
        return None if direct else result.entry_point(*arguments)

    if direct:
        call = Host(0).bind(binding, stand_ins(binding))
    else:
        subject = Subject(case, binding)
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
        "Give an @njit, @cuda.jit, Triton, C or CUDA C++ kernel.",
    )
