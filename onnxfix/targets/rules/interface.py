"""Inputs and outputs."""

from __future__ import annotations

import math
from collections import Counter

import onnx_ir as ir
from onnx_ir import DataType, Node, Value

from onnxfix.analysis.inputs import PLACEHOLDER_NAME
from onnxfix.analysis.records import INT32_MAX, Shape
from onnxfix.analysis.symbolic import bounds, symbols
from onnxfix.ir.graph import fed_inputs, inputs, optional_input, produced_by
from onnxfix.ir.traversal import subgraphs
from onnxfix.report.findings import Severity
from onnxfix.targets.constraint import Problem, Problems, constraint
from onnxfix.targets.rules.types import unsupported_in
from onnxfix.targets.versions import span
from onnxfix.targets.view import View, type_name
from onnxfix.text import listed, quoted


def _ports(view: View) -> list[tuple[str, Value]]:
    graph = view.model.graph
    return [("input", value) for value in fed_inputs(graph)] + [("output", value) for value in graph.outputs]


def _is_tensor(value: Value) -> bool:
    return value.type is None or isinstance(value.type, ir.TensorType)


def _dim_names(value: Value) -> list[str | None]:
    return [dim.value for dim in value.shape or () if not isinstance(dim, int)]


@constraint(
    "io-type", subject="model", parser="6.0+", advice="Give it a type that TensorRT has, such as float or int32."
)
def io_type(view: View) -> Problems:
    """An input or output has an element type that TensorRT cannot bind, or declares none.

    double is taken from 8.0 (as float), uint8 from 8.5, bfloat16 and float8 from 10.0. Repair changes the type.
    """
    for kind, value in _ports(view):
        if _is_tensor(value) and (versions := unsupported_in(value.dtype)):
            text = f"has the {kind} {quoted(value.name)} of type {type_name(value.dtype)}, which cannot be bound"
            yield Problem(text, versions, value)


@constraint("io-not-tensor", subject="model", parser="6.0+", advice="Pass tensors instead.", repairable=False)
def io_not_tensor(view: View) -> Problems:
    """An input or output is a sequence, a map or an optional."""
    for kind, value in _ports(view):
        if not _is_tensor(value):
            yield Problem(f"has the {kind} {quoted(value.name)}, which is not a tensor", tensor=value)


@constraint(
    "uint8-output", subject="model", parser="8.5+", advice="Produce it with a Cast from float, or make it int32."
)
def uint8_output(view: View) -> Problems:
    """A uint8 output is made from stored uint8 values, which the parser has widened to int32."""
    for value in view.model.graph.outputs:
        if value.dtype is DataType.UINT8 and view.is_widened(value) and not produced_by(value, "QuantizeLinear"):
            yield Problem(f"declares the output {quoted(value.name)} uint8, but TensorRT makes it int32", tensor=value)


@constraint("output-type-mismatch", subject="model", parser="7.0+", advice="Declare the type it has, or add a Cast.")
def output_type_mismatch(view: View) -> Problems:
    """An int32 result is declared with a type that is no integer."""
    integers = (DataType.INT32, DataType.INT64)
    for value in view.model.graph.outputs:
        actual = view.dtype(value)
        if actual in integers and value.dtype is not None and value.dtype not in integers:
            text = f"declares the output {quoted(value.name)} {type_name(value.dtype)}, but it is {type_name(actual)}"
            yield Problem(text, span("7.0+" if actual is DataType.INT32 else "7.0-8.6"), value)


@constraint(
    "int64-binding",
    subject="model",
    note="6.0-8.6",
    advice="Use int32 buffers for it, and keep its values within int32. `repair --int32-io` declares that type.",
    repairable=False,
)
def int64_binding(view: View) -> Problems:
    """int64 inputs and outputs are bound as int32, so their buffers hold 4 bytes an element."""
    if values := [value for _, value in _ports(view) if _is_tensor(value) and value.dtype is DataType.INT64]:
        names = listed(quoted(value.name) for value in values)
        yield Problem(f"declares {names} int64, which the engine binds as int32", tensor=values[0])


@constraint(
    "double-as-float",
    subject="model",
    note="8.0-11",
    advice="Use float32 buffers, and check that float32 is precise enough.",
    repairable=False,
)
def double_as_float(view: View) -> Problems:
    """From 8.0 the parser accepts double, but the engine binds and computes it as float."""
    values = [value for _, value in _ports(view)] + [
        value for graph in view.graphs for node in graph for value in node.outputs
    ]
    if doubles := [value for value in dict.fromkeys(values) if view.dtype(value) is DataType.DOUBLE]:
        names = listed((quoted(value.name) for value in doubles), 3)
        yield Problem(f"holds {names} in double, which the engine treats as float", tensor=doubles[0])


@constraint(
    "input-without-shape", subject="model", wrong="6.0+", advice="Declare its shape (--shape).", repairable=False
)
def input_without_shape(view: View) -> Problems:
    """An input declares no shape, and the parser takes it for a scalar."""
    for value in fed_inputs(view.model.graph):
        if value.shape is None and _is_tensor(value):
            yield Problem(f"gives the input {quoted(value.name)} no shape, so it is read as a scalar", tensor=value)


