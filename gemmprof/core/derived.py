"""Counters that are ratios of others."""

from .run import Counter

RATIOS = {
    "IPC": ("instructions", "cycles"),
    "L1-miss-rate": ("L1-dcache-load-misses", "L1-dcache-loads"),
    "L2-miss-rate": ("L2-load-misses", "L2-loads"),
    "LLC-miss-rate": ("LLC-load-misses", "LLC-loads"),
    "branch-miss-rate": ("branch-misses", "branches"),
}


def derive(counters: dict[str, Counter]) -> None:
    """Add each ratio whose parts are listed. A hardware count is never divided by a model's."""
    for name, (above, below) in RATIOS.items():
        if above not in counters or below not in counters:
            continue
        top, bottom = counters[above], counters[below]
        if top.value is None or bottom.value is None:
            counters[name] = Counter.missing((top if top.value is None else bottom).reason or "")
        elif (top.source == "hardware") != (bottom.source == "hardware"):
            counters[name] = Counter.missing(f"{above} and {below} come from different sources")
        elif bottom.value == 0:
            counters[name] = Counter.missing(f"there were no {below}")
        else:
            counters[name] = Counter(
                top.value / bottom.value, top.source, scope=top.scope, error=top.error
            )
