"""Give a file to the reader of its kind. The content decides what a file is."""

import re
from pathlib import Path

from ..core.derived import derive
from ..core.errors import InputError
from ..core.run import Run, Runs
from . import google_benchmark, kernel_tuner, nsys, pytest_benchmark, spreadsheet
from .cutlass import read_cutlass
from .hints import Hints
from .json_rows import lines_as_list, read_json_rows
from .ncu import read_ncu
from .perf_stat import read_perf_stat
from .row_run import independent
from .saved import parse_json, saved_runs_in
from .study import is_study, read_study
from .sweep_table import read_aligned_table, read_any_table, read_sweep_table
from .text import decode, read_bytes, unpacked
from .triton_benchmark import read_printed

KINDS = (
    "a run or study, a table of results, or the output of perf stat, ncu, nsys, Triton's "
    "benchmark, CUTLASS's profiler, Google Benchmark, pytest-benchmark or Kernel Tuner"
)
# Each gives None for a file that is not of its kind. They are tried in this order.
JSON_READERS = (
    google_benchmark.read_json,
    pytest_benchmark.read_json,
    kernel_tuner.read_json,
    read_json_rows,
)
TABLE_READERS = (read_cutlass, google_benchmark.read_text, read_sweep_table)
PROFILE_READERS = (nsys.read_stats, read_ncu, read_perf_stat)
LAST_READERS = (read_printed, read_any_table, read_aligned_table)
_NVIDIA_SMI = re.compile(r"^\| NVIDIA-SMI .*\n(?:[|+].*\n)*", re.MULTILINE)  # in a job's log


def read_runs(path: Path, hints: Hints | None = None, shared: bool = False) -> Runs:
    """With `shared`, a table's runs have parts in common, so they must not be changed in place."""
    result = _read(path, hints or Hints())
    if not shared:
        result.runs = [independent(run) for run in result.runs]
    return result


def _read(path: Path, hints: Hints) -> Runs:
    if path.is_dir() or is_study(path):
        return read_study(path if path.is_dir() else path.parent)
    if _starts_with(path, nsys.SQLITE_MARK):
        found = nsys.read_export(path)
        if not found:
            raise InputError(f"{path} holds no kernel launch.", "Trace with `--trace=cuda`.")
        return imported(Runs(runs=found), path)
    if path.suffix.lower() in (".nsys-rep", ".qdrep"):
        raise InputError(f"Only nsys can read {path}.", "Run `nsys export -t sqlite` on it.")
    name = str(path)
    data = unpacked(read_bytes(path), name)
    if data.startswith(nsys.SQLITE_MARK):
        raise InputError(f"{path} is a packed or piped database.", "Give it as a plain file.")
    if data.startswith(spreadsheet.OLD_EXCEL_MARK):
        raise InputError(f"{path} is an .xls or a locked workbook.", spreadsheet.REMEDY)
    if data.startswith(spreadsheet.ZIP_MARK):
        return imported(_read_sheets(spreadsheet.sheets_as_csv(data, name), name, hints), path)
    text = decode(data, name)
    del data
    if not re.match(r"\s*(?:\[\s*)?\{", text):
        return imported(Runs(runs=_read_text(text, name, hints)), path)
    for read_profile in () if '"schema"' in text else (nsys.read_stats, read_perf_stat):
        if runs := read_profile(text, name):
            return imported(Runs(runs=runs), path)
    document = parse_json(kernel_tuner.closed(lines_as_list(text)), name)
    for reader in JSON_READERS:
        if runs := reader(document, name, hints):
            return imported(Runs(runs=runs), path)
    if not isinstance(document, dict) or "schema" not in document:
        raise InputError(
            f"{name} has no 'schema' number, and is JSON of no other known kind.", f"Give {KINDS}."
        )
    return Runs(runs=saved_runs_in(document, name))


def _read_text(text: str, name: str, hints: Hints) -> list[Run]:
    if "NVIDIA-SMI" in text:
        text = _NVIDIA_SMI.sub(lambda box: "\n" * box[0].count("\n"), text)
    for read_table in TABLE_READERS:
        if runs := read_table(text, name, hints):
            return runs
    for read_profile in PROFILE_READERS:
        if runs := read_profile(text, name):
            return runs
    for read_table in LAST_READERS:
        if runs := read_table(text, name, hints):
            return runs
    raise InputError(
        f"{name} is not {KINDS}.",
        "A table needs a header, with columns for the kernel, N and the time: kernel,N,time_s. "
        "It has one line of titles and at least one row, with a cell for every title. If it lacks "
        "a size, give --N.",
    )


def _read_sheets(sheets: dict[str, str], name: str, hints: Hints) -> Runs:
    found: dict[str, list[Run]] = {}
    errors = []
    for title, text in sheets.items():
        try:
            found[title] = _read_text(text, f"{name}, sheet {title}", hints)
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0] if errors else InputError(f"{name} is empty.", "Give a table of results.")
    for title, runs in found.items() if len(found) > 1 else ():
        for run in runs:
            run.params = run.params | {"sheet": title}
    warnings = [f"A sheet is left out. {error.cause}" for error in errors]
    return Runs(runs=[run for runs in found.values() for run in runs], warnings=warnings)


def _starts_with(path: Path, mark: bytes) -> bool:
    try:
        if not path.is_file():  # a pipe can be read only once
            return False
        with open(path, "rb") as file:
            return file.read(len(mark)) == mark
    except OSError:
        return False


def imported(result: Runs, path: Path) -> Runs:
    name = path.name
    for run in result.runs:
        run.imported_from = name
        if run.counters:
            derive(run.counters)
    return result
