"""What a CPU kernel spends besides multiplying."""

import ast
import re
from collections.abc import Iterator

from ...core import units
from ...core.evidence import Finding
from ..context import Context

CALL_S = 60e-9  # one allocation and its release


_INTERPRETER = re.compile(r"python|_multiarray|_dispatcher|_helperlib")


def allocation_in_loop(c: Context) -> Iterator[Finding]:
    for place, counts in c.counts.items():
        if counts.allocations >= max(32, c.problem.M // 2):
            yield c.finding(
                "allocation-in-loop",
                place if place[1] else c.hottest,
                max(c.shares.get(place, 0), counts.allocations * CALL_S / c.time.median_s),
                f"It allocates {counts.allocations:,} arrays in each call.",
                c.worded(
                    "Allocate the buffer once before the loops, and write an array expression such "
                    "as `a * B[k, :]` as an explicit loop, which needs no temporary.",
                    "Allocate the buffer once before the loops, and pass it to what needs it.",
                ),
            )


def bounds_check(c: Context) -> Iterator[Finding]:
    checks = c.evidence.checks
    if c.evidence.bounds_checked and c.hot and (total := sum(checks.values())):
        place = c.hot[0].place
        # LLVM can hoist the checks out of a vector loop, and then they cost next to nothing.
        cost = 0.8 if c.hot[0].lanes == 1 else min(0.5, total / c.problem.flops * 8)
        yield c.finding(
            "bounds-check",
            place,
            c.loop_share(place) * cost,
            f"Bounds checks are on: {units.count(total)} run in each call.",
            "Once the kernel is right, remove `boundscheck=True` and unset NUMBA_BOUNDSCHECK.",
            boundscheck=False,
        )


def poor_scaling(c: Context) -> Iterator[Finding]:
    threads, alone = c.run.threads or 1, c.evidence.one_thread_s
    if not alone or not c.time.min_s:
        return
    speedup = alone / c.time.min_s
    if speedup < 1 + 0.2 * (threads - 1):
        loops = [
            loop for loop in c.around(c.hottest, ast.For) if "prange" in ast.unparse(loop.iter)
        ]
        parallel = c.worded(
            "`prange` on the outermost loop, with `parallel=True`",
            "`#pragma omp parallel for` on the outermost loop",
        )
        yield c.finding(
            "poor-scaling",
            (c.hottest[0], loops[0].lineno) if loops else c.hottest,
            1 - speedup / threads,
            f"{threads} threads are {units.figure(speedup)} times as fast as one.",
            f"Put {parallel}, and give every thread equal work on its own rows of C. "
            "A small problem is faster on one thread.",
            threads=1,
        )


def not_compiled(c: Context) -> Iterator[Finding]:
    elsewhere, ratio = c.evidence.elsewhere, c.run.baseline.ratio if c.run.baseline else None
    total = c.native_samples
    share = sum(n for name, n in elsewhere.items() if _INTERPRETER.search(name)) / (total or 1)
    uncompiled = c.stack.interpreted or c.evidence.object_mode
    slow = ratio is None or ratio < 0.3
    on_numpy = not (c.stack.packages or c.is_c)  # Numba cannot compile other stacks' arrays
    if on_numpy and slow and c.time.median_s > 1e-4 and (share > 0.5 or (uncompiled and not total)):
        seen = f"{units.percent(share)} of the samples are in" if total else "It runs in"
        yield c.finding(
            "not-compiled",
            c.hottest,
            share or 0.9,
            f"{seen} the Python interpreter and NumPy's per-call code, "
            f"at {units.figure(c.run.gflops or 0)} GFLOP/s.",
            "Put `@numba.njit` on the function that holds the loops, with no `forceobj`.",
        )
