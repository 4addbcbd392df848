"""The files of the cache of compiled code. One that is missing or damaged only costs a compile.

Numba's own files share an index, in which two processes can give one file to two signatures. Here
each key has a file to itself, which is written whole and starts with a checksum.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from ..core.errors import InputError
from ..core.storage import cache_folder, write_atomic

FOLDER = "compiled"
MOST_FILES = 400  # beyond this, those that have gone unused for longest are removed
CHECKSUM_BYTES = 32


def read(key: str) -> bytes | None:
    try:
        content = _path(key).read_bytes()
    except OSError:
        return None
    checksum, data = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    if checksum != _checksum(key, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(_path(key))
    return data


def write(key: str, data: bytes) -> None:
    with contextlib.suppress(OSError, InputError):
        folder = _path(key).parent
        folder.mkdir(parents=True, exist_ok=True)
        write_atomic(_path(key), _checksum(key, data) + data)
        for path in sorted(folder.iterdir(), key=os.path.getmtime)[:-MOST_FILES]:
            path.unlink()


def _path(key: str) -> Path:
    return cache_folder() / FOLDER / f"{key}.code"


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
