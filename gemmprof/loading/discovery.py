"""Find how a kernel is called, by trying its candidates on small problems in guarded memory.

A plain f(A, B, C) is tried at once on the problem itself. Any other kernel is first confirmed on
three different odd sizes or, failing that, on a square that is a multiple of the usual tiles.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Generic

from .. import backends
from ..backends.base import Binding
from ..backends.reach import names_in, python_function, reachable
from ..core.convention import SIZES, Convention
from ..core.errors import GemmprofError, InputError, KernelError, StartAfreshError, UnavailableError
from ..core.kernel import Kernel
from ..core.run import Verification
from ..core.settings import Case
from ..worker.blame import blaming
from .attempts import Attempts, Outcome, S, Shape
from .candidates import Candidates
from .describe import limits_of
from .hints import flag_that_would_help, list_of_attempts
from .prepare import bind, likeliest, load_case, problem_of
from .recognition import is_wanted
from .script import left_something_in_doubt

SMALL, SEVERAL_BLOCKS = (7, 11, 5), (37, 83, 53)
MOST_IN_FULL = 4  # attempts on the problem itself, after small ones have confirmed them
_SPELLINGS = {"float16": {"float16", "half"}, "bfloat16": {"bfloat16"}}


def discover(case: Case, make: Callable[[Binding], S]) -> tuple[S, Verification]:
    """What `make` gives for the kernel's convention, after its first check, and the verdict."""
    if (entry := case.kernel.builtin) and (obstacle := backends.obstacle(entry.backend)):
        raise obstacle
    kernels = load_case(case)
    if case.convention or case.kernel.builtin:
        binding = bind(kernels[0], case, likeliest(kernels[0], case))
        subject = make(binding)
        verdict = subject.first_check()
        subject.settle(binding.convention)
        if not verdict.passed:
            verdict.detail = " ".join([verdict.detail or "", *_caveats(binding.convention)])
        return subject, verdict
    return Search(case, kernels, make).run()


