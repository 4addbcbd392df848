"""From an address in JIT-compiled code to its source line, through the objects' line tables."""

import ctypes
import io
import os
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from elftools.elf.elffile import ELFFile
from numba.core.registry import cpu_target

from . import hooks
from .llvm_text import Place

COMPARED_BYTES = 4096


def mappings() -> list[tuple[int, int, str]]:
    """This process's executable memory: start, end and file."""
    with open("/proc/self/maps", errors="replace") as file:
        rows = [line.split(maxsplit=5) for line in file]
    return [
        (*(int(part, 16) for part in row[0].split("-")), row[5].strip() if len(row) > 5 else "")  # type: ignore[misc]
        for row in rows
        if "x" in row[1]
    ]


class _Object(ELFFile):  # type: ignore[misc]
    def get_section_by_name(self, name: str) -> Any:
        # The unwind tables are not needed, and pyelftools cannot relocate a JIT's.
        return None if name == ".eh_frame" else super().get_section_by_name(name)


class AddressMap:
    def __init__(self) -> None:
        self._mapped = mappings()
        self._tables: dict[int, list[tuple[int, Place]]] = {}
        # Callers link in their own copies of a function, each optimised again. The one that was
        # loaded is the one whose bytes are at the symbol's address.
        best: dict[int, tuple[float, Any, int, int]] = {}
        for data in hooks.objects:
            elf = _Object(io.BytesIO(data))
            for address, match, offset, size in self._functions(elf):
                if match > best.get(address, (0.0,))[0]:
                    best[address] = (match, elf, offset, size)
        self._starts = sorted(best)
        self._functions_at = best

    def _functions(self, elf: Any) -> Iterator[tuple[int, float, int, int]]:
        engine, table = (
            cpu_target.target_context.codegen()._engine._ee,
            elf.get_section_by_name(".symtab"),
        )
        for symbol in table.iter_symbols() if table else ():
            if symbol["st_info"]["type"] != "STT_FUNC" or not symbol["st_size"]:
                continue
            address = engine.get_function_address(symbol.name)
            room = next(
                (end - address for start, end, _ in self._mapped if start <= address < end), 0
            )
            if length := min(room, symbol["st_size"], COMPARED_BYTES):
                offset = symbol["st_value"]
                code = elf.get_section(symbol["st_shndx"]).data()[offset : offset + length]
                same = sum(map(int.__eq__, code, ctypes.string_at(address, length)))
                yield address, same / length, offset, symbol["st_size"]

    def place(self, address: int) -> Place | str:
        """A source line, or the name of the code that has none."""
        index = bisect_right(self._starts, address) - 1
        if index >= 0:
            _, elf, offset, size = self._functions_at[start := self._starts[index]]
            if address < start + size:
                # A timer interrupt arrives just after the instruction that took the time.
                at, rows = offset + max(0, address - start - 1), self._rows(elf)
                row = bisect_right(rows, at, key=lambda row: row[0]) - 1
                return rows[row][1] if row >= 0 and rows[row][0] >= offset else "Numba's own code"
        file = next((name for low, high, name in self._mapped if low <= address < high), "")
        return os.path.basename(file) or "unnamed code"

    def _rows(self, elf: Any) -> list[tuple[int, Place]]:
        if id(elf) not in self._tables:
            rows = self._tables[id(elf)] = []
            dwarf = elf.get_dwarf_info() if elf.get_section_by_name(".debug_line") else None
            for unit in dwarf.iter_CUs() if dwarf else ():
                program = dwarf.line_program_for_CU(unit)  # type: ignore[union-attr]
                folders = [b"", *program["include_directory"]]
                files = [
                    os.fsdecode(os.path.join(folders[f.dir_index], f.name))
                    for f in program["file_entry"]
                ]
                states = [entry.state for entry in program.get_entries() if entry.state]
                rows += [
                    (s.address, (files[s.file - 1], s.line))
                    for s in states
                    if s.line and not s.end_sequence
                ]
            rows.sort(key=lambda row: row[0])
        return self._tables[id(elf)]
