"""`explain --fix` from end to end. A kernel that must gain sleeps, or is interpreted."""

import codecs
import json
import linecache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gemmprof
from gemmprof.cli.explain import command
from gemmprof.core.reference import refer
from gemmprof.fixing import output
from gemmprof.fixing.search import EditSearch, Search
from gemmprof.fixing.standalone import as_module
from gemmprof.rewrite.edits import rewriters
from gemmprof.rewrite.nests import Operands
from gemmprof.rewrite.rewriter import Machine

QUICK = {"baseline": False, "reps": 2}
INTERPRETED = """from sizes import FIRST


def matmul(A, B, C):  # <b>größe</b>
    for i in range(FIRST, len(A)):
        for j in range(B.shape[1]):
            for k in range(len(B)):
                C[i, j] += A[i, k] * B[k, j]


print "an old demo"
"""
SLEEPING = """import time

TILE = 8


def matmul(A, B, C, block=4):
    time.sleep((0.02 if block == 4 else 0) + {8: 0.008, 16: 0.003, 32: 0.0005}.get(TILE, 0.01))
    C[:] = A @ B
    if TILE > 16 and len(B) % 2:
        C[0, 0] += 1
"""
SLEEPING_C = """#include <unistd.h>
#define TILE 8 /* Größe */
void matmul(int M, int N, int K, const float *A, const float *B, float *C) {
    if (TILE == 8) usleep(5000);
    for (int i = 0; i < M; i++)
        for (int k = 0; k < K; k++)
            for (int j = 0; j < N; j++) C[i * N + j] += A[i * K + k] * B[k * N + j];
}
"""


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr("gemmprof.fixing.acceptance.CHECK_S", 0.5)
    monkeypatch.setattr("gemmprof.fixing.original.LONGEST_EXPLAINED_S", 0)
    monkeypatch.setattr("gemmprof.fixing.parameters.LONGEST_TUNING_S", 3)


def test_a_file_is_fixed_as_it_is_written_and_the_report_shows_how(monkeypatch):
    for_one_step = property(lambda search: 0 if search.steps else 60)
    monkeypatch.setattr(Search, "seconds_left", for_one_step)
    original = codecs.BOM_UTF8 + INTERPRETED.replace("\n", "\r\n").encode()
    Path("mine.py").write_bytes(original)
    Path("sizes.py").write_text("FIRST = 0\n")
    flags = ("--N", 48, "--reps", 2, "-o", "found.json")
    words = ["--kernel", "mine.py", "--fix", "faster.py", *map(str, flags), "--json"]
    fix = json.loads(CliRunner().invoke(command, words, catch_exceptions=False).stdout)["fix"]
    assert Path("mine.py").read_bytes() == original
    written = original.replace(b"FIRST\r\n", b"FIRST\r\nfrom numba import njit\r\n")
    assert Path("faster.py").read_bytes() == written.replace(b"def ", b"@njit\r\ndef ")
    assert [(step["rule"], step["kept"]) for step in fix["steps"]] == [("not-compiled", True)]
    assert fix["path"] == "faster.py" and fix["speedup"] and fix["checked_cases"]
    assert fix["run"]["backend"] == "numba" and "Raise --budget" in fix["notes"][0]
    page = gemmprof.report("found.json").text
    assert "+@njit" in page and "&lt;b&gt;größe" in page and "<b>größe" not in page


def test_values_are_written_back_unless_they_fail_check():
    Path("mine.py").write_text(SLEEPING)
    found = gemmprof.explain("mine.py:matmul", 16, fix=True, **QUICK)
    assert "TILE = 16\n" in found.fix.source and "block=4" not in found.fix.source
    dropped = next(step for step in found.fix.steps if step.change == "TILE=32")
    assert not dropped.kept and "where the original passes" in dropped.verdict
    assert found.fix.path is None and sorted(Path().glob("*.py")) == [Path("mine.py")]
    assert "x for TILE=16" in gemmprof.report(found, format="md").text


