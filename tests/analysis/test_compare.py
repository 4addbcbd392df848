import numpy as np
import pytest

import gemmprof
from gemmprof.analysis.compare import compare
from gemmprof.analysis.roofline import place
from gemmprof.core.machine import Ceilings
from gemmprof.core.run import Counter


@pytest.mark.parametrize(("factor", "verdict", "least"), [(1, "same", 95), (1.1, "slower", 90)])
def test_error_rates_on_noisy_drifting_rounds(make_run, factor, verdict, least):
    generator, run, right = np.random.default_rng(0), make_run(), 0
    for _ in range(100):
        old, new = generator.lognormal(0, 0.05, (2, 30)) * generator.uniform(1, 2, 30)
        right += compare(run, run, ("a", "b"), (old, new * factor)).verdict == verdict
    assert right >= least


@pytest.mark.parametrize(
    ("factor", "in_one_process", "verdict"),
    [(1.033, True, "slower"), (1.033, False, "same"), (1.05, False, "slower")],
)
def test_two_processes_may_differ_by_placement_alone(make_run, factor, in_one_process, verdict):
    old = [1 + n / 1000 for n in range(20)]
    rounds = (old, [factor * seconds for seconds in reversed(old)])
    run = make_run()
    assert compare(run, run, ("a", "b"), rounds, in_one_process).verdict == verdict


def test_saved_runs_gate(cli, make_run):
    make_run().save("old.json")
    make_run(samples=[1.2, 1.21, 1.19] * 3, threads=2).save("new.json")
    assert (
        "thread count"
        in cli("compare", "old.json", "new.json", "--fail-if-slower", "5%", status=1).stderr
    )
    result = cli("compare", "new.json", "old.json", "--fail-if-slower", "5%", "--json")
    assert (result["comparisons"][0]["verdict"], result["comparisons"][0]["speedup"]) == (
        "faster",
        1.2,
    )


def test_kernels_take_turns_and_a_wrong_one_fails(fixtures):
    wrong = f"{fixtures}/misbehaving.py:transposed"
    result = gemmprof.compare("naive", "numpy", wrong, N=48, reps=6, threads=1, counters="none")
    assert [c.method for c in result.comparisons] == ["interleaved, 6 rounds"] and result.failed


def test_the_level_that_binds(make_run):
    roof = Ceilings(
        device="d",
        dtype="float32",
        threads=1,
        compute_gflops=100,
        bandwidth_gbs={"L1": 200, "DRAM": 10},
    )
    run = make_run(
        N=1000,
        counters={"L1-bytes": Counter(2e9, "counted"), "DRAM-bytes": Counter(4e9, "simulated")},
    )
    point = place(run, roof)
    assert (point.bound, point.attainable_gflops, point.headroom) == ("DRAM", 5, 2.5)
    assert (point.intensity, point.source) == ({"L1": 1, "DRAM": 0.5}, "simulated")
    assert place(make_run(N=1000), roof).source == "modelled"
