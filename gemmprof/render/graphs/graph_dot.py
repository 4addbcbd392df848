"""A graph as DOT. Nodes get generated names, and all of the dump's text is escaped."""

import math
from collections.abc import Iterable

import graphviz

from ...compiler.loops import hottest, innermost
from ...core import units
from ...core.graph import Block, BlockId, Graph, Loop
from ..text.graph_text import graph_title, loop_facts
from ..text.terminal import clean
from .fold import MOST_DRAWN, READABLE, View, fold, too_large

FONT = {"fontname": "Courier", "fontsize": "10"}
DEPTH_FILLS = ("#f3f8fc", "#e6f0f9", "#d9e9f6", "#cce1f2", "#bfd9ef", "#b2d2eb")
HOT, HOT_FILL, ENTRY_FILL, EXIT_FILL, BACK = "#D55E00", "#fde5d3", "#c9ecdf", "#e2e2e2", "#0072B2"
WIDTH = 76
MOST_LINES = {"source": 6, "instructions": 14, "hot": 32, "full": 400}


def label(lines: Iterable[str]) -> str:
    """Left-aligned lines, with nothing in them that Graphviz would interpret."""
    cut = (line if len(line) <= WIDTH else line[: WIDTH - 3] + "..." for line in lines)
    safe = (clean(line).expandtabs(2).replace("\\", "\\\\").replace("&", "&amp;") for line in cut)
    return str(graphviz.nohtml("".join(f"{line}\\l" for line in safe)))


def to_dot(
    graph: Graph,
    detail: str = "auto",
    show: str = "flow",
    error_paths: bool = False,
    warnings: list[str] | None = None,
) -> str:
    dot = graphviz.Digraph(
        graph_attr=FONT | {"labelloc": "t", "labeljust": "l", "nodesep": "0.3", "ranksep": "0.3"},
        node_attr=FONT | {"shape": "box", "style": "filled", "fillcolor": "white", "height": "0.3"},
        edge_attr={"arrowsize": "0.7", "color": "#444444"},
    )
    drawing = _Drawing(graph, detail)
    if show == "flow":
        view = fold(graph, error_paths, READABLE if detail == "auto" else MOST_DRAWN)
        drawing.flow(dot, view)
        key = ["dashed blue: back edge"] + ["dotted: irreducible"] * bool(graph.irreducible_edges)
        notes = [*view.notes, *key]
        if warnings is not None and any("folded" in note for note in view.notes):
            warnings.append(f"{graph.name}: {view.notes[-1]}; --detail source shows more.")
    else:
        if len(graph.blocks) > MOST_DRAWN:
            raise too_large(graph)
        for block in graph.blocks:
            drawing.node(dot, block, None)
        for above, below in graph.dominators if show == "dominators" else graph.post_dominators:
            dot.edge(drawing.names[above], drawing.names[below])
        notes = [f"tree of {show}"]
    heat = [f"heat is {graph.heat_source}"] if graph.heat_source else []
    dot.attr(label=label([graph_title(graph), *notes, *heat, ""]))
    return str(dot.source)


