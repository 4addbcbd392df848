"""The top of each ladder against its vendor library, as a Markdown table.

    python benchmarks/ladder.py            every group that can run here
    python benchmarks/ladder.py packed     the groups whose kernel and name contain a word
    python benchmarks/ladder.py --seed 7   other drawn shapes; the model was fitted on seed 0
    python benchmarks/ladder.py --avx2     with both sides held to AVX2, on a CPU that has more

Each ratio is the kernel's speed over the peer's, from rounds in which the two take turns on the
same values and threads, both verified. On a GPU the peer is the fastest of cuBLAS and cuBLASLt,
with B by rows and by columns, and for int4 of PyTorch's kernel too. Single figures go to stderr.
"""

import argparse
import os
import statistics
import sys
from importlib.util import find_spec
from typing import NamedTuple

os.environ.pop("OPENBLAS_CORETYPE", None)  # the peer runs at its best
if "--avx2" in sys.argv:
    os.environ |= {"OPENBLAS_CORETYPE": "Haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    os.environ["NUMBA_CPU_NAME"] = "haswell"

from shapes import Shape, draw
from turns import in_turns

from gemmprof import backends
from gemmprof.backends import driver
from gemmprof.core import catalogue
from gemmprof.core.settings import Case
from gemmprof.hardware import cpu, system
from gemmprof.measure.race import race
from gemmprof.worker.process import Worker, environment

MOST_CPU_FLOPS = 3e11  # a longer product gets fewer rows, so that a round takes seconds


class Group(NamedTuple):
    kernel: str
    name: str
    shapes: list[Shape]
    dtype: str = "float32"
    settings: dict = {}  # noqa: RUF012
    peer: str = "numpy"  # on the CPU


def squares(*sizes, transposed=False):
    return [Shape("", N, N, N, transposed) for N in sizes]


def rows(counts, width):
    return [Shape("", M, width, width, False) for M in counts]


def for_a_cpu(shape):
    most = int(MOST_CPU_FLOPS / (2 * shape.N * shape.K))
    return shape._replace(M=min(shape.M, most))


def groups(seed):
    drawn, one, cold = draw(seed), {"threads": 1}, {"cold": True}
    on_cpu = [for_a_cpu(shape) for shape in drawn]
    by_rows = [shape._replace(transposed=False) for shape in drawn]
    yield Group("packed", "drawn, 1 thread", on_cpu, settings=one)
    for threads in sorted({1, cpu.usable()}):
        some = {"threads": threads}
        for dtype in ("float32", "float64"):
            sizes = squares(256, 512, 1000, 1024, 2048, 4096)
            yield Group("packed", f"squares, {threads} thread(s)", sizes, dtype, some)
        if find_spec("torch"):
            name, sizes = f"against PyTorch, {threads} thread(s)", squares(512, 1024, 2048, 4096)
            yield Group("packed", name, sizes, settings=some, peer="torch:matmul")
    yield Group("packed", "batches of 64", squares(16, 32, 64, 128), settings=one | {"batch": 64})
    yield Group("strassen", "1 thread", squares(4096, 8192), settings=one)
    yield Group("auto_gpu", "large", squares(4096, 8192))
    for dtype in ("float32", "float16", "bfloat16"):
        yield Group("auto_gpu", "drawn", drawn, dtype)
    yield Group("auto_gpu", "large", squares(4096, 8192), "float64")
    yield Group("auto_gpu", "large, B transposed", squares(4096, 8192, transposed=True), "float64")
    for kernel in ("triton_fp8", "auto_gpu"):
        yield Group(kernel, "large, B transposed", squares(8192, transposed=True), "fp8")
    for dtype in ("int4", "int8"):
        yield Group("auto_gpu", "few rows, cold", rows((1, 2, 4, 8, 16, 32), 8192), dtype, cold)
    yield Group("cuda_register", "drawn", by_rows)
    yield Group("cuda_register", "large", squares(4096))
    yield Group("triton_split", "large", squares(4096, 8192))
    yield Group("cuda_gemv", "one row, cold", rows((1,), 8192), "float16", cold)


def on_the_cpu(worker, group, shape):
    settings = {"counters": "none", "budget": 0.8, "M": shape.M, "K": shape.K, "dtype": group.dtype}
    settings |= group.settings | ({"layout": "B=F"} if shape.transposed else {})
    cases = [Case.of(name, shape.N, settings) for name in (group.peer, group.kernel)]
    if group.peer != "numpy":
        cases[0] = cases[0].but(backend="torch")
    theirs, ours = race(cases, worker)
    assert ours.run.time and theirs.run.time, (ours.run.verification, theirs.run.verification)
    errors = ours.run.verification.error, theirs.run.verification.error
    print(
        f"{group.kernel} {group.dtype} {shape}: {ours.run.gflops:,.0f} and "
        f"{theirs.run.gflops:,.0f} GFLOP/s, errors {errors[0]:.1e} and {errors[1]:.1e}",
        file=sys.stderr,
    )
    speed = statistics.median(a / b for a, b in zip(theirs.rounds, ours.rounds, strict=True))
    return speed, errors[0] / errors[1]


def row(group, results):
    if None in results:
        return f"| `{group.kernel}` | {group.dtype}, {group.name} | {results.count(None)} FAILED |"
    speeds, errors = zip(*results, strict=True)
    parts = {}
    for shape, speed in zip(group.shapes, speeds, strict=True):
        size = f"N={shape.N}" if shape.M == shape.N else f"M={shape.M}"
        parts.setdefault(shape.family or size, []).append(speed)
    each = ", ".join(f"{name}: {statistics.geometric_mean(of):.2f}" for name, of in parts.items())
    worst, shape = min(zip(speeds, group.shapes, strict=True))
    mean, mean_error = map(statistics.geometric_mean, (speeds, errors))
    cells = (f"{mean:.2f}", f"{worst:.2f} at {shape}", each, f"{mean_error:.2f}, {max(errors):.2f}")
    return f"| `{group.kernel}` | {group.dtype}, {group.name} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--avx2", action="store_true")
    options = parser.parse_args()
    wanted = [
        group
        for group in groups(options.seed)
        if any(word in f"{group.kernel} {group.name} {group.dtype}" for word in options.words)
    ]
    on_cpu = [group for group in wanted if catalogue.find(group.kernel).backend == "numba"]
    on_gpu = [] if backends.obstacle("triton") else [one for one in wanted if one not in on_cpu]
    machine = system.describe()
    print(f"{machine.cpu.name}, {machine.blas}, {driver.gpu_name(0) or 'no GPU'}\n")
    print("| kernel | work | mean | worst | by kind or size | error over the peer's: mean, most |")
    print("|---|---|---|---|---|---|")
    for group in on_cpu:
        with Worker(environment()) as worker:
            print(row(group, [on_the_cpu(worker, group, one) for one in group.shapes]), flush=True)
    if on_gpu:
        import gpu_contest

        tasks = [(g.kernel, g.dtype, one, "cold" in g.settings) for g in on_gpu for one in g.shapes]
        results = iter(in_turns(tasks, gpu_contest.errors_of, gpu_contest.ratios))
        for group in on_gpu:
            print(row(group, [next(results) for _ in group.shapes]))


if __name__ == "__main__":
    main()
