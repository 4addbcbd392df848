"""What the operating system and the compiler say of the CPU."""

import math
import os
import platform
import re
from functools import cache
from pathlib import Path

import psutil

from ..core.machine import Cache, Cpu

SYSFS = Path("/sys/devices/system/cpu")
CGROUP = Path("/sys/fs/cgroup")
TYPICAL_CACHES = (Cache("L1", 32 << 10, 8), Cache("L2", 512 << 10, 8), Cache("L3", 16 << 20, 16))


def read(path: Path) -> str:
    """A system file's text; empty where it is missing or hidden."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def cpuinfo(key: str) -> str | None:
    found = re.search(rf"^{key}\s*:\s*(.+)$", read(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1] if found else None


def parse_cpu_list(text: str) -> list[int]:
    """'0-2,5' as [0, 1, 2, 5]."""
    spans = [part.partition("-") for part in text.split(",") if part.strip()]
    return [cpu for low, _, high in spans for cpu in range(int(low), int(high or low) + 1)]


def allowed() -> list[int]:
    """The CPUs that this process may use: one of each core first, then their siblings."""
    if not hasattr(os, "sched_getaffinity"):
        return list(range(os.cpu_count() or 1))

    def place(cpu: int) -> tuple[int, int]:
        siblings = parse_cpu_list(read(SYSFS / f"cpu{cpu}/topology/thread_siblings_list"))
        return siblings.index(cpu) if cpu in siblings else 0, cpu

    return sorted(os.sched_getaffinity(0), key=place)


def _control_groups() -> list[Path]:
    """This process's cgroup folders and their parents: a limit on any of them applies."""
    folders = [CGROUP, CGROUP / "cpu", CGROUP / "memory"]
    for line in read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        folders += [CGROUP / controllers / part for part in (own, *own.parents)]
    return folders


def usable() -> int:
    """How many threads can run at once, given the affinity mask and any CPU quota."""
    limits = [len(allowed())]
    for folder in _control_groups():
        words = read(folder / "cpu.max").split() or [
            read(folder / "cpu.cfs_quota_us"),
            read(folder / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and all(word.isdigit() for word in words):
            limits.append(max(1, math.floor(int(words[0]) / int(words[1]))))
    return min(limits)


def available_memory() -> int:
    limits = [psutil.virtual_memory().available]
    for folder in _control_groups():
        limit = read(folder / "memory.max") or read(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            limits.append(int(limit))
    return min(limits)


def _reported_caches() -> list[Cache]:
    found = []
    for index in sorted((SYSFS / f"cpu{allowed()[0]}/cache").glob("index*")):
        size = re.fullmatch(r"([1-9]\d*)([KM])", read(index / "size"))
        if size and read(index / "type") != "Instruction":
            found.append(
                Cache(
                    name=f"L{read(index / 'level')}",
                    bytes=int(size[1]) << (10 if size[2] == "K" else 20),
                    ways=int(read(index / "ways_of_associativity") or 0) or 8,
                    line=int(read(index / "coherency_line_size") or 0) or 64,
                    shared_by=len(parse_cpu_list(read(index / "shared_cpu_list"))) or 1,
                )
            )
    return found


@cache
def caches() -> list[Cache]:
    """The data caches, nearest first; typical sizes where the system hides them."""
    return _reported_caches() or list(TYPICAL_CACHES)


def instruction_set(features: str | None = None) -> str:
    """avx512, avx2, avx, neon or generic, from an LLVM feature string or else from the host."""
    if features is None:
        import llvmlite.binding

        try:
            features = llvmlite.binding.get_host_cpu_features().flatten()
        except RuntimeError:
            features = ""
    enabled = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    for name, needs in (("avx512", {"avx512f"}), ("avx2", {"avx2", "fma"}), ("avx", {"avx"})):
        if needs <= enabled:
            return name
    return "neon" if platform.machine().lower() in ("aarch64", "arm64") else "generic"


def describe() -> Cpu:
    name = cpuinfo("model name") or platform.processor() or platform.machine()
    if not re.search(r"\d", name) and (family := cpuinfo("cpu family")):
        name += f" (family {family}, model {cpuinfo('model')})"  # VMs often hide the model
    return Cpu(
        name=name,
        architecture=platform.machine(),
        logical=os.cpu_count() or 1,
        usable=usable(),
        isa=instruction_set(),
        caches=caches(),
        caches_assumed=not _reported_caches(),
        memory_bytes=psutil.virtual_memory().total,
    )
