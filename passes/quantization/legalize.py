"""Quantization as TensorRT takes it: symmetric INT8 pairs where that is exact, and otherwise imitated in float."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from onnx_ir import DataType, Node, Value

from onnxfix.analysis import Facts
from onnxfix.ir.graph import constant_tensor, input_at, inputs, is_op, produced_by, use_count
from onnxfix.ir.operators import QUANTIZERS, RESHAPES
from onnxfix.ir.traversal import downstream, walk
from onnxfix.passes.quantization import operators
from onnxfix.passes.quantization.parameters import (
    Quantization,
    int8_node,
    int8_pair,
    quantized_steps,
    steps_of,
    stored_from,
)
from onnxfix.report.findings import Finding
from onnxfix.rewrite import Builder, Decline, Replacement, Rule, Workspace, need
from onnxfix.rewrite.constraint_set import ConstraintSet
from onnxfix.rewrite.driver import live_nodes
from onnxfix.rewrite.idioms import cast, dtype_of
from onnxfix.rewrite.legality import Legalizer, call
from onnxfix.rewrite.retype import converted
from onnxfix.rewrite.weights import derived
from onnxfix.rewrite.whole_numbers import is_our_cast
from onnxfix.targets.capabilities import EXPLICIT_QUANTIZATION
from onnxfix.targets.constraint import CONSTRAINTS

NAME = "quantization"
SUMMARY = "Write quantization as symmetric INT8 pairs where that is exact, and otherwise imitate it in float."
REQUANTIZE = "requantize-symmetric"
REQUANTIZE_SUMMARY = "With --allow: keep asymmetric Q/DQ in INT8, on a coarser symmetric grid that covers its range."
RULES = ConstraintSet("deconv-kernel-not-constant", *(name for name in CONSTRAINTS if name.startswith("qdq-")))
_ALLOWING = (REQUANTIZE, *ConstraintSet("qdq-unsigned", "qdq-zero-point"))
_SUMMARIES = {
    "expand-quantized-operator": "Write an operator on quantized integers as a float one between Q/DQ pairs.",
    "quantize-later": "Quantize after a node that only moves values, not before it.",
    "symmetric-int8": "Write Q/DQ in the INT8 form that the parser reads.",
    "dequantize-weights": "Store quantized weights as the floats that they stand for.",
    "imitate-quantization": "Imitate quantization in float, with Round and Clip.",
    REQUANTIZE: REQUANTIZE_SUMMARY,
}
_NO_LONGER_INT8 = (
    "Quantization that the target cannot run is imitated in float: the results are the same, but those layers are no "
    f"longer INT8. From {EXPLICIT_QUANTIZATION.since.name}, symmetric Q/DQ stays INT8; `--allow {REQUANTIZE}` "
    "makes asymmetric Q/DQ so, at some cost in accuracy."
)
_COMMUTING = (
    *(*RESHAPES, "Concat", "DepthToSpace", "Expand", "Gather", "Identity", "MaxPool", "Slice", "SpaceToDepth"),
    *("Split", "Tile", "Transpose"),
)
_FLOAT = DataType.FLOAT


class _Way(NamedTuple):
    name: str
    function: Callable[[Node, Facts, Builder], Replacement]
    must_be_legal: bool = False  # Otherwise what it drafts is left for later steps to lower.


def requantize(workspace: Workspace) -> None:
    if not set(_ALLOWING).isdisjoint(workspace.options.allow):
        legalize_quantization(workspace, may_requantize=True)


def legalize_quantization(workspace: Workspace, may_requantize: bool = False) -> None:
    known = operators.AS_PAIRS.keys() | operators.IN_FLOAT.keys() | {("", op) for op in QUANTIZERS}
    nodes = [node for node in walk(workspace.model.graph) if (node.domain, node.op_type) in known]
    # Such a scale gives NaN, which the next QuantizeLinear turns into a number and an imitation would pass on.
    if broken := [node for node in nodes if _has_infinite_scale(node, workspace.facts)]:
        workspace.decline(NAME, broken[0], "its scale is not finite; quantize again and leave that node out")
    elif nodes:
        _Legalization(workspace, may_requantize).run()


def _has_infinite_scale(node: Node, facts: Facts) -> bool:
    scale = facts.small_constant(node.inputs[1]) if node.op_type in QUANTIZERS else None
    return scale is not None and not np.isfinite(scale.astype(np.float64)).all()


class _Legalization:
    def __init__(self, workspace: Workspace, may_requantize: bool) -> None:
        self._workspace, self._facts = workspace, workspace.facts
        # A target without Q/DQ is not worth a model's INT8, unless it was asked for.
        served = [target for target in workspace.targets if workspace.options.target or target in EXPLICIT_QUANTIZATION]
        self._versions = frozenset(target.name for target in served)
        self._has_int8 = all(target in EXPLICIT_QUANTIZATION for target in served)
        self._may_requantize = self._has_int8 and may_requantize

    def run(self) -> None:
        workspace, start = self._workspace, self._workspace.revision
        for ways in (self._for_operator, self._for_activation, self._for_lone_quantizer, self._for_weights):
            for node in live_nodes(workspace.model.graph):
                if workspace.revision != start:  # Nothing was known of what follows another domain's operator.
                    self._facts.forget(node.outputs)
                any(self._try(way, node) for way in ways(node))
        if workspace.revision != start:
            workspace.reset()

    def _try(self, way: _Way, node: Node) -> bool:
        workspace = self._workspace
        build = workspace.builder(Legalizer(workspace, self._versions) if way.must_be_legal else None)
        try:
            results = call(Rule(way.name, (), way.function), node, build)
        except Decline as reason:
            workspace.decline(way.name, node, str(reason))
            results = None
        if results is None:
            build.roll_back()
            return False
        if way.name == "imitate-quantization":
            build.remark(_NO_LONGER_INT8)
        return workspace.rewrite(node, build, results, way.name, _SUMMARIES[way.name], inexact=way.name == REQUANTIZE)

    def _is_refused(self, node: Node | None) -> bool:
        return node is not None and bool(self._refusals(node))

    def _refusals(self, node: Node) -> list[Finding]:
        return [found for found in self._workspace.refusals(node) if not self._versions.isdisjoint(found.versions)]

    def _is_refused_kernel(self, real: Value) -> bool:
        """Whether these are the weights of a ConvTranspose that a target cannot run quantized."""
        kernels = downstream([real], lambda node: is_op(node, "Transpose", *RESHAPES))
        layers = (use.node for kernel in kernels for use in kernel.uses() if use.idx == 1)
        return any(is_op(layer, "ConvTranspose") and RULES.among(self._refusals(layer)) for layer in layers)

    def _for_operator(self, node: Node) -> Iterator[_Way]:
        key = (node.domain, node.op_type)
        if is_op(node, *_COMMUTING) and self._is_refused(produced_by(node.inputs[0], "QuantizeLinear")):
            yield _Way("quantize-later", _quantize_later)
        if (key not in operators.AS_PAIRS and key not in operators.IN_FLOAT) or not self._is_refused(node):
            return
        if key in operators.AS_PAIRS:
            expand = self._product_as_pairs if key in operators.PRODUCTS else operators.AS_PAIRS[key]
            yield _Way("expand-quantized-operator", expand)
        if key in operators.IN_FLOAT:
            yield _Way("imitate-quantization", operators.IN_FLOAT[key])

    def _product_as_pairs(self, node: Node, facts: Facts, build: Builder) -> Replacement:
        data, _, result = operators.product_grids(node, build)
        stays_int8 = self._has_int8 and data.is_symmetric(facts) and result.is_symmetric(facts)
        return operators.product_as_pairs(node, facts, build) if stays_int8 or self._may_requantize else None

    def _for_activation(self, node: Node) -> Iterator[_Way]:
        if not is_op(node, "DequantizeLinear") or constant_tensor(input_at(node, 0)) is not None:
            return
        quantizer = produced_by(stored := input_at(node, 0), "QuantizeLinear")
        if self._is_refused_kernel(node.outputs[0]):
            yield _Way("dequantize-weights", _float_kernel)
        elif quantizer is None and self._will_be_float(stored):
            yield _Way("imitate-quantization", _imitated_activation)
        elif self._is_refused(node) or self._is_refused(quantizer):
            if self._has_int8:
                yield _Way("symmetric-int8", _symmetric_activation, must_be_legal=True)
            if self._may_requantize:
                yield _Way(REQUANTIZE, _requantized_activation, must_be_legal=True)
            yield _Way("imitate-quantization", _imitated_activation)

    def _will_be_float(self, stored: Value) -> bool:
        """Bytes that no QuantizeLinear made, such as rows of a stored table, which a later pass must carry."""
        return is_our_cast(stored) or self._facts.dtype(stored) == DataType.UINT8 or self._is_refused(stored.producer())

    def _for_lone_quantizer(self, node: Node) -> Iterator[_Way]:
        if is_op(node, "QuantizeLinear") and self._is_refused(node):
            if self._has_int8:
                yield _Way("symmetric-int8", _symmetric_quantizer, must_be_legal=True)
            yield _Way("imitate-quantization", _imitated_quantizer)

    def _for_weights(self, node: Node) -> Iterator[_Way]:
        if not is_op(node, "DequantizeLinear") or constant_tensor(input_at(node, 0)) is None:
            return
        if self._is_refused_kernel(node.outputs[0]):
            yield _Way("dequantize-weights", _float_kernel)
        elif self._is_refused(node):
            if self._has_int8 and _meets_int8(node.outputs[0]):
                yield _Way("symmetric-int8", _symmetric_weights, must_be_legal=True)
                if self._may_requantize:
                    yield _Way(REQUANTIZE, _requantized_weights, must_be_legal=True)
            yield _Way("dequantize-weights", _dequantized_weights)


def _quantize_later(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Rounding is the same for every element and keeps their order, so it commutes with moves and with MaxPool."""
    operands = inputs(node) if node.op_type == "Concat" else [input_at(node, 0)]
    quantizers = [quantizer for value in operands if (quantizer := produced_by(value, "QuantizeLinear"))]
    if len(quantizers) < len(operands) or (node.op_type == "MaxPool" and len(node.outputs) > 1):
        return None
    first, scale = Quantization.of(quantizers[0], facts), facts.small_constant(quantizers[0].inputs[1])
    for grid in (Quantization.of(quantizer, facts) for quantizer in quantizers):
        own = facts.small_constant(grid.scale)
        if not grid.is_per_tensor(facts) or own is None or own != scale or own <= 0 or not grid.same_zero(first, facts):
            return None
    reals = [input_at(quantizer, 0) for quantizer in quantizers]
    moved = build.copy(node, [*reals, *node.inputs[len(reals) :]])
    return [build.copy(quantizers[0], [value, *quantizers[0].inputs[1:]], axis=None)[0] for value in moved]


