"""`perf stat`'s output as text, as CSV (-x) or as JSON lines, in any locale."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core import units
from ..core.errors import InputError
from ..core.run import Run, Timing, WarningKind
from .numbers import Numbers
from .perf_counts import Count, Totals
from .perf_events import CLOCKS, TOOL_EVENTS, Event, is_generic, split_event
from .perf_metrics import Header, json_header, json_rows, metric_name
from .perf_rows import CPUS, Row, json_pairs, json_row, separated_row, text_row

LONGEST_LINE = 8000
CLOCK = "whole process"
WIDE_SPREAD = 1.5  # the longest time of a command over its shortest
UNITS = {
    "msec": ("seconds", 1e-3),
    "msecs": ("seconds", 1e-3),
    "ms": ("seconds", 1e-3),
    "us": ("seconds", 1e-6),
    "ns": ("seconds", 1e-9),
    "joules": ("joules", 1.0),
    "bytes": ("bytes", 1.0),
    **{f"{prefix}b": ("bytes", 1000.0**n) for n, prefix in enumerate("kmg", 1)},
    **{f"{prefix}ib": ("bytes", 1024.0**n) for n, prefix in enumerate("kmg", 1)},
}
# Student's t at 95%, by the number of runs. From there on it is 1.96 + 2.7 / (runs - 1) to 1%.
STUDENT = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45}
_IN_A_COMMENT = re.compile(r"^(#{1,4}|//) {1,8}Performance counter stats for ", re.MULTILINE)
_TITLE = re.compile(
    r"Performance counter stats for (?:'(.*)'|([^:(]*))(?: \((\d{1,9}) runs)?", re.I
)
_FOOTER = re.compile(
    r"(?P<seconds>\d[\d.,']*(?: \d[\d.,]*)?)\s+(?:\+-\s+(?P<spread>\S+)\s+)?"
    r"seconds (?P<what>time elapsed|user|sys)(?:\s+\(\s*\+-\s*(?P<percent>[\d.,]+)%)?",
    re.I,
)
_RUN_TIME_AND_SHARE = re.compile(r"[,;\t|]\d+[,;\t|]\d+[.,]\d\d[,;\t|]")  # as every CSV row has
_ONE_RUN = re.compile(r"(\d+[.,]\d+) \([+-]\d+[.,]\d+\) #*")


@dataclass
class Block:
    """One invocation of perf."""

    title: str | None = None
    runs: int = 1
    counts: list[Count] = field(default_factory=list)
    elapsed: float | None = None
    spread: float | None = None  # the standard error of a repeated run's time
    samples: list[float] = field(default_factory=list)
    is_mean: bool = False
    is_certain: bool = False  # it has a line that only perf writes
    unread: list[int] = field(default_factory=list)  # line numbers
    warnings: dict[str, WarningKind] = field(default_factory=dict)


def read_perf_stat(text: str, name: str) -> list[Run] | None:
    """None if this is not perf's."""
    if comment := _IN_A_COMMENT.search(text):
        text = re.sub(f"(?m)^{comment[1]}", "", text)
    reader = _Reader(name, has_titles=bool(_TITLE.search(text)))
    for number, line in enumerate(text.split("\n"), 1):
        reader.read(number, line.lstrip("> \t" if line.startswith(">") else " ").rstrip(" "))
    blocks = [block for block in reader.blocks if block.is_certain]
    runs = [_run(part, name) for block in blocks for part in _repeats(block)]
    if not runs and reader.has_titles:
        unread = [number for block in reader.blocks for number in block.unread]
        raise InputError(
            f"{name} has perf's heading but no counts"
            + (f": line {unread[0]} cannot be read." if unread else "."),
            "Give the output of `perf stat` as it was written, with its lines unbroken.",
        )
    _note_spreads(runs)
    return runs or None


