"""What one instruction of a CPU does: x86 in AT&T or Intel syntax, and AArch64."""

import re
from typing import NamedTuple

UNKNOWN_LANES = 0  # a vector whose length, or whose elements, the instruction does not give

_PREFIXES = re.compile(r"(?:(?:rep[nez]{0,2}|lock|notrack|bnd|data16|[cd]s|\{\w+\}) )*")
_X86_REGISTER = re.compile(
    r"\b(?:[re][abcd]x|[re](?:[sd]i|[bis]p)|r(?:[89]|1[0-5])[dwb]?|[txyz]mm\d+)\b"
    r"|%(?:st|[a-d][lx])|\b[a-d][lx],"
)
_ARM_REGISTER = re.compile(r"(?<![\w%.])(?:[xw](?:\d+|zr)\b|[vz]\d+\.|[sdqv]\d+, [sdqv]\d)")
# As 32-bit Arm, POWER, IBM Z, RISC-V and MIPS name them.
_OTHER_REGISTER = re.compile(r"[ ,(\[%$](?:r[0-7]|[at][0-7]|ra|lr)\b")

_PADDING = re.compile(
    r"nop|npad|int3|int 3|udf|xchgw? %?ax, ?%?ax$"
    r"|leal? (?:%cs:)?(?:0x)?0?\(%(e[sd]i)(?:,%eiz(?:,1)?)?\), ?%\1$"  # in 32-bit code
    r"|lea (e[sd]i), ?(?:cs:)?\[\2(?:\+eiz(?:\*1)?)?(?:\+0x0)?\]$"
)
_CONDITIONAL = re.compile(
    r"j(?!mp)[a-z]{1,4}|loop\w*|bc?\.\w+|b(?:eq|ne|lt|le|gt|ge|hi|lo|hs|ls|cc|cs|mi|pl|vs|vc)"
    r"|[ct]bn?z"
)
_ENDS = re.compile(r"ret[qlnf]?|reta[ab]|ud2|brk|hlt")
_THROUGH_A_POINTER = re.compile(r"\*|%?(?:[re][a-z]{2}|r\d+)$|[qd]word |\[", re.I)

_ARITHMETIC = re.compile(
    r"(?P<fma>vfn?m(?:add|sub)|vdpbf16|vpdp|v?pmadd|tdp"  # x86
    r"|b?fn?m(?:l[as]|add?|sub|sb|op[as])|[su]ml[as]l|(?:bf|f|s|u|us)(?:dot|mmla))"  # AArch64
    r"|(?P<float>v?(?:add|sub|mul|div)[ps][sdh]$|f(?:add|sub|mul|div))"
    r"|(?P<convert>v?cvt(?:[ps][sh]2[ps]d|[ps][dh]2[ps]s|ps2ph)|fcvt[ln]?2?\b)"
    r"|(?P<call>call|blr?$)"
)
_NO_ACCESS = re.compile(r"lea[wlq]?$|nop|prefetch|prf|j|clflush")
_STRING_STORE = re.compile(r"stos[bwldq]?$|movs[bwlq]?$")
_READS_DESTINATION = re.compile(
    r"cmp(?!xchg)|test|bt[wlq]?$|push|i?div|i?mul|fi?ld|fu?com|v?ldmxcsr|ldtilecfg"
)
_ATT_MEMORY = re.compile(r"%[fg]s:|[^%${]")


class Jump(NamedTuple):
    target: str | None  # as written; None for a return, and "*" for a jump through a pointer
    is_conditional: bool


def _split(text: str) -> tuple[str, str]:
    """The operation, in lower case and without prefixes, and its operands."""
    prefixes = _PREFIXES.match(text.lower())
    operation, _, operands = text[prefixes.end() if prefixes else 0 :].partition(" ")
    return operation.lower(), operands


def is_padding(text: str) -> bool:
    """Assemblers add these, so a function has them in one listing and not in another."""
    return bool(_PADDING.match(" ".join(_split(" ".join(text.split()))).lower()))


def is_call(text: str) -> bool:
    return _split(text)[0] in ("call", "callq", "calll", "bl", "blr")


def names_a_register(text: str) -> bool:
    return bool(_X86_REGISTER.search(text.lower()) or _ARM_REGISTER.search(text.lower()))


def is_known_set(code: list[str]) -> bool:
    """Whether these instructions are x86's or AArch64's, going by their registers."""
    sample = [text.partition("<")[0] for text in code[:200] if "," in text]
    known = sum(names_a_register(text) and not _OTHER_REGISTER.search(text) for text in sample)
    return len(sample) < 3 or 3 * known > len(sample)


def jump_of(text: str) -> Jump | None:
    operation, operands = _split(text)
    if _ENDS.fullmatch(operation):
        return Jump(None, False)
    is_conditional = bool(_CONDITIONAL.fullmatch(operation))
    if not (is_conditional or operation in ("jmp", "jmpq", "jmpl", "b", "br")):
        return None
    if operation == "br" or (not is_conditional and _THROUGH_A_POINTER.match(operands)):
        return Jump("*", False)
    while tested := re.match(r"#?\w+, ?", operands):  # a register, or a bit's number
        operands = operands[tested.end() :]
    return Jump(re.sub(r"(?i)^(?:short|near) ", "", operands).strip('"'), is_conditional)


def kind_of(text: str) -> tuple[str, int]:
    """Arithmetic that reads an operand from memory counts as arithmetic alone."""
    operation, operands = _split(text.lower())
    found = _ARITHMETIC.match(operation)
    kind = found.lastgroup if found else _access(operation, operands)
    return kind or "other", _lanes(operation, operands)


def _access(operation: str, operands: str) -> str | None:
    """An instruction that both reads and writes memory is a store."""
    if _NO_ACCESS.match(operation):
        return None
    if _STRING_STORE.match(operation) or (operation == "movsd" and not operands):
        return "store"
    if not (_X86_REGISTER.search(operands) or re.search(r"[%$]|\bptr\b", operands)):
        return {"ld": "load", "st": "store"}.get(operation[:2]) if "," in operands else None
    parts = [part.strip() for part in re.sub(r"\([^()]*\)", "()", operands).split(",")]
    if "[" in operands or " ptr " in operands:  # Intel's syntax has the destination first
        in_memory = ["[" in part or "ptr " in part for part in parts]
    elif "%" in operands or operands.startswith("$"):
        in_memory = [bool(_ATT_MEMORY.match(part)) or ":(" in part for part in reversed(parts)]
    else:
        return None
    if not any(in_memory):
        return None
    is_written = in_memory[0] and not _READS_DESTINATION.match(operation)
    return "store" if is_written or operation.startswith("xchg") else "load"


def _lanes(operation: str, operands: str) -> int:
    if arrangements := re.findall(r"\.(\d{1,2})[bhsd]\b", f"{operation} {operands}"):
        return int(arrangements[0])
    if re.fullmatch(r"v?mov(?:[au]|nt)ps", operation):  # compilers move any type with these
        return UNKNOWN_LANES
    size = 64 if "zmm" in operands else 32 if "ymm" in operands else 16
    if "mm" in operands and (packed := re.search(r"p([hsd])$", operation)):
        return size // {"h": 2, "s": 4, "d": 8}[packed[1]]
    if operation.startswith("vpdp"):
        return size // 4
    is_vector = re.search(r"\b(?:za?\d+[.,]|q\d+,|tmm\d)", operands)
    is_whole_register = re.search(r"movdq|movntdq|[fi](?:128|32x[48]|64x[24])$", operation)
    return UNKNOWN_LANES if is_vector or is_whole_register else 1
