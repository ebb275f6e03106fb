"""Why one node is not valid ONNX, given what the analysis knows of its inputs."""

from __future__ import annotations

import re

import onnx
import onnx_ir as ir
from onnx_ir import Graph, Node, Value

from onnxfix.analysis import Facts
from onnxfix.analysis.conditions import agreements
from onnxfix.analysis.records import static_shape
from onnxfix.ir.graph import attr, input_at, inputs, optional_input
from onnxfix.ir.operators import QUANTIZERS
from onnxfix.ir.schemas import schema_of
from onnxfix.targets.constraint import setting
from onnxfix.targets.view import shape_text

_PREAMBLE = re.compile(r".*(Error\] (\(op_type:.*?\): )?)")
# What the definitions say only in words, so that onnx's checker does not know it.
_FLAG = (0, 1)
_CHOICES: dict[str, tuple[object, ...]] = {
    "approximate": ("none", "tanh"),
    "auto_pad": ("", "NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID"),
    "direction": ("bidirectional", "forward", "reverse", "LEFT", "RIGHT"),
    "exclusive": _FLAG,
    "fmod": _FLAG,
    "keepdims": _FLAG,
    "nearest_mode": ("ceil", "floor", "round_prefer_ceil", "round_prefer_floor", "simple"),
    "padding_mode": ("border", "reflection", "zeros"),
    "reduction": ("add", "max", "mean", "min", "mul", "none", "sum"),
    "reverse": _FLAG,
}
_MODES = {
    "DepthToSpace": ("CRD", "DCR"),
    "GridSample": ("bicubic", "bilinear", "cubic", "linear", "nearest"),
    "Pad": ("constant", "edge", "reflect", "wrap"),
    "Resize": ("bilinear", "cubic", "linear", "nearest", "trilinear"),
}
_VECTORS = ("axes", "ends", "pads", "repeats", "scales", "shape", "sizes", "starts", "steps")
_PER_DIM = {"pads": 2, "repeats": 1, "scales": 1, "sizes": 1}
_NEVER_ZERO = ("delta", "scales", "steps")
_SINGLE_NUMBERS = ("cond", "delta", "limit", "M", "max", "min", "start")
_JUDGED_APART = ("Attention", "PRelu")  # By rules that know their looser forms.
_ANY_AXIS = ("DequantizeLinear", "Flatten", "OneHot", "QuantizeLinear", "Unsqueeze")  # It need not be the input's.


def onnx_objection(node: Node, facts: Facts, runs: bool = True) -> str | None:
    """What a standard node's definition has against it. Unless it ever `runs`, shapes and values do not count."""
    if node.domain or (schema := schema_of(node.op_type, facts.opset_of(node))) is None:
        return None
    return _ask_checker(node, schema, facts, runs) or (_cannot_run(node, facts) if runs else None)


def _ask_checker(node: Node, schema: onnx.defs.OpSchema, facts: Facts, runs: bool) -> str | None:
    proto = onnx.NodeProto(op_type=node.op_type, output=[f"result {index}" for index in range(len(node.outputs))])
    types: dict[str, onnx.TypeProto] = {}
    data: dict[str, onnx.TensorProto] = {}
    try:
        for index, value in enumerate(node.inputs):
            proto.input.append(name := "" if value is None else f"input {index}")
            if value is not None:
                types[name] = _type_of(value, facts, runs)
                # Given values, the checker insists on scalars for a Range, where every runtime takes one element.
                if runs and node.op_type != "Range" and (constant := facts.small_constant(value)) is not None:
                    data[name] = ir.serde.serialize_tensor(ir.Tensor(constant))
        for name, attribute in node.attributes.items():
            if attribute.type is ir.AttributeType.GRAPH:
                proto.attribute.append(onnx.helper.make_attribute(name, _interface(attribute.value, facts)))
            else:
                proto.attribute.append(ir.serde.serialize_attribute(attribute))
    except (_Untyped, ir.serde.SerdeError):  # The checker would object to the stand-in, and not to the node.
        return None
    imports = [onnx.helper.make_opsetid("", facts.opset_of(node))]
    try:
        onnx.shape_inference.infer_node_outputs(schema, proto, types, data, opset_imports=imports)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, ValueError) as error:
        return _PREAMBLE.sub("", str(error).strip().splitlines()[0]).rstrip(". ")[:200]
    return None


