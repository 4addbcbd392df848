"""How long gemmprof takes to answer, as a Markdown table.

python benchmarks/quick.py [PYTHON...]

Each PYTHON is an environment with another version of gemmprof, which takes turns with this one.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

os.environ.pop("OPENBLAS_CORETYPE", None)

MINE = f"{Path(__file__).resolve().parents[1]}/examples/mine.py:matmul"
ROUNDS = 3


def run(python, cache, command, kernel, N):
    """The seconds in all, and the document."""
    words = [python, "-P", "-m", "gemmprof", command, "--kernel", kernel, "--N", str(N), "--json"]
    began = time.perf_counter()
    output = subprocess.check_output(words, env=os.environ | {"GEMMPROF_CACHE_DIR": cache})
    return time.perf_counter() - began, json.loads(output)


def one_round(python, with_explain):
    with tempfile.TemporaryDirectory() as cache:
        for kernel, first in (("tiled", "with an empty cache"), ("packed", "first run")):
            for which in (first, "second run"):
                seconds = run(python, cache, "perf", kernel, 1024)[0]
                yield f"`perf --kernel {kernel} --N 1024`, {which} (s)", seconds
        if with_explain:
            start_up_s = run(python, cache, "explain", MINE, 64)[0]
            seconds, found = run(python, cache, "explain", MINE, 1024)
            yield "`explain` on `examples/mine.py`, N=64, taken as its start-up (s)", start_up_s
            yield "the same at N=1024 (s)", seconds
            calls = (seconds - start_up_s) / found["run"]["time"]["median_s"]
            yield "the same beyond its start-up, in calls of the kernel", calls


def main():
    pythons = [sys.executable, *sys.argv[1:]]
    table = defaultdict(lambda: defaultdict(list))
    for number in range(ROUNDS):
        for python in pythons[:: -1 if number % 2 else 1]:
            for what, value in one_round(python, with_explain=number == 0):
                table[what][python].append(value)
    print(f"| median of {ROUNDS}, and `explain` once | {' | '.join(['this', *pythons[1:]])} |")
    print("|---" * (1 + len(pythons)) + "|")
    for what, values in table.items():
        medians = [f"{statistics.median(values[python]):.1f}" for python in pythons]
        print("| " + " | ".join([what, *medians]) + " |")


if __name__ == "__main__":
    main()
