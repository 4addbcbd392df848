"""Find the compilers, and run them."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..core.errors import CompileError, UnavailableError, install_hint
from ..core.tools import find_all

C, CPP, CUDA = "C", "C++", "CUDA C++"
MOST_LINES = 24
_VARIABLES = {C: "CC", CPP: "CXX"}
_USUAL = {C: ("cc", "gcc", "clang"), CPP: ("c++", "g++", "clang++")}
_FOR_CPP = {"gcc": "g++", "clang": "clang++", "cc": "c++", "icx": "icpx"}
_PACKAGES = {C: "gcc", CPP: "g++"}
_FIRST_ERROR = re.compile(r"^.*(?:\berror\b|undefined reference|multiple definition)", re.M)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    family: str  # gcc, clang or nvcc
    version: str

    def __str__(self) -> str:
        return f"{self.family} {self.version}"

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])


def compiler_for(language: str) -> Compiler:
    return _compiler_for(language, *map(os.environ.get, ("CC", "CXX", "PATH", "GEMMPROF_NVCC")))


@cache
def _compiler_for(language: str, *environment: str | None) -> Compiler:
    if language == CUDA:
        if (named := os.environ.get("GEMMPROF_NVCC")) and not find_all("nvcc"):
            raise UnavailableError(
                f"GEMMPROF_NVCC is {named}, which was not found.", "Correct it, or unset it."
            )
        if not (copies := find_all("nvcc")):
            raise UnavailableError(
                "CUDA C++ needs nvcc, which was not found.", install_hint("cuda13")
            )
        return _identified((copies[0],))
    variable = _VARIABLES[language]
    if chosen := shlex.split(os.environ.get(variable, "")):
        if not (path := shutil.which(chosen[0])):
            raise UnavailableError(
                f"{variable} is {chosen[0]}, which was not found.",
                f"Install it, or unset {variable}.",
            )
        return _identified((os.path.abspath(path), *chosen[1:]))
    twins = [_twin(word) for word in shlex.split(os.environ.get("CC", ""))[:1] if language == CPP]
    for name in (*filter(None, twins), *_USUAL[language]):
        if path := shutil.which(name):
            return _identified((os.path.abspath(path),))
    raise UnavailableError(
        f"No {language} compiler was found.",
        f"Install one, as with `apt install {_PACKAGES[language]}`, or set {variable}.",
    )


def _twin(compiler: str) -> str | None:
    """g++-13 for gcc-13."""
    folder, name = os.path.split(compiler)
    twin = re.sub(r"\b(gcc|clang|cc|icx)\b", lambda found: _FOR_CPP[found[1]], name)
    return os.path.join(folder, twin) if twin != name else None


def clang_for(language: str) -> Compiler:
    """The user's compiler, if that is clang."""
    if (own := compiler_for(language)).family == "clang":
        return own
    if not (copies := find_all("clang")):
        raise UnavailableError("clang was not found.", "Install it, as with `apt install clang`.")
    return _identified((copies[0], *(["--driver-mode=g++"] if language == CPP else [])))


@cache
def _identified(command: tuple[str, ...]) -> Compiler:
    """By the macros that it defines, since `cc` may be any of them."""
    is_nvcc = "nvcc" in Path(command[0]).name
    said = _run([*command, *(["--version"] if is_nvcc else ["-E", "-dM", "-x", "c", os.devnull])])
    for family, pattern in (
        ("nvcc", r", V([\d.]+)"),
        ("clang", r'__clang_version__ "([\d.]+)'),
        ("gcc", r'__VERSION__ "([\d.]+)'),
    ):
        if found := re.search(pattern, said.stdout):
            return Compiler(command, family, found[1])
    raise UnavailableError(
        f"{command[0]} does not work as gcc, clang or nvcc would.",
        "Set CC and CXX to one that does.",
    )


def _run(command: Sequence[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | {"LC_ALL": "C"},
    )


def run(compiler: Compiler, arguments: Sequence[str], folder: Path, title: str) -> str:
    """What it printed. A failure shows its lines from the first error on."""
    done = _run([*compiler.command, *arguments], folder)
    if done.returncode == 0:
        return done.stdout
    if re.search(r"Unsupported gpu architecture|unsupported \w+ version", done.stdout):
        raise UnavailableError(
            f"{compiler} cannot build here: {done.stdout.strip().splitlines()[0]}",
            "Set GEMMPROF_NVCC to another nvcc, or NVCC_CCBIN to another host compiler.",
        )
    first = _FIRST_ERROR.search(done.stdout)
    lines = done.stdout[first.start() if first else 0 :].splitlines()
    shown = [line[:300] for line in lines if line.strip() and "gemmprof_unit" not in line]
    raise CompileError(
        "\n".join([f"{title} does not compile with {compiler}.", *shown[:MOST_LINES]]),
        "If its own build has flags, libraries or more source files, give those with --cc-flags.",
    )
