"""Find the launch of a bare CUDA kernel: the file's own, or else one that trials bear out."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..backends.base import Binding
from ..backends.launch import DEFAULT_BLOCK, MOST_THREADS, check_launch
from ..core.convention import Convention, Launch
from ..core.errors import InputError, KernelError
from ..core.kernel import Dims, Kernel
from ..core.settings import Case
from ..core.storage import digest
from ..csyntax.threads import WARP
from ..native.cuda import CudaKernel
from ..worker import steps
from ..worker.blame import blaming
from .attempts import OF_A_LAUNCH, is_spoilt, unheard
from .launches import EXACT, default_launch, tiles_shared_out
from .prepare import bind, start_backend

if TYPE_CHECKING:
    from ..native.footprint import Footprint

MOST_FATAL = 6
# Too few threads leave holes. Too many may overrun shared memory, and so end the worker.
ROWS_OF_THREADS = ((32,), (64,), (128,), (256,), (512,), (1024,))
RECTANGLES = (DEFAULT_BLOCK, (8, 8), (32, 32), (32, 8), (32, 4), (64, 4), (16, 8), (32, 16))
BOXES = ((32, 2, 2), (32, 2, 4), (32, 4, 2))
USUAL_ROW = (256,)
OF_WARPS = ((128, 4), (64, 4), (32, 4))


def stated_launch(binding: Binding) -> Launch | None:
    """What the code says, with no trial. Unless it is the file's own, its grid is a guess."""
    function, given = binding.kernel.function, binding.settings.block
    owns = [function.own_launch(site, binding) for site in range(len(function.sites))]
    fitting = [
        (site, own) for site, own in enumerate(owns) if own.block and _same(own.block, given)
    ]
    for site, own in fitting:
        if own.grid:
            return Launch((), own.block, site=site)
    for site, own in fitting:
        return replace(default_launch(given or own.block), site=site)
    use, hints = function.thread_use(binding.params), function.launch_hints(binding.params)
    if given or hints.certain or use.suits_any_block:
        return default_launch(given or hints.block or DEFAULT_BLOCK)
    if use.block_axes == 1 and use.stated_threads:
        return default_launch((use.stated_threads[0],))
    return None


def _same(block: Dims, given: Dims | None) -> bool:
    return given is None or (*block, 1, 1)[:3] == (*given, 1, 1)[:3]


def find_launches(
    kernel: Kernel, case: Case, convention: Convention, can_try: bool
) -> list[Launch]:
    """For a row-major C, the likeliest first. There are none if neither code nor trials tell."""
    stated = stated_launch(bind(kernel, case, convention))
    is_whole = stated and (case.settings.grid or not stated.covers)
    trials = None
    if can_try and not case.settings.grid:
        steps.step(f"finding the launch shape of {kernel.name}", kernel=True)
        with contextlib.suppress(InputError):  # it takes no problem of that size
            if found := (trials := _Trials(kernel, case, convention)).run(stated):
                return found
    if stated:
        check_launch((1,), stated.block)
    if stated and is_whole:
        return [stated]
    if trials and not (case.settings.block or kernel.function.launch_hints({}).certain):
        raise trials.failure()
    return []


