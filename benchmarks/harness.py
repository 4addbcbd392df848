"""gemmprof's figures for C and CUDA C++ beside those of a plain program with the same build.

`harness.py cpu` compares times, `cache` L1 misses with cachegrind's, and `gpu` times on a GPU.
"""

import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import gemmprof
from gemmprof.native import compilers

EXAMPLES = Path(__file__).parents[1] / "examples/stacks"
ROUNDS = 11
IN_C = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
void KERNEL(int, const float *, const float *, float *);

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(int count, char **words) {
    int n = atoi(words[1]), calls = atoi(words[2]);
    float *m[3];
    for (int which = 0; which < 3; which++) {
        m[which] = aligned_alloc(4096, (4L * n * n + 4095) / 4096 * 4096);
        for (int i = 0; i < n * n; i++) m[which][i] = 0.5f + rand() % 512 / 1024.0f;
    }
    while (calls--) {
        memset(m[2], 0, 4L * n * n);
        double start = now();
        KERNEL(n, m[0], m[1], m[2]);
        printf("%.9f\n", now() - start);
    }
}
"""
IN_CUDA = r"""
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int count, char **words) {
    int n = atoi(words[1]), calls = atoi(words[2]);
    std::vector<float> host(n * n);
    float *m[3];
    for (auto &matrix : m) {
        for (auto &value : host) value = (0.5f + rand() % 512 / 1024.0f) * (rand() % 2 ? 1 : -1);
        cudaMalloc(&matrix, 4L * n * n);
        cudaMemcpy(matrix, host.data(), 4L * n * n, cudaMemcpyHostToDevice);
    }
    cudaEvent_t start, stop;
    cudaEventCreate(&start), cudaEventCreate(&stop);
    while (calls--) {
        CALL;  // keeps the GPU busy while the ten are queued
        cudaEventRecord(start);
        for (int i = 0; i < 10; i++) CALL;
        cudaEventRecord(stop);
        cudaEventSynchronize(stop);
        float ms;
        cudaEventElapsedTime(&ms, start, stop);
        printf("%.9f\n", ms / 1e4);
    }
    return cudaGetLastError();
}
"""


def plain_program(run, folder, text, *inputs):
    is_cuda = run.build.compiler.startswith("nvcc")
    compiler = compilers.compiler_for(compilers.CUDA if is_cuda else compilers.C)
    (main := Path(folder, "main.cu" if is_cuda else "main.c")).write_text(text)
    libraries = ["-L", Path(compiler.command[0]).parents[1] / "lib"] if is_cuda else []
    flags = [*shlex.split(run.build.flags), *libraries, "-o", Path(folder, "plain")]
    subprocess.run([*compiler.command, *flags, main, *inputs], check=True)
    return Path(folder, "plain")


def plain_seconds(program, N, calls):
    said = subprocess.run([program, str(N), str(calls)], capture_output=True, check=True).stdout
    return statistics.median(map(float, said.split()[1:]))


def compare_times(kernel, N, rounds, text, *inputs):
    def measured():
        return gemmprof.perf(str(EXAMPLES / kernel), N, counters="none", baseline=False, budget=0.5)

    with tempfile.TemporaryDirectory() as folder:
        run = measured()
        program, calls = plain_program(run, folder, text, *inputs), 0.5 / run.time.median_s
        calls = max(6, min(int(calls), 40 if run.machine.gpu else 400))
        pairs = [(run.time.median_s, plain_seconds(program, N, calls))]
        pairs += [
            (measured().time.median_s, plain_seconds(program, N, calls)) for _ in range(rounds - 1)
        ]
    ours, plain = (statistics.median(side) * 1e6 for side in zip(*pairs, strict=True))
    difference = statistics.median(a / b for a, b in pairs) - 1
    row = (f"`{kernel}`", run.build.compiler, N, f"{ours:,.1f} µs", f"{plain:,.1f} µs")
    print("|", " | ".join(map(str, row)), f"| {difference:+.1%} |", flush=True)


def on_the_cpu():
    for name, N in (("naive", 500), ("reordered", 128), ("reordered", 1000), ("tiled", 1024)):
        text = IN_C.replace("KERNEL", name)
        compare_times(f"own.c:{name}", N, ROUNDS, text, EXAMPLES / "own.c")


def on_the_gpu():
    tiles, own = (f'#include "{EXAMPLES / name}"\n' for name in ("tiles.cu", "own.cu"))
    solve = IN_CUDA.replace("CALL", "solve(m[0], m[1], m[2], n, n, n)")
    launch = "matmul<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(m[0], m[1], m[2], n, n, n)"
    compare_times("tiles.cu:solve", 1024, 1, tiles + solve)
    compare_times("tiles.cu:tiles", 4096, 1, tiles + solve)
    compare_times("own.cu:matmul", 2048, 1, own + IN_CUDA.replace("CALL", launch))


def against_cachegrind():
    """Valgrind has no AVX-512, so both get AVX2. Its second call is the one that is compared."""
    os.environ["CC"] = "clang"
    for name in ("naive", "reordered", "tiled"):
        for N in (450, 512):
            run = gemmprof.perf(
                f"{EXAMPLES / 'own.c'}:{name}",
                N,
                cc_flags="-march=haswell -gdwarf-4",
                cache="L1=32K:8,L2=256K:8",
                sample=False,
                baseline=False,
                reps=1,
            )
            ours = sum(run.counter(f"L1-dcache-{kind}-misses") for kind in ("load", "store"))
            with tempfile.TemporaryDirectory() as folder:
                text = IN_C.replace("KERNEL", name)
                program = plain_program(run, folder, text, EXAMPLES / "own.c")
                once, twice = (cachegrind_misses(program, name, N, calls) for calls in (1, 2))
            theirs = twice - once
            print(f"| `own.c:{name}` | {N} | {theirs:,} | {ours / theirs - 1:+.1%} |", flush=True)


def cachegrind_misses(program, function, N, calls):
    counts = program.with_name("counts")
    caches = ["--cache-sim=yes", "--D1=32768,8,64", "--LL=262144,8,64"]
    command = ["valgrind", "--tool=cachegrind", *caches, f"--cachegrind-out-file={counts}"]
    subprocess.run([*command, program, str(N), str(calls)], capture_output=True, check=True)
    text = counts.read_text()
    events = re.search(r"^events: (.*)", text, re.M)[1].split()
    rows = "".join(re.findall(rf"^fn={function}\n((?:\d.*\n)+)", text, re.M)).splitlines()
    return sum(int(row.split()[1 + events.index(e)]) for row in rows for e in ("D1mr", "D1mw"))


{"cpu": on_the_cpu, "gpu": on_the_gpu, "cache": against_cachegrind}[sys.argv[1]]()
