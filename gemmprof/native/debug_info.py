"""A function's types as its compiler saw them, from the DWARF of a library."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from elftools.elf.elffile import ELFFile

MOST_DEPTH = 6
_FLOAT_ENCODING = 4
_SEE_THROUGH = ("typedef", "volatile_type", "restrict_type", "atomic_type")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")


@dataclass(frozen=True)
class CType:
    kind: Literal["void", "real", "integer", "pointer", "array", "struct", "function", "other"]
    name: str = ""
    size: int = 0
    is_const: bool = False
    target: "CType | None" = None  # what it points to, holds or returns
    count: int | None = None  # of the elements in a row of an array, if that is fixed
    members: tuple["Member", ...] = ()  # or a function's arguments
    parameter: "CType | None" = None  # the first type of its template
    has_own_copying: bool = False  # a destructor, so it is never passed in registers


class Member(NamedTuple):
    name: str
    offset: int
    type: CType


@cache
def type_of(library: Path, name: str) -> CType | None:
    """That of a global variable or a function; None without debug information."""
    with open(library, "rb") as file:
        elf = ELFFile(file)
        if not elf.get_section_by_name(".debug_info"):
            return None
        for entry in _top_entries(elf.get_dwarf_info()):
            if _name(entry) == name and _tag(entry) == "variable":
                return _type(_referred(entry), 0)
            is_defined = "DW_AT_declaration" not in entry.attributes
            if _name(entry) == name and _tag(entry) == "subprogram" and is_defined:
                return _function(entry, 0)
    return None


def _top_entries(dwarf: Any) -> Iterator[Any]:
    for unit in dwarf.iter_CUs():
        yield from unit.get_top_DIE().iter_children()


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def _value(entry: Any, name: str) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    return found.value if found else None


def _name(entry: Any) -> str:
    name = _value(entry, "name")
    return name.decode(errors="replace") if isinstance(name, bytes) else ""


def _referred(entry: Any) -> Any:
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def _children(entry: Any, tag: str) -> list[Any]:
    return [child for child in entry.iter_children() if _tag(child) == tag]


def _type(entry: Any, depth: int) -> CType:
    if entry is None:
        return CType("void", "void")
    tag, name, size = _tag(entry), _name(entry), _value(entry, "byte_size") or 0
    if depth > MOST_DEPTH:
        return CType("other", name, size)
    if tag in _SEE_THROUGH:
        found = _type(_referred(entry), depth)
        return replace(found, name=found.name or name)
    if tag == "const_type":
        return replace(_type(_referred(entry), depth), is_const=True)
    if tag in ("base_type", "enumeration_type"):
        is_real = _value(entry, "encoding") == _FLOAT_ENCODING
        return CType("other" if "complex" in name else "real" if is_real else "integer", name, size)
    if tag in _POINTERS:
        return CType("pointer", size=8, target=_type(_referred(entry), depth + 1))
    if tag == "array_type":
        return _array(entry, depth)
    if tag in ("structure_type", "class_type"):
        return _struct(entry, depth)
    return _function(entry, depth) if tag == "subroutine_type" else CType("other", name, size)


def _array(entry: Any, depth: int) -> CType:
    element = _type(_referred(entry), depth + 1)
    if "DW_AT_GNU_vector" in entry.attributes:
        return element
    last = _children(entry, "subrange_type")[-1]
    for name, more in (("DW_AT_count", 0), ("DW_AT_upper_bound", 1)):
        bound = last.attributes.get(name)
        if bound and ("data" in bound.form or "const" in bound.form):
            return CType("array", target=element, count=bound.value + more)
    return CType("array", target=element)


def _struct(entry: Any, depth: int) -> CType:
    members = [
        Member(_name(child), offset, _type(_referred(child), depth + 1))
        for child in _children(entry, "member")
        if isinstance(offset := _value(child, "data_member_location"), int)
    ]
    parameters = [_referred(child) for child in _children(entry, "template_type_param")]
    return CType(
        "struct",
        _name(entry),
        _value(entry, "byte_size") or 0,
        members=tuple(members),
        parameter=_type(parameters[0], depth + 1) if parameters else None,
        has_own_copying=any(_name(one).startswith("~") for one in _children(entry, "subprogram")),
    )


def _function(entry: Any, depth: int) -> CType:
    arguments = [
        Member(_name(child), 0, _type(_referred(child), depth))
        for child in _children(entry, "formal_parameter")
    ]
    return CType("function", target=_type(_referred(entry), depth), members=tuple(arguments))
