"""What the study plots share: a grid of panels, one look for each series, and error bars."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...analysis.best import fastest
from ...analysis.pairing import has_failed
from ...core.run import Run
from . import lettering, style

MOST_PANELS, MOST_SERIES, MOST_MARKED = 24, 24, 64
SPEED = "Speed (GFLOP/s)"
DASHES = ("-", "--", ":")
CROSS: dict[str, Any] = {"marker": "x", "markersize": 7, "markeredgewidth": 2, "linestyle": ""}
NARROW = ContextVar("narrow", default=False)  # the plots are being drawn for a phone
SERIES = ContextVar[Sequence[str]]("series", default=())  # of the whole study

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Value = Callable[[Run], float]


def speed(run: Run) -> float:
    return run.gflops or 0


def best_or_failed(runs: Sequence[Run], key: Callable[[Run], K]) -> dict[K, Run]:
    """For each key the fastest run, or a failed one where no other has a time."""
    return {key(run): run for run in runs if has_failed(run)} | fastest(runs, key)


def in_parts(groups: Mapping[K, T], wide: int, narrow: int) -> list[dict[K, T]]:
    """Groups of bars, so many to a panel."""
    items, most = list(groups.items()), narrow if NARROW.get() else wide
    return [dict(items[start : start + most]) for start in range(0, len(items), most)]


def values_of(lines: Iterable[Mapping[Any, Run]], value: Value = speed) -> list[float]:
    return [value(run) for line in lines for run in line.values() if not has_failed(run)]


class Panels:
    """A series keeps its colour and marker in every panel, and is named once, below them all."""

    def __init__(self, figure: Figure, axes: list[Any], width: float) -> None:
        """The first of the study's series have the same colours in all of its plots."""
        self.figure, self.axes, self.width = figure, axes, width  # of one panel, in inches
        self.handles: dict[str, Any] = {}
        self.left_out: set[str] = set()
        self.notes: list[str] = []  # sentences for below the title
        self.has_crosses = False
        self._crosses: dict[tuple[Any, Any], int] = {}
        self._indices = {name: n for n, name in enumerate(SERIES.get()[: len(style.COLOURS)])}

    def index(self, name: str) -> int | None:
        if name not in self.handles and len(self.handles) >= MOST_SERIES:
            self.left_out.add(name)
            return None
        self.handles.setdefault(name, None)
        return self._indices.setdefault(name, len(self._indices)) % MOST_SERIES

    def cross_out(self, axes: Any, xs: Sequence[Any], index: int) -> None:
        """Failed points stand on the x axis, one above another where several series fail."""
        if not xs:
            return
        heights = []
        for x in xs:
            below = self._crosses[axes, x] = self._crosses.get((axes, x), -1) + 1
            heights.append(min(0.95, 0.04 + 0.05 * below))
        axes.plot(
            xs, heights, color=style.colour(index), transform=axes.get_xaxis_transform(), **CROSS
        )
        self.has_crosses = True

    def line(
        self, axes: Any, name: str, points: Mapping[Any, Run], value: Value | None = None
    ) -> None:
        """`value` against the keys. Without it, the speed, with its 95% interval."""
        if not points or (index := self.index(name)) is None:
            return
        xs, few = sorted(points), len(points) <= MOST_MARKED
        runs = [points[x] for x in xs]
        ys = [math.nan if has_failed(run) else (value or speed)(run) for run in runs]
        failed = [x for x in xs if has_failed(points[x])]
        self.handles[name] = axes.errorbar(
            xs,
            ys,
            margins(runs, ys) if few and not value else None,
            color=style.colour(index),
            marker=style.marker(index) if few or failed else "",
            linestyle=DASHES[index // len(style.COLOURS)],
            markersize=4,
            linewidth=1.2,
            capsize=2,
        )
        self.cross_out(axes, failed, index)

    def bars(
        self,
        axes: Any,
        groups: Mapping[str, Mapping[str, Run]],
        value: Value = speed,
        faster: bool = True,
    ) -> None:
        """For each group, a bar a series. `faster`: the values grow as the time falls."""
        names = list(dict.fromkeys(name for group in groups.values() for name in group))
        names = [name for name in names if self.index(name) is not None]
        width = 0.84 / max(1, len(names))
        for place, name in enumerate(names):
            index, shift = self.index(name) or 0, (place + 0.5) * width - 0.42
            found = {n + shift: one[name] for n, one in enumerate(groups.values()) if name in one}
            runs = list(found.values())
            values = [math.nan if has_failed(run) else value(run) for run in runs]
            self.handles[name] = axes.bar(
                list(found),
                values,
                width * 0.92,
                yerr=margins(runs, values, faster),
                color=style.colour(index),
                hatch=("", "///", "...")[index // len(style.COLOURS)],
                edgecolor="white",
                linewidth=0,
                error_kw={"linewidth": 0.8},
            )
            self.cross_out(axes, [x for x, run in found.items() if has_failed(run)], index)
        room = 0.9 * (self.width - 0.8) / len(groups)
        labels = [lettering.wrap(label, room) for label in groups]
        axes.set_xticks(range(len(groups)), labels, size=lettering.SMALL)
        axes.set_xlim(-0.5, len(groups) - 0.5)
        axes.grid(axis="x", visible=False)


def margins(runs: Sequence[Run], values: Sequence[float], faster: bool = True) -> Any:
    """How far below and above each value its 95% interval reaches; NaN draws no bar."""
    below, above = [], []
    for run, value in zip(runs, values, strict=True):
        time, ends = run.time, [math.nan, math.nan]
        if time and time.ci95_s:
            ends = sorted(value * (time.median_s / t) ** (1 if faster else -1) for t in time.ci95_s)
        below.append(abs(value - ends[0]))
        above.append(abs(ends[1] - value))
    return None if all(map(math.isnan, below)) else [below, above]


@contextmanager
def panels(
    title: str, titles: Sequence[str], runs: Sequence[Run], columns: int = 3, width: float = 3.8
) -> Iterator[Panels]:
    """`runs` are all that the plot was drawn from, so that its title can count the failures."""
    shown = titles[:MOST_PANELS]
    columns = 1 if NARROW.get() else min(columns, len(shown))
    total = style.NARROW if NARROW.get() else min(style.WIDEST, max(7, width * columns))
    rows = math.ceil(len(shown) / columns)
    headings = [
        "\n".join(lettering.wrap(line, total / columns - 1, 9) for line in text.split("\n"))
        for text in shown
    ]
    taller = max(text.count("\n") for text in headings) * 9 * lettering.LINE
    height = 3.0 if rows > 1 or NARROW.get() else 3.8
    with style.figure(total, (height + taller) * rows + 0.5) as figure:
        axes = [figure.add_subplot(rows, columns, n + 1) for n in range(len(shown))]
        for one, text in zip(axes, headings, strict=True):
            one.set_title(text, size=9)
        grid = Panels(figure, axes, total / columns)
        yield grid
        notes = grid.notes
        if failed := sum(map(has_failed, runs)):
            notes.append(f"{failed:,} of {len(runs):,} points failed, and have no speed.")
        for what, drawn, left_out in (
            ("panels", len(shown), len(titles) - len(shown)),
            ("series", len(grid.handles), len(grid.left_out)),
        ):
            if left_out:
                notes.append(
                    f"Only {drawn} of {drawn + left_out:,} {what} are shown; see plot --kernel."
                )
        lettering.title(figure, [title, *notes])
        handles = {name: handle for name, handle in grid.handles.items() if handle}
        if grid.has_crosses:
            handles["failed here"] = Line2D([], [], color=style.INK, **CROSS)
        lettering.legend(figure, handles)


def speed_axis(axes: Any, values: Sequence[float], label: str = SPEED) -> None:
    """From zero, or logarithmic where that would flatten the slow kernels."""
    axes.set_ylabel(label)
    if not values:
        axes.set_yticks([])
    elif max(values) > 30 * min(values) > 0:
        axes.set_ylim(min(values) / 1.6, max(values) * 1.6)
        style.log_axis(axes, "y")
    else:
        # One wide interval runs off the top, rather than flatten all the rest.
        axes.set_ylim(0, min(1.06 * axes.get_ylim()[1], 1.5 * max(values)) or None)


def size_axis(axes: Any, values: Any, label: str) -> None:
    ticks = sorted(set(values))
    if not ticks:
        return
    axes.set_xlabel(lettering.wrap(label, 2.2, 9))
    if ticks[0] > 0:
        margin = max(ticks[-1] / ticks[0], 2) ** 0.06
        axes.set_xlim(ticks[0] / margin, ticks[-1] * margin)
        style.log_axis(axes, "x", 2)
    apart = ticks[0] <= 0 or all(
        b / a > (ticks[-1] / ticks[0]) ** 0.08 for a, b in itertools.pairwise(ticks)
    )
    if len(ticks) <= 12 and apart:
        axes.set_xticks(ticks)
