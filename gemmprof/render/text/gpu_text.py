"""GPU results in the terminal."""

import math
from collections.abc import Callable

from rich.console import Console

from ...analysis.occupancy import LaunchOccupancy, Occupancy, describe_change
from ...core import units
from ...core.gpu import Copies, KernelProfile
from ...core.run import Run
from ...core.timeline import Timeline, Total
from .terminal import facts, table, text

MOST_ROWS, MOST_COLUMNS = 15, 4


def _pct(value: float) -> str:
    return f"{value:.3g}%"


ROWS: dict[str, tuple[str, Callable[[float], str]]] = {
    "duration": ("duration under ncu", units.seconds),
    "sm-throughput-pct": ("speed of light, compute", _pct),
    "memory-throughput-pct": ("speed of light, memory", _pct),
    "DRAM-bytes": ("DRAM traffic", units.size),
    "L2-bytes": ("L2 traffic", units.size),
    "L1-bytes": ("L1 and shared traffic", units.size),
    "sectors-per-request": ("sectors per load request", units.figure),
    "bank-conflicts": ("bank conflicts", units.count),
    "local-load-sectors": ("spill and local loads, sectors", units.count),
    "local-store-sectors": ("spill and local stores, sectors", units.count),
    "registers": ("registers", units.count),
    "block-size": ("threads a block", "{:.0f}".format),
    "grid-size": ("blocks", "{:,.0f}".format),
    "theoretical-occupancy-pct": ("occupancy, theoretical", _pct),
    "achieved-occupancy-pct": ("occupancy, achieved", _pct),
}


def gpu_summary(run: Run) -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = []
    if (seen := run.occupancy) and seen.threads:
        parts = [
            f"{units.plural(seen.blocks, 'block')} of {seen.threads}"
            if seen.blocks
            else f"blocks of {seen.threads}",
            seen.registers and f"{seen.registers} registers",
            seen.shared_bytes and f"{units.size(seen.shared_bytes)} shared",
            seen.theoretical_pct and f"occupancy {_pct(seen.theoretical_pct)} (modelled)",
        ]
        rows.append(("launch", ", ".join(str(part) for part in parts if part)))
    if moved := run.transfers:

        def copies(times: Copies) -> str:
            pairs = (
                ("upload", times.upload_s, moved.upload_bytes),
                ("download", times.download_s, moved.download_bytes),
            )
            return ", ".join(
                f"{name} {units.seconds(s)} ({units.figure(n / s / 1e9)} GB/s)"
                for name, s, n in pairs
            )

        gains = [
            ("compute alone", moved.speedup_over_cpu),
            ("with pageable copies", moved.pageable.speedup_over_cpu),
            ("pinned", moved.pinned and moved.pinned.speedup_over_cpu),
        ]
        rows += [
            ("host clock", f"{units.seconds(moved.host_clock_s)} for one synchronised call"),
            ("pageable", copies(moved.pageable)),
            ("pinned", moved.pinned and copies(moved.pinned)),
            ("vs CPU", ", ".join(f"{units.figure(gain)}x {name}" for name, gain in gains if gain)),
        ]
    if activity := run.activity:
        parts = [
            activity.sm_clock_hz and f"{units.figure(activity.sm_clock_hz / 1e9)} GHz",
            activity.power_w and f"{units.figure(activity.power_w)} W",
            activity.gflop_per_joule
            and f"{units.figure(activity.gflop_per_joule)} GFLOP/J in a loop",
            activity.memory_used_bytes and f"{units.size(activity.memory_used_bytes)} in use",
        ]
        rows.append(("NVML", activity.reason or ", ".join(str(part) for part in parts if part)))
    return rows


def _stalls(launch: KernelProfile) -> str:
    ranked = [item for item in launch.stalls.items() if item[0] != "selected"]
    return "\n".join(f"{name} {units.percent(share)}" for name, share in ranked[:3])


