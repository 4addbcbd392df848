"""What a row says beside its measurements: the kernel, the problem, and whether it was right."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..core.errors import InputError
from ..core.machine import Gpu, Machine
from ..core.problem import Problem
from ..core.run import IN_DOUBT, Run, Verification, WarningKind
from .cells import Cells
from .numbers import ABSENT
from .problems import dtype_named, op_in_name, op_named, sizes_in, without_product
from .row_run import RowRun
from .statuses import Outcome, outcome_of
from .titles import SIZES, size_order

# The roles that `facts_of` reads.
ROLES = (
    *("kernel", "backend", "threads", "vectorize", "reps", "host", "gpu", "error", "git_commit"),
    *("git_dirty", "cpu_wait", *SIZES, "shape", "batch", "dtype", "op", "note"),
)
ASSUMED_DTYPE = "The table has no dtype column, so float32 is assumed; --dtype gives another."
GUESSED = "The table lacks a size, so gemmprof takes"
ASSUMED_ADDITION = (
    "Kernels with 'add' in their names are taken for additions, C = A + B; "
    "a column `op` that says matmul makes them products."
)
ASSUMED_KIBI = "In a size such as 4K, K is taken for 1,024."
_IN_KIBI = re.compile(r"(1|2|4|8|16|32|64) ?[Kk]")
_problem = lru_cache(1 << 12)(Problem)  # rows are grouped quicker by one object than by equal ones


def facts_of(cells: Cells, given: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """The fields of the row's run. `given` describes the problem where the row does not."""
    if not (kernel := cells.text("kernel") or cells.columns.kernel):
        raise cells.wrong("the kernel has no name", "Write the name in every row.")
    run = RowRun(kernel=kernel)
    for note in notes:
        run.warn("assumed", note)
    settings = {"vectorize": cells.truth("vectorize"), "reps": cells.number("reps", True)}
    host, gpu = cells.text("host"), cells.text("gpu")
    known = {
        **{role: cells.text(role) or None for role in ("backend", "error", "git_commit")},
        "threads": cells.number("threads", True) or None,
        "settings": {name: value for name, value in settings.items() if value is not None} or None,
        "cpu_wait": cells.number("cpu_wait"),
        "git_dirty": cells.truth("git_dirty"),
        "machine": Machine(host or None, gpu=Gpu(gpu) if gpu else None) if host or gpu else None,
    }
    _add_outcome(run, cells)
    _add_problem(run, cells, given)
    return vars(run) | {name: value for name, value in known.items() if value is not None}


def _outcomes(cells: Cells) -> Iterator[tuple[int, Outcome | None]]:
    """What the row says in each column that can tell of a failure; None where that is unclear."""
    kinds = cells.columns.verdicts
    has_verdict = any(kind in ("status", "verdict") and cells.row[n] for n, kind in kinds.items())
    for index, kind in kinds.items():
        outcome = outcome_of(cells.row[index], kind)
        # Prose casts doubt on a verdict, and no more.
        yield index, None if kind == "note" and has_verdict and outcome != Outcome() else outcome


def says_it_failed(cells: Cells) -> bool:
    return any(outcome and outcome.status != "ok" for _, outcome in _outcomes(cells))


def _add_outcome(run: RowRun, cells: Cells) -> None:
    """One column that says the row failed outweighs all that say it passed."""
    outcomes = []
    for index, outcome in _outcomes(cells):
        title, text = cells.columns.titles[index], cells.row[index]
        if not outcome:
            said = f"{title}={text[:40]}"
            run.warn("assumed", f"{IN_DOUBT} {said} is a failure. It is read as none.")
        outcomes.append((outcome or Outcome(), f"the file says {title}={text[:200]}"))
    failed = next(((one, why) for one, why in outcomes if one.status != "ok"), None)
    verdicts = {one.passed for one, _ in outcomes}
    if failed:
        run.status = failed[0].status
        run.verification = Verification(False if False in verdicts else None, detail=failed[1])
    elif True in verdicts:
        run.verification = Verification(True, method="the file says so")


