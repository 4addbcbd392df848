"""A function of a shared library that the user has built."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ..backends.base import Binding, Call
from ..core import symbols
from ..core.convention import OPERANDS, SCALARS, parse_args
from ..core.errors import InputError, unknown
from ..core.problem import FORMATS
from ..core.settings import Settings
from .arguments import Memory
from .debug_info import CType, Member, type_of
from .function import NativeFunction, caller, open_library

MOST_LISTED = 30


class LibraryFunction(NativeFunction):
    """Its types come from its debug information, or else from --args and --dtype."""

    stack = "c"

    def __init__(self, path: Path, name: str | None, settings: Settings) -> None:
        self.path, self.symbol = path, _symbol(path, name)
        self.name = symbols.readable(self.symbol)
        found = type_of(path, self.name)
        if found and found.kind == "function" and found.members:
            self.signature = found
        elif settings.args:
            self.signature = _from_roles(parse_args(settings.args), settings.dtype or "float32")
        else:
            raise InputError(
                f"{path.name} has no debug information, so the arguments of {name} are unknown.",
                "Give them as in --args N,A,B,C, with --dtype float64 for doubles.",
            )
        self.names = [one.name or f"arg{n}" for n, one in enumerate(self.signature.members, 1)]
        self.is_typed = self.signature is found

    def library_path(self, binding: Binding) -> Path:
        return self.path

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        address = ctypes.cast(open_library(self.path)[self.symbol], ctypes.c_void_p).value or 0
        memory = Memory()
        return caller(address, self.arguments(binding, arrays, self.signature, memory), memory)


def exported(path: Path, defined: bool = True) -> list[str]:
    """The functions that a library defines, or else those that it needs."""
    with open(path, "rb") as file:
        table: Any = ELFFile(file).get_section_by_name(".dynsym")
        return [
            symbol.name
            for symbol in (table.iter_symbols() if table else ())
            if symbol.name and (symbol["st_shndx"] != "SHN_UNDEF") == defined
            if not defined or symbol["st_info"]["type"] in ("STT_FUNC", "STT_LOOS")
        ]


def _symbol(path: Path, name: str | None) -> str:
    try:
        every = [symbol for symbol in exported(path) if symbol not in ("_init", "_fini")]
    except ELFError as error:
        raise InputError(f"{path} is no shared library.", "Build it with -shared -fPIC.") from error
    plain = (name or "").rpartition("::")[2]
    found = [name] if name in every else [one for one in every if symbols.readable(one) == plain]
    if len(found := found if name else every) == 1:
        return str(found[0])
    if found:
        listed = ", ".join(map(str, found[:MOST_LISTED]))
        raise InputError(f"Say which function of {path.name} to run.", f"It has: {listed}.")
    readable = list(map(symbols.readable, every))
    raise unknown(f"function in {path.name}", plain, readable, " " * (len(every) > MOST_LISTED))


def _from_roles(roles: list[str], dtype: str) -> CType:
    """Whole numbers go as 64 bits, of which an `int` reads the lower half."""
    size = FORMATS[dtype].itemsize
    real = CType("real", {"float16": "_Float16", "bfloat16": "__bf16"}.get(dtype, ""), size)
    kinds = dict.fromkeys(OPERANDS, CType("pointer", target=real)) | dict.fromkeys(SCALARS, real)
    members = [
        Member(
            role if role.isalpha() and roles.count(role) == 1 else "",
            0,
            kinds.get(role, CType("integer", size=8)),
        )
        for role in roles
    ]
    return CType("function", members=tuple(members))
