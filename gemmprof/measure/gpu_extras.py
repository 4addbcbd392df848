"""What `perf` adds for a GPU: the launch's resources, transfers, and NVML's readings."""

import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends.base import Call, HostArray
from ..core import units
from ..core.errors import UnavailableError
from ..core.gpu import Copies, Transfers
from ..core.run import Run
from ..core.timeline import Span
from ..hardware.occupancy import theoretical_pct
from ..worker.steps import marked, step
from .clocks import WaitingClock
from .cpu import threads
from .nvidia import cupti, nvml
from .subject import Subject

SCATTERED = 0.5  # of the median, for the width of its interval
LARGEST_CPU_FLOPS = 1e13  # a larger product would keep the CPU busy for minutes


def add_all(run: Run, subject: Subject) -> None:
    on_cuda, in_full = subject.backend.memory == "cuda", subject.case.settings.baseline
    if on_cuda:
        add_launch(run, subject)
    if in_full and not (subject.operands.weights or subject.binding.own):
        add_transfers(run, subject)
    if in_full and on_cuda:
        add_activity(run, subject)


def add_launch(run: Run, subject: Subject) -> None:
    """The registers, shared memory and shape of the longest kernel that a call launches."""
    gpu, spans = run.machine.gpu, list[Span]()

    def record(call: Call) -> tuple[float, Any]:
        subject.backend.synchronize()
        with cupti.recording() as recorded:
            returned = call()
            subject.backend.synchronize()
        spans.extend(recorded)
        return 0.0, returned

    try:
        subject.checked_calls.make(1, record)
    except UnavailableError as error:
        run.warn("missing", f"No occupancy: {error.cause} {error.remedy}")
        return
    finally:
        subject.checked_calls.restore()
    launches = [span for span in spans if span.launch]
    if launches and gpu and (found := longest_of(launches).launch):
        found.cc = gpu.cc
        found.theoretical_pct = theoretical_pct(found)
        run.occupancy = found


def longest_of(kernels: list[Span]) -> Span:
    """A kernel that starts early waits for the one before it on its stream. That is no work."""
    ends: dict[str, float] = {}
    timed = []
    for span in sorted(kernels, key=lambda span: span.start_s):
        end = span.start_s + span.duration_s
        timed.append((end - max(span.start_s, ends.get(span.track, span.start_s)), span))
        ends[span.track] = end
    return max(timed, key=lambda pair: pair[0])[1]


def add_transfers(run: Run, subject: Subject) -> None:
    step("timing the transfers")
    assert run.time
    backend, operands, kernel_s = subject.backend, subject.operands, run.time.median_s

    def on_host_clock(action: Callable[[], Any]) -> float:
        def once() -> float:
            began = time.perf_counter()
            action()
            backend.synchronize()
            return time.perf_counter() - began

        return _median_of_a_few(once)

    cpu_s = _cpu_seconds(subject, on_host_clock)

    def copies(make: Callable[..., HostArray | None]) -> Copies | None:
        hosts = [make(memory.shape, memory.dtype) for memory in operands.memories]
        if any(host is None for host in hosts):
            return None
        for host, values in zip(hosts, operands.host_memories, strict=False):
            np.copyto(host, values)  # type: ignore[arg-type]
        pairs = list(zip(operands.memories, hosts, strict=True))
        with marked("upload"):
            up = on_host_clock(lambda: [backend.upload(*pair) for pair in pairs[:2]])  # type: ignore[arg-type]
        with marked("download"):
            down = on_host_clock(lambda: backend.download_into(*pairs[2]))  # type: ignore[arg-type]
        return Copies(up, down, cpu_s and cpu_s / (up + kernel_s + down))

    with subject.blamed():
        pageable, sizes = copies(np.empty), [host.nbytes for host in operands.inputs]
        assert pageable
        run.transfers = Transfers(
            upload_bytes=sum(sizes),
            download_bytes=math.prod(subject.problem.shapes[2]) * operands.dtypes[2].itemsize,
            pageable=pageable,
            pinned=copies(backend.pinned),
            host_clock_s=_on_the_hosts_clock(subject),
            cpu_s=cpu_s,
            speedup_over_cpu=cpu_s and cpu_s / kernel_s,
        )


def _on_the_hosts_clock(subject: Subject) -> float:
    clock = WaitingClock(subject.backend)
    seconds = _median_of_a_few(lambda: subject.checked_calls.make(1, clock.time))
    subject.checked_calls.restore()
    return seconds


def _median_of_a_few(sample: Callable[[], float]) -> float:
    """The first only warms up."""
    samples: list[float] = []
    while len(samples) < 2 or (len(samples) < 9 and sum(samples) < 0.3):
        samples.append(sample())
    return statistics.median(samples[1:])


def _cpu_seconds(subject: Subject, clock: Callable[[Callable[[], Any]], float]) -> float | None:
    """NumPy on every CPU. It has no fast 16-bit product, so those are done in float32."""
    if subject.problem.flops > LARGEST_CPU_FLOPS:
        return None
    threads.use(threads.USABLE, False)
    dtype = "float64" if subject.problem.dtype == "float64" else "float32"
    A, B = (np.asarray(host, dtype) for host in subject.operands.inputs)
    C = np.empty(subject.problem.shapes[2], dtype)
    operation = getattr(np, subject.problem.operation.function)
    return clock(lambda: operation(A, B, out=C))


def add_activity(run: Run, subject: Subject) -> None:
    step(f"watching the GPU run {subject.kernel.name}", kernel=True)
    assert run.time
    run.activity = activity = nvml.watch(
        subject, subject.backend.bus_id(), run.time.median_s, run.flops
    )
    if activity.other_processes:
        others = f"{activity.other_processes} other process{'es' * (activity.other_processes > 1)}"
        run.warn(
            "gpu", f"The GPU is shared with {others}, which can slow the kernel. See `nvidia-smi`."
        )
        # The others may be idle just now, and yet have scattered the times.
        low, high = run.time.ci95_s or (0, 0)
        is_scattered = high - low > SCATTERED * run.time.median_s
        if run.baseline and (is_scattered or subject.backend.is_shared()):
            name, run.baseline = run.baseline.kernel, None
            run.warn("busy", f"No comparison with {name}: other work on the GPU would distort it.")
    if activity.throttled:
        clock = (
            f" to {units.figure(activity.sm_clock_hz / 1e9)} GHz" if activity.sm_clock_hz else ""
        )
        run.warn(
            "gpu",
            f"Run back to back, it is throttled{clock} by {' and '.join(activity.throttled)}.",
        )
