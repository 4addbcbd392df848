"""A run in one line, and the command that would measure it again."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..core import units
from ..core.reference import names_code
from ..core.report import Chapter, Verdict
from ..core.run import FAILED, Run
from ..core.study import Best
from . import outcomes
from .pairing import has_failed
from .ranking import Ranking, best_notes, merged_repeats
from .roofline import place
from .variants import Variants, labels

TOP_FINDINGS = 3
MOST_CHAPTERS = 12  # of one source; the tables and the plots have the rest
SWITCHES = ("vectorize", "fastmath", "boundscheck")


def choose_chapters(runs: Sequence[Run]) -> list[Chapter]:
    """Failures first. Then every point of a small file, or else each kernel's best settings."""
    winners = list(Ranking(runs))
    if len(runs) <= MOST_CHAPTERS // 2 or not winners:
        others = [run for run in runs if not has_failed(run)]
        points = merged_repeats([run for run in others if run.time])
        bests = {id(run): best for run, best in winners}
        rest = [Chapter(run, best=bests.get(id(run))) for run in points]
        rest += [Chapter(run) for run in others if not run.time]
    else:
        winners.sort(key=lambda pair: (-(pair[0].flops or 0), pair[1].median_s))
        turns = outcomes.in_turn(winners, lambda pair: pair[0].kernel)
        rest = [Chapter(run, best=best) for run, best in turns[:MOST_CHAPTERS]]
    failed = outcomes.failures(runs)[: max(MOST_CHAPTERS // 4, MOST_CHAPTERS - len(rest))]
    return [*map(Chapter, failed), *rest][:MOST_CHAPTERS]


def flags(settings: Mapping[str, Any]) -> list[str]:
    words: list[str] = []
    for key, value in settings.items():
        name = key.replace("_", "-")
        if name == "params":
            words += [word for k, v in value.items() for word in ("--param", f"{k}={v}")]
        elif name in SWITCHES and value is not None:
            words += [f"--{name}", "on" if value else "off"]
        elif value is True:
            words.append(f"--{name}")
        elif value is False:
            words += [f"--no-{name}"] if name in ("sample", "baseline", "flat") else []
        elif value is not None:
            many = isinstance(value, list | tuple)
            words += [f"--{name}", ",".join(map(str, value)) if many else str(value)]
    return words


def command_for(run: Run) -> str | None:
    if "command" in run.settings:
        return f"gemmprof perf -- {run.settings['command']}"
    nameable = names_code(run.kernel)
    if run.imported_from or not (run.problem and nameable):
        return None
    problem = run.problem
    usual = {"M": problem.N, "K": problem.N, "batch": 1, "dtype": "float32", "op": "matmul"}
    shape = {"N": problem.N} | {k: v for k, v in vars(problem).items() if v != usual.get(k, v)}
    settings = shape | {"threads": run.threads, "params": run.params} | run.settings
    return shlex.join(["gemmprof", "perf", "--kernel", run.kernel, *flags(settings)])


def _fixed(chapter: Chapter) -> list[str]:
    """Edits that were made and measured take the place of advice."""
    fix = chapter.explanation.fix if chapter.explanation else None
    return [
        f"`--fix` measured {units.figure(step.speedup)}x for {step.change}. {step.reason}"
        for step in (fix.steps if fix else ())
        if step.kept and step.speedup
    ]


def _findings(chapter: Chapter) -> list[str]:
    found = chapter.explanation.findings if chapter.explanation else []
    found = [one for one in found if not one.is_note] or found
    lines = [f"{f.rule} ({os.path.basename(f.file)}:{f.line}): {f.advice}" for f in found]
    if len(lines) <= TOP_FINDINGS:
        return lines
    more = units.plural(len(lines) - TOP_FINDINGS, "more finding")
    return [*lines[:TOP_FINDINGS], f"The page and `gemmprof explain` have {more}."]


def verdicts(chapters: Sequence[Chapter], runs: Sequence[Run]) -> list[Verdict]:
    """`runs` are all those of the report, of which the chapters may be a few."""
    variants, failing = Variants(runs), outcomes.failing_kernels(runs)
    names = labels([chapter.run for chapter in chapters])
    found = [_verdict(*pair, variants) for pair in zip(chapters, names, strict=True)]
    for one in found:
        if one.name in failing and one.result not in FAILED:
            failed, made = failing[one.name]
            one.warnings.insert(0, f"This kernel failed in {failed:,} of its {made:,} runs.")
    return found


def _verdict(chapter: Chapter, label: str, variants: Variants) -> Verdict:
    run, limit = chapter.run, None
    if has_failed(run):  # another tool's table may give it a time
        run = replace(run, time=None, gflops=None, peak_share=None, baseline=None)
    if run.gflops and run.ceilings:
        point = place(run, run.ceilings)
        if point.headroom >= 1 or not run.imported_from:
            limit = f"{point.bound}, {units.figure(point.headroom)}x away ({point.source} bytes)"
    detail = "Timed under ncu, so it has no speed." if run.replayed else run.error
    return Verdict(
        kernel=label.removesuffix(f" {run.problem}"),
        problem=str(run.problem) if run.problem else None,
        result=outcomes.outcome(run),
        detail=outcomes.reason(run) if has_failed(run) else detail,
        median_s=run.time.median_s if run.time else None,
        gflops=None if run.replayed else run.gflops,
        peak_share=run.peak_share,
        library_ratio=run.baseline.ratio if run.baseline else None,
        limit=limit,
        findings=_fixed(chapter) or _findings(chapter),
        command=command_for(run),
        name=run.kernel,
        setting=variants.shared(run),
        settings=variants.cells(run),
        threads=run.threads,
        gpu=run.machine.gpu.name if run.machine.gpu else None,
        notes=_choice(chapter.best) if chapter.best else [],
        warnings=run.warnings_except("missing", "convention"),
    )


def _choice(best: Best) -> list[str]:
    if best.of + best.failed < 2:
        return []
    chosen = f"The best of {best.of:,} settings" if best.of > 1 else "The only setting with a time"
    return ["; ".join([chosen, *best_notes(best)]) + "."]
