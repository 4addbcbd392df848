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
    "Graphs": "graph_text:show_graphs",
}


def _find(table: dict[str, str], document: Any) -> Any:
    kinds = [kind.__name__ for kind in type(document).__mro__ if kind.__name__ in table]
    if not kinds:
        return None
    module, _, function = table[kinds[0]].partition(":")
    return getattr(import_module(f".{module}", __package__), function)


def show(out: Console, document: Any) -> None:
    _find(TEXT, document)(out, document)
