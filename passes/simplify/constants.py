"""Constant folding that does not make the file grow, unless a target needs the weight."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir import Node, Value

from onnxfix.analysis import Facts, kernels, values
from onnxfix.analysis.records import Array, Fact, static_shape
from onnxfix.ir.graph import constant_tensor, inputs, is_deterministic, use_count
from onnxfix.ir.operators import QUANTIZERS
from onnxfix.ir.traversal import subgraphs
from onnxfix.rewrite import Builder, Decline, Replacement, lowering, rule
from onnxfix.rewrite.weights import derived
from onnxfix.runtime import RuntimeFailure
from onnxfix.runtime.session import evaluate
from onnxfix.targets.constraint import CONSTRAINTS

MOST_GROWTH = 64 * 2**10  # Bytes that folding one node may add to the file unasked.
MOST_NEEDED_GROWTH = 256 * 2**20  # The same where a target refuses the model otherwise.
_LONGEST_CHAIN = 64
_NEVER_FAIL = frozenset(
    (*kernels.MOVERS.keys() - {"Gather", "Slice"}, "Add", "Mul", "Neg", "Sub", "Sqrt", "ConstantOfShape")
)
_FLOATS = frozenset((ir.DataType.FLOAT16, ir.DataType.FLOAT, ir.DataType.DOUBLE))
_UNFOLDABLE = "onnxfix.unfoldable"


@rule("store-constants", on=["Constant"])
def store_constants(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Store a Constant node's value as an initializer, which every version reads."""
    tensor = constant_tensor(node.outputs[0])
    if tensor is None or tensor.dtype == ir.DataType.STRING:
        return None
    if tensor.size == 0 and node.outputs[0].is_graph_output() and not build.workspace.accepts_constant(tensor):
        return None  # It would need an Identity, and old parsers take no empty operand.
    return build.weight(tensor)


