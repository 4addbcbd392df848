"""Nsight Compute's exports: the details and raw pages, as CSV or as text."""

import re
from collections.abc import Iterator

from ..core.errors import InputError
from ..core.run import Run
from .ncu_metrics import Launch, imported_run
from .numbers import Numbers
from .table import Table, find_table, key

_LAUNCH = re.compile(
    r"\s*(?P<name>\S.*?) \((?P<grid>[\d, ]+)\)x\((?P<block>[\d, ]+)\), Context \d+, Stream "
    r"\d+(?:, Device \d+, CC (?P<cc>[\d.]+))?"
    r"|\s*(?P<old>\S.*?), \d{4}-\w{3}-\d\d [\d:]+, Context \d+, Stream \d+"
)
_RULE = re.compile(r"\s*-{4,}(?: -+){1,2}\s*")


def read_ncu(text: str, name: str) -> list[Run] | None:
    """None if this is not one of ncu's."""
    launches = read_launches(text, name)
    return None if launches is None else [imported_run(launch) for launch in launches]


def read_launches(text: str, name: str) -> list[Launch] | None:
    table = find_table(text, name, lambda keys: {"id", "kernelname"} <= keys)
    if table:
        launches = (
            _details(table, name) if table.column("Metric Value") is not None else _raw(table, name)
        )
    elif re.search(r", Context \d+, Stream \d+", text):
        launches = _text(text, name)
    elif found := re.search(r"(?m)^==(?:ERROR|WARNING)== (.*)", text):
        raise InputError(f"{name} holds only ncu's log: {found[1]}", "Profile again.")
    else:
        return None
    if not any(launch.metrics for launch in launches):
        raise InputError(f"{name} has ncu's header but no metrics.", "Export it again.")
    return launches


def _rows(table: Table, name: str, needed: int) -> Iterator[list[str]]:
    """The data rows: log lines have no number in the ID column."""
    identity = table.column("ID") or 0
    for number, row in table.rows:
        if len(row) > max(1, identity) and re.fullmatch(r"\d+([.,]0+)?", row[identity]):
            if len(row) < needed:
                raise InputError(
                    f"{name}, line {number}: the row is cut short.", "Export it again."
                )
            yield row


def _launch(table: Table, row: list[str]) -> Launch:
    def cell(column: str) -> str:
        index = table.column(column)
        return row[index] if index is not None and index < len(row) else ""

    return Launch.of(
        cell("Kernel Name"), cell("Grid Size"), cell("Block Size"), cell("CC"), cell("Device")
    )


def _details(table: Table, name: str) -> list[Launch]:
    columns = [table.column(c) for c in ("ID", "Metric Name", "Metric Unit", "Metric Value")]
    if None in columns:
        raise InputError(f"{name} lacks the Metric Name or Metric Unit column.", "Export it again.")
    identity, metric, unit, value = (column or 0 for column in columns)
    rows = list(_rows(table, name, max(metric, unit, value) + 1))
    numbers = Numbers(name, (row[value] for row in rows), table.likely_decimal)
    launches: list[Launch] = []
    for previous, row in zip([None, *rows], rows, strict=False):
        if previous is None or previous[identity] != row[identity]:
            launches.append(_launch(table, row))
        launches[-1].add(row[metric], row[unit], row[value], numbers)
    return launches


def _raw(table: Table, name: str) -> list[Launch]:
    identity = table.column("ID") or 0
    unit_rows = [row for _, row in table.rows[:3] if len(row) > identity + 1 and not row[identity]]
    if not unit_rows:
        raise InputError(f"{name} has no row of units under its header.", "Export it again.")
    units = unit_rows[0] + [""] * len(table.header)
    metrics = [
        (n, column)
        for n, column in enumerate(table.header)
        if "__" in column or column.lower().startswith("memory_")
    ]
    rows = list(_rows(table, name, metrics[-1][0] + 1 if metrics else 0))
    numbers = Numbers(name, (row[n] for row in rows for n, _ in metrics), table.likely_decimal)
    launches = [_launch(table, row) for row in rows]
    for launch, row in zip(launches, rows, strict=True):
        for n, column in metrics:
            launch.add(column, units[n], row[n], numbers)
    return launches


def _text(text: str, name: str) -> list[Launch]:
    """Tables whose columns are marked out by rules of dashes."""
    found: list[tuple[Launch, list[tuple[str, str, str]]]] = []
    edges: tuple[int, int] | None = None
    for line in text.split("\n"):
        if ", Context " in line and (start := _LAUNCH.match(line)):
            launch = Launch.of(
                start["name"] or start["old"], start["grid"], start["block"], start["cc"], ""
            )
            found.append((launch, []))
            edges = None
        elif _RULE.fullmatch(line):
            spans = [rule.span() for rule in re.finditer(r"-+", line)]
            edges = (spans[0][1], spans[-1][0])
        elif not line.strip() or line.lstrip().startswith(("Section:", "==")):
            edges = edges if line.lstrip().startswith("==") else None
        elif edges and found and key(line[: edges[0]]) != "metricname":
            cells = line[: edges[0]], line[edges[0] : edges[1]], line[edges[1] :]
            found[-1][1].append((cells[0].strip(), cells[1].strip(), cells[2].strip()))
    if edges and found[-1][1:] and not _RULE.fullmatch(text.rstrip().rpartition("\n")[2]):
        raise InputError(
            f"{name} breaks off within a table, at line {text.count(chr(10)) + 1}.",
            "Export it again.",
        )
    numbers = Numbers(name, (cells[2] for _, rows in found for cells in rows), ".")
    for launch, rows in found:
        for metric, unit, value in rows:
            launch.add(metric, unit, value, numbers)
    return [launch for launch, _ in found]
