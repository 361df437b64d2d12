"""A minute's worth of the comparison in compare.py."""

import pytest
from differential import compare
from differential.operators import generate


@pytest.mark.parametrize("first", range(0, 120, compare.BATCH))
def test_random_graphs(first):
    failures = compare.check_batch(range(first, first + compare.BATCH))
    assert not [f"{name}: {fault}\n{text}" for name, fault, text, *_ in failures]


def test_a_failure_shrinks_to_the_node_at_fault(monkeypatch):
    graph = next(graph for graph in map(generate, range(100)) if len(graph.nodes) > 5)
    culprit = graph.nodes[3]
    monkeypatch.setattr(compare, "fault_of", lambda graphs, _: culprit in graphs[0].nodes)
    assert compare.shrink(graph, "native").nodes == [culprit]
