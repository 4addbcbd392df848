import ast
import graphlib
import inspect
import pydoc
import re
from dataclasses import fields

import pytest

import gemmprof
from gemmprof import backends, toolbox
from gemmprof.core.options import Options, meanings


def test_no_import_goes_in_a_circle():
    grimp = pytest.importorskip("grimp")
    graph = grimp.build_graph("gemmprof", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    del imports["gemmprof"]  # it only names the rest, for type checkers
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_only_backends_compare_the_names_of_stacks(root):
    found = [
        f"{path.name}:{node.lineno}"
        for path in (root / "gemmprof").rglob("*.py")
        if "backends" not in path.parts
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare)
        and re.search(r"backend$|stack$", ast.unparse(node.left))
        and any(getattr(part, "value", None) in list(backends.STACKS) for part in ast.walk(node))
    ]
    assert found == []


def test_built_in_kernels_import_only_public_names(root):
    public = {"gemmprof": gemmprof.__all__, "gemmprof.toolbox": toolbox.__all__}
    imports = [
        (node.module, alias.name)
        for path in (root / "kernels").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("gemmprof")
        for alias in node.names
    ]
    assert imports and all(name in public.get(module, ()) for module, name in imports)


def test_every_setting_has_a_meaning():
    names = {field.name for field in fields(gemmprof.Settings)}
    assert names == set(Options.__annotations__) == set(meanings())


@pytest.mark.parametrize("name", ["perf", "explain", "compare", "sweep", "tune", "dump", "report"])
def test_help_shows_every_option(name):
    function = getattr(gemmprof, name)
    assert {"transpose", "threads", "dtype"} <= set(inspect.signature(function).parameters)
    assert "cold: Push the operands out of the caches" in pydoc.render_doc(function)


def test_a_star_import_gives_every_name():
    namespace = {}
    exec("from gemmprof import *", namespace)
    assert {"perf", "kernel", "kernels", "Run", "InputError"} <= set(namespace)
