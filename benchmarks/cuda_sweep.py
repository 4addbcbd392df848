"""A sweep of 24 settings of a .cu kernel, beside Kernel Tuner verifying and timing the same.

Each is a whole process, and gets a source that no cache has seen. It needs a GPU and kernel_tuner.
"""

import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "examples/stacks/tiles.cu"
N, SAMPLES = 2048, 7
SPACE = {"ROWS": [1, 2, 4, 8], "COLUMNS": [2, 4, 8], "DEPTH": [8, 16]}


def by_gemmprof(file):
    import gemmprof

    study = gemmprof.sweep(f"{file}:tiles", N=N, params=SPACE, reps=SAMPLES)
    return [run.time.median_s for run in study.runs]


def by_kernel_tuner(file, language):
    import numpy as np
    from kernel_tuner import tune_kernel

    A, B = np.random.default_rng(0).standard_normal((2, N, N), "float32")
    results, _ = tune_kernel(
        "tiles",
        Path(file).read_text().partition("void solve")[0],
        (N, N),
        [A, B, np.zeros_like(A), *[np.int32(N)] * 3],
        SPACE | {"block_size_x": [16], "block_size_y": [16]},
        grid_div_x=["block_size_x", "COLUMNS"],
        grid_div_y=["block_size_y", "ROWS"],
        answer=[None, None, A @ B, None, None, None],
        atol=1e-2,
        iterations=SAMPLES,
        lang=language,
        quiet=True,
    )
    return [result["time"] / 1e3 for result in results]


def seconds_for(tool):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tiles.cu")
        file.write_text(f"{SOURCE.read_text()}\n".replace("sums", f"sums_{secrets.token_hex(4)}"))
        began = time.perf_counter()
        subprocess.run([sys.executable, "-P", __file__, tool, file], check=True, cwd=folder)
        return time.perf_counter() - began


if len(sys.argv) == 3:
    tool, file = sys.argv[1:]
    times = by_gemmprof(file) if tool == "gemmprof" else by_kernel_tuner(file, tool)
    assert len(times) == 24
    print(f"{tool}: the best setting takes {min(times) * 1e6:.0f} µs")
else:
    taken = {"gemmprof": [], "cupy": [], "cuda": []}  # the last two are Kernel Tuner's backends
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        for tool, seconds in taken.items():
            seconds.append(seconds_for(tool))
            print(f"  in {seconds[-1]:.1f} s", flush=True)
    for tool, seconds in taken.items():
        listed = ", ".join(f"{one:.1f}" for one in seconds)
        print(f"{tool}: {statistics.median(seconds):.1f} s ({listed})")
