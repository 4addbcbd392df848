"""Find the files that a kernel needs: its headers, other sources, and the files that call it."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ..core.errors import InputError
from ..core.places import is_installed
from ..core.reference import C_HEADERS, C_SOURCES
from ..csyntax.code import Code
from ..csyntax.files import File, Include
from ..csyntax.functions import Function
from ..csyntax.sites import Site, sites
from ..readers.text import read_text
from .flags import Flags

LARGEST_SOURCE = 1 << 20
MOST_FILES = 2000
FOLDERS_ABOVE = 4
USUAL_FOLDERS = (
    "",
    "include",
    "inc",
    "src",
    "common",
    "Common",
    "lib",
    "utils",
    "util",
    "utilities",
)
SYSTEM = ("/usr/include/", "/usr/local/", "/usr/lib/")


@cache
def read_file(path: str) -> File:
    return File(path, read_text(path, LARGEST_SOURCE))


class Sources:
    def __init__(self, path: str, flags: Flags) -> None:
        self.path, self._flags = path, flags
        self.files: dict[str, File] = {}
        self.units = [path, *(one for one in flags.sources if not os.path.samefile(one, path))]
        self.nearby: list[str] = []  # folders in which headers were found without -I
        self.hides_inputs = False  # it includes a file that was not read here
        for unit in self.units:
            self._add(read_file(unit))
        self.code = Code(list(self.files.values()))

    def _add(self, first: File) -> None:
        waiting = [first]
        while waiting:
            file = waiting.pop()
            if self.files.setdefault(file.path, file) is not file:
                continue
            if len(self.files) > MOST_FILES:
                raise InputError(
                    f"{self.path} includes more than {MOST_FILES:,} files of its own.",
                    "Name a library's folder with -isystem rather than -I.",
                )
            for include in file.includes:
                header = self._header(include, file.path)
                if header and header not in self.files and header not in (f.path for f in waiting):
                    try:
                        waiting.append(read_file(header))
                    except InputError:  # it is empty or huge, and the compiler can read it as it is
                        self.hides_inputs = True

    def _header(self, include: Include, includer: str) -> str | None:
        self.hides_inputs |= not include.name
        own = [os.path.dirname(includer)] if include.is_quoted else []
        stated = [*own, *self._flags.folders, *self.nearby]
        further = _folders_near(Path(self.path)) if Path(include.name).suffix else ()
        for folder in itertools.chain(stated, further) if include.name else ():
            if os.path.isfile(path := os.path.normpath(os.path.join(folder, include.name))):
                self.nearby += [] if folder in stated else [folder]
                is_theirs = path.startswith(SYSTEM) or is_installed(path)
                return None if is_theirs and folder not in own else path
        return None

    def complete(self, name: str) -> None:
        """Add the source files beside it that define what the function needs."""
        tried: set[str] = set()
        while lacking := sorted(self._only_declared(name) - tried):
            tried.add(lacking[0])
            if file := self._definer(lacking[0]):
                self.units.append(file.path)
                self._add(file)
                self.code = Code(list(self.files.values()))

    def _only_declared(self, name: str) -> set[str]:
        code = self.code
        return {
            word
            for word in code.needed_by([name])
            if word in code.items and word not in code.functions
            if all(item.is_prototype for item in code.items[word])
        }

    def _definer(self, name: str) -> File | None:
        """Where there are several, only the namesake of the header that declares it will do."""
        declaring = [f.path for f in self.files.values() if any(name in i.names for i in f.items)]
        folders = [Path(self.path).parent, *(Path(path).parent for path in declaring)]
        folders += [folder.parent / "src" for folder in folders if folder.name.startswith("inc")]
        found = [
            file
            for file in _files_with(name, folders, C_SOURCES)
            if file.path not in self.files
            if any(f.name == name and "static" not in f.qualifiers for f in file.functions)
        ]
        stems = {Path(path).stem for path in declaring}
        found = [file for file in found if Path(file.path).stem in stems] or found
        return found[0] if len(found) == 1 else None

    def sites(self, function: Function) -> list[Site]:
        """Where its file calls it; failing that, the files beside or above it."""
        if own := list(sites(function, [self.code])):
            return own
        codes = [one.code for one in self._neighbours(function.name)]
        # One that defines a namesake calls that.
        mine = [c for c in codes if {one.file for one in c.named(function.name)} <= {function.file}]
        return list(sites(function, mine))

    def includers(self) -> Iterator["Sources"]:
        return (one for one in self._neighbours(Path(self.path).name) if self.path in one.files)

    def _neighbours(self, word: str) -> Iterator["Sources"]:
        """The other files with that word, beside it and up to two folders above."""
        folders = list(itertools.islice(_folders_above(Path(self.path)), 3))
        for file in _files_with(word, folders, C_SOURCES + C_HEADERS):
            with contextlib.suppress(InputError):
                if file.path != self.path:
                    yield Sources(file.path, self._flags)


def _folders_above(path: Path) -> Iterator[Path]:
    """Its own first, and up to the root of its repository."""
    for folder in itertools.islice(path.parents, FOLDERS_ABOVE):
        if folder != path.parent and folder in (Path.home(), Path(folder.anchor)):
            return
        yield folder
        if (folder / ".git").exists():
            return


def _folders_near(path: Path) -> Iterator[str]:
    for folder, name in itertools.product(_folders_above(path), USUAL_FOLDERS):
        yield from (str(folder / name), str(folder / name / "include"))


def _files_with(word: str, folders: list[Path], suffixes: tuple[str, ...]) -> Iterator[File]:
    for folder in dict.fromkeys(folders):
        paths = sorted(path for path in folder.glob("*") if path.suffix.lower() in suffixes)
        for path in paths[:MOST_FILES]:
            with contextlib.suppress(InputError):
                if word in read_text(path, LARGEST_SOURCE):
                    yield read_file(str(path))
