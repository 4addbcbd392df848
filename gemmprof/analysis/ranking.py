"""Each kernel's best setting on each problem, and how far that choice can be trusted."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from ..core import units
from ..core.kernel import describe
from ..core.problem import Problem
from ..core.run import Run
from ..core.study import Best, Candidate
from ..core.waiting import BUSY
from .best import grouped
from .pairing import has_failed, is_timed, merged
from .variants import CHOSEN, Variants

MOST_TIES = 3

_OF_A_PROBLEM = ("M", "N", "K", "batch", "shape", "size", "dtype", "op")


class Ranking:
    """Runs compete only if they share their kernel, their problem and their other settings.

    A table may have hundreds of thousands of rows, so a contest is decided only when it is read.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.variants = Variants(runs)
        self._by_problem: dict[Problem | None, dict[Hashable, list[Run]]] = {}
        settings = self.variants.key

        def key(run: Run) -> Hashable:
            """A row of an unknown operation has its sizes among its parameters."""
            if run.problem:
                return settings(run)
            return settings(run), *map(run.params.get, _OF_A_PROBLEM)

        # The rows of a table share their problems, whose identity is far cheaper than their hash.
        for same in grouped(runs, lambda run: (id(run.problem), run.kernel, key(run))).values():
            first = same[0]
            contests = self._by_problem.setdefault(first.problem, {})
            contests.setdefault((first.kernel, key(first)), []).extend(same)

    def __len__(self) -> int:
        contests = (runs for same in self._by_problem.values() for runs in same.values())
        # One failed repeat fails its whole point.
        points = (_points(runs) if any(map(has_failed, runs)) else runs for runs in contests)
        return sum(any(map(is_timed, runs)) for runs in points)

    def __iter__(self) -> Iterator[tuple[Run, Best]]:
        """By problem, and within it from the fastest kernel down."""
        for contests in self._by_problem.values():
            found = filter(None, map(self._decide, contests.values()))
            yield from sorted(found, key=lambda pair: pair[1].median_s)

    def _decide(self, runs: list[Run]) -> tuple[Run, Best] | None:
        tried = _points([run for run in runs if run.status != "planned"])
        sound = [run for run in tried if not has_failed(run)]
        timed = [run for run in sound if run.time]
        run = min(timed, key=attrgetter("time.median_s"), default=None)
        if not (run and run.time):
            return None
        cells, setting = self.variants.cells(run), _setting(run)
        times = [one.time.median_s for one in runs if one.time and _setting(one) == setting]
        return run, Best(
            kernel=run.kernel,
            problem=str(run.problem or "unknown"),
            params=run.params,
            threads=run.threads,
            vectorize=run.settings.get(CHOSEN),
            median_s=run.time.median_s,
            gflops=None if run.replayed else run.gflops,
            verified=run.verification.passed,
            of=len(timed),
            settings={name: cell for name, cell in cells.items() if name != CHOSEN},
            ties=ties(run, timed),
            edges=edges(run, tried),
            failed=len(tried) - len(sound),
            busy=any((one.cpu_wait or 0) > BUSY for one in runs),
            repeats=len(times),
            range_s=(min(times), max(times)) if len(times) > 1 else None,
        )


def best_settings(runs: Sequence[Run]) -> list[Best]:
    return [best for _, best in Ranking(runs)]


def merged_repeats(runs: Sequence[Run]) -> list[Run]:
    """One run for each point. Runs from different machines, sources or files stay apart."""
    key = Variants(runs).key
    groups = grouped(runs, lambda run: (run.kernel, run.problem, key(run))).values()
    return [point for same in groups for point in _points(same)]


def _setting(run: Run) -> Hashable:
    return run.threads, run.settings.get(CHOSEN), *run.params, *run.params.values()


def _points(rivals: list[Run]) -> list[Run]:
    if len(set(map(_setting, rivals))) == len(rivals):
        return rivals
    repeats = grouped(rivals, _setting).values()
    return [same[0] if len(same) == 1 else merged(same) for same in repeats]


def _choice(run: Run) -> dict[str, Any]:
    """All that a best setting is chosen among."""
    switch = {True: "on", False: "off", None: "default"}[run.settings.get(CHOSEN)]
    return {"threads": run.threads, CHOSEN: switch} | run.params


def ties(best: Run, rivals: Iterable[Run]) -> list[str]:
    """The settings whose 95% interval meets the best one's, each by what it changes."""
    assert best.time
    own, slowest = _choice(best), (best.time.ci95_s or (0, best.time.median_s))[1]
    close = [
        (run.time.median_s, {k: v for k, v in _choice(run).items() if v != own.get(k)})
        for run in rivals
        if run.time and (run.time.ci95_s or (run.time.median_s,))[0] <= slowest
        if not has_failed(run)
    ]
    return [describe(changes) for _, changes in sorted(close, key=lambda one: one[0]) if changes]


def edges(best: Run, tried: Sequence[Run | Candidate]) -> dict[str, str]:
    """The numbers in its setting that are the "smallest" or "largest" tried, and could go on."""
    cpus = best.machine.cpu.usable if best.machine.cpu else None
    axes: dict[str, set[Any]] = {"threads": {one.threads for one in tried if isinstance(one, Run)}}
    axes |= {name: {one.params.get(name) for one in tried} for name in best.params}
    own, found = _choice(best), {}
    for name, given in axes.items():
        value, values = own[name], {one for one in given if type(one) in (int, float)}
        if type(value) not in (int, float) or len(values) < 2:
            continue
        is_every_cpu = name == "threads" and cpus is not None and value >= cpus
        if value == max(values) and values != {0, 1} and not is_every_cpu:
            found[name] = "largest"
        elif value == min(values) and value not in (0, 1):
            found[name] = "smallest"
    return found


def some_of(items: Iterable[str], most: int) -> str:
    """A list in a sentence, which says how many it leaves out."""
    listed = list(items)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def choice_notes(ties: Sequence[str], edges: dict[str, str]) -> list[str]:
    notes = [f"a tie with {some_of(ties, MOST_TIES)}"] if ties else []
    if edges:
        nouns = {"threads": "thread count"}
        ends = ", ".join(f"the {end} {nouns.get(name, name)}" for name, end in edges.items())
        notes.append(f"at the edge: {ends} tried")
    return notes


def repeat_notes(best: Best) -> list[str]:
    if not best.range_s:
        return []
    return [f"median of {best.repeats:,} runs, {' to '.join(map(units.seconds, best.range_s))}"]


def best_notes(best: Best) -> list[str]:
    failed = [f"{units.plural(best.failed, 'other setting')} failed"] if best.failed else []
    busy = ["the machine was busy"] if best.busy else []
    return repeat_notes(best) + failed + busy + choice_notes(best.ties, best.edges)
