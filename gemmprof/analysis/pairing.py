"""Match the points of two sets of stored runs."""

import re
import statistics
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import replace

from ..core.run import FAILED, Run, Timing
from .best import fastest, grouped

Pair = tuple[Run | None, Run | None]  # None on the side that lacks the point

# Runs that differ only in these measure the same thing.
INCIDENTAL = (
    "reps",
    "budget",
    "timeout",
    "seed",
    "device",
    "counters",
    "events",
    "cache",
    "sample",
)
_FOLDER = re.compile(r"^[^:]*[/\\]")


def is_timed(run: Run) -> bool:
    return bool(run.time) and not has_failed(run)


def has_failed(run: Run) -> bool:
    return run.status in FAILED or run.verification.passed is False


def as_points(runs: Sequence[Run]) -> list[Run]:
    """One run for each point: repeated rows are its samples, and it has failed if one has."""

    def identity(run: Run) -> Hashable:
        gpu, clock = run.machine.gpu and run.machine.gpu.name, run.time and run.time.clock
        return _with_settings(run), gpu if gpus_differ else None, clock == "ncu"

    gpus_differ = len({run.machine.gpu.name for run in runs if run.machine.gpu}) > 1
    return [merged(same) for same in grouped(runs, identity).values()]


def merged(repeats: list[Run]) -> Run:
    """One run, whose samples are the times of these."""
    times = [run.time for run in repeats if run.time]
    if failed := next(filter(has_failed, repeats), None):
        return failed
    first = next((run for run in repeats if run.time), repeats[0])
    if len(times) < 2:
        return first
    time = Timing.of([one.median_s for one in times], clock=times[0].clock)
    # Rows that agree by chance, or are copies, know no more than the best of them says it does.
    if time.ci95_s and all(one.ci95_s for one in times):
        own = min((one.ci95_s[1] / one.ci95_s[0]) ** 0.5 for one in times if one.ci95_s)
        low, high = time.ci95_s
        time.ci95_s = min(low, time.median_s / own), max(high, time.median_s * own)
    waits = [run.cpu_wait for run in repeats if run.cpu_wait is not None]
    point = replace(first, cpu_wait=statistics.median_high(waits) if waits else None)
    if first.replayed:
        point.time = time
    else:
        point.set_time(time)
    return point


def pairs(old: Sequence[Run], new: Sequence[Run]) -> list[Pair]:
    """Each point with its counterpart. Sets with no point in common pair each problem's best."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    partners: dict[int, Run] = {}
    taken: set[int] = set()
    keys = list(KEYS)
    if labels := _labels_of_a_set(old, new):
        keys.insert(-1, lambda run: _point(run, folder=False, without=labels))
    for key in keys:
        after = grouped(new, key)
        for name, (one, *others) in grouped(old, key).items():
            is_clear = not others and len(after.get(name, ())) == 1
            if is_clear and id(one) not in partners and id(after[name][0]) not in taken:
                partners[id(one)] = after[name][0]
                taken.add(id(after[name][0]))
    if not partners:
        return _best_of_each_problem(old, new)
    found: list[Pair] = [(run, partners.get(id(run))) for run in old]
    return found + [(None, run) for run in new if id(run) not in taken]


def _labels_of_a_set(old: Sequence[Run], new: Sequence[Run]) -> set[str]:
    """Parameters such as a commit, which have one value in each set and so tell no points apart."""
    names = {name for run in (*old, *new) for name in run.params}
    values = {
        name: [{str(run.params.get(name)) for run in runs} for runs in (old, new)] for name in names
    }
    return {name for name, (a, b) in values.items() if len(a) == len(b) == 1 and a != b}


def _best_of_each_problem(old: Sequence[Run], new: Sequence[Run]) -> list[Pair]:
    """A failed run is not hidden behind another that is right."""
    before, after = (
        {run.problem: run for run in runs} | fastest(filter(is_timed, runs), lambda r: r.problem)
        for runs in (old, new)
    )
    found: list[Pair] = [(before.get(problem), after.get(problem)) for problem in before | after]
    return found + [(None, r) for r in new if has_failed(r) and r is not after[r.problem]]


def _point(
    run: Run, threads: bool = True, folder: bool = True, without: Container[str] = ()
) -> Hashable:
    return (
        run.kernel if folder else _FOLDER.sub("", run.kernel),
        run.problem,
        run.threads if threads else None,
        str(sorted(item for item in run.params.items() if item[0] not in without)),
        run.settings.get("vectorize"),
    )


def _with_settings(run: Run) -> Hashable:
    settings = sorted(item for item in run.settings.items() if item[0] not in INCIDENTAL)
    return _point(run), run.backend, str(settings)


# From the strictest to the loosest. A key pairs two runs only if no other has it. The looser ones
# are for two checkouts, for other defaults, and for runs that ended before those were known.
KEYS: tuple[Callable[[Run], Hashable], ...] = (
    lambda run: (_with_settings(run), run.machine.gpu and run.machine.gpu.name),
    _with_settings,
    _point,
    lambda run: _point(run, folder=False),
    lambda run: _point(run, threads=False, folder=False),
    lambda run: (_FOLDER.sub("", run.kernel), run.problem),
)
