"""Run a kernel beside a changed one, to learn whether advice helps."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import backends
from ..analysis.compare import compare
from ..analysis.context import Hunch
from ..core.errors import GemmprofError
from ..core.evidence import Trial
from ..core.kernel import describe
from ..core.reference import KernelRef
from ..core.settings import LONG_CALL_S, Case
from ..core.storage import as_text
from ..measure.race import FEWEST_ROUNDS, race
from ..worker.process import Worker

LONGEST_CALL_S, SMALLEST_SIZE = 0.4, 256  # a slower kernel gets a smaller problem for a hunch
BUDGET_S = 0.3
# A trial makes 14 calls or more. For a long call, this keeps them to a quarter of one.
HALVINGS_OF_A_LONG_CALL, SMALLEST_FOR_A_LONG_CALL = 2, 64


class Trials:
    """`worker` is for the kernel as it is, and for the changes that can share its process."""

    def __init__(self, case: Case, call_s: float, worker: Worker, is_thorough: bool) -> None:
        self.case = case.but(counters="none", cache=None)
        self.call_s, self.worker, self.is_thorough = call_s, worker, is_thorough
        self._known: dict[str, Trial] = {}

    def of_change(self, change: dict[str, Any]) -> Trial:
        return self._run(_title(change), self.case, _changed(self.case, change))

    def of_hunch(self, hunch: Hunch) -> Trial | None:
        if hunch.is_a_long_shot and not self.is_thorough:
            return None
        if hunch.edits and hunch.file != as_text(self.case.kernel.path or ""):
            return None  # only the kernel's own file is read anew
        before = self.case if self.is_thorough else self._cheap()
        after = _changed(before, hunch.change or {})
        if hunch.edits:
            after = replace(after, kernel=_edited(after.kernel, hunch.edits))
        title = " and ".join(filter(None, (hunch.title, _title(hunch.change or {}))))
        title += f", at N={before.N}" * (before.N != self.case.N)
        return self._run(title, before, replace(after, launch_values=hunch.launch_values))

    def _cheap(self) -> Case:
        case, halvings = self.case, 0
        while True:
            problem = case.problem()
            M, N, K = halves = problem.M // 2, problem.N // 2, problem.K // 2
            is_slow = self.call_s / 8**halvings > LONGEST_CALL_S and min(halves) >= SMALLEST_SIZE
            if not (is_slow or (halvings < HALVINGS_OF_A_LONG_CALL and self._spares_calls(halves))):
                break
            case, halvings = replace(case, N=N).but(M=M, K=K), halvings + 1
        return case.but(
            budget=min(BUDGET_S, case.settings.budget), reps=case.settings.reps and FEWEST_ROUNDS
        )

    def _spares_calls(self, sizes: tuple[int, ...]) -> bool:
        """Its calls are long ones on a CPU, and it is not known to refuse those sizes."""
        found = self.case.convention
        if not found or found.some_sizes_only or backends.stack(found.stack).memory != "host":
            return False
        fits = not any(size % (found.multiple_of or 1) for size in sizes)
        return fits and self.call_s >= LONG_CALL_S and min(sizes) >= SMALLEST_FOR_A_LONG_CALL

    def _run(self, title: str, before: Case, after: Case) -> Trial:
        if title not in self._known:
            self._known[title] = self._race(title, before, replace(after, is_one_of_many=True))
        return self._known[title]

    def _race(self, title: str, before: Case, after: Case) -> Trial:
        try:
            old, new = race([before, after], self.worker)
        except GemmprofError as error:
            return Trial(title, None, None, f"failed: {error.cause.splitlines()[0]}")
        for run in (new.run, old.run):
            if not run.time:
                return Trial(title, None, None, f"{run.status}: {run.verification.detail}")
        found = compare(
            old.run, new.run, ("", ""), (old.rounds, new.rounds), old.process == new.process
        )
        return Trial(title, found.speedup, found.ci95, found.in_words)


def _edited(kernel: KernelRef, edits: dict[int, str]) -> KernelRef:
    lines = Path(kernel.path or "").read_bytes().splitlines(keepends=True)
    for number, text in edits.items():
        lines[number - 1] = f"{text}\n".encode()
    return replace(kernel, text=b"".join(lines))


def _title(change: dict[str, Any]) -> str:
    plain = {name: value for name, value in change.items() if name != "params"}
    return describe(plain | change.get("params", {}))


def _changed(case: Case, change: dict[str, Any]) -> Case:
    plain = {name: value for name, value in change.items() if name not in ("params", "N")}
    params = case.settings.params | change.get("params", {})
    # A settled convention holds the layout, so another layout needs it found again.
    convention = None if "layout" in change else case.convention
    return replace(case, N=change.get("N", case.N), convention=convention).but(
        params=params, **plain
    )