class Search(Generic[S]):
    def __init__(self, case: Case, kernels: list[Kernel], make: Callable[[Binding], S]) -> None:
        self.case, self.kernels, self.kernel = case, kernels, kernels[0]
        self.problem = problem_of(self.kernel, case)
        with blaming(self.kernel.name):
            self.candidates = Candidates(self.kernel, case, self.problem)
            self.first = self.candidates.all[0]
        self.attempts = Attempts(case, kernels, make)
        self.attempts.binding(self.first)  # bad parameters are refused before any attempt
        if obstacle := backends.obstacle(self.kernel.backend):
            raise obstacle
        stack = self.candidates.stack
        self.side = 32 if stack.interpreted else 128 if stack.memory == "host" else 256
        self.odd = self._shaped(SEVERAL_BLOCKS if self.candidates.launch_hints else SMALL)
        self.square = self._shaped((self.side,) * 3)

    def _shaped(self, shape: Shape) -> Shape:
        """A matrix-vector product stays one."""
        if not self.problem.operation.vector:
            return shape
        return (1, *shape[1:]) if self.problem.M == 1 else (shape[0], 1, shape[2])

    def run(self) -> tuple[S, Verification]:
        if self.candidates.needs_no_probe and self.attempts.outcome(self.first, None).right:
            return self._settled(self.first)
        confirmed: list[Convention] = []
        for convention in itertools.islice(self._confirmed(), MOST_IN_FULL):
            confirmed.append(convention)
            if found := self._right(convention, None):
                return self._settled(found)
        for convention in () if confirmed else self._last_resorts():
            if found := self._right(convention, None):
                failed_a_probe = self.candidates.can_be_probed
                return self._settled(replace(found, some_sizes_only=failed_a_probe))
        return self._failed(confirmed)

    def _settled(self, convention: Convention) -> tuple[S, Verification]:
        """Its attempt on the problem itself was the latest."""
        probes = [outcome for _, shape, outcome in self.attempts.made.values() if shape]
        overran = convention.returns and any(outcome.rubbish for outcome in probes)
        if overran and self.candidates.stack.instrumented:
            # Compiled code may have written past an array of its own, where we have no guard.
            raise StartAfreshError(replace(self.case, convention=convention))
        outcome, subject = self.attempts.outcome(convention, None), self.attempts.latest
        assert subject and outcome.verdict
        subject.settle(convention)
        return subject, outcome.verdict

    def _right(self, convention: Convention, shape: Shape | None) -> Convention | None:
        """The convention if it is right; or the same in a narrower format, if that is its fault."""
        outcome = self.attempts.outcome(convention, shape)
        if outcome.right:
            return convention
        if outcome.inaccurate and not (self.case.settings.dtype or convention.dtype):
            for dtype in self._narrower(convention, outcome):
                narrow = replace(convention, dtype=dtype, less_accurate=True)
                if self.attempts.outcome(narrow, shape).right:
                    return narrow
        return None

    def _narrower(self, convention: Convention, outcome: Outcome) -> list[str]:
        """Only on tensor cores, and in 16 bits only where the kernel's result or code says so."""
        order = [outcome.result_dtype, *self._formats_named, "tf32"]
        allowed = backends.stack(convention.stack).narrower
        return [dtype for dtype in dict.fromkeys(order) if dtype and dtype in allowed]

    @cached_property
    def _formats_named(self) -> list[str]:
        functions = filter(None, map(python_function, reachable(self.kernel.function)))
        own = [f for f in functions if f.__globals__ is _globals_of(self.kernel.function)]
        used = {name for function in own for name in names_in(function.__code__)}
        return [dtype for dtype, spellings in _SPELLINGS.items() if spellings & used]

    def _setups(self) -> Iterator[tuple[str, str | None]]:
        """Each stack and dtype that it may need: other stacks first, since those are cheaper."""
        stacks = [
            kernel.backend
            for kernel in self.kernels
            if not backends.obstacle(kernel.backend)
            and is_wanted(kernel.backend, self.case.settings)
        ]
        stacks = list(dict.fromkeys([self.kernel.backend, *stacks]))
        yield from ((stack, self.first.dtype) for stack in stacks)
        others = [] if self.case.settings.dtype else self.candidates.dtypes[1:]
        others.sort(key=lambda dtype: dtype not in self._formats_named)
        for stack, dtype in itertools.product(stacks, others):
            if dtype != "tf32" and dtype in backends.stack(stack).dtypes:
                yield stack, dtype

    def _families(self) -> list[list[Convention]]:
        """The candidates, in groups that get the same kinds of arrays, and so compile once."""
        groups: dict[str, list[Convention]] = {}
        for one in self.candidates.all:
            arrays = [name for name in one.roles if name not in one.scalars(self.problem)]
            groups.setdefault(repr((arrays, one.flat, one.batched)), []).append(one)
        return list(groups.values())

    def _is_worth_trying(self, family: list[Convention], stack: str, dtype: str | None) -> bool:
        """Another stack or dtype is tried after an error, never to excuse a wrong result."""
        # A verdict with a method has compared numbers: it left something like a result.
        ran = [
            (one, outcome)
            for one, _, outcome in self.attempts.made.values()
            if outcome.verdict and (outcome.verdict.method or not one.returns)
        ]
        if not ran:
            return True
        first = ran[0][0]
        if stack != first.stack:
            return False
        if dtype != first.dtype:
            return backends.stack(stack).raw_pointers and all(one.rubbish for _, one in ran)
        # Typed code that ran on one kind of array will not compile for another.
        same_kind = (family[0].flat, family[0].batched) == (first.flat, first.batched)
        return same_kind or not backends.stack(stack).instrumented

    def _confirmed(self) -> Iterator[Convention]:
        """The candidates that are right on a small problem, with their limits."""
        setups = self._setups() if self.candidates.can_be_probed else ()
        for (stack, dtype), family in ((s, f) for s in setups for f in self._families()):
            if not self._is_worth_trying(family, stack, dtype):
                continue
            right: list[Convention] = []
            for shape in (self.odd, self.square):
                for twins in self._by_call(family, shape):
                    convention = replace(twins[0], stack=stack, dtype=dtype)
                    if any(_only_returns_too(convention, other) for other in right):
                        continue
                    if found := self._right(convention, shape):
                        right.append(convention)
                        yield found if shape == self.odd else self._with_limits(found, twins)
                if right:
                    return

    def _by_call(self, candidates: list[Convention], shape: Shape | None) -> list[list[Convention]]:
        """Candidates in groups that make the very same call on this shape."""
        problem, groups = self.problem, dict[str, list[Convention]]()
        if shape:
            problem = replace(problem, M=shape[0], N=shape[1], K=shape[2])
        for one in candidates:
            grid = one.launch and one.launch.block and (one.launch.grid(problem), one.launch.block)
            call = replace(one, roles=one.roles | one.scalars(problem), launch=None)
            launch = grid or (one.launch if problem.M != problem.N else None)
            groups.setdefault(repr((call, launch)), []).append(one)
        return list(groups.values())

    def _with_limits(self, found: Convention, twins: list[Convention]) -> Convention:
        """It is right on one square. See whether it needs squares, or multiples of a tile."""

        def right(convention: Convention, *shape: int) -> bool:
            return self.attempts.outcome(convention, self._shaped((*shape,))).right  # type: ignore[arg-type]

        side, sizes = self.side, [role for role in found.roles.values() if role in SIZES]
        others = [one for one in self.candidates.all if _differ_in_launch(one, twins[0])]
        for twin in (*twins, *others):
            oblong = replace(found, roles=twin.roles, launch=twin.launch)
            if right(oblong, side, 3 * side, 2 * side):
                found, factors = oblong, (5, 3, 7)
                break
        else:
            named = [twin for twin in twins if "N" in twin.roles.values() and len(sizes) == 1]
            found, factors = replace(found, roles=(named or twins)[0].roles, square=True), (3, 3, 3)
            if right(found, *(max(self.odd),) * 3):
                return found
        tiles = [2**power for power in range(1, side.bit_length())]
        for tile in tiles:
            is_proved = tile == side and not found.square
            more = 8 if tile < 16 else 0  # a tiny problem may pass by luck
            if is_proved or right(found, *(tile * (factor + more) for factor in factors)):
                return replace(found, multiple_of=tile)
        return replace(found, some_sizes_only=True)

    def _last_resorts(self) -> list[Convention]:
        """For a kernel that is right only on large problems: the likeliest that run at all."""
        groups = [twins[0] for twins in self._by_call(self.candidates.all, None)]
        doubtful = self.candidates.doubt(self.first, confirmed=False)
        found = groups[: 3 if doubtful or not self.candidates.can_be_probed else 1]
        ran = [c for c, shape, one in self.attempts.made.values() if shape and one.verdict]
        setup = ran[0] if ran else self.first
        found = [replace(one, stack=setup.stack, dtype=setup.dtype) for one in found]
        return [*found, *filter(None, [self.candidates.usual])]

    def _failed(self, confirmed: list[Convention]) -> tuple[S, Verification]:
        """It is wrong, or it fails, or we do not know how to call it."""
        best = (confirmed or self._last_resorts())[0]
        outcome, name = self.attempts.outcome(best, None), self.kernel.name
        if isinstance(outcome.error, InputError | UnavailableError):
            raise outcome.error
        if not confirmed and not self._ever_ran and left_something_in_doubt():
            raise StartAfreshError(self.case.but(whole_file=True))
        is_oblong = len({self.problem.M, self.problem.N, self.problem.K}) > 1
        if best.square and is_oblong and sum(role in SIZES for role in best.roles.values()) == 1:
            raise InputError(f"{name} takes one size, so only squares.", "Leave out --M and --K.")
        shapes = [self.odd, self.square] if self.candidates.can_be_probed else []
        hint = None
        if outcome.inaccurate or not confirmed:
            hint = flag_that_would_help(self.attempts, best, shapes)
        doubt = None if hint or outcome.inaccurate else self.candidates.doubt(best, bool(confirmed))
        if doubt:
            raise InputError(
                f"No way to call {name} gave the product.\n{list_of_attempts(self.attempts)}", doubt
            )
        notes = [hint] if hint else _caveats(best)
        if confirmed and not hint and not self._was_fresh(best):
            # It may have kept something from the small problems, which would be our doing.
            raise StartAfreshError(replace(self.case, convention=best))
        if outcome.error:
            raise self._with_remedy(outcome.error, notes, tried=not (confirmed or hint))
        assert outcome.verdict
        subject = self.attempts.unchecked(best)
        subject.settle(best)
        return subject, replace(outcome.verdict, detail=" ".join([outcome.reason, *notes]))

    @property
    def _ever_ran(self) -> bool:
        return any(outcome.verdict for *_, outcome in self.attempts.made.values())

    def _was_fresh(self, convention: Convention) -> bool:
        """Its attempt on the problem itself came before any other."""
        key = self.attempts.key(convention, None)
        return key == next(iter(self.attempts.made)) or key in self.case.fatal_attempts

    def _with_remedy(self, error: GemmprofError, notes: list[str], tried: bool) -> GemmprofError:
        if tried:
            notes = [*notes, list_of_attempts(self.attempts), self.candidates.args_remedy]
        return KernelError(error.cause, "\n".join(filter(None, [error.remedy, *notes])))


def _caveats(convention: Convention) -> list[str]:
    """What may explain a failure."""
    partly = "Only what it needs was run of its file; --whole-file runs the rest."
    return list(
        filter(None, [limits_of(convention), partly if left_something_in_doubt() else None])
    )


def _globals_of(function: object) -> object:
    return getattr(python_function(function), "__globals__", None)


def _only_returns_too(convention: Convention, other: Convention) -> bool:
    return convention.returns and replace(convention, returns=False) == other


def _differ_in_launch(one: Convention, other: Convention) -> bool:
    blocks = [c.launch.block if c.launch else None for c in (one, other)]
    same_block = blocks[0] == blocks[1] or None in blocks
    return one != other and same_block and replace(one, launch=other.launch) == other
