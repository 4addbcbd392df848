"""The roofline picture: one panel for each set of ceilings, above a legend.

Its layout is worked out here, in points, because a panel places its labels by its final size.
"""

import math
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...analysis.roofline import Point, Roofline
from ...analysis.variants import Variants
from ...core import units
from ...core.machine import Ceilings
from ..text.machine_text import bound_in_words, roof_title
from . import style
from .placement import text_height, text_width, wrapped
from .roofline_panel import (
    LEADER,
    LEVEL_MARKERS,
    OTHER_MARKER,
    TEXT,
    Mark,
    Panel,
    flat_labels,
    has_own_bound,
    marker_id,
    roof_figure,
    shown_levels,
)

COLUMNS = 2
WIDE, NARROW = (490, 250), (266, 220)  # the width of a panel with its labels, and its axes' height
EDGE, LEFT, BELOW = 6, 52, 40  # margins: of the figure, and of a panel's axes
TITLE, HEADING = 11, 9.5  # sizes of text
SYMBOL, ROW_GAP = 24, 3  # in the legend
MOST_NAMED = 12  # beyond this, points are coloured and named by kernel and setting alone
MOST_IN_LEGEND, LONGEST_NAME = 30, 300


@dataclass
class Key:
    """An entry of the legend."""

    text: str
    look: dict[str, Any]
    width: float = 0


def draw_roofline(result: Roofline, narrow: bool = False) -> Figure:
    """`narrow` suits a phone: one panel under another."""
    columns = 1 if narrow else min(COLUMNS, len(result.roofs))
    panel_width, axes_height = NARROW if narrow else WIDE
    width = columns * panel_width
    marks, keys = _marks_and_keys(result)
    with style.figure(width / 72, 1, layout="none") as figure:
        title = wrapped(_title(result), TITLE, width - 2 * EDGE)
        headings = [_headings(roof, panel_width - 2 * EDGE) for roof in result.roofs]
        above = EDGE + max(text_height(a, HEADING) + text_height(b, TEXT) for a, b in headings)
        labels = [label for roof in result.roofs for label in flat_labels(roof, narrow)]
        right = LEADER + max(text_width(label, TEXT) for label in labels) + 2
        row_height = above + axes_height + BELOW
        legend = _legend_rows(keys, width) + _legend_rows(_symbol_keys(result, marks), width)
        legend_top = EDGE + sum(map(_row_height, legend))
        panels_top = legend_top + math.ceil(len(result.roofs) / columns) * row_height
        height = panels_top + text_height(title, TITLE) + 2 * EDGE
        figure.set_figheight(height / 72)

        _write(figure, width / 2, height - EDGE, title, fontsize=TITLE)
        for index, (roof, (name, bandwidths)) in enumerate(
            zip(result.roofs, headings, strict=True)
        ):
            x, y = index % columns * panel_width, panels_top - index // columns * row_height
            middle = x + panel_width / 2
            _write(figure, middle, y, name, fontsize=HEADING)
            _write(figure, middle, y - text_height(name, HEADING), bandwidths, fontsize=TEXT)
            box = x + LEFT, y - above - axes_height, panel_width - LEFT - right, axes_height
            axes = figure.add_axes(
                (box[0] / width, box[1] / height, box[2] / width, box[3] / height)
            )
            panel = Panel(axes, roof)
            peers = [p for p in result.points if result.roofs[p.roof].device == roof.device]
            panel.frame([r for r in result.roofs if r.device == roof.device], peers)
            panel.draw([mark for mark in marks if mark.point.roof == index], narrow)
        _draw_legend(figure, legend, width, legend_top)
    return figure


def marker_tips(result: Roofline) -> dict[str, str]:
    """What each marker stands for, by its id in an SVG."""
    tips = {}
    for point in result.points:
        on_gpu = not result.roofs[point.roof].threads
        for level, value in shown_levels(point).items():
            tips[marker_id(point, level)] = (
                f"{point.label}\n{units.speed(point.gflops, on_gpu)} at {units.figure(value)} "
                f"FLOP/byte from {level} ({point.source} bytes)\n"
                f"bound by {bound_in_words(point)}: "
                f"{units.speed(point.attainable_gflops, on_gpu)} attainable"
            )
    return tips


def _write(figure: Figure, x: float, top: float, text: str, **look: Any) -> None:
    usual: dict[str, Any] = {"ha": "center", "va": "top", "color": style.INK, "linespacing": 1.15}
    figure.text(x / 72, top / 72, text, transform=figure.dpi_scale_trans, **(usual | look))


