"""A function's definition: its arguments, its template's parameters and its loops."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from . import tree

_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_TRAILING = {"const", "restrict", "__restrict", "__restrict__"}


class Declared(NamedTuple):
    """An argument, or a parameter of a template."""

    name: str
    source: str  # without its default
    default: str | None
    extents: tuple[str, ...]  # as in [N][N]

    @property
    def words(self) -> list[str]:
        """Those of its type."""
        return [word for word in tree.words_in(self.source.partition("[")[0]) if word != self.name]

    @property
    def is_pointer(self) -> bool:
        return "*" in self.source or "[" in self.source

    @property
    def is_type(self) -> bool:
        return bool({"typename", "class"} & {*self.words})


def declared_list(listed: Node | None, data: bytes) -> list[Declared]:
    """By its commas, since a macro among the qualifiers hides the structure from the parser."""
    found: list[Declared] = []
    nodes: list[Node] = []
    start = listed.start_byte + 1 if listed else 0
    for child in listed.children[1:] if listed else ():
        if child.type in (",", ")", ">"):
            found += [_declared(nodes, data, start, len(found))] if nodes else []
            nodes, start = [], child.end_byte
        else:
            nodes.append(child)
    return [one for one in found if one.source not in ("", "void")]


def _declared(nodes: list[Node], data: bytes, start: int, position: int) -> Declared:
    every = [one for node in nodes for one in tree.descendants(node)]
    equals = next((one for one in every if one.type == "="), None)
    end = equals.start_byte if equals else nodes[-1].end_byte
    source = data[start:end]
    for comment in (one for one in every if one.type == "comment"):
        source = source.replace(comment.text or b"", b" ")
    first_extent = min((one.start_byte for one in every if one.type == "["), default=end)
    names = [
        tree.text(one)
        for one in every
        if one.type in ("identifier", "type_identifier")
        and one.end_byte <= min(end, first_extent)
        and tree.text(one) not in _TRAILING
    ]
    written = " ".join(source.decode(errors="replace").split())
    is_named = names and len(tree.words_in(written)) > 1 and not written.endswith(("*", "&"))
    return Declared(
        names[-1] if is_named else f"arg{position + 1}",
        written,
        data[equals.end_byte : nodes[-1].end_byte].decode(errors="replace") if equals else None,
        tuple(tree.field(one, "size") for one in reversed(every) if one.type == "array_declarator"),
    )


class Loop(NamedTuple):
    first: int
    last: int
    step: str  # of a `for` with +=


@dataclass(eq=False)
class Function:
    file: str
    data: bytes  # of the file
    node: Node
    declarator: Node
    scope: tuple[str, ...]
    start: int  # of its first qualifier

    @cached_property
    def name(self) -> str:
        return tree.declared_name(self.declarator)

    @property
    def full_name(self) -> str:
        own = tree.field(self.declarator, "declarator").partition("<")[0]
        return "::".join([*self.scope, own])

    @cached_property
    def arguments(self) -> list[Declared]:
        return declared_list(self.declarator.child_by_field_name("parameters"), self.data)

    @cached_property
    def template(self) -> list[Declared]:
        parent = self.node.parent
        is_template = parent and parent.type == "template_declaration"
        listed = parent.child_by_field_name("parameters") if parent and is_template else None
        return declared_list(listed, self.data)

    @cached_property
    def qualifiers(self) -> set[str]:
        """The words before its name."""
        before = self.data[self.start : self.declarator.start_byte]
        return set(tree.words_in(before.decode(errors="replace")))

    @property
    def is_kernel(self) -> bool:
        wanted = {"__kernel", "kernel"} if self.file.lower().endswith(".cl") else {"__global__"}
        return bool(wanted & self.qualifiers)

    @property
    def is_on_device(self) -> bool:
        only_there = "__device__" in self.qualifiers and "__host__" not in self.qualifiers
        return self.is_kernel or only_there

    @property
    def _holders(self) -> list[str]:
        found, node = [], self.node.parent
        while node:
            found.append(node.type)
            node = node.parent
        return found

    @property
    def is_conditional(self) -> bool:
        """It stands in one branch of an #if that has another."""
        parent = self.node.parent
        has_else = bool(parent and parent.child_by_field_name("alternative"))
        return has_else or bool({"preproc_else", "preproc_elif"} & {*self._holders})

    @property
    def is_method(self) -> bool:
        return "field_declaration_list" in self._holders

    @property
    def line(self) -> int:
        return self.declarator.start_point.row + 1

    @property
    def last_line(self) -> int:
        return self.node.end_point.row + 1

    @property
    def source(self) -> str:
        return self.data[self.node.start_byte : self.node.end_byte].decode(errors="replace")

    @cached_property
    def nodes(self) -> list[Node]:
        return list(tree.descendants(self.node))

    def nodes_of(self, *kinds: str) -> list[Node]:
        return [node for node in self.nodes if node.type in kinds]

    @cached_property
    def words(self) -> set[str]:
        return tree.words(self.node)

    @property
    def assigned(self) -> set[str]:
        """The arguments whose elements it assigns to directly."""
        found = set()
        for node in self.nodes_of("assignment_expression"):
            target = element = node.child_by_field_name("left")
            while target and target.type in ("subscript_expression", "field_expression"):
                target = target.child_by_field_name("argument")
            if element and element.type == "subscript_expression":
                found.add(tree.text(target))
        return found & {argument.name for argument in self.arguments}

    @property
    def loops(self) -> list[Loop]:
        found = []
        for node in self.nodes_of(*_LOOPS):
            update = node.child_by_field_name("update")
            adds = update and tree.field(update, "operator") == "+="
            step = tree.field(update, "right") if update and adds else ""
            found.append(Loop(node.start_point.row + 1, node.end_point.row + 1, step))
        return found
