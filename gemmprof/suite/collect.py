"""From names, patterns and folders to the kernels that they stand for. Nothing is run."""

import ast
import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core import catalogue, names
from ..core.errors import GemmprofError, InputError
from ..core.reference import C_HEADERS, SOURCE_SUFFIXES, names_a_recorded_call, split_file
from ..csyntax.code import Code
from ..loading.imports import script_at
from ..native.sources import read_file
from .products import products

MOST_KERNELS = 2000
_NO_KERNELS = re.compile(r"_.*|test_.*|.*_test\.py|conftest\.py|setup\.py")


def collect(sources: Iterable[Any], warnings: list[str]) -> list[Any]:
    found: list[Any] = []
    for source in sources:
        is_text = isinstance(source, str | os.PathLike)
        found += _expanded(os.fspath(source), warnings) if is_text else [source]
    if len(found) > MOST_KERNELS:
        raise InputError(f"There are {len(found):,} kernels.", f"The limit is {MOST_KERNELS:,}.")
    return list({one if isinstance(one, str) else id(one): one for one in found}.values())


def _expanded(text: str, warnings: list[str]) -> list[str]:
    if names_a_recorded_call(text) or text in catalogue.everything():
        return [text]
    place, name = split_file(text)
    if not place or os.path.isdir(text):
        place, name = text, None
    place = os.path.expanduser(place)
    if os.path.isfile(place):
        return [text] if name else _kernels_in(Path(place), warnings)
    if os.path.isdir(place) and _is_a_path(text, place):
        matches = [place]
    elif glob.has_magic(place):
        matches = sorted(glob.glob(place, recursive=True))
    else:
        return [text]
    hidden: list[Path] = []
    files = list(dict.fromkeys(f for match in matches for f in _sources_in(Path(match), hidden)))
    if hidden := [file for file in hidden if _offers(file, name)]:
        warnings.append(f"Left out for their names, though they have a kernel: {_listed(hidden)}")
    files = [file for file in files if not _is_a_part(file, name)]
    if not files:
        raise InputError(
            f"{place} has no kernel files.", "They end in .py, .c, .cpp, .cu, .cl or the like."
        )
    helpers = _helpers(files, name)
    if helpers:
        shown = _listed(helpers)
        warnings.append(f"Left out, since they serve other files and have no kernel: {shown}")
    files = [file for file in files if file not in helpers]
    if name:
        return [f"{file}:{name}" for file in files]
    return [kernel for file in files for kernel in _kernels_in(file, warnings)]


def _listed(files: list[Path]) -> str:
    return ", ".join(map(str, files[:8])) + (", …" if files[8:] else "")


def _is_a_path(text: str, place: str) -> bool:
    """`package:function` names a function of the package, where that is what the folder is."""
    return text == place or os.sep in place or not Path(place, "__init__.py").is_file()


def _sources_in(path: Path, hidden: list[Path]) -> list[Path]:
    """The files that are passed over for their names are added to `hidden`."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in SOURCE_SUFFIXES else []
    every = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    entries = [entry for entry in every if not _NO_KERNELS.fullmatch(entry.name)]
    hidden += [entry for entry in every if _NO_KERNELS.fullmatch(entry.name) and entry.is_file()]
    # A virtual environment is nobody's kernels, and a link may lead in a circle.
    wanted = [
        e for e in entries if not (e.is_dir() and (e.is_symlink() or (e / "pyvenv.cfg").exists()))
    ]
    return [file for entry in wanted for file in _sources_in(entry, hidden)]


def _code(file: Path) -> Code | None:
    """Of a file in C, C++, CUDA C++ or OpenCL C, without its headers."""
    try:
        return None if file.suffix.lower() == ".py" else Code([read_file(str(file.resolve()))])
    except GemmprofError:
        return None


def _is_a_part(file: Path, name: str | None) -> bool:
    """A header that has no kernel. A source file with none gets a row, unless another uses it."""
    return file.suffix.lower() in C_HEADERS and not _offers(file, name)


def _tree(file: Path) -> ast.Module | None:
    try:
        return script_at(file.resolve()).tree if file.suffix.lower() == ".py" else None
    except (GemmprofError, SyntaxError, ValueError, OSError):  # its row will say why
        return None


def _helpers(files: list[Path], name: str | None) -> list[Path]:
    """The files that are there only for others beside them."""
    used, loaded = set[Path](), set[Path]()
    for file in files:
        tree = _tree(file)
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or ""
                for dotted in (module, *(f"{module}.{alias.name}" for alias in node.names)):
                    parts = list(filter(None, dotted.split(".")))
                    used.add(file.parent.joinpath(*parts[:-1], f"{''.join(parts[-1:])}.py"))
            elif isinstance(node, ast.Constant) and str(node.value).endswith((".cu", ".cl")):
                loaded.add(file.parent / os.path.basename(str(node.value)))
    codes = {file: code for file in files if (code := _code(file))}
    called = {
        n for code in codes.values() for n in code.needed_by(code.functions) - {*code.functions}
    }
    used |= {
        file for file, code in codes.items() if _is_a_harness(code) or _only_helps(code, called)
    }
    return [file for file in files if file in loaded or (file in used and not _offers(file, name))]


def _only_helps(code: Code, called: set[str]) -> bool:
    """Another file calls it, and none of its functions is named like a product."""
    return bool(called & {*code.functions}) and not any(map(names.says_product, code.functions))


def _is_a_harness(code: Code) -> bool:
    """It has a `main`, and calls a product that it does not define."""
    called = code.needed_by(["main"]) - code.functions.keys()
    return any(map(names.says_product, called))


def _offers(file: Path, name: str | None) -> bool:
    if code := _code(file):
        return bool(code.named(name.partition("<")[0]) if name else code.products())
    if (tree := _tree(file)) is None:
        return False
    if name:
        return re.split(r"\W", name)[0] in script_at(file.resolve()).binders
    return bool(products(tree).likely)


def _kernels_in(file: Path, warnings: list[str]) -> list[str]:
    """Where none stands out, the loader takes the file's one function or says why it cannot."""
    if code := _code(file):
        several = [f"{file}:{one.full_name}" for one in code.products()]
        return several if several[1:] else [str(file)]
    likely, doubtful = products(_tree(file) or ast.Module([], []))
    if likely and doubtful:
        warnings.append(
            f"{file} also has {', '.join(doubtful)}. If that is a product, name it as in "
            f"{file}:{doubtful[0]}."
        )
    return [f"{file}:{name}" for name in likely] or [str(file)]