@rule("fold-constant-nodes", on=["*"])
def fold_constant_nodes(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Replace a node whose inputs are all weights by its result.

    Random operators and quantization nodes stay, and so does a node whose result is much larger than its inputs.
    """
    for value in node.inputs:
        if value is not None and value.const_value is None and not facts.is_constant(value):
            return None
    tensors = _folded(node, [_tensor(value, facts) for value in node.inputs], facts, MOST_GROWTH)
    if tensors is None or not all(map(build.workspace.accepts_constant, tensors)):
        return None
    return [build.constant(tensor) for tensor in tensors]


@lowering("fold-needed-weights", on=["*"], cures=[name for name in CONSTRAINTS if name.endswith("-not-constant")])
def fold_needed_weights(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Compute a refused node's weights, or the node itself, ahead of time even though the file grows."""
    if node.op_type in QUANTIZERS or not any(_from_weights(value, facts) for value in inputs(node)):
        return None
    given = [None if value is None else _computed(value, facts) for value in node.inputs]
    if all(tensor is not None or value is None for tensor, value in zip(given, node.inputs, strict=True)):
        tensors = _folded(node, given, facts, MOST_NEEDED_GROWTH)
        if tensors is not None and node.op_type != "Identity" and all(map(build.workspace.accepts_constant, tensors)):
            return [build.constant(tensor) for tensor in tensors]
    stored = [
        build.weight(tensor)
        if value and value.producer() and tensor and build.workspace.accepts_constant(tensor)
        else value
        for value, tensor in zip(node.inputs, given, strict=True)
    ]
    return None if stored == list(node.inputs) else build.copy(node, inputs=stored)


RULES = [store_constants, fold_constant_nodes]
LOWERINGS = [fold_needed_weights]


def _tensor(value: Value | None, facts: Facts) -> ir.TensorProtocol | None:
    if value is None:
        return None
    if (tensor := constant_tensor(value)) is not None:
        return tensor
    small = facts.small_constant(value)
    return None if small is None else ir.Tensor(np.array(small, order="C"))


def _from_weights(value: Value, facts: Facts) -> bool:
    pending = [value]
    for _ in range(_LONGEST_CHAIN):
        if not pending:
            return True
        if not facts.is_constant(current := pending.pop()):
            node = current.producer()
            if node is None or not _foldable(node):
                return False
            pending += inputs(node)
    return False


def _computed(value: Value, facts: Facts) -> ir.TensorProtocol | None:
    node = value.producer()
    if node is None or facts.is_constant(value) or not _from_weights(value, facts):
        return _tensor(value, facts)
    given = [None if source is None else _computed(source, facts) for source in node.inputs]
    if any(tensor is None and source is not None for tensor, source in zip(given, node.inputs, strict=True)):
        return None
    tensors = _folded(node, given, facts, MOST_NEEDED_GROWTH)
    return None if tensors is None else tensors[value.index() or 0]


def _foldable(node: Node) -> bool:
    return is_deterministic(node) and node.op_type not in (*QUANTIZERS, "Constant") and not subgraphs(node)


def _folded(
    node: Node, given: Sequence[ir.TensorProtocol | None], facts: Facts, most_growth: int
) -> list[ir.TensorProtocol] | None:
    outputs = [facts.of(value) for value in node.outputs]
    if not _foldable(node) or any(fact.dtype in (None, ir.DataType.STRING) for fact in outputs):
        return None
    known = [_tensor(value, facts) for value in node.outputs]
    if all(tensor is not None for tensor in known):
        return [tensor for tensor in known if tensor is not None]
    sources = [tensor for tensor in given if tensor is not None]
    freed = sum(tensor.nbytes for tensor, value in zip(sources, inputs(node), strict=True) if use_count(value) == 1)
    shapes = [static_shape(fact.shape) for fact in outputs]
    if None in shapes:
        if sum(tensor.nbytes for tensor in sources) > MOST_GROWTH:
            return None
    elif sum(map(_nbytes, outputs)) > freed + most_growth:
        return None
    elif node.op_type in kernels.KERNELS:
        return _with_numpy(node, given, facts)
    tensors = _with_runtime(node, given, facts)
    return tensors if tensors and sum(tensor.nbytes for tensor in tensors) <= freed + most_growth else None


def _nbytes(fact: Fact) -> float:
    return math.prod(static_shape(fact.shape) or ()) * (fact.dtype or ir.DataType.FLOAT).itemsize


def _with_numpy(node: Node, given: Sequence[ir.TensorProtocol | None], facts: Facts) -> list[ir.TensorProtocol] | None:
    outputs = [facts.of(value) for value in node.outputs]
    op, dtype = node.op_type, outputs[0].dtype or ir.DataType.UNDEFINED
    sources = [tensor for tensor in given if tensor is not None]
    # The node will be gone when a lazy result is computed, so all that is read from it is read now.
    prepared = values.call_for(node, [facts.small_constant(value) for value in node.inputs], outputs, facts)

    def compute(*arrays: Array) -> list[Array]:
        remaining = iter(arrays)
        args = [None if tensor is None else next(remaining) for tensor in given]
        return kernels.evaluate(op, kernels.Call(args, prepared.settings, prepared.shapes, dtype))

    between_floats = op == "Cast" and {dtype, sources[0].dtype} <= _FLOATS
    try:
        if len(outputs) == 1 and (op in _NEVER_FAIL or between_floats) and _consistent(node, facts):
            return [derived(lambda *arrays: compute(*arrays)[0], sources, dtype, prepared.shapes[0])]
        results = compute(*(tensor.numpy() for tensor in sources))
    except (IndexError, ValueError):
        return None
    return [ir.Tensor(np.asarray(result, dtype.numpy(), order="C")) for result in results]


def _consistent(node: Node, facts: Facts) -> bool:
    """Whether NumPy takes these shapes, tried on arrays that occupy no memory."""
    if node.op_type in ("Concat", "Tile") or "broadcast" in node.attributes:
        return False
    shapes = [static_shape(facts.shape(value)) or () for value in inputs(node)]
    wanted = static_shape(facts.shape(node.outputs[0])) or ()
    if node.op_type in ("Add", "Mul", "Sub", "Expand"):
        return np.broadcast_shapes(*shapes[: 1 if node.op_type == "Expand" else 2], wanted) == wanted
    return node.op_type == "ConstantOfShape" or math.prod(shapes[0]) == math.prod(wanted)


def _with_runtime(
    node: Node, given: Sequence[ir.TensorProtocol | None], facts: Facts
) -> list[ir.TensorProtocol] | None:
    if node.meta.get(_UNFOLDABLE):
        return None
    names = ["" if tensor is None else f"in{index}" for index, tensor in enumerate(given)]
    results = [f"out{index}" for index in range(len(node.outputs))]
    proto = onnx.helper.make_node(node.op_type, names, results)
    proto.attribute.extend(map(ir.serde.serialize_attribute, node.attributes.values()))
    weights = [
        onnx.numpy_helper.from_array(tensor.numpy(), name)
        for tensor, name in zip(given, names, strict=True)
        if tensor is not None
    ]
    graph = onnx.helper.make_graph([proto], "fold", [], [onnx.ValueInfoProto(name=name) for name in results], weights)
    imports = [onnx.helper.make_opsetid("", facts.opset_of(node))]
    try:
        found = evaluate(onnx.helper.make_model(graph, opset_imports=imports, ir_version=10))
    except RuntimeFailure as failure:
        node.meta[_UNFOLDABLE] = True
        raise Decline(f"ONNX Runtime cannot compute it ahead of time ({failure})") from None
    return [ir.Tensor(np.array(found[name], order="C")) for name in results]
