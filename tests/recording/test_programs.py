import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gemmprof
from gemmprof.core.recording import read_recording
from gemmprof.recording import faults
from gemmprof.recording.appraisal import Appraisal

APP = """
import numpy as np
from numba import njit

@njit
def dense(x, tile, w):
    y = np.zeros((x.shape[0], w.shape[1]))
    for k0 in range(0, x.shape[1], tile):
        for i in range(x.shape[0]):
            for k in range(k0, min(k0 + tile, x.shape[1])):
                if x[i, k] != 0:
                    for j in range(w.shape[1]):
                        y[i, j] += x[i, k] * w[k, j]
    return y

x, w = np.eye(40, 24), np.random.default_rng(0).random((24, 70))
for _ in range(5):
    dense(x, 4, w[:, ::2])
x.astype(int) @ x.astype(int).T
"""
PLAIN = """
import os, signal, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np
for _ in range(3):
    np.ones((2, 3)) @ np.ones((3, 4))
print(sys.argv[1:], __name__, os.environ["PYTHONPATH"], flush=True)
exec(sys.stdin.readline())
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    (folder / "app.py").write_text(APP)
    return folder, gemmprof.record([folder / "app.py"], folder / "capture")


@pytest.fixture
def copied(recorded):
    """With its program, in another place."""
    shutil.copytree(recorded[0], ".", dirs_exist_ok=True)


together = pytest.mark.xdist_group("recorded")


@together
def test_a_kernel_is_found_replayed_and_set_beside_the_library(recorded):
    dense, whole = sorted(recorded[1].products, key=lambda product: product.id)
    assert (dense.kernel, dense.line, dense.calls, dense.status) == ("dense", 18, 5, "ok")
    assert dense.settings == {
        **{"M": 40, "N": 35, "K": 24, "batch": 1, "dtype": "float64", "threads": 1},
        **{"layout": "B=strided:1:2", "args": "A,_,B", "params": {"tile": 4}},
    }
    assert dense.gflops == pytest.approx(2 * 40 * 35 * 24 * 5 / dense.seconds / 1e9)
    assert dense.library_gflops and dense.replay_s and dense.seconds < dense.compile_s
    assert whole.problem.dtype == "int64" and whole.savable_s is None
    assert read_recording(recorded[0] / "capture") == recorded[1]


@together
def test_a_replay_has_the_calls_values_and_the_current_source(copied):
    run = gemmprof.perf("capture:1", reps=3, baseline=False, counters="simulated", sample=False)
    assert run.convention.layout == {"B": "strided:1:2"} and run.params == {"tile": 4}
    assert run.counter("fp-ops") == 2 * 24 * 35  # only the ones of x are multiplied
    assert (run.in_program.line, run.in_program.differences) == (18, [])
    Path("app.py").write_text(APP.replace("!= 0", "> 0"))  # still right on the recorded values
    run = gemmprof.perf("capture:1", M=8, layout="B=C")
    assert run.status == "wrong" and (run.problem.M, run.problem.N) == (8, 35)


@together
@pytest.mark.slow
def test_other_commands_take_a_recorded_call(copied):
    quick = {"reps": 3, "counters": "none"}
    runs = gemmprof.compare("capture:1", "numpy", **quick).runs
    assert [run.convention.layout for run in runs] == [{"B": "strided:1:2"}] * 2
    assert {(run.problem.K, run.problem.dtype, run.threads) for run in runs} == {(24, "float64", 1)}
    planned = gemmprof.sweep("numpy", shapes="capture", dry_run=True).runs
    assert {str(run.problem) for run in planned} == {
        "M=40 N=35 K=24 float64",
        "M=40 N=40 K=24 float32",
    }
    (checked,) = gemmprof.check("capture:1", shape="3x5x7").kernels
    assert checked.passed and checked.run.problem.N == 35


@together
@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        ("capture:2", "int64"),
        ("capture:9", "no product 9"),
        ("nothing:1", "not a capture"),
        ("capture", "is a capture"),
    ],
)
def test_a_call_that_cannot_be_replayed_says_why(copied, kernel, said):
    with pytest.raises(gemmprof.InputError, match=said):
        gemmprof.perf(kernel)


@together
def test_faults_are_named_only_after_a_trial_shows_them(recorded):
    def found(gain, **changes):
        product = next(p for p in read_recording(recorded[0] / "capture").products if p.id == 1)
        vars(product).update(faults=[], savable_s=None, replay_s=1e-5, **changes)
        product.seconds = product.calls * 1e-5
        faults.add_tried(product, lambda batch=1, **_: batch * 1e-5 / gain)
        return [fault.kind for fault in product.faults], product.savable_s

    assert found(4) == (["strided-view"], pytest.approx(0.75 * 5e-5))
    assert found(1.1, calls=500, streaks=1) == ([], None)
    assert found(4, calls=500, streaks=1)[0] == ["strided-view", "small-calls"]
    assert found(4, calls=500, streaks=500)[0] == ["strided-view"]


ON_ONES = """
import numpy as np
from numba import njit

@njit
def layer(x, w, unused, n):
    y = np.zeros((n, n))
    for i in range(n):
        for j in range(n):
            for k in range(n):
                y[i, j] += w[i, k] * x[k, j]
    return y

