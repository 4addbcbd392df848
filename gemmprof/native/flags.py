"""The words of --cc-flags, sorted by what they are for."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError
from ..core.reference import C_SOURCES

_JOINED = ("-I", "-D", "-L", "-l", "-U")
_TAKE_A_PATH = ("-include", "-isystem", "-iquote", "-idirafter")
_LINKED = (".o", ".a", ".so", ".s")


@dataclass
class Flags:
    folders: list[str] = field(default_factory=list)  # -I
    defines: dict[str, str] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    linking: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, text: str | None) -> "Flags":
        """Paths are from the current folder."""
        flags, words = cls(), iter(shlex.split(text or ""))
        for word in words:
            word += next(words, "") if word in _JOINED else ""
            if word in _TAKE_A_PATH:
                value = next(words, "")
                flags.others += [word, os.path.abspath(value) if os.path.exists(value) else value]
            else:
                flags._add(word)
        return flags

    def _add(self, word: str) -> None:
        option, value, suffixes = word[:2], word[2:], Path(word.lower()).suffixes
        if option == "-I":
            self.folders.append(os.path.abspath(value))
        elif option == "-D":
            name, equals, source = value.partition("=")
            self.defines[name] = source if equals else "1"
        elif option == "-L":
            self.linking += [f"-L{os.path.abspath(value)}", "-Xlinker", "-rpath"]
            self.linking += ["-Xlinker", os.path.abspath(value)]
        elif (option == "-l" and word != "-lineinfo") or word.startswith("-Wl,"):
            self.linking.append(word)
        elif word in ("-o", "-c", "-S", "-E"):
            raise InputError(f"--cc-flags has {word}.", "Leave it out: gemmprof makes a library.")
        elif word.startswith("-") or not {*C_SOURCES, *_LINKED} & {*suffixes}:
            self.others.append(word)
        elif not os.path.isfile(word):
            raise InputError(f"--cc-flags names {word}, which is no file.", "Check the path.")
        else:
            (self.sources if suffixes[-1] in C_SOURCES else self.linking).append(
                os.path.abspath(word)
            )

    def has(self, *starts: str) -> bool:
        return any(word.startswith(starts) for word in self.others)

    @property
    def hide_inputs(self) -> bool:
        """They let the compiler read files that a build's key cannot cover."""
        return self.has(*_TAKE_A_PATH, "@", "-fprofile") or any(
            word.startswith("-L") for word in self.linking
        )
