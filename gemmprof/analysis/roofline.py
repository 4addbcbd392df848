"""Place runs under their ceilings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..core import traffic
from ..core.document import Document
from ..core.errors import InputError
from ..core.machine import Ceilings
from ..core.profile import Transfer
from ..core.run import Run
from .variants import labels

OLD_ROOFS = (
    "Some bandwidths were stored by an older gemmprof, which took the best of reading and writing. "
    "They may be twice what a reading kernel can get. Measure the kernels again."
)
NCU_DURATIONS = "Points from ncu use its durations, which are not speeds: use `perf` for those."
NARROW_SUMS = " This roof is for float32 sums; a GeForce is twice as fast with float16 sums."
ABOVE_THE_PEAK = 1.15


@dataclass
class Point:
    kernel: str
    gflops: float
    intensity: dict[str, float]  # operations for each byte that a level delivers
    source: str  # where the byte counts came from
    attainable_gflops: float
    bound: str  # "compute" or a level
    headroom: float  # attainable over reached
    label: str
    roof: int  # its place in `roofs`
    note: str | None = None
    read_share: dict[str, float] = field(default_factory=dict)  # of each level's bytes, if known
    run: int = 0  # its place in `runs`


@dataclass(kw_only=True)
class Roofline(Document):
    ROWS = "points"

    ceilings: Ceilings  # the highest of `roofs`
    points: list[Point]
    roofs: list[Ceilings]  # one for each device, format and thread count
    runs: list[Run] = field(repr=False)
    warnings: list[str] = field(default_factory=list)
    picture: str | None = None


def roofline(runs: Sequence[Run], warnings: Sequence[str] = ()) -> Roofline:
    roofs: dict[tuple[object, ...], Ceilings] = {}
    placed, notes = [], list(warnings)
    names = labels(runs)
    for number, run in enumerate(runs):
        if not (run.gflops and run.ceilings):
            notes.append(f"{names[number]} is left out: {_why_left_out(run)}")
            continue
        key = (run.ceilings.device, run.ceilings.dtype, run.ceilings.threads)
        roofs[key] = roofs.get(key, run.ceilings).raised_to(run.ceilings)
        placed.append((number, key))
        if is_above_the_peak(run):
            notes.append(
                f"{names[number]} is faster than the {run.ceilings.dtype} peak allows. Check "
                "--N and --dtype, and that it ran on this kind of device."
                + (NARROW_SUMS if run.ceilings.dtype == "float16" else "")
            )
    notes = list(dict.fromkeys(notes))
    if not placed:
        reasons = [note for note in notes if note != NCU_DURATIONS][-5:]
        raise InputError("\n".join(reasons) or "There are no runs.", "Nothing is left to draw.")
    notes += [
        f"No DRAM roof is known for {roof.device}. If `gemmprof machine --gpus` lists it, name it "
        "with `roofline --gpu`."
        for roof in roofs.values()
        if "DRAM" not in roof.bandwidth_gbs
    ]
    if any(roof.lacks_read_bandwidth for roof in roofs.values()):
        notes.append(OLD_ROOFS)
    return Roofline(
        ceilings=max(roofs.values(), key=lambda roof: roof.compute_gflops),
        points=[
            replace(place(runs[n], roofs[key], names[n], list(roofs).index(key)), run=n)
            for n, key in placed
        ],
        roofs=list(roofs.values()),
        runs=list(runs),
        warnings=notes,
    )


def is_above_the_peak(run: Run) -> bool:
    """Another tool's run, which these ceilings then do not describe."""
    most = ABOVE_THE_PEAK * run.ceilings.compute_gflops if run.ceilings else None
    return bool(run.imported_from and most and run.gflops and run.gflops > most)


def _why_left_out(run: Run) -> str:
    if run.gflops and run.machine.gpu:
        return f"no roof is known for {run.machine.gpu.name} in its number format."
    if run.gflops and run.problem and run.problem.format.result:
        return f"the roof in {run.problem.dtype} is measured on NVIDIA's GPUs only."
    if run.gflops:
        return "its GPU is not known. Name it with --gpu, or its column with --columns gpu=COLUMN."
    if run.time and run.problem:
        return "its operations are unknown; give --flops."
    if run.time:
        return "the file does not say its size; give --N."
    return run.error or run.verification.detail or "it has no time."


def place(run: Run, roof: Ceilings, label: str = "", index: int = 0) -> Point:
    assert run.flops and run.gflops and run.time
    moved, source, note = _bytes_by_level(run, roof)
    moved = {level: size for level, size in moved.items() if size > 0}
    transfers = _transfers(run, roof, moved, source)
    limits = {
        level: run.gflops * (run.time.median_s / seconds)
        for level, transfer in transfers.items()
        if (seconds := traffic.bound_seconds(run, roof, level, transfer))
    }
    # A level cannot deliver faster than its bandwidth: nearer caches served what the model missed.
    too_slow = [level for level, limit in limits.items() if limit < run.gflops]
    if too_slow and source != "hardware":
        note = f"too fast for its {source} {', '.join(too_slow)} traffic, which is left out"
        moved = {level: size for level, size in moved.items() if level not in too_slow}
        limits = {level: limit for level, limit in limits.items() if level not in too_slow}
    limits = {"compute": roof.compute_gflops} | limits
    bound = min(limits, key=limits.__getitem__)
    drawn = {level: roof.bandwidth_gbs[level] * run.flops / size for level, size in moved.items()}
    lowest = min(drawn, key=drawn.__getitem__, default=bound)
    if lowest != bound and drawn[lowest] * ABOVE_THE_PEAK < limits[bound]:
        why = f"it may pass the {lowest} roof for reads, by its writes or by what stays in a cache"
        note = f"{note}; {why}" if note else why
    return Point(
        kernel=run.kernel,
        gflops=run.gflops,
        intensity={level: run.flops / size for level, size in moved.items()},
        source=source,
        attainable_gflops=limits[bound],
        bound=bound,
        headroom=limits[bound] / run.gflops,
        label=label,
        roof=index,
        note=note,
        read_share={
            k: one.read / one.total for k, one in transfers.items() if one.read and k in moved
        },
    )


def _transfers(
    run: Run, roof: Ceilings, moved: dict[str, float], source: str
) -> dict[str, Transfer]:
    """Those bytes as reads and writes, where that is known."""
    known = traffic.least(run, roof) if source == "modelled" and run.problem else run.traffic
    return {level: known.get(level) or Transfer(size) for level, size in moved.items()}


def _bytes_by_level(run: Run, roof: Ceilings) -> tuple[dict[str, float], str, str | None]:
    """With their source, and a note."""
    counters = {level: run.counters.get(f"{level}-bytes") for level in roof.bandwidth_gbs}
    known = {k: c for k, c in counters.items() if c and c.value is not None and c.scope == "call"}
    if known and "cache" not in run.settings:  # traffic on another CPU says nothing of these roofs
        idle = [level for level, counter in known.items() if not counter.value]
        note = f"no {' or '.join(idle)} traffic: the operands stay in cache" if idle else None
        if run.simulation and run.simulation.compiler:
            note = "; ".join(
                filter(None, [f"its bytes are of {run.simulation.compiler}'s code", note])
            )
        return {k: c.value or 0 for k, c in known.items()}, [*known.values()][-1].source, note

    if not run.problem:
        return {}, "unavailable", "the file has no byte counts; --N would give a model's"
    moved = {level: float(one.total) for level, one in traffic.least(run, roof).items()}
    return moved, "modelled", "least possible traffic: each operand moved once"
