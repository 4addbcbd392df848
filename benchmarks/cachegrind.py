"""The cache model beside valgrind's cachegrind, as a Markdown table.

Cachegrind counts a whole process, so each kernel's misses are the difference between a process that
calls it three times and one that calls it once, halved. Valgrind has no AVX-512, so both sides
compile for AVX2. The kernels run on the same operands' addresses modulo a page.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}

KERNELS = ("naive", "transposed", "reordered", "tiled", "tiled2", "tiled B1=128", "tiled2 B1=128")
SIZES = (512, 450)
CACHE = "L1=32K:8,L2=256K:8"
VALGRIND = [
    *("valgrind", "--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=/dev/null"),
    *("--D1=32768,8,64", "--LL=262144,8,64", "--smc-check=all-non-file"),
]


def parts(label):
    name, _, tile = label.partition(" B1=")
    return name, {"B1": int(tile)} if tile else {}


def child(label, N, calls):
    """Compile, and then fork: only the copy's calls differ from one count to the next."""
    from gemmprof.core.settings import Case
    from gemmprof.measure.subject import Subject

    name, params = parts(label)
    subject = Subject(Case.of(name, N, {"threads": 1, "params": params}))
    subject.operands.renew()
    subject.call()
    for count in calls:
        began = time.perf_counter()
        if os.fork() == 0:
            for _ in range(count):
                subject.call()
            os._exit(0)
        os.wait()
        print(time.perf_counter() - began, flush=True)


def row(label, N):
    import gemmprof

    name, params = parts(label)
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        printed = subprocess.check_output(
            [*VALGRIND, sys.executable, __file__, label, str(N)], stderr=log
        )
        whole_s = time.perf_counter() - began
        log.seek(0)
        text = log.read().replace(",", "")
    began = time.perf_counter()
    run = gemmprof.perf(
        name,
        N,
        params=params,
        cache=CACHE,
        counters="simulated",
        sample=False,
        reps=1,
        baseline=False,
    )
    ours_s, cells = time.perf_counter() - began, []
    for theirs, ours in (("D1 ", "L1-dcache"), ("LLd", "LLC")):
        once, thrice = map(int, re.findall(rf"{theirs} misses: +(\d+)", text)[:2])
        expected = (thrice - once) / 2
        found = run.counter(f"{ours}-load-misses") + run.counter(f"{ours}-store-misses")
        cells += [f"{expected:,.0f}", f"{found / expected - 1:+.1%}"]
    whole_s -= sum(map(float, printed.split()))  # what is left compiles and calls once
    return f"| `{label}` | {N} | {' | '.join(cells)} | {whole_s / ours_s:.0f}x |"


if __name__ == "__main__":
    if sys.argv[1:]:
        child(sys.argv[1], int(sys.argv[2]), (1, 3))
    else:
        print("| kernel | N | L1 misses | model | last-level misses | model | model's speed |")
        print("|---|---|---|---|---|---|---|")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for line in pool.map(lambda job: row(*job), [(k, N) for k in KERNELS for N in SIZES]):
                print(line, flush=True)
