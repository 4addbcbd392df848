"""Which stack a callable is written for, from what each stack says of itself."""

import ast
from pathlib import Path
from typing import Any

from .. import backends
from ..backends import driver
from ..backends.reach import names_in, packages_of, python_function, reachable, syntax_of
from ..backends.stack import Clues
from ..core.settings import Settings
from .imports import script_at

# A function that moves its own data wants host arrays, whatever stack it uses inside.
OWN_TRANSFERS = {"to_device", "copy_to_host", "asnumpy", "from_numpy", "get", "cpu"}
OWN_TRANSFERS |= {"to_gpu", "memcpy_htod", "In", "Out", "enqueue_copy"}


def makes_own_transfers(function: Any) -> bool:
    if (python := python_function(function)) is None:
        return False
    found = OWN_TRANSFERS.intersection(names_in(python.__code__))
    # An array's `get()` downloads it. A dictionary's takes a key.
    if "get" in found and not _calls_get_with_no_key(function):
        found.remove("get")
    return bool(found)


def _calls_get_with_no_key(function: Any) -> bool:
    return any(
        isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "get" and not node.args
        for node in ast.walk(syntax_of(function) or ast.Pass())
    )


def owner(function: Any) -> str | None:
    """The stack that compiled it, and so is the only one that can call it."""
    return next((name for name, stack in backends.STACKS.items() if stack.owns(function)), None)


def stacks_for(function: Any, settings: Settings, file: str | None = None) -> list[str]:
    """Those whose arrays a plain callable may want, the likeliest first."""
    values = reachable(function)
    packages = packages_of(values)
    if python := python_function(function):  # it may import its stack as it runs
        packages |= {name.partition(".")[0] for name in _imported_in(python)}
    clues = Clues(values, packages)
    used = [name for name, stack in backends.STACKS.items() if stack.used_by(clues)]
    with_numpy = [name for name in used if not backends.STACKS[name].packages][:1]
    others = _wanted([name for name in used if backends.STACKS[name].packages], settings)
    if others and makes_own_transfers(function):
        return with_numpy + others
    imported = set(script_at(Path(file)).packages.values()) if file and not others else set()
    mentioned = [name for name, one in backends.STACKS.items() if imported & {*one.imported_as}]
    is_interpreted = not others and python and backends.STACKS[with_numpy[0]].interpreted
    last = [name for name in used if is_interpreted and backends.STACKS[name].last_resort]
    return others + with_numpy + mentioned + last


def _imported_in(function: Any) -> list[str]:
    found = []
    for node in ast.walk(syntax_of(function) or ast.Pass()):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found.append(node.module or "")
    return found


def is_wanted(name: str, settings: Settings) -> bool:
    """A stack with a twin on the CPU is chosen only if it can run, and no threads are set."""
    wanted = backends.STACKS[name].wanted
    return not wanted or (not settings.threads and not backends.obstacle(name) and wanted())


def _wanted(names: list[str], settings: Settings) -> list[str]:
    return [name for name in names if is_wanted(name, settings)]


def uses_a_device(function: Any) -> bool:
    """Whether it calls on a stack that runs only on a GPU, and has started that."""
    values = reachable(function)
    clues = Clues(values, packages_of(values))
    calls = [
        node for node in ast.walk(syntax_of(function) or ast.Pass()) if isinstance(node, ast.Call)
    ]
    moves = any(getattr(call.func, "attr", "") == "cuda" for call in calls)  # as PyTorch does it
    memories = {
        one.memory for one in backends.STACKS.values() if not one.wanted and one.used_by(clues)
    }
    return "opencl" in memories or ((moves or "cuda" in memories) and driver.is_in_use())