@pytest.mark.needs("cc")
def test_a_macro_in_c_gets_its_best_value():
    Path("mine.c").write_text(SLEEPING_C, "cp1252")
    fix = gemmprof.explain("mine.c:matmul", 16, fix="faster.c", **QUICK).fix
    tile = fix.run.params["TILE"]
    assert tile != 8 and Path("faster.c").read_text("utf-8") == SLEEPING_C.replace(
        "E 8", f"E {tile}"
    )


@pytest.mark.parametrize(
    ("body", "note"), [("C[:] = A @ B", "Only its parameters"), ("C[:] = B @ A", "must be right")]
)
def test_where_nothing_helps_nothing_is_written(body, note):
    Path("mine.py").write_text(f"def matmul(A, B, C):\n    {body}\n")
    found = gemmprof.explain("mine.py:matmul", 16, fix="faster.py", **QUICK)
    assert (found.fix.source, found.fix.speedup, found.fix.path) == (None, None, None)
    assert note in found.fix.notes[0] and not Path("faster.py").exists()
    assert "nothing is written" in found._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.py", "never changed"),
        ("notes.py", "did not write"),
        ("faster.c", "ends in .py"),
        ("nowhere/faster.py", "does not exist"),
    ],
)
def test_a_destination_is_refused_before_any_work(name, message):
    for file in ("mine.py", "notes.py"):
        Path(file).write_text("raise SystemExit\n")
    with pytest.raises(gemmprof.InputError, match=message):
        gemmprof.explain("mine.py:matmul", 16, fix=name)


@pytest.mark.parametrize("data", [b"def f(A, B): return A @ B  # \xe9\n", b"def f(A, B:\n"])
def test_a_file_that_is_not_python_is_refused(data):
    Path("mine.py").write_bytes(data)
    with pytest.raises(gemmprof.InputError, match="not Python 3"):
        gemmprof.explain("mine.py", 16, fix=True)


def test_its_own_result_is_replaced_until_it_is_edited():
    path, kernel = Path("faster.py"), refer("tiled")
    output.write(path, b"x = 1\n")
    output.check_destination(path, kernel)
    path.write_bytes(b"x = 1  # mine\n")
    with pytest.raises(gemmprof.InputError, match="did not write"):
        output.check_destination(path, kernel)


def test_a_function_from_a_notebook_becomes_a_file_that_stands_alone():
    cell = (
        "import numpy as np\nfrom numba import float32, njit\nSCALE = 2\n"
        "@njit\ndef double(x):\n    return float32(SCALE) * x\n"
        "def plain(A, B):\n    return double(A) * np.sum(B)  # kept\n"
        "fast = njit(fastmath=True)(plain)\n"
    )
    linecache.cache["<cell>"] = (len(cell), None, cell.splitlines(keepends=True), "<cell>")
    notebook, alone = {"__name__": "__main__"}, {}
    exec(compile(cell, "<cell>", "exec"), notebook)
    name, text = as_module(notebook["fast"])
    assert "@njit(fastmath=True)\ndef plain" in text and "# kept" in text
    exec(text, alone)
    assert alone[name].py_func(3.0, np.ones(2)) == 12


class PaysWithRegisters:
    """In place of the timings: only a version with a register tile is faster."""

    def __init__(self, text):
        self.best, self.text, self.tried = self, text, []
        self.case_for, self.is_new = lambda *_: None, lambda _: True

    def attempt(self, rule, change, reason, text, case):
        self.tried.append(change)
        is_faster = "s32" in text and "s32" not in self.text
        self.text = text if is_faster else self.text
        return is_faster


def test_edits_that_pay_only_together_are_one_step(root):
    text = (root / "examples/mine.py").read_text()
    search = PaysWithRegisters(text)
    edits = EditSearch(
        search, rewriters(text, "matmul", Operands(), Machine())[0], ["mixed-precision"]
    )
    edits.run()
    assert search.tried[:2] == ["accumulator type", "accumulator type + fastmath"]
    assert "panel + fastmath + register tile" in search.tried
    assert edits.plan == {"panel", "fastmath", "register tile"}
