"""What a GPU kernel's own code says of its block."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tree_sitter import Node

from ..core import names
from ..core.kernel import Dims
from . import tree
from .code import Code
from .functions import Function
from .values import Scope, squeezed

MOST_THREADS, WARP = 1024, 32
_INDEX = re.compile(
    r"(threadIdx|blockIdx)\s*\.\s*([xyz])|get_(local|group|global)_id\s*\(\s*([012])"
)
_SHARED = {"__shared__", "__local", "local"}


@dataclass
class ThreadUse:
    code: Code
    kernel: Function
    values: Mapping[str, Any]  # of its macros and its template's parameters

    @cached_property
    def _needed(self) -> set[str]:
        return self.code.needs_of(self.kernel)

    @cached_property
    def _source(self) -> str:
        """Its own, and that of the functions and macros that it uses, without comments."""
        pieces = [one.source for name in self._needed for one in self.code.constants.get(name, ())]
        for function in self.code.functions_among(self._needed):
            source = function.source
            for comment in function.nodes_of("comment"):
                source = source.replace(tree.text(comment), " ")
            pieces.append(source)
        return "\n".join(pieces)

    def _axes(self, *kinds: str) -> int:
        used = [
            "xyz012".index(found[2] or found[4]) % 3
            for found in _INDEX.finditer(self._source)
            if (found[1] or found[3]) in kinds
        ]
        return 1 + (1 in used)

    @property
    def block_axes(self) -> int:
        return self._axes("threadIdx", "local", "global")

    @property
    def grid_axes(self) -> int:
        return self._axes("blockIdx", "group", "global")

    @property
    def uses_shared_memory(self) -> bool:
        own = {word for argument in self.kernel.arguments for word in argument.words}
        wanted = _SHARED if self.kernel.file.lower().endswith(".cl") else {"__shared__"}
        return bool(wanted & (own | set(tree.words_in(self._source))))

    @property
    def has_dynamic_shared_memory(self) -> bool:
        functions = self.code.functions_among(self._needed)
        inside = [node for one in functions for node in one.nodes_of("declaration")]
        outside = [one.node for name in self._needed for one in self.code.items.get(name, ())]
        declarations = (node for node in (*inside, *outside) if node.type == "declaration")
        return any({"extern", "__shared__"} <= tree.words(node) for node in declarations)

    @property
    def uses_tensor_cores(self) -> bool:
        return "wmma" in self._needed or "mma.sync" in self._source

    @property
    def reads_third_axis(self) -> bool:
        return any((found[2] or found[4]) in "z2" for found in _INDEX.finditer(self._source))

    @property
    def reads_third_thread_axis(self) -> bool:
        return any(
            found.groups()[:2] == ("threadIdx", "z") for found in _INDEX.finditer(self._source)
        )

    @property
    def reads_block_size(self) -> bool:
        return "blockDim" in self._needed

    @property
    def reads_grid_size(self) -> bool:
        return bool({"gridDim", "get_global_size", "get_num_groups"} & self._needed)

    @property
    def suits_any_block(self) -> bool:
        """Each thread works alone, and finds its place from the block's size."""
        by_element = {"blockDim", "get_global_id"} & self._needed
        return bool(by_element) and not (self.uses_shared_memory or self.uses_tensor_cores)

    def _scope(self, at: Node) -> Scope:
        return Scope(self.code, self.values, self.kernel, at.end_byte, self.values)

    @property
    def required_block(self) -> Dims | None:
        """OpenCL's reqd_work_group_size."""
        for call in self.kernel.nodes_of("call_expression"):
            listed = call.child_by_field_name("arguments")
            if listed and tree.field(call, "function") == "reqd_work_group_size":
                return self._scope(call).dims(listed)
        return None

    @property
    def shared_tile(self) -> tuple[int, bool] | None:
        """The rows of its first two-dimensional shared array, and whether that is square."""
        for node in self.kernel.nodes_of("declaration"):
            line = self.kernel.data[: node.end_byte].rpartition(b";")[0].rpartition(b";")[2]
            if not _SHARED & set(tree.words_in(line.decode(errors="replace"))):
                continue
            arrays = [one for one in tree.descendants(node) if one.type == "array_declarator"]
            if arrays[1:] and arrays[1].parent == arrays[0]:
                columns, rows = (self._scope(node).whole(tree.field(a, "size")) for a in arrays[:2])
                return (rows, rows == columns) if rows and 0 < rows**2 <= MOST_THREADS else None
        return None

    def divisors_of(self, side: int) -> tuple[int, ...]:
        """Its constants that may be the number of a tile's elements for each thread."""
        used = [value for name, value in self.values.items() if name in self._needed]
        return tuple(sorted({n for n in used if type(n) is int and 1 < n < side and not side % n}))

    @property
    def stated_threads(self) -> list[int]:
        """From an assertion, its launch bounds, or a constant that is named so."""
        kernel, found = self.kernel, list[int | None]()
        for node in kernel.nodes_of("binary_expression"):
            sides = {squeezed(side): side for side in tree.parts(node)}
            if tree.field(node, "operator") == "==" and "blockDim.x" in sides:
                found += [self._scope(node).whole(side) for side in sides.values()]
        for node in kernel.nodes_of("launch_bounds"):
            found += [self._scope(node).whole(one) for one in tree.parts(node)[:1]]
        counts = sorted(word for word in kernel.words | self._needed if names.counts_threads(word))
        body = Scope(self.code, self.values, kernel, kernel.node.end_byte - 1, self.values)
        found += map(body.whole, counts)
        return list(dict.fromkeys(n for n in found if n and WARP <= n <= MOST_THREADS))

    @property
    def has_narrow_sums(self) -> bool:
        """Its code has no wider number in which the sums of 16-bit operands could be kept."""
        for function in self.code.functions_among(self._needed):
            for node in function.nodes_of("declaration") if function.is_on_device else ():
                kind = node.child_by_field_name("type")
                scope = self._scope(node)
                kinds = {scope.type_name(word) for word in tree.words(kind)} if kind else set()
                declared = map(tree.declared_name, node.children_by_field_name("declarator"))
                if kinds & {"float", "double"} and not all(map(names.scalar_role, declared)):
                    return False
        return not re.search(r"\.f32\b|__(?:half|bfloat16)\d?2float", self._source)
