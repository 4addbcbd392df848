"""NUMBA_DUMP_ANNOTATION and `inspect_types()`: typed IR sorted by source line.

A block that spans several lines is printed in pieces, and only the first has its label. A later
piece is placed by the bytecode offset in its temporaries' names, or else follows the block before.
"""

import re
from bisect import bisect_right

from ...core.graph import Block, Graph
from .base import BrokenDump, Cursor
from .numba_ir import successors

START = r"^[ \t]*# File: "
_LINE = re.compile(r"# --- LINE (\d{1,9}) ---")
_LABEL = re.compile(r"# label (\d{1,18})")
_OFFSET = re.compile(
    r"(?:branch |return )?\$?(?:const|bool|binop_[a-z]+|(?=\d))(\d{1,9})(?:[a-z_.]| =)"
)

Piece = tuple[int | None, int, list[str]]  # its label, source line and statements


def parse(cursor: Cursor, first: str) -> Graph:
    pieces: list[Piece] = []
    source: dict[int, str] = {}
    number = 0
    for raw in cursor:
        line = raw.strip()
        if line.startswith(("# File: ", "=====", "-----")):
            cursor.back()
            break
        if found := _LINE.match(line):
            number = int(found[1])
        elif found := _LABEL.fullmatch(line):
            cursor.count_block()
            pieces.append((int(found[1]), number, []))
        elif line.startswith("#   "):
            last = pieces[-1] if pieces else None
            if not last or last[1] != number or (last[2] and successors(last[2][-1]) is not None):
                pieces.append((None, number, []))
            pieces[-1][2].append(line[4:])
        elif line:
            source.setdefault(number, raw.rstrip())
    names = (re.match(r"\s*def (\w+)", text) for text in source.values())
    graph = _join(pieces, next((name[1] for name in names if name), ""))
    graph.file, graph.source = first.partition("# File: ")[2].strip(), source
    return graph


def _join(pieces: list[Piece], name: str) -> Graph:
    labels = sorted({label for label, _, _ in pieces if label is not None})
    if not labels:
        raise BrokenDump("it has no blocks")
    parts: dict[int, list[Piece]] = {label: [] for label in labels}
    ends: dict[int, list[int]] = {}

    def give(label: int, piece: Piece) -> None:
        parts[label].append(piece)
        if piece[2] and (targets := successors(piece[2][-1])) is not None:
            ends[label] = targets

    for piece in pieces:
        if piece[0] is not None:
            give(piece[0], piece)
    unplaced, begun = [], list[int]()
    for piece in pieces:
        if piece[0] is not None:
            begun.append(piece[0])
            continue
        while begun and begun[-1] in ends:
            begun.pop()
        offsets = [found for text in piece[2] if (found := _OFFSET.match(text))]
        hinted = labels[bisect_right(labels, int(offsets[-1][1])) - 1] if offsets else None
        if hinted is not None and hinted not in ends:
            give(hinted, piece)
        elif begun:
            give(begun[-1], piece)
        elif successors(piece[2][-1]) is not None:
            unplaced.append(piece)
    for label, piece in zip([k for k in labels if k not in ends], unplaced, strict=False):
        give(label, piece)

    blocks = []
    for label, own in parts.items():
        if label not in ends or not all(target in parts for target in ends[label]):
            raise BrokenDump(f"block {label} does not end, or jumps to a missing block")
        kept = [piece for piece in own if not all(text.startswith("del ") for text in piece[2])]
        text = "\n".join(statement for piece in own for statement in piece[2])
        lines = tuple(sorted({piece[1] for piece in kept}))
        blocks.append(Block(label, text, lines, error="raise" in text.rpartition("\n")[2][:16]))
    edges = [(label, target) for label in labels for target in ends[label]]
    return Graph(name, "annotation", blocks, list(edges))
