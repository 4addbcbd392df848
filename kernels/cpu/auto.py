"""`--kernel auto` with no GPU: `packed`, which fits itself to the caches, shape and layout.

`strassen` is faster on large squares, but less accurate, so it is never chosen.
"""

from typing import Any

from gemmprof import Problem, kernel
from gemmprof.toolbox import Params

from .packed import BLOCKS, cache_blocks, packed


def choice(problem: Problem) -> Params:
    return {"rung": "packed"} | cache_blocks(problem)


@kernel(
    rung=480,
    backend="numba",
    params=BLOCKS,
    defaults=choice,
    constraint=lambda params: params["rung"] == "packed" or "name any other with --kernel",
    parallel=True,
    overwrites=True,
    batched=True,
    any_strides=True,
)
def auto_cpu(A: Any, B: Any, C: Any, rung: str, KC: int, NC: int) -> None:
    packed(A, B, C, KC, NC)
