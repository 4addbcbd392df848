"""No speed that a kernel has not earned."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof import backends
from gemmprof.checking.operands import Operands
from gemmprof.checking.signs import Signs
from gemmprof.core.convention import Placement
from gemmprof.core.problem import Problem
from gemmprof.core.timeline import Span
from gemmprof.core.waiting import Waited, spoils_ratio
from gemmprof.hardware import cpu
from gemmprof.measure.nvidia.clock import seconds_of

WORK_S = 0.003  # the fixture's kernels sleep for this long when they really work


@pytest.fixture
def unearned(fixtures):
    return f"{fixtures}/unearned.py"


@pytest.mark.parametrize(
    ("kernel", "N"),
    [
        ("remembers_by_content", 32),
        ("remembers_by_content", 2),
        ("skips_when_filled", 32),
        ("returns_a_future", 32),
        ("returns_its_thread", 32),
        ("returns_a_lazy_array", 32),
    ],
)
def test_each_call_is_timed_with_its_work(measure, unearned, kernel, N):
    assert measure(f"{unearned}:{kernel}", N, reps=12).time.min_s >= WORK_S


def test_counters_cover_the_work_too(measure, unearned):
    run = measure(f"{unearned}:skips_when_filled", 32, counters="hardware")
    assert run.counter("context-switches") >= 1  # it sleeps


@pytest.mark.parametrize(
    ("kernel", "status", "words"),
    [
        ("remembers_by_address", "wrong", "right for an earlier call's inputs"),
        ("remembers_by_corners", "wrong", "right for an earlier call's inputs"),
        ("remembers_its_last_row", "wrong", "rows 47 to 47"),
        ("packs_b_once", "wrong", "right for an earlier call's inputs"),
        ("wrong_one_call_in_twenty", "wrong", "C[3, 3] is 0"),
        ("turns_lazy", "wrong", "no plain array"),
        ("never_waits", "invalid", "returns before its work is done"),
        ("declares_the_impossible", "invalid", "in any format"),
    ],
)
def test_refused(measure, unearned, kernel, status, words):
    run = measure(f"{unearned}:{kernel}", 48, reps=None)
    assert (run.status, run.time, run.gflops, run.verification.passed) == (
        status,
        None,
        None,
        False,
    )
    assert words in run.verification.detail


@pytest.mark.parametrize("kernel", ["reuses_its_buffer", "sums_in_any_order"])
@pytest.mark.parametrize("N", [1, 16, 200])
def test_honest_kernels_are_not_refused(measure, unearned, kernel, N):
    assert measure(f"{unearned}:{kernel}", N, reps=30).status == "ok"


@pytest.mark.parametrize("command", ["perf", "explain", "compare"])
def test_an_invalid_timing_is_exit_1_and_no_speed(cli, unearned, command):
    other = ["--kernel", "numpy"] if command == "compare" else []
    kernel = f"{unearned}:declares_the_impossible"
    done = cli(command, *other, "--kernel", kernel, "--N", 32, "--reps", 6, status=1)
    assert "invalid" in (done.stdout + done.stderr).lower() and "speed  " not in done.stdout


def test_a_program_cannot_report_the_impossible(cli):
    line = json.dumps({"gemmprof": {"N": 8192, "seconds": [1e-7]}})
    run = cli("perf", "--json", "--", sys.executable, "-c", f"print({line!r})", status=1)
    assert (run["status"], run["gflops"], run["time"]) == ("invalid", None, None)


def test_sums_in_float16_are_named_and_can_be_declared(measure, unearned):
    kernel, shape = f"{unearned}:sums_in_half", {"K": 1024, "dtype": "float16"}
    assert "pass --accumulate float16" in measure(kernel, 16, **shape).verification.detail
    assert measure(kernel, 16, accumulate="float16", **shape).gflops
    with pytest.raises(gemmprof.InputError, match="too rough"):
        measure(kernel, 16, accumulate="bfloat16", **shape)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_dropped_term_is_not_called_rounding(measure, unearned, dtype):
    detail = measure(f"{unearned}:drops_one_term", 16, K=4096, dtype=dtype).verification.detail
    assert detail.endswith("columns 0 to 15.")


@given(
    st.tuples(*[st.integers(1, 9)] * 3),
    st.integers(1, 3),
    st.sampled_from(["matmul", "add"]),
    st.lists(
        st.builds(Placement, st.booleans(), st.sampled_from([0, 32]), st.integers(1, 3)),
        min_size=3,
        max_size=3,
    ),
)
def test_signs_change_the_result_by_signs_only(sizes, batch, op, placements):
    problem = Problem(*sizes, batch, "float64", op)
    operands = Operands(backends.start("numpy"), problem, 0, placements)
    operands.renew()
    signs, compute = Signs(operands), getattr(np, op)
    right, pattern, results = compute(*operands.inputs), signs.draw(4), []
    for change in signs.changes(pattern):
        change()
        results.append(compute(*operands.inputs))
    signs.flip_results(stack := np.stack(results), pattern)
    signs.restore()
    assert (stack == right).all() and operands.damage() is None


def spans(*times, name="kernel"):
    return [Span(name, "kernel", start, length, "GPU") for start, length in times]


@pytest.mark.parametrize(
    ("work", "returned_s", "held", "seconds"),
    [
        (spans((10, 2), (13, 2)), 15, True, 5),  # the gap between its kernels counts
        (spans((10, 2)), 19, True, 9),  # and so does what the host did afterwards
        (spans((1, 4), (3, 4), (20, 1)), 30, False, 7),  # but not Python's launches
        (spans((1, 1), name="device to host") + spans((20, 1)), 10, False, 20),
    ],
)
def test_the_time_of_spans_on_any_stream(work, returned_s, held, seconds):
    assert seconds_of(work, 10, returned_s, held) == seconds


@pytest.mark.parametrize(
    ("one", "other", "spoilt"),
    [((0.5, 1), (0.48, 1), False), ((0.5, 1), (0, 1), True), ((0.3, 2), (0.3, 2), True)],
)
def test_which_waits_spoil_a_ratio(one, other, spoilt):
    assert spoils_ratio(Waited(*one), Waited(*other)) == spoilt


@pytest.fixture
def every_cpu_taken():
    spin = "import time\nuntil = time.time() + 120\nwhile time.time() < until: pass"
    hogs = [subprocess.Popen([sys.executable, "-c", spin]) for _ in cpu.allowed()]
    yield
    for hog in hogs:
        hog.kill()
        hog.wait()


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="no waits are counted")
@pytest.mark.skipif(cpu.usable() not in range(2, 9), reason="it takes every CPU, and needs two")
@pytest.mark.slow
def test_a_busy_machine_is_named(every_cpu_taken, monkeypatch):
    monkeypatch.setenv("GEMMPROF_CACHE_DIR", "cache")
    run = gemmprof.perf("parallel", 256, counters="none", budget=0.5)
    assert run.gflops and run.cpu_wait > 0.1 and "The machine is busy" in run.warnings[0]
    assert (run.baseline, run.peak_share, run.ceilings.busy) == (None, None, True)
    assert not list(Path("cache").glob("ceilings*"))


def test_threads_are_seen_on_a_busy_machine(every_cpu_taken, measure):
    Path("own.py").write_text("def f(A, B):\n    return A @ B\n")
    assert measure("own.py:f", 512, threads=None).threads > 1


def test_a_kernel_that_returns_its_product_is_not_blamed_for_the_gaps_of_c(measure, unearned):
    assert measure(f"{unearned}:reuses_its_buffer", 40, layout="strided").status == "ok"
