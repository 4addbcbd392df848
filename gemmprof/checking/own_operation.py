"""An operation that a reference defines: its inputs, its right answer and its work."""

import copy
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend, HostArray, Slot, host_dtype
from ..backends.results import storage_dtype, to_host
from ..core import flops
from ..core.convention import input_role
from ..core.errors import InputError, KernelError
from ..core.kernel import Kernel
from ..core.problem import FORMATS, Problem
from ..core.recording import Product, Recording
from ..worker.blame import blaming
from ..worker.steps import aside
from .own_inputs import InputMaker, Inputs, is_float

COUNTED = "counted: the reference's products"


class Way(NamedTuple):
    """How the reference is run."""

    kernel: Kernel  # with its stack
    is_wide: bool  # in float64


class OwnOperation:
    def __init__(
        self,
        op: str,
        references: Sequence[Kernel],
        inputs: InputMaker,
        formula: str | float | None,
        start_backend: Callable[[str], Backend],
    ) -> None:
        """`references` has the one function for each stack that it may be for, the best first."""
        self.op, self.inputs, self.formula = op, inputs, formula
        self.name, self._references, self._start = references[0].name, references, start_backend
        self._way: Way | None = None
        self.at = lru_cache(maxsize=4)(lambda problem: Instance(self, problem))

    @property
    def way(self) -> Way:
        assert self._way
        return self._way

    def answer(self, inputs: Inputs) -> HostArray:
        if self._way:
            return self._run(self._way, inputs)
        errors = []
        for is_wide in (True, False):
            for kernel in self._references:
                try:
                    result = self._run(Way(kernel, is_wide), inputs)
                except KernelError as error:
                    errors.append(error)
                    continue
                self._way = Way(kernel, is_wide)
                return result
        remedy = "Mend it, or its --inputs."
        if self.inputs.is_fixed:
            remedy += f" Since {self.inputs.name} takes no problem, it must make all the inputs."
        raise InputError(f"The reference fails. {errors[-1].cause}", remedy)

    @cached_property
    def _widened(self) -> Any:
        """A model's weights too are in float64."""
        function = self._references[0].function
        model = getattr(function, "__self__", function)
        if not (hasattr(model, "state_dict") and hasattr(model, "double")):
            return function
        wide = copy.deepcopy(model).double()
        return wide if model is function else getattr(wide, function.__name__)

    def _run(self, way: Way, inputs: Inputs) -> HostArray:
        backend = self._start(way.kernel.backend)
        with (
            aside(f"running the reference {self.name}"),
            blaming(self.name, backend),
            np.errstate(all="ignore"),
        ):
            function = self._widened if way.is_wide else way.kernel.function
            returned = backend.call_on_copies(function, _widen(inputs) if way.is_wide else inputs)
            result = to_host(returned, "fiuVb")
        if result is None or not result.size:
            raise InputError(
                f"The reference {self.name} returns a {type(returned).__name__}.",
                "Make it return the right result, as one array.",
            )
        return result

    def products(self, inputs: Inputs) -> list[Product] | None:
        """Those that the reference makes; None if it has work in which none can be seen."""
        from ..watching import journal, watch

        self.answer(inputs)  # so that only the way that works is watched
        recording = Recording()
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            with watch.start(folder, 0, began):
                self.answer(inputs)
            journal.read_journal(Path(folder), time.perf_counter() - began, recording)
        is_whole = recording.products and not recording.others
        return recording.products if is_whole else None

    @cached_property
    def fixed(self) -> tuple[Problem, list[Product] | None]:
        anything, generator = Problem(1, 1, 1, op=self.op), np.random.default_rng(0)
        inputs = self.inputs.as_made(anything, generator)
        dtypes = [one.dtype.name for one in inputs.values() if is_float(one)]
        dtype = dtypes[0] if dtypes and dtypes[0] in FORMATS else "float32"
        if products := self.products(inputs):
            largest = max((one.problem for one in products), key=lambda sizes: sizes.flops)
            sizes = largest.M, largest.N, largest.K, largest.batch
        else:  # the sums are taken to be as long as the longest axis of an input
            *lead, columns = self.answer(inputs).shape or (1,)
            depth = max(max(np.shape(one), default=1) for one in inputs.values())
            sizes = math.prod(lead), columns, depth, 1
        return Problem(*sizes, dtype, self.op), products

    def fixed_problem(self, dtype: str | None) -> Problem:
        """That of its largest product, where the inputs have sizes of their own."""
        problem = self.fixed[0]
        return replace(problem, dtype=dtype or problem.dtype)


