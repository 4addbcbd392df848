from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmprof.measure.nvidia.sanitizer import read_report
from gemmprof.suite.collect import collect
from gemmprof.suite.patterns import pattern, smallest
from gemmprof.suite.shapes import Limits, shapes

SHAPES = shapes(Limits(), 64, [])


@pytest.mark.parametrize(
    ("fails", "words"),
    [
        (lambda M, N, K: N % 8, "when N is not a multiple of 8"),
        (lambda M, N, K: M % 32 or N % 32, "when M or N is not a multiple of 32"),
        (lambda M, N, K: not M == N == K, "when it is not square"),
        (lambda M, N, K: N != K, "when N differs from K"),
        (lambda M, N, K: M > N, "when M is greater than N"),
        (lambda M, N, K: K == 1, "when K is 1"),
        (lambda M, N, K: K & K - 1, "when K is not a power of two"),
        (lambda M, N, K: K > 32 and K % 2, "when K is odd and K is above 32"),
        (lambda M, N, K: True, "on every shape"),
        (lambda M, N, K: (M, N, K) == (7, 11, 5), None),
    ],
)
def test_patterns(fails, words):
    assert pattern({sizes: bool(fails(*sizes)) for sizes in SHAPES}) == words


@given(st.randoms(use_true_random=True), st.floats(0.05, 0.9))
def test_chance_has_no_pattern(random, share):
    assert pattern({sizes: random.random() < share for sizes in SHAPES}) is None


@given(st.tuples(*[st.integers(1, 300)] * 3), st.sampled_from([1, 4]))
def test_a_threshold_is_found_exactly(least, step):
    limits = Limits.of(step, square=False)
    found = smallest((512,) * 3, lambda sizes: all(map(int.__ge__, sizes, least)), limits)
    assert found == limits.fit(least)


@given(st.integers(1, 64), st.integers(1, 64), st.booleans())
def test_shapes_keep_the_limits(rows, depth, square):
    for M, N, K in shapes(Limits.of({"M": rows, "K": depth}, square), 64, [48]):
        assert M % rows == K % depth == 0 and (M == N == K or not square)


def test_what_a_pattern_stands_for():
    Path("in/deep").mkdir(parents=True)
    Path("in/two.py").write_text(
        "def inner(A, B, C): ...\ndef outer(A, B): inner(A, B, A)\ndef fast(a, b, out): ...\n"
        "def _own(A, B): ...\ndef main(n, dtype): outer(n, n)\n"
    )
    Path("in/deep/one.py").write_text("def f(x, y): ...\n")
    assert collect(["in"], []) == ["in/deep/one.py", "in/two.py:outer", "in/two.py:fast"]
    assert collect(["in/*.py:g", "tiled", "in/two.py:g"], []) == ["in/two.py:g", "tiled"]
    Path("tiled").mkdir()  # a built-in name wins over a folder, which ./tiled names
    assert collect(["tiled"], []) == ["tiled"]
    assert collect(["in:g"], []) == ["in/deep/one.py:g", "in/two.py:g"]


def test_no_product_is_passed_over_in_silence():
    Path("in").mkdir()
    Path("in/a.py").write_text(
        "def reference(A, B): ...\ndef add(a, b): ...\ndef time_it(f, A, B): ...\n"
        "def halves(a, b): ...\ndef fastMatMul(m1, m2): halves(m1, m2)\n"
        "multiply = lambda x, y: x\ndef mine(x, y): ...\ndef run_gemm(n, tile): ...\n"
    )
    Path("in/_late.py").write_text("def matmul(A, B): ...\n")
    warnings = []
    found = collect(["in"], warnings)
    assert found == ["in/a.py:reference", "in/a.py:fastMatMul", "in/a.py:multiply"]
    assert "in/_late.py" in warnings[0] and "also has mine." in warnings[1]


MEMCHECK = """========= COMPUTE-SANITIZER
the kernel's own line: Invalid __global__ write of size 1
========= Invalid __global__ read of size 4 bytes
=========     at mine(float *, float *)+0x1a0 in mine.cu:17
=========     by thread (5,0,0) in block (0,2,0)
=========     Access to 0x7f0000000400 is out of bounds
========= ERROR SUMMARY: 1 error
"""
RACECHECK = """========= COMPUTE-SANITIZER
========= {}: Race reported between Write access at mine+0x2f0 in my file.py:20
=========     and Read access at mine+0x330 in my file.py:23 [512 hazards]
========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)
"""


def test_the_sanitizers_reports():
    assert "read of 4 bytes of global memory at mine.cu:17" in read_report(MEMCHECK).text
    error, warning = (read_report(RACECHECK.format(level)) for level in ("Error", "Warning"))
    assert "write at my file.py:20 and a read at my file.py:23" in error.text
    assert (error.is_certain, warning.is_certain) == (True, False)
    assert read_report("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n") is None
