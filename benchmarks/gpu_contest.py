"""The part of `ladder.py` for a GPU. Results are checked there, so that large shapes are quick."""

import statistics
import sys
from importlib import import_module

import on_gpu

from gemmprof.core import catalogue
from gemmprof.core.convention import Convention
from gemmprof.core.kernel import Kernel
from gemmprof.core.problem import FORMATS

ROUNDS, CALLS = 4, 2  # in a round, each side has one call to warm up and then these
WORST_ERROR = 8  # times the library's; more than that is no result


def params_of(name, problem, shape):
    entry = catalogue.find(name)
    function = getattr(import_module(entry.module), entry.function)
    kernel = Kernel(name, function, function.__gemmprof__, entry.backend)
    usual = kernel.usual_convention({})
    convention = Convention(usual.roles, layout={"B": "F"} if shape.transposed else {})
    return kernel.resolve(problem, {}, convention)


def contest(name, dtype, shape):
    """The operands, the kernel's parameters and its call, and the libraries' calls."""
    bits = FORMATS[dtype].weight_bits
    A, B, C = on_gpu.operands(shape, "float16" if bits else dtype)
    B, weights = on_gpu.quantized(shape.N, shape.K, bits) if bits else (B, None)
    params = params_of(name, on_gpu.problem_of(shape, dtype), shape)
    theirs = on_gpu.library_calls("float16" if bits else dtype, A, B, C)
    if bits == 4:
        theirs["PyTorch's int4"] = on_gpu.pytorch_int4_call(A, *weights)
    return (A, B, C), params, on_gpu.rung_call(name, dtype, A, weights or B, C, params), theirs


def errors_of(name, dtype, shape, cold):
    """Of each side. This also compiles the kernel."""
    (A, B, C), _, ours, theirs = contest(name, dtype, shape)
    error_of, errors = on_gpu.error_measure(A, B), {}
    for side, call in ({name: ours} | theirs).items():
        C.fill_(float("nan"))
        returned = call()
        errors[side] = error_of(C if returned is None else returned)
    assert errors[name] < WORST_ERROR * max(errors[side] for side in theirs), errors
    return errors


def ratios(name, dtype, shape, cold, errors):
    """Its speed over that of the fastest library, and its error over that one's."""
    _, params, ours, theirs = contest(name, dtype, shape)
    calls = {name: ours} | theirs
    times = {side: [] for side in calls}
    for number in range(ROUNDS):
        for side in list(calls)[:: -1 if number % 2 else 1]:
            times[side] += on_gpu.microseconds(calls[side], CALLS, cold)
    medians = {side: statistics.median(found) for side, found in times.items()}
    peer = min(theirs, key=medians.get)
    chosen = " ".join(map(str, params.values()))
    print(
        f"{name} {dtype} {shape}: {medians[name]:.1f} and {medians[peer]:.1f} µs, "
        f"errors {errors[name]:.1e} and {errors[peer]:.1e} ({chosen}; {peer})",
        file=sys.stderr,
    )
    return medians[peer] / medians[name], errors[name] / errors[peer]