layer(np.ones((8, 8)), np.ones((8, 8)), None, 8)
"""


def test_a_replay_tells_apart_the_ways_that_ones_fit():
    Path("app.py").write_text(ON_ONES)
    with gemmprof.record(output="unsettled", baseline=False):
        runpy.run_path("app.py")
    with pytest.raises(gemmprof.InputError, match="several ways"):
        gemmprof.perf("unsettled:1")
    with gemmprof.record() as recording:
        runpy.run_path("app.py")
    (found,) = recording.products
    assert (found.status, found.settings["args"], found.other_ways) == ("ok", "B,A,None,N", [])


@together
def test_a_function_that_fails_its_replay_has_no_speed_and_is_not_recommended(copied, cli):
    recording = read_recording("capture")
    Path("app.py").write_text(APP.replace("return y", "return np.maximum(y, 0)"))
    dense = next(product for product in recording.products if product.id == 1)
    dense.replay.file = os.path.abspath("app.py")
    Appraisal(os.path.abspath("capture"), 60).of_all(recording)
    assert (dense.status, dense.gflops) == ("wrong", None) and "ReLU" in dense.notes[-1]
    recording.save("capture/capture.json")
    shown = cli("record").stdout
    assert "NOT A" in shown and "Next:" not in shown


def test_a_line_with_many_shapes_gets_its_total(cli):
    with gemmprof.record(output="capture", baseline=False):
        for length in range(2, 32):
            np.ones((length, 4)) @ np.ones((4, 4))
    shown = cli("record").stdout
    assert re.search(r"by line.*\nnumpy.matmul +test_programs.py:\d+ +30 +30 ", shown)
    assert "10 more" in shown and "Next:" not in shown


@together
def test_a_capture_reads_in_any_encoding_and_a_damaged_one_says_what_to_do(recorded, copied):
    index = Path("capture/capture.json")
    index.write_text(index.read_text(), encoding="utf-16")
    assert read_recording("capture") == recorded[1]
    index.write_text('{"schema": 1, "seconds": NaN}')
    with pytest.raises(gemmprof.InputError, match="damaged"):
        read_recording("capture")
    index.write_text("{")
    with pytest.raises(gemmprof.InputError, match="Delete"):
        gemmprof.record(["app.py"], "capture")


def test_a_mixed_product_names_the_float64_operand():
    with gemmprof.record(output="capture") as recording:
        np.ones((40, 8), np.float32) @ np.ones((8, 9))
    (fault,) = recording.products[0].faults
    assert fault.kind == "float64" and fault.text.startswith("B is float64")
    explained = gemmprof.explain("capture:1", reps=3, counters="none", baseline=False, sample=False)
    (finding,) = explained.findings
    assert (finding.rule, finding.file, explained.lines) == ("float64", __file__, [])


@pytest.mark.parametrize(
    ("words", "last_line", "status"),
    [
        (["--", "plain.py"], "sys.exit(7)", 7),
        (["-m", "plain"], "os.kill(os.getpid(), signal.SIGKILL)", 137),
    ],
)
def test_the_program_keeps_its_arguments_input_and_status(cli, words, last_line, status):
    Path("plain.py").write_text(PLAIN)
    options = {"input": last_line, "status": status, "env": {"PYTHONPATH": "mine"}}
    done = cli("record", "--no-baseline", *words, "-o", "a b", **options)
    assert done.stdout.startswith("['-o', 'a b'] __main__ mine\n") and "2x4x3" in done.stdout
    (product,) = cli("record", "--json")["products"]
    assert (product["calls"], product["line"], product["settings"]["threads"]) == (3, 6, 1)
    assert sorted(os.listdir("capture")) == ["capture.json", "values-1.npz"]


def test_an_interrupted_program_keeps_its_calls():
    Path("plain.py").write_text(PLAIN)
    words = [
        sys.executable,
        "-P",
        "-m",
        "gemmprof",
        "record",
        "--json",
        "--no-baseline",
        "plain.py",
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(words, env=os.environ | {"PYTHONPATH": "mine"}, **pipes) as process:
        assert b"__main__" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        recording = json.load(process.stdout)
    assert process.returncode == recording["exit_status"] == 143
    assert recording["products"][0]["calls"] == 3


@together
def test_nothing_is_lost_to_a_slip(copied):
    before = Path("capture/capture.json").read_bytes()
    assert gemmprof.record(["-c", "1 / 0"], "capture").exit_status == 1
    assert Path("capture/capture.json").read_bytes() == before
    for command, output, said in [
        (["absent.py"], "new", "no file absent.py"),
        (["--bugdet", "app.py"], "new", "not an option"),
        (["app.py"], ".", "has other files"),
        (["app.py"], "app.py", "is a file"),
    ]:
        with pytest.raises(gemmprof.InputError, match=said):
            gemmprof.record(command, output)
    assert not os.path.exists("new")


def test_a_name_that_comes_to_mean_another_function_is_not_replayed():
    first, _, rest = APP.partition("x, w =")
    Path("app.py").write_text(f"{first}x, w ={rest}\ndef dense(x, tile, w):\n    return x @ w\n")
    found = gemmprof.record(["app.py"], baseline=False).products
    assert next(one for one in found if one.id == 1).no_replay.startswith(
        "app.py does not bind dense"
    )
