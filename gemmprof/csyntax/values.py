"""Work out an expression such as `(N + TILE - 1) / TILE`, from the definitions before it."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from tree_sitter import Node

from . import tree
from .code import Code
from .functions import Function

Number = int | float
Value = Number | tuple[int, int, int]  # a dim3 is a tuple

MOST_STEPS, LARGEST = 5000, 1 << 63
BYTES = {"char": 1, "short": 2, "int": 4, "unsigned": 4, "uint": 4, "uint32_t": 4, "size_t": 8}
BYTES |= {"half": 2, "__half": 2, "nv_bfloat16": 2, "__nv_bfloat16": 2, "float": 4, "double": 8}
BYTES |= {"uint64_t": 8, "int64_t": 8, "long": 8, "float2": 8, "float4": 16}
_AXES = ("x", "y", "z")


def _divide(left: Number, right: Number) -> Number:
    return math.trunc(left / right) if type(left) is type(right) is int else left / right


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - _divide(left, right) * right,
    "<<": lambda left, right: left << min(right, 64),
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "!": operator.not_,
    "~": operator.invert,
}
_LIBRARY: dict[str, Callable[..., Any]] = {"min": min, "max": max, "sqrt": math.sqrt}
_LIBRARY |= dict.fromkeys(("ceil", "ceilf"), lambda value: float(math.ceil(value)))
_LIBRARY |= dict.fromkeys(("floor", "floorf"), lambda value: float(math.floor(value)))


class _UnknownError(Exception):
    pass


@dataclass(frozen=True)
class Scope:
    code: Code
    constants: Mapping[str, Any] = field(default_factory=dict)  # in place of the file's own
    function: Function | None = None
    at: int = 0  # the function's variables are read as they stand before this byte
    # By their text with no spaces, expressions whose values are given. A type is given by its name.
    known: Mapping[str, Any] = field(default_factory=dict)
    # May give the value of a variable before its definition is looked for, or refuse it.
    presume: Callable[[str, Value | None], Value | None] = lambda _, value: value

    def value(self, source: Node | str | None) -> Value | None:
        """None if it depends on anything that is known only when the program runs."""
        node = tree.expression(source) if isinstance(source, str) else source
        try:
            return cast(Value, _Evaluation().of(node, self))
        except (_UnknownError, ArithmeticError, TypeError, ValueError, LookupError, RecursionError):
            return None

    def whole(self, source: Node | str | None) -> int | None:
        return value if isinstance(value := self.value(source), int) else None

    def dims(self, source: Node) -> tuple[int, ...] | None:
        """A grid or a block, without the sizes of 1 at its end."""
        value = self.value(source)
        found = list(value) if isinstance(value, tuple) else [int(value or 0)]
        while found[1:] and found[-1] == 1:
            found.pop()
        return tuple(found) if min(found) > 0 else None

    def type_name(self, source: str) -> str:
        """The last word of a type, with macros and typedefs resolved."""
        for _ in range(8):
            *_, word = "", *(one for one in tree.words_in(source) if one != "const")
            constant = self.code.constant(word)
            source = str(self.known.get(word) or self.code.types.get(word) or "")
            if not (source := source or (constant.source.partition("/")[0] if constant else "")):
                break
        return word


def squeezed(node: Node) -> str:
    return "".join(tree.text(node).split())


class _Evaluation:
    def __init__(self) -> None:
        self._steps = 0

    def of(self, node: Node | None, scope: Scope) -> Any:
        self._steps += 1
        if node is None or self._steps > MOST_STEPS:
            raise _UnknownError
        value = scope.known.get(squeezed(node))
        value = self._worked_out(node, scope) if value is None else value
        if isinstance(value, str) or (isinstance(value, int) and abs(value) > LARGEST):
            raise _UnknownError
        return value

    def _worked_out(self, node: Node, scope: Scope) -> Any:
        def part(name: str) -> Any:
            return self.of(node.child_by_field_name(name), scope)

        match node.type:
            case "number_literal":
                return _number(tree.text(node))
            case "true" | "false":
                return node.type == "true"
            case "identifier" | "type_descriptor" | "qualified_identifier":
                return self._named(tree.text(node).rpartition("::")[2], scope)
            case "parenthesized_expression":
                return self.of(tree.parts(node)[0], scope)
            case "binary_expression":
                return _BINARY[tree.field(node, "operator")](+part("left"), +part("right"))
            case "unary_expression":
                return _UNARY[tree.field(node, "operator")](part("argument"))
            case "conditional_expression":
                return part("consequence" if part("condition") else "alternative")
            case "cast_expression":
                return _converted(part("value"), scope.type_name(tree.field(node, "type")))
            case "sizeof_expression":
                return BYTES[scope.type_name(tree.text(node).removeprefix("sizeof"))]
            case "field_expression" if tree.field(node, "field") == "multiProcessorCount":
                return scope.known["multiProcessorCount"]
            case "field_expression":
                return part("argument")[_AXES.index(tree.field(node, "field"))]
            case "argument_list" | "initializer_list":
                values = [self.of(one, scope) for one in tree.parts(node)]
                return values[0] if len(values) == 1 else _dim3(values)
            case "compound_literal_expression":
                return _converted(part("value"), tree.field(node, "type"))
            case "call_expression":
                return self._called(node, scope)
        raise _UnknownError

    def _named(self, name: str, scope: Scope) -> Any:
        try:
            value = self._variable(name, scope)
        except (_UnknownError, LookupError):
            value = None
        if (value := scope.presume(name, value)) is None:
            raise _UnknownError
        return value

    def _variable(self, name: str, scope: Scope) -> Any:
        function, value, kind = scope.function, None, ""
        for node in _definitions(name, function, scope.at) if function else ():
            before = replace(scope, at=node.start_byte)
            if node.type == "assignment_expression":
                value = self._assigned(node, value, before)
            elif node.parent:
                kind = scope.type_name(tree.field(node.parent, "type"))
                value = self._initial(node, kind, before)
            value = value if value is None else _converted(value, kind)
        if kind or value is not None:
            return value
        for own in (*function.arguments, *function.template) if function else ():
            if own.name == name:
                return self.of(tree.expression(own.default or ""), replace(scope, function=None))
        if name in scope.constants:
            return scope.constants[name]
        constant = scope.code.constant(name)
        return constant and self.of(tree.expression(constant.source), scope)

    def _initial(self, declarator: Node, kind: str, scope: Scope) -> Any:
        if declarator.type == "identifier":
            return (1, 1, 1) if kind == "dim3" else None
        if listed := declarator.child_by_field_name("parameters"):  # dim3 a(B, B) reads as that
            return _dim3(
                [self.of(tree.expression(tree.text(n)), scope) for n in tree.parts(listed)]
            )
        return self.of(declarator.child_by_field_name("value"), scope)

    def _assigned(self, node: Node, old: Any, scope: Scope) -> Any:
        new, sign = self.of(node.child_by_field_name("right"), scope), tree.field(node, "operator")
        _, _, axis = tree.field(node, "left").partition(".")
        if not axis:
            return new if sign == "=" else _BINARY[sign[:-1]](old, new)
        sizes = dict(zip(_AXES, old, strict=True))
        sizes[axis] = new if sign == "=" else _BINARY[sign[:-1]](sizes[axis], new)
        return _dim3(list(sizes.values()))

    def _called(self, node: Node, scope: Scope) -> Any:
        name, template = tree.called_name(node.child_by_field_name("function"))
        values = [self.of(one, scope) for one in tree.parts(node.child_by_field_name("arguments"))]
        kind = scope.type_name(tree.text(template[0]) if name == "static_cast" else name)
        if kind == "dim3":
            return _dim3(values)
        if kind in BYTES:
            return _converted(values[0], kind)
        if (macro := scope.code.constant(name)) and macro.arguments is not None:
            known = {**scope.known, **dict(zip(macro.arguments, values, strict=True))}
            return self.of(
                tree.expression(macro.source.replace("\\\n", " ")), replace(scope, known=known)
            )
        for function in scope.code.functions.get(name, ()):
            if len(function.arguments) == len(values):
                (returned,) = function.nodes_of("return_statement")
                known = dict(zip((one.name for one in function.arguments), values, strict=True))
                inside = Scope(scope.code, scope.constants, function, returned.start_byte, known)
                return self.of(tree.parts(returned)[0], inside)
        return _LIBRARY[name.lower()](*values)


def _definitions(name: str, function: Function, before: int) -> list[Node]:
    """The variable's latest declaration that is in scope there, and the assignments since."""
    found: list[Node] = []
    for node in function.nodes_of("declaration", "assignment_expression"):
        block = node.parent if node.type == "declaration" else function.node
        if node.start_byte >= before or not block or block.end_byte < before:
            continue
        if node.type == "declaration":
            declarators = node.children_by_field_name("declarator")
            own = [one for one in declarators if tree.declared_name(one) == name]
            found = [one for one in own if one.end_byte <= before] or found
        elif tree.field(node, "left").partition(".")[0] == name:
            found.append(node)
    return found


def _number(literal: str) -> Number:
    literal = literal.lower().replace("'", "")
    if literal.startswith(("0x", "0b")):
        return int(literal.rstrip("ul"), 0)
    if "." in literal or "e" in literal:
        return float(literal.rstrip("fl"))
    return int(literal.rstrip("ul"), 8 if literal.lstrip("+-").startswith("0") else 10)


def _dim3(values: list[Any]) -> tuple[int, ...]:
    return tuple(int(value) for value in (*values, 1, 1, 1)[:3])


def _converted(value: Any, kind: str) -> Any:
    if isinstance(value, tuple):
        return value
    if kind == "dim3":
        return _dim3([value])
    return float(value) if kind in ("float", "double") else int(value) if kind in BYTES else value
