"""The built-in kernels, found by reading their files rather than importing their compilers."""

import ast
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from .errors import UnavailableError, unknown

PACKAGE = "gemmprof.kernels"


@dataclass(frozen=True)
class Entry:
    name: str
    module: str
    function: str
    backend: str
    op: str
    rung: int
    summary: str


@cache
def ladder() -> dict[str, Entry]:
    """Every function under the kernels package whose `@kernel(...)` has a `rung`."""
    spec = find_spec(PACKAGE)
    if spec is None or spec.origin is None:
        raise UnavailableError(
            "The built-in kernels are not importable: Python is using the source folder.",
            "Start Python in another folder, or install with: pip install -e .",
        )
    root = Path(spec.origin).parent
    entries = [entry for path in root.glob("*/*.py") for entry in _entries(path)]
    return {entry.name: entry for entry in sorted(entries, key=lambda entry: entry.rung)}


def find(name: str) -> Entry:
    if name not in ladder():
        hint = "Run `gemmprof kernels` for the list, or give your own as file.py:function."
        raise unknown("kernel", name, ladder(), hint)
    return ladder()[name]


def _entries(path: Path) -> list[Entry]:
    tree = ast.parse(path.read_bytes())
    entries = []
    for node in tree.body:
        if not isinstance(node, ast.FunctionDef):
            continue
        declared = {
            keyword.arg: keyword.value.value
            for decorator in node.decorator_list
            if isinstance(decorator, ast.Call)
            for keyword in decorator.keywords
            if isinstance(keyword.value, ast.Constant)
        }
        if isinstance(rung := declared.get("rung"), int):
            summary = ast.get_docstring(node) or ast.get_docstring(tree) or ""
            entry = Entry(
                name=str(declared.get("name", node.name)),
                module=f"{PACKAGE}.{path.parent.name}.{path.stem}",
                function=node.name,
                backend=str(declared["backend"]),
                op=str(declared.get("op", "matmul")),
                rung=rung,
                summary=summary.partition("\n")[0],
            )
            entries.append(entry)
    return entries
