"""Keep what `tune` found, by machine, kernel and shape, and apply it for `--tuned`."""

from dataclasses import replace
from pathlib import Path

from ..backends.driver import gpu_name
from ..core.errors import InputError
from ..core.machine import Machine
from ..core.settings import Case
from ..core.storage import data_folder, digest, make_folder
from ..core.study import Tuning
from ..hardware import cpu
from ..loading.fingerprint import is_current
from ..readers.saved import parse_json
from ..readers.text import read_text


def _stem(case: Case) -> str:
    kernel, problem = case.kernel, case.problem()
    name = [kernel.path, kernel.function] if kernel.path else kernel.name
    memory = {
        flag: case.settings.changed[flag]
        for flag in ("transpose", "layout")
        if flag in case.settings.changed
    }
    return digest(
        [Machine(cpu=cpu.describe()).id, name, vars(problem), *([memory] if memory else [])]
    )


def store(case: Case, result: Tuning) -> Path:
    folder, run = data_folder() / "tuned", result.run
    make_folder(folder)
    namesake = [run.source_hash] if case.kernel.pickled else []  # objects may share a name
    variant = digest([run.threads, run.machine.gpu and run.machine.gpu.name, *namesake])
    return replace(result, finalists=[]).save(folder / f"{_stem(case)}-{variant}.json")


def _find(case: Case) -> Tuning:
    again = f"Run `gemmprof tune --kernel {case.kernel.name}` with the same shape and dtype."
    found = []
    for path in (data_folder() / "tuned").glob(f"{_stem(case)}-*.json"):
        one = Tuning.from_dict(parse_json(read_text(path), str(path)), str(path))
        gpu = one.run.machine.gpu
        if not (gpu and gpu.cc) or gpu.name == gpu_name(case.settings.device):
            found.append(one)
    if not found:
        raise InputError(f"{case.kernel.name} is not tuned for {case.problem()} here.", again)
    threads = case.settings.threads or cpu.usable()
    if not (current := [one for one in found if is_current(one.run.source_hash, case.kernel)]):
        raise InputError(f"{case.kernel.name} has changed since it was tuned.", again)
    return max(current, key=lambda one: (one.run.threads == threads, one.run.created or ""))


def apply_tuned_params(case: Case) -> Case:
    """Parameters that are given win. Among several kernels, an untuned one keeps its defaults."""
    if not case.settings.tuned:
        return case
    try:
        return case.but(params=_find(case).params | case.settings.params)
    except InputError:
        if case.settings.lenient:
            return case.but(tuned=False)
        raise
