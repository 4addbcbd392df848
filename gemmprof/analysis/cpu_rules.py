"""Diagnoses for CPU kernels: one function a rule.

A finding's cost is modelled: the measured share of the time in its loop, times the part of that
which such a change typically saves.
"""

import ast
import re
from collections.abc import Iterator

from ..core import units
from ..core.evidence import Finding, Place
from ..core.profile import LineCounts
from .context import Context, Rule

CALL_S = 60e-9  # one allocation and its release
SHORT_RUN = 16  # multiply-adds: too few to repay entering a vector loop
_INTERPRETER = re.compile(r"python|_multiarray|_dispatcher|_helperlib")


def _place(counts: LineCounts) -> Place:
    return counts.file, counts.line


def _accesses(counts: LineCounts, operand: str | None = None) -> float:
    traffic = counts.operands[operand] if operand else counts.traffic
    return traffic.loads + traffic.stores


def strided_access(c: Context) -> Iterator[Finding]:
    total = sum(map(_accesses, c.counts.values()))
    for place, counts in c.counts.items():
        for operand, stride in counts.strides.items():
            accesses = _accesses(counts, operand) if operand in counts.operands else 0
            if stride < 64 or accesses < 0.15 * total:
                continue
            missed = counts.operands[operand].misses.get("L1", 0) / accesses
            name = "a temporary" if operand == "other" else operand
            yield c.finding(
                "strided-access",
                place,
                c.loop_share(place) * (0.7 + 0.25 * min(1, missed)),
                f"Each step jumps {stride:,} bytes through {name}, so it uses one element of every "
                f"cache line; {units.percent(missed)} of these {units.count(accesses)} "
                "accesses miss L1.",
                "Make the innermost loop run along the last index. Order the loops i, k, j with "
                "`a = A[i, k]` outside `C[i, j] += a * B[k, j]`, or transpose B first.",
            )
            break


def cache_conflict(c: Context) -> Iterator[Finding]:
    padded = (
        {_place(counts): counts for counts in c.evidence.padded.lines} if c.evidence.padded else {}
    )
    for place, counts in c.counts.items():
        if place not in padded or _accesses(counts) < 0.15 * sum(map(_accesses, c.counts.values())):
            continue
        before, after = counts.traffic.misses, padded[place].traffic.misses
        saved = {
            k: before[k] - after.get(k, 0)
            for k in before
            if k != "TLB" and before[k] > 3 * after.get(k, 0)
        }
        level = max(saved, key=saved.__getitem__, default=None)
        if level is None or (rate := saved[level] / _accesses(counts)) < 0.08:
            continue
        step = 64 // c.problem.format.itemsize
        sizes = {name: getattr(c.problem, name) + step for name in ("N", "K")}
        yield c.finding(
            "cache-conflict",
            place,
            c.loop_share(place) * min(0.7, 0.3 + rate),
            f"Rows are a multiple of a power of two apart, so they fall in the same {level} sets: "
            f"{units.count(before[level])} simulated misses, against "
            f"{units.count(after.get(level, 0))} with the rows padded.",
            f"Pad each row by {step} elements, or copy the part being reused into a contiguous "
            f"buffer. A size such as N={sizes['N']} avoids it.",
            **sizes,
            M=c.problem.M + step * (c.problem.M == c.problem.N),
        )


def mixed_precision(c: Context) -> Iterator[Finding]:
    for counts in c.hot if c.problem.dtype == "float32" else ():
        wide = sum(n for kind, n in counts.flops.items() if kind.startswith("float64"))
        if wide > 0.2 * sum(counts.flops.values()):
            yield c.finding(
                "mixed-precision",
                _place(counts),
                c.loop_share(_place(counts)) * 0.4,
                f"The operands are float32, but {units.count(wide)} operations here are float64, "
                f"with {units.count(counts.conversions)} conversions.",
                c.widen_advice(_place(counts)),
            )


def _remarks(c: Context, place: Place) -> list[str]:
    loops = c.around(place, ast.For, ast.While)[-1:]
    lines = range(loops[0].lineno, loops[0].end_lineno + 1) if loops else [place[1]]
    return [text for line in lines for text in c.evidence.remarks.get((place[0], line), [])]


