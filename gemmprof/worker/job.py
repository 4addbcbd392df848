"""A case as one command-line argument, for the workers that profilers start."""

import json

import msgspec

from ..core.settings import Case


def encode(case: Case) -> str:
    kernel = {name: value for name, value in msgspec.to_builtins(case.kernel).items() if value}
    job = {"kernel": kernel, "N": case.N, "settings": case.settings.changed}
    if case.convention and not case.kernel.builtin:
        job["convention"] = msgspec.to_builtins(case.convention)
    return json.dumps(job)


def decode(text: str) -> Case:
    return msgspec.convert(json.loads(text), Case)
