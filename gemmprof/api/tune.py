import contextlib
import itertools
import math
import time
from dataclasses import replace
from typing import Any, Unpack

from .. import backends
from ..core.errors import InputError, KernelError, unknown
from ..core.kernel import Params, Value
from ..core.options import LaunchOptions, documented
from ..core.ranges import values
from ..core.settings import Case
from ..core.study import Tuning
from ..measure import tasks
from ..measure.path import Measurement
from ..study import tuned
from ..study.plan import MOST_POINTS
from ..study.search import SEARCH_SHARE, Proposer, final, search
from ..worker.process import Worker, environment


@documented
def tune(
    kernel: Any = "tiled",
    N: int = 1024,
    budget: float = 30.0,
    params: dict[str, Any] | None = None,
    **settings: Unpack[LaunchOptions],
) -> Tuning:
    """Find the fastest verified parameters in about `budget` seconds, and store them for `tuned`.

    `params` narrows, widens or fixes the values to search: {"B1": "16..512:x2", "B2": 8}.
    """
    began = time.monotonic()
    case = Case.of(kernel, N, settings | {"budget": budget, "counters": "none", "baseline": False})
    given = {name: values(value) for name, value in (params or {}).items()}
    if case.kernel.builtin and (obstacle := backends.obstacle(case.kernel.builtin.backend)):
        raise obstacle
    with Worker(environment(case)) as worker:
        ready = _settled(worker, case, given)
        space, valid, default = _space(worker, ready, given)
        proposer = Proposer(space, valid, case.settings.seed)
        tried = search(worker, ready, proposer, default, began + SEARCH_SHARE * budget)
        result = final(worker, ready, tried, default, began + budget)
    result.space, result.seconds = len(valid), time.monotonic() - began
    if len(tried) < min(len(valid), 2 + len(space)):
        result.warnings.append(
            f"The budget allowed {len(tried)} of {len(valid)} settings. Raise it."
        )
    try:
        result.stored = str(tuned.store(case, result))
    except InputError as error:
        result.warnings.append(f"Not stored for --tuned. {error.cause} Set GEMMPROF_DATA_DIR.")
    return result


def _settled(worker: Worker, case: Case, given: dict[str, list[Value]]) -> Case:
    """Every candidate is called as the first one that is right, so that none changes its dtype."""
    firsts = {name: choices[0] for name, choices in given.items()}
    for params in () if case.kernel.builtin else ({}, firsts) if firsts else ({},):
        with contextlib.suppress(KernelError, InputError):
            first = Measurement(worker, case.but(params=params))
            if first.passed and (found := first.case.convention):
                found = replace(found, multiple_of=None)  # one tile's
                return replace(case, convention=found, is_one_of_many=True)
    return case


def _space(
    worker: Worker, case: Case, given: dict[str, list[Value]]
) -> tuple[dict[str, list[Value]], list[Params], Params | None]:
    """The values of each parameter, their valid combinations, and the default one if allowed."""
    timeout = case.settings.timeout
    firsts = {name: choices[0] for name, choices in given.items()}
    declared = worker.call_on(
        tasks.search_space, case.but(params=firsts) if case.kernel.is_in_c else case
    )
    spelling = {name.lower(): name for name in declared}
    given = {spelling.get(name.lower(), name): choices for name, choices in given.items()}
    space: dict[str, list[Value]] = declared | given
    if not space:
        raise InputError(
            f"{case.kernel.name} has no parameters to tune.",
            "Give it a further argument, and its values with --param NAME=16..256:x2.",
        )
    if (count := math.prod(map(len, space.values()))) > MOST_POINTS:
        raise InputError(f"There are {count:,} combinations.", f"The limit is {MOST_POINTS:,}.")
    grid = [dict(zip(space, row, strict=True)) for row in itertools.product(*space.values())]
    cases = [case.but(params=one) for one in ({}, *grid)]
    plain, *resolved = worker.call(tasks.resolve_all, cases, timeout=timeout)
    for name in given.keys() - resolved[0].given.keys():
        raise unknown(f"{case.kernel.name} parameter", name, plain.params)
    valid = [one for one, found in zip(grid, resolved, strict=True) if not found.invalid]
    if not valid:
        raise InputError(resolved[0].invalid or "", "No combination is valid: give other values.")
    default = {name: plain.params[name] for name in space if name in plain.params}
    allowed = all(default.get(name) in choices for name, choices in given.items())
    return space, valid, default if allowed and not plain.invalid else None
