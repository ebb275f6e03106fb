"""Stored constants."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType, Node, Value

from onnxfix.analysis.records import INT32_MAX, INT32_MIN, SMALL_CONSTANT
from onnxfix.ir.graph import attr, constant_tensor, input_at, is_op
from onnxfix.targets.constraint import Problem, Problems, constraint, graded
from onnxfix.targets.rules.types import unsupported_in
from onnxfix.targets.versions import span
from onnxfix.targets.view import View, type_name
from onnxfix.text import quoted

# Inputs where a huge number only means "no limit", so that clamping it to int32 changes nothing.
_LIMITS = {
    "Clip": (1, 2),
    "Greater": (0, 1),
    "Less": (0, 1),
    "Loop": (0,),
    "Max": (0, 1),
    "Min": (0, 1),
    "NonMaxSuppression": (2,),
    "Slice": (1, 2, 4),
}
_CARRIERS = ("Cast", "Concat", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze", "Where")
_FARTHEST_LIMIT = 64  # Values followed in search of what a huge number is used for.


def is_plain(tensor: ir.TensorProtocol) -> bool:
    """Whether every release loads this constant as it is, so that no rule about weights needs to see it."""
    if tensor.dtype is DataType.INT64 and 0 < tensor.size <= SMALL_CONSTANT:
        return all(INT32_MIN <= number <= INT32_MAX for number in tensor.numpy().ravel().tolist())
    return tensor.dtype in (DataType.FLOAT, DataType.FLOAT16, DataType.INT32, DataType.INT64) and tensor.size > 0


def _holds(reader: Node | None) -> str:
    return "holds" if reader is None else "reads"


@constraint("weights-type", subject="weights", parser="6.0+", advice="Store it as float or int32.")
def weights_type(value: Value, reader: Node | None, view: View) -> Problems:
    """A stored constant has a type that TensorRT lacks, such as double or uint8 before 8.0.

    From 7.1 this fails even if nothing reads the constant.
    """
    tensor = constant_tensor(value)
    if tensor is None or tensor.size == 0:
        return
    versions = span("6.0-7.2") if tensor.dtype is DataType.UINT8 else unsupported_in(tensor.dtype)
    if reader is None or is_op(reader, "QuantizeLinear", "DequantizeLinear"):
        versions &= span("7.1+")
    if versions:
        text = f"{_holds(reader)} the constant {quoted(value.name)} of type {type_name(tensor.dtype)}"
        yield Problem(f"{text}, which the parser cannot load", versions, value)


@constraint("int8-weights", subject="weights", builder="8.0+", advice="Dequantize it first, or store it as int32.")
def int8_weights(value: Value, reader: Node | None, view: View) -> Problems:
    """Stored int8 values count as quantized, and only DequantizeLinear or a plugin may read them."""
    if view.dtype(value) is not DataType.INT8 or reader is None or reader.domain or reader.op_type in view.plugins:
        return
    copied = is_op(reader, "Identity") and not reader.outputs[0].is_graph_output()
    if not copied and not is_op(reader, "DequantizeLinear", "QuantizeLinear"):
        yield Problem(f"reads the int8 constant {quoted(value.name)}, which can only be dequantized", tensor=value)


@constraint(
    "empty-tensor", subject="weights", parser="7.0", advice="Drop the input, or give it values that change nothing."
)
def empty_tensor(value: Value, reader: Node | None, view: View) -> Problems:
    """A stored constant has no elements, like the `roi` that exporters give Resize.

    An empty initializer fails even if nothing reads it, unless it is int64.
    """
    tensor = constant_tensor(value)
    if tensor is None or tensor.size != 0:
        return
    if reader is not None if value.producer() is not None else tensor.dtype is not DataType.INT64:
        yield Problem(f"{_holds(reader)} the empty constant {quoted(value.name)}, which cannot be loaded", tensor=value)


@constraint(
    "empty-operand", subject="weights", builder="7.1-8.2", advice="Drop the operand; make a scalar with Squeeze."
)
def empty_operand(value: Value, reader: Node | None, view: View) -> Problems:
    """An empty constant loses its shape and type while loading. As the shape of a scalar it works from 8.0."""
    tensor = constant_tensor(value)
    if tensor is None or tensor.size or reader is None:
        return
    if not is_op(reader, "Resize", "Squeeze") and not reader.op_type.startswith("Reduce"):
        versions = span("7" if is_op(reader, "Reshape") and reader.inputs[0] is not value else "7.1-8.2")
        yield Problem(f"reads the empty constant {quoted(value.name)}, which loses its shape and type", versions, value)


@constraint("bool-constant", subject="weights", wrong="7.0-8.2", advice="Store it as int32, and compare it with 0.")
def bool_constant(value: Value, reader: Node | None, view: View) -> Problems:
    """Stored booleans take a byte each, but 7.x reads four. From 7.1 a single `true` survives that.

    Up to 8.2 so does the importer of If, which can then take the wrong branch for a stored `true`.
    """
    tensor = constant_tensor(value)
    if tensor is None or tensor.dtype is not DataType.BOOL or reader is None or is_op(reader, "Dropout"):
        return
    versions = span("7" if view.numbers(value) != [True] else "7.0-8.2" if is_op(reader, "If") else "7.0")
    yield Problem(f"reads the bool constant {quoted(value.name)}, which the parser misreads", versions, value)


@constraint("bool-fill", on=["ConstantOfShape"], wrong="7", advice="Fill with an int32, and compare it with 0.")
def bool_fill(node: Node, view: View) -> Problems:
    """The boolean that ConstantOfShape fills with is misread like any stored boolean."""
    fill = attr(node, "value")
    if fill is not None and fill.dtype is DataType.BOOL:
        yield Problem("fills with a bool, which the parser misreads", span("7.0" if fill.numpy().all() else "7"))


@constraint(
    "int64-beyond-int32",
    subject="weights",
    wrong="6.0-8.6",
    advice="Keep the values within int32, or use TensorRT 10, which computes in int64.",
    repairable=False,
)
def int64_beyond_int32(value: Value, reader: Node | None, view: View) -> Problems:
    """An int64 constant does not fit int32, and the parser clamps it with only a warning.

    Limits are exempt, such as the end of an open Slice. Constants over 1,024 elements are not read.
    """
    if view.dtype(value) is not DataType.INT64 or (constant := view.constant(value)) is None:
        return
    beyond = constant[(constant > INT32_MAX) | (constant < INT32_MIN)]
    if beyond.size and (value.is_graph_output() if reader is None else not _is_only_a_limit(value, reader)):
        text = f"{_holds(reader)} {int(np.ravel(beyond)[0]):,} in {quoted(value.name)}, which is clamped to int32"
        yield Problem(text, tensor=value)


def _is_only_a_limit(value: Value, reader: Node) -> bool:
    pending = [(reader, index) for index, source in enumerate(reader.inputs) if source is value]
    for _ in range(_FARTHEST_LIMIT):
        if not pending:
            return True
        node, index = pending.pop()
        if index in _LIMITS.get(node.op_type, ()):
            continue
        integral = node.op_type != "Cast" or attr(node, "to") == DataType.INT64
        if not is_op(node, *_CARRIERS) or not integral or node.outputs[0].is_graph_output():
            return False
        pending += [(use.node, use.idx) for use in node.outputs[0].uses()]
    return True


@constraint("constant-attribute", on=["Constant"], parser="7.0+", wrong="8.0-8.6", advice="Use the `value` attribute.")
def constant_attribute(node: Node, view: View) -> Problems:
    """A Constant holds its value in another attribute than `value`.

    7.x reads no other. 8.x reads `value_int` and `value_ints` from the wrong field, and gets 0 or nothing.
    """
    for name in node.attributes.keys() - {"value"}:
        if name.startswith("value_"):
            refusing = span("7.0+" if "string" in name or view.opset(node) < 12 else "7")
            text = f"keeps its value in {name}, which the parser does not read"
            yield from graded(text, parser=refusing, wrong=span("8") if "int" in name else 0)


@constraint("transposed-weights", on=["Transpose"], parser="7.0-8.2", advice="Store the constant already transposed.")
def transposed_weights(node: Node, view: View) -> Problems:
    """The parser transposes a stored constant itself, but only floats: of rank 2 in 7.x, and up to rank 4 in 8.x."""
    data = input_at(node, 0)
    if not (versions := view.weights_in(data)):
        return
    rank, dtype = view.rank(data) or 0, view.dtype(data)
    if dtype in (DataType.FLOAT, DataType.FLOAT16, DataType.DOUBLE) and rank <= 4:
        versions &= 0 if attr(node, "perm", (1, 0)) == (1, 0) and rank == 2 else span("7")
    yield Problem(
        f"transposes the stored {type_name(dtype)} constant {quoted(data.name)} of rank {rank}", versions, data
    )
