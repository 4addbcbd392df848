from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

from ..analysis import compare as analysis
from ..analysis.roofline import labels
from ..core import units
from ..core.errors import InputError
from ..core.options import Options, documented
from ..core.run import Run
from ..core.settings import Case
from ..measure.race import race
from .perf import perf, prepared
from .sources import check_params_used, listed, saved_runs, told_apart


@documented
def compare(
    *sources: Any,
    N: int = 1024,
    fail_if_slower: float | str | None = None,
    **settings: Unpack[Options],
) -> analysis.Comparisons:
    """Compare kernels, measured in turn, or saved runs and studies. The first is the baseline.

    `fail_if_slower` is a percentage, such as 5 or "5%": `failed` is set when a candidate is slower
    with confidence and takes more than that much longer.
    """
    items = told_apart([item for source in sources for item in listed(source)])
    limit = _percentage(fail_if_slower)
    if len(items) < 2:
        raise InputError("compare needs two things.", "Give two kernels, or two files.")
    found = [saved_runs(item) for item in items]
    result = analysis.Comparisons(comparisons=[], runs=[])
    given = {k: v for k, v in settings.items() if v is not None}
    if all(runs is None for runs in found):
        _measure(result, [prepared(Case.of(item, N, given | {"lenient": True})) for item in items])
    else:
        _match(
            result,
            items,
            [
                runs or _measure_on_same_problems(item, found, given)
                for item, runs in zip(items, found, strict=True)
            ],
        )
    result.warnings = list(dict.fromkeys(result.warnings))
    if limit is not None:
        slow = [
            c for c in result.comparisons if c.verdict == "slower" and 1 / c.speedup > 1 + limit
        ]
        names = ", ".join(dict.fromkeys(c.candidate for c in slow))
        why = "a kernel has no speed"
        if slow:
            why = f"{names} slower by more than {units.percent(limit)}"
        elif rougher := _less_accurate(result.runs):
            why = f"{rougher} is less accurate than the baseline"
        result.failed |= bool(slow or _less_accurate(result.runs))
        result.gate = f"failed: {why}" if result.failed else "passed"
    return result


def _less_accurate(runs: list[Run]) -> str | None:
    """A kernel that reaches only a narrower format's accuracy, where the first does better."""
    rough = [run.kernel for run in runs if run.convention and run.convention.less_accurate]
    first = runs[0].convention if runs else None
    return rough[0] if rough and not (first and first.dtype) else None


def _percentage(value: float | str | None) -> float | None:
    if value is None:
        return None
    try:
        if (share := float(str(value).rstrip("% ").replace(",", ".")) / 100) >= 0:
            return share
    except ValueError:
        pass
    raise InputError(f"'{value}' is not a percentage.", "Write --fail-if-slower 5%.")


def _measure(result: analysis.Comparisons, cases: list[Case]) -> None:
    entrants = race(cases)
    result.runs = [entrant.run for entrant in entrants]
    check_params_used(cases[0].settings.params, result.runs)
    names, first = labels(result.runs), entrants[0]
    for name, entrant in zip(names, entrants, strict=True):
        if not entrant.run.time:
            result.failed = True
            result.warnings.append(
                f"{name} is wrong, so it has no speed: {entrant.run.verification.detail}"
            )
        elif entrant is not first and first.run.time:
            rounds, together = (first.rounds, entrant.rounds), first.process == entrant.process
            result.comparisons.append(
                analysis.compare(first.run, entrant.run, (names[0], name), rounds, together)
            )
            result.warnings += analysis.differences(first.run, entrant.run)
        result.warnings += entrant.run.warnings_except("noise")  # the rounds have their own


def _measure_on_same_problems(
    kernel: Any, found: list[list[Run] | None], settings: dict[str, Any]
) -> list[Run]:
    """A kernel among files: run it on each problem of the first file."""
    runs = next(runs for runs in found if runs)
    shapes = dict.fromkeys((run.problem, run.threads) for run in runs if run.problem)
    plans: list[dict[str, Any]] = [
        {"baseline": False, "threads": threads} | settings | vars(problem)
        for problem, threads in shapes
    ]
    return [perf(kernel, **plan) for plan in plans]


def _match(result: analysis.Comparisons, items: list[Any], groups: list[list[Run]]) -> None:
    result.runs = [run for runs in groups for run in runs]
    titles = [
        Path(item).name if isinstance(item, str | Path) else f"#{n}"
        for n, item in enumerate(items, 1)
    ]
    for title, runs in zip(titles[1:], groups[1:], strict=True):
        pairs = list(_pairs(groups[0], runs))
        if not pairs:
            raise InputError(
                f"{titles[0]} and {title} have no problem in common.",
                "Compare runs of the same shape and dtype.",
            )
        if len(pairs) < max(len(groups[0]), len(runs)):
            result.warnings.append(f"Only {len(pairs)} runs of {titles[0]} and {title} pair up.")
        for old, new in pairs:
            names = (f"{old.label} ({titles[0]})", f"{new.label} ({title})")
            if old.time and new.time:
                result.comparisons.append(analysis.compare(old, new, names))
                result.warnings += analysis.differences(old, new)
            else:
                lacking = new if old.time else old
                result.failed |= lacking.status not in ("ok", "skipped") and (
                    lacking is new or len(pairs) == 1
                )
                result.warnings.append(f"{names[lacking is new]} has no time ({lacking.status}).")
    if not result.comparisons and not result.failed:
        raise InputError(result.warnings[-1], "Give runs that were timed.")


def _pairs(old: list[Run], new: list[Run]) -> Iterator[tuple[Run, Run]]:
    """Pair the same points; failing that, the fastest run of each problem."""
    if len(old) == len(new) == 1:
        yield old[0], new[0]
        return

    def point(run: Run) -> object:
        return (
            run.kernel,
            run.problem,
            run.threads,
            str(sorted(run.params.items())),
            run.settings.get("vectorize"),
        )

    def slowest_first(runs: list[Run]) -> list[Run]:
        return sorted(runs, key=lambda run: -run.time.median_s if run.time else -1e300)

    for key in (point, lambda run: run.problem):
        before, after = ({key(run): run for run in slowest_first(runs)} for runs in (old, new))
        if common := [k for k in dict.fromkeys(map(key, old)) if k in after]:
            yield from ((before[k], after[k]) for k in common)
            return
