"""`gemmprof.matmul` on the CPU."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import gemmprof

AGAIN = """
import numba.core.event, numpy, gemmprof
with numba.core.event.install_recorder("numba:run_pass") as passes:
    C = gemmprof.matmul(numpy.ones((2, 3), "f4"), numpy.ones((3, 2), "f4"))
print(C.sum(), len(passes.buffer))
"""


def test_views_and_mistakes():
    X = np.random.default_rng(0).random((40, 60), "float32")
    out = np.zeros((40, 40), "float32")[::-1]
    assert gemmprof.matmul(X[:, ::2], X[:, :30].T, out=out) is out
    np.testing.assert_allclose(out, X[:, ::2] @ X[:, :30].T, rtol=1e-5)
    assert gemmprof.matmul(X[:, :0], X[:0]).shape == (40, 60)
    assert (gemmprof.matmul(X.astype(">f4"), X.T) == gemmprof.matmul(X, X.T)).all()
    for arguments, words in (
        ({"A": X, "B": X}, "60 columns but B has 40 rows"),
        ({"A": X[:, :40], "B": X, "out": X}, "overlaps"),
        ({"A": X, "B": X.T, "out": out.tolist()}, "`out` is a list"),
        ({"A": X, "B": X.T, "out": as_strided(out.base, (40, 40), (80, 4))}, "share memory"),
        ({"A": np.ma.masked_greater(X, 0.5), "B": X.T}, "masked"),
        ({"A": X.astype(int), "B": X.T.astype(int)}, "int64"),
        ({"A": X.astype("i1"), "B": X.T.astype("i1")}, "int8"),
        ({"A": X.astype("f2"), "B": X.T.astype("f2")}, "Convert the operands to float32"),
        ({"A": X, "B": X.T, "kernel": "add_naive"}, "not a matrix product"),
        ({"A": X, "B": X.T, "kernel": "tiled", "B1": 0}, "1 or more"),
    ):
        with pytest.raises(gemmprof.InputError, match=words):
            gemmprof.matmul(**arguments)


@pytest.mark.parametrize("threads", [None, 1])
def test_a_transposed_operand_is_not_copied(threads):
    A, B = np.ones((1, 300), "f4"), np.ones((400, 300), "f4").T
    gemmprof.matmul(A, B, threads=threads)
    tracemalloc.start()
    C = gemmprof.matmul(A, B, threads=threads, KC=16, NC=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (C == 300).all() and peak < B.nbytes / 4


def test_a_later_process_compiles_nothing():
    gemmprof.matmul(np.ones((2, 3), "f4"), np.ones((3, 2), "f4"))
    outputs = (subprocess.check_output([sys.executable, "-c", AGAIN]) for _ in range(2))
    assert b"12.0 0\n" in outputs


def test_auto_on_the_cpu(measure):
    A = np.ones((3, 5), "f4")
    assert gemmprof.auto_choice(A, A.T)["rung"] == "packed"
    assert (gemmprof.matmul(A, A.T, "auto") == 5).all()
    run = measure("auto_cpu", 40, layout="B=F", threads=1)
    assert run.gflops and run.params["rung"] == "packed"


@pytest.mark.needs("torch")
def test_tensors():
    import torch

    A, B, out = torch.ones(3, 4), torch.ones(5, 4, requires_grad=True), torch.zeros(3, 10)
    with pytest.raises(gemmprof.InputError, match="gradient"):
        gemmprof.matmul(A, B.T)
    with torch.no_grad():
        assert gemmprof.matmul(A, B.T).equal(A @ B.T)
        gemmprof.matmul(A, B.T, out=out[:, ::2])
        assert out.sum() == 60 and not out[:, 1::2].any()
        with pytest.raises(gemmprof.InputError, match="overlaps"):
            gemmprof.matmul(out[:, :4], B.T, out=out[:, 3:8])
        with pytest.raises(gemmprof.InputError, match="share memory"):
            gemmprof.matmul(A, B.T, out=torch.zeros(5).expand(3, 5))
    loss = (B * (saved := torch.ones(5, 4))).sum()
    gemmprof.matmul(torch.ones(5, 2), torch.ones(2, 4), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    with pytest.raises(gemmprof.InputError, match="resolve_neg"):
        gemmprof.matmul(torch.ones(3, 4, dtype=torch.complex64).conj().imag, A.T)
    with pytest.raises(gemmprof.InputError, match="vmap"):
        torch.vmap(lambda x: gemmprof.matmul(x, A.T))(A[None])
    with (forward := torch.autograd.forward_ad).dual_level():
        dual = forward.make_dual(A, A.clone())
        with pytest.raises(gemmprof.InputError, match="gradient"):
            gemmprof.matmul(dual, A.T)
    assert gemmprof.auto_choice(A, B.T)["rung"] == "packed"


def test_a_forked_child_can_multiply():
    script = (
        "import os, numpy, gemmprof\n"
        "X = numpy.ones((200, 200), 'f4')\n"
        "gemmprof.matmul(X, X)\n"
        "if not os.fork(): os._exit(int(gemmprof.matmul(X, X)[0, 0]))\n"
        "print(os.waitstatus_to_exitcode(os.wait()[1]))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"200\n"
