"""One source file: what it defines at its top level, and copies of it with small changes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from . import tree
from .functions import Function

# The grammar does not know these, so it gets spaces in their place.
_OPENCL_WORDS = re.compile(rb"\b(?:__)?(?:kernel|global|local|constant|private)\b")
_LAST_ATTRIBUTE = re.compile(
    rb"__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)(?=\s*[;=,])"
)
_GROUPS = (
    "translation_unit",
    "namespace_definition",
    "linkage_specification",
    "declaration_list",
    "preproc_if",
    "preproc_ifdef",
    "preproc_else",
    "preproc_elif",
    "preproc_elifdef",
    "ERROR",
)
_DROPPABLE = ("definition", "declaration", "_specifier", "_statement", "template_instantiation")
_WHOLE_NUMBER = re.compile(r"(?:std::)?(?:u?int\w*|size_t|(?:unsigned|long|short).*)")


class Constant(NamedTuple):
    """A macro, an enumerator, or a whole number at the top level of a file."""

    name: str
    source: str
    value: Node | None  # where `source` stands
    arguments: tuple[str, ...] | None = None  # of a macro that takes some
    is_variable: bool = False


class Include(NamedTuple):
    name: str  # empty if a macro gives it
    is_quoted: bool
    node: Node


@dataclass(eq=False)
class Item:
    """A definition or a declaration outside every function."""

    node: Node
    names: set[str]

    @property
    def is_prototype(self) -> bool:
        return any(one.type == "function_declarator" for one in tree.descendants(self.node))

    @cached_property
    def uses(self) -> set[str]:
        has_locals = any(
            one.type == "function_definition" for one in (self.node, *self.node.children)
        )
        return tree.words(self.node) - (tree.declared_in(self.node) if has_locals else set())


class File:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text, self.data = path, text, text.encode()
        parsed = _LAST_ATTRIBUTE.sub(_blank, self.data)
        if path.lower().endswith(".cl"):
            parsed = _OPENCL_WORDS.sub(_blank, parsed)
        self.root = tree.parse(parsed)
        self.items: list[Item] = []
        self.functions: list[Function] = []
        self.constants: list[Constant] = []
        self.types: dict[str, str] = {}  # by typedef
        self.includes: list[Include] = []
        waiting: list[tuple[Node, tuple[str, ...]]] = [(self.root, ())]
        while waiting:
            node, scope = waiting.pop()
            if node.type in _GROUPS:
                named = node.type == "namespace_definition" and tree.field(node, "name")
                scope = (*scope, named) if named else scope
                waiting += [(child, scope) for child in reversed(tree.parts(node))]
            else:
                self._read(node, scope)

    def _read(self, node: Node, scope: tuple[str, ...]) -> None:
        if node.type == "preproc_include" and (path := node.child_by_field_name("path")):
            name = tree.text(path)[1:-1] if path.type.endswith(("string", "literal")) else ""
            self.includes.append(Include(name, path.type == "string_literal", node))
        elif node.type in ("preproc_def", "preproc_function_def"):
            self.constants.append(_macro(node))
        elif node.type == "using_declaration":
            if "namespace" not in (words := tree.words_in(tree.text(node))):
                self.items.append(Item(node, {words[-1]}))
        elif node.type.endswith(_DROPPABLE):
            inner = tree.parts(node)[-1] if node.type == "template_declaration" else node
            self.items.append(Item(node, self._names(inner, scope)))

    def _names(self, node: Node, scope: tuple[str, ...]) -> set[str]:
        declarators = node.children_by_field_name("declarator")
        names = {tree.declared_name(one) for one in declarators} | {tree.field(node, "name")}
        if node.type == "function_definition":
            self._add_function(node, scope)
            self.constants += map(_macro, _macros_in(node))
        elif node.type == "declaration" and _WHOLE_NUMBER.fullmatch(tree.field(node, "type")):
            is_variable = not {"const", "constexpr"} & tree.words(node)
            self.constants += [
                Constant(tree.field(one, "declarator"), tree.text(value), value, None, is_variable)
                for one in declarators
                if (value := one.child_by_field_name("value"))
            ]
        elif node.type in ("type_definition", "alias_declaration"):
            self.types |= dict.fromkeys(names, tree.field(node, "type"))
        for kind in filter(None, [node, node.child_by_field_name("type")]):
            if kind.type.endswith("_specifier") and (body := kind.child_by_field_name("body")):
                names |= {tree.field(kind, "name")} | self._members(kind, body, scope)
        return names - {""}

    def _members(self, kind: Node, body: Node, scope: tuple[str, ...]) -> set[str]:
        """Note a class's methods; an enumeration's names are returned, as they are global."""
        names = set()
        for member in tree.parts(body):
            member = tree.parts(member)[-1] if member.type == "template_declaration" else member
            if member.type == "function_definition":
                self._add_function(member, (*scope, tree.field(kind, "name")))
            elif member.type == "enumerator":
                names.add(name := tree.field(member, "name"))
                value = member.child_by_field_name("value")
                self.constants.append(Constant(name, tree.text(value), value))
        return names

    def _add_function(self, node: Node, scope: tuple[str, ...]) -> None:
        declarator = node.child_by_field_name("declarator")
        while declarator and declarator.type != "function_declarator":
            declarator = tree.inner_declarator(declarator)
        if declarator:
            start = node.start_byte
            if self.path.lower().endswith(".cl"):  # its first words were hidden from the parser
                start = node.prev_sibling.end_byte if node.prev_sibling else 0
            self.functions.append(Function(self.path, self.data, node, declarator, scope, start))

    def changed(self, values: Mapping[str, object], needed: set[str] | None = None) -> str:
        """With other values for constants, no `main`, and every line in its place.

        With `needed`, it also lacks what defines none of those names, and headers that are missing.
        """
        edits = [
            (one.value, f"{values[one.name]}{_line_breaks(one.source)}")
            for one in self.constants
            if one.name in values and one.value and one.arguments is None
        ]
        dropped = [item.node for item in self.items if not _is_needed(item, needed)]
        edits += [(node, _directives_only(tree.text(node))) for node in dropped]
        if needed is not None:
            edits += [(one.node, _if_it_exists(one.node)) for one in self.includes if one.name]
        pieces, at = [], 0
        for node, new in sorted(edits, key=lambda edit: edit[0].start_byte):
            if node.start_byte >= at:
                pieces += [self.data[at : node.start_byte], new.encode()]
                at = node.end_byte
        return b"".join([*pieces, self.data[at:]]).decode()


def _blank(found: re.Match[bytes]) -> bytes:
    return re.sub(rb".", b" ", found[0])


def _macros_in(function: Node) -> Iterator[Node]:
    if b"define" in (function.text or b""):
        kinds = ("preproc_def", "preproc_function_def")
        yield from (node for node in tree.descendants(function) if node.type in kinds)


def _macro(node: Node) -> Constant:
    value, listed = node.child_by_field_name("value"), node.child_by_field_name("parameters")
    arguments = tuple(map(tree.text, tree.parts(listed))) if listed else None
    return Constant(tree.field(node, "name"), tree.text(value), value, arguments)


def _is_needed(item: Item, needed: set[str] | None) -> bool:
    if needed is None:
        return item.names != {"main"}
    return bool(item.names & needed) or any(name.startswith("operator") for name in item.names)


def _line_breaks(source: str) -> str:
    return " " + "\n" * source.count("\n")


def _directives_only(source: str) -> str:
    """A macro or an #if may reach beyond the function in which it stands."""
    kept, goes_on = [], False
    for line in source.split("\n"):
        is_kept = goes_on or bool(re.match(r"\s*#\s*(?:define|undef|if|el|endif)", line))
        kept.append(line if is_kept else "")
        goes_on = is_kept and line.endswith("\\")
    return "\n".join(kept)


def _if_it_exists(include: Node) -> str:
    path, following = tree.field(include, "path"), include.start_point.row + 2
    return f"#if __has_include({path})\n#include {path}\n#endif\n#line {following}\n"


def line_directive(path: str) -> str:
    """So that errors and line tables name the user's own file."""
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", path)
    return f'#line 1 "{escaped}"\n'
