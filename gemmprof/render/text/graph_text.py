"""Loop trees, and the results of `dump`, in the terminal."""

from rich.console import Console
from rich.tree import Tree

from ...compiler.loops import hottest
from ...core import units
from ...core.dumps import Dump
from ...core.graph import BlockId, Graph, Graphs, Loop
from .terminal import table, text

MOST_TREES, MOST_LOOPS = 8, 200


def graph_title(graph: Graph) -> str:
    counts = ((len(graph.blocks), "block"), (len(graph.edges), "edge"), (len(graph.loops), "loop"))
    level = f"{graph.level}, {graph.stage}" if graph.stage else graph.level
    return f"{graph.name} ({level}): {', '.join(units.plural(*count) for count in counts)}"


def loop_facts(loop: Loop) -> list[str]:
    """A loop's place, then what it does."""
    place = f"loop {loop.header}, depth {loop.depth}" + (f", line {loop.line}" if loop.line else "")
    width = loop.lanes and (f"{loop.lanes} lanes" if loop.lanes > 1 else "scalar")
    heat = loop.heat is not None and f"{units.percent(round(loop.heat, 4))} of the heat"
    kind = ", ".join(str(part) for part in (loop.role, width, heat) if part)
    mix = ", ".join(f"{count} {name}" for name, count in loop.mix.items())
    return [part for part in (place, kind, mix) if part]


def show_graphs(out: Console, result: Graphs) -> None:
    own = [graph for graph in result.graphs if not graph.helper] or result.graphs
    if len(own) > MOST_TREES or not result.pictures:
        rows = [
            (n, g.name, g.level, g.stage, len(g.blocks), len(g.loops))
            for n, g in enumerate(result.graphs[:1000], 1)
        ]
        out.print(table((">", "function", "level", "stage", ">blocks", ">loops"), rows))
        if not result.pictures:
            return
    for graph in own[-1:] if len(own) > MOST_TREES else own:
        root = Tree(text(graph_title(graph), "bold"))
        nodes: dict[BlockId | None, Tree] = {None: root}
        hot = hottest(graph)
        for loop in graph.loops[:MOST_LOOPS]:
            label = "; ".join([*loop_facts(loop), units.plural(len(loop.blocks), "block")])
            nodes[loop.header] = nodes[loop.parent].add(text(label, "bold red" * (loop is hot)))
        for count, what in (
            (len(graph.loops) - MOST_LOOPS, "more loops"),
            (len(graph.irreducible_edges), "irreducible edge(s), closing a cycle with two entries"),
            (len(graph.unreachable), "unreachable block(s)"),
        ):
            if count > 0:
                root.add(text(f"{count} {what}", "dim"))
        out.print(root)


def show_dump(out: Console, result: Dump) -> None:
    if result.diff is not None:
        for line in result.diff.splitlines() or ["No difference, apart from numbering."]:
            style = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")
            out.print(text(line, style), soft_wrap=True)
    elif result.passes is not None:
        rows = [(p.function, p.name, f"+{p.added}", f"-{p.removed}") for p in result.passes]
        out.print(table(("function", "pass", ">added", ">removed"), rows))
        out.print(text("`--passes NAME` shows what one did.", "dim"))
    else:
        stages = [(s.stage, f"{s.lines:,}", s.path, s.about) for s in result.stages]
        out.print(table(("stage", ">lines", "file", "holds"), stages))