def _in_own_type(node: Node, build: Builder, real: Value) -> Value:
    return cast(build, real, dtype_of(build, node.outputs[0]))


def _symmetric_activation(node: Node, facts: Facts, build: Builder) -> Replacement:
    stored, grid = input_at(node, 0), Quantization.of(node, facts)
    if not grid.is_symmetric(facts) or grid.block:
        return None
    if (quantizer := produced_by(stored, "QuantizeLinear")) is not None:
        source = Quantization.of(quantizer, facts)
        if not source.is_symmetric(facts) or source.block:
            return None
        stored = int8_node(
            build, "QuantizeLinear", cast(build, input_at(quantizer, 0), _FLOAT), source.scale, source.axis
        )
    elif grid.dtype != DataType.INT8:
        return None
    return _in_own_type(node, build, int8_node(build, "DequantizeLinear", stored, grid.scale, grid.axis))


def _requantized_activation(node: Node, facts: Facts, build: Builder) -> Replacement:
    quantizer = produced_by(node.inputs[0], "QuantizeLinear")
    if quantizer is None:
        return None
    grid, source = Quantization.of(node, facts), Quantization.of(quantizer, facts)
    scale, zeros = facts.constant(grid.scale), grid.zeros(facts)
    if scale is None or zeros is None or grid.block or not grid.dtype.is_integer():
        return None
    if not grid.same_zero(source, facts) or not np.array_equal(
        scale, need(facts.constant(source.scale), "its scale varies")
    ):
        return None
    low, high = (grid.dtype.min - zeros) * scale, (grid.dtype.max - zeros) * scale
    reach = np.maximum(-low, high)
    real = cast(build, input_at(quantizer, 0), _FLOAT)
    # Quantizers drop a Relu or Clip where saturation does its work, and the new grid reaches further on one side.
    if not low.any():
        real = build.op("Relu", real)
    elif grid.is_per_tensor(facts) and abs(high + low) > 2 * reach / 127:
        real = build.op("Clip", real, min=low.item(), max=high.item())
    return _in_own_type(node, build, int8_pair(build, real, build.constant(reach / 127, _FLOAT), grid.axis))