def not_vectorized(c: Context) -> Iterator[Finding]:
    seen = set()
    for counts in c.hot:
        place, remarks = _place(counts), _remarks(c, _place(counts))
        loop = tuple(node.lineno for node in c.around(place, ast.For, ast.While))
        if counts.lanes != 1 or loop in seen:
            continue
        seen.add(loop)
        reasons = [
            text.removeprefix("loop not vectorized: ")
            for text in remarks
            if ": " in text or "cost-model" in text
        ]
        reason = next(
            (r for r in reasons if "reorder" in r or "reduction" in r),
            reasons[0] if reasons else "",
        )
        change: dict[str, bool] = {}
        if c.run.settings.get("vectorize") is False:
            reason, advice, change = "the vectoriser is off", "Turn it on.", {"vectorize": True}
        elif any(text.startswith("vectorized loop") for text in remarks):
            reason = "it made a vector loop, but the runs are too short or the arrays may overlap"
            advice = "Give the innermost loop a longer run over contiguous rows."
        elif c.evidence.bounds_checked:
            advice, change = "Turn bounds checks off.", {"boundscheck": False}
        elif "reorder" in reason or "reduction" in reason:
            advice = (
                "Allow the sum to be reordered with `@njit(fastmath=True)`, or put the j loop "
                "innermost."
            )
            change = {"fastmath": True}
        else:
            advice = (
                "Count the innermost loop from 0 over contiguous rows or row slices, with no "
                "branch or call in it, and read what it does not change into a local first."
            )
        lanes = c.evidence.vector_bytes // c.problem.format.itemsize
        yield c.finding(
            "not-vectorized",
            place,
            c.loop_share(place) * (0.35 if counts.strides or c.evidence.bounds_checked else 0.75),
            f"Its {units.count(sum(counts.flops.values()))} operations run one at a time; this CPU "
            f"does {lanes}. LLVM: {reason.split('. Enable')[0].rstrip('.') or 'no reason given'}.",
            advice,
            **change,
        )


def _tiles(c: Context, place: Place) -> dict[str, int]:
    """The steps of the `range` loops around a line, outermost first."""
    constants, found = dict(c.evidence.constants), {}
    for function in c.around(place, ast.FunctionDef):
        for node in ast.walk(function):
            match node:
                case ast.Assign([ast.Name(name)], ast.Constant(int(value))):
                    constants[name] = value
    for loop in c.around(place, ast.For):
        match loop.iter:
            case ast.Call(args=[_, _, ast.Name(name)]) if constants.get(name, 0) > 1:
                found[name] = constants[name]
            case ast.Call(args=[_, _, ast.Constant(int(value))]) if value > 1:
                found[f"the step on line {loop.lineno}"] = value
    return found


def _retile(c: Context, name: str, size: int) -> dict[str, object]:
    return {"params": {name: size}} if name in c.run.params else {}


def _fitting_tile(c: Context) -> int:
    """The largest power of two whose square fills at most half of L2."""
    assert c.run.simulation
    caches = c.run.simulation.caches[:-1]
    elements = caches[min(1, len(caches) - 1)].bytes // 2 // c.problem.format.itemsize
    return 1 << (elements.bit_length() - 1) // 2


def tile_too_large(c: Context) -> Iterator[Finding]:
    for counts in c.hot[:1]:
        tiles, misses = _tiles(c, _place(counts)), counts.traffic.misses
        if not tiles or "L2" not in misses:
            return
        name, fitting = list(tiles)[-1], _fitting_tile(c)
        area = min(tiles[name], c.problem.K) * min(tiles[name], c.problem.N)
        if area > 1.5 * fitting**2 and misses["L2"] > 0.5 * misses["L1"] > 0.005 * _accesses(
            counts
        ):
            yield c.finding(
                "tile-too-large",
                _place(counts),
                c.loop_share(_place(counts)) * 0.3,
                f"With {name} = {tiles[name]}, one tile is "
                f"{units.size(area * c.problem.format.itemsize)} "
                f"and does not stay in L2: {units.percent(misses['L2'] / misses['L1'])} of the "
                f"{units.count(misses['L1'])} L1 misses also miss there.",
                f"Lower {name} to about {fitting}.",
                **_retile(c, name, fitting),
            )