@constraint("unnamed-dim", subject="model", parser="7.0", wrong="7.1-8.0", advice="Give each dynamic dim a name.")
def unnamed_dim(view: View) -> Problems:
    """An input dim has neither a size nor a name. 7.0 refuses it, and 7.1 to 8.0 read it as size 0."""
    for value in fed_inputs(view.model.graph):
        if _is_tensor(value) and not all(_dim_names(value)):
            yield Problem(f"has the input {quoted(value.name)} with a dynamic dim that has no name", tensor=value)


@constraint("shared-dim-name", subject="model", builder="8.2+", advice="Give unrelated dims different names.")
def shared_dim_name(view: View) -> Problems:
    """Several input dims carry one placeholder name, such as `?`. From 8.2 dims of one name must be equal."""
    given = [value for value in fed_inputs(view.model.graph) if _is_tensor(value)]
    for name, count in Counter(name for value in given for name in _dim_names(value)).items():
        if name and count > 1 and PLACEHOLDER_NAME.fullmatch(name):
            first = next(value for value in given if name in _dim_names(value))
            yield Problem(f"names {count} input dims {quoted(name)}, which forces them to be equal", tensor=first)


@constraint(
    "input-size", subject="model", parser="6.0+", builder="7.0-10.10", advice="Reshape the input.", repairable=False
)
def input_size(view: View) -> Problems:
    """An input has more than 8 dims, no elements (7.0), or too many: 2^30 up to 8.0, 2^31 up to 10.10."""
    for value in fed_inputs(view.model.graph):
        if value.shape is None or not _is_tensor(value):
            continue
        subject = f"has the input {quoted(value.name)}"
        volume = math.prod(dim for dim in value.shape if isinstance(dim, int) and dim >= 0)
        if len(value.shape) > 8:
            yield Problem(
                f"{subject} of rank {len(value.shape)}; the limit is 8", tensor=value, severity=Severity.PARSER
            )
        elif volume == 0:
            yield Problem(f"{subject} with no elements", span("6.0-7.0"), value, severity=Severity.PARSER)
        elif volume >= 2**30:
            versions = span("7.0-10.10" if volume >= 2**31 else "7.0-8.0")
            yield Problem(f"{subject} with {volume:,} elements or more", versions, value, severity=Severity.BUILDER)


@constraint("input-is-output", subject="model", wrong="7.0+", advice="Pass it through an Identity with a new name.")
def input_is_output(view: View) -> Problems:
    """An input is also an output. The parser renames the input to `__name`, so profiles and bindings miss it."""
    for value in fed_inputs(view.model.graph):
        if value.is_graph_output():
            yield Problem(f"has {quoted(value.name)} as both input and output, so the input is renamed", tensor=value)


@constraint("input-renamed", on=["Dropout", "Loop"], wrong="7.0+", advice="Put an Identity between the two.")
def input_renamed(node: Node, view: View) -> Problems:
    """The importer registers an input of the model under a second name, so profiles and bindings miss it.

    That happens to a Loop's condition, on 7.0 and 7.2 to its trip count, and on 8.x to a Dropout that has a mask.
    """
    renaming = {0: "7.0, 7.2", 1: "7.0+"} if node.op_type == "Loop" else {0: "8"} if len(node.outputs) > 1 else {}
    for index, versions in renaming.items():
        value = optional_input(node, index)
        if (
            value is not None
            and value in fed_inputs(view.model.graph)
            and (node.op_type != "Loop" or not view.rank(value))
        ):
            yield Problem(f"reads the input {quoted(value.name)}, which the parser then renames", span(versions), value)


@constraint(
    "tensor-volume",
    subject="model",
    builder="7.0-10.10",
    advice="Use smaller input sizes, or compute it in parts.",
    repairable=False,
)
def tensor_volume(view: View) -> Problems:
    """A tensor has 2^31 elements or more: at every size, or at the largest that was stated."""
    for node in (node for graph in view.graphs for node in graph if node.outputs):
        volume = _volume(view.shape(node.outputs[0]) or ())
        if volume >= 2**31 and all(_volume(view.shape(value) or ()) < 2**31 for value in inputs(node)):
            size = f" ({volume * dtype.itemsize:,.0f} bytes)" if (dtype := view.dtype(node.outputs[0])) else ""
            yield Problem(f"produces {volume:,} elements{size}, and the limit is 2^31", node=node)


def _volume(shape: Shape) -> int:
    volume = 1
    for dim in shape:
        if isinstance(dim, int):
            volume *= dim
            continue
        low, high = bounds(dim)
        stated = all(symbol.origin == "input" and symbol.high < INT32_MAX for symbol in symbols(dim))
        volume *= int(max(high if stated and high < math.inf else low, 0))
    return volume


@constraint("constant-output", subject="model", parser="7.0-7.1", advice="Put an Identity before the output.")
def constant_output(view: View) -> Problems:
    """An output is a stored constant, or comes from an If with such a branch."""
    for value in view.model.graph.outputs:
        versions = view.weights_in(value)
        choice = produced_by(value, "If")
        if choice is not None and view.taken_branch(choice) is not None:  # A misread condition can pick either.
            for branch in subgraphs(choice):
                versions |= view.weights_in(branch.outputs[value.index() or 0]) & span("7.1")
        if versions:
            yield Problem(f"has the stored constant {quoted(value.name)} as an output", versions, value)
