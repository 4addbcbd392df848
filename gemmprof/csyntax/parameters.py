"""The values with which a function is compiled: macros, constants and those of its template."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ..core import names
from ..core.convention import SCALARS
from ..core.errors import InputError
from ..core.kernel import Params
from . import tree
from .code import Code
from .functions import Declared, Function
from .sites import Site
from .values import Scope

C_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "half",
    "bfloat16": "__nv_bfloat16",
}
LARGEST_FRAGMENT = 32
ELEMENT = "REAL"  # a file that uses this word and does not define it gets the operands' type


class Parameters:
    def __init__(
        self,
        code: Code,
        function: Function,
        template: Sequence[str] = (),
        defines: Mapping[str, str] | None = None,
        given: Params | None = None,
        sites: Sequence[Site] = (),
        owner: str = "",
    ) -> None:
        """`template` has the values in the kernel's name, and `defines` those of -D.

        `owner` has those of the class template whose static member it is, as in `<64, 8>`.
        """
        self._owner = owner
        self.code, self.function, self._sites = code, function, sites
        self._defines, self._given = dict(defines or {}), dict(given or {})
        self._needed = code.needs_of(function)
        self.stated = self._match(list(template))

    def _given_for(self, name: str) -> Any:
        by_case = {key.lower(): value for key, value in self._given.items()}
        return self._given.get(name, by_case.get(name.lower()))

    def _match(self, values: list[str]) -> dict[str, str]:
        """A type may be left out of the name, and is then that of the operands."""
        stated, own = {}, self.function.template
        for declared in own:
            is_number = values and Scope(self.code).value(values[0]) is not None
            if values and not (declared.is_type and is_number):
                stated[declared.name] = values.pop(0)
        if values:
            listed = ", ".join(one.name for one in own)
            has = f"takes <{listed}>" if own else "is no template"
            raise InputError(f"{self.function.name} {has}.", f"Leave out {', '.join(values)}.")
        return stated

    @cached_property
    def _template_values(self) -> Params:
        found: dict[str, Any] = {}
        for index, declared in enumerate(self.function.template):
            source = self.stated.get(declared.name, declared.default)
            if source is None and not declared.is_type:
                given = self._given_for(declared.name)
                found[declared.name] = self._from_a_call(index) if given is None else given
            elif source and not declared.is_type:
                value = Scope(self.code).value(source)
                found |= {} if value is None else {declared.name: value}
        if missing := [name for name, value in found.items() if value is None]:
            every = ", ".join(one.name for one in self.function.template if not one.is_type)
            raise InputError(
                f"{self.function.name} is a template, and has no value for {', '.join(missing)}.",
                f"Write {self.code.title}:'{self.function.name}<{every}>' with a number for each.",
            )
        return found

    def _from_a_call(self, index: int) -> Any:
        """From the first call that settles every value, so that they fit each other."""
        numbers = [n for n, one in enumerate(self.function.template) if not one.is_type]
        for site in self._sites:
            values = [site.scope({}).value(node) for node in site.template]
            if index < len(values) and None not in (values[n] for n in numbers if n < len(values)):
                return values[index]
        return None

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Every macro and constant that is a plain whole number, used or not."""
        found, nothing = {}, Scope(Code([]))
        for name in self.code.constants:
            constant = self.code.constant(name)
            if constant and constant.arguments is None and not name.startswith("_"):
                value = nothing.whole(constant.source)
                if type(value) is int and (not constant.is_variable or _is_like_a_size(name)):
                    found[name] = value
        by_flag = {name: nothing.whole(source) for name, source in self._defines.items()}
        return found | {name: value for name, value in by_flag.items() if value is not None}

    @cached_property
    def _undeclared(self) -> Params:
        """Given values for words that the code leaves to -D, or defines in several ways."""
        if not self._given:
            return {}
        words = {word for file in self.code.files for word in tree.words_in(file.text)}
        functions = self.code.functions_among(self._needed)
        taken = {*self.code.items, *(n for one in functions for n in tree.declared_in(one.node))}
        taken |= {one.name for one in self.function.template}
        free = (words - taken) | self.code.constants.keys()
        return {name: value for name, value in self._given.items() if name in free}

    def defaults(self, unused_too: bool = False) -> Params:
        own = {one.name for one in (*self.function.arguments, *self.function.template)}
        launched = {w for site in self._sites for n in site.configuration for w in tree.words(n)}
        launched |= {word for site in self._sites for word in _launch_words(site)}
        used = self._needed | {w for w in self.code.needed_by(launched) if not _is_like_a_size(w)}
        numbers = {
            name: value
            for name, value in self.numbers.items()
            if (name in used and names.squeezed(name) != "warpsize")
            or unused_too
            or self._given_for(name) is not None
        }
        constants = {k: v for k, v in (self._undeclared | numbers).items() if k not in own}
        return self._template_values | constants

    @cached_property
    def sizes(self) -> dict[str, str]:
        """The role of each value that is a size of the matrices, and so follows the problem."""
        arguments, defaults = self.function.arguments, self.defaults()
        extents = {
            word for one in arguments for size in one.extents for word in tree.words_in(size)
        }
        own = self._needed | {one.name for one in self.function.template}
        if "wmma" in own:  # M, N and K are then often the sides of a fragment
            own -= {name for name, value in self.numbers.items() if value <= LARGEST_FRAGMENT}
        return {
            name: names.size(name) or "N"
            for name in defaults
            if name in extents or (name in own and _is_like_a_size(name) and not self.takes_sizes)
        }

    @property
    def takes_sizes(self) -> bool:
        reals = {*C_TYPES.values(), ELEMENT, "cudaStream_t", "bool"}
        return any(
            names.size(one.name) or not (one.is_pointer or reals & {*one.words})
            for one in self.function.arguments
            if not (names.is_tile(one.name) or names.counts_workers(one.name))
            if names.scalar_role(one.name) not in SCALARS
        )

    def fixed_sizes(self) -> dict[str, int]:
        """Large numbers that it reads and that look like sizes, but cannot follow the problem."""
        given = {name: self._given_for(name) for name in self.numbers}
        scope = Scope(
            self.code, {name: value for name, value in given.items() if value is not None}
        )
        values = {name: scope.whole(name) for name in self._needed - {*self.sizes}}
        return {
            name: value
            for name, value in sorted(values.items())
            if value and value >= names.LARGER_THAN_A_TILE and not names.is_tile(name)
            if _is_like_a_size(name) or not self.takes_sizes
            if "max" not in names.words(name) or not self.takes_sizes
        }

    @property
    def is_generic(self) -> bool:
        """Its element type is ours to choose."""
        return self._lacks_element or any(map(self._is_open_type, self.function.template))

    @property
    def _lacks_element(self) -> bool:
        defined = {*self.code.constants, *self.code.items, *self._defines}
        return ELEMENT not in defined and any(ELEMENT in file.text for file in self.code.files)

    def _is_open_type(self, declared: Declared) -> bool:
        return declared.is_type and declared.name not in self.stated and not declared.default

    def values(self, chosen: Mapping[str, Any], dtype: str) -> dict[str, Any]:
        """Every constant and template parameter, given those of `chosen` that are such."""
        found: dict[str, Any] = {k: chosen.get(k, v) for k, v in self.defaults(True).items()}
        for declared in self.function.template:
            source = self.stated.get(declared.name, declared.default) or C_TYPES[dtype]
            if declared.name not in found:
                value = Scope(self.code, known=found).value(source)
                found[declared.name] = found.get(source, source.strip()) if value is None else value
        return found | ({ELEMENT: C_TYPES[dtype]} if self._lacks_element else {})

    def instance(self, values: Mapping[str, Any]) -> str:
        """The function's name, with its template's values."""
        listed = ", ".join(_in_c(values[one.name]) for one in self.function.template)
        scope, colons, name = self.function.full_name.rpartition("::")
        return f"{scope}{self._owner}{colons}{name}" + (f"<{listed}>" if listed else "")

    def edits(self, values: Mapping[str, Any]) -> dict[str, str]:
        """The constants that differ from the file's."""
        own = {one.name for one in self.function.template}
        return {
            name: _in_c(value)
            for name, value in values.items()
            if name in self.code.constants and name not in own
            if value != self.numbers.get(name) or name in self._defines
        }

    def defines(self, values: Mapping[str, Any]) -> dict[str, str]:
        """What must be defined before the file."""
        outside = [name for name in (*self._undeclared, ELEMENT) if name not in self.code.constants]
        changed = [name for name in self._defines if name in self.numbers]
        wanted = [name for name in (*outside, *changed) if name in values]
        return self._defines | {name: _in_c(values[name]) for name in wanted}


def _launch_words(site: Site) -> Iterable[str]:
    for node in site.caller.nodes_of("declaration") if site.configuration else ():
        if tree.field(node, "type") == "dim3":
            yield from tree.words(node)


def _is_like_a_size(name: str) -> bool:
    is_other = names.is_tile(name) or names.is_of_launch(name)
    plain = {"m", "n", "k", "size", "dim", "dims", "width", "order", "len", "dsize", "sz"}
    is_plain = plain.issuperset(set(names.words(name)) - {"mat", "matrix", "max", "array"})
    return not is_other and bool(names.size(name) or is_plain)


def _in_c(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())
