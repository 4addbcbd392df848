"""Find the table in a CSV file: its separator, its header, and its rows among other lines."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..core.errors import InputError

SEPARATORS = (",", ";", "\t", "|")
HEADER_WITHIN = 5000  # lines: a log may come first


def key(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[^a-z0-9%]", "", name.lower().replace("µ", "u").replace("μ", "u"))


@dataclass
class Table:
    header: list[str]
    rows: list[tuple[int, list[str]]]  # with their line numbers
    separator: str

    def column(self, *names: str) -> int | None:
        keys = [key(name) for name in self.header]
        return next((keys.index(key(name)) for name in names if key(name) in keys), None)

    def cells(self) -> Iterator[str]:
        return (cell for _, row in self.rows for cell in row)

    @property
    def likely_decimal(self) -> str | None:
        """Where commas separate cells, the decimal mark is a point; elsewhere it may be either."""
        return "." if self.separator == "," else None


def find_table(text: str, name: str, is_header: Callable[[set[str]], bool]) -> Table | None:
    """The first table whose column keys `is_header` accepts."""
    offset = 0
    for number in range(1, HEADER_WITHIN):
        end = text.find("\n", offset)
        line = text[offset : end if end >= 0 else len(text)]
        for separator in SEPARATORS if len(line) < 1 << 20 else ():
            if separator in line and is_header({key(cell) for cell in line.split(separator)}):
                return _read(text[offset:], name, separator, number)
        if end < 0:
            break
        offset = end + 1
    return None


def _read(text: str, name: str, separator: str, first_line: int) -> Table:
    csv.field_size_limit(1 << 24)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    rows = []
    try:
        header = [cell.strip() for cell in next(reader)]
        keys = [key(cell) for cell in header[:3]]
        for row in reader:
            cells = [cell.strip() for cell in row]
            repeated = cells[:1] and key(cells[0]) == keys[0] and [*map(key, cells[:3])] == keys
            if any(cells) and not repeated:
                rows.append((first_line + reader.line_num - 1, cells))
    except csv.Error as error:
        raise InputError(
            f"{name}, line {first_line + reader.line_num - 1}: {error}.", "Check its quotes."
        ) from error
    return Table(header, rows, separator)