class _Trials:
    def __init__(self, kernel: Kernel, case: Case, convention: Convention) -> None:
        from ..native.footprint import SIDE, Scratch

        self.case, self.side = case, SIDE
        self.outcomes: dict[Dims, str] = {}  # by block, what its last trial showed
        self.function: CudaKernel = kernel.function
        square = replace(case.but(M=SIDE, K=SIDE, batch=1, op=None), N=SIDE)
        plain = replace(convention, layout={}, transpose=(), alpha=1.0, beta=0.0, launch=None)
        self.binding = bind(kernel, square, plain)
        self.backend = start_backend(kernel.backend, case.settings.device)
        self.use = self.function.thread_use(self.binding.params)
        with blaming(kernel.name, self.backend):
            self.scratch = Scratch(self.function, self.binding, self.backend)

    def run(self, stated: Launch | None) -> list[Launch]:
        site = stated.site if stated else None
        own = self.function.own_launch(site, self.binding) if site is not None else None
        shared = self.case.settings.dynamic_shared
        shared = own.shared_bytes if shared is None and own else shared
        is_open = shared is None and self.use.has_dynamic_shared_memory
        self.shared = self.scratch.most_shared_bytes if is_open else shared or 0
        launch, grid = stated, own and own.grid
        if not (stated and grid and self._covers_c(grid, stated.block)):
            by_block = (self._from_footprints(block) for block in self._blocks(stated))
            if not (launch := next(filter(None, by_block), None)):
                return []
            is_own_block = own and launch.block == own.block
            launch = replace(launch, site=site if is_own_block else None)
            grid = launch.grid(self.binding.problem)
        assert launch and grid
        for size in self.scratch.smaller_shared_sizes if is_open else ():
            self.shared, enough = size, self.shared
            if not self._covers_c(grid, launch.block):
                self.shared = enough
                break
        shared = self.shared if is_open else shared
        is_from_the_site = launch.site is not None and not is_open
        launch = launch if is_from_the_site else replace(launch, shared_bytes=shared or None)
        if is_open:  # it may hold a whole row, and so need more on a larger problem
            problem = self.case.problem()
            more = self.shared * -(-max(problem.M, problem.N, problem.K) // self.side)
            sizes = dict.fromkeys([self.shared, min(more, self.scratch.most_shared_bytes)])
            return [replace(launch, shared_bytes=size) for size in sizes]
        if launch.covers or len(grid) != 2 or any(self.side % blocks for blocks in grid):
            return [launch]
        # A program that only ever tried multiples of its tile, or squares, may round its grid down
        # or have its axes the wrong way round, although the kernel is right.
        tile = tuple(self.side // blocks for blocks in grid)
        return [launch, *(replace(launch, covers=axes, tile=tile) for axes in EXACT)]

    def failure(self) -> InputError:
        """It may be wrong, or we may not have found its launch."""
        tried = [f"  --block {','.join(map(str, k))}: {what}" for k, what in self.outcomes.items()]
        third = " It reads a third axis, which trials leave at 1." * self.use.reads_third_axis
        cause = f"No launch of {self.binding.kernel.name} gave the product at N={self.side}. Tried:"
        return InputError(
            "\n".join([cause, *tried]),
            f"Give its launch with --block and --grid, or name a function that launches it.{third}",
        )

    def _blocks(self, stated: Launch | None) -> Iterator[Dims]:
        blocks = [stated.block] if stated else []
        if not self.case.settings.block:
            blocks += BOXES if self.use.block_axes == 2 and self.use.reads_third_thread_axis else ()
            blocks += self._rectangles() if self.use.block_axes == 2 else self._rows()
        yield from (one for one in dict.fromkeys(blocks) if math.prod(one) <= MOST_THREADS)

    def _rows(self) -> list[Dims]:
        usual = [USUAL_ROW] if self.use.reads_block_size else []  # then one warp may do, but slowly
        return [*((count,) for count in self.use.stated_threads), *usual, *ROWS_OF_THREADS]

    def _rectangles(self) -> list[Dims]:
        numbers = sorted({n for n in self.binding.params.values() if type(n) is int and n > 1})
        hints = self.function.launch_hints(self.binding.params)
        tile, shared_out = hints.block, [block for block, _ in tiles_shared_out(hints)]
        squares = [(n, n) for n in numbers if n * n > WARP]
        quotients = sorted({a // b for a in numbers for b in numbers if not a % b and a > b})
        pairs = sorted(((x, y) for x in quotients for y in quotients), key=math.prod)
        blocks: list[Dims] = [
            *(OF_WARPS if self.use.uses_tensor_cores else ()),
            *shared_out,
            DEFAULT_BLOCK,
        ]
        blocks += [*filter(None, [tile]), *squares, *RECTANGLES]
        blocks += [pair for pair in pairs if not math.prod(pair) % WARP]
        for count in self.use.stated_threads:
            blocks += [(x, count // x) for x in (16, 32, 64, 8, 128) if not count % x]
        return sorted(blocks, key=lambda one: math.prod(one) not in self.use.stated_threads)

    def _from_footprints(self, block: Dims) -> Launch | None:
        """One block shows its tile, and a second along which axis of C the grid runs."""
        one = self._footprint((1,), block)
        if not (one and (one.is_right or self.case.settings.block)):
            return None
        if one.rows == one.columns == self.side:  # it strides over C, so any grid will do
            launch = default_launch(block)
        elif self.use.grid_axes == 1:
            launch = self._along_one_axis(one, block)
        elif (two := self._footprint((2, 1), block)) and two[:2] == (2 * one.rows, one.columns):
            launch = Launch(("M", "N"), block, (one.rows, one.columns))
        elif two and two[:2] == (one.rows, 2 * one.columns):
            launch = Launch(("N", "M"), block, (one.columns, one.rows))
        else:
            return None
        if len(launch.covers) == 2 and max(one[:2]) < self.side:  # the whole grid could stray far
            four = self._footprint((2, 2), block)
            if not four or four[:2] != (2 * one.rows, 2 * one.columns):
                return None
        is_whole = self._covers_c(launch.grid(self.binding.problem), block, one.is_right)
        return launch if is_whole else None

    def _along_one_axis(self, one: "Footprint", block: Dims) -> Launch:
        if one.rows == 1 and one.columns < self.side:
            return Launch(("M*N",), block, (one.columns,))
        if one.columns == self.side:
            return Launch(("M",), block, (one.rows,))
        if one.rows == self.side:
            return Launch(("N",), block, (one.columns,))
        return Launch(("M*N",), block, (one.rows, one.columns))

    def _covers_c(self, grid: Dims, block: Dims, must_be_right: bool = True) -> bool:
        found = self._footprint(grid, block)
        return bool(found and min(found[:2]) == self.side and (found.is_right or not must_be_right))

    def _footprint(self, grid: Dims, block: Dims) -> "Footprint | None":
        """None also if it fails. A launch that ends the worker is not made again."""
        key, fatal = OF_A_LAUNCH + digest([grid, block, self.shared]), self.case.fatal_attempts
        if key in fatal:
            self.outcomes[block] = fatal[key][0].splitlines()[0]
        if key in fatal or sum(one.startswith(OF_A_LAUNCH) for one in fatal) >= MOST_FATAL:
            return None
        steps.attempt(key)
        try:
            with blaming(self.binding.kernel.name, self.backend), unheard():
                found = self.scratch.footprint(grid, block, self.shared)
            self.outcomes[block] = _in_words(grid, found)
        except KernelError as error:
            if is_spoilt(self.backend):
                raise
            found, self.outcomes[block] = None, error.cause.splitlines()[0]
        steps.attempt(None)
        return found


def _in_words(grid: Dims, found: "Footprint | None") -> str:
    if not found:
        return f"A grid of {grid} filled no whole rectangle of C."
    values = "right" if found.is_right else "wrong"
    return f"A grid of {grid} filled {found.rows} by {found.columns} elements with {values} values."
