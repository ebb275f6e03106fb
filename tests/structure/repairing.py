"""Repairing a model for a target, and showing that it worked."""

import onnx

from onnxfix import repair
from tests.helpers import assert_equivalent

SIZES = {"N": [2, 1, 3], "T": [5, 1, 4]}


def repaired(model, target="8.6", dims=SIZES, feeds=None, ranges=None, **options):
    result = repair(model, target=target, verify=False, **options)
    assert result.ok, (result.declined, [finding.message for finding in result.report.after.findings])
    assert_equivalent(model, result.model, dims=dims, feeds=feeds, ranges=ranges)
    return result


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from all_nodes(attribute.g)


def all_op_types(model):
    return [node.op_type for node in all_nodes(model.graph)]
