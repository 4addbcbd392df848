"""The worker's main task: verify, time and count one kernel."""

import math
from dataclasses import replace

from ..core.catalogue import ALIASES
from ..core.derived import derive
from ..core.errors import GemmprofError
from ..core.reference import refer
from ..core.run import Baseline, Counter, Run
from ..core.settings import Case
from ..hardware import system
from ..worker.steps import step
from . import gpu_extras
from .cpu import threads
from .cpu.counters import Counters
from .record import finish_run, start_run
from .subject import Subject
from .timing import Series, interleave

COUNTING_S = 0.1  # long enough for multiplexed events each to get several turns
_last: list[Subject] = []  # keeps the operands for the next point of a study


def perf(case: Case) -> Run:
    run, subject = measure(case)
    if run.time and subject.on_host and case.settings.simulates:
        from .cpu.simulate import add_simulated

        add_simulated(run, subject)
    derive(run.counters)
    return run


def measure(case: Case) -> tuple[Run, Subject]:
    if _last and _last[0].problem != case.problem():
        _last.clear()
    subject = Subject(case)
    _last[:] = [subject]
    run = start_run(subject, subject.first_check())
    if not run.verification.passed:
        return run, subject

    series = Series(subject)
    peer = _peer(subject, run) if case.settings.baseline else None
    counting = subject.on_host and case.settings.counters != "none"
    counters = Counters(case.settings.events) if counting else None
    if series.slow:
        series.around = counters
    interleave(series, peer)
    if not finish_run(run, series):
        if counters:
            counters.close()
        return run, subject

    if peer:
        median = peer.timing().median_s
        assert run.time
        ratio = median / run.time.median_s
        name = peer.subject.kernel.name + " float16" * bool(subject.operands.weights)
        run.baseline = Baseline(name, median, subject.problem.flops / median / 1e9, ratio)
    if counters:
        run.counters = count(series, counters)
    if run.machine.gpu:
        on_cuda = subject.backend.memory == "cuda"
        if on_cuda:
            gpu_extras.add_launch(run, subject)
        if case.settings.baseline and not subject.operands.weights:
            gpu_extras.add_transfers(run, subject)
        if case.settings.baseline and on_cuda:
            gpu_extras.add_activity(run, subject)
    return run, subject


def _peer(subject: Subject, run: Run) -> Series | None:
    """The vendor library on the same operands and threads."""
    name = subject.backend.baseline + ("_add" if subject.problem.op == "add" else "")
    entry = subject.case.kernel.builtin
    if not subject.backend.baseline or (entry and ALIASES.get(entry.name, entry.name) == name):
        return None
    case = replace(subject.case, kernel=refer(name)).but(
        params={},
        tuned=False,
        threads=subject.threads,
        op=subject.problem.op,
        backend=None,
        dtype=subject.problem.dtype,
    )
    try:
        peer = Subject(case)
        verdict = peer.first_check()
    except GemmprofError as error:
        run.warnings.append(f"No comparison with {name}: {error.cause}")
        return None
    if not verdict.passed:
        run.warnings.append(f"No comparison with {name}, whose result is wrong: {verdict.detail}")
        return None
    if peer.on_host and (handicap := system.blas_warning()):
        run.warnings.append(handicap)
    return Series(peer)


def count(series: Series, counters: Counters) -> dict[str, Counter]:
    """A slow kernel was counted while it was timed; a fast one gets a stretch of its own."""
    if series.around:
        return counters.finish(len(series.samples))
    subject = series.subject
    step(f"counting events in {subject.kernel.name}", kernel=True)
    if subject.threads > 1:
        threads.settle()
    subject.activate()
    calls = math.ceil(COUNTING_S / series.timing().median_s)
    if subject.case.settings.cold:
        calls = min(calls, 5)
        for _ in range(calls):
            subject.sample(1, counters)
    else:
        subject.sample(1)
        subject.sample(calls, counters)
    return counters.finish(calls)
