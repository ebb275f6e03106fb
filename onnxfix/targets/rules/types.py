"""Element types."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping

from onnx_ir import DataType, Node, Value

from onnxfix.ir.graph import attr, input_at, inputs, is_op, optional_input, produced_by
from onnxfix.targets.constraint import Problem, Problems, constraint, graded
from onnxfix.targets.versions import ALL, Versions, span
from onnxfix.targets.view import View, type_name
from onnxfix.text import quoted

_SINCE = {
    **dict.fromkeys(["FLOAT", "FLOAT16", "INT8", "INT32", "INT64"], "6.0+"),
    "BOOL": "7.0+",
    "DOUBLE": "8.0+",
    "UINT8": "8.5+",
    **dict.fromkeys(["BFLOAT16", "FLOAT8E4M3FN", "INT4"], "10+"),
    **dict.fromkeys(["FLOAT4E2M1", "FLOAT8E8M0"], "10.8+"),
}
_FLOATS = (DataType.FLOAT, DataType.FLOAT16, DataType.DOUBLE)
_INTEGERS = (DataType.INT32, DataType.INT64)


@functools.cache
def unsupported_in(dtype: DataType | None) -> Versions:
    return ALL & ~span(_SINCE.get(dtype.name, "") if dtype is not None else "")


def _table(*rows: tuple[str, str, str]) -> dict[str, tuple[Versions, Versions]]:
    """Rows of operators, the releases whose parser refuses the type, and those that leave it to the builder."""
    return {op: (span(parser), span(builder)) for ops, parser, builder in rows for op in ops.split()}


_ACTIVATIONS = "Celu Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu"
_UNARY = "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Reciprocal Round Sin Sinh Sqrt Tan"
_ARITHMETIC = "Add Div Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Sub Sum"
_NO_BOOL = _table(
    ("Concat Expand Slice Split", "7.1-7.2", "7.0"),
    ("Tile", "7.1-7.2", "7.0"),
    ("Pad", "", "7"),
    ("Equal Gather GatherElements GatherND Where", "7.1-8.4", "7.0"),
    (f"{_ARITHMETIC} DepthToSpace Pow Resize SpaceToDepth Upsample", "7.1+", "7.0"),
    ("ReduceMax ReduceMin", "10+", "7.0-8.6"),
    ("ScatterND", "", "8.0"),
    ("Trilu", "", "8.5-10.2"),
)
_NO_INTEGERS = _table(
    (f"{_ACTIVATIONS} PRelu", "7.0+", ""),
    (f"{_UNARY} Gemm MatMul ReduceL2 ReduceLogSum ReduceLogSumExp Resize Upsample", "7.1+", "7.0"),
    ("Abs Neg ReduceL1", "7.1-7.2", "7.0"),
    ("Sign", "8.2-8.6", ""),
    ("Clip", "7.0-8.0", ""),
    ("ArgMax ArgMin TopK", "7.0-8.5", ""),
    ("Einsum", "10.13+", "8.2-10.12"),
    ("GridSample", "rtx", "8.2-11"),
    ("Pad", "", "7"),
)
# Which inputs are data, where that is not just the first.
_DATA_INPUTS = {"Where": (1, 2), "OneHot": (0, 1, 2)}
_SAME_TYPE = (*_ARITHMETIC.split(), "Concat", "Equal", "MatMul", "Mod", "PRelu")
_UINT8_CHECKED_BY_PARSER = f"""{_ACTIVATIONS} {_UNARY} Abs ArgMax ArgMin Clip Concat DepthToSpace DequantizeLinear
    Einsum Expand EyeLike Gather GatherElements GatherND GridSample Mod NonZero OneHot Pad Resize ReverseSequence
    Scatter ScatterElements ScatterND Shrink Sign Slice SpaceToDepth Split Tile TopK Trilu Upsample Where""".split()
_UINT8_PASSED_ON = ("Cast", "CastLike", "Identity", "Shape", "Size")


def _data(node: Node) -> Iterator[Value]:
    for index in _DATA_INPUTS.get(node.op_type, (0,)):
        if (value := optional_input(node, index)) is not None:
            yield value


def _refused(node: Node, value: Value, view: View, table: Mapping[str, tuple[Versions, Versions]]) -> Problems:
    text = f"works on {quoted(value.name)} of type {type_name(view.dtype(value))}, which its layer does not take"
    parser, builder = table[node.op_type]
    return graded(text, value, parser=parser, builder=builder)


@constraint(
    "bool-operand",
    on=_NO_BOOL,
    types=[DataType.BOOL],
    parser="7.1+",
    builder="7.0-11",
    advice="Cast to a number around the node.",
)
def bool_operand(node: Node, view: View) -> Problems:
    """The operator is given booleans.

    Concat, Expand, Pad, Slice, Split and Tile take them from 8.0; Equal, Where and the Gathers from 8.5;
    Trilu from 10.3.
    """
    if view.dtype(value := next(_data(node))) is DataType.BOOL:
        yield from _refused(node, value, view, _NO_BOOL)


@constraint(
    "integer-operand",
    on=_NO_INTEGERS,
    types=_INTEGERS,
    parser="7.0+",
    builder="7.0-11",
    advice="Cast to float around the node.",
)
def integer_operand(node: Node, view: View) -> Problems:
    """The operator is given int32 or int64, but its layer computes only in floats. Float is exact up to 2^24.

    Abs, Neg and Pad take integers from 8.0, Clip from 8.2, and TopK, ArgMax and ArgMin from 8.6.
    """
    if view.dtype(value := next(_data(node))) in _INTEGERS:
        yield from _refused(node, value, view, _NO_INTEGERS)


@constraint(
    "integer-power", on=["Pow"], parser="7.1-10.11", builder="7.0", advice="Cast the base and exponent to float."
)
def integer_power(node: Node, view: View) -> Problems:
    """Pow takes an integer exponent from 10.8, and an integer base from 10.12."""
    for index, role, versions in ((0, "base", ALL), (1, "exponent", span("7.0-10.7"))):
        if view.dtype(value := input_at(node, index)) in _INTEGERS:
            repairable = role == "exponent" or any(view.constant(operand) is not None for operand in node.inputs)
            yield Problem(f"has the integer {role} {quoted(value.name)}", versions, value, repairable=repairable)
            return


@constraint("int8-operand", on=["Clip", "Mod", "Shrink"], parser="8.2+", advice="Cast to float around the node.")
def int8_operand(node: Node, view: View) -> Problems:
    """To TensorRT int8 is a quantized float, not an integer, and some importers refuse it."""
    data = input_at(node, 0)
    if view.dtype(data) is DataType.INT8:
        computed_bounds = any(view.tensor_in(value) & span("8.4+") or value is None for value in node.inputs[1:])
        versions = {
            "Clip": ALL if computed_bounds else span("10-11") if len(node.inputs) > 1 else 0,
            "Mod": 0 if attr(node, "fmod") else ALL,
            "Shrink": span("8.4"),
        }[node.op_type]
        yield Problem(f"works on {quoted(data.name)} of type int8", versions, data)


@constraint(
    "uint8-operand", types=[DataType.UINT8], parser="8.5+", builder="8.5-11", advice="Cast the input to float first."
)
def uint8_operand(node: Node, view: View) -> Problems:
    """From 8.5 an input may be uint8, but nothing computes on it: it must be cast to float or float16 first."""
    if node.op_type in _UINT8_PASSED_ON:
        return
    for value in _data(node):
        if view.dtype(value) is DataType.UINT8 and not view.is_widened(value):
            text = f"works on {quoted(value.name)} of type uint8, which can only be cast"
            parser = ALL if node.op_type in _UINT8_CHECKED_BY_PARSER else 0 if is_op(node, "Equal") else span("rtx")
            yield from graded(text, value, parser=parser, builder=ALL)
            return


@constraint(
    "uint8-intermediate",
    types=[DataType.UINT8],
    parser="8.6+",
    builder="8.5",
    advice="Compute in float or int32 between the casts.",
)
def uint8_intermediate(node: Node, view: View) -> Problems:
    """Only inputs and outputs of the model may be uint8."""
    for value in node.outputs:
        if view.dtype(value) is not DataType.UINT8 or value.is_graph_output() or view.is_widened(value):
            continue
        if node.graph is not None or value.uses():
            yield Problem(f"produces {quoted(value.name)} of type uint8 inside the model", tensor=value)


@constraint(
    "unsupported-type",
    on=["Cast", "ConstantOfShape", "EyeLike"],
    parser="6.0+",
    advice="Compute in float or int32 instead.",
)
def unsupported_type(node: Node, view: View) -> Problems:
    """The node produces a type that TensorRT lacks: double before 8.0, uint8 before 8.5, int16 and others always."""
    dtype = view.dtype(node.outputs[0])
    if dtype is None or (is_op(node, "EyeLike") and attr(node, "dtype") is None):
        return
    fills_bytes = is_op(node, "ConstantOfShape") and dtype is DataType.UINT8
    if versions := span("6.0-7.2") if fills_bytes else unsupported_in(dtype):
        yield Problem(f"produces type {type_name(dtype)}, which TensorRT lacks", versions)


@constraint(
    "uint8-cast", on=["Cast"], types=[DataType.UINT8], parser="8.5", builder="8.6-11", advice="Cast by way of float."
)
def uint8_cast(node: Node, view: View) -> Problems:
    """uint8 can be cast only to and from float and float16."""
    source = input_at(node, 0)
    before, after = view.dtype(source), view.dtype(node.outputs[0])
    if before is DataType.UINT8 and view.is_widened(source):
        before = DataType.INT8 if produced_by(source, "QuantizeLinear") else DataType.INT32
    if DataType.UINT8 in (before, after) and None not in (before, after) and not {before, after} & set(_FLOATS):
        yield Problem(f"casts {type_name(before)} to {type_name(after)}, but uint8 converts only with floats")


@constraint(
    "cast-to-bool",
    on=["Cast"],
    types=[DataType.BOOL],
    builder="8.0-8.2",
    unknown="7, 8.4",
    advice="Compare with 0 instead.",
    precaution=True,
)
def cast_to_bool(node: Node, view: View) -> Problems:
    """Up to 8.4 the headers list no conversion to bool.

    Those of 7.x list none of integers or booleans at all, but its parser relies on them: it casts int32 to bool for
    every stored boolean. So only a cast to bool, which 8.x's builder is reported to refuse, is flagged there.
    """
    source = view.dtype(input_at(node, 0))
    if attr(node, "to") == DataType.BOOL and source not in (None, DataType.BOOL):
        yield Problem(f"casts {type_name(source)} to bool, which is not among the documented conversions")


@constraint(
    "mixed-types",
    on=[*_SAME_TYPE, "Pow", "Where"],
    parser="rtx",
    builder="7.0-11",
    advice="Cast the operands to one type.",
)
def mixed_types(node: Node, view: View) -> Problems:
    """The operands differ in type. Integer with float always fails, int32 with int64 from 10.0, and float with
    float16 where networks are strongly typed (11.x and TensorRT-RTX).
    """
    operands = list(_data(node)) if node.op_type == "Where" else inputs(node)
    kinds = {view.dtype(value) for value in operands} - {None}
    if len(kinds) < 2 or (node.op_type == "Pow" and not kinds <= set(_FLOATS)):
        return
    if kinds <= set(_FLOATS):
        versions = span("11+") if DataType.FLOAT16 in kinds and node.op_type != "Pow" else 0
    else:
        versions = span("10+") if kinds <= set(_INTEGERS) else ALL
    yield Problem(f"mixes operands of types {' and '.join(sorted(map(type_name, kinds)))}", versions)
