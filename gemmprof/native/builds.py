"""Compile a kernel's files, and keep the result for as long as all that went into it is the same.

The compiler reads copies, in which macros have their chosen values. The copies keep their places
relative to each other and name their originals with #line. nvcc hands its paths to a shell, so the
compiler sees only names of ours: links lead from those to the folders.
"""

import contextlib
import json
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from ..core import VERSION
from ..core.storage import cache_folder, digest
from ..csyntax.files import line_directive
from ..hardware import cpu
from . import compilers
from .compilers import CUDA, Compiler

KEPT = (".so", ".s", ".ll", ".ptx", ".cubin")
_THIS_PROCESS = secrets.token_hex(8)
_SUFFIXES = {compilers.C: ".c", compilers.CPP: ".cpp", CUDA: ".cu"}


@dataclass(frozen=True)
class Unit:
    path: str
    language: str
    compiler: Compiler
    flags: tuple[str, ...]
    before: str = ""  # code of ours around the file
    after: str = ""


@dataclass(frozen=True)
class Job:
    title: str
    texts: Mapping[str, str]  # by path
    units: tuple[Unit, ...]
    folders: tuple[str, ...]  # of headers, searched before the system's
    last_folders: tuple[str, ...]  # and after them
    output: tuple[str, ...]  # the flags that say what to make of each unit
    suffix: str
    linker: Compiler | None = None
    linking: tuple[str, ...] = ()
    hides_inputs: bool = False


@dataclass(frozen=True)
class Built:
    folder: Path
    log: str  # what the compilers printed
    seconds: float

    @property
    def library(self) -> Path:
        return self.folder / "kernel.so"

    def texts(self, suffix: str) -> list[str]:
        return [
            path.read_text("utf-8", "replace") for path in sorted(self.folder.glob(f"*{suffix}"))
        ]


def build(job: Job) -> Built:
    linked = [Path(word) for word in job.linking if os.path.isfile(word)]
    stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in linked]
    unseen = _THIS_PROCESS if job.hides_inputs else None
    return cached([repr(job), stamps, unseen], lambda folder: _make(job, folder))


def cached(inputs: object, make: Callable[[Path], str]) -> Built:
    """`make` fills a folder and returns its log."""
    variables = [os.environ.get(name) for name in ("CPATH", "LIBRARY_PATH", "NVCC_CCBIN")]
    place = _builds() / digest([VERSION, repr(cpu.describe()), variables, inputs])
    with FileLock(place.with_suffix(".lock")):  # another process may be building the same
        if not _read(place):
            shutil.rmtree(place, ignore_errors=True)
            _fill(place, make)
        found = _read(place)
    assert found
    return found


def _fill(place: Path, make: Callable[[Path], str]) -> None:
    """Its record comes last, so a build that was cut short is not taken for whole."""
    with tempfile.TemporaryDirectory() as work:
        began = time.perf_counter()
        record = {"log": make(Path(work)), "seconds": time.perf_counter() - began}
        place.mkdir()
        kept = [path for path in Path(work).iterdir() if path.suffix in KEPT]
        sizes = {path.name: Path(shutil.copy(path, place)).stat().st_size for path in kept}
        (place / "build.json").write_text(json.dumps(record | {"sizes": sizes}))


def _read(place: Path) -> Built | None:
    """None if it is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((place / "build.json").read_bytes())
        if all((place / name).stat().st_size == size for name, size in record["sizes"].items()):
            return Built(place, record["log"], record["seconds"])
    return None


def _builds() -> Path:
    folder = cache_folder() / "builds"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else _stand_in()


@cache
def _stand_in() -> Path:
    return Path(tempfile.mkdtemp(prefix="gemmprof-"))


def _make(job: Job, work: Path) -> str:
    for path, text in job.texts.items():
        copy = _copy_of(path, work)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(f"{line_directive(path)}{text}\n", "utf-8", "surrogateescape")
    log, outputs = "", []
    for number, unit in enumerate(job.units):
        name = f"gemmprof_unit{number}"
        _copy_of(unit.path, work).with_name(name).symlink_to(_copy_of(unit.path, work))
        (work / f"home{number}").symlink_to(_copy_of(unit.path, work).parent)
        source = (
            f'{unit.before}\n#include "home{number}/{name}"\n#line 1 "gemmprof"\n{unit.after}\n'
        )
        (work / (name + _SUFFIXES[unit.language])).write_text(source, "utf-8")
        outputs.append(name + job.suffix)
        arguments = [*unit.flags, *_search_path(job, unit, work), *job.output]
        arguments += [name + _SUFFIXES[unit.language], "-o", outputs[-1]]
        log += compilers.run(unit.compiler, arguments, work, job.title)
    if job.linker:
        link(job.linker, [*outputs, *job.linking], work, job.title)
    return log


def link(linker: Compiler, inputs: list[str], work: Path, title: str) -> None:
    """What the kernel does not reach is dropped, and so is what that lacks."""
    own = ["-shared", "-Wl,--gc-sections,--as-needed,-Bsymbolic", "-o", "kernel.so"]
    compilers.run(linker, [*own, *inputs, "-lm", "-pthread"], work, title)


def _copy_of(path: str, work: Path) -> Path:
    return work / "copies" / path.lstrip("/")


def _search_path(job: Job, unit: Unit, work: Path) -> list[str]:
    """A file that was not copied is found among the originals."""
    wanted = [("-iquote", os.path.dirname(unit.path))]
    wanted += [("-I", folder) for folder in job.folders]
    wanted += [("-idirafter", folder) for folder in job.last_folders]
    words = []
    for option, folder in wanted:
        _copy_of(folder, work).mkdir(parents=True, exist_ok=True)
        for target in (_copy_of(folder, work), Path(folder)):
            if not (name := work / digest(str(target))).is_symlink():
                name.symlink_to(target)
            is_for_host = unit.language == CUDA and option != "-I"
            words += ["-Xcompiler", f"{option},{name.name}"] if is_for_host else [option, name.name]
    return words
