"""Lists of values as people write them: 1,2,8 and 4..256:x2 and 64..512:+64."""

import re
from typing import Any

from .errors import InputError
from .kernel import Value, parse_value

MOST_VALUES = 100_000
_COMMA = re.compile(r",(?![^()]{0,200}\))")  # one inside a tuple belongs to it
_RANGE = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})(?::([x*+]?)(\d{1,18}))?", re.I)


def values(given: Any) -> list[Any]:
    """One value, several, or text that lists them, as a list with no repeats."""
    if isinstance(given, str):
        found: list[Any] = [value for part in _COMMA.split(given) for value in _part(part.strip())]
    elif (
        hasattr(given, "__len__")
        and getattr(given, "ndim", None) != 0
        and not isinstance(given, type)
    ):
        _check_length(len(given), "A list")
        found = [value for item in given for value in values(item)]
    else:
        found = [given.item() if getattr(given, "ndim", None) == 0 else given]
    if not found:
        raise InputError(f"{given!r} lists no values.", "Give at least one.")
    return list(dict.fromkeys(found))


def _part(text: str) -> list[Value]:
    if ".." not in text:
        return [parse_value(text)] if text else []
    found = _RANGE.fullmatch(text.replace(" ", ""))
    low, high, step = (int(found[n] or 1) for n in (1, 2, 4)) if found else (0, 0, 0)
    times = bool(found and found[3] and found[3] != "+")
    if low > high or step < 1 + times or (times and low < 1):
        raise InputError(
            f"'{text}' is not a range.",
            "Write LOW..HIGH, LOW..HIGH:+STEP or LOW..HIGH:xFACTOR, such as 4..256:x2.",
        )
    if times:
        return [value for power in range(64) if (value := low * step**power) <= high]
    _check_length((high - low) // step + 1, text)
    return list(range(low, high + 1, step))


def _check_length(count: int, name: str) -> None:
    if count > MOST_VALUES:
        raise InputError(f"{name} has {count:,} values.", f"The limit is {MOST_VALUES:,}.")