class _Drawing:
    def __init__(self, graph: Graph, detail: str) -> None:
        self.graph, self.detail, self.hot = graph, detail, hottest(graph)
        self.names = {block.id: f"b{n}" for n, block in enumerate(graph.blocks)}
        self.owner, self.exits = innermost(graph), set(graph.exits)
        self.unreachable = set(graph.unreachable)

    def flow(self, dot: graphviz.Digraph, view: View) -> None:
        clusters = {loop.header: self._cluster(loop) for loop in view.loops}
        home = {block: loop.header for loop in view.loops for block in loop.blocks}
        merged: dict[BlockId, list[Block]] = {}
        for block in self.graph.blocks:
            if block.id in view.shown_as:
                merged.setdefault(view.shown_as[block.id], []).append(block)
        for leader, members in merged.items():
            block = members[0]
            if len(members) > 1:
                heats = [member.heat for member in members if member.heat is not None]
                lines = tuple(sorted({line for member in members for line in member.lines}))
                block = Block(leader, lines=lines, heat=sum(heats) if heats else None)
            summary = view.summaries.get(leader)
            parent = clusters[home[leader]] if leader in home else dot
            self.node(parent, block, None if summary == 1 else summary)
        for loop in reversed(view.loops):
            (dot if loop.parent is None else clusters[loop.parent]).subgraph(clusters[loop.header])

        back, odd = set(self.graph.back_edges), set(self.graph.irreducible_edges)
        drawn: dict[tuple[BlockId, BlockId], dict[str, str]] = {}
        for edge in self.graph.edges:
            source, target = view.shown_as.get(edge[0]), view.shown_as.get(edge[1])
            loops_back = edge in back and target in clusters
            if source is None or target is None or (source == target and not loops_back):
                continue
            if loops_back:
                drawn[source, target] = {"color": BACK, "style": "dashed", "penwidth": "1.4"}
                drawn[source, target]["constraint"] = "false"  # control flows down the page
            else:
                drawn.setdefault((source, target), {"style": "dotted"} if edge in odd else {})
        for (source, target), style in drawn.items():
            dot.edge(self.names[source], self.names[target], **style)

    def _cluster(self, loop: Loop) -> graphviz.Digraph:
        hot = loop is self.hot
        cluster = graphviz.Digraph(f"cluster_{self.names[loop.header]}")
        cluster.attr(
            label=label(loop_facts(loop)),
            id=f"loop-{self.names[loop.header]}",
            style="filled",
            fillcolor=HOT_FILL if hot else DEPTH_FILLS[min(loop.depth, len(DEPTH_FILLS)) - 1],
            color=HOT if hot else "#7fa8c9",
            penwidth="3" if hot else "1",
        )
        return cluster

    def node(self, parent: graphviz.Digraph, block: Block, summary: Loop | int | None) -> None:
        roles = {
            "entry": (block.id == self.graph.entry, ENTRY_FILL),
            "exit": (block.id in self.exits, EXIT_FILL),
            "raises": (block.error, EXIT_FILL),
            "unreachable": (block.id in self.unreachable, "white"),
        }
        marks = {name: fill for name, (applies, fill) in roles.items() if applies}
        fill, title = next(iter(marks.values()), "white"), [*dict.fromkeys([str(block.id), *marks])]
        if block.heat and block.heat >= 0.001:
            fill = _heat_colour(block.heat)
            title.append(units.percent(block.heat))
        if isinstance(summary, Loop):
            lines = [*loop_facts(summary), f"({units.plural(len(summary.blocks), 'block')} folded)"]
        elif summary:
            span = f", lines {block.lines[0]} to {block.lines[-1]}" if block.lines else ""
            lines = ["  ".join(title), f"({summary} blocks{span})"]
        else:
            lines = ["  ".join(title), *self._contents(block)]
        parent.node(
            self.names[block.id],
            label(lines),
            id=self.names[block.id],
            fillcolor=fill,
            style="filled,dashed" if summary or "unreachable" in marks else "filled",
            penwidth="2" if "entry" in marks or "exit" in marks else "1",
        )

    def _contents(self, block: Block) -> list[str]:
        detail = self.detail
        code = [line for line in block.text.split("\n") if line and not line.startswith("del ")]
        if detail == "auto":
            compiled = self.graph.level in ("llvm", "asm", "ptx", "sass")
            in_hot = self.hot is not None and self.owner.get(block.id) is self.hot
            detail = "hot" if in_hot and (compiled or not self.graph.source) else "source"
        if detail == "none":
            return []
        if detail == "source":
            source = self.graph.source
            code = [f"{n}: {source[n].strip()}" for n in block.lines if n in source] or [
                units.plural(len(code), "instruction")
            ] * bool(code)
        most = MOST_LINES[detail]
        if len(code) > most:
            code[most - 2 : -1] = [f"... {len(code) - most + 1} more"]
        return code


def _heat_colour(share: float) -> str:
    """From white to orange; the root keeps small shares visible."""
    amount = math.sqrt(min(share, 1))
    return "#" + "".join(f"{round(255 + (full - 255) * amount):02x}" for full in (245, 135, 50))
