"""ONNX's definitions of operators."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, SupportsInt, cast

import onnx.defs
import onnx_ir as ir

OLDER_NAMES = {"constant_value": "value", "K": "k"}  # Inputs that had another name as attributes.


@functools.cache
def schema_of(op_type: str, opset: int, domain: str = "") -> onnx.defs.OpSchema | None:
    """The operator's definition at an opset; None where it does not exist yet, or no longer."""
    try:
        schema = onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None
    return None if schema.deprecated else schema


class Parameter(NamedTuple):
    """An input or output of an operator."""

    name: str
    type_str: str  # A type variable such as T, or a type.
    types: frozenset[str]  # As schemas spell them: tensor(float), seq(tensor(float)).
    dtypes: frozenset[ir.DataType | None]
    required: bool
    variadic: bool
    homogeneous: bool  # False where a variadic parameter may mix types.
    min_arity: int


class Signature(NamedTuple):
    """What a standard operator takes and gives, from opset `since` on."""

    since: int
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    attributes: Mapping[str, ir.AttributeType]
    required_attributes: frozenset[str]
    defaults: Mapping[str, Any]  # Every attribute, with None for one that has no default.
    min_inputs: int
    max_outputs: int


@functools.cache
def signature(op_type: str, opset: int) -> Signature | None:
    """A standard operator's schema as plain data, read once: each access to a schema crosses into C++."""
    if not op_type.isidentifier() or (schema := schema_of(op_type, opset)) is None:
        return None
    attributes = schema.attributes.items()
    return Signature(
        schema.since_version,
        tuple(map(_parameter, schema.inputs)),
        tuple(map(_parameter, schema.outputs)),
        {name: ir.AttributeType(int(cast(SupportsInt, item.type))) for name, item in attributes},
        frozenset(name for name, item in attributes if item.required),
        {name: _default(item.default_value) for name, item in attributes},
        schema.min_input,
        schema.max_output,
    )


def _parameter(formal: onnx.defs.OpSchema.FormalParameter) -> Parameter:
    option = onnx.defs.OpSchema.FormalParameterOption
    return Parameter(
        formal.name,
        formal.type_str,
        frozenset(formal.types),
        frozenset(map(dtype_named, formal.types)),
        formal.option == option.Single,
        formal.option == option.Variadic,
        formal.is_homogeneous,
        formal.min_arity,
    )


def _default(attribute: onnx.AttributeProto) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(plain, value))
        return value.decode() if isinstance(value, bytes) else value

    return plain(onnx.helper.get_attribute_value(attribute)) if attribute.type else None


@functools.cache
def input_positions(op_type: str, opset: int) -> dict[str, int]:
    """Where each named input of a standard operator stands at an opset."""
    found = signature(op_type, opset)
    return {parameter.name: index for index, parameter in enumerate(found.inputs)} if found else {}


def dtype_named(type_str: str) -> ir.DataType | None:
    """The element type that a schema spells `tensor(float)`."""
    return ir.DataType.__members__.get(type_str.removeprefix("tensor(").removesuffix(")").upper())
