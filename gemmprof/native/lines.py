"""From addresses in a library to the user's own lines, through any code that was inlined there."""

import re
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

from ..core.errors import UnavailableError
from ..core.evidence import Place
from ..core.tools import find_all

_FRAME = re.compile(r"^(.+):(\d+)(?: \(discriminator \d+\))?$", re.M)


def places(
    library: Path, addresses: Iterable[int], is_own: Callable[[str], bool]
) -> dict[int, Place]:
    """For those addresses of this process that have one."""
    with open("/proc/self/maps", errors="replace") as maps:
        ending = f" {library.resolve()}\n"
        edges = [
            int(n, 16) for row in maps if row.endswith(ending) for n in row.split()[0].split("-")
        ]
    inside = [one for one in addresses if edges and min(edges) <= one < max(edges)]
    if not inside:
        return {}
    if not (copies := find_all("addr2line") + find_all("llvm-addr2line")):
        raise UnavailableError("addr2line was not found; install binutils")
    # A timer interrupt arrives just after the instruction that took the time.
    offsets = "".join(f"{one - min(edges) - 1:#x}\n" for one in inside)
    command = [copies[0], "--addresses", "--inlines", f"--exe={library}"]
    said = subprocess.run(command, input=offsets, capture_output=True, text=True, errors="replace")
    found: dict[int, Place] = {}
    for address, frames in zip(inside, re.split(r"(?m)^0x\w+$", said.stdout)[1:], strict=False):
        own = [
            (file, int(line)) for file, line in _FRAME.findall(frames) if int(line) and is_own(file)
        ]
        found |= {address: own[0]} if own else {}
    return found
