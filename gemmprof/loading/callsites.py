"""The constants with which a file itself calls or launches its kernel. Nothing is run."""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..core.kernel import Dims
from .selection import Script

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_DEEPEST = 12  # names that stand for other names


@dataclass
class CallSite:
    node: ast.Call
    scopes: list[ast.AST]  # the innermost first

    def _definition(self, name: str) -> ast.expr | None:
        """The last value that was given to a name before the call, or an argument's default."""
        for scope in self.scopes:
            values = [
                (node.lineno, value)
                for node in _own_nodes(scope)
                if isinstance(node, ast.Assign | ast.AnnAssign)
                and (node.lineno <= self.node.lineno or scope is not self.scopes[0])
                for target, value in _assigned(node)
                if target == name
            ]
            if values:
                return max(values, key=lambda pair: pair[0])[1]
            if isinstance(scope, ast.FunctionDef):
                names = [argument.arg for argument in scope.args.args]
                if name in names:
                    return dict(zip(names[::-1], scope.args.defaults[::-1], strict=False)).get(name)
        return None

    def resolved(self, node: ast.expr | None, depth: int = _DEEPEST) -> ast.expr | None:
        """The expression that a name, or an element of a named tuple of values, stands for."""
        match node:
            case ast.Name(name) if depth:
                return self.resolved(self._definition(name), depth - 1)
            case ast.Subscript(holder, ast.Constant(int(index))) if depth:
                parts = getattr(self.resolved(holder, depth - 1), "elts", ())
                return self.resolved(parts[index], depth - 1) if index < len(parts) else None
        return node

    def constant(self, node: ast.expr | None, depth: int = _DEEPEST) -> Any:
        """Its value if that is a plain constant; else None."""
        match self.resolved(node) if depth else None:
            case ast.Constant(value):
                return value
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                a, b = self.constant(left, depth - 1), self.constant(right, depth - 1)
                if type(a) is int and type(b) is int and b:
                    return _OPERATORS[type(sign)](a, b)
        return None

    def argument(self, name: str, position: int | None) -> Any:
        given = {keyword.arg: keyword.value for keyword in self.node.keywords}
        if name not in given and position is not None and position < len(self.node.args):
            return self.constant(self.node.args[position])
        return self.constant(given.get(name))

    def launch(self) -> tuple[Dims, Dims] | None:
        """The block, and what each axis of the grid is divided by.

        The launch is `kernel[grid, block](...)`, or CuPy's `kernel(grid, block, arguments)`.
        """
        shape = getattr(getattr(self.node.func, "slice", None), "elts", self.node.args)
        if len(shape) < 2:
            return None
        grid, sizes = (getattr(found, "elts", [found]) for found in map(self.resolved, shape[:2]))
        block = tuple(map(self.constant, sizes))
        if not all(type(size) is int and size > 0 for size in block):
            return None
        return block, tuple(
            self._divisor(g) or b for g, b in zip(grid, (*block, 1, 1), strict=False)
        )

    def _divisor(self, node: ast.expr | None) -> int | None:
        for part in ast.walk(self.resolved(node) or ast.Pass()):
            match part:
                case ast.BinOp(_, ast.Div() | ast.FloorDiv(), below):
                    pass
                case ast.Call(called, [_, below]) if "div" in ast.unparse(called).lower():
                    pass
                case _:
                    continue
            if type(value := self.constant(below)) is int and value > 0:
                return value
        return None


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from _own_nodes(child)


def _assigned(node: ast.Assign | ast.AnnAssign) -> Iterator[tuple[str, ast.expr]]:
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        targets, values = getattr(target, "elts", None), getattr(node.value, "elts", ())
        for name, value in (
            zip(targets, values, strict=False) if targets else [(target, node.value)]
        ):
            if isinstance(name, ast.Name) and value:
                yield name.id, value


def call_sites(script: Script, name: str) -> list[CallSite]:
    found = []

    def visit(scopes: list[ast.AST]) -> None:
        for node in _own_nodes(scopes[0]):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name != name:
                visit([node, *scopes])
            elif isinstance(node, ast.Call):
                called = node.func.value if isinstance(node.func, ast.Subscript) else node.func
                if getattr(called, "id", None) == name:
                    found.append(CallSite(node, scopes))

    visit([script.tree])
    return found
