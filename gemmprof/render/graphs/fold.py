"""Cut a graph down until it can be read, keeping the way to its hottest loop whole."""

from dataclasses import dataclass, field

from ...compiler.loops import hottest, innermost
from ...core import units
from ...core.errors import InputError
from ...core.graph import BlockId, Graph, Loop

READABLE = 45  # blocks; past this, folding begins
MOST_DRAWN, MOST_EDGES = 600, 2400  # past these the layout takes minutes, and nobody can follow it


@dataclass
class View:
    shown_as: dict[BlockId, BlockId]  # for each visible block: itself, or the one standing for it
    loops: list[Loop]  # those still drawn as clusters
    summaries: dict[BlockId, Loop | int] = field(default_factory=dict)  # a loop, or so many blocks
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(set(self.shown_as.values()))


def fold(graph: Graph, error_paths: bool, limit: int) -> View:
    hidden = set() if error_paths else {block.id for block in graph.blocks if block.error}
    shown = {block.id: block.id for block in graph.blocks if block.id not in hidden}
    view = View(shown, [loop for loop in graph.loops if loop.header in shown])
    if hidden:
        view.notes.append(f"{units.plural(len(hidden), 'block')} of error paths hidden")
    before, hot = view.size, hottest(graph)
    if view.size > limit:
        _fold_straight_code(graph, view, hot)
    if view.size > limit:
        _fold_other_loops(view, hot)
    if view.size > limit:
        _fold_by_level(graph, view, hot)
    if view.size < before:
        view.notes.append(f"{before} blocks folded into {view.size}")
    edges = {(view.shown_as.get(a), view.shown_as.get(b)) for a, b in graph.edges}
    if view.size > MOST_DRAWN or len(edges) > MOST_EDGES:
        raise too_large(graph)
    return view


def too_large(graph: Graph) -> InputError:
    return InputError(
        f"{graph.name} is too large to draw: the limit is {MOST_DRAWN} blocks and "
        f"{MOST_EDGES} edges after folding.",
        "--list and --json still work.",
    )


def _fold_straight_code(graph: Graph, view: View, hot: Loop | None) -> None:
    """Merge each block into its immediate dominator, where both are directly in the same loop."""
    owner, counts = innermost(graph), dict[BlockId, int]()
    for above, block in graph.dominators:  # dominators come before the blocks below them
        same = owner.get(above) is owner.get(block) and (hot is None or owner.get(block) is not hot)
        if (
            same
            and above in view.shown_as
            and block in view.shown_as
            and block not in graph.exits[:8]
        ):
            view.shown_as[block] = leader = view.shown_as[above]
            counts[leader] = counts.get(leader, 1) + 1
    view.summaries |= counts


def _around(view: View, hot: Loop | None) -> set[BlockId | None]:
    """The headers of the hot loop and of those around it."""
    return {loop.header for loop in view.loops if hot and hot.header in loop.blocks} | {None}


def _fold_other_loops(view: View, hot: Loop | None) -> None:
    kept = _around(view, hot)
    for loop in view.loops:
        if loop.header not in kept and loop.parent in kept:
            view.shown_as |= {block: loop.header for block in loop.blocks if block in view.shown_as}
            view.summaries[loop.header] = loop
    view.loops = [loop for loop in view.loops if loop.header in kept]


def _fold_by_level(graph: Graph, view: View, hot: Loop | None) -> None:
    """One box for everything directly in each remaining loop."""
    level = {block: loop.header for loop in view.loops for block in loop.blocks}
    small = hot is not None and len(hot.blocks) <= READABLE
    counts: dict[BlockId, int] = {}
    for block in view.shown_as:
        if not (hot and small and level.get(block) == hot.header):
            view.shown_as[block] = leader = level.get(block, graph.blocks[0].id)
            counts[leader] = counts.get(leader, 0) + 1
    view.summaries = dict(counts)