def _add_problem(run: RowRun, cells: Cells, given: dict[str, Any]) -> None:
    stated, matrix = _stated_sizes(run, cells)
    sizes = {name: given[name] for name in (*SIZES, "batch") if name in given} | stated
    said: dict[str, str] = {role: given[role] for role in ("dtype", "op") if role in given}
    said |= {r: cells.text(r) for r in ("dtype", "op") if cells.text(r).lower() not in ABSENT}
    op_text = said.get("op") or op_in_name(run.kernel)
    op, dtype = op_named(op_text), dtype_named(said.get("dtype", "float32"))
    if not (op and dtype):
        what = f"dtype '{said['dtype'][:40]}'" if op else f"operation '{op_text[:40]}'"
        _without_problem(run, stated | said, f"gemmprof does not know the {what}")
        return
    if matrix:
        known = stated if stated.keys() & set(SIZES) else sizes
        if not (sides := _sides_of(matrix, _order_of_sizes(cells), known, op)):
            reason = (
                "A shape gives two sizes of three, and neither --M, --K nor --columns the other"
            )
            _without_problem(run, {"shape": "x".join(map(str, matrix))}, reason)
            return
        stated |= sides
        sizes |= sides
    if not ("N" in sizes or stated.keys() & set(SIZES)):
        return
    N = sizes.get("N") or sizes.get("M") or sizes["K"]
    M, K = sizes.get("M", 1 if op == "gemv" else N), 1 if op == "add" else sizes.get("K", N)
    try:
        run.set_problem(_problem(M, N, K, sizes.get("batch", 1), dtype, op))
    except InputError as error:
        _without_problem(run, stated | said, error.cause.rstrip("."))
        return
    if cells.text("note"):
        run.warn("assumed", cells.text("note"))
    for kind, text in _assumptions(sizes, said, op):
        run.warn(kind, text)


def _stated_sizes(run: RowRun, cells: Cells) -> tuple[dict[str, int], tuple[int, ...]]:
    """The sizes by name, and the sides of a matrix where a cell gives only two."""
    sizes: dict[str, int] = {}
    matrix: tuple[int, ...] = ()
    for role in ("shape", *SIZES, "batch"):
        if not (text := cells.text(role)):
            continue
        is_number = role not in ("shape", "N") or cells.numbers.lenient(text) is not None
        if role != "batch" and (short := _IN_KIBI.fullmatch(text)):
            sizes["N" if role == "shape" else role] = 1024 * int(short[1])
            run.warn("assumed", ASSUMED_KIBI)
        elif not is_number and (several := sizes_in(text, _order_of_sizes(cells))):
            if len(several) == len(SIZES):
                sizes |= several
            else:
                matrix = tuple(several.values())
        elif (size := cells.number(role, True)) == 0 and role == "N":
            raise cells.wrong("N is 0")
        elif role == "N" and re.fullmatch(r"[1-9]\.000", text) and size < 1000:
            raise cells.wrong(f"N is {text}, which could be {size} or {size}000", "Drop the point.")
        elif size:
            sizes["N" if role == "shape" else role] = size
    return sizes, matrix


def _order_of_sizes(cells: Cells) -> str:
    roles = cells.columns.roles
    return size_order(cells.columns.titles[roles.get("shape", roles.get("N", 0))])


def _sides_of(
    matrix: tuple[int, ...], order: str, known: dict[str, int], op: str
) -> dict[str, int] | None:
    """Unless its title says, a matrix beside M is B, beside K it is C, and beside N it is A."""
    if known.keys() >= set(SIZES):
        return {}
    if len(order) == len(matrix):
        is_whole = op == "add" or matrix[0] == matrix[1] or {*known, *order} >= set(SIZES)
        return dict(zip(order, matrix, strict=True)) if is_whole else None
    if op == "add" or "K" in known or (matrix[0] == matrix[1] and "M" not in known):
        return dict(zip("MN", matrix, strict=True))
    names = "KN" if "M" in known else "MK" if "N" in known else None
    return dict(zip(names, matrix, strict=True)) if names else None


def has_guessed_size(run: Run, cells: Cells) -> bool:
    return bool(cells.text("note")) or any(text.startswith(GUESSED) for text in run.warnings)


def _without_problem(run: RowRun, described: dict[str, Any], reason: str) -> None:
    run.params = described
    without_product(run, reason)


def _assumptions(
    sizes: dict[str, int], said: dict[str, str], op: str
) -> list[tuple[WarningKind, str]]:
    found: list[tuple[WarningKind, str]] = []
    if "dtype" not in said:
        found.append(("assumed-dtype", ASSUMED_DTYPE))
    if op == "add" and "op" not in said:
        found.append(("assumed", ASSUMED_ADDITION))
    known = [name for name in "NMK" if name in sizes]
    is_square = known == ["N"] or (known == ["N", "M"] and sizes["M"] == sizes["N"])
    for name in SIZES:
        if name not in sizes and not is_square and op == "matmul":
            found.append(("assumed", f"{GUESSED} {name} as {known[0]}; --{name} gives another."))
    return found
