"""Find every function in a dump, at whatever levels it holds, in one pass."""

import re
from collections.abc import Callable

from ...core.errors import InputError
from ...core.graph import Graph, Graphs
from ..flow import analyse
from ..loops import describe_loops
from . import annotation, assembly, bytecode, llvm, numba_ir, ptx, sass
from .base import BrokenDump, Cursor

MOST_WARNINGS = 10
_HEADINGS = (
    (re.compile(r"SSA IR DUMP: (?P<name>\S+?)-*$"), "ssa"),
    (re.compile(r"IR DUMP: (?P<name>\S+?)-*$"), "ir"),
    (re.compile(r"CFG DUMP: (?P<name>\S+?)-*$"), "bytecode"),
    (re.compile(r"^-*(?P<name>[^-\s]\S*): \w+: (?P<stage>(?:AFTER|BEFORE) [\w ]+)-*$"), "ir"),
    (re.compile(r"(?P<stage>LLVM|FUNCTION OPTIMIZED|OPTIMIZED) DUMP (?P<name>)"), "llvm"),
)
_STAGES = {"LLVM": "unoptimised", "FUNCTION OPTIMIZED": "function passes", "OPTIMIZED": "optimised"}
# Between passes, NUMBA_DUMP_IR also prints single rewritten blocks, which have no label.
_ASIDES = r"DUMP|: (?:AFTER|BEFORE) |^[ \t]*\.file\b"


def read_dump(text: str, name: str) -> Graphs:
    parsers: dict[str, Callable[[Cursor, str], Graph | None]] = {
        bytecode.START: bytecode.parse,
        numba_ir.START: numba_ir.parse,
        annotation.START: annotation.parse,
        llvm.START: llvm.Parser(),
        ptx.START: ptx.parse,
        sass.START: sass.parse,
        assembly.START: assembly.parse,
    }
    starts = re.compile("|".join(f"(?P<p{n}>{p})" for n, p in enumerate([*parsers, _ASIDES])), re.M)
    cursor, graphs = Cursor(text), list[Graph]()
    while found := starts.search(text, cursor.offset):
        cursor.skip_to(max(cursor.offset, text.rfind("\n", cursor.offset, found.start()) + 1))
        line, kind = next(cursor), int((found.lastgroup or "")[1:])
        if kind == len(parsers):
            _aside(cursor, line)
            continue
        began = cursor.number
        try:
            if graph := list(parsers.values())[kind](cursor, line):
                graph.name = graph.name or f"function {len(graphs) + 1}"
                graphs.append(describe_loops(analyse(graph)))
        except BrokenDump as broken:
            cursor.warnings.append(
                f"The function that starts at line {began} breaks at line {cursor.number}: "
                f"{broken}."
            )
        if cursor.heading and cursor.heading[1] != "llvm":
            cursor.heading = None
    warnings = cursor.warnings[:MOST_WARNINGS]
    if not graphs:
        raise InputError(
            f"{name} holds no whole function. {warnings[0]}"
            if warnings
            else f"{name} is not a dump: it has no Numba CFG or IR, LLVM, assembly, PTX or SASS.",
            "Make one with `gemmprof dump --kernel K --stage cfg`, or NUMBA_DUMP_CFG=1.",
        )
    return Graphs(graphs=graphs, warnings=warnings)


def _aside(cursor: Cursor, line: str) -> None:
    assembly.note_file(cursor, line)
    for pattern, level in _HEADINGS:
        if found := pattern.search(line.strip()[:500]):
            stage = found.groupdict().get("stage")
            name = found["name"].removeprefix("__main__.")
            cursor.heading = (name, level, stage and _STAGES.get(stage, stage.lower()))
            return
