"""Numba IR as NUMBA_DUMP_IR, NUMBA_DUMP_SSA and NUMBA_DEBUG_PRINT_AFTER print it."""

import re

from ...core.graph import Graph
from .base import BrokenDump, Builder, Cursor

START = r"^[ \t]*label \d{1,18}:[ \t]*$"
_LABEL = re.compile(r"\s*label (\d{1,18}):\s*")
_PARFOR = re.compile(r"\s*-*(begin|end) parfor (\d+)-*\s*")
_JUMP = re.compile(r"(?:jump|branch [^,]+,) (\d{1,18})(?:, (\d{1,18}))?")
_EXIT = re.compile(r"(return|raise|<static> raise|<dynamic> raise)\b")
_PLACE = re.compile(r"Var\(\$[^,]{1,80}, [^()]{1,200}?:(\d{1,9})\)")  # a temporary's own line
_STATEMENT = re.compile(
    r"del |print\(|\(.*\)\.\w+ = |[\w$.\[\]]+ = |(static_|dynamic_)?try_raise|pop_block|enter_with"
)


def successors(statement: str) -> list[int] | None:
    """Where a terminator leads; None for any other statement."""
    if jump := _JUMP.fullmatch(statement):
        return [int(target) for target in jump.groups() if target]
    return [] if _EXIT.match(statement) and " = " not in statement[:12] else None


def parse(cursor: Cursor, first: str) -> Graph:
    name, level, stage = cursor.heading or ("", "ir", None)
    builder, ended = Builder(cursor), True
    parfors: list[str] = []
    cursor.back()
    for line in cursor:
        if label := _LABEL.fullmatch(line):
            number = int(label[1])
            if number in builder.blocks:  # the next function, printed with no heading
                cursor.back()
                break
            if not ended:  # only the edge into a parfor's body has no jump
                if not parfors:
                    raise BrokenDump(f"the block before label {number} does not end")
                builder.jump(number)
            builder.open(number)
            ended = False
        elif (parfor := _PARFOR.fullmatch(line)) and builder.current:
            _parfor(builder, parfors, *parfor.groups())
            ended = False
        elif line.lstrip().startswith(("---", "===", "___", "CFG ")) or "DUMP" in line[:60]:
            cursor.back()
            break
        elif not ended:
            statement = _statement(line)
            targets = successors(statement)
            if targets is not None or _STATEMENT.match(statement):
                place = _PLACE.search(statement)
                builder.add(statement, place and int(place[1]))
            if targets is not None and builder.current:
                builder.jump(*targets)
                builder.current.error = "raise" in statement[:16]
                ended = True
    if not ended:
        raise BrokenDump("its last block does not end")
    graph = builder.graph(name, "ssa" if level == "ssa" else "ir")
    graph.stage = stage
    return graph


def _statement(line: str) -> str:
    """Without the list of variables that Numba prints after it."""
    text = line.strip()
    cut = max(text.rfind(" ['"), text.rfind(" []"))
    return text[:cut].rstrip() if cut > 0 and text.endswith("]") else text


def _parfor(builder: Builder, open_parfors: list[str], edge: str, number: str) -> None:
    """A parfor is a statement that holds blocks. It is drawn as the loop that it stands for."""
    if edge == "begin":
        open_parfors.append(header := f"parfor {number}")
        builder.jump(header)
        builder.open(header)
        builder.jump(f"after {header}")
    elif open_parfors:
        builder.jump(header := open_parfors.pop())
        builder.open(f"after {header}")
