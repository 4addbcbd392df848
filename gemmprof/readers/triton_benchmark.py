"""Tables with a column for each kernel, as Triton's benchmark saves and prints them."""

import re
from dataclasses import replace

from ..core.errors import InputError
from ..core.run import Run
from .columns import PREFERRED, Columns, are_ratios, columns_of, flag
from .hints import UNITS, Hints
from .numbers import ABSENT, Numbers
from .problems import dtype_within
from .row_runs import runs_of
from .statuses import status_in, subject_of
from .table import Table, key
from .titles import ROLE_OF, SIZES, Unit, is_no_setting, words

_SETTING = re.compile(r"B\d$|(?:BLOCK|GROUP|SPLIT)_|(?i:(?:block|tile)_?size|num_)")
_BEFORE_A_REFERENCE = re.compile(r" (?:match(?:es)?|equals?|vs|against) (?=\S)")
_FIRST_ROW = re.compile(r"^ *[0-9]{1,9} +\d", re.MULTILINE)


def is_wide(table: Table, columns: Columns) -> bool:
    is_open = "kernel" not in columns.roles and not columns.has_measure
    return is_open and bool(_series(table, columns))


def _series(table: Table, columns: Columns) -> dict[int, tuple[str, Unit | None]]:
    """The columns that are kernels, each with its name and unit."""
    for kind in ("time", "speed", "bandwidth"):
        if found := _by_label(columns, kind):
            return {n: (columns.figures[n].label, columns.figures[n].unit) for n in found.values()}
    if not columns.has_size:
        return {}
    sizes = [columns.roles[role] for role in (*SIZES, "shape") if role in columns.roles]
    others = sorted([*columns.params.values(), *columns.observed.values()])
    others = [n for n in others if n not in columns.mapped and not are_ratios(table.sample(n))]
    if not all(_holds_figures(table, n) for n in others):
        return {}
    fractional = [n for n in others if not all(map(str.isdigit, table.sample(n)))]
    return {
        n: (columns.titles[n], None)
        for n in fractional or others  # beside times or speeds, whole numbers are a setting
        if n > max(sizes) and n not in columns.figures and not _SETTING.match(columns.titles[n])
        if not is_no_setting(columns.titles[n])
    }


def _by_label(columns: Columns, kind: str) -> dict[str, int]:
    """Each kernel's column of that kind; of its mean and its median, the median."""
    found: dict[str, int] = {}
    figures = columns.labelled
    for index in sorted(figures, key=lambda n: PREFERRED.index(figures[n].statistic)):
        if figures[index].kind == kind:
            found.setdefault(key(figures[index].label) or figures[index].label, index)
    return found


def _holds_figures(table: Table, index: int) -> bool:
    return all(
        cell.lower() in (*ABSENT, "inf")
        or _is_rule(cell)
        or status_in(cell)
        or Numbers("", default=".").lenient(cell) is not None
        for cell in table.sample(index)
    )


def _is_rule(cell: str) -> bool:
    return not cell.strip("-:")


def runs_of_wide(table: Table, columns: Columns, name: str, hints: Hints) -> list[Run]:
    """Kernel by kernel, each read as a table of its own."""
    series, runs = _series(table, columns), []
    speeds = _by_label(columns, "speed")
    numbers = Numbers(name, table.cells(), table.likely_decimal)
    rest = replace(
        columns,
        params={title: n for title, n in columns.params.items() if n not in series},
        observed={},
    )
    unread = [
        title for title, n in columns.observed.items() if n not in (*series, *speeds.values())
    ]
    if unread:
        rest.notes = [*rest.notes, f"{name}: these columns are not read: {', '.join(unread)}."]
    kernels = [kernel for kernel, _ in series.values()]
    if settings := [title for title, n in rest.params.items() if n not in columns.mapped]:
        rest.notes = [*rest.notes, f"{name}: these are taken for settings: {', '.join(settings)}."]
    owners = {n: _kernels_named_in(columns.titles[n], kernels) for n in columns.verdicts}
    for index, (kernel, own_unit) in series.items():
        unit = own_unit or next(iter(hints.units.values()), None)
        if not unit:
            names = ", ".join(label for label, _ in list(series.values())[:10])
            raise InputError(
                f"{name} has no column for the time. Its columns {names} may each be a kernel's "
                "results, but it names no unit for them.",
                f"Give it, as in {flag('unit', 'TFLOPS')}; the units are {UNITS}. "
                f"If only one column is the time, write {flag('time', 'COLUMN:ms')}.",
            )
        if unit.kind == "bandwidth":
            raise InputError(
                f"{name} gives {unit.name}, and does not say how many bytes a call moves.",
                "Have the benchmark return times or FLOP/s.",
            )
        one = replace(rest, kernel=kernel, roles=rest.roles | {unit.kind: index})
        one.units = {unit.kind: unit}
        one.verdicts = {n: kind for n, kind in rest.verdicts.items() if kernel in owners[n]}
        speed = speeds.get(key(kernel)) if unit.kind == "time" else None
        if speed is not None and (speed_unit := columns.figures[speed].unit):
            one.roles["speed"], one.units["speed"] = speed, speed_unit
        runs += runs_of(replace(table), one, name, hints, numbers)
    return runs


