"""x86 (AT&T or Intel) and AArch64 assembly: a compiler's, with or without its directives."""

import re
from collections import Counter
from collections.abc import Iterator

from ...core.graph import Graph
from ..instructions import is_call, jump_of, names_a_register
from .base import BrokenDump, Cursor
from .routines import Routine, Step, functions, graph_of, graphs_of, is_readable

_SYMBOL = r'"[^"\n]+"|[\w.$@?]+'
# A function: ELF declares its type. Mach-O and COFF export and align it, or LLVM names it again.
START = (
    rf"^[ \t]*\.type[ \t]+(?:{_SYMBOL}), ?[@%]function"
    rf"|^[ \t]*\.globl[ \t]+(?:{_SYMBOL})[^\n]*\n(?:[ \t]*\.weak_def[^\n]*\n)?[ "
    r"\t]*\.p2align[^\n]*\n[_A-Za-z]"
    r"|^[^\s;#/][^\n]{0,2000}?:[ \t]{1,80}(?:;|##?|//) @"
)
_LABEL = re.compile(rf"({_SYMBOL}):(?!:) ?|([^\s.#;][^;]*[)\]>](?: const)?):$|(\S+) PROC\b.*")
_LOCAL = re.compile(r"[.$@\d]|L(?:BB|FB|FE|oh|tmp|func_|CPI|JTI|\d)")
_BLOCK_COMMENT = re.compile(r"(?:#+|//|;) (%bb\.\d+):")
_ORIGIN = re.compile(r"(?:#|//|;) %(?!bb\.)(\S+)")
_COMMENT = re.compile(r"(?:^| )#(?![\d:(-])|//|(?<!,) #\d+\.\d+$")
_INSTRUCTION = re.compile(r"(?:\{\w+\} )?[A-Za-z][A-Za-z0-9.]{0,23}(?: (?!=)|$)")
_NOT_CODE = re.compile(
    r"(?i)(?:section|segment|global|extern|extrn|public|bits|default|align|include\w*|end)(?: |$)"
    r"|(?:\S+ )?(?:d[bwdq]|res[bwdq])\b|\S+ (?:segment|ends|equ|\.req)\b"
)
_ATT_REGISTER = re.compile(r"%(?:[re][a-z]{2}|r\d+|[xyz]mm\d+)\b")
_END = re.compile(r"\.?Lfunc_end|\.(?:size|cfi_endproc|seh_endproc|subsections_via)|\S+ ENDP\b")
_TABLE_ENTRY = re.compile(r"\.(?:quad|long|word|hword|byte|[24]byte)\s+\(?(\.?L(?:BB\d+_)?\d+)\b")
_MACROS = re.compile(r"^[ \t]*(?:[.%](?:macro|rept?|irp|if)|#[ \t]*(?:define|if|include))", re.M)
_CUBIN = re.compile(r"\s*\.size\b")
_FILE = re.compile(r'\.file\s+(\d+)\s+(?:"([^"]*)"\s+)?"([^"]*)"')


def note_file(cursor: Cursor, line: str) -> None:
    if found := _FILE.search(line):
        cursor.files[found[1]] = unquote("/".join(filter(None, found.groups()[1:])))


def unquote(name: str) -> str:
    """An assembler writes bytes outside ASCII in octal."""
    raw = re.sub(rb"\\([0-3][0-7]{2})", lambda code: bytes([int(code[1], 8)]), name.encode())
    return raw.decode(errors="replace").replace("\\\\", "\\")


def parse(cursor: Cursor, first: str) -> list[Graph]:
    """From a line that declares a function, to that function's end."""
    if _CUBIN.match(cursor.text, cursor.offset):
        return []  # nvdisasm declares its functions in the same way
    words = first.replace(",", " ").split()
    is_declared = words[0] in (".type", ".globl")
    if not is_declared:
        cursor.back()
    reader = _Reader(cursor, words[1].strip('"') if is_declared else "", words[0] == ".type")
    reader.read()
    if not (reader.has_an_end or is_declared):
        return reader.excerpts()
    whole, *parts = reader.routines
    for part in parts:  # inline assembly has labels that look like functions
        whole.extend(part)
    if reader.has_an_end and not whole.steps:
        return []  # data, or another name for a function
    if not reader.has_an_end and (whole.runs_on or _is_cut(cursor, whole)):
        raise BrokenDump("its end is missing")
    if _is_cut(cursor, whole):
        raise BrokenDump("it jumps to a label that is missing")
    if any(jump.target == "*" for jump in whole.jumps()):
        whole.table += _tables_after(cursor)
    if not is_readable(whole):
        cursor.warnings.append(
            f"The instructions of {whole.name} are neither x86's nor AArch64's, so its jumps and "
            "counts may be misread."
        )
    return [graph_of(cursor, whole)]


def read_bare(cursor: Cursor) -> list[Graph]:
    """A file that declares no function, as from Compiler Explorer, or written by hand."""
    graphs: list[Graph] = []
    while cursor.offset < len(cursor.text):
        reader = _Reader(cursor, "", is_elf=False)
        reader.read()
        steps = [step for routine in reader.routines for step in routine.steps]
        if 4 * sum(names_a_register(step.text) for step in steps[:400]) > len(steps[:400]):
            graphs += reader.excerpts()
        if not reader.has_an_end:
            next(cursor, None)
    return graphs


