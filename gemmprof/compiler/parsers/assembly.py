"""x86 (AT&T or Intel) and AArch64 assembly, for ELF or Mach-O."""

import re

from ...core.graph import Graph
from .base import BrokenDump, Cursor
from .linear import Listing, Transfer

_SYMBOL = r'("[^"\n]+"|[\w.$]+)'
# A function: ELF declares its type; Mach-O and COFF only export and align it.
START = (
    rf"^[ \t]*\.type[ \t]+{_SYMBOL}, ?[@%]function"
    rf"|^[ \t]*\.globl[ \t]+{_SYMBOL}[^\n]*\n(?:[ \t]*\.weak_def[^\n]*\n)?[ "
    r"\t]*\.p2align[^\n]*\n[_A-Za-z]"
)
_LABEL = re.compile(rf"{_SYMBOL}:")
_BLOCK_COMMENT = re.compile(r"(?:#|//|;) (%bb\.\d+):")
_ORIGIN = re.compile(r"(?:#|//|;) %(?!bb\.)(\S+)")
_COMMENT = re.compile(r"\s+(?:# |//|; ).*")
_LOCAL = re.compile(r"\.?L(?:BB)?\d+(?:_\d+)?\b")
_CONDITIONAL = re.compile(
    r"j(?!mp)[a-z]{1,4}|loop\w*|b\.\w\w|b(?:eq|ne|lt|le|gt|ge|hi|lo|hs|ls)|[ct]bn?z"
)
_INSTRUCTION = re.compile(r"[a-z][a-z0-9.]{0,23}(?:\s|$)")
_CUBIN = re.compile(r"\s*\.size\b")
_FILE = re.compile(r'\.file\s+(\d+)\s+(?:"([^"]*)"\s+)?"([^"]*)"')


def note_file(cursor: Cursor, line: str) -> None:
    if found := _FILE.search(line):
        cursor.files[found[1]] = unquote("/".join(filter(None, found.groups()[1:])))


def unquote(name: str) -> str:
    """An assembler writes bytes outside ASCII in octal."""
    raw = re.sub(rb"\\([0-3][0-7]{2})", lambda code: bytes([int(code[1], 8)]), name.encode())
    return raw.decode(errors="replace").replace("\\\\", "\\")


def parse(cursor: Cursor, first: str) -> Graph | None:
    words = first.replace(",", " ").split()
    symbol = words[1].strip('"') if len(words) > 1 else "function"
    if _CUBIN.match(cursor.text, cursor.offset):
        return None  # nvdisasm declares its functions in the same way
    listing, number, file = Listing(cursor), None, None
    for raw in cursor:
        line = raw.strip()
        if line.startswith((".Lfunc_end", "Lfunc_end", ".size", ".cfi_endproc", ".seh_endproc")):
            return _finish(cursor, listing, symbol, file)
        if line.startswith((".globl", ".subsections_via")) and listing.ended:
            cursor.back()
            return _finish(cursor, listing, symbol, file)
        if line.startswith((".type", "=====", "-----")):
            cursor.back()
            break
        if label := _LABEL.match(line) or _BLOCK_COMMENT.match(line):
            origin = _ORIGIN.search(line, label.end())
            if not label[1].startswith((".Ltmp", "Ltmp")):
                listing.label(label[1], origin[1].strip('"') if origin else None)
        elif line.startswith(".loc") and len(parts := line.split()) > 2 and parts[2].isdecimal():
            file = file or parts[1]
            number = int(parts[2][:9]) if parts[1] == file else None
        elif line.startswith(".file"):
            note_file(cursor, line)
        elif raw[:1].isspace() and _INSTRUCTION.match(line):
            text = " ".join(_COMMENT.sub("", line[:300]).split())
            error = ".const.picklebuf" in text or text.startswith(("ud2", "brk"))
            listing.add(text, number, _transfer(text), error)
    raise BrokenDump("its end is missing")


def _transfer(text: str) -> Transfer | None:
    operation, _, operands = text.removeprefix("notrack ").removeprefix("rep ").partition(" ")
    local = _LOCAL.fullmatch(operands.rpartition(" ")[2])
    if operation in ("jmp", "jmpq", "b", "br"):  # to another function, it is a tail call
        indirect = operation == "br" or re.match(r"\*|r\w\w?$|qword", operands)
        return Transfer((local[0],) if local else ("*",) if indirect else (), False)
    if _CONDITIONAL.fullmatch(operation):
        return Transfer((local[0],) if local else (), True)
    return Transfer((), False) if operation in ("ret", "retq", "retl", "ud2", "brk") else None


def _finish(cursor: Cursor, listing: Listing, symbol: str, file: str | None) -> Graph:
    tables: list[str] = []
    if "*" in listing.targets:  # jump tables follow the function
        for raw in cursor:
            if re.match(r"\s*\.(type|globl|text)\b", raw):
                cursor.back()
                break
            if entry := re.match(r"\s*\.(?:quad|long|word|hword|byte)\s+\(?(\.?LBB\d+_\d+)", raw):
                tables.append(entry[1])
    graph = listing.graph(symbol, "asm", list(dict.fromkeys(tables)))
    graph.file = cursor.files.get(file or "")
    return graph
