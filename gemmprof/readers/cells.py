"""Read the cells of one row of a table, by their roles."""

import contextlib
import json
import re
from typing import Any

from ..core.errors import InputError
from ..core.events import SOFTWARE_EVENTS
from ..core.kernel import Params, Value
from ..core.rows import unguarded
from ..core.run import SOURCES, Counter
from .columns import TILES, Columns
from .hints import UNITS
from .numbers import ABSENT, Numbers
from .statuses import TRUTHS, status_in
from .titles import Unit, split_figure, unit_named

LARGEST = 1e30  # beyond it, and below its inverse, a speed or a time would overflow
_MINUS_ONE = re.compile(r"-1(?:[.,]0+)?").fullmatch  # like 0, what scripts write for no result
# How gemmprof's own tables end a counter's source.
_COUNTER_NOTES = re.compile(
    r"(?:, (\w{1,20}) only)?(?:, scaled from (\d\.?\d{0,20}(?:e-\d\d)?))?(?:, in (.{1,40}))?$"
)


class Cells:
    """It stands on one row at a time."""

    def __init__(self, columns: Columns, numbers: Numbers, row_word: str) -> None:
        self.columns, self.numbers, self.row_word = columns, numbers, row_word
        self.line = 0
        self.row: list[str] = []

    @property
    def place(self) -> str:
        return f"{self.row_word} {self.line}"

    def wrong(self, cause: str, remedy: str = "Correct the row.") -> InputError:
        return InputError(f"{self.numbers.name}, {self.place}: {cause}.", remedy)

    def text(self, role: str) -> str:
        index = self.columns.roles.get(role)
        return "" if index is None else unguarded(self.row[index])

    def number(self, role: str, whole: bool = False, text: str | None = None) -> Any:
        text = self.text(role) if text is None else text
        value = self.numbers.optional(text, f"{self.place}, {role}", whole) if text else None
        if value and (not 1 / LARGEST < value < LARGEST or (whole and value != int(value))):
            raise self.wrong(f"{role} is {value:g}")
        return value

    def truth(self, role: str) -> bool | None:
        text = self.text(role).lower()
        return (
            None if text in ABSENT else TRUTHS[text] if text in TRUTHS else bool(self.number(role))
        )

    def figure(self, kind: str) -> tuple[float | None, Unit | None]:
        """The time or speed as it is written, and its unit, if the file gives one."""
        text, unit = self.text(kind), self.columns.units.get(kind)
        said = self._unit_in_its_column(kind) if "unit" in self.columns.roles else None
        if kind == "time" and text.startswith(">"):  # it was stopped then
            return None, None
        if text and (not text[-1].isdigit() or "±" in text or "+" in text):
            if status_in(text) or text.lower() in ("inf", "-inf"):
                return None, None
            text, own = split_figure(text)
            if own:
                said, unit = own, None
        if said and unit and said != unit:
            title = self.columns.titles[self.columns.roles[kind]]
            raise self.wrong(
                f"the unit is {said.name}, but the column {title} is in {unit.name}",
                "Correct one of them, or leave a column out with --columns ignore=COLUMN.",
            )
        if said and said.kind != kind:
            raise self.wrong(f"{said.name} is not a unit of {kind}")
        return 0 if _MINUS_ONE(text) else self.number(kind, text=text), said or unit

    def _unit_in_its_column(self, kind: str) -> Unit | None:
        text = self.text("unit")
        unit = unit_named(text) if kind in self.columns.roles else None
        if unit and unit.kind == kind:
            return unit
        is_needed = kind == "time" and self.text(kind) and kind not in self.columns.units
        if is_needed and not unit and text.lower() not in ABSENT:
            raise self.wrong(f"'{text[:40]}' is not a unit of time", f"The units are {UNITS}.")
        return None

    def values(self, places: dict[str, int]) -> Params:
        """Without those that this row does not have."""
        found = ((name, self._value(name, index)) for name, index in places.items())
        return {name: value for name, value in found if value != ""}

    def _value(self, name: str, index: int) -> Value:
        text = unguarded(self.row[index])
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        if text.lower() in ABSENT:
            return ""
        if name in TILES:
            return self.numbers.optional(text, self.place, True) or ""
        value = self.numbers.lenient(text)
        return (
            text if value is None else "" if name.startswith("block_size") and not value else value
        )

    def settings(self) -> dict[str, Any]:
        """A list is written as JSON."""
        found: dict[str, Any] = dict(self.values(self.columns.settings))
        for name, value in found.items():
            if isinstance(value, str) and value.startswith(("[", "{")):
                with contextlib.suppress(ValueError, RecursionError):
                    found[name] = json.loads(value)
        return found

    def counters(self) -> dict[str, Counter]:
        return {name: self._counter(name, *at) for name, at in self.columns.counters.items()}

    def _counter(self, name: str, index: int, source_index: int | None) -> Counter:
        whole = source_index is None and not name.endswith("-clock")
        value = self.numbers.optional(self.row[index], f"{self.place}, {name}", whole)
        cell, _, reason = ("" if source_index is None else self.row[source_index]).partition("; ")
        said = "process" if source_index is None else cell.lower()
        scope: Any = "process" if "process" in said else "call"
        if value is None:
            return Counter(None, "unavailable", "the table has no value", scope)
        usual = "software" if name in SOFTWARE_EVENTS else "hardware"
        source: Any = next((one for one in SOURCES if one in said), usual)
        milliseconds = source_index is None and name.endswith("-clock")  # as perf prints it
        notes = _COUNTER_NOTES.search(cell)
        levels, running, unit = notes.groups() if notes else (None, None, None)
        return Counter(
            value / 1e3 if milliseconds else value,
            source,
            reason or None,
            scope=scope,
            running=float(running) if running else None,
            unit=unit,
            levels=levels,
        )