def warn_of_macros(cursor: Cursor) -> None:
    if _MACROS.search(cursor.text):
        cursor.warnings.append(
            "The file has macros or conditions, which are not expanded, so its counts may be "
            "wrong. Assemble it, and give the output of `objdump -d`."
        )


class _Reader:
    def __init__(self, cursor: Cursor, symbol: str, is_elf: bool) -> None:
        self.cursor, self.is_elf = cursor, is_elf
        self.routines = [Routine(symbol, cursor.number + 1)]
        self.has_an_end = False
        self._labels: list[str] = []  # those of the next instruction
        self._origin: str | None = None
        self._file: str | None = None
        self._line: int | None = None
        self._numbered = Counter[str]()  # how often each label such as `1:` has been defined

    def read(self) -> None:
        for raw in self._lines():
            line = " ".join(raw.split())
            if _END.match(line):
                self.has_an_end = True
                break
            starts_another = line.startswith((".type", ".globl")) and self._has_ended()
            if starts_another or line.startswith(("=====", "-----")):
                self.cursor.back()
                break
            if block := _BLOCK_COMMENT.match(line):
                self._labels.append(block[1])
            if (block or _LABEL.match(line)) and (origin := _ORIGIN.search(line)):
                self._origin = origin[1].strip('"')
            code = line if line.startswith(".file") else _COMMENT.split(line, 1)[0]
            statements = code.split(";")
            if not (self.is_elf or _ATT_REGISTER.search(statements[0])):
                statements = statements[:1]  # to other assemblers, the rest is a comment
            for statement in [code] if line.startswith(".file") else statements:
                self._statement(statement.strip(), raw[:1].isspace())
        if self._labels and self.routines[-1].steps:  # a jump may go to the very end
            self.routines[-1].steps.append(Step("nop", None, self._labels))
        for routine in self.routines:
            routine.file = self.cursor.files.get(self._file or "")

    def excerpts(self) -> list[Graph]:
        found = list(functions(self.routines))
        for routine in found:
            routine.is_cut = _is_cut(self.cursor, routine)
        return list(graphs_of(self.cursor, found))

    def _has_ended(self) -> bool:
        return bool(self.routines[-1].steps) and not self.routines[-1].runs_on

    def _lines(self) -> Iterator[str]:
        """Without C's comments, and without the bodies of macros."""
        closing = ""
        for line in self.cursor:
            if closing:
                _, found, line = line.partition(closing)
                closing = "" if found else closing
            if line.lstrip().startswith((".macro", "%macro")):
                line, closing = "", ".endm" if ".macro" in line else "%endmacro"
            while "/*" in line and not re.search(r'["#;]|//', line.partition("/*")[0][:1000]):
                before, _, rest = line.partition("/*")
                _, found, after = rest.partition("*/")
                line, closing = f"{before} {after}", "" if found else "*/"
            yield re.sub(r"/\*[^*]*\*/", " ", line) if "/*" in line else line

    def _statement(self, text: str, is_indented: bool) -> None:
        while label := _LABEL.match(text):
            self._label((label[1] or label[2] or label[3]).strip('"'))
            text, is_indented = text[label.end() :], True
        if text.startswith(".loc ") and len(parts := text.split()) > 2 and parts[2].isdecimal():
            self._file = self._file or parts[1]
            self._line = int(parts[2][:9]) if parts[1] == self._file else None
        elif text.startswith(".file"):
            note_file(self.cursor, text)
        elif entry := _TABLE_ENTRY.match(text):
            self.routines[-1].table.append(entry[1])
        elif _INSTRUCTION.match(text) and not _NOT_CODE.match(text):
            self._instruction(text[:300], is_indented)

    def _label(self, name: str) -> None:
        if name.isdecimal():
            self._numbered[name] += 1
            name = f"{name} ({self._numbered[name]})"
        elif not _LOCAL.match(name):
            if self.routines[-1].steps:
                self.routines.append(Routine(name, self.cursor.number))
            elif not self.is_elf:  # any label before it was that of some data
                self.routines[-1].symbol, self.routines[-1].began = name, self.cursor.number
        if not name.startswith((".Ltmp", "Ltmp")):
            self._labels.append(name)

    def _instruction(self, text: str, is_indented: bool) -> None:
        jump = jump_of(text)
        if not (is_indented or jump or is_call(text) or names_a_register(text)):
            return  # a program's own output, or the words around a listing
        if jump and (near := re.fullmatch(r"(\d+)([bf])", jump.target or "")):
            count = self._numbered[near[1]] + (near[2] == "f")
            jump = jump._replace(target=f"{near[1]} ({count})")
        self.routines[-1].steps.append(Step(text, jump, self._labels, self._line, self._origin))
        self._labels, self._origin = [], None


def _is_cut(cursor: Cursor, routine: Routine) -> bool:
    """A label elsewhere in the file is in the part of the function that a compiler set aside."""
    outside = {jump.target for jump in routine.jumps()} - routine.labels()
    return any(name and _LOCAL.match(name) and name not in cursor.labels for name in outside)


def _tables_after(cursor: Cursor) -> Iterator[str]:
    for raw in cursor:
        if re.match(r"\s*\.(type|globl|text)\b|\S.*: +(?:;|#+|//) @", raw):
            cursor.back()
            return
        if entry := _TABLE_ENTRY.match(raw.strip()):
            yield entry[1]
