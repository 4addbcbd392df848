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
from ..loading.fingerprint import fingerprint
from ..readers.saved import parse_json
from ..readers.text import read_text


def _stem(case: Case) -> str:
    kernel, problem = case.kernel, case.problem()
    name = [kernel.path, kernel.function] if kernel.path else kernel.name
    return digest([Machine(cpu=cpu.describe()).id, name, vars(problem)])


def store(case: Case, result: Tuning) -> Path:
    folder, run = data_folder() / "tuned", result.run
    make_folder(folder)
    variant = digest([run.threads, run.machine.gpu and run.machine.gpu.name])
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
    best = max(found, key=lambda one: (one.run.threads == threads, one.run.created or ""))
    if best.run.source_hash != fingerprint(case.kernel):
        raise InputError(f"{case.kernel.name} has changed since it was tuned.", again)
    return best


def with_tuned(case: Case) -> Case:
    """Parameters that are given win. Among several kernels, an untuned one keeps its defaults."""
    if not case.settings.tuned:
        return case
    try:
        return case.but(params=_find(case).params | case.settings.params)
    except InputError:
        if case.settings.lenient:
            return case.but(tuned=False)
        raise
