"""`perf stat`'s output as text, as CSV (-x) or as JSON lines, in any locale."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError
from ..core.run import Run, Timing
from .numbers import Numbers
from .perf_counts import Count, counters_of

LONGEST_LINE = 2000
CLOCK = "whole process"
_ABSENT = r"<not [a-z]+>"
_VALUE = rf"{_ABSENT}|\d(?:[\d.,'\u2019]| (?=\d{{3}}(?!\d)))*(?:e\+?\d+)?"
_UNIT = r"msec|ms|ns|us|joules|[kmg]i?b|bytes"
_EVENT = r"[a-z_][\w.:/=,+@-]*"
_TEXT = re.compile(
    r"\s*(?:(?P<time>\d+[.,]\d{9})\s+)?"
    r"(?:(?P<where>CPU\d+|[SN]\d+[-\w]*\s+\d+|\S+-\d+)\s+)?"
    rf"(?P<value>{_VALUE})\s+(?:(?P<unit>{_UNIT})\s+)?(?P<event>{_EVENT})(?P<rest>\s*[#(].*|\s*)",
    re.I,
)
_TITLE = re.compile(r"Performance counter stats for (?:'(.*)'|([^:(]*))", re.I)
_ELAPSED = re.compile(r"\s*(\d[\d.,' ]*?)\s+(?:\+-\s+(\S+)\s+)?seconds time elapsed", re.I)
_PAIR = re.compile(r'"([\w-]+)"\s*:\s*(?:"([^"]*)"|(\d+(?:[.,]\d+)?))')
_NUMBER = re.compile(_VALUE, re.I)


@dataclass
class Block:
    """One invocation of perf."""

    title: str | None = None
    counts: list[Count] = field(default_factory=list)
    elapsed: float | None = None
    spread: float | None = None  # the standard error of a repeated run's time


def read_perf_stat(text: str, name: str) -> list[Run] | None:
    """None if this is not perf's."""
    blocks = [part for block in _blocks(text, name) for part in _repeats(block) if part.counts]
    return [_run(block, name) for block in blocks] or None


def _blocks(text: str, name: str) -> list[Block]:
    blocks, numbers = [Block()], Numbers(name)
    # A program's own output can look like a count, so text counts only under perf's heading.
    headed = False
    for number, line in enumerate(text.split("\n"), 1):
        place, block = f"line {number}", blocks[-1]
        if len(line) > LONGEST_LINE or not line.strip():
            continue
        if title := _TITLE.search(line):
            if block.counts and block.counts[0].time is not None:
                block.counts.clear()  # the summary of the intervals above
            blocks.append(Block(title[1] or title[2].strip()))
            headed = True
        elif line.lstrip('" ').startswith("#"):
            headed |= bool(re.search(r"time\s.*counts", line))
            blocks += [Block()] * ("started on" in line.lower())
        elif elapsed := _ELAPSED.match(line):
            block.elapsed = _fraction(elapsed[1], numbers, place)
            block.spread = _fraction(elapsed[2] or "", numbers, place)
            headed = False
        elif cells := _json(line) or _separated(line) or _text(line, headed):
            block.counts.append(_count(cells, numbers, place))
        elif headed and re.match(rf"\s*\d\S*\s+(?:msec +)?{_EVENT}\s+#", line, re.I):
            raise InputError(f"{name}, {place}: cannot read '{line.strip()}'.", "Correct it.")
    return blocks


def _text(line: str, headed: bool) -> dict[str, str] | None:
    found = _TEXT.fullmatch(line)
    if not found or not (headed or found["time"] or "#" in line or "<not" in line):
        return None
    running = re.search(r"[(\[]\s*([\d.,]+)%[)\]]\s*$", found["rest"])
    return found.groupdict("") | {"running": running[1] if running else ""}


def _json(line: str) -> dict[str, str] | None:
    """By pattern, because under a locale with decimal commas perf writes invalid JSON."""
    pairs = {key.lower(): quoted or bare for key, quoted, bare in _PAIR.findall(line)}
    if not {"counter-value", "event"} <= pairs.keys():
        return None
    places = ("cpu", "core", "cache", "cluster", "die", "socket", "node", "thread", "cgroup")
    return {
        "time": pairs.get("interval") or pairs.get("timestamp", ""),
        "where": " ".join(pairs.get(place, "") for place in places),
        "value": pairs["counter-value"],
        "unit": pairs.get("unit", ""),
        "event": pairs["event"],
        "running": pairs.get("pcnt-running", ""),
    }


