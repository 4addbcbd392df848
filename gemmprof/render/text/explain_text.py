"""Annotated source, then findings."""

import os
from itertools import groupby

from rich.console import Console
from rich.padding import Padding

from ...core import units
from ...core.evidence import Explanation, Finding, SourceLine, Trial
from .run_text import heading, simulation_note, summary
from .terminal import facts, table, text


def in_order(result: Explanation) -> list[tuple[str, list[SourceLine]]]:
    ordered = sorted(result.lines, key=lambda line: (line.file, line.line))
    files = [(file, list(lines)) for file, lines in groupby(ordered, lambda line: line.file)]
    return sorted(files, key=lambda item: -sum(line.share for line in item[1]))


def miss_levels(result: Explanation) -> list[str]:
    return (
        [cache.name for cache in result.run.simulation.caches[:-1]] if result.run.simulation else []
    )


def share_text(line: SourceLine) -> str:
    return units.percent(line.share) if line.share >= 0.002 else ""


def share_note(result: Explanation) -> str:
    source, _, detail = result.share_source.partition(": ")
    if source == "unavailable":
        return f"Lines have no times, since {detail}."
    return f"Line times come from {detail} ({source})."


def trial_text(trial: Trial) -> str:
    if trial.speedup is None:
        return f"{trial.change}: {trial.verdict}"
    interval = f" ({' to '.join(map(units.figure, trial.ci95))})" if trial.ci95 else ""
    return (
        f"{trial.change}: verified, {units.figure(trial.speedup)}x the speed{interval}, "
        f"{trial.verdict}"
    )


def finding_title(finding: Finding) -> str:
    cost = (
        f", could save about {units.percent(round(finding.cost, 2))} (modelled)"
        if finding.cost >= 0.005
        else ""
    )
    return f"{finding.rule}, {os.path.basename(finding.file)}:{finding.line}{cost}"


def show_explanation(out: Console, result: Explanation) -> None:
    out.print(text(heading(result.run), "bold"))
    out.print(facts(summary(result.run)))
    if not result.run.time:
        return
    levels = miss_levels(result)
    for file, lines in in_order(result):
        rows = [
            (
                text(share_text(line), "bold red" * (line.share > 0.2)),
                *(
                    (line.misses.get(level) and units.count(round(line.misses[level]))) or ""
                    for level in levels
                ),
                *[line.lanes] * bool(levels),
                text(line.line, "dim"),
                line.text,
            )
            for line in lines
        ]
        headers = (
            ">time",
            *(f">{level} miss" for level in levels),
            *[">lanes"] * bool(levels),
            ">",
        )
        out.print()
        out.print(table((*headers, os.path.basename(file)), rows))
    if result.elsewhere:
        places = ", ".join(f"{name} {units.percent(s)}" for name, s in result.elsewhere.items())
        out.print(text(f"Time in other code: {places}.", "dim"))
    out.print(text(share_note(result), "dim"))
    if result.run.simulation:
        out.print(text(simulation_note(result.run.simulation), "dim"))
    for number, finding in enumerate(result.findings, 1):
        out.print(text(f"\n{number}. {finding_title(finding)}", "bold"))
        tried = finding.trial and trial_text(finding.trial)
        rows_ = [("evidence", finding.evidence), ("change", finding.advice), ("tried", tried)]
        out.print(Padding(facts(rows_), (0, 0, 0, 3), expand=False))
    if not result.findings:
        out.print("\nNo rule applies. `gemmprof kernels` lists the ideas that lead to the peak.")
    elif any(finding.change and not finding.trial for finding in result.findings):
        out.print(text("\n--try measures the changes that need no edit.", "dim"))
