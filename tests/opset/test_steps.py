"""The table of reviewed steps against onnx's own history."""

import collections

import onnx
import pytest

from onnxfix.errors import UsageError
from onnxfix.io import from_proto
from onnxfix.passes.opset import ADAPTERS, conversion, steps
from onnxfix.rewrite import Workspace
from onnxfix.targets import resolve_targets
from tests.helpers import parse
from tests.opset.moving import moved, single


def history():
    versions = collections.defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "" and schema.since_version <= steps.NEWEST_REVIEWED:
            versions[schema.name].append(schema.since_version)
    return {(op_type, version) for op_type, found in versions.items() for version in sorted(found)[1:]}


def test_every_step_of_the_opsets_we_claim_is_reviewed():
    assert sorted(history() - steps.KEPT - steps.ADAPTED) == []


def test_the_table_lists_only_real_steps_and_each_once():
    known = {step for step in steps.KEPT if step[1] < onnx.defs.onnx_opset_version()}

    assert sorted(known - history()) == []
    assert sorted(steps.KEPT & steps.ADAPTED) == []


def test_every_operator_with_an_adapted_step_has_an_adapter():
    assert {op_type for op_type, _ in steps.ADAPTED} <= {op_type for rule in ADAPTERS for op_type in rule.on}


def test_steps_are_found_in_both_directions():
    assert steps.steps_between("Resize", 10, 17) == steps.steps_between("Resize", 17, 10) == {11, 13}
    assert steps.steps_between("Resize", 9, 12) == {10, 11}
    assert steps.steps_between("Resize", 13, 17) == set()


@pytest.mark.parametrize("op_text", ["Relu(x)", "Softmax(x)"])
def test_a_step_that_nobody_reviewed_blocks_the_move(op_text, monkeypatch):
    monkeypatch.setattr(conversion, "KEPT", steps.KEPT - {("Relu", 13), ("Softmax", 11)})

    with pytest.raises(UsageError, match=r"does not know how \w+ changed in opset 1"):
        moved(single(op_text, 10), 13)


@pytest.mark.parametrize(
    ("node", "source", "target", "stays"),
    [
        ("Add(x, x)", 17, 13, True),
        ("LeakyRelu<alpha = 0.5>(x)", 13, 17, True),
        ("Add(n, n)", 17, 13, False),  # int8 came with opset 14.
        ("ArgMax<axis = -1>(x)", 13, 10, False),
        ("ArgMax<select_last_index = 0>(x)", 13, 11, False),
        ("Softmax(x)", 11, 13, False),
    ],
)
def test_a_node_stays_in_place_only_if_the_new_opset_spells_it_the_same(node, source, target, stays):
    model = from_proto(parse(f"(float[2,3,4] x, int8[2] n) => (y) {{ y = {node} }}", target))
    workspace = Workspace(model, resolve_targets("8.6"))
    model.graph[0].version = source

    assert conversion.Conversion(model.graph[0], workspace.facts, workspace.builder()).is_already_written() == stays
