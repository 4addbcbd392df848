"""Dominators, post-dominators and natural loops. Nothing here recurses, so depth is no limit."""

from collections.abc import Sequence

from ..core.errors import InputError
from ..core.graph import Graph, Loop

DEEPEST_LOOP = 64  # every loop lists its blocks, so the cost is blocks times depth

Adjacency = Sequence[Sequence[int]]


def _search(successors: Adjacency, root: int) -> tuple[list[int], list[int], list[int]]:
    """Depth first: the preorder, each node's parent, and the last preorder place below it."""
    order, parent, last = [root], [-1] * len(successors), [-1] * len(successors)
    parent[root] = root
    stack = [(root, iter(successors[root]))]
    while stack:
        node, rest = stack[-1]
        for child in rest:
            if parent[child] < 0:
                parent[child] = node
                order.append(child)
                stack.append((child, iter(successors[child])))
                break
        else:
            last[stack.pop()[0]] = len(order) - 1
    return order, parent, last


def _reverse(successors: Adjacency) -> list[list[int]]:
    predecessors: list[list[int]] = [[] for _ in successors]
    for node, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(node)
    return predecessors


def immediate_dominators(successors: Adjacency, root: int) -> dict[int, int]:
    """Lengauer and Tarjan's algorithm. The root and unreachable nodes have no entry."""
    order, parent, _ = _search(successors, root)
    predecessors, place = _reverse(successors), {node: n for n, node in enumerate(order)}
    count = len(order)
    semi, best, ancestor, idom = list(range(count)), list(range(count)), [-1] * count, [0] * count
    waiting: list[list[int]] = [[] for _ in order]

    def lowest(start: int) -> int:
        path, node = [], start
        while ancestor[node] >= 0 and ancestor[ancestor[node]] >= 0:
            path.append(node)
            node = ancestor[node]
        for node in reversed(path):
            if semi[best[ancestor[node]]] < semi[best[node]]:
                best[node] = best[ancestor[node]]
            ancestor[node] = ancestor[ancestor[node]]
        return best[start]

    for n in range(count - 1, 0, -1):
        semi[n] = min(semi[lowest(place[p])] for p in predecessors[order[n]] if p in place)
        waiting[semi[n]].append(n)
        ancestor[n] = above = place[parent[order[n]]]
        while waiting[above]:
            node = waiting[above].pop()
            low = lowest(node)
            idom[node] = low if semi[low] < semi[node] else above
    for n in range(1, count):
        if idom[n] != semi[n]:
            idom[n] = idom[idom[n]]
    return {order[n]: order[idom[n]] for n in range(1, count)}


class _Ancestry:
    """Answers "is a above b?" in a search tree in constant time."""

    def __init__(self, children: Adjacency) -> None:
        self.order, _, self._last = _search(children, 0)
        self.place = {node: n for n, node in enumerate(self.order)}

    def above(self, a: int, b: int) -> bool:
        return self.place[a] <= self.place[b] <= self._last[a]


def analyse(graph: Graph) -> Graph:
    """Fill in everything that follows from the blocks and edges."""
    ids = [block.id for block in graph.blocks]
    index = {name: n for n, name in enumerate(ids)}
    graph.edges = list(dict.fromkeys(graph.edges))
    successors: list[list[int]] = [[] for _ in ids]
    for source, target in graph.edges:
        successors[index[source]].append(index[target])
    predecessors, search = _reverse(successors), _Ancestry(successors)
    exits = [n for n in search.order if not successors[n]]
    graph.entry, graph.exits = ids[0], [ids[n] for n in sorted(exits)]
    graph.unreachable = [name for n, name in enumerate(ids) if n not in search.place]

    idom = immediate_dominators(successors, 0)
    graph.dominators = [(ids[above], ids[n]) for n, above in idom.items()]
    end = len(ids)  # one imagined exit after the real ones
    after = immediate_dominators([*predecessors, exits], end)
    graph.post_dominators = [(ids[below], ids[n]) for n, below in after.items() if below != end]

    tree = _Ancestry(_reverse([[idom[n]] if n in idom else [] for n in range(end)]))
    latches: dict[int, list[int]] = {}
    graph.back_edges, graph.irreducible_edges = [], []
    for n in search.order:
        for to in successors[n]:
            if tree.above(to, n):
                latches.setdefault(to, []).append(n)
                graph.back_edges.append((ids[n], ids[to]))
            elif search.above(to, n):
                graph.irreducible_edges.append((ids[n], ids[to]))
    graph.loops = _loops(graph, latches, predecessors, tree)

    if any(block.error for block in graph.blocks):
        _spread_errors(graph, successors, exits)
    return graph


def _spread_errors(graph: Graph, successors: Adjacency, exits: list[int]) -> None:
    """Mark every block that is on no path from entry to exit that avoids the marked ones."""
    clear = [
        [] if block.error else [to for to in targets if not graph.blocks[to].error]
        for block, targets in zip(graph.blocks, successors, strict=True)
    ]
    normal = set(_search(clear, 0)[0]) & set(_search([*_reverse(clear), exits], len(clear))[0])
    for n, block in enumerate(graph.blocks):
        block.error = 0 in normal and n not in normal


def _loops(
    graph: Graph, latches: dict[int, list[int]], predecessors: Adjacency, tree: _Ancestry
) -> list[Loop]:
    """Natural loops, innermost first, each then standing in for its blocks."""
    owner: dict[int, int] = {}  # the nearest enclosing header; for a header, its parent loop's
    merged = list(range(len(predecessors)))

    def outermost(node: int) -> int:
        while merged[node] != node:
            merged[node] = merged[merged[node]]
            node = merged[node]
        return node

    headers = [n for n in tree.order if n in latches]
    for header in reversed(headers):
        stack = list(latches[header])
        while stack:
            node = outermost(stack.pop())
            if node != header:
                owner[node] = merged[node] = header
                stack += [p for p in predecessors[node] if p in tree.place]

    loops: dict[int, Loop] = {}
    inner: dict[int | None, list[int]] = {}
    for header in headers:
        parent = loops.get(owner.get(header, -1))
        depth = parent.depth + 1 if parent else 1
        if depth > DEEPEST_LOOP:
            raise InputError(
                f"{graph.name} nests loops more than {DEEPEST_LOOP} deep.",
                "That is past gemmprof's limit; dump a smaller function.",
            )
        loops[header] = Loop(graph.blocks[header].id, depth, [], parent.header if parent else None)
        inner.setdefault(owner.get(header), []).append(header)
    for n, block in enumerate(graph.blocks):
        current = n if n in loops else owner.get(n)
        while current is not None:
            loops[current].blocks.append(block.id)
            current = owner.get(current)

    ordered, stack = [], sorted(inner.get(None, []), reverse=True)
    while stack:
        ordered.append(loops[header := stack.pop()])
        stack += sorted(inner.get(header, []), reverse=True)
    return ordered
