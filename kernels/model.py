"""Choose a tiling by a model of its time, with no tuning run.

The model counts the slabs and tiles of the busiest multiprocessor, and the bytes that must move.
What each costs was fitted for every tiling by `benchmarks/fit.py`, and is kept in tilings.json.
"""

import json
import math
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gemmprof import Problem
from gemmprof.toolbox import GpuFacts, Params, current_gpu

from .grid import Division, blocks

TABLE = Path(__file__).with_name("tilings.json")
MOST_PART_BYTES = 256 << 20
# By the boundary that lines start on, in bytes. Those on smaller ones count as ragged instead.
STRADDLING = {16: 1.25, 32: 1.0, 64: 0.75}


class Counts(NamedTuple):
    """What a tiling has to do. `benchmarks/fit.py` puts an array in each field."""

    jobs: Any  # of the busiest multiprocessor: whole tiles, and parts of tiles
    slabs: Any  # of the same
    rounds: Any  # these two count only once the jobs that it holds at the same time
    slabs_in_turn: Any
    straddling: Any  # how badly the operands' lines cut across cache lines, from 0
    mean_slabs: Any  # over all multiprocessors
    memory_us: Any  # to move each matrix once, at the speed of DRAM
    operands_us: Any  # the same for A and B alone, or for the one that is split `ahead`
    ragged_us: Any  # and for those whose lines do not all start on 16-byte boundaries
    cached: Any  # how well the matrices fit in L2, from 0 to 1
    parts_us: Any  # to move the partial sums once
    is_split: Any
    is_ragged: Any
    is_c_ragged: Any
    is_flipped: Any  # B is stored by columns
    kilo_k: Any


class Costs(NamedTuple):
    """Times are in microseconds. The others are factors."""

    launch: float
    job: float
    slab: float
    shared_slab: float  # through what the multiprocessors share: L2, and the power limit
    lone_job: float  # these two are latencies, which jobs on one multiprocessor overlap
    lone_slab: float
    straddling_slab: float  # loads that each touch two cache lines
    memory: float
    cached_memory: float
    preparing: float  # the operands, in a pass of their own
    preparing_k: float
    ragged_slab: float
    ragged_job: float
    ragged_launch: float
    ragged_preparing: float
    flipped_slab: float
    adding_launch: float
    adding: float


class Tiling(NamedTuple):
    params: Params
    shared_bytes: int
    costs: Costs


class Choice(NamedTuple):
    microseconds: float
    params: Params


def tile_of(params: Params) -> tuple[int, int, int]:
    """Along M, N and K. These are a tiling's first three parameters."""
    rows, columns, depth, *_ = map(int, params.values())
    return rows, columns, depth


def counts(
    problem: Problem, by_columns: Collection[str], params: Params, splits: int, gpu: GpuFacts
) -> Counts:
    (BM, BN, BK), M, N, K = tile_of(params), problem.M, problem.N, problem.K
    size, per_us, resident = problem.format.itemsize, gpu.bytes_per_s / 1e6, int(params["resident"])
    division = Division.of(blocks(M, BM) * blocks(N, BN), splits, resident * gpu.processors)
    whole, parts = blocks(division.whole, gpu.processors), blocks(division.parts, gpu.processors)
    slabs, operands, result = blocks(K, BK), (M + N) * K * size, M * N * size
    prepared = (M if params["swap"] else N) * K * size if params.get("ahead") else operands
    lines = ((M if "A" in by_columns else K, M * K), (K if "B" in by_columns else N, K * N))
    ragged = sum(elements * size for length, elements in lines if length * size % 16)
    straddles = [STRADDLING.get(math.gcd(length * size, 128), 0) for length, _ in lines]
    whole_rounds, part_rounds = blocks(whole, resident), blocks(parts, resident)
    return Counts(
        jobs=whole + parts,
        slabs=whole * slabs + parts * blocks(slabs, splits),
        rounds=whole_rounds + part_rounds,
        slabs_in_turn=whole_rounds * slabs + part_rounds * blocks(slabs, splits),
        straddling=(BM * straddles[0] + BN * straddles[1]) / (BM + BN),
        mean_slabs=(division.whole + division.rest) * slabs / gpu.processors,
        memory_us=(operands + result) / per_us,
        operands_us=prepared / per_us,
        ragged_us=ragged / per_us,
        cached=1 / (1 + (2 * (operands + result) / gpu.l2_bytes) ** 4),
        parts_us=division.parts * min(BM, M) * min(BN, N) * max(size, 4) / per_us,
        is_split=division.parts > 0,
        is_ragged=ragged > 0,
        is_c_ragged=N * size % 16 > 0,
        is_flipped="B" in by_columns,
        kilo_k=K / 1000,
    )


