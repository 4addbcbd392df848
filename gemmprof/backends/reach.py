"""See through decorators to a callable's Python code, and find all that this code names."""

import ast
import inspect
import textwrap
from functools import partial
from typing import Any

from ..core.places import is_installed

_INNER = ("py_func", "fn", "__wrapped__")


def python_function(value: Any) -> Any:
    """The Python function beneath a compiler's decorators, a method or a model; or None."""
    for _ in range(16):
        if inspect.ismodule(value) or inspect.isclass(value):
            return None
        own = getattr(value, "__dict__", None) or {}
        if inspect.isfunction(value):
            if not (is_installed(value.__code__.co_filename) and "__wrapped__" in own):
                return value
            value = own["__wrapped__"]
        elif inspect.ismethod(value):
            value = value.__func__
        elif isinstance(value, partial):
            value = value.func
        elif (inner := next((own[name] for name in _INNER if name in own), None)) is not None:
            value = inner
        else:
            methods = (getattr(type(value), name, None) for name in ("forward", "__call__"))
            return next(filter(_is_users, methods), None)
    return None


def _is_users(value: Any) -> bool:
    return inspect.isfunction(value) and not is_installed(value.__code__.co_filename)


def reachable(function: Any) -> list[Any]:
    """The function, and every value that it or its callees name, capture or are annotated with."""
    found, queue = {id(function): function}, [function]
    while queue:
        value = queue.pop()
        current = python_function(value)
        if current is not None and (value is function or _is_users(current)):
            values = _named_by(current, getattr(value, "__self__", value))
        else:
            values = list(vars(value).values()) if _is_users_class(value) else []
        for named in values:
            named = named.__func__ if isinstance(named, staticmethod | classmethod) else named
            if named is not None and id(named) not in found:
                found[id(named)] = named
                queue.append(named)
    return list(found.values())


def _is_users_class(value: Any) -> bool:
    members = vars(value).values() if inspect.isclass(value) else ()
    return any(_is_users(getattr(m, "__func__", m)) for m in members if _is_method(m))


def _is_method(member: Any) -> bool:
    return inspect.isfunction(member) or isinstance(member, staticmethod | classmethod)


def _named_by(function: Any, owner: Any) -> list[Any]:
    names = names_in(function.__code__)
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or () if _filled(cell)]
    values += function.__defaults__ or ()
    for annotation in _annotations(function):
        is_text = isinstance(annotation, str)
        values.append(function.__globals__.get(annotation.split(".")[0]) if is_text else annotation)
    holders: list[Any] = [vars(value) for value in values if inspect.ismodule(value)]
    if not inspect.isfunction(owner) and _is_users_class(type(owner)):  # what `self` offers
        holders += [vars(kind) for kind in type(owner).__mro__ if _is_users_class(kind)]
        holders.append(getattr(owner, "__dict__", {}))
    return values + [holder.get(name) for holder in holders for name in names]


def _annotations(function: Any) -> list[Any]:
    try:
        return list(function.__annotations__.values())
    except (NameError, ImportError):  # they are evaluated only now
        return []


def names_in(code: Any) -> list[str]:
    inner = [constant for constant in code.co_consts if inspect.iscode(constant)]
    return [*code.co_names, *(name for nested in inner for name in names_in(nested))]


def _filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not None
    except ValueError:
        return False


def packages_of(values: list[Any]) -> set[str]:
    """The top-level packages that these modules, functions, classes and objects come from."""
    modules = [type(value).__module__ for value in values]
    for value in values:
        if inspect.ismodule(value):
            modules.append(value.__name__)
        elif inspect.isroutine(value) or inspect.isclass(value):
            modules.append(getattr(value, "__module__", None) or "")
    return {str(module).partition(".")[0] for module in modules}


def syntax_of(function: Any) -> ast.AST | None:
    """The syntax tree of a callable's Python code, where its source can be found."""
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(python_function(function).__code__)))
    except (OSError, SyntaxError, TypeError, ValueError, AttributeError):
        return None
