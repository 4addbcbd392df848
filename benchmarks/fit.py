"""Fit the model by which the GPU kernels choose their tilings, and write kernels/tilings.json.

    python benchmarks/fit.py measure times.json     on the GPU; about 4 minutes with 16 cores
    python benchmarks/fit.py fit times.json         anywhere, with SciPy

Words after the first command's file name limit it to the kernels and formats that contain one, and
the second then replaces only those. `ladder.py` judges the model on shapes from other seeds.
"""

import json
import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from gemmprof.kernels import model
from shapes import Shape, draw
from tilings import TILINGS
from turns import in_turns

from gemmprof import Problem
from gemmprof.backends import driver
from gemmprof.toolbox import GpuFacts, current_gpu

SEED = 0
LONGEST_US = 2000  # a tiling that would take longer on a shape is not timed there
FLOPS_PER_US = {"float16": 6e8, "fp8": 12e8, "tf32": 2e8, "float32": 1e8, "float64": 1e8}
ALLOWED_ERROR = {"float16": 1e-3, "fp8": 1e-2, "tf32": 3e-3, "float32": 2e-5, "float64": 1e-13}
# N and K for a handful of rows, which are common in use but seldom drawn.
DECODING = (
    (1536, 512),
    (2560, 896),
    (3584, 1024),
    (1024, 3072),
    (6144, 2048),
    (896, 4096),
    (4096, 7168),
)
# Where the fit starts, and what a cost stays near unless the times say otherwise.
GUESS = model.Costs(2, 0.3, 0.1, 0.05, 1, 0.15, 0.1, 1.1, 0.6, 0.05, 0.01, 1.1, 1.3, 1, 1, 1, 2, 2)
PULL = 0.04  # of that guess, against the relative error of one time


