"""gemmprof's time for a kernel beside an independent timer's, on every stack that can run here."""

import os
import statistics
import sys
import timeit

os.environ.pop("OPENBLAS_CORETYPE", None)

from gemmprof import backends
from gemmprof.core import catalogue
from gemmprof.core.settings import Case
from gemmprof.measure import session
from gemmprof.measure.nvidia import cupti


def by_timeit(subject):
    return statistics.median(timeit.repeat(subject.call, number=1, repeat=41))


def by_cupti(subject):
    with cupti.recording() as spans:
        for _ in range(41):
            subject.call()
        subject.backend.synchronize()
    return statistics.median(span.duration_s for span in spans)


def by_events(make, between):
    """Ten calls behind a first, which keeps the GPU busy while they are queued."""

    def timer(subject):
        def once():
            start, stop = make(), make()
            subject.call()
            start.record()
            for _ in range(10):
                subject.call()
            stop.record()
            stop.synchronize()
            return between(start, stop) / 1e4

        return statistics.median(once() for _ in range(5))

    return timer


def by_numba_events(subject):
    from numba import cuda

    return by_events(cuda.event, cuda.event_elapsed_time)(subject)


def by_pycuda_events(subject):
    from pycuda.driver import Event

    return by_events(Event, Event.time_till)(subject)


def by_cupyx_benchmark(subject):
    from cupyx.profiler import benchmark

    return statistics.median(benchmark(subject.call, n_repeat=21, name="call").gpu_times[0])


def by_triton_do_bench(subject):
    from triton.testing import do_bench

    return do_bench(subject.call, return_mode="median") / 1e3


def by_opencl_events(subject):
    events = [subject.call() for _ in range(21)]
    events[-1].wait()
    return statistics.median(event.profile.end - event.profile.start for event in events) / 1e9


ROWS = [
    ("tiled", 512, by_timeit),
    ("packed", 1024, by_timeit),
    *(("cuda_register", N, by_cupti) for N in (128, 512, 2048)),
    ("cuda_shared", 2048, by_numba_events),
    ("cupy", 4096, by_cupyx_benchmark),
    ("triton_basic", 2048, by_triton_do_bench),
    ("pycuda_shared", 2048, by_pycuda_events),
    ("opencl_local", 1024, by_opencl_events),
]

if __name__ == "__main__":
    print(
        "| kernel | N | gemmprof | other timer | its time | difference |\n|---|---|---|---|---|---|"
    )
    for kernel, N, timer in ROWS:
        wanted = any(word in kernel for word in sys.argv[1:] or [""])
        if wanted and not backends.obstacle(catalogue.find(kernel).backend):
            settings = {"baseline": False, "counters": "none", "threads": 1, "budget": 0.5}
            pairs = []
            for _ in range(9 if timer is by_timeit else 1):  # in turn, since a CPU's speed drifts
                session.open_case(Case.of(kernel, N, settings), 0, False)
                session.time_alone(0)
                run, subject = session.finish(0), session.opened[0].series.subject
                pairs.append((run.time.median_s, timer(subject)))
            ours, theirs = sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]
            name = timer.__name__.removeprefix("by_").replace("_", " ")
            print(
                f"| `{kernel}` | {N} | {ours * 1e6:,.1f} µs | {name} | {theirs * 1e6:,.1f} µs | "
                f"{ours / theirs - 1:+.1%} |",
                flush=True,
            )
