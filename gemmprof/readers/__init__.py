"""Other tools' files, and gemmprof's own, read into runs. The content decides what a file is."""

import re
from pathlib import Path

from ..core.derived import derive
from ..core.errors import InputError
from ..core.run import Runs
from . import nsys
from .ncu import read_ncu
from .perf_stat import read_perf_stat
from .saved import read_saved
from .study import is_study, read_study
from .sweep_table import read_sweep_table
from .text import decode, read_bytes

KINDS = "a run or study, perf stat output, an ncu or nsys export, or a sweep table"


def read_runs(path: Path) -> Runs:
    if path.is_dir() or is_study(path):
        return read_study(path if path.is_dir() else path.parent)
    if _starts_with(path, nsys.SQLITE_MARK):
        found = nsys.runs_of(nsys.read_spans(path))
        if not found:
            raise InputError(f"{path} holds no kernel launch.", "Trace with `--trace=cuda`.")
        return imported(Runs(runs=found), path)
    if path.suffix.lower() in (".nsys-rep", ".qdrep"):
        raise InputError(f"Only nsys can read {path}.", "Run `nsys export -t sqlite` on it.")
    text = decode(read_bytes(path), str(path))
    if re.match(r"\s*\{", text) and '"counter-value"' not in text[:500].lower():
        return Runs(runs=read_saved(text, str(path)))
    for reader in (read_sweep_table, nsys.read_stats, read_ncu, read_perf_stat):
        if runs := reader(text, str(path)):
            return imported(Runs(runs=runs), path)
    raise InputError(
        f"{path} is not {KINDS}.",
        "A table needs columns for the kernel, N and the time, such as kernel,N,time_s.",
    )


def _starts_with(path: Path, mark: bytes) -> bool:
    try:
        if not path.is_file():  # a pipe can be read only once
            return False
        with open(path, "rb") as file:
            return file.read(len(mark)) == mark
    except OSError:
        return False


def imported(result: Runs, path: Path) -> Runs:
    for run in result.runs:
        run.imported_from = path.name
        derive(run.counters)
    return result
