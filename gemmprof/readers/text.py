"""The one place where a file's bytes become text."""

import codecs
import re
from pathlib import Path

from ..core import units
from ..core.errors import InputError

LARGEST_FILE = 256 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


def read_bytes(path: str | Path, limit: int = LARGEST_FILE) -> bytes:
    try:
        with open(path, "rb") as file:
            # A pipe has no size to ask for, so the read is bounded too.
            data = b"" if Path(path).stat().st_size > limit else file.read(limit + 1)
            if len(data) > limit or Path(path).stat().st_size > limit:
                raise InputError(
                    f"{path} is larger than the limit of {units.size(limit)}.",
                    "Cut it down to the part that you need.",
                )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    return data


def read_text(path: str | Path, limit: int = LARGEST_FILE) -> str:
    return decode(read_bytes(path, limit), str(path))


def decode(data: bytes, name: str) -> str:
    """Text with plain newlines, from UTF-8, UTF-16 or Windows-1252, without colour codes."""
    head = data[:4096]
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if encoding is None and head.count(0) > len(head) / 3:  # UTF-16 without its mark
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    if encoding:
        text = data.decode(encoding, errors="replace")
    else:
        try:
            # Incremental, so that a file cut inside its last character is still UTF-8.
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(data)
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    if "\0" in text[:4096]:
        raise InputError(f"{name} is not a text file.", "Give the tool's text output.")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    text = text.replace("\ufeff", "").replace("\u00a0", " ").replace("\u202f", " ").rstrip("\x1a")
    if not text or text.isspace():
        raise InputError(f"{name} is empty.", "Check that the command that wrote it succeeded.")
    return text
