"""Which tensors of a model need a scale, and which of them have the same range."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType, Node, Value

from onnxfix.analysis import Facts
from onnxfix.calib.cache import is_usable
from onnxfix.ir.graph import attr, fed_inputs, input_at, inputs, is_op, reads_values, use_count
from onnxfix.ir.operators import RESHAPES
from onnxfix.ir.traversal import reachable, reads, walk
from onnxfix.targets.nms_plugins import NMS_PLUGINS

UNNAMED_PREFIXES = ("(Unnamed Layer", "ONNXTRT_")  # TensorRT's names for what it makes inside one node.
_FLOATS = (DataType.FLOAT, DataType.FLOAT16, DataType.BFLOAT16, DataType.DOUBLE)
_REARRANGING = (*RESHAPES, "DepthToSpace", "Dropout", "Expand", "Identity", "SpaceToDepth", "Tile", "Transpose")


def activations(model: ir.Model, facts: Facts) -> list[Value]:
    """The float tensors of the top graph that depend on the inputs' values, and not only on weights and shapes.

    The results of an NMS plugin are left out: it computes in float whatever the cache says.
    """
    reached = dict.fromkeys(fed_inputs(model.graph))
    for node in model.graph:
        passes_on = reads_values(node) and node.op_type not in NMS_PLUGINS
        if passes_on and any(value in reached for value in reads(node)):
            reached.update(dict.fromkeys(node.outputs))
    return [value for value in reached if value.name and use_count(value) and _may_be_float(value, facts)]


def _may_be_float(value: Value, facts: Facts) -> bool:
    """What a plugin gives is often of no declared type, and is nearly always float."""
    fact = facts.of(value)
    return fact.container is None and (fact.dtype is None or fact.dtype in _FLOATS)


def same_ranges(model: ir.Model, facts: Facts) -> Iterator[tuple[str, str]]:
    """Pairs of tensors that hold the same values, apart from order, repeats and zeros."""
    for node in walk(model.graph):
        if _keeps_range(node, facts) and (source := input_at(node, 0).name) and (result := node.outputs[0].name):
            yield source, result


def _keeps_range(node: Node, facts: Facts) -> bool:
    if is_op(node, "Cast"):
        return facts.dtype(input_at(node, 0)) in _FLOATS and facts.dtype(node.outputs[0]) in _FLOATS
    if is_op(node, "Gather") and (order := facts.small_constant(node.inputs[1])) is not None:  # As --bgr writes.
        size = (facts.shape(input_at(node, 0)) or ())[attr(node, "axis", 0) :][:1]
        return size == (order.size,) and sorted(order.flat) == list(range(order.size))
    if is_op(node, "Pad"):
        pads, fill = facts.ints(node, "pads"), facts.setting(node, "constant_value", 0)
        return pads is not None and min(pads, default=0) >= 0 and not isinstance(fill, Value) and not np.any(fill)
    if is_op(node, "Resize", "Upsample"):
        scales = facts.setting(node, "scales")
        grows = scales is not None and not isinstance(scales, Value) and np.size(scales) > 0 and np.min(scales) >= 1
        crops = attr(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
        return bool(grows) and attr(node, "mode", "nearest") == "nearest" and not crops
    return is_op(node, *_REARRANGING)


def spread(scales: Mapping[str, float], pairs: Iterable[tuple[str, str]]) -> dict[str, float]:
    """The scales, and for each other tensor that of the nearest one with the same range."""
    neighbours: dict[str, list[str]] = {}
    for first, second in pairs:
        neighbours.setdefault(first, []).append(second)
        neighbours.setdefault(second, []).append(first)
    found = dict(scales)
    usable = [name for name, scale in scales.items() if is_usable(scale)]
    for name in reachable(usable, lambda name: [other for other in neighbours.get(name, ()) if other not in scales]):
        for other in neighbours.get(name, ()):
            found.setdefault(other, found[name])
    return found


def completed(
    scales: Mapping[str, float], model: ir.Model, facts: Facts, pairs: Iterable[tuple[str, str]] = ()
) -> dict[str, float]:
    """`spread` over a model's own pairs and these, with a Concat taking the widest of its parts."""
    every_pair = [*same_ranges(model, facts), *pairs]
    found = spread(scales, every_pair)
    for node in walk(model.graph):
        if is_op(node, "Concat") and (name := node.outputs[0].name) and name not in found:
            parts = [found.get(value.name or "", 0) for value in inputs(node)]
            if all(map(is_usable, parts)):
                found[name] = max(parts)
    return spread(found, every_pair)
