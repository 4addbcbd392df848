"""How each run's samples spread about its median."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ...analysis.roofline import labels
from ...core import units
from ...core.run import Run
from ..text.terminal import clean
from . import style

MOST_DOTS = 150  # evenly spaced quantiles stand for more samples


def draw_samples(runs: Run | Sequence[Run]) -> Figure | None:
    runs = [runs] if isinstance(runs, Run) else runs
    timed = [(name, r.time) for name, r in zip(labels(runs), runs, strict=True) if r.time]
    rows = [(name, time) for name, time in timed if time.samples_s]
    if not rows:
        return None
    with style.figure(8, 1.1 + 0.45 * len(rows)) as figure:
        axes, jitter = figure.add_subplot(), np.random.default_rng(0)
        for place, (_, time) in enumerate(rows):
            shares = np.linspace(0, 1, min(MOST_DOTS, len(time.samples_s)))
            dots = 100 * (np.quantile(time.samples_s, shares, method="nearest") / time.median_s - 1)
            heights = place + jitter.uniform(-0.28, 0.28, len(dots))
            axes.plot(dots, heights, "o", markersize=3, alpha=0.6, color=style.colour(place))
            if time.ci95_s:
                ends = [100 * (end / time.median_s - 1) for end in time.ci95_s]
                axes.plot(ends, [place] * 2, "|-", color=style.INK, markersize=14)
        axes.set_yticks(
            range(len(rows)),
            [
                f"{clean(name)[-36:]}\n{units.seconds(t.median_s)}, "
                f"{units.plural(len(t.samples_s), 'sample')}"
                for name, t in rows
            ],
        )
        label = "Time above or below the median (%); the bar is its 95% interval"
        axes.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    return figure
