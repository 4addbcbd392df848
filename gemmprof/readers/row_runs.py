"""Turn the rows of a table, whose columns are known, into runs."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Any, TypeVar

from ..core import units
from ..core.errors import InputError
from ..core.run import IN_DOUBT, Run, Timing
from . import row_facts, speeds, summaries
from .cells import Cells
from .columns import Columns, flag
from .hints import UNITS, Hints
from .numbers import Numbers
from .problems import without_product
from .row_run import RowRun
from .statuses import status_in
from .table import Table, key
from .titles import ERROR_TITLE, MINUTES, SECONDS, SIZES, figure_of, role_of

T = TypeVar("T")
ROWS_TO_SETTLE_A_UNIT = 200
FROM_SPEEDS = "Times are worked out from the file's speeds and each problem's operations."
FEW_DIGITS = "Some times have few digits."
_ONE_DIGIT = re.compile(r"0[.,]0+[1-9]").fullmatch
# Not 0, and not of one digit.
_PLAIN_TIME = re.compile(r"(?=[0.]*[1-9])(?!0\.0+\d$)[0-9]{1,12}(?:\.[0-9]{1,20})?").fullmatch
_RULE = re.compile(r"[-:=+ ]*")


def runs_of(
    table: Table, columns: Columns, name: str, hints: Hints, numbers: Numbers | None = None
) -> list[Run]:
    """A run for each row. The table is emptied on the way, so that both are never held whole."""
    if table.further_headers:
        raise _another_table(name, table.further_headers[0])
    numbers = numbers or Numbers(name, table.cells(), table.likely_decimal)
    reader = _Reader(table, columns, numbers, hints)
    try:
        return reader.runs(table)
    except InputError as error:
        row = reader.cells.row[:100]
        titles = sum(bool(role_of(cell) or figure_of(cell)) for cell in row if cell[:1].isalpha())
        if titles > 2 and not row[0][:1].isdigit():
            raise _another_table(name, reader.cells.line) from error
        raise


def _another_table(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: another table begins.", "Put each table in a file of its own."
    )


def _check_errors(run: RowRun, tolerance: str) -> None:
    """One may be absolute and the other relative, so a larger error is only a doubt."""
    allowed = run.params.get(tolerance)
    for title in filter(ERROR_TITLE.fullmatch, run.observed):
        error = run.observed[title]
        if isinstance(allowed, int | float) and not isinstance(error, str) and error > allowed:
            said = f"{title}={error:g} beside {tolerance}={allowed:g}"
            run.warn("assumed", f"{IN_DOUBT} {said} is a failure. It is read as none.")


class _Reader:
    def __init__(self, table: Table, columns: Columns, numbers: Numbers, hints: Hints) -> None:
        self.columns, self.name, self.hints, roles = columns, numbers.name, hints, columns.roles
        self.cells = cells = Cells(columns, numbers, table.row_word)
        self.unit, self.unit_note = SECONDS, ""  # for a time that has no unit
        self.notes = list(columns.notes)
        self.expects_sizes = table.has_asides and not columns.is_gemmprofs
        self.disagreeing: list[RowRun] = []
        self.first_disagreement = ""
        self.untimed: dict[str, list[tuple[str, RowRun]]] = {}  # by kernel, each with its place
        self.facts_at = [roles[role] for role in row_facts.ROLES if role in roles]
        self.facts_at += columns.verdicts
        self.facts = self._remembered(self.facts_at, self._read_facts)
        self.params = self._remembered(
            columns.params.values(), lambda: cells.values(columns.params)
        )
        self.settings = self._remembered(columns.settings.values(), cells.settings)
        self.tolerance = next((t for t in columns.params if key(t) in ("tol", "tolerance")), None)
        self.has_details = bool(roles.keys() & {"min_s", "ci95_low_s", "clock", "statistic"})
        figure = columns.figures.get(roles.get("time", -1))
        self.statistic = figure.statistic if figure else None
        self.unclear_unit = figure.unclear if figure else ""
        if self.unclear_unit.lower() == "min" and columns.units.get("time") == MINUTES:
            self.statistic = None
        self.is_sum = self.statistic == "total" and "reps" in roles  # over the row's calls
        is_named = self.statistic in ("median", "mean")
        self.usual_statistic: Any = (
            "mean" if self.is_sum else self.statistic if is_named else "single"
        )
        # Most tables have one unit and nothing to check, so their rows can skip `_add_time`.
        is_plain = (
            "time" in roles and numbers.decimal == "." and not roles.keys() & {"speed", "unit"}
        )
        has_scale = is_plain and "time" in columns.units and not self.is_sum
        self.plain_scale = columns.units["time"].scale if has_scale else 0

    def runs(self, table: Table) -> list[Run]:
        rows, table.rows = self.measured_rows(table), []
        if not rows:
            raise InputError(
                f"{self.name} has a header but no rows.", "Check the script that wrote it."
            )
        self.settle_unit(rows[:: len(rows) // ROWS_TO_SETTLE_A_UNIT + 1])
        rows.reverse()
        runs: list[Run] = []
        while rows:
            runs.append(self.run(*rows.pop()))
        self.report_disagreements(len(runs))
        self.report_untimed()
        return runs

    def _read_facts(self) -> tuple[tuple[str, Any], ...]:
        facts = row_facts.facts_of(self.cells, self.hints.shape, self.notes)
        if self.expects_sizes and "problem" not in facts:
            note = f"{self.name} has rows with no size, so they have no speed. Fill in each row."
            facts = row_facts.facts_of(self.cells, self.hints.shape, [*self.notes, note])
        return tuple(facts.items())

    def _remembered(self, places: Iterable[int], read: Callable[[], T]) -> Callable[[], T]:
        """`read` runs once for all the rows that have the same cells in those places."""
        cells, places = self.cells, list(places)
        pick = itemgetter(*places) if places else lambda row: ()
        cached = lru_cache(1 << 14)(lambda picked: read())
        return lambda: cached(pick(cells.row))

    def measured_rows(self, table: Table) -> list[tuple[int, list[str]]]:
        roles, width = self.columns.roles, len(table.header)
        measure = roles.get("time", roles.get("speed", 0))
        needed = max(measure, *(roles.get(role, 0) for role in ("kernel", "N")))
        figures = [measure, *(roles[role] for role in (*SIZES, "shape") if role in roles)]
        has_comments = table.separator != "|"
        has_commas = table.separator == "," and table.row_word == "line"
        is_aside = lru_cache(1 << 10)(
            lambda first: (
                (has_comments and first.startswith("#"))
                or key(first) in summaries.IN_THE_FIRST_COLUMN
            )
        )
        summed_up = (
            () if self.columns.is_gemmprofs else summaries.summary_lines(table, self.columns)
        )
        kept, left_out = [], []
        for entry in table.rows:
            line, row = entry
            if line in summed_up:
                left_out.append(line)
            elif table.has_asides and (is_aside(row[0]) or len(row) - row.count("") == 1):
                if len(row) > 1 and any(row[n][:1].isdigit() for n in figures if n < len(row)):
                    left_out.append(line)
            elif table.separator == "|" and _RULE.fullmatch("".join(row)):
                continue
            elif len(row) == width:
                kept.append(entry)
            elif len(row) > width and status_in(row[width - 1]):  # a message, with no quotes
                kept.append((line, [*row[: width - 1], ", ".join(filter(None, row[width - 1 :]))]))
            elif any(row[width:]) or (len(row) <= needed and not any(map(status_in, row[1:]))):
                self.cells.line, self.cells.row = line, row
                raise self.cells.wrong(
                    f"the row has {len(row)} cells, and the header {width}",
                    "Give the table one row of titles, and each row a cell for every title."
                    + (" A number with a comma in it needs quotes." if has_commas else ""),
                )
            else:
                kept.append((line, (row + [""] * width)[:width]))
        if left_out:
            self.notes.append(
                f"{self.name}: {units.plural(len(left_out), 'row')} left out as a comment, a "
                f"summary or a size alone, the first on line {left_out[0]}."
            )
        return kept

    def settle_unit(self, rows: list[tuple[int, list[str]]]) -> None:
        """For times that have no unit: that which fits the speeds, or else seconds."""
        cells, factors, is_needed = self.cells, [], False
        if "time" not in self.columns.roles:
            self.notes.append(FROM_SPEEDS)
            return
        for cells.line, cells.row in rows:
            if row_facts.says_it_failed(cells):
                continue
            time, unit = cells.figure("time")
            if time and not unit:
                self._check_title_has_no_unit()
                is_needed = True
                flops = row_facts.facts_of(cells, self.hints.shape, []).get("flops")
                if implied := self._implied_seconds(flops):
                    factors.append(implied / time * self._calls())
        title = self.columns.titles[self.columns.roles["time"]]
        fitting = speeds.unit_that_fits(factors)
        self.unit = fitting or SECONDS
        self.unit_note = f"The column {title} names no unit. " + (
            f"It is read in {fitting.name}, which fits the speeds."
            if fitting
            else f"Seconds are assumed; {flag('time', title + ':ms')} gives another."
        )
        if is_needed:
            self.notes.append(self.unit_note)
        if self.statistic == "min":
            self.notes.append(f"The column {title} gives each row's least time, not a typical one.")
        elif self.is_sum:
            calls = self.columns.titles[self.columns.roles["reps"]]
            self.notes.append(
                f"The column {title} is divided by {calls}, unless a row's speed shows that it is "
                f"one call's. {flag('ignore', calls)} leaves it whole."
            )
        elif self.statistic == "total":
            self.notes.append(f"The column {title} is taken for the time of one call.")

    def _check_title_has_no_unit(self) -> None:
        if not self.unclear_unit:
            return
        title = self.columns.titles[self.columns.roles["time"]]
        if self.unclear_unit.lower() == "min":
            raise InputError(
                f"{self.name}: the column {title} may hold minutes, or each row's least time.",
                f"Give its unit, as in {flag('time', title + ':min')} or "
                f"{flag('time', title + ':ms')}.",
            )
        raise InputError(
            f"{self.name}: '{self.unclear_unit}' in the column {title} is no known unit of time.",
            f"Give its unit, as in {flag('time', title + ':ms')}. The units are {UNITS}.",
        )

    def _calls(self) -> int:
        """How many calls the row's time covers."""
        if not self.is_sum:
            return 1
        if not (calls := self.cells.number("reps", True)):
            raise self.cells.wrong("the time is a total, and the number of calls is missing")
        return int(calls)

    def _implied_seconds(self, flops: int | None) -> float | None:
        if "speed" not in self.columns.roles or not flops:
            return None
        try:
            speed, unit = self.cells.figure("speed")
        except InputError:
            if "time" in self.columns.roles:  # then the speed is only a check
                return None
            raise
        return flops / (speed * unit.scale) if speed and unit else None

    def run(self, line: int, row: list[str]) -> Run:
        cells, columns, run = self.cells, self.columns, RowRun.__new__(RowRun)
        cells.line, cells.row = line, row
        for name, value in self.facts():
            setattr(run, name, value)
        if not run.problem and self.expects_sizes and not run.params:
            run.params = {cells.row_word: line}  # its size may be any, so it repeats no other row
        if columns.params:
            run.params = run.params | self.params() if run.params else self.params()
        if columns.settings:
            run.settings = run.settings | self.settings()
        if columns.observed:
            run.observed = cells.values(columns.observed)
        if columns.counters:
            run.counters = cells.counters()
        if run.status != "ok":
            return run
        if self.tolerance and not run.verification.passed:
            _check_errors(run, self.tolerance)
        if self.plain_scale and _PLAIN_TIME(text := row[columns.roles["time"]]):
            self._set_time(run, float(text) * self.plain_scale)
        else:
            self._add_time(run)
        return run

    def _add_time(self, run: RowRun) -> None:
        cells = self.cells
        time, unit = cells.figure("time")
        implied = self._implied_seconds(run.flops)
        if time:
            if not unit:
                self._check_title_has_no_unit()
            seconds = time * (unit or self.unit).scale
            if self.is_sum and not (implied and speeds.agree(implied, seconds)):
                seconds /= self._calls()
            written = cells.text("time")
            if implied and not speeds.agree(implied, seconds, written, cells.text("speed")):
                self._disagree(run, seconds, implied)
            elif implied and speeds.is_more_exact(implied / seconds, cells.text("speed"), written):
                seconds = implied
                run.warn("assumed", FEW_DIGITS + " Their speeds give them more exactly.")
            elif not implied and _ONE_DIGIT(written):
                run.warn("assumed", FEW_DIGITS + " Print more, or a comparison means little.")
            self._set_time(run, seconds)
            if not unit and self.unit_note not in run.warnings:
                run.warn("assumed", self.unit_note)
        elif status := status_in(word := cells.text("time") or cells.text("speed")):
            run.status, run.error = status, run.error or f"the file says {word[:200]}"
        elif implied:
            self._set_time(run, implied)
            if "time" in self.columns.roles:
                run.warn("assumed", f"Some rows have no time. {FROM_SPEEDS}")
        elif time == 0 or ("time" not in self.columns.roles and cells.figure("speed")[0] == 0):
            what = "time" if time == 0 else "speed"
            run.status, run.error = "invalid", f"its {what} is {word}, which is no measurement"
        else:
            self.untimed.setdefault(run.kernel, []).append((cells.place, run))

    def report_untimed(self) -> None:
        for kernel, rows in self.untimed.items():
            more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            for _, run in rows:
                run.warn("missing", f"{self.name}, {rows[0][0]}{more}: {kernel} has no time.")

    def _set_time(self, run: RowRun, seconds: float) -> None:
        if self.has_details:
            run.set_time(self._timing_with_details(seconds))
        else:
            run.set_time(Timing(seconds, statistic=self.usual_statistic))
        if (run.gflops or 0) > speeds.IMPOSSIBLE_GFLOPS:
            run.warn("inconsistent", f"{self.name} {speeds.TOO_FAST}")

    def _timing_with_details(self, seconds: float) -> Timing:
        cells = self.cells
        low, high = cells.number("ci95_low_s"), cells.number("ci95_high_s")
        said: Any = cells.text("statistic")
        return Timing(
            seconds,
            cells.number("min_s"),
            (low, high) if low and high else None,
            clock=cells.text("clock") or None,
            statistic=said if said in ("median", "mean", "single") else self.usual_statistic,
        )

    def _disagree(self, run: RowRun, seconds: float, implied: float) -> None:
        if not self.disagreeing:
            found, stated = (units.figure((run.flops or 0) / s / 1e9) for s in (seconds, implied))
            self.first_disagreement = (
                f"On {self.cells.place}, {units.seconds(seconds)} at {run.problem} is {found} "
                f"GFLOP/s, and the file says {stated}."
            )
        self.disagreeing.append(run)
        if row_facts.has_guessed_size(run, self.cells) and (
            problem := run.problem
        ):  # the size was a wrong guess
            run.params = run.params | {"size": f"{problem.M}x{problem.N}x{problem.K}"}
            without_product(run, "A size was a guess that the file's speed rules out")

    def report_disagreements(self, rows: int) -> None:
        text = (
            f"{self.name}: the time and the speed disagree in {len(self.disagreeing):,} of "
            f"{units.plural(rows, 'row')}, and the time is used. {self.first_disagreement} "
            "Check the unit, the sizes and the batch; --columns can give them."
        )
        for run in self.disagreeing:
            run.warn("inconsistent", text)
