"""Runs that gemmprof saved."""

import json
from typing import Any

from ..core.document import check_schema
from ..core.errors import InputError
from ..core.run import Run, Runs


def parse_json(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name} is not valid JSON: {error}.", "Give a whole file, as it was written."
        ) from error


def read_saved(text: str, name: str) -> list[Run]:
    data = parse_json(text, name)
    check_schema(data, name)
    if "runs" in data:
        return Runs.from_dict(data, name).runs
    return [Run.from_dict(data.get("run") or data, name)]
