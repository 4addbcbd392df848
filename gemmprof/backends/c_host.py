"""The CPU, for functions that a C or C++ compiler has built."""

from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError
from .base import Binding, Call
from .host import Host


class CHost(Host):
    page_offset = 0  # aligned vector loads need that, and such code allocates accordingly

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        if not getattr(function := binding.kernel.function, "is_native", False):
            raise InputError(f"{binding.kernel.name} is no C function.", "Leave out --backend.")
        call: Call = function.bind(binding, arrays)
        return call
