"""PTX."""

import re

from ...core.graph import Graph
from .assembly import note_file
from .base import BrokenDump, Cursor
from .linear import Listing, Transfer

START = r"^[ \t]*(?:\.visible |\.weak )?\.(?:entry|func)\b"
_NAME = re.compile(r"\.(?:entry|func)\s*(?:\([^)]*\))?\s*([\w$]+)")
_LABEL = re.compile(r"([\w$]+):")
_JUMP = re.compile(r"(@!?%\w+ )?(bra|brx|ret|exit|trap)\b\S* ?([\w$]*)")
_INLINED = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d{1,9})")


def parse(cursor: Cursor, first: str) -> Graph | None:
    name = _NAME.search(first)
    listing, depth, number, file = Listing(cursor), 0, None, None
    tables: list[str] = []
    for raw in cursor:
        line = raw.partition("//")[0].strip()
        if re.match(START, line):
            cursor.back()
            break
        if depth == 0 and line.endswith(";"):  # only a declaration
            return None
        depth += line.count("{") - line.count("}")
        if depth == 0 and "}" in line:
            graph = listing.graph(name[1] if name else "function", "ptx", tables)
            graph.file = _file_name(cursor, file)
            return graph
        if depth <= 0:
            continue
        if places := _INLINED.findall(line):
            file = file or places[-1][0]
            number = next((int(n) for index, n in places if index == file), None)
        elif ".branchtargets" in line or (
            tables and re.fullmatch(r"[\w$]+[,;]", line) and "$" in line
        ):
            tables += re.findall(r"[\w$]+", line.partition(".branchtargets")[2] or line)
        elif label := _LABEL.fullmatch(line):
            listing.label(label[1])
        elif (
            re.match(r"@!?%|[a-z]\w*[.\s;]", line) and line.endswith((";", ","))
        ) or line.startswith("call"):
            text = " ".join(line[:300].rstrip(";").split())
            error = "__errcode__" in text or text == "trap"
            listing.add(text, number, _transfer(text), error)
    raise BrokenDump("its closing brace is missing")


def _transfer(text: str) -> Transfer | None:
    jump = _JUMP.match(text)
    if not jump:
        return None
    targets = {"bra": (jump[3],), "brx": ("*",)}.get(jump[2], ())
    return Transfer(targets, bool(jump[1]))


def _file_name(cursor: Cursor, index: str | None) -> str | None:
    """PTX lists its files after the functions."""
    if index and not cursor.files:
        cursor.files[""] = ""  # look only once
        for found in re.compile(r"^[ \t]*\.file.*", re.M).finditer(cursor.text, cursor.offset):
            note_file(cursor, found[0])
    return cursor.files.get(index or "") or None
