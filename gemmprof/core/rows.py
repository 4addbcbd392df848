"""Tables of runs as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

SOURCE_SUFFIX = ".source"
LEADING = ("kernel", "backend", "op", "M", "N", "K", "batch", "dtype", "threads", "vectorize")
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def guarded(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def to_csv(names: Sequence[str], rows: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    # Quoting all text keeps it whole in spreadsheets that split at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(guarded, names))
    writer.writerows([guarded(cells.get(name)) for name in names] for cells in rows)
    return text.getvalue()