def _imitated_activation(node: Node, facts: Facts, build: Builder) -> Replacement:
    stored, grid = input_at(node, 0), Quantization.of(node, facts)
    real = build.op("Mul", steps_of(build, stored, grid), grid.spread(build, grid.scale, stored))
    return _in_own_type(node, build, real)


def _float_kernel(node: Node, facts: Facts, build: Builder) -> Replacement:
    build.remark("A ConvTranspose that the target cannot run in INT8 has its quantized weights stored as floats.")
    stored = constant_tensor(input_at(node, 0)) is not None
    return (_dequantized_weights if stored else _imitated_activation)(node, facts, build)


def _symmetric_quantizer(node: Node, facts: Facts, build: Builder) -> Replacement:
    grid = Quantization.of(node, facts)
    if grid.dtype != DataType.INT8 or not grid.is_symmetric(facts) or grid.block:
        return None
    return int8_node(build, "QuantizeLinear", cast(build, input_at(node, 0), _FLOAT), grid.scale, grid.axis)


def _imitated_quantizer(node: Node, facts: Facts, build: Builder) -> Replacement:
    grid = Quantization.of(node, facts)
    return stored_from(build, quantized_steps(build, input_at(node, 0), grid), grid)


def _meets_int8(weights: Value) -> bool:
    """Whether a reader of these weights also takes an INT8 activation. Alone, INT8 weights gain nothing."""
    for reader, position in weights.uses():
        if is_op(reader, "Transpose", *RESHAPES) and use_count(reader.outputs[0]) and _meets_int8(reader.outputs[0]):
            return True
        others = (produced_by(value, "DequantizeLinear") for value in inputs(reader) if value is not weights)
        if position < 2 and any(other and constant_tensor(input_at(other, 0)) is None for other in others):
            return True
    return False


