"""SASS from nvdisasm, which prints labels, or from cuobjdump, which prints addresses."""

import re

from ...core.graph import Graph
from .assembly import unquote
from .base import BrokenDump, Cursor
from .linear import Listing, Transfer

START = r"^[ \t]*(?:\.text\.[\w$]+:|Function : )"
_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,8})\*/\s+\{?\s*([@A-Z][^;/]*)")
_LABEL = re.compile(r"([\w.$]+):")
_PLACE = re.compile(r'"([^"]*)", line (\d{1,9})')
_JUMP = re.compile(r"(@!?U?P\w+ )?(BRA|JMP|BRX|EXIT|RET|BPT\.TRAP|SYNC|BRK|CONT)\b(\S*)(.*)")
_TARGET = re.compile(r"`\(([\w.$]+)\)|\b0x([0-9a-f]+)$")


def parse(cursor: Cursor, first: str) -> Graph:
    symbol = first.strip().removeprefix(".text.").removeprefix("Function : ").rstrip(":")
    by_address = "Function : " in first
    listing, number, file, here = Listing(cursor), None, None, ""
    for raw in cursor:
        line = raw.strip()
        if re.match(START, line) or line.startswith(("//-----", ".section", "......")):
            cursor.back()
            break
        if found := _INSTRUCTION.match(line):
            if by_address:
                listing.label(here := f"0x{int(found[1], 16):x}")
            text = " ".join(found[2][:300].rstrip("} ").split())
            transfer = _transfer(text)
            # The code ends with padding, after a jump to itself that is never reached.
            spin = transfer == Transfer((here,), False) and listing.ended
            if not spin and text != "NOP":
                listing.add(text, number, transfer, "BPT.TRAP" in text)
            here = ""
        elif line.startswith("//##") and (places := _PLACE.findall(line)):
            file = file or places[-1][0]
            number = next((int(n) for name, n in places if name == file), None)
        elif label := _LABEL.fullmatch(line):
            listing.label(here := label[1])
    if not listing.ended:
        raise BrokenDump("it stops before an EXIT")
    graph = listing.graph(symbol, "sass")
    graph.file = file and unquote(file)
    return graph


def _transfer(text: str) -> Transfer | None:
    jump = _JUMP.match(text)
    if not jump:
        return None
    guard, operation, modifiers, operands = jump.groups()
    conditional = bool(guard and guard != "@PT ") or ("," in operands and operation == "BRA")
    conditional = conditional or ".DIV" in modifiers or ".CONV" in modifiers
    if listed := re.search(r'"(?:BRANCH_)?TARGETS=? ?([^"]*)"', operands):
        return Transfer(tuple(re.findall(r"[\w.$]+", listed[1])), conditional)
    if operation in ("SYNC", "BRK", "CONT"):  # before Volta, without the target that they pop
        return Transfer((), True)
    target = _TARGET.search(operands) if operation in ("BRA", "JMP") else None
    return Transfer((target[1] or f"0x{int(target[2], 16):x}",) if target else (), conditional)
