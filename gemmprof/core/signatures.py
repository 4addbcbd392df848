"""The arguments of any callable: functions, models, ufuncs and compiled extensions."""

import inspect
import re
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Literal

from .errors import InputError

OMITTED = object()  # the default of a C that a callable may or may not take
_DOCUMENTED = re.compile(r"\s*(?:[\w, ]+ = )?[\w.]+\(([^\n]*)\)(?: -> [^\n]*)?$", re.M)


@dataclass(frozen=True)
class ArgumentType:
    """What a compiler's signature says of one argument."""

    kind: Literal["array", "pointer", "integer", "real"]
    dtype: str | None = None
    ndim: int | None = None
    column_major: bool = False


def arguments_of(function: Any) -> list[Parameter]:
    """Where nothing tells, a callable is taken as f(A, B), or else f(A, B, C)."""
    if native := getattr(function, "native_arguments", None):
        return list(native)
    if isinstance(getattr(function, "nin", None), int):  # a ufunc
        return _positional(["A", "B", "C"][: function.nin + 1])
    found = _declared(getattr(function, "py_func", function))
    if found is None:
        found = next(filter(None, map(_declared, _wrapped(function))), None)
    if found is None and (documented := _DOCUMENTED.match(function.__doc__ or "")):
        required = re.split(r"\[,|,?\s*(?:\*|/|\[|\w+(?:: [\w.]+)? ?=)", documented[1])[0]
        found = _positional(re.findall(r"(?:^|,)\s*([A-Za-z_]\w*)", required)) or None
    if found is None:
        return [
            *_positional(["A", "B"]),
            Parameter("C", Parameter.POSITIONAL_ONLY, default=OMITTED),
        ]
    return found


def _declared(function: Any) -> list[Parameter] | None:
    try:
        found = list(inspect.signature(function).parameters.values())
    except InputError:
        raise
    except (ValueError, TypeError):
        return None
    if found and found[0].kind == Parameter.VAR_POSITIONAL:
        return None
    return [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _wrapped(function: Any) -> list[Any]:
    """What a callable that takes `*args` hands them to: a model's `forward`, or a closure's."""
    if hasattr(function, "forward"):
        return [getattr(function, "_orig_mod", function).forward]
    if not inspect.isfunction(function):
        return []
    captured = [v for v in inspect.getclosurevars(function).nonlocals.values() if callable(v)]
    return [getattr(captured[0], "py_func", captured[0])] if len(captured) == 1 else []


def _positional(names: list[str]) -> list[Parameter]:
    return [Parameter(name, Parameter.POSITIONAL_ONLY) for name in names]