def _cannot_run(node: Node, facts: Facts) -> str | None:
    """Why a node that onnx's checker takes still cannot run, whatever the input."""
    for name, attribute in node.attributes.items():
        choices = _MODES.get(node.op_type) if name == "mode" else _CHOICES.get(name)
        if choices and attribute.value not in choices:
            return f"{setting(name, attribute.value)} has no meaning"
    for name in ("K",) if node.op_type == "TopK" else _VECTORS:
        if (operand := facts.operand(node, name)) is not None and (facts.rank(operand) or 0) > 1:
            return f"its input '{name}' has several dims, and must be a vector"
    rank = None if (data := optional_input(node, 0)) is None else facts.rank(data)
    per_axis = node.op_type in QUANTIZERS and facts.shape(input_at(node, 1)) not in (None, (), (1,))
    if (per_axis or node.op_type not in _ANY_AXIS) and rank is not None:
        if len(perm := attr(node, "perm", range(rank))) != rank:
            return f"{setting('perm', perm)} does not suit an input of rank {rank}"
        for axis in [attr(node, "axis", 0 if "Arg" in node.op_type else None), *(facts.ints(node, "axes") or ())]:
            if axis is not None and not -rank <= axis < rank:
                return f"its input of rank {rank} has no axis {axis}"
    if rank is not None and (misfit := _list_that_does_not_fit(node, facts, rank)):
        return misfit
    for name in _NEVER_ZERO:
        if (numbers := facts.small_constant(facts.operand(node, name))) is not None and not numbers.all():
            return f"its input '{name}' holds a 0"
    for name in _SINGLE_NUMBERS:
        shape = None if (operand := facts.operand(node, name)) is None else facts.shape(operand)
        if any(isinstance(dim, int) and dim > 1 for dim in shape or ()):
            return f"its input '{name}' has several elements, and must have one"
    fixed_reshape = node.op_type == "Reshape" and static_shape(facts.shape(input_at(node, 0))) is not None
    for demand in () if node.op_type in _JUDGED_APART or fixed_reshape else agreements(node, facts):
        # In a body, a test of the sizes may guard the node.
        never_equal = demand.relation == "==" and node.graph is facts.model.graph and demand.never_equal
        if never_equal or (isinstance(demand.left, int) and isinstance(demand.right, int)):
            given = ", ".join(shape_text(facts.shape(value)) for value in inputs(node)[:4])
            return f"{demand.left} does not match {demand.right}, in inputs of the shapes {given}"
    return None


def _list_that_does_not_fit(node: Node, facts: Facts, rank: int) -> str | None:
    """The lists of a Slice go together. Other lists have entries for each dim, unless the node names its axes."""
    lengths = {}
    for name in _VECTORS:
        shape = None if (operand := facts.operand(node, name)) is None else static_shape(facts.shape(operand))
        if shape and shape[0]:
            lengths[name] = shape[0]
    if node.op_type == "Slice":
        return "its lists differ in length" if len(set(lengths.values())) > 1 else None
    for name, each in _PER_DIM.items() if facts.setting(node, "axes") is None else ():
        if lengths.get(name, each * rank) != each * rank:
            return f"its input '{name}' has {lengths[name]} entries, for a tensor of rank {rank}"
    return None


class _Untyped(Exception):
    pass


def _type_of(value: Value, facts: Facts, with_shape: bool) -> onnx.TypeProto:
    fact = facts.of(value)
    if fact.container is not None and fact.container.WhichOneof("value"):
        return fact.container
    if fact.dtype is None:
        raise _Untyped
    known = fact.shape is not None and with_shape
    shape = [dim if isinstance(dim, int) else None for dim in fact.shape or ()] if known else None
    return onnx.helper.make_tensor_type_proto(fact.dtype, shape)


def _interface(body: Graph, facts: Facts) -> onnx.GraphProto:
    """A body without its nodes, which are judged one by one."""
    graph = onnx.GraphProto(name="body")
    for side, values in (("input", body.inputs), ("output", body.outputs)):
        for index, value in enumerate(values):
            getattr(graph, side).add(name=f"body {side} {index}", type=_type_of(value, facts, with_shape=False))
    return graph