def _kernels_named_in(title: str, kernels: list[str]) -> list[str]:
    """Whose verdict a column holds: `tiled ok` is `tiled`'s, or failing that `gpu_tiled`'s.

    In `tiled vs naive` and `matches naive`, the last is only the reference.
    """
    subject, *references = _BEFORE_A_REFERENCE.split(f" {' '.join(words(title))} ", maxsplit=1)
    said = f"{subject} "
    named = [kernel for kernel in kernels if f" {' '.join(words(kernel))} " in said]
    longest = max(named, key=len, default=None)
    if longest and all(kernel in longest for kernel in named):
        return [longest]
    if own := subject_of(subject):
        return [kernel for kernel in kernels if own <= set(words(kernel))] or kernels
    return [kernel for kernel in kernels if words(kernel) != words(" ".join(references))]


def read_printed(text: str, name: str, hints: Hints) -> list[Run] | None:
    """What `print_data=True` shows: for each benchmark, its name and then pandas' table."""
    if not _FIRST_ROW.search(text):
        return None
    lines = text.split("\n")
    found = [one for number in range(len(lines) - 1) if (one := _table_at(lines, number, name))]
    runs: list[Run] = []
    for title, table in found:
        dtype = dtype_within(title)
        if dtype:
            _add_column(table, "dtype", dtype)
        own = hints
        if len(found) > 1:
            _add_column(table, "param.plot", title or f"line {table.rows[0][0]}")
            own = replace(hints, columns=[*hints.columns, ("param", "plot")])
        columns = columns_of(table, name, own)
        if columns.has_measure:
            columns.kernel = title or "kernel"
            runs += runs_of(table, columns, name, own)
        elif is_wide(table, columns):
            runs += runs_of_wide(table, columns, name, own)
        else:
            raise columns.lacks(name, "the time", f"Name it, as in {flag('time', 'COLUMN:ms')}.")
    return runs or None


def _add_column(table: Table, title: str, cell: str) -> None:
    if table.column(title) is None:
        table.header.append(title)
        for _, row in table.rows:
            row.append(cell)


def _table_at(lines: list[str], at: int, name: str) -> tuple[str, Table] | None:
    """The table whose header is that line. Titles have spaces, but end where their figures do."""
    header, first = lines[at], lines[at + 1]
    if not (
        header[:1] == " "
        and _FIRST_ROW.match(first)
        and len(header.rstrip()) == len(first.rstrip())
    ):
        return None
    ends = [cell.end() for cell in re.finditer(r"\S+", first)]
    if header[: ends[0]].strip():  # pandas' numbers of the rows have no title
        return None
    starts = [0, *ends[1:-1]]
    titles = [header[start:end].strip() for start, end in zip(starts, ends[1:], strict=True)]
    if not any(ROLE_OF.get(key(title)) in SIZES for title in titles):
        return None
    table = Table(titles, [], ",")
    for number in range(at + 1, len(lines)):
        cells = lines[number].split()
        if cells[:1] in ([".."], ["..."]) or "..." in titles:
            raise InputError(
                f"{name}, line {number + 1}: the printed table is abridged.",
                "Give the CSV file that the benchmark writes with save_path.",
            )
        follows = table.rows and cells[:1] == [str(int(lines[number - 1].split()[0]) + 1)]
        if not follows and (len(cells) != len(titles) + 1 or not _FIRST_ROW.match(lines[number])):
            break
        table.rows.append((number + 1, cells[1:]))
    before = lines[at - 1].strip() if at else ""
    return before.removesuffix(":") if before.endswith(":") else "", table
