"""The rules on runs that were recorded on an H200, from the kernels in fixtures/gpu_faults.py."""

import pytest

import gemmprof
from gemmprof.analysis.explain import explain
from gemmprof.core.evidence import Evidence


@pytest.fixture
def rules(fixtures):
    def find(name, **more):
        run = gemmprof.load(fixtures / f"recorded/run_{name}.json").runs[0]
        return {f.rule: f for f in explain(Evidence(run, ("gpu_faults.py", 1), **more)).findings}

    return find


@pytest.mark.parametrize(
    ("rule", "faulty", "mended"),
    [
        ("uncoalesced", "uncoalesced", "coalesced"),
        ("bank-conflict", "conflicting", "padded"),
        ("register-spill", "spilling", "coalesced"),
        ("low-occupancy", "starved", "coalesced"),
        ("tail-wave", "looping", "coalesced"),
        ("transfer-bound", "shallow", "coalesced"),
        ("launch-bound", "tiny", "coalesced"),
    ],
)
def test_a_fault_is_found_and_its_twin_is_silent(rules, rule, faulty, mended):
    assert rule in rules(faulty) and rule not in rules(mended)


def test_findings_name_the_line(rules):
    assert rules("uncoalesced")["uncoalesced"].line == 15
    assert rules("widened", wide_lines={("gpu_faults.py", 35): 4})["mixed-precision"].line == 35
    assert not rules("coalesced")