def _title(result: Roofline) -> str:
    problems = {run.problem for run in result.runs if run.gflops}
    return "Roofline" + (f", {problems.pop()}" if len(problems) == 1 and all(problems) else "")


def _headings(roof: Ceilings, width: float) -> tuple[str, str]:
    figures = [f"{k} {roof_figure(roof, k, gbs)}" for k, gbs in roof.bandwidth_gbs.items()]
    kind = "Reads" if roof.mixed_gbs else "Bandwidth"
    unbroken = "; ".join(figure.replace(" ", "\N{NO-BREAK SPACE}") for figure in figures)
    bandwidths = wrapped(f"{kind} in GB/s: {unbroken}", TEXT, width)
    return wrapped(roof_title(roof), HEADING, width), bandwidths.replace("\N{NO-BREAK SPACE}", " ")


def _marks_and_keys(result: Roofline) -> tuple[list[Mark], list[Key]]:
    """Points of one name share a colour. Where colours must repeat, the names are numbered."""
    is_crowded = len(result.points) > MOST_NAMED
    groups: dict[str, list[Point]] = {}
    series = Variants([result.runs[point.run] for point in result.points]).series
    for point in result.points:
        name = series(result.runs[point.run]) if is_crowded else point.label
        groups.setdefault(name, []).append(point)
    marks, keys = [], []
    for index, (name, members) in enumerate(groups.items()):
        colour, tag = (
            style.colour(index),
            f"#{index + 1} " if len(groups) > len(style.COLOURS) else "",
        )
        fastest = max(members, key=lambda point: point.gflops)
        for point in members:
            scale = units.speed_unit(not result.roofs[point.roof].threads)[1]
            has_caption = index < MOST_IN_LEGEND and (point is fastest or not is_crowded)
            caption = tag + units.figure(point.gflops / scale) if has_caption else None
            marks.append(Mark(point, colour, caption))
        if index < MOST_IN_LEGEND:
            sources = " or ".join(dict.fromkeys(point.source for point in members))
            text = f"{tag}{_shortened(name)} ({sources} bytes)"
            keys.append(
                Key(text, {"color": colour, "marker": "_", "markersize": 10, "markeredgewidth": 5})
            )
    if len(groups) > MOST_IN_LEGEND:
        keys.append(Key(f"and {units.plural(len(groups) - MOST_IN_LEGEND, 'more kernel')}", {}))
    return marks, keys


def _shortened(name: str) -> str:
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _symbol_keys(result: Roofline, marks: list[Mark]) -> list[Key]:
    shown = {level for point in result.points for level in shown_levels(point)}
    levels = dict.fromkeys(k for roof in result.roofs for k in roof.bandwidth_gbs if k in shown)
    symbols = {f"{level} traffic": LEVEL_MARKERS.get(level, OTHER_MARKER) for level in levels}
    if any(m.caption and has_own_bound(m.point, result.roofs[m.point.roof]) for m in marks):
        symbols["own bound"] = "_"
    return [Key(text, {"color": style.FAINT, "marker": shape}) for text, shape in symbols.items()]


def _legend_rows(keys: list[Key], width: float) -> list[list[Key]]:
    """In as many columns of one width as fit."""
    room = width - 2 * EDGE
    texts = [wrapped(key.text, TEXT, room - SYMBOL) for key in keys]
    each = SYMBOL + max((text_width(text, TEXT) for text in texts), default=0)
    sized = [Key(text, key.look, each) for text, key in zip(texts, keys, strict=True)]
    columns = max(1, int(room / each))
    return [sized[start : start + columns] for start in range(0, len(sized), columns)]


def _row_height(row: list[Key]) -> float:
    return ROW_GAP + max(text_height(key.text, TEXT) for key in row)


def _draw_legend(figure: Figure, rows: list[list[Key]], width: float, top: float) -> None:
    left = (width - max(len(row) * row[0].width for row in rows)) / 2
    for row in rows:
        x = left
        for key in row:
            centre = [(x + SYMBOL - 9) / 72], [(top - TEXT / 2) / 72]
            figure.add_artist(Line2D(*centre, transform=figure.dpi_scale_trans, **key.look))
            _write(figure, x + SYMBOL, top, key.text, fontsize=TEXT, ha="left")
            x += key.width
        top -= _row_height(row)
