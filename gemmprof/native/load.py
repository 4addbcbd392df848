"""From a file and a name to a compiled function."""

import contextlib
import re
from itertools import islice
from pathlib import Path

from ..core.convention import parse_args
from ..core.errors import CompileError, InputError, KernelError, unknown
from ..core.reference import is_library
from ..core.settings import Settings
from ..csyntax import tree
from ..csyntax.code import Code, Target, is_like_a_product
from ..csyntax.functions import Function
from ..csyntax.parameters import C_TYPES, Parameters
from ..csyntax.sites import Site
from .compiled import CompiledFunction
from .compilers import CUDA
from .cuda import CudaFunction, CudaKernel
from .flags import Flags
from .function import NativeFunction
from .library import LibraryFunction
from .recipe import Recipe
from .sources import Sources

MOST_INCLUDERS = 2


def load_native(path: str, name: str | None, settings: Settings) -> NativeFunction:
    if settings.boundscheck:
        raise InputError(
            "C has no bounds checks to turn on.",
            "Leave out --boundscheck; `gemmprof check` finds accesses out of bounds.",
        )
    if is_library(path):
        return LibraryFunction(Path(path), name, settings)
    recipe, sites = recipe_for(path, name, settings)
    try:
        return _built(recipe, sites)
    except CompileError:
        # A header may count on what the file that includes it has defined.
        function = recipe.parameters.function
        for other in islice(recipe.sources.includers(), MOST_INCLUDERS):
            with contextlib.suppress(CompileError, InputError):
                return _built(*recipe_for(other.path, name or function.full_name, settings, path))
        raise


def _built(recipe: Recipe, sites: list[Site]) -> CompiledFunction:
    if recipe.language != CUDA:
        return CompiledFunction(recipe, sites)
    return (CudaKernel if recipe.parameters.function.is_kernel else CudaFunction)(recipe, sites)


def recipe_for(
    path: str, name: str | None, settings: Settings, defined_in: str | None = None
) -> tuple[Recipe, list[Site]]:
    """Nothing is compiled."""
    flags = Flags.of(settings.cc_flags)
    sources = Sources(path, flags)
    target = Target.of(name) if name else Target(_only_product(sources.code).full_name)
    sources.complete(target.name.rpartition("::")[2])
    function, overload = _definition(sources.code, target, settings)
    if defined_in not in (None, function.file):
        raise InputError(f"{sources.code.title} has another {function.name}.")
    sites = sources.sites(function) if function.is_kernel or function.template else []
    parameters = Parameters(
        sources.code, function, target.values, flags.defines, settings.params, sites, target.owner
    )
    return Recipe(sources, parameters, flags, settings, overload), sites


def _only_product(code: Code) -> Function:
    own = [one for one in code.files[0].functions if one.name != "main"]
    for choices in (code.products(), own):
        if len(choices) == 1:
            return choices[0]
    if not own:
        raise InputError(f"{code.title} defines no kernel.", "Give the file that does.")
    listed = ", ".join(dict.fromkeys(one.full_name for one in code.products() or own))
    raise InputError(
        f"Say which function of {code.title} to run.", f"Write {code.title}:NAME. It has: {listed}."
    )


def _definition(code: Code, target: Target, settings: Settings) -> tuple[Function, str]:
    """The function, and the types of its arguments if its name alone does not tell it."""
    if not (every := code.named(target.name)):
        raise _not_found(code, target.name)
    if len(scopes := dict.fromkeys(one.full_name for one in every)) > 1:
        raise InputError(
            f"{code.title} has several {target.name}.", f"Choose {' or '.join(scopes)}."
        )
    wanted = C_TYPES.get(settings.dtype or "", "float")
    function = max(
        every,
        key=lambda one: (
            bool(one.template) or not target.values,
            bool(settings.args) and len(one.arguments) == len(parse_args(settings.args or "")),
            is_like_a_product(one),
            any(wanted in argument.words for argument in one.arguments),
            -len(one.arguments),  # the others are likely to be its helpers
        ),
    )
    if function.is_on_device and not function.is_kernel:
        raise InputError(
            f"{function.name} is a __device__ function, which cannot be launched.",
            "Name the __global__ function that calls it.",
        )
    if _needs_an_object(code, function):
        raise InputError(
            f"{function.full_name} is a method, which needs an object.",
            "Name a free or static function.",
        )
    # Two definitions of which only one is compiled, by an #if, are no overloads.
    is_plain = not (function.template or function.is_conditional or function.is_method)
    is_overloaded = is_plain and len({repr(one.arguments) for one in every}) > 1
    return function, ", ".join(one.source for one in function.arguments) if is_overloaded else ""


def _needs_an_object(code: Code, function: Function) -> bool:
    *scopes, name = function.full_name.split("::")
    classes = [
        tree.text(item.node)
        for scope in scopes[-1:]
        for item in code.items.get(scope, ())
        if item.node.type.endswith("_specifier")
    ]
    return any(not re.search(rf"\bstatic\b[^;{{}}]*\b{name}\s*\(", text) for text in classes)


def _not_found(code: Code, name: str) -> Exception:
    file = code.files[0]
    if name in code.items:
        return InputError(
            f"{code.title} declares {name}, and no one file beside it defines it.",
            "Name the file with its definition.",
        )
    if file.root.has_error and name in file.text:
        return KernelError(
            f"No definition of {name} can be made out in {code.title}.",
            "If the file compiles and a macro makes the function, build a library with "
            f"`cc -O3 -g -shared -fPIC`, and give lib.so:{name}.",
        )
    own = [one.full_name for one in file.functions if one.name != "main"]
    return unknown(f"function in {code.title}", name, dict.fromkeys(own))
