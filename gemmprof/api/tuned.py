"""Apply `--tuned`."""

from ..core.settings import Case


def with_tuned(case: Case) -> Case:
    return case
