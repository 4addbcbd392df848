"""The machine, its ceilings, and where kernels stand under them."""

from rich.console import Console

from ...analysis.roofline import Roofline
from ...core import units
from ...core.inventory import Checkup, Ladder, MachineReport
from ...core.machine import Ceilings, Cpu, Gpu
from ...hardware.gpu_table import ARCHITECTURES, peak_gflops
from .terminal import facts, table, text


def roof_title(roof: Ceilings) -> str:
    threads = f", {units.plural(roof.threads, 'thread')}" if roof.threads else ""
    return f"{roof.device}{threads}, {roof.dtype}" + ", theoretical" * (roof.source == "modelled")


def show_roofline(out: Console, result: Roofline) -> None:
    for index, roof in enumerate(result.roofs):
        bandwidth = ", ".join(f"{k} {units.figure(v)}" for k, v in roof.bandwidth_gbs.items())
        out.print(text(roof_title(roof), "bold"))
        out.print(f"peak {units.figure(roof.compute_gflops)} GFLOP/s; {bandwidth} GB/s")
        headers = ("kernel", ">GFLOP/s", ">attainable", ">headroom", "bound", "FLOP/byte", "bytes")
        rows = [
            (
                point.label,
                units.figure(point.gflops),
                units.figure(point.attainable_gflops),
                f"{units.figure(point.headroom)}x",
                point.bound,
                ", ".join(f"{k} {units.figure(v)}" for k, v in point.intensity.items()),
                point.source,
            )
            for point in result.points
            if point.roof == index
        ]
        out.print(table(headers, rows))
        out.print()
    notes: dict[str, list[str]] = {}
    for point in result.points:
        if point.note:
            notes.setdefault(point.note, []).append(point.kernel)
    for note, names in notes.items():
        out.print(text(f"{', '.join(dict.fromkeys(names))}: {note}.", "dim"))
    if any(point.source == "simulated" for point in result.points):
        out.print(text("The cache model has no prefetchers, and uses virtual addresses.", "dim"))


def cpu_facts(cpu: Cpu) -> list[tuple[str, object]]:
    caches = ", ".join(f"{c.name} {units.size(c.bytes)} {c.ways}-way" for c in cpu.caches)
    return [
        ("CPU", f"{cpu.name}, {cpu.isa}, {cpu.usable} of {cpu.logical} CPUs usable"),
        ("caches", caches + (" (assumed: the system hides them)" if cpu.caches_assumed else "")),
        ("memory", units.size(cpu.memory_bytes)),
    ]


def gpu_facts(gpu: Gpu) -> list[tuple[str, object]]:
    kind = f"compute capability {gpu.cc}" if gpu.cc else gpu.platform
    size = f"{gpu.multiprocessors} {'multiprocessors' if gpu.cc else 'compute units'}"
    rows: list[tuple[str, object]] = [
        ("GPU" if gpu.cc else "device", f"{gpu.name}, {kind}, {size}, {gpu.driver}"),
        (
            "memory",
            units.size(gpu.memory_bytes or 0)
            + (f", L2 {units.size(gpu.l2_bytes)}" if gpu.l2_bytes else ""),
        ),
    ]
    if gpu.cc in ARCHITECTURES and gpu.clock_hz and gpu.multiprocessors:
        sm = ARCHITECTURES[gpu.cc]
        limits = f"{sm.warps} warps, {sm.blocks} blocks, {sm.registers:,} registers"
        rows.append(("each SM", f"{limits}, {sm.shared_kib} KiB shared"))
        for name, peak in peak_gflops(gpu.cc, gpu.multiprocessors, gpu.clock_hz).items():
            lanes = getattr(sm, f"{name}_lanes")
            product = f"{gpu.multiprocessors} SMs x {lanes} lanes x 2 x {gpu.clock_hz / 1e9:g} GHz"
            rows.append((name, f"{product} = {units.figure(peak)} GFLOP/s"))
    elif gpu.shared_bytes_per_sm:
        local = f"{units.size(gpu.shared_bytes_per_sm)} of local memory"
        rows.append(("work-group", f"{gpu.most_threads} work-items and {local} at most"))
        rows.append(("float64", "yes" if gpu.float64 else "no"))
    if gpu.memory_clock_hz and gpu.memory_bus_bits:
        product = f"{gpu.memory_bus_bits // 8} bytes x 2 x {gpu.memory_clock_hz / 1e9:g} GHz"
        peak = gpu.memory_bus_bits / 4 * gpu.memory_clock_hz / 1e9
        rows.append(("DRAM", f"{product} = {units.figure(peak)} GB/s"))
    return rows


