from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from .. import backends
from ..backends.driver import gpu_name
from ..core.errors import InputError, unknown
from ..core.options import documented
from ..core.ranges import values
from ..core.reference import refer_all, split_kernels
from ..core.run import Run
from ..core.settings import Settings
from ..core.storage import slug
from ..core.study import Study
from ..hardware import system
from ..study import resume, slurm
from ..study.local import Runner
from ..study.plan import Point, expand, plan
from ..study.plan_file import read_plan
from ..study.store import Store
from .perf import prepared
from .sources import check_not_input, listed

EXECUTORS = ("local", "slurm")
EXPORTS = (".csv", ".json")


@documented
def sweep(
    kernel: Any = None,
    N: Any = None,
    output: str | Path | bool | None = None,
    *,
    file: str | Path | None = None,
    dry_run: bool = False,
    retry_failed: bool = False,
    allow_changes: bool = False,
    wait: bool = True,
    **options: Any,
) -> Study:
    """Measure every combination of kernels, sizes, settings and parameters.

    `N`, `M`, `K`, `batch`, `dtype`, `threads`, `vectorize` and each of `params` take a value, a
    list, or text such as "4..256:x2". `output` is the study's folder, which the same call resumes;
    True names it after the kernels. `executor="slurm"` takes `partition`, `account`, `gpus`,
    `time`, `exclusive` and `jobs`. A TOML `file` gives defaults for all of these.
    """
    given = read_plan(Path(file)) if file else {}
    options |= {"kernel": kernel or None, "N": N, "output": None if output is True else output}
    params = given.get("params", {}) | (options.get("params") or {})
    given |= {k: v for k, v in options.items() if v is not None} | {"params": params}
    kernels = refer_all(split_kernels(listed(given.pop("kernel", "tiled"))))
    default = output is True and slug("study", *(Path(k.name).name for k in kernels[:4]))
    store, export = _places(given.pop("output", default), [file])
    cluster = _cluster(given, store)
    devices = values(given.pop("device")) if "device" in given else []
    for device in devices:
        Settings.of({"device": device})  # refuses a bad one

    cases = expand(kernels, {"baseline": False} | given)
    for same in cases:
        prepared(same[0].but(tuned=False))
        if same[0].settings.tuned:
            same[:] = map(prepared, same)
    obstacles = [k.builtin and backends.obstacle(k.builtin.backend) for k in kernels]
    if obstacles[0] and all(obstacles) and not (dry_run or cluster):
        raise obstacles[0]
    points = plan(cases)
    if dry_run or not store:
        old = store.read().runs if store else []
        todo, made = resume.pending(points, old, retry_failed, allow_changes), list[Run]()
        if not dry_run:
            Runner(made.append, devices).run(todo)
        return _study(points, [*old, *made], todo, store)

    with store.held():
        if cluster and wait:
            slurm.wait(store)  # tasks of an earlier call may still be at work
        old = store.read().runs
        todo = resume.pending(points, old, retry_failed, allow_changes)
        known = {run.point: run for run in old}
        for point in points:
            earlier = known.get(point.key)
            fresh = not earlier or earlier.source_hash != point.blank.source_hash
            if point.blank.status == "skipped" and fresh:
                store.append(point.ended("skipped", point.blank.error))
        job = None
        if not cluster:
            if todo and not allow_changes:
                resume.check_machine(old, system.describe(), gpu_name(0) if old else None)
            Runner(store.append, devices).run(todo)
        elif todo and not slurm.active(store):
            job = slurm.submit(store, todo, {run.point or "": run.created for run in old}, cluster)
        if cluster and wait:
            slurm.wait(store)
        saved = store.read()
        result = _study(points, saved.runs, todo, store)
        result.job, result.warnings = job, saved.warnings + result.warnings
        if cluster and any(run.status == "planned" for run in result.runs):
            result.warnings.append(
                f"Some points have no result yet. Slurm's logs are in {store.folder / slurm.LOGS}; "
                "the same command collects the rest."
            )
        result.files = [str(saved.save(store.folder / "runs.csv"))]
    result.files += [str(result.save(export))] if export else []
    return result


def _places(output: Any, inputs: list[Any]) -> tuple[Store | None, Path | None]:
    """`-o runs.csv` exports there, and keeps the study itself in runs.study."""
    if not output:
        return None, None
    path = Path(output)
    export = path if path.suffix.lower() in EXPORTS and not path.is_dir() else None
    check_not_input(export, inputs)
    store = Store(path.with_suffix(".study") if export else path)
    store.check()
    return store, export


def _cluster(given: dict[str, Any], store: Store | None) -> slurm.Slurm | None:
    executor = given.pop("executor", "local")
    for_slurm = {
        item.name: given.pop(item.name) for item in fields(slurm.Slurm) if item.name in given
    }
    if executor not in EXECUTORS:
        raise unknown("executor", executor, EXECUTORS)
    if executor == "local":
        if for_slurm:
            raise InputError(f"{next(iter(for_slurm))} is for Slurm.", "Add --executor slurm.")
        return None
    if not store:
        raise InputError("Slurm tasks need a study to write to.", "Give -o a shared folder.")
    cluster = slurm.Slurm(**for_slurm)
    cluster.check()
    return cluster


def _study(
    points: Sequence[Point], runs: Sequence[Run], todo: Sequence[Point], store: Store | None
) -> Study:
    known = {run.point: run for run in runs}
    mine = [known.get(point.key, point.blank) for point in points]
    valid = sum(point.blank.status != "skipped" for point in points)
    folder = str(store.folder) if store else None
    return Study(runs=mine, folder=folder, resumed=valid - len(todo))
