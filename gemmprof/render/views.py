"""Which renderer shows which document. Each is imported only when it is needed."""

from importlib import import_module
from typing import Any

from rich.console import Console

TEXT = {
    "Run": "run_text:show_run",
    "Roofline": "machine_text:show_roofline",
    "MachineReport": "machine_text:show_machine",
    "Ladder": "machine_text:show_ladder",
    "Checkup": "machine_text:show_checkup",
    "Dgemm": "dgemm_text:show_dgemm",
    "Dump": "graph_text:show_dump",
    "Explanation": "explain_text:show_explanation",
    "Comparisons": "study_text:show_comparisons",
    "Runs": "study_text:show_runs",
    "Study": "study_text:show_study",
    "Tuning": "study_text:show_tuning",
    "Plots": "study_text:show_plots",
    "NcuProfile": "gpu_text:show_ncu",
    "Timeline": "gpu_text:show_timeline",
    "Occupancy": "gpu_text:show_occupancy",
    "Graphs": "graph_text:show_graphs",
}


def _find(table: dict[str, str], document: Any) -> Any:
    kinds = [kind.__name__ for kind in type(document).__mro__ if kind.__name__ in table]
    if not kinds:
        return None
    module, _, function = table[kinds[0]].partition(":")
    return getattr(import_module(f".{module}", __package__), function)


def as_text(out: Console, document: Any) -> str:
    with out.capture() as captured:
        _find(TEXT, document)(out, document)
    return "\n".join(line.rstrip() for line in captured.get().rstrip().split("\n"))
