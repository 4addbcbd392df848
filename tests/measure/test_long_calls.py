"""`explain` on a kernel that takes a second a call. Calls are counted, and never timed."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import gemmprof
from gemmprof.api.trials import Trials
from gemmprof.core.convention import Convention
from gemmprof.core.problem import Problem
from gemmprof.core.settings import LONG_CALL_S, Case
from gemmprof.measure.timing import Series

SLOW = f"""
import time

import numpy as np
from numba import njit


def pause(C):
    if len(C) == 256:
        with open("calls", "a") as file:
            file.write(".")
        time.sleep({LONG_CALL_S})


@njit
def loops(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def compiled(A, B, C):
    pause(C)
    loops(A, B, C)


def interpreted(A, B, C):
    pause(C)
    for i in range(A.shape[0]):
        for k in range(A.shape[1]):
            C[i] += A[i, k] * B[k]
"""


@pytest.mark.parametrize("name", ["compiled", pytest.param("interpreted", marks=pytest.mark.slow)])
def test_explain_makes_four_calls(name):
    Path("slow.py").write_text(SLOW)
    found = gemmprof.explain(f"slow.py:{name}", 256, threads=1, cache="L1=32K:8,L2=1M:16")
    assert Path("calls").read_text() == "...."
    assert len(found.run.time.samples_s) == 3 and "+=" in found.lines[0].text
    if name == "compiled":  # one call has fed the plain model and the padded one
        assert found.run.counter("fp-ops") == 2 * 256**3
        assert "cache-conflict" in {finding.rule for finding in found.findings}


@pytest.mark.parametrize(
    ("first_s", "timed", "samples"),
    [(2.2, [2, 2.1], [2.2, 2, 2.1]), (5, [2, 2.1], [2, 2.1]), (0.1, [2, 2.1], [2, 2.1])],
)
def test_the_first_call_is_a_sample_only_if_it_is_like_the_others(first_s, timed, samples):
    assert Series(SimpleNamespace(), turns=[timed], first_s=first_s).samples == samples


@pytest.mark.parametrize(
    ("call_s", "multiple_of", "size"), [(0.5, None, 256), (2, None, 128), (2, 256, 256)]
)
def test_a_trial_of_a_long_call_is_much_smaller(call_s, multiple_of, size):
    convention = Convention({}, stack="numba", multiple_of=multiple_of)
    case = replace(Case.of("naive", 512, {}), convention=convention)
    assert Trials(case, call_s, None, False)._cheap().problem() == Problem(size, size, size)
