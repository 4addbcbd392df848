"""A file and its headers together: which function is meant, and all that it needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core import names
from ..core.errors import InputError
from . import tree
from .files import Constant, File, Item
from .functions import Function

_VALUES = r"[\w\s,:()+*/<>-]*"
_TARGET = re.compile(
    rf"\s*(?:::)?((?:\w+::)*\w+)(?:(<[\w\s,+*/-]*>)(::\w+))?\s*(?:<({_VALUES})>)?\s*", re.A
)


class Target(NamedTuple):
    """What follows the colon of a reference: `ns::f<32, float>`."""

    name: str
    values: tuple[str, ...] = ()
    owner: str = ""  # the values of its class, as in Tiles<64>::run

    @classmethod
    def of(cls, text: str) -> "Target":
        found = _TARGET.fullmatch(text.strip("'\""))
        call = found and tree.expression(f"f<{found[4] or ''}>()")
        if not (found and call):
            raise InputError(f"'{text}' does not name a function.", "Write f, ns::f or 'f<32, 8>'.")
        _, values = tree.called_name(call.child_by_field_name("function"))
        return cls(found[1] + (found[3] or ""), tuple(map(tree.text, values)), found[2] or "")


class Code:
    def __init__(self, files: Sequence[File]) -> None:
        """The first is the one that the user named."""
        self.files = list(files)
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self.constants: dict[str, list[Constant]] = defaultdict(list)
        self.items: dict[str, list[Item]] = defaultdict(list)
        self.types: dict[str, str] = {}
        for file in files:
            self.types |= file.types
            for function in file.functions:
                self.functions[function.name].append(function)
            for constant in file.constants:
                self.constants[constant.name].append(constant)
            for item in file.items:
                for name in item.names:
                    self.items[name].append(item)

    @property
    def title(self) -> str:
        return Path(self.files[0].path).name

    def named(self, name: str) -> list[Function]:
        """The definitions of `f` or `ns::f`, those of the first file first."""
        every = self.functions.get(name.rpartition("::")[2], [])
        exact = [one for one in every if one.full_name == name]
        return exact or [one for one in every if one.full_name.endswith(f"::{name}")]

    def constant(self, name: str) -> Constant | None:
        """None also where branches of an #if disagree, which only the compiler can settle."""
        found = self.constants.get(name, [])
        sources = {tree.text(tree.expression(one.source)) or one.source for one in found}
        return found[0] if len(sources) == 1 else None

    def needed_by(self, roots: Iterable[str]) -> set[str]:
        """These names, and every word that their definitions use, however indirectly."""
        found, waiting = set(roots), list(roots)
        while waiting:
            name = waiting.pop()
            used = {word for item in self.items.get(name, ()) for word in item.uses}
            for constant in self.constants.get(name, ()):
                used |= set(tree.words_in(constant.source.partition("//")[0])) - {
                    *(constant.arguments or ())
                }
            waiting += used - found
            found |= used
        return found

    def needs_of(self, function: Function) -> set[str]:
        return self.needed_by([function.name, *function.full_name.split("::")[:-1]])

    def functions_among(self, needed: set[str]) -> list[Function]:
        return [one for name in sorted(needed) for one in self.functions.get(name, ())]

    def products(self) -> list[Function]:
        """The first file's functions that look like products and are no part of another."""
        likely = [one for one in self.files[0].functions if is_like_a_product(one)]
        if kernels := [one for one in likely if one.is_kernel]:
            likely = kernels
        parts = {name for one in likely for name in self.needs_of(one) - {one.name}}
        return list({one.full_name: one for one in likely if one.name not in parts}.values())


def is_like_a_product(function: Function) -> bool:
    """It takes three matrices, and its name speaks of no other work."""
    matrices = [
        one
        for one in function.arguments
        if (one.is_pointer or "&" in one.source or any("matrix" in w.lower() for w in one.words))
        and not names.scalar_role(one.name)
    ]
    can_be_called = function.is_kernel or not function.is_on_device
    return can_be_called and len(matrices) >= 3 and not names.is_other_work(function.name)
