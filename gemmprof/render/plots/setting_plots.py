"""Plots of what one setting does: tile sizes, threads and the vectoriser."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...analysis.best import fastest, grouped
from ...core import units
from ...core.run import Run
from ..text.terminal import clean
from . import style
from .panels import MOST_PANELS, SPEED, panels, size_axis, speed_axis

RATES = {
    "L1-miss-rate": "L1 load misses (%)",
    "L2-miss-rate": "L2 load misses (%)",
    "LLC-miss-rate": "Last-level load misses (%)",
    "IPC": "Instructions a cycle",
}
MOST_CELLS = 150  # with their figures written in


def _problem(run: Run) -> str:
    return str(run.problem)


def _kernel(run: Run) -> str:
    return run.kernel


def _value(name: str, run: Run) -> Any:
    return run.params[name]


def varied(runs: Sequence[Run]) -> list[str]:
    """The numeric parameters that every run has, and that take several values."""
    names = [n for n in runs[0].params if all(type(r.params.get(n)) in (int, float) for r in runs)]
    return [name for name in names if len({run.params[name] for run in runs}) > 1]


def _by_parameter(runs: Sequence[Run]) -> dict[tuple[str, str], dict[str, dict[Any, Run]]]:
    """By problem and parameter, then kernel: the fastest run at each value."""
    found: dict[tuple[str, str], dict[str, dict[Any, Run]]] = {}
    for (problem, kernel), same in grouped(runs, lambda r: (_problem(r), r.kernel)).items():
        for name in varied(same):
            found.setdefault((problem, name), {})[kernel] = fastest(same, partial(_value, name))
    return found


def tiles(runs: Sequence[Run]) -> Figure | None:
    if not (found := _by_parameter(runs)):
        return None
    title, count = "Speed against each parameter, with the others at their best", _series(found)
    with panels(title, [problem for problem, _ in found], series=count) as grid:
        for axes, ((_, name), lines) in zip(grid.axes, found.items(), strict=False):
            for kernel, points in lines.items():
                grid.line(axes, kernel, points)
            size_axis(axes, (x for points in lines.values() for x in points), name)
            speed_axis(axes, [r.gflops or 0 for line in lines.values() for r in line.values()])
    return grid.figure


def _series(found: dict[Any, dict[str, Any]]) -> int:
    return len({kernel for lines in found.values() for kernel in lines})


def _rate(name: str, run: Run) -> float:
    return (run.counter(name) or 0) * (1 if name == "IPC" else 100)


def counters(runs: Sequence[Run]) -> Figure | None:
    rates = [name for name in RATES if any(run.counter(name) is not None for run in runs)]
    counted = [run for run in runs if any(run.counter(name) is not None for name in rates)]
    first: dict[str, Any] = {}
    for (problem, name), lines in _by_parameter(counted).items():
        first.setdefault(problem, (name, lines))
    if not first:
        return None
    cells = [(problem, rate) for problem in first for rate in rates]
    title, count = "Counters against tile size", len(set(map(_kernel, counted)))
    with panels(title, [problem for problem, _ in cells], len(rates), 3.4, count) as grid:
        for axes, (problem, rate) in zip(grid.axes, cells, strict=False):
            (name, lines), sources = first[problem], set()
            for kernel, points in lines.items():
                known = {x: run for x, run in points.items() if run.counter(rate) is not None}
                grid.line(axes, kernel, known, partial(_rate, rate))
                for counter in (run.counters[rate] for run in known.values()):
                    sources.add(counter.source + ", whole process" * (counter.scope == "process"))
            size_axis(axes, (x for points in lines.values() for x in points), name)
            axes.set(ylabel=f"{RATES[rate]}\n{'; '.join(sorted(sources))}", ylim=(0, None))
    return grid.figure


def heatmap(runs: Sequence[Run]) -> Figure | None:
    groups = grouped(runs, lambda run: f"{run.kernel[-44:]}\n{run.problem}")
    found = {k: (v, names) for k, v in groups.items() if len(names := varied(v)) > 1}
    if not found:
        return None
    with panels("Speed by two parameters; the best is outlined", [*found], 4, series=0) as grid:
        for axes, (same, names) in zip(grid.axes, found.values(), strict=False):
            _draw_cells(grid.figure, axes, same, *names[:2])
    return grid.figure


def _draw_cells(figure: Figure, axes: Any, runs: list[Run], across: str, up: str) -> None:
    best = fastest(runs, lambda run: (run.params[across], run.params[up]))
    xs, ys = ({v: n for n, v in enumerate(sorted({key[i] for key in best}))} for i in (0, 1))
    speeds = np.full((len(ys), len(xs)), np.nan)
    for (x, y), run in best.items():
        speeds[ys[y], xs[x]] = run.gflops
    image = axes.imshow(speeds, origin="lower", aspect="auto", cmap="cividis")
    figure.colorbar(image, ax=axes, label=SPEED)
    for set_ticks, places in ((axes.set_xticks, xs), (axes.set_yticks, ys)):
        step = -(-len(places) // 10)
        set_ticks(list(places.values())[::step], list(map(str, places))[::step])
    axes.set(xlabel=clean(across), ylabel=clean(up))
    axes.grid(False)
    middle = (np.nanmax(speeds) + np.nanmin(speeds)) / 2
    for (row, column), speed in np.ndenumerate(speeds) if speeds.size <= MOST_CELLS else ():
        if speed == speed:
            ink = "black" if speed >= middle else "white"
            axes.text(column, row, units.figure(speed), ha="center", va="center", size=6, c=ink)
    top, right = divmod(int(np.nanargmax(speeds)), len(xs))
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2 + (right, top)
    axes.plot(*corners.T, color=style.colour(1), linewidth=2, scalex=False, scaley=False)


def _efficiency(base: Run, run: Run) -> float:
    return 100 * (run.gflops or 0) / (base.gflops or 1) * (base.threads or 1) / (run.threads or 1)


def threads(runs: Sequence[Run]) -> Figure | None:
    found: dict[str, dict[str, dict[int, Run]]] = {}
    for (problem, kernel), same in grouped(runs, lambda r: (_problem(r), r.kernel)).items():
        points = fastest((run for run in same if run.threads), lambda run: run.threads or 1)
        if len(points) > 1:
            found.setdefault(problem, {})[kernel] = points
    if not found:
        return None
    titles = [problem for problem in found for _ in range(2)]
    with panels("Thread scaling", titles, 2, 4.5, _series(found)) as grid:
        for n, lines in enumerate(list(found.values())[: MOST_PANELS // 2]):
            left, right = grid.axes[2 * n : 2 * n + 2]
            for kernel, points in lines.items():
                grid.line(left, kernel, points)
                grid.line(right, kernel, points, partial(_efficiency, points[min(points)]))
            for axes in (left, right):
                size_axis(axes, (x for points in lines.values() for x in points), "Threads")
            speed_axis(left, [r.gflops or 0 for line in lines.values() for r in line.values()])
            right.axhline(100, color=style.FAINT, linewidth=0.8, linestyle="--")
            right.set(ylabel="Efficiency (% of linear scaling)", ylim=(0, None))
    return grid.figure


def vectorize(runs: Sequence[Run]) -> Figure | None:
    found: dict[str, dict[str, dict[str, tuple[Run, float]]]] = {}
    for (problem, kernel), same in grouped(runs, lambda r: (_problem(r), r.kernel)).items():
        best = fastest(same, lambda run: run.settings.get("vectorize") is not False)
        if len(best) == 2:
            found.setdefault(problem, {})[kernel] = {
                f"vectoriser {word}": (best[on], best[on].gflops or 0)
                for word, on in (("on", True), ("off", False))
            }
    if not found:
        return None
    with panels("The vectoriser on and off, at the best setting", [*found], 2, 5, 2) as grid:
        for axes, groups in zip(grid.axes, found.values(), strict=False):
            grid.bars(axes, dict(list(groups.items())[:24]))
            speed_axis(axes, [speed for pair in groups.values() for _, speed in pair.values()])
    return grid.figure
