"""Extraction from other projects' e-graphs, each answer costed again here."""

import csv
import json
import math
from graphlib import TopologicalSorter

import pytest

from bench.program import SHARED, onnxsat

TABLE = SHARED / "egraphs" / "reference.tsv"
ROWS = (
    list(csv.DictReader(TABLE.read_text().splitlines(), delimiter="\t")) if TABLE.exists() else []
)


def dag_cost(egraph, choices):
    """The cost of the chosen nodes that the roots reach, each counted once; a cycle raises."""
    nodes = egraph["nodes"]
    children = {}
    pending = list(egraph["root_eclasses"])
    while pending:
        eclass = pending.pop()
        if eclass in children:
            continue
        node = nodes[choices[eclass]]
        assert node["eclass"] == eclass
        children[eclass] = {nodes[child]["eclass"] for child in node.get("children", [])}
        pending.extend(children[eclass])
    TopologicalSorter(children).prepare()
    return sum(float(nodes[choices[eclass]].get("cost", 1.0)) for eclass in children)


def at_most(left, right):
    return left <= right or math.isclose(left, right, rel_tol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=[row["file"] for row in ROWS])
def test_extraction_is_valid_and_as_cheap_as_the_best_known(row):
    path, best_known = TABLE.parent / row["file"], float(row["best_known"])
    answer = json.loads(onnxsat("extract", path, "--time-limit", "30", "--json", "-", seconds=60))
    cost = dag_cost(json.loads(path.read_text()), answer["choices"])
    assert answer["cost"] == pytest.approx(cost, rel=1e-6)
    assert at_most(answer["lower_bound"], cost)
    assert at_most(cost, best_known)
    if row["optimal"] == "yes":
        assert at_most(best_known, answer["lower_bound"])
