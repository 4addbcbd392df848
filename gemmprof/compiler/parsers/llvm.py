"""LLVM IR and NVVM IR, with typed or opaque pointers, as llvmlite or LLVM prints it."""

import re

from ...core import symbols
from ...core.graph import Graph
from ..llvm_text import DEBUG, DEFINE, LABEL, NAME, Locations
from .base import BrokenDump, Builder, Cursor

START = r"^[ \t]*define [^@\n]*@"
_TARGET = re.compile(rf"label %({NAME})")
_INSTRUCTION = re.compile(
    r"%|(store|call|tail|musttail|notail|br|ret|switch|unreachable|fence|invoke|resume|"
    r"indirectbr|to|i\d+) ?\b|\]"
)
_ENDS = re.compile(rf"(?:%{NAME} = )?(br|ret|switch|unreachable|invoke|resume|indirectbr|callbr)\b")
_RAISES = re.compile(r'store .*%"?excinfo\b|unreachable|.*@"?(?:PyErr_SetString|numba_do_raise)')
_NEXT_MODULE = re.compile(r"^[ \t]*(?:; ModuleID|source_filename|target triple|=====)", re.M)


class Parser:
    def __init__(self) -> None:
        self._locations, self._until = Locations(""), -1

    def __call__(self, cursor: Cursor, first: str) -> Graph:
        header = DEFINE.search(first)
        if not header:
            raise BrokenDump("its first line is cut")
        if cursor.offset > self._until:  # the locations follow the functions of each module
            following = _NEXT_MODULE.search(cursor.text, cursor.offset)
            self._until = following.start() if following else len(cursor.text)
            self._locations = Locations(cursor.text, cursor.offset, self._until)
        scope = DEBUG.search(first[header.end() :])
        file = self._locations.file(scope[1]) if scope else ""
        symbol = header[1].strip('"')
        graph = self._body(cursor, file, _implicit_entry(first[header.end() :])).graph(
            symbols.readable(symbol), "llvm"
        )
        graph.symbol, graph.helper, graph.file = symbol, symbols.is_helper(symbol), file or None
        graph.stage = cursor.heading[2] if cursor.heading and cursor.heading[1] == "llvm" else None
        return graph

    def _body(self, cursor: Cursor, file: str, entry: str) -> Builder:
        builder, ended = Builder(cursor), True
        for raw in cursor:
            line = raw.strip()
            if line == "}" and ended:
                return builder
            if line == "}" or line.startswith(("define ", "=====", "-----")):
                cursor.back()
                break
            label = LABEL.fullmatch(line) or re.match(r"; <label>:(\d+)", line)
            if label and ended:
                builder.open(label[1].strip('"'))
                ended = False
            elif _INSTRUCTION.match(line):
                block = builder.current or builder.open(entry)
                # The cases of a switch follow it on lines of their own.
                ended = bool(_ENDS.match(line)) or (ended and line.startswith(("i", "]", "to ")))
                if ended and "label %" in line:
                    builder.jump(*(name.strip('"') for name in _TARGET.findall(line)))
                block.error = block.error or bool(_RAISES.match(line))
                builder.add(line.partition(", !")[0], self._line(line, file))
        raise BrokenDump("its closing brace is missing")

    def _line(self, instruction: str, file: str) -> int | None:
        if not file or not (debug := DEBUG.search(instruction)) or " = phi " in instruction:
            return None
        return next((n for name, n in self._locations.chain(debug[1]) if name == file), None)


def _implicit_entry(arguments: str) -> str:
    """An entry block with no label takes the number after the unnamed arguments."""
    return str(len(re.findall(r"%\d+\b", arguments)))
