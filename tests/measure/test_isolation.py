import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from numba import njit

import gemmprof

QUICK = ("--N", 32, "--reps", 2, "--no-baseline", "--counters", "none")


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("exits", "called exit"),
        ("dies", "exited with status 0"),
        ("segfaults", "SIGSEGV"),
        ("raises", r"A\[10\*\*9\]"),
        ("untyped", "does not compile"),
    ],
)
def test_failures_are_named(measure, fixtures, kernel, words):
    with pytest.raises(gemmprof.KernelError, match=words):
        measure(f"{fixtures}/misbehaving.py:{kernel}", 32)


@pytest.mark.parametrize("kernel", ["right", "forks"])
def test_siblings_and_forks(measure, fixtures, kernel):
    assert measure(f"{fixtures}/misbehaving.py:{kernel}", 32).gflops


def test_prints_stay_out_of_the_json(cli, fixtures):
    assert cli("perf", "--kernel", f"{fixtures}/misbehaving.py:prints", *QUICK, "--json")["gflops"]


def test_a_hang_times_out_and_leaves_no_process(cli, fixtures):
    done = cli("perf", "--kernel", f"{fixtures}/misbehaving.py:hangs", "--timeout", 3, status=1)
    assert "Timed out" in done.stderr
    assert not any(psutil.pid_exists(int(path.read_text())) for path in Path().glob("started"))


def test_ctrl_c_leaves_no_process_and_no_file(fixtures):
    kernel = f"{fixtures}/misbehaving.py:hangs"
    command = [sys.executable, "-m", "gemmprof", "perf", "--kernel", kernel, "-o", "run.json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (
            os.path.exists("started") and os.path.getsize("started")
        ):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)  # handled as Ctrl-C, which a background job ignores
        assert "Interrupted" in process.stderr.read() and process.wait() == 130
    assert os.listdir() == ["started"] and not psutil.pid_exists(int(Path("started").read_text()))


def test_a_function_object_runs_in_another_process(measure):
    me = os.getpid()

    @njit
    def product(A, B, C):
        for i in range(len(A)):
            for k in range(len(B)):
                C[i] += A[i, k] * B[k]

    def elsewhere(A, B, C, scale=2):
        product(A * scale * (os.getpid() != me), B, C)

    run = measure(elsewhere, 24, params={"scale": 1}, batch=2)
    assert run.gflops and run.compile_s > 0 and run.backend == "numba"


def test_time_is_the_call_alone(measure, fixtures):
    run = measure(
        f"{fixtures}/misbehaving.py:sleeps", 8, params={"pause": 0.06}, reps=None, budget=0.01
    )
    assert len(run.time.samples_s) == 3 and run.time.min_s >= 0.06


def test_pinned_and_cold(measure):
    run = measure("numpy", 64, pin=True, cold=True)
    assert run.time.calls_per_sample == 1 and run.settings["cold"]
    with pytest.raises(gemmprof.InputError, match="Cannot pin"):
        measure("numpy", 64, pin=[9999])
