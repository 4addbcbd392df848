"""The built-in kernels, found by reading their files rather than importing their compilers."""

import ast
import itertools
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from .errors import UnavailableError, unknown

PACKAGE = "gemmprof.kernels"
AUTO = "auto"
# The names that existing benchmark scripts use.
ALIASES = {
    "numpy_mul": "numpy",
    "cupy_matmul": "cupy",
    "numba_naive_add": "add_naive",
    "numba_tiled_add": "add_tiled",
    "numba_tiled2_add": "add_tiled2",
    "numba_parallel_naive_add": "add_parallel",
    "numba_parallel_tiled_add": "add_parallel_tiled",
    "triton_matmul_basic": "triton_basic",
    "triton_matmul_autotuned": "triton_autotuned",
    "triton_2d_grid_autotuned": "triton_2d_grid",
    "triton_grouped_autotuned": "triton_grouped",
}
TEXTBOOK = [
    f"numba_{parallel}{tiling}_mul{transposed}"
    for parallel in ("", "parallel_")
    for tiling in ("naive", "tiled", "tiled2")
    for transposed in ("", "_transposed")
]


@dataclass(frozen=True)
class Entry:
    name: str
    module: str
    function: str
    backend: str
    op: str
    rung: int
    summary: str
    dtype: str = "float32"  # the first that it declares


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


@cache
def everything() -> dict[str, Entry]:
    """The ladder, and the kernels that are known by benchmark scripts' names."""
    textbook = replace(ladder()["naive"], module=f"{PACKAGE}.cpu.textbook")
    return (
        ladder()
        | {AUTO: auto(on_gpu=False)}
        | {alias: replace(ladder()[name], name=alias) for alias, name in ALIASES.items()}
        | {name: replace(textbook, name=name, function=name) for name in TEXTBOOK}
    )


def auto(on_gpu: bool) -> Entry:
    return replace(ladder()["auto_gpu" if on_gpu else "auto_cpu"], name=AUTO)


@cache
def _auto_here() -> Entry:
    on_gpu = auto(on_gpu=True)
    obstacle = import_module("gemmprof.backends").obstacle(on_gpu.backend)
    return auto(on_gpu=not obstacle)


def find(name: str) -> Entry:
    """`auto` is that for the GPU wherever that can run."""
    if name == AUTO:
        return _auto_here()
    if name not in everything():
        hint = "Run `gemmprof kernels` for the list, or give your own as file.py:function."
        raise unknown("kernel", name, everything(), hint)
    return everything()[name]


def _entries(path: Path) -> list[Entry]:
    """A kernel is a decorated function, or `name = kernel(...)(object)` and then a string."""
    tree = ast.parse(path.read_bytes())
    entries = []
    for node, following in itertools.pairwise([*tree.body, None]):
        match node:
            case ast.FunctionDef(function, decorator_list=[ast.Call() as call, *_]):
                summary = ast.get_docstring(node)
            case ast.Assign([ast.Name(function)], ast.Call(ast.Call() as call)):
                summary = getattr(getattr(following, "value", None), "value", None)
            case _:
                continue
        firsts = {k.arg: getattr(k.value, "elts", [k.value])[0] for k in call.keywords}
        declared = {name: v.value for name, v in firsts.items() if isinstance(v, ast.Constant)}
        if isinstance(rung := declared.get("rung"), int):
            entry = Entry(
                name=str(declared.get("name", function)),
                module=f"{PACKAGE}.{path.parent.name}.{path.stem}",
                function=function,
                backend=str(declared["backend"]),
                op=str(declared.get("op", "matmul")),
                rung=rung,
                summary=(summary or ast.get_docstring(tree) or "").partition("\n")[0],
                dtype=str(declared.get("dtypes", "float32")),
            )
            entries.append(entry)
    return entries
