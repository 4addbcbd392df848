"""Run an instrumented copy of the kernel, once, on one thread."""

import time
from dataclasses import replace
from typing import Any

from ...backends.base import Binding
from ...compiler.code_cache import optimised_ir
from ...compiler.instrument import Program, instrument
from ...compiler.relink import load_copy
from ...core import traffic
from ...core.errors import UnavailableError
from ...core.places import is_builtin
from ...core.profile import Simulation
from ...core.run import Counter, Run
from ...core.settings import LONG_CALL_S
from ...hardware.geometry import geometry
from ...native.compiled import CompiledFunction
from ...native.counted_copy import counted_copy
from ...native.listings import clang
from ...worker.steps import step
from ..subject import Subject
from . import tally, threads
from .cache_model import CacheModel
from .calls import intercepting, with_visible_calls

OPAQUE = "the kernel is opaque to the cache model: it runs no code that Numba compiled"
CONFLICT_BYTES = 256  # rows that are a multiple of this use at most a quarter of the sets
NO_SOURCE = "a library is opaque to the cache model; name the function in its source file"


def _clang(function: CompiledFunction) -> str:
    try:
        return str(clang(function))
    except UnavailableError as error:
        raise UnavailableError(
            f"the cache model reads clang's code. {error.cause} {error.remedy}".rstrip(".")
        ) from error


class Simulator:
    def __init__(self, subject: Subject) -> None:
        function = subject.kernel.function
        self._compiler = _clang(function) if isinstance(function, CompiledFunction) else None
        if not (subject.stack.instrumented or self._compiler):
            raise UnavailableError(NO_SOURCE if subject.case.kernel.is_native else OPAQUE)
        self.subject, self.program = subject, Program()
        ranges = [(array.ctypes.data, array.nbytes) for array in subject.operands.memories[:3]]
        self.model = CacheModel(geometry(subject.case.settings.cache), ranges)
        self.padded: Simulation | None = None  # the last run, as if its rows were padded
        self.results: list[Any] = []  # Numba's compile results for what was called, or the C copy
        self._copies: dict[int, Any] = {}

    def _call(self, function: Any, result: Any, arguments: tuple[Any, ...]) -> Any:
        if id(result) not in self._copies:
            runtime = replace(self.model.runtime, by_name=True)
            text = instrument(optimised_ir(result), self.program, runtime)
            try:
                self._copies[id(result)] = load_copy(
                    result, text, runtime.symbols, is_builtin(function)
                )
            except RuntimeError as error:
                cause = " ".join(str(error).split())[:200]
                raise UnavailableError(f"its LLVM IR could not be instrumented: {cause}") from error
            self.model.describe(self.program.sites)
            self.results.append(result)
        return self._copies[id(result)](*arguments)

    def _visible(self) -> Binding:
        """The kernel in a form whose calls are counted."""
        binding = self.subject.binding
        if not self._compiler:
            return with_visible_calls(binding)
        if not self.results:
            function, runtime = binding.kernel.function, self.model.runtime
            self.results = [counted_copy(function, function.values(binding), self.program, runtime)]
            self.model.describe(self.program.sites)
            threads.find_pools()  # it may have brought another OpenMP
        return replace(binding, kernel=replace(binding.kernel, function=self.results[0]))

    def _start(self, is_for_explain: bool) -> None:
        """Where rows may evict one another, a twin of the model shows what padding would do."""
        problem, settings = self.subject.problem, self.subject.case.settings
        row = max(n & -n for n in (problem.N, problem.K)) * problem.format.itemsize
        is_brief = is_for_explain and self.subject.call_s * self.subject.threads >= LONG_CALL_S
        alike = (not settings.cold, settings.sample, problem.flops)
        self.model.start(*alike, None, is_brief)
        if is_for_explain and row % CONFLICT_BYTES == 0:
            twin = CacheModel(self.model.caches, self.model.operands)
            twin.start(*alike, row, is_brief)
            twin.describe(self.program.sites)
            self.model.add_twin(twin)

    def run(self, is_for_explain: bool = False) -> Simulation:
        """Raises UnavailableError, with the reason, where the kernel cannot be seen into."""
        subject, settings, began = self.subject, self.subject.case.settings, time.perf_counter()
        step(f"simulating the caches for {subject.kernel.name}", kernel=True)
        self._start(is_for_explain)
        binding = self._visible()
        threads.use(1, False)  # the trace has one writer, so prange regions run in sequence
        visible = subject
        if binding is not subject.binding:
            visible = Subject(subject.case, binding, subject.operands)
        subject.operands.renew(subject.operands.timed_values)  # it has no reason to skip any work
        try:
            with intercepting(self._call):
                visible.run()
            verdict = visible.verify()
        finally:
            subject.activate()
        self.model.flush()
        if not verdict.passed:
            raise UnavailableError("on one thread, the instrumented kernel gave a wrong result")
        if not self.results:
            raise UnavailableError(OPAQUE)
        self.padded = tally.simulation(self.program, twin) if (twin := self.model.twin) else None
        result = tally.simulation(self.program, self.model)
        result.start = "cold" if settings.cold else "warm"
        result.compiler = self._compiler
        result.seconds = time.perf_counter() - began
        return result


_last: list[Simulator] = []


def _simulator(subject: Subject) -> Simulator:
    """The points of a sweep that differ only in their parameters share one instrumented copy."""

    def identity(one: Subject) -> object:
        built_with = one.binding.keywords if one.case.kernel.is_native else None
        return id(one.kernel.function), id(one.operands), one.case.settings.cache, built_with

    if not _last or identity(_last[0].subject) != identity(subject):
        _last[:] = [Simulator(subject)]
    _last[0].subject = subject
    return _last[0]


def add_simulated(run: Run, subject: Subject, is_for_explain: bool) -> Simulator | None:
    """Fill in the counters that the run lacks; with --cache, replace those of the real caches."""
    settings, simulator = subject.case.settings, None
    try:
        simulator = _simulator(subject)
        run.simulation = simulator.run(is_for_explain)
        run.traffic = traffic.simulated(run.simulation)
        found = tally.counters(run.simulation, subject.problem)
        if compiler := run.simulation.compiler:
            whose = f"of {compiler}'s code"
            found = {k: replace(one, reason=one.reason or whose) for k, one in found.items()}
    except UnavailableError as error:
        found = dict.fromkeys(tally.MAIN_COUNTERS, Counter.missing(error.cause))
    for name, counter in found.items():
        if run.counter(name) is None or settings.counters == "simulated" or settings.cache:
            run.counters[name] = counter
    return simulator if run.simulation else None
