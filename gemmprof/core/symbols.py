"""Readable names for mangled symbols."""

import re

_HELPERS = re.compile(r"cfunc\.|_*ZN7cpython|_*ZN5numba(?!.*parfor_gufunc)|_*nrt_", re.I)
_PIECE = re.compile(r"(B?)(\d{1,4})")


def is_helper(symbol: str) -> bool:
    return bool(_HELPERS.match(symbol))


def readable(symbol: str) -> str:
    """`tiled` from Numba's `_ZN8__main__5tiledB2v1...`, or from a C++ symbol or signature."""
    mangled = re.search(r"_Z(N?)(?=\d)", symbol)
    if not mangled:
        return _without_arguments(symbol)
    parts, at = [], mangled.end()
    while (piece := _PIECE.match(symbol, at)) and not piece[1]:
        at = piece.end() + int(piece[2])
        parts.append(symbol[piece.end() : at])
        if not mangled[1]:
            break
    name = parts[-1] or symbol
    if "parfor_gufunc" in name:
        name = "parallel body"
    if name.startswith("_3c") and name.endswith("_3e"):
        name = f"<{name[3:-3]}>"
    if symbol.startswith("__gufunc__"):  # a small body is inlined there, and is nowhere else
        return f"{name} (in its wrapper)"
    if symbol.startswith("cfunc."):
        return f"{name} (C wrapper)"
    return f"{name} (Python wrapper)" if parts[0] == "cpython" else name


def _without_arguments(signature: str) -> str:
    """`void cutlass::Kernel2<cutlass_80_sgemm>(Params)` as `cutlass_80_sgemm`."""
    wrapped = re.match(r"(?:void )?(?:\w+::)*Kernel\d?<(\w+)>", signature)
    if wrapped:
        return wrapped[1]
    named = re.sub(r"^void |<unnamed>::|\(anonymous namespace\)::", "", signature)
    head = re.split(r"[(<\[]", named, maxsplit=1)[0]
    return head.rpartition("::")[2].strip() or signature
