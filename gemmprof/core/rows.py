"""Runs as the rows of a table, for CSV and pandas."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from .run import Run

SOURCE_SUFFIX = ".source"
LEADING = ("kernel", "backend", "op", "M", "N", "K", "batch", "dtype", "threads", "vectorize")
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def row(run: Run) -> dict[str, Any]:
    problem, time = vars(run.problem) if run.problem else {}, run.time
    low, high = (time and time.ci95_s) or (None, None)
    known = problem | {"kernel": run.kernel, "backend": run.backend, "threads": run.threads}
    cells = {name: known.get(name) for name in LEADING} | {
        "vectorize": run.settings.get("vectorize"),
        "status": run.status,
        "verified": run.verification.passed,
        "median_s": time and time.median_s,
        "min_s": time and time.min_s,
        "ci95_low_s": low,
        "ci95_high_s": high,
        "clock": time and time.clock,
        "gflops": run.gflops,
        "peak_share": run.peak_share,
        "baseline_ratio": run.baseline and run.baseline.ratio,
        "host": run.machine.host,
        "gpu": run.machine.gpu and run.machine.gpu.name,
        "error": run.error or run.verification.detail,
    }
    taken = {name.lower() for name in (*cells, "size", "name", "reps", "time")}
    cells |= {f"param.{k}" if k.lower() in taken else k: v for k, v in run.params.items()}
    for name, counter in run.counters.items():
        whole = ", whole process" * (counter.scope == "process")
        cells[name], cells[name + SOURCE_SUFFIX] = counter.value, counter.source + whole
    return cells


def columns(runs: Sequence[Run], rows: Sequence[dict[str, Any]]) -> list[str]:
    """What was chosen comes before what was measured."""
    names = dict.fromkeys(name for cells in rows for name in cells)
    params = {name for run in runs for name in run.params}
    chosen = [name for name in names if name.removeprefix("param.") in params]
    return list(dict.fromkeys([*LEADING, *chosen, *names]))


def guarded(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def to_csv(runs: Sequence[Run]) -> str:
    rows, text = [row(run) for run in runs], io.StringIO()
    # Quoting all text keeps it whole in spreadsheets that split at semicolons.
    names, writer = columns(runs, rows), csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(guarded, names))
    writer.writerows([guarded(cells.get(name)) for name in names] for cells in rows)
    return text.getvalue()


def to_frame(runs: Sequence[Run]) -> Any:
    import pandas

    rows = [row(run) for run in runs]
    return pandas.DataFrame(rows, columns=columns(runs, rows))
