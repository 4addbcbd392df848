"""What gemmprof itself costs, and how well it decides, each beside its yardstick.

python benchmarks/costs.py [start perf memory sampling dump study sweep tune compare
                            two_files discovery]
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

os.environ.pop("OPENBLAS_CORETYPE", None)

import gemmprof
from gemmprof.analysis.compare import compare as compare_runs
from gemmprof.core.settings import Case
from gemmprof.measure.race import race
from gemmprof.study.store import Store
from gemmprof.worker.process import Worker, environment

ROOT = Path(__file__).resolve().parents[1]
PYTHON = (sys.executable, "-P")
CLI = (*PYTHON, "-m", "gemmprof")
PLAIN = """
import numpy as np
from gemmprof.kernels.cpu.tiled import tiled
A, B, C = np.ones((3, 1024, 1024), "float32")
for _ in range(41): tiled(A, B, C)
"""


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def in_turn(*commands, rounds=5):
    times = [[seconds(lambda c=c: run(*c)) for c in commands] for _ in range(rounds)]
    return map(statistics.median, zip(*times, strict=True))


def peak_bytes(*command):
    """The largest process among the command and those that it waits for."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    usage: resource.struct_rusage = os.wait4(process.pid, 0)[2]
    return usage.ru_maxrss * 1024


def start():
    demo = ROOT / "dumps/tile_demo_cfg.txt"
    numba, help, cfg = in_turn(
        (*PYTHON, "-c", "import numba"), (*CLI, "--help"), (*CLI, "cfg", demo)
    )
    return f"--help takes {help / numba:.2f} and cfg {cfg / numba:.2f} of importing Numba"


def perf():
    run(*CLI, "perf")
    command = (*CLI, "perf", "--reps", 40)
    plain, whole, bare = in_turn((*PYTHON, "-c", PLAIN), command, (*command, "--counters", "none"))
    return f"{whole:.1f} s: {whole / plain:.2f} of a script, {whole / bare:.2f} uncounted"


def memory():
    used = peak_bytes(*CLI, "perf", "--kernel", "packed", "--N", 4096, "--reps", 2)
    return f"packed at N=4096 needs {(used - 3 * 4 * 4096**2) / 1e6:.0f} MB besides its operands"


def sampling():
    from gemmprof.measure.cpu.sampler import AddressSampler
    from gemmprof.measure.subject import Subject

    subject = Subject(Case.of("tiled", 512, {}))
    subject.first_check()
    sampler = AddressSampler(1)
    ratios = [subject.sample(1, sampler) / subject.sample(1) for _ in range(100)]
    return f"sampling slows the kernel by {statistics.median(ratios) - 1:.1%}"


def dump():
    text, found = gemmprof.dump("tiled", "llvm-optimized").stages[0].text, []
    for size in (5e6, 50e6):
        Path("big.ll").write_text(text * int(size / len(text)))
        began, used = time.perf_counter(), peak_bytes(*CLI, "cfg", "big.ll", "--list")
        found.append(
            f"{size / 1e6:.0f} MB in {time.perf_counter() - began:.1f} s and {used / 1e6:.0f} MB"
        )
    return "; ".join(found)


def study():
    model, found = gemmprof.sweep("tiled", 64, reps=6).runs[0], []
    for count in (10_000, 100_000):
        store = Store(Path(f"study{count}"))
        with store.held():
            for n in range(count):
                store.append(
                    replace(model, point=str(n), params={"B1": 1 + n % 300, "B2": 1 + n // 300})
                )
        began, used = time.perf_counter(), peak_bytes(*CLI, "plot", store.folder)
        found.append(
            f"{count:,} runs plot in {time.perf_counter() - began:.0f} s and {used / 1e6:.0f} MB"
        )
    return "; ".join(found)


def sweep():
    flags, tiles = ("--kernel", "tiled", "--N", 256, "--reps", 10), range(8, 408, 8)
    together = seconds(lambda: run(*CLI, "sweep", *flags, "--B1", "8..400:+8"))
    apart = seconds(
        lambda: [run(*CLI, "perf", *flags, "--no-baseline", "--B1", B1) for B1 in tiles]
    )
    return f"50 points in {together:.0f} s, {apart / together:.1f} times as fast as a process each"


def tune():
    space, study = {"B1": "16,32,64,96,128,192,256,384,512", "B2": "2..64:x2"}, []
    whole = seconds(
        lambda: study.extend(gemmprof.sweep("tiled2", 512, params=space, counters="none").runs)
    )
    best = max((one for one in study if one.gflops), key=lambda one: one.gflops)
    found = gemmprof.tune("tiled2", 512, budget=whole / 5.5, params=space)
    pair = race(
        [
            Case.of("tiled2", 512, {"params": p, "counters": "none", "budget": 5})
            for p in (best.params, found.params)
        ]
    )
    ratio = statistics.median(a / b for a, b in zip(*(one.rounds for one in pair), strict=True))
    return f"{ratio:.3f} of the sweep's best, in {found.seconds:.0f} s against {whole:.0f} s"


def compare():
    """A tenth more rows is a true slowdown of 10%, once the operation counts are ignored."""
    verdicts = {160: [], 176: []}
    with Worker(environment()) as worker:
        for rows in list(verdicts) * 100:
            old, new = race(
                [Case.of("tiled", 256, {"M": M, "counters": "none"}) for M in (160, rows)], worker
            )
            verdicts[rows].append(
                compare_runs(old.run, old.run, ("", ""), (old.rounds, new.rounds)).verdict
            )
    false, caught = 100 - verdicts[160].count("same"), verdicts[176].count("slower")
    return f"in 100 trials each, {false} false alarms and {caught} slowdowns of 10% caught"


def two_files():
    """Two checkouts of one kernel run in two processes, on different arrays."""
    for folder in ("old", "new"):
        Path(folder).mkdir()
        shutil.copy(ROOT / "examples/tutorial/step2.py", folder)
    kernels = ("old/step2.py:matmul", "new/step2.py:matmul")
    found = [gemmprof.compare(*kernels, N=256, counters="none").comparisons[0] for _ in range(40)]
    false = [f"{one.speedup:.3f}" for one in found if one.verdict != "same"]
    return f"in 40 trials, {len(false)} false alarms {false}"


def discovery():
    """The small trials before a kernel's own first call, without what they compile."""
    from gemmprof.compiler import hooks
    from gemmprof.measure.subject import Subject

    kernels = {
        "conventions.py": ("blas_order", "takes_transposed", "flat", "sizes_and_return"),
        "arguments.py": ("blas", "sizes_turned", "one_tuple", "needs_a_tile", "only_float64"),
    }
    hooks.install()
    found = {}
    for file, names in kernels.items():
        for name in names:
            case = Case.of(f"{ROOT}/tests/fixtures/forms/{file}:{name}", 32, {"threads": 1})
            began, compiled = time.perf_counter(), hooks.compile_seconds()
            assert Subject.checked(case)[1].passed
            found[name] = time.perf_counter() - began - (hooks.compile_seconds() - compiled)
    return ", ".join(f"{name} {spent:.2f} s" for name, spent in found.items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["GEMMPROF_DATA_DIR"] = folder
        for check in (
            start,
            perf,
            memory,
            sampling,
            dump,
            study,
            sweep,
            tune,
            compare,
            two_files,
            discovery,
        ):
            if check.__name__ in sys.argv[1:] or not sys.argv[1:]:
                print(f"{check.__name__}: {check()}", flush=True)
