"""What the terminal renderers share. Users' text is never read as markup."""

import re
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...core.storage import as_text

PIPED_WIDTH = 120
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(stderr: bool = False, **options: Any) -> Console:
    if not (sys.stderr if stderr else sys.stdout).isatty():
        options.setdefault("width", PIPED_WIDTH)
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, **options)


def clean(value: object) -> str:
    """Text that cannot move the cursor, or break XML."""
    return _CONTROL.sub("\ufffd", as_text(str(value)))


def text(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(clean(value), style)


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    """A header that starts with > makes a column of figures, aligned right."""
    headers = list(headers)
    shown = any(header.lstrip(">") for header in headers)
    result = Table(box=None, pad_edge=False, header_style="bold", show_header=shown)
    for header in headers:
        figures = header.startswith(">")
        result.add_column(
            text(header.lstrip(">")), justify="right" if figures else "left", overflow="fold"
        )
    for row in rows:
        result.add_row(*(text("" if cell is None else cell) for cell in row))
    return result


def facts(rows: Iterable[tuple[str, object]]) -> Table:
    """Labelled lines; those with no value are left out."""
    return table(("", ""), ((text(label, "bold"), value) for label, value in rows if value))


def warn(warnings: Iterable[str]) -> None:
    errors = console(stderr=True)
    for warning in dict.fromkeys(warnings):
        errors.print(text("warning: ", "yellow") + text(warning), soft_wrap=True)
