import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from gemmprof import backends
from gemmprof.core.problem import Problem
from gemmprof.core.run import Run, Timing, Verification
from gemmprof.core.settings import Case
from gemmprof.core.storage import cache_folder, write_cached
from gemmprof.core.tools import find_all
from gemmprof.measure import ceilings, path
from gemmprof.worker.process import Worker, environment

ROOT = Path(__file__).parents[1]

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for name in mark.args:
            if name in backends.STACKS:
                if obstacle := backends.obstacle(name):
                    pytest.skip(obstacle.cause)
            elif not find_all(name):
                pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """One cache for the whole test run, so that ceilings are measured and kernels compiled once."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEMMPROF_CACHE_DIR", str(shared / "cache"))
        patch.delenv("OPENBLAS_CORETYPE", raising=False)
        usual = ceilings._keep

        def keep(name, found):
            """Tests side by side make the machine busy, and then ceilings are not usually kept."""
            if cache_folder() == shared / "cache":
                write_cached(name, found.to_dict())
            else:
                usual(name, found)

        patch.setattr(ceilings, "_keep", keep)
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEMMPROF_DATA_DIR", str(tmp_path / ".data"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def fixtures():
    return ROOT / "tests/fixtures"


@pytest.fixture(scope="session")
def samples():
    folder = ROOT.parent / "shared/samples"
    if not folder.is_dir():
        pytest.skip("the public sample files are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs the command line, and checks its status and that it shows no traceback."""

    def run(*words, status=0, env=None, **options):
        done = subprocess.run(
            [sys.executable, "-P", "-m", "gemmprof", *map(str, words)],
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | (env or {}),
            **options,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr and "Internal error" not in done.stderr, done.stderr
        return json.loads(done.stdout) if "--json" in words else done

    return run


@pytest.fixture(scope="session")
def hard_inputs():
    def make(n):
        generator = np.random.default_rng(n)
        A, B = generator.standard_normal((2, n, n), "float32")
        spread = np.exp2(generator.integers(-40, 40, (2, n, n))).astype("float32")
        half, odd = n // 2, A.copy()
        odd[0, 1], odd[2, 3], odd[4, 5], odd[6, :2] = np.inf, -np.inf, np.nan, np.inf
        return {
            "normal": (A, B),
            "positive": (np.abs(A), np.abs(B)),
            "wide exponents": (A * spread[0], B * spread[1]),
            "cancellation": (
                np.hstack([A[:, :half]] * 2),
                np.vstack([B[:half], -B[:half] * 1.001]),
            ),
            "not finite": (odd, np.round(B * 8) / 8),
        }

    with np.errstate(invalid="ignore"):
        yield make


@pytest.fixture(scope="session")
def measure():
    """`perf` in one shared worker, with few samples and no extras unless they are asked for."""
    with Worker(environment()) as worker:
        folders = set()

        def run(kernel, N, **settings):
            quick = {"reps": 2, "counters": "none", "baseline": False, "threads": 1}
            case, here = Case.of(kernel, N, quick | settings), os.getcwd()
            if str(case.kernel.home).startswith(here) and here not in folders:
                folders.add(here)
                worker.close()  # it is still in an earlier test's folder
            return path.measure(case, worker)

        yield run


@pytest.fixture
def make_run():
    """A run with given samples, for the code that only analyses or draws."""

    def make(kernel="tiled", N=256, samples=(1.0, 1.01, 0.99, 1.0, 1.02, 0.98), **fields):
        run = Run(
            kernel=kernel, **{"verification": Verification(True, 0, 1), "threads": 1} | fields
        )
        run.set_problem(Problem(N, N, N))
        run.set_time(Timing.of(list(samples)))
        return run

    return make
