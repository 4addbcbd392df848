"""Plots that compare kernels, and the list of every kind of plot."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from ...analysis.best import fastest, grouped, of_no_known_device, on_gpu
from ...analysis.pairing import has_failed, is_timed
from ...analysis.ranking import merged_repeats
from ...analysis.variants import Variants
from ...core import units
from ...core.run import Run
from . import lettering, setting_plots, style
from .panels import (
    NARROW,
    SERIES,
    SPEED,
    Value,
    best_or_failed,
    in_parts,
    panels,
    size_axis,
    speed,
    speed_axis,
    values_of,
)

MOST_GROUPS = 12
_VENDOR = re.compile(r"(numpy|cupy|cublas|torch)(_(mul|add|matmul|cupy_matmul))?$")


def family(run: Run) -> str:
    return f"{run.problem.op}, {run.problem.dtype}" if run.problem else "unknown problem"


def shape(run: Run) -> str:
    return str(run.problem).removeprefix("add ").rpartition(" ")[0] or run.imported_from or ""


def size(run: Run) -> int:
    return run.problem.N if run.problem else 0


def _series(variants: Variants, run: Run) -> str:
    """The kernel, with whatever of the shape does not follow N."""
    assert run.problem
    usual = {
        "M": run.problem.N,
        "K": run.problem.N if run.problem.operation.sums else 1,
        "batch": 1,
    }
    odd = [f"{k}={getattr(run.problem, k)}" for k in usual if getattr(run.problem, k) != usual[k]]
    return " ".join([variants.series(run), *odd])


def against_size(runs: Sequence[Run]) -> Figure | None:
    series = partial(_series, Variants(runs))
    families = {
        name: same
        for name, same in grouped(runs, family).items()
        if any(len(set(map(size, one))) > 1 for one in grouped(same, series).values())
    }
    if not families:
        return None
    title = "Speed against size, at each kernel's best setting"
    with panels(title, [*families], runs, 2, 5.5) as grid:
        for axes, same in zip(grid.axes, families.values(), strict=False):
            lines = {name: best_or_failed(one, size) for name, one in grouped(same, series).items()}
            for name, points in lines.items():
                grid.line(axes, name, points)
            size_axis(axes, map(size, same), "N (elements)")
            speed_axis(axes, values_of(lines.values()))
    return grid.figure


def _bars(
    title: str, runs: Sequence[Run], value: Value, label: str, faster: bool = True, note: str = ""
) -> Figure | None:
    if not any(map(is_timed, runs)):
        return None
    parts, series = [], Variants(runs).series
    for name, same in grouped(runs, family).items():
        shapes = list(grouped(sorted(same, key=lambda r: r.flops or 0), shape).items())
        step = -(-len(shapes) // MOST_GROUPS)
        groups = {text: best_or_failed(one, series) for text, one in shapes[::-step][::-1]}
        cut = f"\nOnly {len(groups)} of {len(shapes):,} shapes are shown." if step > 1 else ""
        parts += [(name + cut, part) for part in in_parts(groups, MOST_GROUPS, 4)]
    with panels(title, [heading for heading, _ in parts], runs, 1, 10) as grid:
        grid.notes += [note] if note else []
        for axes, (_, groups) in zip(grid.axes, parts, strict=False):
            grid.bars(axes, groups, value, faster)
            speed_axis(axes, values_of(groups.values(), value), label)
            if "%" in label:
                axes.axhline(100, color=style.INK, linewidth=0.8, linestyle="--")
    return grid.figure


def bars(runs: Sequence[Run]) -> Figure | None:
    title = "The best setting of each kernel"
    if all(run.gflops or has_failed(run) for run in runs):
        return _bars(title, runs, speed, SPEED)
    return _bars(title, runs, _milliseconds, "Time (ms)", faster=False)


def share(runs: Sequence[Run]) -> Figure | None:
    variants, unplaced = Variants(runs), set(map(id, of_no_known_device(runs)))
    vendors = [run for run in runs if _VENDOR.match(run.kernel)]
    has_cpu_library = not all(map(on_gpu, vendors))

    def conditions(run: Run) -> tuple[object, ...]:
        """A peer must have the first three in common, and has as many more as it can."""
        cells = variants.cells(run)
        is_on_gpu = (None if has_cpu_library else True) if id(run) in unplaced else on_gpu(run)
        device = is_on_gpu, cells.get("GPU"), cells.get("CPU")
        return run.problem, device, cells.get("cold"), run.threads, variants.key(run)

    def peers_by(count: int) -> dict[tuple[object, ...], Run]:
        return fastest(vendors, lambda run: conditions(run)[:count])

    peers = peers_by(5) | peers_by(4) | peers_by(3)

    def peer_of(run: Run) -> Run | None:
        own = conditions(run)
        return peers.get(own) or peers.get(own[:4]) or peers.get(own[:3])

    def percent(run: Run) -> float:
        if run.baseline:
            return 100 * run.baseline.ratio
        peer = peer_of(run)
        return 100 * speed(run) / peer.gflops if peer and peer.gflops else 0

    others = [run for run in runs if not _VENDOR.match(run.kernel)]
    compared = {family(run) for run in others if percent(run)}
    shown = [r for r in others if percent(r) or (has_failed(r) and family(r) in compared)]
    notes = []
    if len(shown) < len(others):
        left_out = units.plural(len(others) - len(shown), "point")
        notes.append(f"Left out: {left_out} with no like run of the library.")
    pairs = ((run, peer_of(run)) for run in shown if is_timed(run) and not run.baseline)
    if any(peer and peer.threads != run.threads for run, peer in pairs):
        notes.append("Some kernels have another number of threads than the library.")
    title = "Share of NumPy's or cuBLAS's speed"
    return _bars(title, shown, percent, "Share of the library (%)", note=" ".join(notes))


def _with_copies(run: Run) -> float:
    copies = run.transfers.pageable if run.transfers else None
    return _milliseconds(run) + (1e3 * (copies.upload_s + copies.download_s) if copies else 0)


def _milliseconds(run: Run) -> float:
    return 1e3 * run.time.median_s if run.time else 0


def crossover(runs: Sequence[Run]) -> Figure | None:
    unplaced = {id(run): run.kernel for run in of_no_known_device(runs)}
    families = grouped((run for run in runs if is_timed(run) and id(run) not in unplaced), family)
    both = {name: same for name, same in families.items() if len(set(map(on_gpu, same))) == 2}
    if not both:
        return None
    variants = Variants(runs)
    with panels("Where the GPU overtakes the CPU", [*both], runs, 2, 5.5) as grid:
        if unplaced:
            left_out = units.plural(len(set(unplaced.values())), "kernel")
            grid.notes.append(f"Left out: {left_out} whose device the file does not give.")
        for axes, same in zip(grid.axes, both.values(), strict=False):
            sides = grouped(same, lambda run: (on_gpu(run), _in_brackets(variants.words(run))))
            lines = {key: fastest(sides[key], size) for key in sorted(sides)}
            notes = []
            for (is_gpu, words), points in lines.items():
                name = f"fastest {'GPU' if is_gpu else 'CPU'} kernel{words}"
                grid.line(axes, name, points, _milliseconds)
                if is_gpu:
                    copied = {n: run for n, run in points.items() if run.transfers}
                    grid.line(axes, f"{name}, with pageable copies", copied, _with_copies)
                    cpu = _rivals(same, sides[is_gpu, words][0])
                    notes.append(_ahead(f"GPU{words}", cpu, points, _milliseconds))
                    notes += [_ahead("with copies", cpu, copied, _with_copies)] if copied else []
            text = "\n".join(lettering.wrap(note, grid.width - 1.2, 9) for note in notes)
            axes.text(0.02, 0.98, text, transform=axes.transAxes, va="top")
            size_axis(axes, map(size, same), "N (elements)")
            axes.set_ylabel("Time (ms)")
            style.log_axis(axes, "y")
    return grid.figure


def _in_brackets(words: str) -> str:
    return f" ({words})" if words else ""


def _rivals(runs: Sequence[Run], gpu: Run) -> dict[int, Run]:
    """At each size, the fastest run on a CPU whose caches were as cold or as warm."""
    cold = bool(gpu.settings.get("cold"))
    return fastest(
        (r for r in runs if not on_gpu(r) and bool(r.settings.get("cold")) == cold), size
    )


def _ahead(name: str, cpu: dict[int, Run], gpu: dict[int, Run], time: Any) -> str:
    if not (sizes := sorted(cpu.keys() & gpu.keys(), reverse=True)):
        return f"{name}: no size in common"
    won = list(itertools.takewhile(lambda n: time(gpu[n]) < _milliseconds(cpu[n]), sizes))
    return f"{name}: ahead from N={won[-1]}" if won else f"{name}: behind at N={sizes[0]}"


class Kind(NamedTuple):
    draw: Callable[[Sequence[Run]], Figure | None]
    needs: str


KINDS = {
    "size": Kind(against_size, "a kernel at two sizes"),
    "tiles": Kind(setting_plots.tiles, "two values of a numeric parameter"),
    "heatmap": Kind(setting_plots.heatmap, "two values each of two parameters"),
    "counters": Kind(setting_plots.counters, "miss rates or IPC at two values of a parameter"),
    "threads": Kind(setting_plots.threads, "two thread counts"),
    "vectorize": Kind(setting_plots.vectorize, "a sweep with --vectorize on,off"),
    "bars": Kind(bars, "a timed run"),
    "share": Kind(share, "numpy or cupy among the kernels, or a sweep with --baseline"),
    "crossover": Kind(crossover, "CPU and GPU kernels; --baseline adds the transfers"),
}


def draw(
    runs: Sequence[Run], kinds: Iterable[str] = KINDS, narrow: bool = False
) -> dict[str, Figure]:
    """Those of the kinds that the runs allow. Only `bars` can do without speeds."""
    points = merged_repeats([run for run in runs if run.time or has_failed(run)])
    rated = [run for run in points if run.problem and (run.gflops or has_failed(run))]
    figures, context = {}, copy_context()
    context.run(NARROW.set, narrow)
    context.run(SERIES.set, [*dict.fromkeys(map(Variants(points).series, points))])
    for name in kinds:
        usable = points if name == "bars" else rated
        if any(map(is_timed, usable)) and (figure := context.run(KINDS[name].draw, usable)):
            figures[name] = figure
    return figures
