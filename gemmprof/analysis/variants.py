"""What tells runs of one kernel apart, besides its problem, parameters and threads."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from ..core import units
from ..core.kernel import describe
from ..core.run import Run
from ..core.settings import Settings
from .best import grouped
from .pairing import INCIDENTAL

# A best setting is chosen among the values of `vectorize`, as among those of a parameter.
CHOSEN = "vectorize"
# These change how well a kernel is measured, not what is measured. `cache` changes its counters.
SAMPLING = frozenset(INCIDENTAL) - {"cache"}

Reader = Callable[[Run], str]


class Variants:
    """The settings that vary among some runs. Machines and versions of a source count as such."""

    def __init__(self, runs: Sequence[Run]) -> None:
        names = sorted({name for run in runs for name in run.settings})
        readers: dict[str, Reader] = {name: partial(_setting, name) for name in names}
        self._readers = {k: read for k, read in readers.items() if len(set(map(read, runs))) > 1}
        self._readers |= _circumstances(runs)
        self.names = list(self._readers)
        self._separating = [name for name in self.names if name not in (CHOSEN, *SAMPLING)]

    def cells(self, run: Run) -> dict[str, str]:
        return {name: read(run) for name, read in self._readers.items()}

    def key(self, run: Run) -> tuple[str, ...]:
        """Runs with different keys never share a row or a line."""
        if not self._separating:
            return ()
        return tuple([self._readers[name](run) for name in self._separating])

    def words(self, run: Run, names: Sequence[str] | None = None) -> str:
        """The same, without the defaults: "cold fastmath=off"."""
        cells = {name: self._readers[name](run) for name in names or self._separating}
        return _as_words({k: cell for k, cell in cells.items() if cell not in ("", _default(k))})

    def shared(self, run: Run) -> str:
        """Its parameters, and the settings that do not vary and are not the default."""
        names = [name for name in run.settings if name not in (*SAMPLING, *self.names)]
        own = {name: cell for name in names if (cell := _setting(name, run)) != _default(name)}
        parts = (describe(run.params), _as_words(own), "tuned" if run.tuned else "")
        return " ".join(filter(None, parts))

    def series(self, run: Run) -> str:
        words = self.words(run)
        return f"{run.kernel} ({words})" if words else run.kernel


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, Mapping):
        return ",".join(f"{name}={one}" for name, one in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _default(name: str) -> str:
    value = getattr(Settings, name, None)
    return "default" if value in (None, ()) else _as_text(value)


def _setting(name: str, run: Run) -> str:
    value = run.settings.get(name)
    return _default(name) if value is None else _as_text(value)


def _as_words(cells: Mapping[str, str]) -> str:
    """A flag that takes no value is its name alone."""
    return " ".join(
        name if cell == "on" and _default(name) == "off" else f"{name}={cell}"
        for name, cell in cells.items()
    )


def _circumstances(runs: Sequence[Run]) -> dict[str, Reader]:
    """Each is read only where it differs: a CPU kernel beside a GPU kernel needs no column."""
    everything = [run for run in runs if run.time]
    timed = list({_origin(run): run for run in everything}.values())
    found = {
        "GPU": _where_it_differs(timed, _gpu, lambda run: None),
        "CPU": _where_it_differs(timed, _cpu, lambda run: None),
        "backend": _where_it_differs(timed, lambda run: run.backend, lambda run: run.kernel),
        "source": _where_it_differs(timed, _source, lambda run: run.kernel),
        "file": _where_it_differs(timed, lambda run: run.imported_from, lambda run: run.kernel),
    }
    if found["file"]:  # files that hold different sizes of one kernel are one sweep
        files = grouped(everything, lambda run: (run.kernel, run.problem)).values()
        if all(len({run.imported_from for run in same}) == 1 for same in files):
            del found["file"]
    if 0 < sum(run.replayed for run in timed) < len(timed):
        found["clock"] = lambda run: "ncu" if run.replayed else ""
    return {name: read for name, read in found.items() if read}


def _origin(run: Run) -> Hashable:
    """The runs of a long table or study have few origins, so one run can stand for each."""
    clock, gpu, cpu = run.time and run.time.clock, run.machine.gpu, run.machine.cpu
    devices = gpu and gpu.name, cpu and cpu.name
    return run.kernel, devices, run.backend, run.source_hash, run.imported_from, clock


def _gpu(run: Run) -> str | None:
    return run.machine.gpu.name if run.machine.gpu else None


def _cpu(run: Run) -> str | None:
    return run.machine.cpu.name if run.machine.cpu and not run.machine.gpu else None


def _source(run: Run) -> str | None:
    return run.source_hash[:8] if run.source_hash else None


def _where_it_differs(
    runs: Sequence[Run], read: Callable[[Run], str | None], scope: Callable[[Run], Hashable]
) -> Reader | None:
    if len(set(map(read, runs)) - {None}) < 2:
        return None
    groups = grouped(filter(read, runs), scope)
    mixed = {name for name, same in groups.items() if len(set(map(read, same))) > 1}
    return (lambda run: (read(run) or "") if scope(run) in mixed else "") if mixed else None


def labels(runs: Sequence[Run]) -> list[str]:
    """Each run's kernel, with as much more as it takes to tell them apart."""
    names: dict[int, str] = {}
    problems_differ = len({run.problem for run in runs}) > 1
    for same in grouped(runs, lambda run: run.kernel).values():
        params_differ = len({run.label for run in same}) > 1
        threads_differ = any(
            len({run.threads for run in twins}) > 1
            for twins in grouped(same, lambda run: (run.label, run.problem)).values()
        )
        variants = Variants(same)
        settings = [name for name in variants.names if name not in SAMPLING]
        for run in same:
            parts = (
                run.label if params_differ else run.kernel,
                units.plural(run.threads, "thread") if threads_differ and run.threads else "",
                variants.words(run, settings),
                str(run.problem) if problems_differ and run.problem else "",
            )
            names[id(run)] = " ".join(filter(None, parts))
    return [names[id(run)] for run in runs]
