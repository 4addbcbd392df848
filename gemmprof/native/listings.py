"""What the compilers make of a C or C++ function: assembly, LLVM IR, and their remarks."""

import re
from collections.abc import Mapping
from typing import Any

from ..core.dumps import Capture
from ..core.errors import GemmprofError, KernelError, UnavailableError
from ..core.evidence import Place
from .builds import Built, build
from .compiled import CompiledFunction
from .compilers import Compiler, clang_for, compiler_for

Values = Mapping[str, Any]
_LINES_ONLY = {"clang": ("-gline-tables-only",), "gcc": ("-g0", "-g1")}
_REMARKS = {
    "clang": tuple(f"-Rpass{kind}=loop-vectorize" for kind in ("", "-missed", "-analysis")),
    "gcc": ("-fopt-info-loop-optimized",),
}
_REMARK = re.compile(r"^(.*):(\d+):\d+: (?:remark|optimized): +(.*?)(?: \[-R.*)?$", re.M)
# Under #line, clang puts a remark at the function, and its real place in a note.
_REAL_PLACE = re.compile(r"original source location for (.*):(\d+):\d+$", re.M)
_DEBUG_SECTIONS = re.compile(r"^\t\.section\t\.debug_(?:info|abbrev|loc).*", re.M | re.S)


def timed_compiler(function: CompiledFunction) -> Compiler:
    return compiler_for(function.recipe.language)


def clang(function: CompiledFunction) -> Compiler:
    if function.cc:
        raise UnavailableError("Only nvcc builds it.", "Move a CPU function to a .cpp file.")
    return clang_for(function.recipe.language)


def assembly(function: CompiledFunction, values: Values) -> Built:
    """By the compiler whose code is timed."""
    family = timed_compiler(function).family
    return build(function.recipe.listing(values, *_LINES_ONLY[family], *_REMARKS[family]))


def llvm_ir(function: CompiledFunction, values: Values, *more: str) -> Built:
    compiler, flags = clang(function), ("-emit-llvm", *_LINES_ONLY["clang"], *_REMARKS["clang"])
    try:
        return build(function.recipe.listing(values, *flags, *more, by_clang=True))
    except KernelError as error:
        first = " ".join(error.cause.splitlines()[1:2])
        raise UnavailableError(f"{compiler} does not compile it: {first}") from error


def remarks(built: Built) -> dict[Place, list[str]]:
    found: dict[Place, list[str]] = {}
    head_and_remarks = _REMARK.split(built.log)
    for file, line, text, following in zip(*[iter(head_and_remarks[1:])] * 4, strict=True):
        if real := _REAL_PLACE.search(following):
            file, line = real.groups()
        if text not in (texts := found.setdefault((file, int(line)), [])):
            texts.append(text)
    return found


def capture(function: CompiledFunction, values: Values) -> Capture:
    if function.cc:
        raise UnavailableError(
            f"{function.name} launches no kernel, and nvcc shows no stages of host code.",
            "Name a __global__ function, or move this one to a .cpp file.",
        )
    result, own = Capture(called=[function.name]), timed_compiler(function)
    listings = {own: assembly(function, values)}
    result.stages["asm"] = "".join(_DEBUG_SECTIONS.sub("", t) for t in listings[own].texts(".s"))
    result.compilers["asm"] = str(own)
    try:
        optimized = llvm_ir(function, values)
        generated = llvm_ir(function, values, "-Xclang", "-disable-llvm-passes")
    except GemmprofError as error:
        reason = f"{error.cause} {error.remedy}".strip()
        result.missing |= dict.fromkeys(("llvm", "llvm-optimized"), reason)
    else:
        listings[clang(function)] = optimized
        for stage, built in (("llvm", generated), ("llvm-optimized", optimized)):
            result.stages[stage] = "".join(built.texts(".ll"))
            result.compilers[stage] = str(clang(function))
    needed = function.code.functions_among(function.recipe.needed)
    result.stages["remarks"] = "".join(
        f"{compiler}: {file}:{line}: {text}\n"
        for compiler, built in listings.items()
        for (file, line), texts in remarks(built).items()
        if any(one.file == file and one.line <= line <= one.last_line for one in needed)
        for text in texts
    )
    result.needed = [one.name for one in needed]
    return result
