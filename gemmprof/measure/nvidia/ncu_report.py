"""Read a .ncu-rep file. NVIDIA's module for that is native code, so it runs in a worker."""

import contextlib
import subprocess
import sys
from pathlib import Path
from typing import Any

from ...core.errors import InputError, UnavailableError
from ...core.gpu import LineMetrics
from ...core.tools import find_all
from ...readers.ncu import read_launches
from ...readers.ncu_metrics import Launch
from ...readers.numbers import Numbers
from ...worker.process import Worker

LINE_METRICS = {
    "samples": "smsp__pcsamp_sample_count",
    "global-sectors": "memory_l2_theoretical_sectors_global",
    "global-sectors-ideal": "memory_l2_theoretical_sectors_global_ideal",
    "local-sectors": "memory_l2_theoretical_sectors_local",
    "shared-wavefronts": "memory_l1_wavefronts_shared",
    "shared-wavefronts-ideal": "memory_l1_wavefronts_shared_ideal",
}


def read_report(report: Path) -> list[Launch]:
    """A .ncu-rep file's launches, through ncu itself or else NVIDIA's ncu-report package."""
    if not find_all("ncu"):
        with Worker({}) as worker:
            return worker.call(launches_by_module, str(report))
    flags = ["--import", str(report.resolve()), "--page", "raw", "--csv", "--print-units", "base"]
    done = subprocess.run(
        [find_all("ncu")[0], *flags], capture_output=True, text=True, errors="replace"
    )
    launches = None if done.returncode else read_launches(done.stdout, str(report))
    if not launches:
        raise InputError(
            f"ncu cannot read {report}: {done.stdout.strip()[:300]}",
            "Use an ncu as new as the one that wrote it.",
        )
    return launches


def _actions(report: str) -> list[Any]:
    homes = [Path(copy).resolve().parent for copy in find_all("ncu")]
    sys.path += [str(home / "extras/python") for home in homes]
    try:
        import ncu_report
    except ImportError:
        raise UnavailableError(
            "Reading a .ncu-rep file needs Nsight Compute or its Python module.",
            "Run `pip install ncu-report`, or export it with `ncu --import FILE --page raw --csv`.",
        ) from None
    with contextlib.suppress(Exception):
        context = ncu_report.load_report(report)
        ranges = [context.range_by_idx(n) for n in range(context.num_ranges())]
        _loaded.append(context)  # its actions die with it
        if actions := [one.action_by_idx(n) for one in ranges for n in range(one.num_actions())]:
            return actions
    raise InputError(f"{report} is not a whole ncu report.", "Profile again.")


_loaded: list[Any] = []


def launches_by_module(report: str) -> list[Launch]:
    launches, numbers = [], Numbers(report, default=".")
    for action in _actions(report):
        launches.append(Launch(action.name(action.NameBase_DEMANGLED), None, None))
        for name in action.metric_names():
            metric = action.metric_by_name(name)
            launches[-1].add(name, metric.unit(), str(metric.value()), numbers)
    return launches


def line_metrics(report: str) -> list[list[LineMetrics]]:
    """For each launch, the per-instruction counters summed by source line."""
    launches = []
    for action in _actions(report):
        lines: dict[tuple[str, int], dict[str, float]] = {}
        for ours, name in LINE_METRICS.items():
            metric = action.metric_by_name(name)
            addresses = metric.correlation_ids() if metric else None
            for n in range(metric.num_instances() if addresses else 0):
                if value := metric.as_uint64(n):
                    source = action.source_info(addresses.as_uint64(n))  # type: ignore[union-attr]
                    sums = lines.setdefault(
                        (source.file_name(), source.line()) if source else ("", 0), {}
                    )
                    sums[ours] = sums.get(ours, 0) + value
        launches.append([LineMetrics(*place, sums) for place, sums in sorted(lines.items())])
    return launches
