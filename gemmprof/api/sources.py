"""Commands that take kernels or stored runs get their runs here."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, unknown
from ..core.problem import FORMATS, positive
from ..core.reference import SOURCE_SUFFIXES, names_code, refer_all, split_file
from ..core.run import Run, Runs
from ..core.settings import Settings
from ..core.storage import check_output
from ..readers.any_file import imported, read_runs
from ..readers.hints import Hints, pairs_in
from ..readers.ncu_metrics import imported_runs
from ..readers.problems import dtype_named, has_no_product

SHAPE = ("M", "N", "K", "batch", "dtype", "op")
MOST_WARNINGS = 30  # of one file
PICTURES = (".png", ".svg", ".pdf")


def listed(value: Any) -> list[Any]:
    """One thing or several, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | range) else [value]


def told_apart(sources: list[Any]) -> list[Any]:
    """The sources, with each function object as a reference that has a name of its own."""
    objects = [one for one in sources if not isinstance(one, str | os.PathLike | Run | Runs)]
    references = dict(zip(map(id, objects), refer_all(objects), strict=True))
    return [references.get(id(one), one) for one in sources]


def is_saved(source: Any) -> bool:
    """It holds or names runs, and is no kernel."""
    if isinstance(source, os.PathLike):
        return Path(source).suffix not in SOURCE_SUFFIXES
    return isinstance(source, Run | Runs) or (isinstance(source, str) and names_a_file(source))


def saved_runs(
    source: Any,
    shape: Mapping[str, Any] | None = None,
    warnings: list[str] | None = None,
    among: Iterable[Any] = (),
) -> list[Run] | None:
    """The runs that `source` holds or names; None if it is a kernel.

    `warnings` is extended with the file's. If a kernel is `among` the command's sources, the sizes
    may be meant for it alone, so a file that has others is no error.
    """
    if not is_saved(source):
        return None
    wanted = {name: value for name, value in (shape or {}).items() if name in (*SHAPE, "columns")}
    found = gather([source], wanted, must_agree=all(map(is_saved, among)))
    if not found.runs:
        raise InputError(f"{source} holds no runs.", "Run its sweep first.")
    if warnings is not None:
        warnings += found.warnings
    return found.runs


def gather(
    sources: Iterable[Any], shape: Mapping[str, Any], must_agree: bool = True, shared: bool = False
) -> Runs:
    """The runs of every source. `shape` fills in the problem where a file does not say.

    It may also hold `columns`. `shared` is as in `read_runs`.
    """
    given = {name: value for name, value in shape.items() if value is not None}
    columns, N = given.pop("columns", None), given.pop("N", None)
    settings = Settings.of(given)
    known = {name: getattr(settings, name) for name in SHAPE if name in given}
    if N is not None:
        known["N"] = positive("N", N)
    if "dtype" in known:
        known["dtype"] = _known_dtype(known["dtype"])
        settings = replace(settings, dtype=known["dtype"])
    hints, result = Hints.of(columns, known), Runs(runs=[])
    for source in sources:
        found = Runs(runs=[source]) if isinstance(source, Run) else source
        found = found if isinstance(found, Runs) else _read(Path(source), hints, shared)
        for run in found.runs if known else ():
            _complete(run, known, settings)
            if must_agree:
                _check_agrees(run, known, source)
        result.runs += found.runs
        result.warnings += found.warnings + _warnings_of(found.runs)
    result.warnings = list(dict.fromkeys(result.warnings))
    return result


def _known_dtype(name: str) -> str:
    if not (dtype := dtype_named(name)):
        raise unknown("dtype", name, FORMATS)
    return dtype


def _complete(run: Run, known: dict[str, Any], settings: Settings) -> None:
    if not run.imported_from:
        return
    if "dtype" in known and run.problem and "assumed-dtype" in run.warning_kinds.values():
        run.withdraw("assumed-dtype")
        run.set_problem(replace(run.problem, dtype=known["dtype"]))
    if "N" in known and not run.problem and not has_no_product(run):
        run.set_problem(settings.problem(known["N"], settings.op or "matmul"))
        if run.time and not run.replayed:
            run.set_time(run.time)


def _check_agrees(run: Run, known: dict[str, Any], source: Any) -> None:
    for name, value in known.items():
        own = getattr(run.problem, name) if run.problem else value
        if own != value and name != "op":
            where = "A run" if isinstance(source, Run | Runs) else source
            raise InputError(
                f"{where} has {name}={own} for {run.kernel}, which contradicts --{name} {value}.",
                f"Leave out --{name}: it is for files that do not say.",
            )


def _warnings_of(runs: list[Run]) -> list[str]:
    found = list(dict.fromkeys(text for run in runs if run.imported_from for text in run.warnings))
    if len(found) <= MOST_WARNINGS:
        return found
    found.sort(key=lambda text: text.endswith("has no time."))  # those of single rows come last
    left = len(found) - MOST_WARNINGS
    return [*found[:MOST_WARNINGS], f"{left:,} more warnings are with their runs in --json."]


def columns_flag(columns: Any) -> str | None:
    """`columns` as --columns takes it."""
    return ",".join(f"{role}={title}" for role, title in pairs_in(columns)) or None


def _read(path: Path, hints: Hints, shared: bool) -> Runs:
    if path.suffix.lower() != ".ncu-rep" or not path.is_file():
        return read_runs(path, hints, shared)
    from ..measure.nvidia.ncu_report import read_report

    return imported(Runs(runs=imported_runs(read_report(path))), path)


def names_a_file(text: str) -> bool:
    if names_code(text):
        return False
    is_path = bool(Path(text).suffix) or os.sep in text
    return os.path.exists(text) or (is_path and ":" not in text)


def check_not_input(
    output: str | Path | None, sources: Iterable[Any], suffixes: Iterable[str] = ()
) -> None:
    """Refuse an output that cannot be written, or that is one of the sources' files."""
    names = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    if output:
        check_output(output, names + [split_file(name)[0] for name in names], suffixes)


def check_not_loaded(output: str | Path | None, runs: Iterable[Run]) -> None:
    """Refuse an output that a kernel turned out to read, such as its settings or its data."""
    if not output or not os.path.exists(output):
        return
    for run in runs:
        for name in run.source_files or ():
            file = Path(run.source_folder or "", name)
            if file.exists() and file.samefile(output):
                raise InputError(
                    f"{run.kernel} reads {output}, so it is not replaced.", "Give -o another name."
                )


def check_not_csv(output: str | Path | None, what: str) -> None:
    if output and Path(output).suffix.lower() == ".csv":
        raise InputError(
            f"{what} is not a table, so it cannot be written as {output}.",
            "Give -o another ending. `perf`, `sweep` and `import` write runs as CSV.",
        )


def check_params_used(given: Iterable[str], runs: Iterable[Run]) -> None:
    """Among several kernels each takes the parameters that it has, but one of them must."""
    known = {name: None for run in runs for name in run.params}
    for name in given:
        if name.lower() not in map(str.lower, known):
            raise unknown("parameter", name, known)
