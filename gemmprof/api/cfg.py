from pathlib import Path
from typing import Any

from ..compiler.loops import hottest, rank
from ..compiler.parsers import read_dump
from ..core.errors import InputError, unknown
from ..core.graph import Graph, Graphs
from ..core.options import documented
from ..core.storage import check_output, slug
from ..readers.text import read_text
from ..render.graphs.layout import SUFFIXES, save_graph

LEVELS = ("bytecode", "ir", "ssa", "annotation", "llvm", "asm", "ptx", "sass")
DETAILS, VIEWS = (
    ("auto", "none", "source", "instructions", "full"),
    ("flow", "dominators", "post-dominators"),
)
MOST_PICTURES = 20


@documented
def cfg(
    file: str | Path | None = None,
    output: str | Path | None = None,
    *,
    kernel: Any = None,
    level: str | None = None,
    function: str | None = None,
    heat: bool = False,
    detail: str = "auto",
    show: str = "flow",
    error_paths: bool = False,
    **settings: Any,
) -> Graphs:
    """The control-flow graphs of a dump file, or of a kernel compiled now; drawn if `output`.

    `function` is a name, part of a name, or a number from the list. The graph with the hottest
    loop is drawn to `output`, and any others to files named after it.
    """
    for kind, value, known in (
        ("level", level, LEVELS),
        ("detail", detail, DETAILS),
        ("view", show, VIEWS),
    ):
        if value is not None and value not in known:
            raise unknown(kind, value, known)
    if (file is None) == (kernel is None):
        raise InputError("cfg needs one thing to draw.", "Give a dump file, or --kernel.")
    if output:
        check_output(output, [file], SUFFIXES)
    if file is None:
        from .kernel_graphs import kernel_graphs

        result = kernel_graphs(kernel, level, heat, settings)
    elif heat:
        raise InputError("A file cannot be run, so it has no heat.", "Use --kernel with --heat.")
    else:
        result = read_dump(read_text(file), str(file))
    result.graphs = _select(result.graphs, level if file else None, function)
    if output:
        from ..render.graphs.graph_dot import to_dot

        drawn = worth_drawing(result.graphs) if function is None else result.graphs
        if len(drawn) < len(result.graphs) or len(drawn) > MOST_PICTURES:
            drawn = drawn[-MOST_PICTURES:]
            result.warnings.append(
                f"Drew {len(drawn)} of {len(result.graphs)} graphs. "
                "--list shows them all, and --function picks one."
            )
        drawn = sorted(drawn, key=lambda graph: rank(hottest(graph)), reverse=True)
        for index, graph in enumerate(drawn, 1):
            path = Path(output)
            if index > 1:
                path = check_output(path.with_stem(slug(path.stem, index, graph.name)), [file])
            dot = to_dot(graph, detail, show, error_paths, result.warnings)
            result.pictures.append(save_graph(dot, path))
    return result


def worth_drawing(graphs: list[Graph]) -> list[Graph]:
    """Without Numba's helpers, and with only the last pass of each function."""
    own = [graph for graph in graphs if not graph.helper] or graphs
    last = {(g.level, g.name, g.symbol, id(g) if not g.stage else None): g for g in own}
    return list(last.values())


def _select(graphs: list[Graph], level: str | None, function: str | None) -> list[Graph]:
    if function is not None and str(function).isdecimal():
        if not 1 <= int(function) <= len(graphs):
            raise InputError(f"There is no graph {function}.", f"Choose from 1 to {len(graphs)}.")
        return [graphs[int(function) - 1]]
    chosen = [graph for graph in graphs if level in (None, graph.level)]
    if not chosen:
        levels = ", ".join(dict.fromkeys(graph.level for graph in graphs))
        raise InputError(f"The file has nothing at level {level}.", f"It has: {levels}.")
    if function is None:
        return chosen
    named = [graph for graph in chosen if function in (graph.name, graph.symbol)]
    named = named or [graph for graph in chosen if function in f"{graph.name} {graph.stage or ''}"]
    if not named:
        raise unknown("function", function, list(dict.fromkeys(g.name for g in chosen))[:30])
    return named
