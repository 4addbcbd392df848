"""Plain Python on lists of rows, for a kernel that cannot take arrays."""

from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError
from .base import Binding, Call
from .host import Host


class ListHost(Host):
    copies_operands = True

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        if not binding.convention.returns:
            raise InputError("A kernel on lists must return its product.", "Leave out --backend.")
        return binding.call([array.tolist() for array in arrays])
