"""The kernels that a CUDA C++ function launches, and their code, found with no GPU.

The function is called with a stand-in for the CUDA runtime, so this ends a process's use of a GPU.
"""

import ctypes
import re
from pathlib import Path

from ..backends import driver
from ..backends.arrays import stand_ins
from ..backends.base import Binding
from ..compiler import toolkit
from ..core import symbols
from ..core.errors import InputError
from ..core.gpu import CompiledLaunch
from ..core.kernel import Dims
from ..hardware.gpu_table import ARCHITECTURES, KNOWN_GPUS
from . import compilers, cuda_runtime
from .arguments import Memory
from .builds import Built, cached, link
from .compiled import CompiledFunction
from .cuda import CudaFunction
from .function import open_library
from .library import exported

_OF_CUDA = re.compile(r"_*cu(?:da|blas|[A-Z])\w*")
_ENTRY = re.compile(r"^(?:\.visible |\.weak )?\.entry (\w+)\(.*?^\}\n", re.M | re.S)


def launches(
    function: CudaFunction, binding: Binding, shape: tuple[Dims, Dims, int] | None
) -> list[CompiledLaunch]:
    """`shape` is that of a bare kernel."""
    built = function.build_with(function.values(binding))
    runtime = ctypes.CDLL(str(_stand_in(function, built).library), ctypes.RTLD_GLOBAL)
    library = open_library(built.library)
    if shape:
        arguments = function.arguments_for(binding, stand_ins(binding), Memory())
        cuda_runtime.launcher(library, arguments, *shape)()
    else:
        CompiledFunction.bind(function, binding, stand_ins(binding))()
    runtime.gemmprof_launches.restype = ctypes.c_char_p
    rows = [row.split() for row in runtime.gemmprof_launches().decode().splitlines()]
    if not rows:
        raise InputError(
            f"{function.name} launches no kernel of its own.",
            "On a GPU, `gemmprof ncu` shows what a library launches for it.",
        )
    first = {row[0]: list(map(int, row[1:])) for row in reversed(rows)}
    return [_compiled(built, name, first[name]) for name in dict.fromkeys(row[0] for row in rows)]


def _compiled(built: Built, symbol: str, numbers: list[int]) -> CompiledLaunch:
    reports = re.split(r"(?m)^(?=.*Compiling entry function)", built.log)
    report = next(one for one in reports if f"function '{symbol}'" in one)
    ptx = next(text for text in built.texts(".ptx") if f".entry {symbol}(" in text)
    cubins = (path.read_bytes() for path in sorted(built.folder.glob("*.cubin")))
    return CompiledLaunch(
        name=symbols.readable(symbol),
        grid=tuple(numbers[:3]),
        block=tuple(numbers[3:6]),
        dynamic_shared_bytes=numbers[6],
        resources=toolkit.read_report(report),
        stages={"ptx": _ENTRY.sub(lambda one: one[0] * (one[1] == symbol), ptx), "ptxas": report},
        cubin=next(cubin for cubin in cubins if f".text.{symbol}\0".encode() in cubin),
        symbol=symbol,
    )


def _stand_in(function: CudaFunction, built: Built) -> Built:
    """Every other function of the runtime that the library needs only reports success."""
    names = sorted(filter(_OF_CUDA.fullmatch, exported(built.library, defined=False)))
    others = "".join(f"__attribute__((weak)) int {name}() {{ return 0; }}\n" for name in names)
    source = Path(__file__).with_name("no_gpu.cpp").read_text("utf-8")
    nvcc, facts = compilers.compiler_for(compilers.CUDA), _facts(function.cc)

    def make(work: Path) -> str:
        (work / "runtime.cpp").write_text(source, "utf-8")
        (work / "others.c").write_text(others, "utf-8")
        flags = ["-c", "-Xcompiler=-fPIC", *(f"-D{name}={value}" for name, value in facts.items())]
        compilers.run(nvcc, [*flags, "runtime.cpp", "others.c"], work, "The stand-in runtime")
        link(compilers.compiler_for(compilers.CPP), ["runtime.o", "others.o"], work, "The stand-in")
        return ""

    return cached([source, others, facts, repr(nvcc)], make)


def _facts(cc: str) -> dict[str, int]:
    """Of this machine's GPU, or else of a well-known one of that architecture."""
    limits, (major, minor) = ARCHITECTURES[cc], map(int, cc.split("."))
    known = (gpu.multiprocessors for gpu in KNOWN_GPUS if gpu.cc == cc)
    return {
        "MAJOR": major,
        "MINOR": minor,
        "MULTIPROCESSORS": driver.multiprocessors(0) or next(known, 1),
        "SHARED": limits.shared_kib << 10,
        "SHARED_IN_BLOCK": (limits.shared_kib << 10) - limits.shared_reserved,
    }
