"""All that the rest of gemmprof may know of a stack. No other file compares stacks' names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.convention import Launch
from ..core.errors import UnavailableError
from ..core.kernel import Dims
from ..core.problem import UNMIXED
from ..core.signatures import ArgumentType

Types = Mapping[str, ArgumentType]  # one declared signature, by argument
FLOATS = ("float32", "float64")
INT8 = ("int8-int32",)
TENSOR_FORMATS = ("float32", "tf32", "float16", "bfloat16", "float64")
TENSOR_CORES = ("tf32", "float16", "bfloat16")


@dataclass(frozen=True)
class Clues:
    """What a plain function shows of the stack that it is written for."""

    values: list[Any]  # the function, and all that it or its callees name
    packages: set[str]  # where those come from


@dataclass(frozen=True)
class LaunchHints:
    """What the source of a bare GPU kernel says of its launch."""

    axes: int  # how many axes of the grid it reads
    block: Dims | None = None  # the block that its code implies
    certain: bool = True  # that block, or any block, is right for it
    others: tuple[Launch, ...] | None = None  # for a kernel whose compiler chooses the block
    elements_each: tuple[int, ...] = ()  # of that block's tile, for which one thread may stand
    may_stride: bool = True  # it may read the grid's size, and so be right on too few blocks


class Stack(NamedTuple):
    home: str  # module:class of its `Backend`
    packages: tuple[str, ...] = ()
    extra: str = ""
    memory: str = "host"
    arrays: str = "NumPy arrays"
    dtypes: tuple[str, ...] = UNMIXED
    mixed: tuple[str, ...] = ()  # the formats that it takes only when asked to
    on_a_gpu: str | None = None  # the stack whose arrays its plain functions can take there
    # Formats in which it may multiply float32 operands without being asked to.
    narrower: tuple[str, ...] = ()
    # Its kernels may read arrays through pointers, so a wrong dtype gives rubbish, not an error.
    raw_pointers: bool = False
    takes_layouts: bool = True  # its arrays can be column-major or strided
    takes_tensors: bool = False  # its built-in kernels get PyTorch's
    # Why it cannot run here, although its packages and its device are there.
    obstacle: Callable[[], UnavailableError | None] = lambda: None

    # Recognition.
    owns: Callable[[Any], bool] = lambda _: False  # the callable is one that it compiled
    used_by: Callable[[Clues], bool] = lambda _: False  # a plain function works on its arrays
    imported_as: tuple[str, ...] = ()  # a file that imports one of these may be for it
    # It is also a CPU stack, so it is chosen only if this holds and no --threads is given.
    wanted: Callable[[], bool] | None = None
    last_resort: bool = False  # tried only if a function fails on every other's arrays
    adapt: Callable[[Any], Any] = lambda function: function  # makes a bare kernel callable
    types: Callable[[Any], list[Types]] = lambda _: []
    launch_hints: Callable[[Any, Mapping[str, Any]], LaunchHints | None] = lambda *_: None

    # Loading.
    mention: bytes = b""  # a file that is for it has this word
    builds_cuda: bool = False  # it has its own way to build a .cu file
    starts_first: bool = False  # its backend must run before such a file loads
    hooks: str | None = None  # the module of `compiler` that is installed before one loads

    # Looking inside.
    instrumented: bool = False  # Numba compiles it for the CPU: it has counts and dumps
    has_lines: bool = False  # its machine code has line tables
    own_threads: bool = False  # it may start threads that no limit on a pool reaches
    interpreted: bool = False  # its loops may run in Python
    can_go_to_numba: bool = False  # Numba can compile its loops, for the same arrays
    offline: str | None = None  # the module of `compiler` that compiles it with no GPU
    promotes: bool = False  # a bare number can turn its PTX to float64
    no_samples: str | None = None  # why its lines cannot be sampled
    is_library: bool = False  # its time is the BLAS library's
