"""A hash of a kernel's source, to notice that stored results are for other code."""

import ast
import hashlib
import os
import re
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ..core import catalogue
from ..core.reference import KernelRef
from ..core.run import Run
from ..core.storage import as_text, digest
from ..hardware import system
from . import watch
from .git import Revision, revision_of
from .watch import file_hash

# Built-in kernels whose files have changed since release 4e3f7a1 in nothing that they compute, with
# the hash that stored results have for them.
AS_RELEASED = {
    "e066a7be57e2e0af": "7d74bb005c808f3e",  # cpu/naive.py
    "268b4dc12e0d0948": "9680211f3677c6fd",  # cpu/transposed.py
    "0f5ca64062db7867": "a0c214d219e362a4",  # cpu/reordered.py
    "3faa784f73d88bd9": "1068016f00869785",  # cpu/tiled.py
    "11a69eaa6b09ea8e": "20a37a4e8a9116f2",  # cpu/tiled2.py
    "7207f4dbdef137b5": "372dc509d162452d",  # cpu/parallel.py
    "d90352b6807289e4": "6ff65bd0eac1b490",  # cpu/blas.py
    "63d9ac6ec49a1dac": "7ff6484127ed6a02",  # cuda/naive.py
    "90f4b0b4f8f1ac57": "823b0d4646fc92a3",  # cuda/coalesced.py
    "25dc6db524682062": "22f6b4f985bbd6e2",  # cuda/shared.py
    "8c9b3177b75cc7c2": "45957a986d2cd63e",  # cuda/cublas.py
    "9d4319986ffacd0e": "462c25f9c6d2a7c4",  # triton/basic.py
    "ae803c745e000cce": "6729783c9594e390",  # triton/grid_2d.py
    "06601e570f58cf4e": "2999f9b84f390ab5",  # triton/grouped.py
    "4e0d9836b2016b1c": "44d6989adf2603fe",  # triton/split.py
    "7f65d7f9f095dec0": "c8046f5e0c5aff06",  # cuda_c/elementwise.py
    "c9ea9b394e81e48d": "687e1febcf9b679d",  # cuda_c/gemm.py
    "b4fcf2e8a9767e31": "e2173baa79edd8ff",  # opencl/gemm.py
    "48096d7ca76c0df7": "9915ecc8bffe750e",  # cpu/gemv.py
    "f240f4334ac3189d": "e3715b2279fbea45",  # cuda_c/gemv.py
    "ec6a2dc510cbfc7b": "b877d6f019e29d08",  # cuda_c/quantized.py
    "d43232dba44522e3": "e8edefb136a1019f",  # add/cpu.py
    "c7c522ea7fbd79e3": "b24ebf8c9f528885",  # add/gpu.py
    "f4e17772f73d0028": "11d6e81931c0b821",  # cpu/textbook.py
}
# The released hashes of built-in kernels that have other code now, but the same parameters. What
# was stored for them still holds, though their speed may differ.
REWRITTEN = {
    "ef58a401558317b1",  # cpu/packed.py
    "64be1a29b04b1069",  # cpu/strassen.py
    "726e40a7b5bde095",  # cuda/register.py
    "9b07c073a38c8eee",  # triton/half.py
    "44d6989adf2603fe",  # triton/split.py
}


def fingerprint(reference: KernelRef, loaded: Mapping[str, str] | None = None) -> str:
    """Covers the kernel's file, those beside it that it imports or names, and `loaded`.

    That has the hashes of files by their path from the kernel's folder. Where it adds none, the
    result is that of release 4e3f7a1. Nothing is run.
    """
    code = _code_hash(reference)
    plain = digest([code, reference.state_hash]) if reference.state_hash else code
    covered = _with_siblings(Path(reference.path)) if reference.path and loaded else set()
    names = {_relative(path, reference) for path in covered}
    if further := sorted(found for name, found in (loaded or {}).items() if name not in names):
        return digest([plain, further])
    return AS_RELEASED.get(plain, plain)


def loaded_files(reference: KernelRef) -> dict[str, str]:
    """In the worker: the hashes of the user's files that are loaded so far."""
    if reference.builtin:
        return {}
    files = {_relative(path, reference): found for path, found in sorted(watch.loaded().items())}
    # A name that is not valid text cannot be stored, and so could not be found again.
    return {name: found for name, found in files.items() if "\ufffd" not in name}


def stamp(run: Run, reference: KernelRef) -> None:
    """In the worker: record in the run which source it is of."""
    with watch.paused():
        record_source(run, reference, loaded_files(reference), _revision_at_first(reference))


def record_source(
    run: Run, reference: KernelRef, loaded: dict[str, str], revision: Revision
) -> None:
    run.source_hash, run.source_files = fingerprint(reference, loaded), loaded
    run.source_folder = None if reference.builtin else as_text(str(reference.folder))
    run.git_commit, run.git_dirty = revision


def revision(reference: KernelRef) -> Revision:
    return revision_of(Path(reference.own_file)) if reference.own_file else Revision()


_revision_at_first = cache(revision)  # a worker loads a kernel once, too


def what_changed(
    run: Run, reference: KernelRef, loaded_now: Mapping[str, str] | None = None
) -> str | None:
    """What differs from the source of a stored run, in words; None if nothing does."""
    if reference.builtin and run.source_hash in REWRITTEN:
        return None
    stored = run.source_files or {}
    for name, old in stored.items():
        if file_hash(_place_of(name, run, reference)) != old:
            return name
    # The old file may be as it was while another is found first, such as through PYTHONPATH.
    gone = {_module(k) for k, old in stored.items() if old not in (loaded_now or {}).values()}
    for name, new in (loaded_now or {}).items():
        if new not in stored.values() and _module(name) in gone:
            return name
    # Release 4e3f7a1 left out what a closure holds.
    if run.source_hash in (fingerprint(reference, stored), _code_hash(reference)):
        return None
    return "its code"


def _relative(path: str | Path, reference: KernelRef) -> str:
    return as_text(Path(os.path.relpath(path, reference.folder)).as_posix())


def _place_of(name: str, run: Run, reference: KernelRef) -> str:
    """A file moves with its checkout, unless it lay outside and has stayed where it was."""
    here = os.path.normpath(reference.folder / name)
    may_have_stayed = name.startswith("../") or not reference.own_file
    if may_have_stayed and not os.path.exists(here):
        return os.path.normpath(Path(run.source_folder or "", name))
    return here


def _module(name: str) -> str:
    return Path(name).parent.name if Path(name).stem == "__init__" else Path(name).stem


def _code_hash(reference: KernelRef) -> str:
    total = hashlib.sha256()
    if reference.pickled:
        total.update(reference.code_hash.encode())
    elif reference.module:
        package = reference.module.partition(".")[0]
        total.update(f"{package} {system.version(package)}".encode())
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
