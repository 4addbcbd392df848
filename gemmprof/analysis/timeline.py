"""Sum a timeline by kernel, by copy and by kind of work, and find its gaps."""

import re
import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..core.timeline import Span, Timeline, Total

LONGEST_GAPS = 3
# By name, the first match winning: attention kernels often mention the GEMM inside them.
GROUPS = {
    "communication": (
        r"nccl|all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|cross_device|"
        r"nvshmem|oneRankReduce"
    ),
    "attention": r"attention|attn|fmha|flash|sdpa|mha",
    # For one to eight rows, cuBLAS on Hopper uses its GEMM with a tile 8 wide.
    "GEMV": r"gemv|matvec|mul_mat_vec|dot_kernel|nvjet_\w*?_\d+x8_",
    "GEMM": r"gemm|matmul|nvjet|xmma|cutlass|mul_mat|splitkreduce|marlin",
}


def group_of(name: str) -> str:
    return next(
        (group for group, words in GROUPS.items() if re.search(words, name, re.I)), "the rest"
    )


def summarise(timeline: Timeline) -> Timeline:
    origin = min((span.start_s for span in timeline.spans), default=0.0)
    spans = sorted(
        (replace(s, start_s=s.start_s - origin) for s in timeline.spans), key=lambda s: s.start_s
    )
    work = [span for span in spans if span.kind != "range"]
    kernels = [span for span in work if span.kind == "kernel"]
    groups = {name: group_of(name) for name in {span.name for span in kernels}}
    timeline.spans = spans
    timeline.kernels = _totals(kernels, lambda span: span.name)
    timeline.copies = _totals((s for s in work if s.kind != "kernel"), lambda span: span.name)
    timeline.groups = _totals(kernels, lambda span: groups[span.name])

    gaps, end, last = [], work[0].start_s if work else 0.0, ""
    for span in work:
        if span.start_s > end:
            gaps.append(Span(f"{last}, then {span.name}", "gap", end, span.start_s - end, "GPU"))
        if span.start_s + span.duration_s > end:
            end, last = span.start_s + span.duration_s, span.name
    timeline.idle_s = sum(gap.duration_s for gap in gaps)
    timeline.busy_s = end - work[0].start_s - timeline.idle_s if work else 0.0
    timeline.gaps = sorted(gaps, key=lambda gap: -gap.duration_s)[:LONGEST_GAPS]
    return timeline


def _totals(spans: Iterable[Span], name_of: Callable[[Span], str]) -> list[Total]:
    by_name: dict[str, list[Span]] = {}
    for span in spans:
        by_name.setdefault(name_of(span), []).append(span)
    whole = sum(span.duration_s for same in by_name.values() for span in same) or 1.0
    totals = []
    for name, same in by_name.items():
        times, moved = [span.duration_s for span in same], sum(span.bytes or 0 for span in same)
        totals.append(
            Total(
                name,
                len(same),
                sum(times),
                statistics.median(times),
                sum(times) / whole,
                moved or None,
            )
        )
    return sorted(totals, key=lambda total: -total.total_s)
