"""The caches to simulate: this machine's, or those that --cache describes."""

import re

from ..core.errors import InputError
from ..core.machine import Cache
from . import cpu

PAGE = 4096
LARGEST = 1 << 30
MOST_WAYS = 1024  # a look-up takes time in proportion
TYPICAL_TLB = (1536, 12)  # entries and ways of a second-level TLB
_LEVEL = re.compile(r"(L[1-4]|LLC?|TLB)=(\d+(?:\.\d+)?)([KMG]?)(?:I?B)?(?::(\d+))?(?::(\d+))?")


def own_tlb() -> Cache:
    reported = re.match(r"\d+", cpu.cpuinfo("TLB size") or "")
    entries = int(reported[0]) if reported else 0
    entries, ways = (entries, entries // 256) if entries and entries % 256 == 0 else TYPICAL_TLB
    return Cache("TLB", entries * PAGE, ways, PAGE)


def geometry(text: str | None) -> list[Cache]:
    """The data caches, nearest first, and then the TLB. `text` replaces all of the data caches."""
    given = dict(_parse(part) for part in re.split(r"[,;]", text or "") if part.strip())
    tlb = given.pop("TLB", None) or own_tlb()
    caches = [given[name] for name in sorted(given)] or cpu.caches()
    if given and [c.name for c in caches] != [f"L{n + 1}" for n in range(len(caches))]:
        if caches[-1].name.startswith("LL") and len(caches) > 1:
            last = caches.pop()
            caches.append(Cache(f"L{len(caches) + 1}", last.bytes, last.ways, last.line))
        else:
            raise InputError(f"--cache {text} skips a level.", "List them all, from L1.")
    if given and len({cache.line for cache in caches}) > 1:
        raise InputError(f"--cache {text} mixes line sizes.", "The model has one for all levels.")
    return [*caches, tlb]


def _parse(part: str) -> tuple[str, Cache]:
    found = _LEVEL.fullmatch(part.replace(" ", "").upper())
    if not found:
        raise InputError(
            f"Cannot read '{part}' in --cache.",
            "Write LEVEL=SIZE:WAYS, such as L1=32K:8,L2=1M:16,L3=32M:16,TLB=1536:12.",
        )
    name, ways = found[1], int(found[4] or 8)
    size = int(float(found[2]) * 1024 ** " KMG".index(found[3] or " "))
    line = PAGE if name == "TLB" else int(found[5] or 64)
    size *= PAGE if name == "TLB" else 1
    if not (0 < ways <= MOST_WAYS and 0 < size <= LARGEST and line in (32, 64, 128, 256, PAGE)):
        raise InputError(
            f"'{part}' in --cache is out of range.",
            f"The limits are 1 GiB, {MOST_WAYS} ways, and lines of 32 to 256 bytes.",
        )
    if size % (ways * line):
        raise InputError(
            f"'{part}' in --cache is not a whole number of sets.",
            f"The size must be a multiple of {ways} ways times {line} bytes.",
        )
    return name, Cache(name, size, ways, line)
