"""What the study plots share: a grid of panels, one look for each series, and error bars."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib.figure import Figure

from ...core.run import Run
from ..text.terminal import clean
from . import style

MOST_PANELS, MOST_SERIES, MOST_MARKED = 24, 24, 64
SPEED = "Speed (GFLOP/s)"
DASHES = ("-", "--", ":")


class Panels:
    """A series keeps its colour and marker in every panel, and is named once, below them all."""

    def __init__(self, figure: Figure, axes: list[Any]) -> None:
        self.figure, self.axes = figure, axes
        self.handles: dict[str, Any] = {}
        self.left_out: set[str] = set()

    def index(self, name: str) -> int | None:
        if name not in self.handles and len(self.handles) >= MOST_SERIES:
            self.left_out.add(name)
            return None
        self.handles.setdefault(name, None)
        return list(self.handles).index(name)

    def line(
        self,
        axes: Any,
        name: str,
        points: Mapping[Any, Run],
        value: Callable[[Run], float] | None = None,
    ) -> None:
        """`value` against the keys. Without it, the speed, with its 95% interval."""
        if not points or (index := self.index(name)) is None:
            return
        xs, few = sorted(points), len(points) <= MOST_MARKED
        runs = [points[x] for x in xs]
        self.handles[name] = axes.errorbar(
            xs,
            [value(run) if value else run.gflops for run in runs],
            margins(runs, [run.gflops or 0 for run in runs]) if few and not value else None,
            color=style.colour(index),
            marker=style.marker(index) if few else "",
            linestyle=DASHES[index // len(style.COLOURS)],
            markersize=4,
            linewidth=1.2,
            capsize=2,
        )

    def bars(
        self, axes: Any, groups: Mapping[str, Mapping[str, tuple[Run, float]]], faster: bool = True
    ) -> None:
        """For each group, a bar a series. `faster`: the values grow as the time falls."""
        names = list(dict.fromkeys(name for group in groups.values() for name in group))
        names = [name for name in names if self.index(name) is not None]
        width = 0.84 / max(1, len(names))
        for place, name in enumerate(names):
            index = self.index(name) or 0
            found = {x: group[name] for x, group in enumerate(groups.values()) if name in group}
            runs, values = zip(*found.values(), strict=True)
            self.handles[name] = axes.bar(
                [x - 0.42 + (place + 0.5) * width for x in found],
                values,
                width * 0.92,
                yerr=margins(runs, values, faster),
                color=style.colour(index),
                hatch=("", "///", "...")[index // len(style.COLOURS)],
                edgecolor="white",
                linewidth=0,
                error_kw={"linewidth": 0.8},
            )
        turned = sum(map(len, groups)) > 60
        labels = [clean(label)[:40] for label in groups]
        axes.set_xticks(
            range(len(groups)), labels, rotation=30 * turned, ha="right" if turned else "center"
        )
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
    title: str, titles: Sequence[str], columns: int = 3, width: float = 3.8, series: int = 6
) -> Iterator[Panels]:
    shown = titles[:MOST_PANELS]
    columns = min(columns, len(shown))
    rows, total = math.ceil(len(shown) / columns), max(7, width * columns)
    across = max(2, int(total // 3.3))
    legend = 0.2 * math.ceil(min(series, MOST_SERIES) / across)
    with style.figure(total, (3.0 if rows > 1 else 3.8) * rows + 0.5 + legend) as figure:
        axes = [figure.add_subplot(rows, columns, n + 1) for n in range(len(shown))]
        for one, text in zip(axes, shown, strict=True):
            one.set_title(clean(text), size=9)
        grid = Panels(figure, axes)
        yield grid
        cuts = [(len(titles) - len(shown), "panels"), (len(grid.left_out), "series")]
        notes = [f"; {count} more {what} left out (see --kernel)" for count, what in cuts if count]
        figure.suptitle(title + "".join(notes))
        if handles := {name: handle for name, handle in grid.handles.items() if handle}:
            names = [f" {clean(name)[-52:]}" for name in handles]
            figure.legend(
                handles.values(), names, loc="outside lower center", ncols=across, fontsize=8
            )


def speed_axis(axes: Any, values: Sequence[float], label: str = SPEED) -> None:
    """From zero, or logarithmic where that would flatten the slow kernels."""
    axes.set_ylabel(label)
    if max(values) > 30 * min(values) > 0:
        axes.set_ylim(min(values) / 1.6, max(values) * 1.6)
        style.log_axis(axes, "y")
    else:
        axes.set_ylim(bottom=0)


def size_axis(axes: Any, values: Any, label: str) -> None:
    ticks = sorted(set(values))
    axes.set_xlabel(clean(label))
    if ticks[0] > 0:
        style.log_axis(axes, "x", 2)
    apart = ticks[0] <= 0 or all(
        b / a > (ticks[-1] / ticks[0]) ** 0.08 for a, b in itertools.pairwise(ticks)
    )
    if len(ticks) <= 12 and apart:
        axes.set_xticks(ticks)