def _separated(line: str) -> dict[str, str] | None:
    """[time,] [CPU,] value, unit, event, [variance,] run time, percentage, metric..."""
    for separator in (s for s in ";\t|," if line.count(s) >= 2):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        for at in range(1, min(8, len(cells) - 1)):
            unit, event, rest = cells[at], cells[at + 1], cells[at + 2 :]
            if (
                _NUMBER.fullmatch(cells[at - 1])
                and re.fullmatch(f"|{_UNIT}", unit, re.I)
                and re.fullmatch(_EVENT, event, re.I)
            ):
                while event.count("/") == 1 and rest:  # cpu/event=0x3c,umask=0x0/
                    event += f",{rest.pop(0)}"
                found = _before(cells[:at], bool(unit), separator == ",")
                running = _running(rest, separator == ",")
                return found | {"unit": unit, "event": event, "running": running}
    return None


def _before(cells: list[str], fractional: bool, commas: bool) -> dict[str, str]:
    """Where commas both separate cells and mark decimals, a fraction takes two cells."""
    time = ""
    if commas and len(cells) > 2 and re.fullmatch(r"\d+,\d{9}", ",".join(cells[:2])):
        time, cells = ".".join(cells[:2]), cells[2:]
    elif len(cells) > 1 and re.fullmatch(r"\d+[.,]\d+|summary", cells[0]):
        time, cells = cells[0], cells[1:]
    aggregated = bool(re.fullmatch(r"[SN]\d+[-\w]*", cells[0]))  # a count of CPUs follows
    where = 2 if aggregated else 0 if _NUMBER.fullmatch(cells[0]) else 1
    split = commas and (fractional or cells[-1] == "00") and len(cells) - where == 2
    value = ".".join(cells[-2:]) if split else cells[-1]
    return {"time": time, "where": " ".join(cells[:where]), "value": value}


def _running(cells: list[str], commas: bool) -> str:
    variance = [n for n, cell in enumerate(cells[:3]) if cell.endswith("%")]
    numbers = [c for c in cells[variance[0] + 1 if variance else 0 :] if _NUMBER.fullmatch(c)]
    split = commas and re.fullmatch(r"\d+,\d\d", ",".join(numbers[1:3]))
    return ".".join(numbers[1 : 3 if split else 2])


def _fraction(text: str, numbers: Numbers, place: str) -> float | None:
    """perf always prints the decimals of such a figure, so its last mark is the decimal one."""
    if found := re.fullmatch(r"(.*)[.,](\d+(?:e[+-]?\d+)?)", text.strip(), re.I):
        text = f"{re.sub('[.,]', '', found[1])}.{found[2]}"
    return Numbers(numbers.name, default=".").optional(text, place)


def _count(cells: dict[str, str], numbers: Numbers, place: str) -> Count:
    text, unit = cells["value"], cells["unit"].lower()
    fractional = unit not in ("", "ns", "bytes")
    value = _fraction(text, numbers, place) if fractional else numbers.optional(text, place, True)
    running = _fraction(cells["running"], numbers, place)
    summary = cells["time"] == "summary"
    return Count(
        event=cells["event"],
        value=value,
        unit=unit,
        time=None if summary else _fraction(cells["time"], numbers, place),
        where=cells["where"].strip(),
        running=1.0 if running is None else min(1.0, running / 100),
        reason=text.lower().strip("<>") if value is None else None,
    )


def _repeats(block: Block) -> Iterator[Block]:
    """Files that were joined list the same events again; each round is a run."""
    counts = [count for count in block.counts if count.time is not None] or block.counts
    keys = [(count.time, count.where, count.event) for count in counts]
    period = len(set(keys)) or 1
    if keys != keys[:period] * (len(keys) // period):
        period = len(keys)
    for start in range(0, len(counts), period):
        yield Block(block.title, counts[start : start + period], block.elapsed, block.spread)


def _run(block: Block, name: str) -> Run:
    counters = counters_of(block.counts)
    duration = counters.pop("duration_time", None)
    last = max(count.time or 0 for count in block.counts)
    run = Run(kernel=block.title or Path(name).stem, counters=counters)
    if elapsed := block.elapsed or (duration and duration.value) or last:
        margin = 1.96 * (block.spread or 0)
        interval = (elapsed - margin, elapsed + margin) if 0 < margin < elapsed else None
        run.time = Timing(elapsed, ci95_s=interval, clock=CLOCK)
    return run
