"""Nsight Systems' SQLite export, and the CSV tables of `nsys stats`."""

import math
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.gpu import COPY_NAMES, RunOccupancy
from ..core.run import Counter, Run, Timing
from ..core.symbols import readable
from ..core.timeline import Span
from .ncu_metrics import scale
from .numbers import Numbers
from .table import Table, find_table, key

SQLITE_MARK = b"SQLite format 3\0"
KERNELS, COPIES, FILLS = (f"CUPTI_ACTIVITY_KIND_{kind}" for kind in ("KERNEL", "MEMCPY", "MEMSET"))
CLOCK = "nsys"


def read_spans(path: Path) -> list[Span]:
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as db:
            db.row_factory = sqlite3.Row
            return list(_spans(db))
    except (sqlite3.Error, IndexError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a whole nsys export: {error}.", "Make one with `nsys export -t sqlite`."
        ) from error


def _spans(db: sqlite3.Connection) -> Iterator[Span]:
    strings = dict(db.execute("SELECT id, value FROM StringIds").fetchall())
    tables = {row[0] for row in db.execute("SELECT name FROM sqlite_master")}

    def rows(table: str) -> Any:
        return db.execute(f"SELECT * FROM {table}") if table in tables else ()

    def span(row: Any, name: str, kind: str, **more: Any) -> Span:
        track = "host" if kind == "range" else f"GPU {row['deviceId']} stream {row['streamId']}"
        return Span(
            name, kind, row["start"] / 1e9, (row["end"] - row["start"]) / 1e9, track, **more
        )

    names: dict[int, str] = {}
    for row in rows(KERNELS):
        if (number := row["demangledName"]) not in names:
            names[number] = readable(strings[number])
        launch = RunOccupancy(
            registers=row["registersPerThread"],
            shared_bytes=row["staticSharedMemory"] + row["dynamicSharedMemory"],
            threads=math.prod(row[f"block{axis}"] for axis in "XYZ"),
            blocks=math.prod(row[f"grid{axis}"] for axis in "XYZ"),
        )
        yield span(row, names[number], "kernel", launch=launch)
    for row in rows(COPIES):
        yield span(row, COPY_NAMES.get(row["copyKind"], "copy"), "copy", bytes=row["bytes"])
    for row in rows(FILLS):
        yield span(row, "memset", "fill", bytes=row["bytes"])
    for row in rows("NVTX_EVENTS"):
        if row["end"] is not None:
            yield span(row, row["text"] or strings.get(row["textId"], "range"), "range")


def runs_of(spans: list[Span]) -> list[Run]:
    """One run for each kernel and launch shape, with its launches as the samples."""
    groups: dict[tuple[str, str], list[Span]] = {}
    for span in spans:
        if span.kind == "kernel" and span.duration_s > 0:
            groups.setdefault((span.name, str(span.launch)), []).append(span)
    return [
        Run(
            kernel=name,
            time=Timing.of([span.duration_s for span in same], clock=CLOCK),
            occupancy=same[0].launch and replace(same[0].launch),
        )
        for (name, _), same in groups.items()
    ]


def _timed_column(table: Table, *names: str) -> tuple[int, float] | None:
    """A column such as "Med (ns)", and the seconds in its unit."""
    for name in names:
        for index, title in enumerate(table.header):
            found = re.fullmatch(r"\s*([\w ]+?)\s*(?:\((\w+)\))?\s*", title)
            if found and key(found[1]) == name:
                return index, scale(found[2] or "ns")
    return None


def read_stats(text: str, name: str) -> list[Run] | None:
    """The kernel summary, or the GPU trace. None if the text has neither."""

    def is_header(keys: set[str]) -> bool:
        summary = "instances" in keys and not keys & {"range", "style"}
        return bool(keys & {"name", "operation"}) and (summary or {"grdx", "blkx"} <= keys)

    if not (table := find_table(text, name, is_header)):
        return None
    rows = []
    for number, row in table.rows:  # another report may follow in the same file
        if len(row) > 2 and not re.match(r"[\d=\"]", row[0]):
            break
        if len(row) > 2 and len(row) < len(table.header):
            raise InputError(f"{name}, line {number}: the row is cut short.", "Export it again.")
        rows += [(number, row)] * (len(row) > 2)
    numbers = Numbers(name, (cell for _, row in rows for cell in row), table.likely_decimal)
    title = table.column("Name", "Operation") or 0

    def seconds(number: int, row: list[str], *names: str) -> float | None:
        column = _timed_column(table, *names)
        value = column and numbers.optional(
            row[column[0]], f"line {number}", whole=column[1] == 1e-9
        )
        return value * column[1] if value and column else None

    def count(number: int, row: list[str], *names: str) -> int | None:
        values = [
            numbers.optional(row[c], f"line {number}", True)
            for n in names
            if (c := table.column(n)) is not None
        ]
        return int(math.prod(filter(None, values))) if any(values) else None

    if table.column("Instances") is None:
        launches = [
            (
                n,
                row,
                RunOccupancy(
                    registers=count(n, row, "Reg/Trd"),
                    threads=threads,
                    blocks=count(n, row, "GrdX", "GrdY", "GrdZ"),
                ),
            )
            for n, row in rows
            if (threads := count(n, row, "BlkX", "BlkY", "BlkZ"))
        ]
        return runs_of(
            [
                Span(
                    readable(row[title]),
                    "kernel",
                    0,
                    seconds(n, row, "duration") or 0,
                    "",
                    launch=launch,
                )
                for n, row, launch in launches
            ]
        )
    return [
        Run(
            kernel=readable(row[title]),
            time=Timing(typical, seconds(n, row, "min", "minimum"), clock=CLOCK),
            counters={"launches": Counter(count(n, row, "Instances"), "counted", scope="process")},
        )
        for n, row in rows
        if (typical := seconds(n, row, "med", "median", "avg", "average"))
        and not row[title].startswith("[CUDA mem")
    ]