def show_machine(out: Console, report: MachineReport) -> None:
    if not report.ceilings:
        show_known_gpus(out, report)
        return
    machine = report.machine
    assert machine.cpu
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    out.print(facts([*cpu_facts(machine.cpu), ("BLAS", machine.blas), ("software", versions)]))
    roofs = [roof for roof in report.ceilings if roof.threads]
    levels = list(roofs[0].bandwidth_gbs)
    rows = [
        (
            roof.dtype,
            roof.threads,
            *map(units.figure, (roof.compute_gflops, roof.scalar_gflops or 0)),
            *map(units.figure, roof.bandwidth_gbs.values()),
        )
        for roof in roofs
    ]
    out.print(text("\nMeasured ceilings, in GFLOP/s and GB/s", "bold"))
    out.print(table(("dtype", ">threads", ">vector", ">scalar", *(f">{k}" for k in levels)), rows))
    for flag, cuda in (("CUDA", True), ("OpenCL", False)):
        for number, device in enumerate(d for d in report.devices if bool(d.cc) == cuda):
            out.print(text(f"\n{flag} --device {number}", "bold"))
            out.print(facts(gpu_facts(device)))
    for roof in report.ceilings:
        if not roof.threads:
            out.print()
            out.print(
                table(("ceiling", ">measured", ">theoretical", ">share", ""), _gpu_rows(roof))
            )


def _gpu_rows(roof: Ceilings) -> list[tuple[object, ...]]:
    return [
        (
            "shared and L1" if name == "L1" else name,
            units.figure(value),
            (limit := roof.theoretical.get(name)) and units.figure(limit),
            limit and units.percent(value / limit),
            unit,
        )
        for values, unit in ((roof.other_gflops, "GFLOP/s"), (roof.bandwidth_gbs, "GB/s"))
        for name, value in values.items()
    ]


def show_known_gpus(out: Console, report: MachineReport) -> None:
    headers = ("GPU", ">cc", ">SMs", ">MHz", ">float32", ">float64", ">float16 tensor", ">GB/s")
    rows = [
        (
            *(gpu["name"], gpu["cc"], gpu["multiprocessors"], gpu["clock_mhz"]),
            *(units.figure(gpu[f"{name}_gflops"] / 1e3) for name in ("float32", "float64")),
            *(gpu["float16_tensor_tflops"], gpu["dram_gbs"], f"NVIDIA {gpu['source']}"),
        )
        for gpu in report.known_gpus
    ]
    out.print(text("Known GPUs: theoretical peaks in TFLOP/s", "bold"))
    out.print(table((*headers, "source"), rows))


def show_ladder(out: Console, ladder: Ladder) -> None:
    rows = [
        (rung.name, rung.backend, "yes" if rung.available else text("no", "dim"), rung.summary)
        for rung in ladder.kernels
    ]
    out.print(table(("kernel", "stack", "runs here", "idea"), rows))
    out.print(text(f"Also, for benchmark scripts: {', '.join(ladder.other_names)}.", "dim"))
    for reason in dict.fromkeys(rung.reason for rung in ladder.kernels if rung.reason):
        out.print(text(reason, "dim"))


def show_checkup(out: Console, checkup: Checkup) -> None:
    rows = [
        (
            text("ok", "green") if check.ok else text("no", "yellow"),
            check.name,
            f"{check.detail} {check.remedy or ''}".strip(),
        )
        for check in checkup.checks
    ]
    out.print(table(("", "", ""), rows))
