"""Which functions of a file are meant as products, by their names and those of their arguments."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..core import names

_COMPILER = re.compile(r"jit|compile|vectorize")


class Products(NamedTuple):
    likely: list[str]
    doubtful: list[str]  # they take two arrays, and nothing says what for


def products(tree: ast.Module) -> Products:
    """Those that another of them calls are its parts, and are left out."""
    likely, doubtful = dict[str, ast.AST](), dict[str, ast.AST]()
    for name, node, arguments in _public(tree):
        arrays = _arrays(arguments)
        if names.is_other_work(name):
            continue
        given = {names.operand(one.arg) for one in (*arguments.posonlyargs, *arguments.args)}
        if {"A", "B"} <= given or (names.says_product(name) and len(arrays) > 1):
            likely[name] = node
        elif len(arrays) > 1:
            doubtful[name] = node
    called = {
        part.id
        for name, node in likely.items()
        for part in ast.walk(node)
        if isinstance(part, ast.Name) and part.id != name
    }
    chosen, left = ([name for name in some if name not in called] for some in (likely, doubtful))
    for name, function in _compiled(tree):
        if name not in (*called, *chosen) and function in (*likely, *doubtful):
            is_likely = function in likely or names.says_product(name)
            (chosen if is_likely else left).append(name)
    return Products(chosen, left)


def _compiled(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each `name = jit(function)`."""
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(compiler, [ast.Name(function), *_])):
                if _COMPILER.search(ast.unparse(compiler)) and not name.startswith("_"):
                    yield name, function


def _public(tree: ast.Module) -> Iterator[tuple[str, ast.AST, ast.arguments]]:
    for node in tree.body:
        match node:
            case ast.FunctionDef(name, arguments) if not name.startswith("_"):
                yield name, node, arguments
            case ast.Assign([ast.Name(name)], ast.Lambda(arguments)) if not name.startswith("_"):
                yield name, node.value, arguments
            case ast.ClassDef(name) if not name.startswith("_"):
                for method in node.body:
                    if isinstance(method, ast.FunctionDef) and method.name in (
                        "forward",
                        "__call__",
                    ):
                        yield name, node, method.args


def _arrays(arguments: ast.arguments) -> list[str]:
    """The required arguments that are not named like numbers."""
    positional = [one.arg for one in (*arguments.posonlyargs, *arguments.args)]
    required = positional[: len(positional) - len(arguments.defaults)]
    return [name for name in required if name != "self" and not _is_a_number(name)]


def _is_a_number(name: str) -> bool:
    is_numbered_matrix = name.lower() in ("m1", "m2", "p", "q")
    kinds = (names.scalar_role, names.may_be_size, names.is_tile, names.counts_workers)
    return any(kind(name) for kind in kinds) and not is_numbered_matrix
