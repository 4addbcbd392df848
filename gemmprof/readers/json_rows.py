"""Tables in JSON: a list of rows, a row on each line, or what pandas writes."""

import re
from typing import Any

from ..core.errors import InputError
from ..core.run import Run
from .hints import Hints
from .records import Record, table_of
from .statuses import KEPT_KINDS, kind_of_column, outcome_of
from .sweep_table import parts_named, runs_of_table
from .titles import SIZES, figure_of, role_of

_SHARED_ROLES = {*SIZES, "shape", "batch", "dtype", "op", "unit", "threads", "gpu"}


def lines_as_list(text: str) -> str:
    """JSON Lines as one document. gemmprof's own belong to a study, and are read through that."""
    if '"schema"' in text or not re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
        return text
    return "[" + re.sub(r"\}(?=[ \t]*\n\s*\{)", "},", text) + "]"


def read_json_rows(data: Any, name: str, hints: Hints) -> list[Run] | None:
    """A list of objects, one a row, alone or within an object; or a table as pandas writes it."""
    if isinstance(data, dict) and "schema" not in data:
        rows = _rows_within(data, name, hints) or _rows_of_columns(data, hints)
    else:
        rows = [*map(_flattened, data)] if _are_rows(data) else []
    if not rows:
        return None
    records = [Record(number, row) for number, one in enumerate(rows, 1) for row in _samples(one)]
    return runs_of_table(table_of(records, name, "row"), name, hints)


def _samples(row: dict[str, Any]) -> list[dict[str, Any]]:
    """A row whose only time is a list gives a row for each of its values."""
    if not (lists := [title for title, value in row.items() if isinstance(value, list) and value]):
        return [row]
    times = [title for title in row if (figure := figure_of(title)) and figure.kind == "time"]
    if len(times) != 1 or times[0] not in lists:
        return [{title: value for title, value in row.items() if title not in {*times} & {*lists}}]
    return [row | {times[0]: value} for value in row[times[0]]]


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    """An object in a row gives columns such as `accuracy.passed`. Sizes keep their own titles."""
    cells = {title: value for title, value in row.items() if not isinstance(value, dict)}
    for outer, part in row.items():
        for title, value in part.items() if isinstance(part, dict) else ():
            role = role_of(title)
            is_free = role in _SHARED_ROLES - {"unit"} and role not in map(role_of, cells)
            cells[title if is_free else f"{outer}.{title}"] = value
    return cells


def _failures_in(cells: dict[str, Any]) -> dict[str, Any] | None:
    """Those that say that something failed; None if none is a verdict."""
    outcomes = {
        title: outcome_of(str(value), kind)
        for title, value in cells.items()
        if isinstance(value, str | int) and (kind := kind_of_column(title, {str(value)}))
        if kind not in KEPT_KINDS
    }
    failed = {title: cells[title] for title, one in outcomes.items() if one and one.status != "ok"}
    return failed if outcomes else None


def _are_rows(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(row, dict) for row in data)


def _rows_of_columns(document: dict[str, Any], hints: Hints) -> list[dict[str, Any]]:
    """Each column is a list or an object, or else `columns` names those of `data`."""
    titles, rows = document.get("columns"), document.get("data")
    if not (isinstance(titles, list) and isinstance(rows, list)):
        titles, columns = list(document), list(document.values())
        if all(isinstance(one, dict) and one.keys() == columns[0].keys() for one in columns):
            columns = [[one[label] for label in columns[0]] for one in columns]
        if not all(isinstance(one, list) and len(one) == len(columns[0]) for one in columns):
            return []
        rows = [*map(list, zip(*columns, strict=True))]
    titles = [*map(str, titles)]
    is_whole = all(isinstance(row, list) and len(row) == len(titles) for row in rows)
    if not (is_whole and parts_named(titles, hints)):
        return []
    return [_flattened(dict(zip(titles, row, strict=True))) for row in rows]


def _rows_within(document: dict[str, Any], name: str, hints: Hints) -> list[dict[str, Any]]:
    """Each row also gets what the document says of the problem, at its top or one level down."""
    lists = [
        title
        for title, rows in document.items()
        if _are_rows(rows) and "schema" not in rows[0] and parts_named([*rows[0]], hints)
    ]
    if len(lists) > 1:
        raise InputError(
            f"{name} has several lists of results: {', '.join(lists[:10])}.",
            "Put each in a file of its own, or join them and give each row its kernel.",
        )
    if not lists:
        return []
    rows = [*map(_flattened, document[lists[0]])]
    own = {role_of(title) for row in rows for title in row}
    parts = [*(part for part in document.values() if isinstance(part, dict)), document]
    shared = {
        title: value
        for part in parts
        for title, value in part.items()
        if isinstance(value, str | int) and role_of(title) in _SHARED_ROLES - own
    }
    failed = _failures_in(_flattened(document))
    if failed and all(_failures_in(row) is None for row in rows):
        shared |= failed  # it may be of any row
    return [shared | row for row in rows]
