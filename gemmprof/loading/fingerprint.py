"""A hash of a kernel's source, to notice that stored results are for other code."""

import ast
import hashlib
import re
from importlib.util import find_spec
from pathlib import Path

from ..core import catalogue
from ..core.reference import KernelRef


def fingerprint(reference: KernelRef) -> str:
    """Covers the kernel's file and those beside it that it imports or names. Nothing is run."""
    total = hashlib.sha256()
    if reference.pickled:
        total.update(reference.code_hash.encode())
    else:
        for path in sorted(_with_siblings(source_file(reference))):
            total.update(path.read_bytes())
    return total.hexdigest()[:16]


def source_file(reference: KernelRef) -> Path:
    if reference.path:
        return Path(reference.path)
    spec, entry = find_spec(catalogue.PACKAGE), catalogue.find(reference.name)
    assert spec and spec.origin
    return Path(spec.origin).parent.joinpath(*entry.module.split(".")[-2:]).with_suffix(".py")


def _with_siblings(start: Path) -> set[Path]:
    found, queue = {start}, [start]
    while queue:
        path = queue.pop()
        try:
            tree = ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):  # not Python; loading it will say so if it should be
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and re.fullmatch(
                r"[\w.-]{1,99}\.c[ul]", str(node.value)
            ):
                found |= {named for named in [path.with_name(str(node.value))] if named.is_file()}
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None), *(alias.name for alias in node.names)]
                for name in filter(None, names):
                    sibling = path.parent / f"{name.replace('.', '/')}.py"
                    if sibling.is_file() and sibling not in found:
                        found.add(sibling)
                        queue.append(sibling)
    return found
