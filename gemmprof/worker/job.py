"""A case as one command-line argument, for the workers that profilers start."""

import json
from dataclasses import fields
from typing import Any

import msgspec

from ..core.settings import Case, Settings


def chosen(settings: Settings) -> dict[str, Any]:
    """The settings that differ from the defaults."""
    default = Settings()
    values = {item.name: getattr(settings, item.name) for item in fields(settings)}
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in values.items()
        if value != getattr(default, name)
    }


def encode(case: Case) -> str:
    kernel = {name: value for name, value in msgspec.to_builtins(case.kernel).items() if value}
    return json.dumps({"kernel": kernel, "N": case.N, "settings": chosen(case.settings)})


def decode(text: str) -> Case:
    return msgspec.convert(json.loads(text), Case)
