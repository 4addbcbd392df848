"""Rungs and NVIDIA's libraries on tensors in this process, timed by gemmprof's CUPTI clock."""

import os
from functools import cache, partial
from importlib import import_module

os.environ["CUBLASLT_WORKSPACE_SIZE"] = "32768"  # KiB, as NVIDIA advises for Hopper

import cupy
import numpy as np
import torch

from gemmprof import backends
from gemmprof.checking.weights import fill_quantized
from gemmprof.core import catalogue
from gemmprof.core.problem import FORMATS, GROUP, Problem
from gemmprof.core.signatures import arguments_of
from gemmprof.measure.nvidia import cupti
from gemmprof.measure.nvidia.clock import CuptiClock

SPARE_CALLS, LONGEST_GAP_S = 20, 1e-5
SAMPLED_ROWS = 8  # of a float64 product, which are checked in extended precision


class PatientClock(CuptiClock):
    """Calls of many kinds take turns here, so the last launch says little of the next one's."""

    def time(self, call):
        self._launch_s = max(self._launch_s, 7e-4)
        return super().time(call)


@cache
def clock():
    return PatientClock(backends.start("triton"))


def problem_of(shape, dtype):
    return Problem(shape.M, shape.N, shape.K, dtype=dtype)


def by_columns(matrix):
    return matrix.T.contiguous().T


def operands(shape, dtype):
    """A and B with normally distributed values, and C."""
    number = FORMATS[dtype]
    storage = getattr(torch, number.storage)
    drawn = torch.float64 if dtype == "float64" else torch.float32
    torch.manual_seed(0)
    A, B = (
        torch.randn(sizes, dtype=drawn, device="cuda").to(storage)
        for sizes in ((shape.M, shape.K), (shape.N, shape.K))
    )
    result = getattr(torch, number.result or number.storage)
    C = torch.empty((shape.M, shape.N), dtype=result, device="cuda")
    return A, B.T if shape.transposed else B.T.contiguous(), C


@cache
def quantized(N, K, bits):
    """B as float16, and its codes and scales."""
    B = np.empty((K, N), np.float16)
    weights = fill_quantized(B, bits, np.random.default_rng(0))
    return torch.from_numpy(B).cuda(), tuple(map(cupy.asarray, weights))


def rung_call(name, dtype, A, B, C, params):
    entry = catalogue.find(name)
    function = getattr(import_module(entry.module), entry.function)
    if entry.backend == "cuda":
        from numba import cuda
        from numba.cuda.core import config

        config.CUDA_LOW_OCCUPANCY_WARNINGS = False
        A, B, C = (cuda.as_cuda_array(one, sync=False) for one in (A, B, C))
    elif entry.backend == "cupy":
        A, B, C = (one if isinstance(one, tuple) else cupy.asarray(one) for one in (A, B, C))
    if any(argument.name == "dtype" for argument in arguments_of(function)):
        params = params | {"dtype": dtype}
    return partial(function, A, B, C, **params)


def library_calls(dtype, A, B, C):
    """cuBLAS and cuBLASLt, with B in either layout. Each call returns its result."""
    if dtype == "fp8":
        one = torch.ones((), device="cuda")
        product = partial(torch._scaled_mm, A, by_columns(B), one, one, out_dtype=C.dtype)
        return {
            "cuBLASLt": product,
            "cuBLASLt, fast sums": partial(product, use_fast_accum=True),
        }

    def call(library, weights):
        torch.backends.cuda.preferred_blas_library(library.lower())
        torch.backends.cuda.matmul.allow_tf32 = dtype == "tf32"
        return torch.mm(A, weights, out=C)

    return {
        f"{library}, B by {order}": partial(call, library, weights)
        for order, weights in (("rows", B.contiguous()), ("columns", by_columns(B)))
        for library in ("cuBLAS", "cuBLASLt")
    }


def pytorch_int4_call(A, codes, scales):
    """It takes bfloat16, and the first of two codes in the high half of their byte."""
    codes, scales = (torch.as_tensor(one, device="cuda") for one in (codes, scales))
    packed = torch._convert_weight_to_int4pack(codes << 4 | codes >> 4, 8)
    scales_and_zeros = torch.stack([scales.T, torch.zeros_like(scales.T)], -1).bfloat16()
    return partial(torch._weight_int4pack_mm, A.bfloat16(), packed, GROUP, scales_and_zeros)


def error_measure(A, B):
    """A function of C: the length of its error over that of the right result."""
    if A.dtype != torch.float64:
        right = A.double() @ B.double()
        return lambda C: float((C.double() - right).norm() / right.norm())
    rows = np.linspace(0, len(A) - 1, min(SAMPLED_ROWS, len(A))).astype(int)
    columns = np.linspace(0, B.shape[1] - 1, min(256, B.shape[1])).astype(int)
    a, b = (one.cpu().numpy().astype(np.longdouble) for one in (A[rows], B.T[columns]))
    right, roughly = a @ b.T, A @ B

    def error(C):
        sample = C[rows][:, columns].cpu().numpy()
        found = float(np.sqrt(((sample - right) ** 2).sum() / (right**2).sum()))
        overall = float((C - roughly).norm() / roughly.norm())
        return found if overall < 1e-13 else overall

    return error


def shared_bytes(call):
    """The most that any of its kernels takes. The clock must be running."""
    torch.cuda.synchronize()
    cupti.collect()
    call()
    torch.cuda.synchronize()
    return max(span.launch.shared_bytes for span in cupti.collect() if span.launch)


def microseconds(call, times, cold=False):
    """Of each call, after one to warm up. The clock must be running.

    No call here waits for the GPU. So if the GPU waited for one, the host was held up and the time
    is too long. Such a call is made again.
    """
    found = []
    for attempt in range(1 + times + SPARE_CALLS):
        if cold:
            clock().backend.evict()
        seconds, _ = clock().time(call)
        if attempt and clock().idle_s < max(LONGEST_GAP_S, 0.01 * seconds):
            found.append(seconds * 1e6)
        if len(found) == times:
            return found
    raise RuntimeError("The GPU kept waiting for the host. Run this on an idle machine.")
