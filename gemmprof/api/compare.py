from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..analysis import compare as analysis
from ..analysis.roofline import labels
from ..core import units
from ..core.errors import InputError
from ..core.run import Run
from ..core.settings import Case
from ..measure.race import race
from .perf import checked, perf
from .sources import check_params_used, listed, stored


def compare(
    *sources: Any, N: int = 1024, fail_if_slower: float | str | None = None, **settings: Any
) -> analysis.Comparisons:
    """Compare kernels, measured in turn, or saved runs and studies. The first is the baseline.

    `fail_if_slower` is a percentage, such as 5 or "5%": `failed` is set when a candidate is slower
    with confidence and takes more than that much longer.
    """
    items = [item for source in sources for item in listed(source)]
    limit = _percentage(fail_if_slower)
    if len(items) < 2:
        raise InputError("compare needs two things.", "Give two kernels, or two files.")
    found = [stored(item) for item in items]
    result = analysis.Comparisons(comparisons=[], runs=[])
    given = {k: v for k, v in settings.items() if v is not None}
    if all(runs is None for runs in found):
        _measure(result, [checked(Case.of(item, N, given | {"lenient": True})) for item in items])
    else:
        _match(
            result,
            items,
            [runs or _like(item, found, given) for item, runs in zip(items, found, strict=True)],
        )
    result.warnings = list(dict.fromkeys(result.warnings))
    if limit is not None:
        slow = [
            c for c in result.comparisons if c.verdict == "slower" and 1 / c.speedup > 1 + limit
        ]
        names = ", ".join(dict.fromkeys(c.candidate for c in slow))
        result.failed |= bool(slow)
        why = (
            f"{names} slower by more than {units.percent(limit)}"
            if slow
            else "a kernel has no speed"
        )
        result.gate = f"failed: {why}" if result.failed else "passed"
    return result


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
            rounds = (first.rounds, entrant.rounds)
            result.comparisons.append(
                analysis.compare(first.run, entrant.run, (names[0], name), rounds)
            )
            result.warnings += analysis.differences(first.run, entrant.run)
        result.warnings += [
            w for w in entrant.run.warnings if not w.startswith(("The timing", "Calls got"))
        ]


def _like(kernel: Any, found: list[list[Run] | None], settings: dict[str, Any]) -> list[Run]:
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