def _note_spreads(runs: list[Run]) -> None:
    """Invocations of one command are pooled, though its environment may have differed."""
    times: dict[str, list[float]] = {}
    for run in runs:
        if run.time:
            times.setdefault(run.kernel, []).append(run.time.median_s)
    notes = {
        kernel: f"The {len(same):,} invocations of {kernel} took from {units.seconds(min(same))} "
        f"to {units.seconds(max(same))}. They count as repeats; if their threads or inputs "
        "differed, put each setting in a file of its own."
        for kernel, same in times.items()
        if max(same) > WIDE_SPREAD * min(same)
    }
    for run in runs:
        if run.kernel in notes:
            run.warn("inconsistent", notes[run.kernel])


class _Reader:
    """Sorts a file's lines into blocks. A program's own output can look like a count."""

    def __init__(self, name: str, has_titles: bool) -> None:
        self.name, self.has_titles = name, has_titles
        self.blocks = [Block()]
        self.number = 0
        self.is_under_heading = False
        self.header: Header | None = None
        self.core = ""  # the kind of core that the metrics which follow are for
        self.time = 0.0  # of the latest interval

    @property
    def block(self) -> Block:
        return self.blocks[-1]

    @property
    def place(self) -> str:
        return f"line {self.number}"

    def read(self, number: int, line: str) -> None:
        self.number = number
        if title := _TITLE.search(line):
            if self.block.counts and self.block.counts[0].time is not None:
                self.blocks.pop()  # the summary of the intervals above
            self._start(Block(title[1] or (title[2] or "").strip(), int(title[3] or 1)))
            self.is_under_heading, self.header = True, None
        elif len(line) > LONGEST_LINE or not line.strip():
            return
        elif re.match(r'"?#\s*started on', line, re.I):
            self._start(Block())
            self.header = None
        elif re.match(r'"?#\s+time\s', line, re.I):
            self.header = Header.find(line, is_expected=True)
            self.is_under_heading |= bool(self.header) or "counts" in line.lower()
        elif footer := _FOOTER.match(line.strip()):
            self._read_footer(footer)
        elif self.is_under_heading and (one := _ONE_RUN.fullmatch(line)):
            self.block.samples.append(self._fraction(one[1]) or 0)
        elif not self._read_figures(line):
            self._note_unread(line)

    def _note_unread(self, line: str) -> None:
        if self.is_under_heading and re.match(r"\d\S*\s+(?:msec +)?[a-z]\S*\s+#", line, re.I):
            raise InputError(f"{self.name}, {self.place}: cannot read '{line}'.", "Correct it.")
        is_expected = self.is_under_heading or self.header
        starts_as_row = is_expected and re.match(rf"[\d<]|(?:{CPUS})[\s,;]", line)
        if starts_as_row or _RUN_TIME_AND_SHARE.search(line):
            self.block.unread.append(self.number)

    def _start(self, block: Block) -> None:
        self.blocks.append(block)
        self.core, self.time = "", 0.0

    def _read_footer(self, found: re.Match[str]) -> None:
        block, seconds = self.block, self._fraction(found["seconds"])
        self.is_under_heading, self.header = False, None
        if found["what"].lower() == "time elapsed":
            if block.elapsed is not None:
                self._start(block := Block())
            block.elapsed, block.spread = seconds, self._fraction(found["spread"] or "")
            if block.spread is None and found["percent"]:
                block.spread = (seconds or 0) * (self._fraction(found["percent"]) or 0) / 100
            block.is_certain = bool(block.title or block.counts)
            return
        name = "user_time" if found["what"].lower() == "user" else "system_time"
        if all(count.event.name != name for count in block.counts):
            block.counts.append(Count(split_event(name), seconds, "seconds", None, "", "", 1, None))

    def _read_figures(self, line: str) -> bool:
        """False if the line is no row or header of perf's."""
        if pairs := json_pairs(line):
            if row := json_row(pairs):
                self._add(row)
                return True
            self.header = json_header(pairs) or self.header
            return self._add_metrics(json_rows(pairs, self.header))
        if self.header and self._add_metrics(self.header.rows(line)):
            return True
        if row := separated_row(line):
            self._add(row, is_certain=self.is_under_heading or _is_surely_a_count(row, line))
            return True
        if row := text_row(line.strip()):
            is_marked = bool(row.time) or "#" in line or "<not" in line
            if self.is_under_heading or (is_marked and not _is_prose(row)):
                self._add(row)
            elif not self.has_titles and not row.cgroup and _is_event_name(row.event):
                self._add(row, is_certain=False)  # an excerpt, if perf's other lines bear that out
            return True
        is_first = self.is_under_heading and not self.block.counts
        if header := Header.find(line, is_expected=is_first):
            if self.block.counts and self.block.counts[-1].time is None:
                self._start(Block())
            self.header = header
        return bool(header)

    def _add(self, row: Row, is_certain: bool = True) -> None:
        if row.event:
            count = self._count(row)
            self._append(count)
            self.core = count.event.core
            self.block.is_certain |= is_certain
            self.block.is_mean |= row.is_mean
        elif self.block.counts and not row.cgroup:  # a further metric of the count above
            row.cgroup = self.block.counts[-1].cgroup
        self.core = row.core or self.core
        if row.metric_value and (named := metric_name(row.metric, is_alone=False)):
            is_topdown = named[0].startswith("tma_")
            if self.block.counts or self.is_under_heading or is_topdown:
                self._append(self._metric(row, *named))
                self.block.is_certain |= is_topdown or self.is_under_heading

    def _add_metrics(self, rows: list[Row]) -> bool:
        for row in rows:
            if named := metric_name(row.metric, is_alone=True):
                self._append(self._metric(row, *named))
                self.block.is_certain = True
        return bool(rows)

    def _append(self, count: Count) -> None:
        """Where files were joined, a count follows the footer, or the intervals start again."""
        if self.block.elapsed is not None or (count.time and count.time < self.time):
            self._start(Block())
        self.time = count.time or self.time
        self.block.counts.append(count)

    def _fraction(self, text: str) -> float | None:
        """perf always prints the decimals of such a figure, so its last mark is the decimal one."""
        if found := re.fullmatch(r"(.*)[.,](\d+(?:e[+-]?\d+)?)", text.strip(), re.I):
            text = f"{re.sub('[.,]', '', found[1])}.{found[2]}"
        return Numbers(self.name, default=".").optional(text, self.place)

    def _count(self, row: Row) -> Count:
        event, written = split_event(row.event), row.unit.lower()
        if event.name in CLOCKS and not written and not row.value.startswith("<"):
            # Old versions print milliseconds with decimals, and new ones whole nanoseconds.
            has_decimals = re.search(r"[.,](?:\d{1,2}|\d{4,})$", row.value)
            written, word = ("ms", "milliseconds") if has_decimals else ("ns", "nanoseconds")
            note = f"{event.name} has no unit in {Path(self.name).name}, and is taken as {word}."
            self.block.warnings[note] = "assumed"
        if event.name in TOOL_EVENTS and not written:  # perf defines these in nanoseconds
            written = "ns"
        unit, scale = UNITS.get(written, (row.unit or None, 1))
        if written in UNITS and written not in ("ns", "bytes"):
            value = self._fraction(row.value)
        else:
            value = Numbers(self.name).optional(row.value, self.place, whole=True)
        return self._placed(
            row, event, value and value * scale, unit, row.value.lower().strip("<>")
        )

    def _metric(self, row: Row, name: str, unit: str) -> Count:
        is_number = re.fullmatch(r"-?\d[\d.,]*(?:e[+-]?\d+)?", row.metric_value, re.I)
        value = self._fraction(row.metric_value) if is_number else None
        label = f"{name} ({self.core})" if self.core not in ("", "cpu") else name
        event = Event(label, "", "", "ukh")
        count = self._placed(row, event, value, unit or None, "that it has no value")
        return replace(count, is_metric=True)

    def _placed(
        self, row: Row, event: Event, value: float | None, unit: str | None, reason: str
    ) -> Count:
        running = self._fraction(row.running)
        return Count(
            event=event,
            value=value,
            unit=unit,
            time=self._fraction(row.time),
            where=row.where.strip(),
            cgroup=row.cgroup,
            running=1.0 if running is None else min(1.0, running / 100),
            reason=reason if value is None else None,
        )


