"""NUMBA_DUMP_CFG: the adjacency lists. Numba's own analysis, printed after them, is not used."""

import re

from ...core.graph import Graph
from .base import BrokenDump, Builder, Cursor

START = r"CFG adjacency lists:"
_TOKEN = re.compile(r"\d{1,18}|[:\[\]{}]")
_LISTING = re.compile(r"[\s\d:,\[\]{}]*")


def parse(cursor: Cursor, first: str) -> Graph:
    builder, number, inside = Builder(cursor), None, False
    name = cursor.heading[0] if cursor.heading and cursor.heading[1] == "bytecode" else ""
    for line in cursor:
        if "CFG " in line:
            cursor.back()
            break
        if not _LISTING.fullmatch(line) or (
            not inside and line.strip() and ":" not in line and "}" not in line
        ):
            continue  # the program's own output
        for token in _TOKEN.findall(line):
            if token == "}":
                graph = builder.graph(name, "bytecode")
                _note_cut(cursor)
                return graph
            if token == ":" and number is not None:
                builder.open(number)
            elif token in "[]":
                inside = token == "["
            elif token.isdigit() and inside and builder.current:
                builder.jump(int(token))
            number = int(token) if token.isdigit() else None
    raise BrokenDump("the adjacency lists do not end")


def _note_cut(cursor: Cursor) -> None:
    """The graph is whole, but say so if the file ends within the sections that follow it."""
    text, at = cursor.text, cursor.offset
    last = text.find(START, at) < 0
    if last and text.find("CFG dominators", at) >= 0 and text.find("CFG backbone", at) < 0:
        line = text.rstrip().count("\n") + 1
        cursor.warnings.append(f"The dump breaks off at line {line}, after the graph itself.")
