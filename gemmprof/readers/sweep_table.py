"""Tables with one run a row: those that benchmark scripts write, and gemmprof's own CSV."""

import re
from pathlib import Path

from ..core.errors import InputError
from ..core.run import Run
from .aligned import find_aligned
from .asides import add_sections, asides_of
from .columns import Columns, columns_of, flag
from .hints import UNITS, Hints
from .layouts import SIZE_TITLE, rearrange
from .numbers import Numbers
from .row_runs import runs_of
from .statuses import TRUTHS
from .table import Table, find_titled, key
from .titles import SIZES, figure_of, role_of, split_figure, unit_named
from .triton_benchmark import is_wide, runs_of_wide

MOST_COLUMNS = 2000  # in which a header is looked for
ENOUGH_TO_TELL = 1 << 19  # characters, whether a text is a table
_LETTER = re.compile("[A-Za-z]")


def read_sweep_table(text: str, name: str, hints: Hints | None = None) -> list[Run] | None:
    """None if no line names a kernel, a size and a time."""
    hints = hints or Hints()
    table = find_titled(text, name, lambda titles: len(parts_named(titles, hints)) == 3)
    return runs_of_table(table, name, hints) if table else None


def read_any_table(text: str, name: str, hints: Hints) -> list[Run] | None:
    """For what no other reader takes: read a table that lacks something, or say what it lacks."""
    for least in (2, 1, 0):

        def is_header(titles: list[str], least: int = least) -> bool:
            parts = parts_named(titles, hints)
            if "kernel" in parts and not any(role_of(title) for title in titles[2:]):
                titles = [title for title in titles if not SIZE_TITLE.fullmatch(title.strip())]
            are_titles = all(len(one.strip()) < 80 for one in titles) and not _numbers_in(titles)
            return are_titles and len(parts) >= least

        start = find_titled(text[:ENOUGH_TO_TELL], name, is_header)
        rows = [row for _, row in start.rows[:20]] if start else []
        has_figures = start and any(len(r) >= len(start.header) and _numbers_in(r) for r in rows)
        if has_figures and (table := find_titled(text, name, is_header)):
            return runs_of_table(table, name, hints)
    return None


def read_aligned_table(text: str, name: str, hints: Hints) -> list[Run] | None:
    """Columns that a program has lined up with spaces."""
    given = {"size"} if "N" in hints.shape else set()
    table = find_aligned(text, name, lambda titles: parts_named(titles, hints) | given > {"time"})
    return runs_of_table(table, name, hints) if table else None


def _numbers_in(cells: list[str]) -> bool:
    return any(Numbers("").lenient(split_figure(cell.strip())[0]) is not None for cell in cells)


def parts_named(titles: list[str], hints: Hints) -> set[str]:
    """Which of kernel, size and time a line has titles for."""
    mapped = {key(title): role for role, title in hints.columns}
    found = set()
    for title in map(str.strip, filter(_LETTER.search, titles[:MOST_COLUMNS])):
        role = mapped.get(key(title)) or role_of(title)
        if role in (*SIZES, "shape"):
            found.add("size")
        elif role == "kernel":
            found.add("kernel")
        elif role in ("time", "speed") or (len(title) < 80 and figure_of(title)):
            found.add("time")
    return found


def runs_of_table(table: Table, name: str, hints: Hints) -> list[Run]:
    asides = asides_of(table, name)
    rearrange(table, name, hints)
    columns = columns_of(table, name, hints)
    add_sections(table, columns, asides)
    _take_values(table, columns)
    if is_wide(table, columns):
        _check_size(columns, name, hints)
        if len({figure.label for figure in columns.labelled.values()}) == 1:
            _check_no_column_of_names(table, columns, name)  # the label may be a word for "time"
        return runs_of_wide(table, columns, name, hints)
    _check_measure(columns, name)
    _check_size(columns, name, hints)
    if "kernel" not in columns.roles:
        _name_after_the_file(table, columns, name)
    _tell_backends_apart(table, columns)
    return runs_of(table, columns, name, hints)


def _take_values(table: Table, columns: Columns) -> None:
    """A column `value` holds what the column `unit` says."""
    if "unit" in columns.roles and not columns.has_measure:
        index = table.column("value")
        kinds = {
            unit and unit.kind for unit in map(unit_named, table.sample(columns.roles["unit"]))
        }
        if index is not None and kinds in ({"time"}, {"speed"}):
            columns.assign(str(kinds.pop()), index)


def _check_measure(columns: Columns, name: str) -> None:
    if "time" in columns.roles:
        return
    if "speed" not in columns.roles:
        likely = [columns.titles[n] for n, one in columns.labelled.items() if one.kind == "time"]
        if len(likely) > 1:
            raise InputError(
                f"{name} has several columns of times, and none is plainly the kernel's: "
                f"{', '.join(likely[:10])}.",
                f"Name the one to read, as in {flag('time', likely[0])}.",
            )
        raise columns.lacks(
            name,
            "the time",
            f"Name it, as in {flag('time', likely[0] if likely else 'COLUMN:ms')}, "
            f"or name a speed, as in {flag('speed', 'COLUMN:GFLOPS')}.",
        )
    if "speed" not in columns.units and "unit" not in columns.roles:
        title = columns.titles[columns.roles["speed"]]
        raise InputError(
            f"{name} has no column for the time, and its column {title} names no unit.",
            f"Give it, as in {flag('speed', title + ':GFLOPS')}. The units are {UNITS}.",
        )


def _check_size(columns: Columns, name: str, hints: Hints) -> None:
    if not columns.has_size and "N" not in hints.shape:
        raise columns.lacks(
            name,
            "the size, N",
            f"Name it, as in {flag('N', 'COLUMN')}, or give --N if all rows have one size.",
        )


def _check_no_column_of_names(table: Table, columns: Columns, name: str) -> None:
    """A column of words could be the kernel's."""
    samples = {t: table.sample(n) for t, n in columns.params.items() if n not in columns.mapped}
    titles = [
        title
        for title, cells in samples.items()
        if not _numbers_in(list(cells)) and not all(cell.lower() in TRUTHS for cell in cells)
    ]
    if titles:
        raise columns.lacks(
            name,
            "the kernel",
            f"Name it, as in {' or '.join(flag('kernel', title) for title in titles[:3])}; or, if "
            f"all rows are one kernel's, give {flag('param', ',param='.join(titles))}.",
        )


def _name_after_the_file(table: Table, columns: Columns, name: str) -> None:
    _check_no_column_of_names(table, columns, name)
    columns.kernel = Path(name).name.partition(".")[0] or "kernel"
    columns.notes.append(f"{name} has no column for the kernel, so all its rows are one kernel's.")


def _tell_backends_apart(table: Table, columns: Columns) -> None:
    """In another's table, one name on two backends is two kernels."""
    kernel, backend = columns.roles.get("kernel"), columns.roles.get("backend")
    if kernel is None or backend is None or columns.is_gemmprofs:
        return
    pairs = {
        (row[kernel], row[backend]) for _, row in table.rows if len(row) > max(kernel, backend)
    }
    if len(pairs) > len(dict(pairs)):
        columns.params["backend"] = backend