def show_launches(out: Console, run: Run, requested: list[str]) -> None:
    launches = sorted(run.launches, key=lambda one: -one.metrics.get("duration", 0))[:MOST_COLUMNS]
    launches = [launch for launch in run.launches if any(launch is one for one in launches)]
    several, rows = len(run.launches) > 1, []
    extra = {
        name: (name, units.count)
        for name in launches[0].metrics
        if any(name.startswith(r.lower()) for r in requested)
    }
    for name, (label, show) in (ROWS | extra).items():
        values = [launch.metrics.get(name) for launch in launches]
        values += [run.counter("ncu-duration" if name == "duration" else name)] * several
        if any(value is not None for value in values):
            rows.append((label, *("" if value is None else show(value) for value in values)))
    if any(launch.stalls for launch in launches):
        rows.append(("stalls, share of warp time", *map(_stalls, launches)))
    names = [f">{launch.name[:40]}" for launch in launches] + [
        f">sum of {len(run.launches)}"
    ] * several
    out.print(table(("hardware counters", *names), rows))


def _launch_facts(launch: LaunchOccupancy) -> list[tuple[str, object]]:
    own, waves = launch.resources, None
    if launch.waves and launch.tail_pct:
        last = "only wave" if launch.waves <= 1 else f"last of {math.ceil(launch.waves):,}"
        waves = (
            f"{launch.waves:,.2f}, of {launch.blocks:,} blocks on {launch.multiprocessors} SMs; "
            f"the {last} is {launch.tail_pct:.0f}% full"
        )
    fill = f", and at least {launch.suggested_grid:,} blocks" if launch.suggested_grid else ""
    return [
        (
            "block",
            f"{launch.threads} threads, {launch.registers} registers each, "
            f"{units.size(launch.shared_bytes)} shared",
        ),
        (
            "spills",
            own
            and f"{own.spill_store_bytes} B stored, {own.spill_load_bytes} B loaded, "
            f"{own.local_bytes} B of local memory (ptxas)",
        ),
        (
            "occupancy",
            f"{launch.occupancy_pct:.4g}% (modelled): "
            f"{units.plural(launch.blocks_per_sm, 'block')} and {launch.warps_per_sm} warps an SM",
        ),
        ("achieved", launch.achieved_pct and f"{_pct(launch.achieved_pct)} (hardware)"),
        (
            "limited by",
            f"{' and '.join(launch.limiters)}; blocks allowed: "
            f"{', '.join(f'{k} {v}' for k, v in launch.limits.items())}",
        ),
        ("to lift it", "; ".join(map(describe_change, launch.changes))),
        ("waves", waves or (launch.blocks and "unknown: name the GPU with --gpu or --sms")),
        ("suggested", launch.suggested_block and f"{launch.suggested_block} threads a block{fill}"),
    ]


def show_occupancy(out: Console, result: Occupancy) -> None:
    for launch in result.launches[:MOST_ROWS]:
        out.print(
            text(
                ", ".join(filter(None, (launch.kernel, f"compute capability {launch.cc}"))), "bold"
            )
        )
        out.print(facts(_launch_facts(launch)))
        out.print()


def _totals(out: Console, title: str, totals: list[Total]) -> None:
    rows = [
        (
            *(
                one.name[:60],
                f"{one.count:,}",
                units.seconds(one.total_s),
                units.seconds(one.median_s),
            ),
            units.percent(one.share),
            one.bytes
            and one.total_s
            and f"{units.size(one.bytes)}, {units.figure(one.bytes / one.total_s / 1e9)} GB/s",
        )
        for one in totals[:MOST_ROWS]
    ]
    if rows:
        out.print(table((title, ">count", ">total", ">median", ">share", ""), rows))
        out.print()


def show_timeline(out: Console, timeline: Timeline) -> None:
    out.print(text(f"{timeline.title} ({timeline.source})\n", "bold"))
    _totals(out, "kernel", timeline.kernels)
    _totals(out, "kind of work", timeline.groups * (len(timeline.groups) > 1))
    _totals(out, "copy", timeline.copies)
    out.print(
        f"The GPU was busy for {units.seconds(timeline.busy_s)} and idle for "
        f"{units.seconds(timeline.idle_s)}."
    )
    if timeline.gaps:
        rows = [
            (units.seconds(gap.duration_s), units.seconds(gap.start_s), gap.name[:90])
            for gap in timeline.gaps
        ]
        out.print(table((">gap", ">at", "between"), rows))
