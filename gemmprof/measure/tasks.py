"""Typed handles for the tasks that a worker runs.

Each imports its work only when it is called, so the parent never loads a compiler or a GPU package.
"""

from dataclasses import replace

from ..core.checks import CheckCase, Tried
from ..core.dgemm import Dgemm
from ..core.dumps import Capture
from ..core.evidence import Evidence
from ..core.gpu import CompiledLaunch
from ..core.kernel import Value
from ..core.machine import Ceilings, Gpu, Machine
from ..core.run import Run
from ..core.settings import Case, Resolved
from ..core.study import Candidate
from ..core.timeline import Timeline
from ..hardware.load import Load


def open_case(case: Case, key: int, is_for_explain: bool) -> tuple[Case, Run]:
    from . import session

    return session.open_case(case, key, is_for_explain)


def time_alone(key: int) -> None:
    from . import session

    session.time_alone(key)


def time_library(key: int) -> None:
    from . import session

    session.time_library(key)


def take_turn(key: int, cpu: int | None) -> tuple[float | None, float, int | None]:
    from . import session

    return session.take_turn(key, cpu)


def screen(key: int, best_s: float) -> Candidate:
    from . import session

    return session.screen(key, best_s)


def finish(key: int) -> Run:
    from . import session

    return session.finish(key)


def try_case(case: Case, one: CheckCase) -> Tried:
    from . import cases

    return cases.try_case(case, one)


def libraries(case: Case, one: CheckCase, in_forks: bool) -> str | None:
    from . import cases

    return cases.libraries(case, one, in_forks)


def lost_precision(case: Case, one: CheckCase) -> str | None:
    from . import cases

    return cases.lost_precision(case, one)


def sanitized(case: Case) -> bool:
    from . import cases

    return cases.sanitized(case)


def evidence(key: int) -> Evidence:
    from . import inspect

    return inspect.evidence(key)


def executions(case: Case) -> dict[str, dict[str, int]]:
    from . import inspect

    return inspect.executions(case)


def instruction_samples(case: Case) -> dict[str, list[int]]:
    from . import inspect

    return inspect.instruction_samples(case)


def resolve_all(cases: list[Case]) -> list[Resolved]:
    from ..loading import resolve

    return resolve.resolve_all(cases)


def build_all(cases: list[Case]) -> None:
    from ..native import ahead

    ahead.build_all(cases)


def get_ready(device: int) -> None:
    from . import session

    session.get_ready(device)


def search_space(case: Case) -> dict[str, list[Value]]:
    from ..loading import resolve

    return resolve.search_space(case)


def dump(case: Case, cc: str | None, everything: bool) -> Capture:
    from . import dump

    return dump.dump(case, cc, everything)


def compiled_launches(case: Case, cc: str | None) -> tuple[str, list[CompiledLaunch] | None]:
    from . import dump

    return dump.compiled_launches(case, cc)


def trace(case: Case, events: bool) -> Timeline:
    from .nvidia import profiled

    return profiled.trace(case, events)


def one_call(case: Case) -> tuple[Run, float]:
    from .nvidia import profiled

    return profiled.one_call(case)


def whole_use(case: Case) -> Run:
    from .nvidia import profiled

    return profiled.whole_use(case)


def dgemm(size: int, iterations: int, accelerator: bool, show_numpy: bool, device: int) -> Dgemm:
    from . import dgemm

    return dgemm.dgemm(size, iterations, accelerator, show_numpy, device)


def cpu_ceilings(dtype: str, threads: int) -> Ceilings:
    from ..hardware import cpu_ceilings

    with Load() as load:
        found = cpu_ceilings.measure(dtype, threads)
    return replace(found, busy=load.crowds_out(threads))


def cuda_ceilings(dtype: str, device: int) -> Ceilings:
    from ..hardware import gpu_ceilings

    return gpu_ceilings.measure(dtype, device)


def opencl_ceilings(dtype: str, gpu: Gpu) -> Ceilings:
    from ..hardware import opencl_ceilings

    with Load() as load:  # the device may be this CPU
        found = opencl_ceilings.measure(dtype, gpu)
    return replace(found, busy=load.crowds_out(1))


def cuda_machine(device: int) -> tuple[Machine, list[Gpu]]:
    from . import devices

    return devices.cuda_machine(device)


def opencl_devices() -> list[Gpu]:
    from . import devices

    return devices.opencl_devices()
