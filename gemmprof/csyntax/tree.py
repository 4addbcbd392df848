"""tree-sitter's CUDA grammar, which also reads C and C++, and ways to walk its trees."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_cuda.language())
_WORD = re.compile(r"[A-Za-z_]\w*")
_NAMES = ("identifier", "type_identifier", "field_identifier", "operator_name")


def parse(data: bytes) -> Node:
    return Parser(_LANGUAGE).parse(data).root_node


@cache
def expression(source: str) -> Node | None:
    """Such as the body of a macro; None if it is no expression."""
    root = parse(f"int _ = {source}\n;".encode())
    declarators = (node for node in descendants(root) if node.type == "init_declarator")
    found = None if root.has_error else next(declarators, None)
    return found and found.child_by_field_name("value")


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def field(node: Node, name: str) -> str:
    return text(node.child_by_field_name(name))


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def descendants(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order of the text."""
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        waiting += reversed(current.children)


def words_in(source: str) -> list[str]:
    return _WORD.findall(source)


def words(node: Node) -> set[str]:
    """Its names and keywords, without those of comments and strings."""
    leaves = (one for one in descendants(node) if not one.child_count)
    return {
        word
        for leaf in leaves
        if leaf.type not in ("comment", "string_content", "number_literal")
        for word in words_in(text(leaf))
    }


def inner_declarator(node: Node) -> Node | None:
    inner = node.child_by_field_name("declarator") or node.child_by_field_name("name")
    if inner is None and node.type.endswith("_declarator"):
        return next(
            (one for one in parts(node) if one.type.endswith(("declarator", *_NAMES))), None
        )
    return inner


def declared_name(declarator: Node | None) -> str:
    while declarator and declarator.type not in _NAMES:
        declarator = inner_declarator(declarator)
    return text(declarator)


def declared_in(node: Node) -> set[str]:
    """The variables, arguments and types that are declared anywhere in it."""
    return {
        declared_name(declarator)
        for one in descendants(node)
        if one.type.endswith(("declaration", "type_definition"))
        for declarator in one.children_by_field_name("declarator")
    }


def called_name(callee: Node | None) -> tuple[str, list[Node]]:
    """The last name of `ns::f<1, 2>`, and its template's values."""
    while callee and callee.type == "qualified_identifier":
        callee = callee.child_by_field_name("name")
    if callee and callee.type == "template_function":
        return field(callee, "name"), parts(callee.child_by_field_name("arguments"))
    return text(callee), []