def _symmetric_weights(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Any zero point will do, if the weights that are actually stored lie within int8 of it."""
    stored, grid = input_at(node, 0), Quantization.of(node, facts)
    if grid.block or not grid.dtype.is_integer() or grid.dtype.bitwidth > 8:
        return None
    steps = constant_tensor(steps_of(build, stored, grid))
    if steps is None or not -128 <= (array := steps.numpy()).min(initial=0) <= array.max(initial=0) <= 127:
        return None

    def as_integers() -> Value:
        integers = build.constant(converted(steps, DataType.INT8))
        return int8_node(build, "DequantizeLinear", integers, grid.scale, grid.axis)

    def as_floats() -> Value:
        need(facts.constant(grid.scale), "its scale is computed at run time")
        return int8_pair(build, _real_weights(build, stored, grid), grid.scale, grid.axis)

    return _in_own_type(node, build, build.first(as_integers, as_floats))


def _requantized_weights(node: Node, facts: Facts, build: Builder) -> Replacement:
    grid = Quantization.of(node, facts)
    real = _real_weights(build, input_at(node, 0), grid)
    if (array := facts.constant(real)) is None or grid.block or grid.dtype == DataType.INT32:
        return None
    others = None if grid.is_per_tensor(facts) else tuple(set(range(array.ndim)) - {grid.axis % array.ndim})
    reach = np.abs(array).max(axis=others)
    scale = build.constant(np.where(reach > 0, reach / 127, 1), _FLOAT)
    return _in_own_type(node, build, int8_pair(build, real, scale, grid.axis))


def _dequantized_weights(node: Node, facts: Facts, build: Builder) -> Replacement:
    return _in_own_type(node, build, _real_weights(build, input_at(node, 0), Quantization.of(node, facts)))


def _real_weights(build: Builder, stored: Value, grid: Quantization) -> Value:
    steps, scale = steps_of(build, stored, grid), grid.spread(build, grid.scale, stored)
    tensors = [tensor for tensor in map(constant_tensor, (steps, scale)) if tensor is not None]
    if len(tensors) < 2:
        return build.op("Mul", steps, scale)
    return build.constant(derived(np.multiply, tensors, _FLOAT, tensors[0].shape.numpy()))
