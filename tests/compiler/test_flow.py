from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.controlflow import CFGraph

import gemmprof
from gemmprof.compiler.flow import analyse
from gemmprof.core.graph import Block, Graph


def graph_of(count, edges):
    return analyse(Graph("f", "bytecode", [Block(n) for n in range(count)], sorted(edges)))


def numbas(count, edges):
    graph = CFGraph()
    for node in range(count):
        graph.add_node(node)
    for edge in edges:
        graph.add_edge(*edge)
    graph.set_entry_point(0)
    graph.process()
    return graph


@given(st.sets(st.tuples(st.integers(0, 8), st.integers(1, 9)), max_size=20))
def test_dominators_and_loops_agree_with_numba(edges):
    ours, theirs = graph_of(10, edges), numbas(10, edges)
    assert set(ours.unreachable) == theirs.dead_nodes()
    assert {b: a for a, b in ours.dominators} == {
        b: a for b, a in theirs.immediate_dominators().items() if a != b
    }
    if not ours.irreducible_edges:
        assert {loop.header: set(loop.blocks) for loop in ours.loops} == {
            h: loop.body for h, loop in theirs.loops().items()
        }


@given(st.sets(st.tuples(st.integers(0, 6), st.integers(1, 7)), max_size=10))
def test_post_dominators_agree_with_numba(more):
    edges = more | {(n, n + 1) for n in range(7)}
    above = {block: parent for parent, block in graph_of(8, edges).post_dominators}
    for block, expected in numbas(8, edges).post_dominators().items():
        chain = [block]
        while chain[-1] in above:
            chain.append(above[chain[-1]])
        assert set(chain) == expected


def test_a_cycle_with_two_entries_is_no_loop():
    graph = graph_of(3, {(0, 1), (0, 2), (1, 2), (2, 1)})
    assert graph.irreducible_edges and not graph.loops


def test_the_sample(samples):
    (graph,) = gemmprof.cfg(samples / "numba/tile_cfg.txt").graphs
    assert (len(graph.blocks), len(graph.edges)) == (19, 24)
    assert [(loop.header, loop.depth) for loop in graph.loops] == list(
        zip((60, 92, 124, 180, 236, 296), range(1, 7), strict=True)
    )


def test_every_sample_has_loops(samples):
    for path in (samples / "numba").iterdir():
        result = gemmprof.cfg(path)
        assert any(graph.loops for graph in result.graphs) and not result.warnings, path


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_pictures(root, suffix, start):
    gemmprof.cfg(root / "dumps/tile_demo_cfg.txt", f"g.{suffix}")
    assert Path(f"g.{suffix}").read_bytes().startswith(start)
