"""Run passes in rounds until the graph stands still, and make sure that it does."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx_ir as ir

from onnxfix.ir.traversal import graphs, walk
from onnxfix.rewrite import Pass, Workspace


class Stall(NamedTuple):
    """Rounds that went on changing the graph without lowering its cost."""

    useful_rounds: int  # Those before them.
    rewrites: list[str]  # What the last one applied.


def run_rounds(
    workspace: Workspace, passes: Sequence[Pass], run: Callable[[Pass, Workspace], None], limit: int | None = None
) -> Stall | None:
    """Run passes in order, again and again, until a round changes nothing or `limit` rounds have run.

    The cost is the errors left, then the Loops, then the nodes, then the weights. A round may fail to lower it once,
    since a lowering grows the graph for later rounds to shrink. Twice, with no new low in between, is a stall.
    """
    workspace.refresh()  # A step before the rounds may have settled a size, and so brought an error to light.
    idle_at: dict[str, int] = {}
    fewest_errors, useful, excused = workspace.errors_last_counted, 0, False
    smallest = size = _size(workspace.model)
    for number in itertools.count(1) if limit is None else range(1, limit + 1):
        start, before = workspace.revision, workspace.journal.counts()
        for step in passes:
            if idle_at.get(step.name) != (revision := workspace.revision):
                run(step, workspace)
                idle_at[step.name] = revision
        if workspace.revision == start:
            break
        if workspace.refresh():
            idle_at.clear()
        previous, size = size, _size(workspace.model)
        if size < smallest:
            smallest, useful, excused = size, number, False
        elif size >= previous and excused:
            workspace.blockers()  # Errors are counted only now, because that takes a walk through every rule.
            if workspace.errors_last_counted >= fewest_errors:
                return Stall(useful, workspace.journal.applied_since(before))
            fewest_errors, smallest, useful, excused = workspace.errors_last_counted, size, number, False
        elif size >= previous:
            excused = True
    return None


def _size(model: ir.Model) -> tuple[int, int, int]:
    operators = [node.op_type for node in walk(model.graph)]
    return operators.count("Loop"), len(operators), sum(len(graph.initializers) for graph in graphs(model.graph))
