"""Collect comparisons and the points that have none, and decide whether a gate passes."""

from collections.abc import Sequence

from ..core import units
from ..core.errors import InputError
from ..core.run import FAILED, IN_DOUBT, Run
from ..readers.titles import ERROR_TITLE
from .compare import Comparison, Comparisons, Failure, compare, differences
from .pairing import Pair, as_points, has_failed, is_timed, pairs

WORDS = {
    "timeout": "timed out",
    "less-accurate": "less accurate than the baseline",
    "in-doubt": "may have failed",
}

ERROR_GROWTH = 100  # another order of summing stays under this, and a narrower format does not
ERROR_AFTER_NONE = 0.01  # beside an exact result, less than this may be rounding


def add_comparison(result: Comparisons, found: Comparison, old: Run, new: Run) -> None:
    result.comparisons.append(found)
    result.warnings += differences(old, new)
    is_narrow_too = old.convention and old.convention.dtype
    if new.convention and new.convention.less_accurate and not is_narrow_too:
        detail = f"{found.candidate} reaches only the accuracy of {new.convention.dtype}."
        result.failures.append(Failure(found.candidate, found.problem, "less-accurate", detail))
    doubts = [[text for text in run.warnings if text.startswith(IN_DOUBT)] for run in (old, new)]
    if doubts[1] and not doubts[0]:
        result.failures.append(Failure(found.candidate, found.problem, "in-doubt", doubts[1][0]))
    for title in filter(ERROR_TITLE.fullmatch, old.observed):
        before, after = old.observed[title], new.observed.get(title)
        if isinstance(before, str) or not isinstance(after, int | float):
            continue
        if abs(after) > ERROR_GROWTH * abs(before):
            detail = f"{_at(new, found.candidate)} has {title}={after:g}, against {before:g}."
            result.warnings.append(detail)
            if before or abs(after) > ERROR_AFTER_NONE:
                failure = Failure(found.candidate, found.problem, "less-accurate", detail)
                result.failures.append(failure)


def add_failure(result: Comparisons, run: Run, name: str) -> None:
    """For a run that should have had a time."""
    status = "skipped" if run.status == "skipped" else "missing"
    if has_failed(run):
        status = run.status if run.status in FAILED else "wrong"
    _add(result, Failure(name, _problem(run), status, _why_untimed(run, name)))


def _add(result: Comparisons, failure: Failure) -> None:
    result.failures.append(failure)
    result.warnings.append(failure.detail)


def add_stored(
    result: Comparisons,
    runs: tuple[Sequence[Run], Sequence[Run]],
    titles: tuple[str, str],
    limit: float | None,
    is_one_kernel: bool = False,
) -> None:
    """Compare two sets of runs that were made apart, point by point.

    A candidate that `is_one_kernel`, measured now, does not lack a study's other kernels.
    """
    points = [as_points(one) for one in runs]
    matched = [(old, new) for old, new in pairs(*points) if new or not is_one_kernel]
    if not any(old and new for old, new in matched):
        raise InputError(
            f"{titles[0]} and {titles[1]} have no problem in common.",
            "Compare runs of the same shape and dtype.",
        )
    paired = {id(run) for pair in matched for run in pair}
    for title, own in zip(titles, points, strict=True):
        if not is_one_kernel and (left := sum(id(run) not in paired for run in own)):
            result.warnings.append(
                "The two share no point, so each problem's fastest runs are compared. That leaves "
                f"out {units.plural(left, 'point')} of {title}."
            )
    if differing := _differing_params(matched):
        result.warnings.append(f"Runs that differ in {', '.join(differing[:10])} are compared.")
    several = any(len({run.threads for run in one if run.threads}) > 1 for one in runs)

    def name(run: Run, side: int) -> str:
        threads = f", {units.plural(run.threads, 'thread')}" if several and run.threads else ""
        vectorize = " vectorize=off" if run.settings.get("vectorize") is False else ""
        return f"{run.label}{vectorize}{threads} ({titles[side]})"

    for old, new in matched:
        if old and is_timed(old) and not (new and _is_same_shape(old, new)):
            detail = f"{_at(old, name(old, 0))} is missing from {titles[1]}."
            _add(result, Failure(name(old, 0), _problem(old), "missing", detail))
        if not new:
            continue
        if old and is_timed(old) and is_timed(new):
            found = compare(old, new, (name(old, 0), name(new, 1)), limit=limit)
            add_comparison(result, found, old, new)
        elif (old and is_timed(old)) or (has_failed(new) and not (old and has_failed(old))):
            add_failure(result, new, name(new, 1))
        elif old and has_failed(old) and len(matched) == 1:
            add_failure(result, old, name(old, 0))
            if has_failed(new):
                add_failure(result, new, name(new, 1))
        elif old and has_failed(old) and has_failed(new):
            result.warnings.append(f"It failed before too: {_why_untimed(new, name(new, 1))}")
        elif old and is_timed(new):
            result.warnings.append(f"There is no baseline: {_why_untimed(old, name(old, 0))}")
        elif not old and new.status == "skipped":
            result.warnings.append(f"A new point is left out: {_why_untimed(new, name(new, 1))}")
    if added := sum(1 for old, new in matched if new and is_timed(new) and not old):
        result.warnings.append(f"{titles[1]} has {units.plural(added, 'new point')}, not compared.")
        if any(old and not new for old, new in matched):
            result.warnings.append(
                "If points differ only in a measured column, give --columns ignore=COLUMN."
            )


