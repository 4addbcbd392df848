"""The roofline picture: one panel for each set of ceilings."""

import math
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...analysis.roofline import Point, Roofline
from ...core import units
from ...core.machine import Ceilings
from ...core.storage import digest
from ..text.machine_text import roof_title
from . import style

LEVEL_MARKERS = {"L1": "o", "L2": "s", "L3": "^", "DRAM": "D"}
COLUMNS = 2
NEGLIGIBLE_TRAFFIC = 2000  # FLOP/byte: such a level would only stretch the axis
MOST_NAMED = 12  # beyond this, points are coloured and named by kernel alone


def draw_roofline(result: Roofline) -> Figure:
    columns = min(COLUMNS, len(result.roofs))
    rows = math.ceil(len(result.roofs) / columns)
    many = len(result.points) > MOST_NAMED
    names = list(dict.fromkeys(p.kernel if many else p.label for p in result.points))
    with style.figure(1.4 + 5.6 * columns, 4.1 * rows + 0.8 + 0.2 * (len(names) // 3)) as figure:
        for index, roof in enumerate(result.roofs):
            axes = figure.add_subplot(rows, columns, index + 1)
            peers = [p for p in result.points if result.roofs[p.roof].device == roof.device]
            _frame(axes, [r for r in result.roofs if r.device == roof.device], peers)
            _draw_roofs(axes, roof)
            for point in result.points:
                if point.roof == index:
                    shade = style.colour(names.index(point.kernel if many else point.label))
                    _draw_point(axes, point, shade, number=not many)
        _legend(figure, result, names, many, columns)
    return figure


def _flat_roofs(roof: Ceilings) -> dict[str, float]:
    flat = {"peak": roof.compute_gflops}
    if roof.other_gflops:
        flat = {} if roof.compute_gflops in roof.other_gflops.values() else flat
        flat |= roof.other_gflops
    return flat | ({"scalar": roof.scalar_gflops} if roof.scalar_gflops else {})


def _shown(point: Point) -> dict[str, float]:
    levels = list(point.intensity.items())
    if point.source == "modelled":  # the same bytes at every level: one marker says it all
        return dict(levels[-1:])
    return dict([item for item in levels if item[1] <= NEGLIGIBLE_TRAFFIC] or levels[:1])


def _frame(axes: Any, roofs: list[Ceilings], points: list[Point]) -> None:
    ridges = [r.compute_gflops / gbs for r in roofs for gbs in r.bandwidth_gbs.values()]
    xs = [value for point in points for value in _shown(point).values()]
    ys = [value for roof in roofs for value in _flat_roofs(roof).values()]
    left = min([min(ridges) / 25, *(x / 8 for x in xs)])
    slowest = min(gbs for roof in roofs for gbs in roof.bandwidth_gbs.values())
    bottom = min(min(ys) / 3, slowest * left * 3, *(point.gflops / 2.5 for point in points))
    axes.set(xlim=(left, max([max(ridges) * 8, *(x * 6 for x in xs)])), ylim=(bottom, max(ys) * 2))
    axes.set(xlabel="Arithmetic intensity (FLOP/byte)", ylabel="Speed (GFLOP/s)")
    style.log_axis(axes, "x")
    style.log_axis(axes, "y")


def _draw_roofs(axes: Any, roof: Ceilings) -> None:
    (left, right), bottom = axes.get_xlim(), axes.get_ylim()[0]
    flat = _flat_roofs(roof)
    top, fastest = max(flat.values()), max(roof.bandwidth_gbs.values())
    axes.set_title(roof_title(roof))

    def versus(name: str) -> str:
        return f" of {units.figure(roof.theoretical[name])}" if name in roof.theoretical else ""

    bands: list[dict[str, float]] = []  # roofs too close together for a label each
    for level, gbs in sorted(roof.bandwidth_gbs.items(), key=lambda item: -item[1]):
        axes.plot([left, top / gbs], [left * gbs, top], color=style.FAINT, linewidth=0.9)
        if not bands or min(bands[-1].values()) > 1.7 * gbs:
            bands.append({})
        bands[-1][level] = gbs
    for band in bands:
        gbs = max(band.values())
        x = max(left, bottom / gbs) * 1.2
        label = ", ".join(f"{k} {units.figure(v)}{versus(k)}" for k, v in sorted(band.items()))
        axes.text(
            x, x * gbs * 1.05, f"{label} GB/s", fontsize=7, color=style.INK, va="bottom",
            rotation=math.degrees(math.atan(gbs)), transform_rotates_text=True,
            rotation_mode="anchor",
        )  # fmt: skip
    above, spacing = math.inf, (2 * top / bottom) ** 0.035
    for name, value in sorted(flat.items(), key=lambda item: -item[1]):
        own = value == roof.compute_gflops
        axes.plot(
            [value / fastest, right], [value, value], "-" if own else "--",
            color=style.INK if own else style.FAINT, linewidth=1.4 if own else 0.8,
        )  # fmt: skip
        above = min(value, above / spacing)  # the labels stand in the margin, clear of one another
        axes.annotate(
            f"{name} {units.figure(value)}{versus(name)}", (right, above), (3, 0),
            textcoords="offset points", va="center", fontsize=7, annotation_clip=False,
        )  # fmt: skip


def marker_id(point: Point, level: str) -> str:
    return f"point-{digest([point.label, point.gflops, level])}"


def _draw_point(axes: Any, point: Point, shade: str, number: bool) -> None:
    shown = _shown(point)
    if len(shown) > 1:
        span = [min(shown.values()), max(shown.values())]
        axes.plot(span, [point.gflops] * 2, color=shade, linewidth=0.7, alpha=0.6)
    for level, value in shown.items():
        axes.plot(
            value, point.gflops, LEVEL_MARKERS.get(level, "P"), color=shade, zorder=5,
            markerfacecolor="white" if point.source == "modelled" else shade,
            markersize=8 if level == point.bound else 5.5, gid=marker_id(point, level),
        )  # fmt: skip
    if shown and number:
        end = max(shown.values()), point.gflops
        taken = [note.xy for note in axes.texts if note.get_label() == "speed"]
        near = sum(0.8 < y / end[1] < 1.25 and 0.4 < x / end[0] < 2.5 for x, y in taken)
        axes.annotate(
            units.figure(point.gflops), end, (7 + 24 * near, -7),
            textcoords="offset points", color=shade, fontsize=7.5, label="speed",
        )  # fmt: skip


def _legend(figure: Figure, result: Roofline, names: list[str], many: bool, columns: int) -> None:
    sources = {p.kernel if many else p.label: p.source for p in result.points}
    handles = [Line2D([], [], color=style.colour(n), linewidth=5) for n in range(len(names))]
    labels = [f" {name[-60:]} ({sources[name]} bytes)" for name in names]
    for level, shape in LEVEL_MARKERS.items():
        if any(level in _shown(point) for point in result.points):
            handles.append(Line2D([], [], color=style.FAINT, marker=shape, linestyle=""))
            labels.append(f"{level} traffic")
    figure.legend(handles, labels, loc="outside lower center", ncols=2 * columns, fontsize=8)
    problems = {run.problem for run in result.runs if run.gflops}
    figure.suptitle(
        "Roofline" + (f", {problems.pop()}" if len(problems) == 1 and all(problems) else "")
    )
