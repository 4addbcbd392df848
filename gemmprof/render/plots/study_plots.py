"""Plots that compare kernels, and the list of every kind of plot."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from ...analysis.best import fastest, grouped, on_gpu
from ...core.run import Run
from . import setting_plots, style
from .panels import SPEED, panels, size_axis, speed_axis

MOST_GROUPS = 16
_VENDOR = re.compile(r"(numpy|cupy|cublas|torch)(_(mul|add|matmul|cupy_matmul))?$")


def family(run: Run) -> str:
    return f"{run.problem.op}, {run.problem.dtype}" if run.problem else "unknown problem"


def shape(run: Run) -> str:
    return str(run.problem).removeprefix("add ").rpartition(" ")[0] or run.imported_from or ""


def size(run: Run) -> int:
    return run.problem.N if run.problem else 0


def _series(run: Run) -> str:
    """The kernel, with whatever of the shape does not follow N."""
    assert run.problem
    usual = {
        "M": run.problem.N,
        "K": run.problem.N if run.problem.operation.sums else 1,
        "batch": 1,
    }
    odd = [f"{k}={getattr(run.problem, k)}" for k in usual if getattr(run.problem, k) != usual[k]]
    return " ".join([run.kernel, *odd])


def against_size(runs: Sequence[Run]) -> Figure | None:
    families = {
        name: same
        for name, same in grouped(runs, family).items()
        if any(len(set(map(size, one))) > 1 for one in grouped(same, _series).values())
    }
    if not families:
        return None
    title = "Speed against size, at each kernel's best setting"
    with panels(title, [*families], 2, 5.5, len(set(map(_series, runs)))) as grid:
        for axes, same in zip(grid.axes, families.values(), strict=False):
            lines = {name: fastest(one, size) for name, one in grouped(same, _series).items()}
            for name, points in lines.items():
                grid.line(axes, name, points)
            size_axis(axes, map(size, same), "N (elements)")
            speed_axis(axes, [r.gflops or 0 for line in lines.values() for r in line.values()])
    return grid.figure


def _bars(
    title: str, runs: Sequence[Run], value: Callable[[Run], float], label: str, faster: bool = True
) -> Figure | None:
    if not (families := grouped(runs, family)):
        return None
    with panels(title, [*families], 1, 10, len({run.kernel for run in runs})) as grid:
        for axes, same in zip(grid.axes, families.values(), strict=False):
            shapes = list(grouped(sorted(same, key=lambda r: r.flops or 0), shape).items())
            step = -(-len(shapes) // MOST_GROUPS)
            groups = {
                name: {k: (r, value(r)) for k, r in fastest(one, lambda r: r.kernel).items()}
                for name, one in shapes[::step]
            }
            grid.bars(axes, groups, faster)
            speed_axis(axes, [v for group in groups.values() for _, v in group.values()], label)
            axes.set_xlabel(f"one shape in {step}" * (step > 1))
            if "%" in label:
                axes.axhline(100, color=style.INK, linewidth=0.8, linestyle="--")
    return grid.figure


def bars(runs: Sequence[Run]) -> Figure | None:
    title = "The best setting of each kernel"
    if all(run.gflops for run in runs):
        return _bars(title, runs, lambda run: run.gflops or 0, SPEED)
    return _bars(title, runs, lambda r: r.time.median_s * 1e3 if r.time else 0, "Time (ms)", False)


def share(runs: Sequence[Run]) -> Figure | None:
    vendors = [run for run in runs if _VENDOR.match(run.kernel)]
    alike = fastest(vendors, lambda run: (run.problem, on_gpu(run), run.threads))
    anyhow = fastest(vendors, lambda run: (run.problem, on_gpu(run)))

    def percent(run: Run) -> float:
        if run.baseline:
            return 100 * run.baseline.ratio
        key = (run.problem, on_gpu(run))
        peer = alike.get((*key, run.threads)) or anyhow.get(key)
        return 100 * (run.gflops or 0) / peer.gflops if peer and peer.gflops else 0

    others = [run for run in runs if not _VENDOR.match(run.kernel) and percent(run)]
    return _bars("Share of NumPy's or cuBLAS's speed", others, percent, "Share of the library (%)")


def _with_copies(run: Run) -> float:
    copies = run.transfers.pageable if run.transfers else None
    return _milliseconds(run) + (1e3 * (copies.upload_s + copies.download_s) if copies else 0)


def _milliseconds(run: Run) -> float:
    return 1e3 * run.time.median_s if run.time else 0


def crossover(runs: Sequence[Run]) -> Figure | None:
    both = {k: v for k, v in grouped(runs, family).items() if len(set(map(on_gpu, v))) == 2}
    if not both:
        return None
    with panels("Where the GPU overtakes the CPU", [*both], 2, 5.5) as grid:
        for axes, same in zip(grid.axes, both.values(), strict=False):
            cpu, gpu = (fastest((r for r in same if on_gpu(r) == g), size) for g in (False, True))
            copied = {n: run for n, run in gpu.items() if run.transfers}
            grid.line(axes, "fastest CPU kernel", cpu, _milliseconds)
            grid.line(axes, "fastest GPU kernel", gpu, _milliseconds)
            grid.line(axes, "the same, with pageable copies", copied, _with_copies)
            notes = [_ahead("GPU", cpu, gpu, _milliseconds)]
            notes += [_ahead("with copies", cpu, copied, _with_copies)] * bool(copied)
            axes.text(0.02, 0.98, "\n".join(notes), transform=axes.transAxes, va="top")
            size_axis(axes, map(size, same), "N (elements)")
            axes.set_ylabel("Time (ms)")
            style.log_axis(axes, "y")
    return grid.figure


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
