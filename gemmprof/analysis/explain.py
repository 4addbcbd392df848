"""From evidence to annotated lines and ranked findings."""

from ..core import units
from ..core.evidence import Evidence, Explanation, Finding, SourceLine
from . import cpu_rules, gpu_rules
from .context import Context

# Tuned libraries reach 70% to 90% of the peak, so past these nothing simple is left to gain.
NEAR_PEAK, NEAR_LIBRARY = 0.6, 0.75


def explain(evidence: Evidence) -> Explanation:
    result = Explanation(run=evidence.run, warnings=list(evidence.run.warnings))
    if not evidence.run.time:
        return result
    c = Context(evidence)
    peak = near_peak(c)
    if evidence.run.threads is None:
        rules = gpu_rules.AROUND_THE_KERNEL + (() if peak else gpu_rules.IN_THE_KERNEL)
    else:
        rules = () if peak else cpu_rules.RULES
    findings = [finding for rule in rules for finding in rule(c)]
    result.findings = sorted(findings + ([peak] if peak else []), key=lambda finding: -finding.cost)
    result.lines, result.share_source = _lines(c), c.share_source
    total = c.native_samples
    largest = sorted(evidence.elsewhere.items(), key=lambda item: -item[1])
    result.elsewhere = {name: count / total for name, count in largest if count >= 0.01 * total}
    return result


def near_peak(c: Context) -> Finding | None:
    run = c.run
    best_share = (run.peak_share or 0) * c.time.median_s / (c.time.min_s or c.time.median_s)
    ratio = run.baseline.ratio if run.baseline else 0
    if best_share < NEAR_PEAK and ratio < NEAR_LIBRARY:
        return None
    parts = [f"{units.percent(run.peak_share)} of the measured peak"] if run.peak_share else []
    parts += [f"{units.figure(ratio)} of {run.baseline.kernel}'s speed"] if run.baseline else []
    return c.finding(
        "near-peak",
        c.hottest,
        0.0,
        f"It runs at {' and '.join(parts)}.",
        "No simple change is left. More speed needs more hardware, a narrower format or less work.",
    )


def _lines(c: Context) -> list[SourceLine]:
    """Every line of the functions that did work, and any other line that did."""
    busy = {place for place in (*c.shares, *c.counts, c.evidence.home) if c.text(place)}
    places = set(busy)
    for file, first, last in c.evidence.spans:
        span = {(file, line) for line in range(first, last + 1)}
        places |= span if span & busy else set()
    lines = []
    for place in sorted(places):
        line = SourceLine(place[1], c.shares.get(place, 0.0), c.text(place), place[0])
        if counts := c.counts.get(place):
            line.misses, line.lanes = counts.traffic.misses, counts.lanes
        lines.append(line)
    return sorted(lines, key=lambda line: -line.share)
