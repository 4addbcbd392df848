"""A function of a C, C++ or CUDA C++ file, built anew for each set of its parameters."""

import contextlib
import copy
import ctypes
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from inspect import Parameter
from pathlib import Path
from typing import Any, Self

import msgspec

from ..backends.base import Binding, Call
from ..backends.stack import FLOATS, Types
from ..core.errors import CompileError, InputError
from ..core.kernel import Params
from ..core.reference import C_HEADERS
from ..core.run import Build
from ..csyntax.sites import Site
from ..csyntax.values import Scope
from .arguments import Memory
from .builds import Built, build
from .compilers import compiler_for
from .debug_info import CType, type_of
from .function import NativeFunction, caller, open_library
from .recipe import ADDRESS, Recipe

_LOST_HEADER = re.compile(r"No such file|file not found")


@cache
def signature_in(built: Built) -> CType | None:
    """The type of the function's address. It is kept, since reading DWARF is slow."""
    kept = built.folder / "signature.json"
    with contextlib.suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode(kept.read_bytes(), type=CType)
    found = type_of(built.library, ADDRESS)
    with contextlib.suppress(OSError):
        kept.write_bytes(msgspec.json.encode(found))
    return found


class CompiledFunction(NativeFunction):
    stack = "c"
    formats: tuple[str, ...] = FLOATS  # that a generic one is offered, the likeliest first
    _other_library: Path | None = None
    likeliest: tuple[str, ...] = ("float32",)
    cc = ""

    def __init__(self, recipe: Recipe, sites: Sequence[Site]) -> None:
        self.recipe, self.sites, self.parameters = recipe, sites, recipe.parameters
        self.code, self.function = recipe.sources.code, recipe.parameters.function
        self.name, self.file = self.function.name, recipe.sources.path
        self.assigned = self.function.assigned
        self._builds: dict[str, Built] = {}
        self._dtype, built = self._first_build()
        self.signature = self._signature(built)
        self.names = self._names(built)

    def _first_build(self) -> tuple[str, Built]:
        """The whole file if that builds, and else only what the function needs."""
        settings, errors = self.recipe.settings, []
        stated = (
            [settings.problem(1, "matmul").format.storage] if settings.dtype else self.likeliest
        )
        for dtype in stated if self.parameters.is_generic else ["float32"]:
            for is_reduced in (False,) if settings.whole_file else (False, True):
                self.recipe = replace(self.recipe, is_reduced=is_reduced)
                try:
                    return dtype, self.build_with(self.parameters.values({}, dtype))
                except CompileError as error:
                    errors.append(error)
        # What is left of the file has the errors that matter. They may stem from a lost header.
        whole, left = errors[0], errors[0 if settings.whole_file else 1]
        lost = [line for line in whole.cause.splitlines() if _LOST_HEADER.search(line)]
        title, *lines = left.cause.splitlines()
        raise CompileError(
            "\n".join([title, *(one for one in lost if one not in lines), *lines]), left.remedy
        )

    def _signature(self, built: Built) -> CType:
        pointer = signature_in(built)
        if not (pointer and pointer.kind == "pointer" and pointer.target):
            raise InputError(
                f"The types of {self.name} are not in the debug information of its build.",
                "Leave out flags that strip it or put it elsewhere.",
            )
        return pointer.target

    def _names(self, built: Built) -> list[str]:
        count = len(self.signature.members)
        for one in (self.function, *self.code.named(self.function.full_name)):
            listed = [argument.name for argument in one.arguments]
            is_plain = not any(re.search(r"\w\s*\(\s*\w", arg.source) for arg in one.arguments)
            if is_plain and len(set(listed)) == len(listed) == count:
                return listed
        compiled = type_of(built.library, self.name)  # a macro hides its arguments
        listed = [member.name for member in compiled.members] if compiled else []
        return listed if len(listed) == count else [f"arg{n + 1}" for n in range(count)]

    @property
    def signatures(self) -> list[Types]:
        if not self.parameters.is_generic:
            return [self.types]
        dtypes = [one for one in self.formats if one != "float32" or self._dtype == "float32"]
        return [
            {
                k: replace(t, dtype=dtype) if t.dtype == self._dtype else t
                for k, t in self.types.items()
            }
            for dtype in dict.fromkeys([self._dtype, *dtypes])
        ]

    @cached_property
    def _constants(self) -> Params:
        return self.parameters.defaults()

    def constants(self) -> Params:
        return self._constants

    @property
    def size_roles(self) -> dict[str, str]:
        return super().size_roles | self.parameters.sizes

    def default_of(self, name: str) -> Any:
        defaults = (one.default for one in self.function.arguments if one.name == name)
        value = Scope(self.code).value(next(defaults, None))
        return Parameter.empty if value is None else value

    @property
    def compiler(self) -> str:
        return str(compiler_for(self.recipe.language))

    @property
    def loaded(self) -> str | None:
        ways = []
        if self.file != self.function.file and Path(self.function.file).suffix in C_HEADERS:
            ways.append(f"through {Path(self.file).name}")
        if self.recipe.is_reduced:
            ways.append(
                f"with only what {self.name} needs of its files, since they do not build whole"
            )
        return ", ".join(ways) or None

    def values(self, binding: Binding) -> dict[str, Any]:
        return self.parameters.values(binding.keywords, binding.problem.format.storage)

    def build_with(self, values: Mapping[str, Any]) -> Built:
        if (key := repr(values)) not in self._builds:
            self._builds[key] = build(self.recipe.library(values, self.cc))
        return self._builds[key]

    def built(self, binding: Binding) -> tuple[Build, float]:
        values = self.values(binding)
        return self.recipe.record(values, self.cc), self.build_with(values).seconds

    def library_path(self, binding: Binding) -> Path:
        return self.build_with(self.values(binding)).library

    def in_library(self, path: Path) -> Self:
        """The same function, as another build has it."""
        other = copy.copy(self)
        other._other_library = path
        return other

    def arguments_for(self, binding: Binding, arrays: Sequence[Any], memory: Memory) -> list[Any]:
        """Parameters can change its types, so they are read from the build that is called."""
        signature = self._signature(self.build_with(self.values(binding)))
        return self.arguments(binding, arrays, signature, memory)

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        library, memory = open_library(self._other_library or self.library_path(binding)), Memory()
        address = ctypes.c_void_p.in_dll(library, ADDRESS).value or 0
        return caller(address, self.arguments_for(binding, arrays, memory), memory)
