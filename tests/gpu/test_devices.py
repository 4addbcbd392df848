import time

import pytest

from gemmprof import backends
from gemmprof.backends import driver
from gemmprof.core import cuda_release
from gemmprof.measure.nvidia.clock import cuda_clock
from gemmprof.measure.nvidia.nvml import throttle_reasons

pytestmark = pytest.mark.needs("cupy")


def test_the_driver_gives_each_gpus_capability():
    found = [f"{major}.{minor}" for major, minor in cuda_release.capabilities()]
    assert found == [driver.compute_capability(n) for n in range(driver.gpu_count())]


def test_the_advised_release_is_one_that_runs_here():
    import cupy

    assert cuda_release.advised_release() >= cupy.cuda.runtime.runtimeGetVersion() // 1000


def test_nvml_gives_its_reasons_for_the_clocks():
    nvml = pytest.importorskip("pynvml")
    nvml.nvmlInit()
    assert throttle_reasons(nvml, nvml.nvmlDeviceGetHandleByIndex(0)) is not None


def test_a_launch_that_returns_late_is_not_in_the_time(monkeypatch):
    """CUPTI makes the first launch after its records were taken wait, on some hosts for long."""
    import cupy

    backend, x = backends.start("cupy"), cupy.zeros(32)
    clock, hold = cuda_clock(backend), backend.hold
    monkeypatch.setattr(backend, "hold", lambda seconds: (hold(seconds), time.sleep(0.005)))

    def two_kernels():
        x.fill(1)
        time.sleep(0.002)
        x.fill(2)

    with clock.running():
        assert min(clock.time(two_kernels)[0] for _ in range(10)) < 0.002
