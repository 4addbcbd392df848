"""The `perf_event_open` system call, and perf's names for events."""

import ctypes
import errno
import os
import platform
import re
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

from ...core import events
from ...core.errors import unknown
from ...hardware import cpu

DEVICES = Path("/sys/bus/event_source/devices")
SYSCALLS = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319, "s390x": 331}
HARDWARE, SOFTWARE, CACHE, RAW = 0, 1, 3, 4
DISABLED, INHERIT, USER_ONLY = 1, 2, 0b11 << 5  # the last excludes kernel and hypervisor
ON_EXEC = 1 << 12  # a child starts counting when it becomes another program
WITH_TIMES = 3  # read the time enabled and the time running after the count

GENERIC = {
    **{name: (HARDWARE, number) for number, name in enumerate(events.HARDWARE_EVENTS)},
    **{name: (SOFTWARE, number) for number, name in enumerate(events.SOFTWARE_EVENTS)},
    **{
        f"{cache}-{name}": (CACHE, level | operation << 8 | missed << 16)
        for level, cache in enumerate(events.CACHES)
        for operation, names in enumerate(events.OPERATIONS)
        for missed, name in enumerate(names)
    },
}
# Linux has no generic L2 event. Intel: L2_RQSTS demand data reads, all and missed. AMD Zen:
# data-cache requests to L2, and those that missed. Arm: L2D_CACHE and L2D_CACHE_REFILL.
L2_NAMES = ("L2-loads", "L2-load-misses")
L2_CODES = {"GenuineIntel": (0xE124, 0x2124), "AuthenticAMD": (0xE860, 0x0864), "arm": (0x16, 0x17)}


@dataclass(frozen=True)
class Event:
    name: str
    # (type, config) for each PMU that counts it: two on a hybrid CPU, none where it is unknown.
    codes: tuple[tuple[int, int], ...]

    @property
    def software(self) -> bool:
        return bool(self.codes) and self.codes[0][0] == SOFTWARE


def resolve(name: str) -> Event:
    """An event from a perf name, a raw `rNNNN`, or `pmu/name/` or `pmu/field=value,.../`."""
    name = re.sub(r":[ukhHGpP]+$", "", name.strip())
    hybrid = [_pmu_type(pmu) for pmu in ("cpu_core", "cpu_atom") if (DEVICES / pmu).exists()]
    name = events.canonical(name)
    if name in GENERIC:
        kind, config = GENERIC[name]
        if hybrid and kind != SOFTWARE:  # the PMU goes in the upper half of the configuration
            return Event(name, tuple((kind, config | pmu << 32) for pmu in hybrid))
        return Event(name, ((kind, config),))
    raw = hybrid[0] if hybrid else RAW
    if name in L2_NAMES:
        codes = _l2_codes()
        return Event(name, ((raw, codes[L2_NAMES.index(name)]),) if codes else ())
    if re.fullmatch(r"r[0-9a-fA-F]{1,16}", name):
        return Event(name, ((raw, int(name[1:], 16)),))
    if (named := re.fullmatch(r"(\w+)/([\w=,.-]+)/", name)) and (code := _named(*named.groups())):
        return Event(name, (code,))
    hint = "Give perf's generic names, a raw code such as r01c7, or pmu/event=0x..,umask=0x../."
    raise unknown("event", name, (*GENERIC, *L2_NAMES), hint)


def _pmu_type(pmu: str) -> int:
    return int(cpu.read(DEVICES / pmu / "type"))


def _l2_codes() -> tuple[int, int] | None:
    if platform.machine() == "aarch64":
        return L2_CODES["arm"]
    vendor = cpu.cpuinfo("vendor_id") or ""
    # These codes mean other things before Haswell and Zen, which brought AVX2 and SHA.
    flags = (cpu.cpuinfo("flags") or "").split()
    return L2_CODES.get(vendor) if ("avx2" if "Intel" in vendor else "sha_ni") in flags else None


def _named(pmu: str, terms: str) -> tuple[int, int] | None:
    if not (DEVICES / pmu).is_dir():
        return None
    config = 0
    for term in (cpu.read(DEVICES / pmu / "events" / terms) or terms).split(","):
        key, _, text = term.partition("=")
        register, _, bits = cpu.read(DEVICES / pmu / "format" / key).partition(":")
        if register != "config" or not re.fullmatch(r"0x[0-9a-fA-F]+|[1-9]\d*|0?", text):
            return None
        value = int(text or "1", 0)
        for index, bit in enumerate(cpu.parse_cpu_list(bits)):
            config |= (value >> index & 1) << bit
    return _pmu_type(pmu), config


def open_event(
    code: tuple[int, int], thread: int, flags: int, period: int = 0, sample_type: int = 0
) -> int:
    """A file descriptor for one event on one thread. Raises OSError."""
    if sys.platform != "linux" or platform.machine() not in SYSCALLS:
        raise OSError(errno.ENOSYS, "not Linux")
    size, close_on_exec = 128, 8
    fields = struct.pack("IIQQQQQ", code[0], size, code[1], period, sample_type, WITH_TIMES, flags)
    attribute = ctypes.create_string_buffer(fields, size)
    numbers = [
        ctypes.c_long(n) for n in (SYSCALLS[platform.machine()], thread, -1, -1, close_on_exec)
    ]
    descriptor = _libc().syscall(numbers[0], attribute, *numbers[1:])
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(descriptor)


_library: ctypes.CDLL | None = None


def _libc() -> ctypes.CDLL:
    global _library
    _library = _library or ctypes.CDLL(None, use_errno=True)
    return _library


def switch(on: bool) -> None:
    """Start or stop every event that this thread opened, in one call."""
    _libc().prctl(32 if on else 31, 0, 0, 0, 0)


def why_not(error: OSError) -> str:
    if error.errno in (errno.EACCES, errno.EPERM):
        level = cpu.read(Path("/proc/sys/kernel/perf_event_paranoid")) or "hidden"
        return (
            f"perf_event_open is forbidden (perf_event_paranoid is {level}); "
            "run `sysctl kernel.perf_event_paranoid=2`, or give the container CAP_PERFMON"
        )
    if error.errno == errno.ENOSYS:
        return "this system has no perf_event_open; it needs Linux"
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "too many open files; raise `ulimit -n`"
    if not any(DEVICES.glob("cpu*")) and not any(DEVICES.glob("arm*")):
        return "this machine has no hardware PMU, as is usual in a VM"
    return "this CPU does not count it"
