"""The rules that rest on counters. Those that rest on clocks are tested on recorded runs."""

import pytest

import gemmprof

pytestmark = pytest.mark.needs("cuda", "ncu")


@pytest.mark.parametrize(
    ("kernel", "settings", "found", "silent"),
    [
        ("uncoalesced", {}, {"uncoalesced"}, set()),
        ("widened", {}, {"mixed-precision"}, set()),
        ("conflicting", {}, {"bank-conflict"}, set()),
        ("padded", {}, set(), {"bank-conflict"}),
        ("spilling", {}, {"register-spill"}, set()),
        ("starved", {}, {"low-occupancy"}, set()),
        ("looping", {"grid": (3, 3), "block": (32, 32), "N": 512}, {"tail-wave"}, set()),
        ("coalesced", {"N": 1024, "K": 8192, "M": 4096}, set(), None),
    ],
)
def test_rule(fixtures, kernel, settings, found, silent):
    result = gemmprof.explain(f"{fixtures}/gpu_faults.py:{kernel}", budget=0.2, **settings)
    rules = {finding.rule for finding in result.findings}
    assert found <= rules
    assert not rules - {"transfer-bound"} if silent is None else not silent & rules