def _smooth_max(*values: Any) -> Any:
    return sum(value**4 for value in values) ** 0.25


def microseconds(n: Counts, cost: Costs) -> Any:
    job = cost.ragged_job**n.is_c_ragged
    slab = cost.ragged_slab**n.is_ragged * cost.flipped_slab**n.is_flipped
    busy = job * n.jobs * cost.job + slab * (n.slabs * cost.slab + n.mean_slabs * cost.shared_slab)
    waiting = job * n.rounds * cost.lone_job + slab * n.slabs_in_turn * cost.lone_slab
    memory = n.memory_us * (cost.memory * (1 - n.cached) + cost.cached_memory * n.cached)
    return (
        cost.launch
        + _smooth_max(busy, waiting, memory, n.slabs * n.straddling * cost.straddling_slab)
        + n.operands_us * cost.preparing
        + n.kilo_k * cost.preparing_k
        + n.is_ragged * cost.ragged_launch
        + n.ragged_us * cost.ragged_preparing
        + n.is_split * (cost.adding_launch + n.parts_us * cost.adding)
    )


def splits_worth_trying(problem: Problem, params: Params, gpu: GpuFacts) -> list[int]:
    """Those that give each multiprocessor nearly the same number of parts, and leave none empty."""
    (BM, BN, BK), resident = tile_of(params), int(params["resident"])
    rest = blocks(problem.M, BM) * blocks(problem.N, BN) % (resident * gpu.processors)
    if not rest:
        return [1]
    slabs, most = blocks(problem.K, BK), MOST_PART_BYTES // (rest * BM * BN * 8)
    each = (*range(1, resident), *(waves * resident for waves in (1, 2, 3, 4)))
    wanted = {min(gpu.processors * parts // rest, most) for parts in each}
    return sorted({1, *(blocks(slabs, blocks(slabs, max(1, splits))) for splits in wanted)})


@cache
def _table() -> dict[str, list[Tiling]]:
    return {
        name: [Tiling(params, shared_bytes, Costs(*costs)) for params, shared_bytes, costs in rows]
        for name, rows in json.loads(TABLE.read_bytes())["tilings"].items()
    }


def tilings(rung: str, dtype: str) -> list[Tiling]:
    return _table().get(f"{rung} {'float16' if dtype == 'bfloat16' else dtype}", [])


def best(rung: str, problem: Problem, by_columns: Collection[str], given: Params) -> Choice | None:
    """The rung's fastest tiling that has the `given` values and fits this GPU, if any does."""
    gpu, choices = current_gpu(), []
    for params, shared_bytes, costs in tilings(rung, problem.dtype):
        agrees = all(given.get(name, value) == value for name, value in params.items())
        if not agrees or shared_bytes > gpu.shared_bytes:
            continue
        fixed = given.get("splits")
        is_fixed = isinstance(fixed, int) and fixed > 0
        for splits in [int(fixed or 1)] if is_fixed else splits_worth_trying(problem, params, gpu):
            time = microseconds(counts(problem, by_columns, params, splits, gpu), costs)
            choices.append(Choice(time, params | {"splits": splits}))
    return min(choices, key=lambda choice: choice.microseconds, default=None)


def planner(
    rung: str, may_split: bool = True
) -> Callable[[Problem, Collection[str], Params], Params]:
    """For `@kernel(plan=...)`."""

    def plan(problem: Problem, by_columns: Collection[str], given: Params) -> Params:
        choice = best(rung, problem, by_columns, given if may_split else given | {"splits": 1})
        params = choice.params if choice else {}
        return {name: value for name, value in params.items() if may_split or name != "splits"}

    return plan
