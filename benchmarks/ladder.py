"""The top of each ladder against its vendor library, as a Markdown table.

    python benchmarks/ladder.py            every group that can run here
    python benchmarks/ladder.py packed     the groups whose names contain a word
    python benchmarks/ladder.py --avx2     with both sides held to AVX2, on a CPU that has more

Each ratio is the kernel's speed over the peer's: the median of rounds in which the two take turns
on the same arrays and threads, both verified.
"""

import os
import statistics
import sys
from typing import NamedTuple

os.environ.pop("OPENBLAS_CORETYPE", None)  # the peer runs at its best
if "--avx2" in sys.argv:
    sys.argv.remove("--avx2")
    os.environ |= {"OPENBLAS_CORETYPE": "Haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    os.environ["NUMBA_CPU_NAME"] = "haswell"

from gemmprof import backends
from gemmprof.backends import driver
from gemmprof.core import catalogue
from gemmprof.core.settings import Case
from gemmprof.hardware import cpu, system
from gemmprof.measure.race import race
from gemmprof.worker.process import Worker, environment


class Group(NamedTuple):
    name: str
    kernel: str
    target: str
    problems: list[dict]


def sizes(values, **more):
    return [{"N": N, **more} for N in values]


ALL = cpu.usable()
SQUARES = (256, 512, 1000, 1024, 2048, 4096)
VECTORS = (8192, 12288, 16384)
GROUPS = [
    *(
        Group(
            f"square {dtype}, {threads} thread(s)",
            "packed",
            "mean 1.00, each 0.90",
            sizes(SQUARES, dtype=dtype, threads=threads),
        )
        for threads in sorted({1, ALL})
        for dtype in ("float32", "float64")
    ),
    Group(
        "batched, 1 thread",
        "packed",
        "mean 1.30",
        [{"N": N, "batch": 2**18 // N**2, "threads": 1} for N in (16, 32, 64, 128)],
    ),
    Group(
        "thin, 1 thread",
        "packed",
        "mean 1.30",
        [{"N": 4096, "M": M, "threads": 1} for M in (1, 4, 16, 64)],
    ),
    Group("strassen, 1 thread", "strassen", "1.08", sizes((4096, 8192), threads=1)),
    Group(
        "register",
        "cuda_register",
        "mean 1.05, each 0.95",
        sizes((128, 256, 512, 1024, 2048, 4096)),
    ),
    Group("register, odd sizes", "cuda_register", "0.85", sizes((1000, 4097))),
    Group("split", "triton_split", "1.8", sizes((4096, 8192))),
    *(
        Group(f"half, {dtype}", "triton_half", "0.95", sizes((4096, 8192), dtype=dtype))
        for dtype in ("float16", "bfloat16")
    ),
    *(
        Group(f"GEMV {dtype}, cold", kernel, target, sizes(VECTORS, M=1, dtype=dtype, cold=True))
        for kernel, dtype, target in (
            ("cuda_gemv", "float16", "1.00"),
            ("gemv_int8", "int8", "1.6"),
            ("gemv_int4", "int4", "2.5"),
        )
    ),
]


def ratio(worker, kernel, peer, problem):
    settings = {"counters": "none", "budget": 0.8} | problem
    N = settings.pop("N")
    theirs, ours = race([Case.of(name, N, settings) for name in (peer, kernel)], worker)
    assert ours.run.time and theirs.run.time, (ours.run.verification, theirs.run.verification)
    errors = ours.run.verification.error, theirs.run.verification.error
    print(
        f"{kernel} {ours.run.problem}: {ours.run.gflops:,.0f} and {theirs.run.gflops:,.0f} "
        f"GFLOP/s, errors {errors[0]:.1e} and {errors[1]:.1e}",
        file=sys.stderr,
    )
    return statistics.median(a / b for a, b in zip(theirs.rounds, ours.rounds, strict=True))


def main(words):
    machine = system.describe()
    print(f"{machine.cpu.name}, {machine.blas}, {driver.gpu_name(0) or 'no GPU'}\n")
    print("| kernel | work | ratio by size | geometric mean | target |\n|---|---|---|---|---|")
    with Worker(environment()) as worker:
        for name, kernel, target, problems in GROUPS:
            stack = catalogue.find(kernel).backend
            if backends.obstacle(stack) or not any(w in f"{kernel} {name}" for w in words or [""]):
                continue
            peer = "numpy" if stack == "numba" else "cupy"
            ratios = [ratio(worker, kernel, peer, problem) for problem in problems]
            axis = "M" if "thin" in name else "N"
            cells = ", ".join(f"{p[axis]}: {r:.2f}" for p, r in zip(problems, ratios, strict=True))
            mean = statistics.geometric_mean(ratios)
            print(f"| `{kernel}` | {name} | {cells} | {mean:.2f} | {target} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
