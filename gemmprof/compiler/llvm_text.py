"""Pieces of LLVM's textual IR that the parser, the dumps and the instrumenter all need."""

import re
from collections.abc import Iterator

NAME = r'(?:"[^"]*"|[-\w.$]+)'
DEFINE = re.compile(rf"define [^@]*@({NAME})\(")
LABEL = re.compile(rf"({NAME}):(?:\s*;.*)?")
DEBUG = re.compile(r"!dbg !(\d+)")
FUNCTION = re.compile(r"^define [^\n]*\n(?:[^}\n][^\n]*\n|\n)*+\}\n?", re.MULTILINE)
_NODE = re.compile(
    r"^[ \t]*!(\d+) = (?:distinct )?!DI(Location|Subprogram|LexicalBlock\w*|File)\((.*)", re.M
)
_FIELD = re.compile(r'\b(line|scope|inlinedAt|file|filename|directory): (?:!?(\d{1,12})|"([^"]*)")')

Place = tuple[str, int]


def unescape(text: str) -> str:
    raw = re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", _byte, text.encode())
    return raw.decode(errors="replace")


def _byte(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])


class Locations:
    """A module's debug locations, read only when asked for."""

    def __init__(self, text: str, start: int = 0, end: int | None = None) -> None:
        self._text = text
        nodes = _NODE.finditer(text, start, len(text) if end is None else end)
        self._spans = {int(node[1]): node.span(3) for node in nodes}
        self._known: dict[int, dict[str, str]] = {}

    def _node(self, number: int | str | None) -> dict[str, str]:
        number = int(number) if number is not None and str(number).isdigit() else -1
        if number not in self._known:
            fields = _FIELD.findall(self._text, *self._spans.get(number, (0, 0)))
            self._known[number] = {name: digits or quoted for name, digits, quoted in fields}
        return self._known[number]

    def file(self, scope: int | str | None) -> str:
        node = self._node(self._node(scope).get("file"))
        name, folder = unescape(node.get("filename", "")), unescape(node.get("directory", ""))
        return f"{folder}/{name}" if folder and not name.startswith("/") else name

    def chain(self, number: int | str) -> Iterator[Place]:
        """The instruction's own place, then each call that it was inlined into."""
        node = self._node(number)
        for _ in range(64):
            if not node:
                return
            if node.get("line", "").isdigit() and (line := int(node["line"])):
                yield self.file(node.get("scope")), line
            node = self._node(node.get("inlinedAt"))