def _differing_params(matched: Sequence[Pair]) -> list[str]:
    """Between runs of one kernel that both have times."""
    names = {
        name
        for old, new in matched
        if old and new and old.kernel == new.kernel and is_timed(old) and is_timed(new)
        for name in old.params | new.params
        if old.params.get(name) != new.params.get(name)
    }
    return sorted(names)


def conclude(result: Comparisons, limit: float | None) -> None:
    """Without a gate only a kernel that failed counts; with one, all that is not shown to pass."""
    result.warnings = list(dict.fromkeys(result.warnings))
    result.failed = any(one.status in FAILED for one in result.failures)
    if not result.comparisons and not result.failed:
        is_for_the_gate = limit is not None and result.failures
        if not (is_for_the_gate or any(map(has_failed, result.runs))):
            cause = result.failures[0].detail if result.failures else "No pair of runs has times."
            raise InputError(cause, "There is nothing to compare: give runs that can be timed.")
        result.failed = True
    if limit is None:
        return
    reasons = [
        f"{_named(one.kernel, one.problem)} {WORDS.get(one.status, one.status)}"
        for one in result.failures
    ]
    for one in result.comparisons:
        name, allowed = _named(one.candidate, one.problem), units.percent(limit)
        if not one.conclusive:
            reasons.append(f"{name} inconclusive, since {allowed} slower is not ruled out")
        elif not one.within_limit:
            reasons.append(f"{name} slower by more than {allowed}")
    if not result.comparisons and not reasons:
        reasons.append("no point has a speed on both sides")
    result.failed = bool(reasons)
    result.gate = f"failed: {'; '.join(dict.fromkeys(reasons))}" if reasons else "passed"


def _is_same_shape(old: Run, new: Run) -> bool:
    """Two single runs are compared whatever they are, but another shape is another point."""
    return not (old.flops and new.flops) or _shape(old) == _shape(new)


def _shape(run: Run) -> tuple[int, ...] | None:
    problem = run.problem
    return (problem.M, problem.N, problem.K, problem.batch) if problem else None


def _problem(run: Run) -> str | None:
    return str(run.problem) if run.problem else None


def _named(name: str, problem: str | None) -> str:
    return f"{name} at {problem}" if problem and problem not in name else name


def _at(run: Run, name: str) -> str:
    return _named(name, _problem(run))


def _why_untimed(run: Run, name: str) -> str:
    if run.status in (*FAILED, "skipped"):
        return _at(run, name) + run.failure.removeprefix(run.kernel)
    return f"{_at(run, name)} {'is wrong' if has_failed(run) else 'has no time'}."
