import pytest

from gemmprof.core.errors import KernelError
from gemmprof.core.run import Verification
from gemmprof.core.settings import Case
from gemmprof.measure.nvidia import ncu


@pytest.mark.parametrize("failure", ["launch failure", "C[0, 0] is nan"])
def test_a_failure_under_ncu_alone_is_said_and_loses_nothing(make_run, monkeypatch, failure):
    def profile(*_):
        if failure == "launch failure":
            raise KernelError("k raised launch failure\n  File ...")
        return make_run(verification=Verification(False, 1, 0, detail=failure)), 1.0, ""

    monkeypatch.setattr(ncu, "profile", profile)
    run = make_run()
    ncu.add_counters(run, Case.of("cuda_naive", 8, {}))
    assert run.gflops and run.counters["DRAM-bytes"].value is None
    assert failure in run.warnings[0] and "under ncu" in run.warnings[0]