def training_shapes():
    """Drawn as for `ladder.py`, and some with three free sizes.

    N and K are both multiples of 16 or both odd, so that Triton compiles few variants.
    """
    generator, shapes = random.Random(SEED), draw(SEED, 75)
    for number in range(20):
        sizes = (round(2 ** generator.uniform(3, 13)) // 8 * 8 + (number % 3 == 2) for _ in "MNK")
        shapes.append(Shape("free", *sizes, transposed=number % 2 == 1))
    for M, (N, K) in zip((1, 2, 4, 8, 1, 2, 1), DECODING, strict=True):
        shapes += [Shape("few rows", M, N, K, transposed) for transposed in (False, True)]

    def in_a_class(shape):
        if shape.N % 8 or shape.K % 8:
            return shape._replace(N=shape.N | 1, K=shape.K | 1)
        return shape._replace(N=(shape.N + 8) // 16 * 16, K=(shape.K + 8) // 16 * 16)

    return [in_a_class(shape) for shape in shapes] + thin_shapes()


def thin_shapes():
    """Tall, with rows so short that the copy engine's cost for each one counts."""
    generator = random.Random(SEED)
    return [
        Shape("thin", generator.randrange(30_000, 200_000, 8), N, K, transposed=number % 2 == 1)
        for number, N in enumerate((16, 24, 24, 40, 16, 56, 72, 32, 120, 200))
        for K in [8 * round(2 ** generator.uniform(1.5, 5.5))]
    ]


def large_shapes():
    """For a kernel that is chosen only where every size is large."""
    generator = random.Random(SEED)
    sizes = [[16 * round(2 ** generator.uniform(5, 9)) for _ in "MNK"] for _ in range(40)]
    return [Shape("free", *one, transposed=n % 2 == 1) for n, one in enumerate(sizes)]


def cases(name, params):
    """The shapes for one tiling, each with the values of `splits` to time."""
    (rung, dtype), tile = name.split(), model.tile_of(params)
    rate = FLOPS_PER_US[dtype] * min(1, tile[0] * tile[1] / 8192) ** 0.5
    for number, shape in enumerate(large_shapes() if rung == "triton_ozaki" else training_shapes()):
        is_too_large = tile[0] > 2 * max(shape.M, 16) or tile[1] > 2 * max(shape.N, 16)
        is_too_low = tile[0] < 32 and 8 * tile[0] < shape.M
        if (is_too_large or is_too_low) and number % 4:  # a few show how badly it does there
            continue
        if rung == "cuda_register":
            shape = shape._replace(transposed=False)
        if dtype == "fp8":
            longest = shape.K if params["promote"] else 8192
            shape = shape._replace(transposed=True, K=min(shape.K, longest))
        tiles = -(-shape.M // tile[0]) * -(-shape.N // tile[1])
        tile_us = 2 * tile[0] * tile[1] * shape.K / rate * current_gpu().processors
        problem = Problem(shape.M, shape.N, shape.K, dtype=dtype)
        splits = model.splits_worth_trying(problem, params, current_gpu())
        if rung == "triton_ozaki":
            splits = [1]
        else:
            waves = tiles / current_gpu().processors
            splits = splits[:5] if waves < 1 else splits[:3] if waves < 8 else splits[:1]
            splits = [n for n in splits if tile_us * max(waves, 1 / n) < LONGEST_US]
        if splits:
            yield shape, splits


def calls(name, params):
    import on_gpu

    rung, dtype = name.split()
    for shape, splits in cases(name, params):
        operands = on_gpu.operands(shape, dtype)
        for n in splits:
            given = params if rung == "triton_ozaki" else params | {"splits": n}
            yield shape, n, operands, on_gpu.rung_call(rung, dtype, *operands, given)


def compile_and_check(name, params):
    import torch

    for shape, splits, (A, B, C), call in calls(name, params):
        C.fill_(float("nan"))
        call()
        x = torch.randn(shape.N, dtype=torch.float64, device="cuda")
        right = A.double() @ (B.double() @ x)
        error = float((C.double() @ x - right).norm() / right.norm())
        assert error < ALLOWED_ERROR[name.split()[1]] * (1 + 9 / shape.M), (shape, splits, error)


def time_tiling(name, params, _):
    import on_gpu

    times, shared_bytes = [], 0
    for shape, splits, _, call in calls(name, params):
        if len(times) % 8 == 0:
            shared_bytes = max(shared_bytes, on_gpu.shared_bytes(call))
        times.append([*shape[1:], splits, round(on_gpu.microseconds(call, 1)[0], 2)])
    return {"name": name, "params": params, "shared_bytes": shared_bytes, "times": times}


def measure(file, words):
    names = [name for name in TILINGS if any(word in name for word in words or [""])]
    tasks = [(name, params) for name in names[::-1] for params in TILINGS[name]]
    tilings = list(filter(None, in_turns(tasks, compile_and_check, time_tiling)))
    found = {"device": driver.gpu_name(0), "gpu": current_gpu(), "tilings": tilings}
    Path(file).write_text(json.dumps(found))


def counts_of(tiling, gpu):
    dtype, params = tiling["name"].split()[1], tiling["params"]
    rows = [
        model.counts(Problem(M, N, K, dtype=dtype), "B" if transposed else "", params, splits, gpu)
        for M, N, K, transposed, splits, _ in tiling["times"]
    ]
    return model.Counts(*np.array(rows, float).T)


def fitted(tiling, weights, gpu):
    """By relative error. Costs are positive, so their logarithms are fitted."""
    from scipy.optimize import least_squares

    counts, measured = counts_of(tiling, gpu), np.log([row[-1] for row in tiling["times"]])

    def errors(logs):
        return np.log(model.microseconds(counts, model.Costs(*np.exp(logs)))) - measured

    def fit_from(start):
        def residuals(logs):
            return np.concatenate([weights * errors(logs), PULL * (logs - np.log(GUESS))])

        return least_squares(residuals, start, bounds=(-12, 6), loss="soft_l1", f_scale=0.05)

    starts = [np.log(GUESS._replace(slab=slab, preparing=0.05 + slab)) for slab in (0.05, 0.5)]
    return model.Costs(*np.exp(min(map(fit_from, starts), key=lambda one: one.cost).x))


def fit_kernel(tilings, gpu):
    """Each tiling's costs. Times near a shape's best count most."""
    best = defaultdict(lambda: np.inf)
    for tiling in tilings:
        for *shape, _, time in tiling["times"]:
            best[tuple(shape)] = min(best[tuple(shape)], time)
    for tiling in tilings:
        weights = np.array([max(0.3, best[tuple(row[:4])] / row[-1]) for row in tiling["times"]])
        yield fitted(tiling, weights, gpu)


def fit(file):
    measured, table = json.loads(Path(file).read_text()), json.loads(model.TABLE.read_text())
    gpu = GpuFacts(*measured["gpu"])
    for name, listed in TILINGS.items():
        tilings = [t for t in measured["tilings"] if t["name"] == name and t["params"] in listed]
        if not tilings:
            continue
        tilings.sort(key=lambda tiling: listed.index(tiling["params"]))
        table["tilings"][name] = [
            [
                t["params"],
                t["shared_bytes"],
                [float(f"{c:.3g}") for c in costs],
            ]
            for t, costs in zip(tilings, fit_kernel(tilings, gpu), strict=True)
        ]
    lists = (
        f'"{name}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]"
        for name, rows in table["tilings"].items()
    )
    head = json.dumps({"measured_on": measured["device"], "costs": model.Costs._fields})[:-1]
    model.TABLE.write_text(head + ', "tilings": {\n' + ",\n".join(lists) + "\n}}\n")


if __name__ == "__main__":
    if sys.argv[1] == "measure":
        measure(sys.argv[2], sys.argv[3:])
    else:
        fit(sys.argv[2])
