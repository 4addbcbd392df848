"""Where a program calls or launches a function, and with what."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tree_sitter import Node

from ..core import names
from ..core.kernel import Dims
from . import tree
from .code import Code
from .functions import Function
from .values import Scope, Value, squeezed


class OwnLaunch(NamedTuple):
    """Each part is None where the code does not settle it."""

    grid: Dims | None
    block: Dims | None
    shared_bytes: int | None


@dataclass(frozen=True)
class Site:
    code: Code
    caller: Function
    call: Node

    @property
    def line(self) -> int:
        return self.call.start_point.row + 1

    @property
    def template(self) -> list[Node]:
        return tree.called_name(self.call.child_by_field_name("function"))[1]

    @property
    def configuration(self) -> list[Node]:
        """What stands between <<< and >>>."""
        found = (one for one in self.call.children if one.type == "kernel_call_syntax")
        return tree.parts(next(found, None))

    def scope(self, constants: Mapping[str, Any]) -> Scope:
        return Scope(self.code, constants, self.caller, self.call.start_byte)

    def launch(
        self, kernel: Function, values: Mapping[str, Any], sizes: Mapping[str, int]
    ) -> OwnLaunch:
        """As the caller would launch it with these arguments, template values and macros.

        `sizes` has M, N and K, and multiProcessorCount where that is known.
        """
        passed = zip(
            tree.parts(self.call.child_by_field_name("arguments")), kernel.arguments, strict=False
        )
        known: dict[str, Any] = {k: v for k, v in sizes.items() if k not in ("M", "N", "K")}
        own = {one.name for one in (*kernel.arguments, *kernel.template)}
        scope = self.scope({name: value for name, value in values.items() if name not in own})
        for node, declared in (*passed, *zip(self.template, kernel.template, strict=False)):
            value = values.get(declared.name)
            if node.type in ("number_literal", "true", "false"):
                if declared in kernel.template and scope.value(node) != value:
                    return OwnLaunch(None, None, None)  # that is another instance's launch
            elif isinstance(value, int | str):
                known[squeezed(node)] = value

        def presume(name: str, value: Value | None) -> Value | None:
            """The size of the program's own demo must not become that of the grid."""
            is_large = isinstance(value, int) and value >= names.LARGER_THAN_A_TILE
            if name in scope.constants or names.is_tile(name) or not (is_large or value is None):
                return value
            if role := names.size(name):
                return sizes[role]
            return None if names.may_be_size(name) and not names.is_of_launch(name) else value

        scope = replace(scope, known=known, presume=presume)
        grid, block, *rest = self.configuration
        return OwnLaunch(scope.dims(grid), scope.dims(block), scope.whole(rest[0]) if rest else 0)


def sites(function: Function, codes: Iterable[Code]) -> Iterator[Site]:
    """Those in the first file of each."""
    for code in codes:
        for caller in code.files[0].functions:
            if caller is function or function.name not in caller.source:
                continue
            for call in caller.nodes_of("call_expression"):
                if tree.called_name(call.child_by_field_name("function"))[0] == function.name:
                    site = Site(code, caller, call)
                    if not function.is_kernel or len(site.configuration) > 1:
                        yield site