def _is_event_name(text: str) -> bool:
    return is_generic(text) or bool(re.search(r"\w[_./-]\w", text))


def _is_surely_a_count(row: Row, line: str) -> bool:
    """Any table may have a number, an empty cell and a word in a row."""
    if not row.event or row.unit or is_generic(row.event) or row.value.startswith("<"):
        return True
    signs = (
        _is_event_name(row.event),
        row.running and _RUN_TIME_AND_SHARE.search(f"{line},"),
        row.time or re.fullmatch(CPUS, row.where) or line.lstrip('"').startswith(row.value),
    )
    return sum(map(bool, signs)) > 1


def _is_prose(row: Row) -> bool:
    """Such as "3 threads used # default", which has the form of an event in a cgroup."""
    return bool(row.cgroup) and not _is_event_name(row.event)


def _repeats(block: Block) -> Iterator[Block]:
    """Files that were joined list the same events again; each round is a run."""
    counts = [count for count in block.counts if count.time is not None] or block.counts
    keys = [(count.time, count.where, count.cgroup, count.event) for count in counts]
    period = len(set(keys))
    if block.title or not keys or keys != keys[:period] * (len(keys) // period):
        yield replace(block, counts=counts)
        return
    for start in range(0, len(counts), period):
        yield replace(block, counts=counts[start : start + period])


def _is_system_wide(block: Block) -> bool | None:
    if block.title:
        return block.title.lower().startswith(("system wide", "cpu(s) "))
    if any(count.cgroup or re.fullmatch(CPUS, count.where) for count in block.counts):
        return True
    # Of perf's default events, the clock is task-clock for a program and cpu-clock for CPUs.
    clocks = {count.event.name for count in block.counts} & set(CLOCKS)
    return clocks == {"cpu-clock"} if len(clocks) == 1 else None


def _run(block: Block, name: str) -> Run:
    totals = Totals(_is_system_wide(block))
    totals.add(block.counts)
    run = Run(kernel=block.title or Path(name).stem, counters=totals.counters)
    run.counters.pop("duration_time", None)
    if run.counter("user_time") == run.counter("system_time") == 0:
        # perf prints these zeros where it did not wait for the program itself, as under -I.
        del run.counters["user_time"], run.counters["system_time"]
    run.time = _timing(block)
    for text, kind in (block.warnings | totals.warnings).items():
        run.warn(kind, text)
    if block.unread:
        lines = units.plural(len(block.unread), "line")
        first = f"the first is line {block.unread[0]}"
        run.warn("missing", f"{lines} among perf's counts in {name} could not be read; {first}.")
    return run


def _timing(block: Block) -> Timing | None:
    # Each CPU, thread or cgroup repeats the duration of an interval.
    durations = {
        c.time: c.value for c in block.counts if c.event.name == "duration_time" and c.value
    }
    last = max((count.time or 0 for count in block.counts), default=0)
    elapsed = block.elapsed or sum(durations.values()) or last
    if not elapsed:
        return None
    time = Timing(elapsed, clock=CLOCK, statistic="single")
    if block.runs > 1 or block.spread or block.is_mean:
        time.statistic = "mean"
    if block.samples and all(block.samples):
        time.samples_s, time.min_s = block.samples, min(block.samples)
    student = STUDENT.get(block.runs, 1.96 + 2.7 / (block.runs - 1) if block.runs > 1 else 1.96)
    if 0 < (margin := student * (block.spread or 0)) < elapsed:
        time.ci95_s = (elapsed - margin, elapsed + margin)
    return time
