"""Operators that ONNX Runtime lacks or gets wrong, written out by their definitions so that an original can run."""

from __future__ import annotations

import re

import onnx
from onnx import ModelProto, NodeProto

from onnxfix.io import protos

# What tf2onnx leaves under TensorFlow's names, from inputs a and b to y. `zero` and `one` have the type of a.
_TENSORFLOW = {
    "Erfc": "e = Erf(a) y = Sub(one, e)",
    "Inv": "y = Div(one, a)",
    "MulNoNan": "m = Mul(a, b) z = Equal(b, zero) y = Where(z, zero, m)",
    "PreventGradient": "y = Identity(a)",
    # In opset 9, which has neither Range nor a backwards Slice, and for one axis.
    "ReverseV2": "s = Shape(a) n = Gather(s, b) o = ConstantOfShape<value = float[1] {1}>(n) r = NonZero(o) "
    "back = Constant<value = int64[1] {-1}>() up = Reshape(r, back) last = Add(n, back) down = Sub(last, up) "
    "y = Gather<axis = AXIS>(a, down)",
    "Rint": "y = Round(a)",
    "Snapshot": "y = Identity(a)",
    "TruncateMod": "y = Mod<fmod = 1>(a, b)",
    "Xdivy": "m = Div(a, b) z = Equal(a, zero) y = Where(z, zero, m)",
    "Xlog1py": "c = Add(b, one) l = Log(c) m = Mul(a, l) z = Equal(a, zero) y = Where(z, zero, m)",
    "Xlogy": "l = Log(b) m = Mul(a, l) z = Equal(a, zero) y = Where(z, zero, m)",
}
_CONSTANTS = (
    "f0 = Constant<value = float {{0}}>() zero = Cast<to = {0}>(f0) "
    "f1 = Constant<value = float {{1}}>() one = Cast<to = {0}>(f1) "
)


def define_tensorflow_operator(model: ModelProto, match: re.Match[str]) -> str | None:
    """A patch. Types are seldom known behind such an operator; then it is float32, or ONNX Runtime says otherwise."""
    op = match[match.lastindex or 0]
    if op not in _TENSORFLOW:
        return None
    types = protos.inferred_types(model)

    def written_out(node: NodeProto) -> list[NodeProto]:
        dtype = types.get(node.input[0], onnx.TypeProto()).tensor_type.elem_type or onnx.TensorProto.FLOAT
        text = _TENSORFLOW[op]
        if "AXIS" in text:
            if len(axes := protos.small_numbers(protos.constants(model.graph).get(node.input[1]))) != 1:
                return [node]
            text = text.replace("AXIS", str(axes[0]))
        return _instance(_CONSTANTS.format(dtype) + text, node)

    changed = protos.replace_nodes(model, op, written_out)
    return f"TensorFlow's {op} was replaced by its definition" if changed else None


def avoid_runtime_errors(model: ModelProto) -> None:
    """Write out what ONNX Runtime loads without complaint, but runs wrongly."""
    for op in {node.op_type for node in protos.all_nodes(model)} & _MISCOMPUTED.keys():
        if op != "MaxPool" or protos.opset_of(model) >= 8:  # Before, it has no indices.
            protos.replace_nodes(model, op, _MISCOMPUTED[op])


def _bernoulli(node: NodeProto) -> list[NodeProto]:
    """ONNX Runtime runs it by ONNX's function for it, which gives 1 with probability 1 - p."""
    dtype = protos.attribute(node, "dtype")
    cast = "CastLike(l, a)" if dtype is None else f"Cast<to = {dtype}>(l)"
    nodes = _instance(f"r = RandomUniformLike(a) l = Less(r, a) y = {cast}", node)
    nodes[0].attribute.extend(attribute for attribute in node.attribute if attribute.name == "seed")
    return nodes


def _in_double(node: NodeProto) -> list[NodeProto]:
    """Unless the length is a power of two, ONNX Runtime's transform in float is off: by 2e-4 at 1,000 samples."""
    if node.domain not in protos.STANDARD_DOMAINS or not node.input or not node.output:
        return [node]
    signal, result, casts = node.input[0], node.output[0], []
    for place in (0, 2) if node.op_type == "STFT" and any(node.input[2:3]) else (0,):
        wide = f"{result}#double{place}"
        casts.append(onnx.helper.make_node("Cast", [node.input[place]], [wide], to=onnx.TensorProto.DOUBLE))
        node.input[place] = wide
    node.output[0] = f"{result}#double"
    return [*casts, node, onnx.helper.make_node("CastLike", [node.output[0], signal], [result])]


def _with_indices(node: NodeProto) -> list[NodeProto]:
    """With SAME, a stride one longer than the window may leave the last element over. Only this kernel allows that."""
    kernel, strides = protos.attribute(node, "kernel_shape") or (), protos.attribute(node, "strides") or ()
    gap = max((stride - size for size, stride in zip(kernel, strides, strict=False)), default=0)
    if gap == 1 and len(node.output) == 1 and protos.attribute(node, "auto_pad") in (b"SAME_UPPER", b"SAME_LOWER"):
        node.output.append(f"{node.output[0]}#indices")
    return [node]


_MISCOMPUTED = {"Bernoulli": _bernoulli, "DFT": _in_double, "MaxPool": _with_indices, "STFT": _in_double}


def _instance(text: str, node: NodeProto) -> list[NodeProto]:
    outer = dict(zip("ab", node.input, strict=False)) | {"y": node.output[0]}
    nodes = list(onnx.parser.parse_graph(f"definition () => () {{ {text} }}").node)
    for inner in nodes:
        for names in (inner.input, inner.output):
            names[:] = [outer.get(name, f"{node.output[0]}#{name}") for name in names]
    return nodes