def _widen(inputs: Inputs) -> Inputs:
    return {name: v.astype(np.float64) if is_float(v) else v for name, v in inputs.items()}


class Instance:
    """The operation on one problem. Its numbers are those of the first draw, for every call."""

    def __init__(self, operation: OwnOperation, problem: Problem) -> None:
        self.operation, self.problem = operation, problem

    def draw(self, generator: np.random.Generator) -> Inputs:
        drawn = self.operation.inputs.draw(self.problem, generator)
        for name, role in self.roles.items():
            if role in self.numbers:
                drawn[name] = self.numbers[role]
            elif getattr(drawn.get(name), "shape", None) != self.input_slots[role].shape:
                raise InputError(
                    f"{self.operation.inputs.name} gives {name} another shape each time.",
                    "Let its shapes follow from the problem alone.",
                )
        return drawn

    def answer(self, inputs: Inputs) -> HostArray:
        """Whole operands are widened too, so that their sums cannot overflow."""
        if self.problem.format.result:
            operands = [name for name, role in self.roles.items() if role in ("A", "B")]
            inputs = inputs | {name: inputs[name].astype(np.float64) for name in operands}
        return self.operation.answer(inputs)

    def _first_draw(self) -> Inputs:
        return self.operation.inputs.draw(self.problem, np.random.default_rng(0))

    @cached_property
    def _kinds(self) -> dict[str, Any]:
        """A slot for each array, and the value of each number."""
        return {
            name: Slot(one.shape, one.dtype) if isinstance(one, np.ndarray) else one
            for name, one in self._first_draw().items()
        }

    @cached_property
    def roles(self) -> dict[str, str]:
        """By the reference's names. Its first two arrays are A and B."""
        operands = iter("AB")
        return {
            name: (isinstance(kind, Slot) and next(operands, None))
            or input_role(place, isinstance(kind, Slot))
            for place, (name, kind) in enumerate(self._kinds.items(), 1)
        }

    @cached_property
    def numbers(self) -> dict[str, Any]:
        return {self.roles[k]: v for k, v in self._kinds.items() if not isinstance(v, Slot)}

    @cached_property
    def input_slots(self) -> dict[str, Slot]:
        return {self.roles[k]: v for k, v in self._kinds.items() if isinstance(v, Slot)}

    @cached_property
    def slots(self) -> dict[str, Slot]:
        answer, number = self.answer(self._first_draw()), self.problem.format
        dtype = storage_dtype(number.result) if number.result else host_dtype(self.problem)
        if not is_float(answer):
            dtype = answer.dtype
        elif dtype.kind == "i" and (answer % 1).any():  # as after a scale
            dtype = np.dtype(np.float32)
        return self.input_slots | {"C": Slot(answer.shape, dtype)}

    @property
    def least_bytes(self) -> int:
        return sum(math.prod(one.shape) * one.dtype.itemsize for one in self.slots.values())

    @cached_property
    def flops(self) -> tuple[int, str] | None:
        """With where the count is from."""
        operation = self.operation
        if operation.formula is not None:
            return flops.evaluate(operation.formula, self.problem), f"modelled: {operation.formula}"
        is_fixed = operation.inputs.is_fixed
        products = operation.fixed[1] if is_fixed else operation.products(self._first_draw())
        return (
            (sum(one.calls * one.problem.flops for one in products), COUNTED) if products else None
        )
