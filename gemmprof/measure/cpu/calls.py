"""See, and redirect, the calls that Python makes into compiled Numba functions."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numba
from numba.core.dispatcher import Dispatcher, OmittedArg

from ...backends.base import Binding


def with_visible_calls(binding: Binding) -> Binding:
    """A gufunc is called from C, so its function for one product stands in, with the same types."""
    if not (builder := getattr(binding.kernel.function, "gufunc_builder", None)):
        return binding
    options = {k: v for k, v in builder.targetoptions.items() if k in ("fastmath", "boundscheck")}
    signatures = [result.signature for result in builder._cres.values()]
    core = numba.njit(signatures or None, **options)(builder.py_func)
    roles = dict(
        zip(
            inspect.signature(builder.py_func).parameters,
            binding.convention.roles.values(),
            strict=False,
        )
    )
    kernel, convention = (
        replace(binding.kernel, function=core),
        replace(binding.convention, roles=roles),
    )
    return replace(binding, kernel=kernel, convention=convention)


@contextmanager
def intercepting(handle: Callable[[Any, Any, tuple[Any, ...]], Any]) -> Iterator[None]:
    """Call `handle(dispatcher, compile_result, arguments)` instead, one thread at a time."""
    lock = threading.RLock()

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        from numba.core.typing.templates import fold_arguments

        arguments = fold_arguments(
            self._compiler.pysig,
            args,
            kwargs,
            lambda index, parameter, value: value,
            lambda index, parameter, default: OmittedArg(default),
            lambda index, parameter, values: tuple(values),
        )
        with lock:
            return handle(self, _overload(self, arguments), arguments)

    Dispatcher.__call__ = call  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del Dispatcher.__call__


def _overload(function: Any, arguments: tuple[Any, ...]) -> Any:
    signature = tuple(
        numba.types.Omitted(value.value)
        if isinstance(value, OmittedArg)
        else function.typeof_pyval(value)
        for value in arguments
    )
    if signature not in function.overloads:
        if function._can_compile:
            function.compile(signature)
        else:  # it has declared signatures, to which the arguments convert
            match = function.typingctx.resolve_overload(
                function.py_func, function.nopython_signatures, signature, {}
            )
            if match is None:
                raise TypeError(f"No matching definition for argument type(s) {signature}")
            signature = match.args
    return function.overloads[signature]