def tile_too_small(c: Context) -> Iterator[Finding]:
    for counts in c.hot[:1]:
        place, tiles = _place(counts), _tiles(c, _place(counts))
        length = c.evidence.run_lengths.get(place)
        if not tiles or length is None:
            return
        name = min(tiles, key=lambda name: abs(tiles[name] - length))
        if length <= SHORT_RUN and 4 * tiles[name] <= min(c.problem.N, c.problem.K):
            work = sum(one.instructions for one in c.counts.values()) / c.problem.flops
            yield c.finding(
                "tile-too-small",
                place,
                0.8,
                f"With {name} = {tiles[name]}, the innermost loop does {length:.0f} "
                "multiply-adds each "
                f"time that it starts; the kernel runs {units.figure(work)} instructions an "
                "operation.",
                f"Raise {name} to about {min(128, _fitting_tile(c))}.",
                **_retile(c, name, min(128, _fitting_tile(c))),
            )


def allocation_in_loop(c: Context) -> Iterator[Finding]:
    for place, counts in c.counts.items():
        if counts.allocations >= max(32, c.problem.M // 2):
            yield c.finding(
                "allocation-in-loop",
                place if place[1] else c.hottest,
                max(c.shares.get(place, 0), counts.allocations * CALL_S / c.time.median_s),
                f"It allocates {counts.allocations:,} arrays in each call.",
                "Allocate the buffer once before the loops, and write an array expression such as "
                "`a * B[k, :]` as an explicit loop, which needs no temporary.",
            )


def bounds_check(c: Context) -> Iterator[Finding]:
    checks = c.evidence.checks
    if c.evidence.bounds_checked and c.hot and (total := sum(checks.values())):
        place = _place(c.hot[0])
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


def non_contiguous(c: Context) -> Iterator[Finding]:
    for place in [_place(counts) for counts in c.hot[:1]] or [c.hottest]:
        used = set(re.findall(r"\w+", c.text(place)))
        if names := sorted(used.intersection(c.evidence.any_layout.get(place[0], ()))):
            yield c.finding(
                "non-contiguous",
                place,
                c.loop_share(place) * (0.76 if c.hot and c.hot[0].lanes == 1 else 0.15),
                f"Numba types {', '.join(names)} with layout 'A', so every index is multiplied by "
                "a stride that is known only at run time.",
                "In a signature write `float32[:, ::1]` rather than `float32[:, :]`. Slice rows, "
                "not columns or blocks, or copy a block with np.ascontiguousarray.",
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
        yield c.finding(
            "poor-scaling",
            (c.hottest[0], loops[0].lineno) if loops else c.hottest,
            1 - speedup / threads,
            f"{threads} threads are {units.figure(speedup)} times as fast as one.",
            "Put `prange` on the outermost loop, with `parallel=True`, and give every thread equal "
            "work on its own rows of C. A small problem is faster on one thread.",
            threads=1,
        )


def not_compiled(c: Context) -> Iterator[Finding]:
    elsewhere, ratio = c.evidence.elsewhere, c.run.baseline.ratio if c.run.baseline else None
    total = sum(elsewhere.values()) + (
        sum(c.evidence.samples.values()) if c.run.backend == "numba" else 0
    )
    share = sum(n for name, n in elsewhere.items() if _INTERPRETER.search(name)) / (total or 1)
    uncompiled = c.run.backend == "python" or c.evidence.object_mode
    slow = ratio is None or ratio < 0.3
    if slow and c.time.median_s > 1e-4 and (share > 0.5 or (uncompiled and not total)):
        seen = f"{units.percent(share)} of the samples are in" if total else "It runs in"
        yield c.finding(
            "not-compiled",
            c.hottest,
            share or 0.9,
            f"{seen} the Python interpreter and NumPy's per-call code, "
            f"at {units.figure(c.run.gflops or 0)} GFLOP/s.",
            "Put `@numba.njit` on the function that holds the loops, with no `forceobj`.",
        )


RULES: tuple[Rule, ...] = (
    strided_access,
    cache_conflict,
    mixed_precision,
    not_vectorized,
    tile_too_large,
    tile_too_small,
    allocation_in_loop,
    bounds_check,
    non_contiguous,
    poor_scaling,
    not_compiled,
)
