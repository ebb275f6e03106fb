"""Fit a builder's arguments to an operator's definition: which are inputs, which attributes, in which opset."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx.defs
import onnx_ir as ir
from onnx_ir import Value

from onnxfix.analysis import Facts
from onnxfix.ir.schemas import OLDER_NAMES, Parameter, Signature, signature
from onnxfix.rewrite.decline import Decline

_Type = ir.AttributeType
_LATEST_OPSET = onnx.defs.onnx_opset_version()


class Fitted(NamedTuple):
    version: int
    inputs: list[Any]  # Values, arrays that are to become constants, and None.
    attributes: list[ir.Attr]


def fit(op_type: str, args: Sequence[Any], settings: Mapping[str, Any], first: int, facts: Facts) -> Fitted | None:
    """The arguments laid out for the lowest opset from `first` on that can express them."""
    for version, candidate in _signatures_from(op_type, first):
        if (fitted := _fit(candidate, op_type, list(args), settings, version, facts)) is not None:
            return fitted
    return None


def make_attribute(name: str, setting: Any, kind: ir.AttributeType | None = None) -> ir.Attr:
    if isinstance(setting, ir.Attr):
        return setting
    if kind == _Type.TENSOR and isinstance(setting, np.ndarray):
        setting = ir.Tensor(setting)
    elif kind in (_Type.INT, _Type.FLOAT):
        setting = (int if kind == _Type.INT else float)(np.ravel(setting)[0])
    elif kind in (_Type.INTS, _Type.FLOATS):
        setting = [(int if kind == _Type.INTS else float)(number) for number in np.ravel(setting)]
    return ir.convenience.convert_attribute(name, list(setting) if isinstance(setting, tuple) else setting, kind)


def _signatures_from(op_type: str, first: int) -> Iterator[tuple[int, Signature]]:
    for version in range(first, max(first, _LATEST_OPSET) + 1):
        found = signature(op_type, version)
        if found is not None and (version == first or found.since == version):
            yield version, found


def _fit(
    wanted: Signature, op_type: str, given: list[Any], settings: Mapping[str, Any], version: int, facts: Facts
) -> Fitted | None:
    positions = {formal.name: index for index, formal in enumerate(wanted.inputs)}
    attributes = []
    for name, setting in settings.items():
        if setting is None:
            continue
        if name in positions:
            given.extend([None] * (positions[name] + 1 - len(given)))
            given[positions[name]] = setting
            continue
        name = name if name in wanted.attributes else OLDER_NAMES.get(name, name)
        setting = facts.small_constant(setting) if isinstance(setting, Value) else setting
        if name not in wanted.attributes or setting is None:
            return None
        if op_type == "Cast" and name == "to" and ir.DataType(int(setting)) not in wanted.outputs[0].dtypes:
            return None
        attributes.append(make_attribute(name, setting, wanted.attributes[name]))
    while given and given[-1] is None:
        given.pop()
    formals = list(wanted.inputs)
    if formals and formals[-1].variadic:
        formals += formals[-1:] * (len(given) - len(formals))
    lacks_input = any(formal.required and (at >= len(given) or given[at] is None) for at, formal in enumerate(formals))
    if len(given) > len(formals) or lacks_input or wanted.required_attributes - {item.name for item in attributes}:
        return None
    typed = _typed(given, formals, facts)
    return None if typed is None else Fitted(version, typed, attributes)


def _typed(given: list[Any], formals: Sequence[Parameter], facts: Facts) -> list[Any] | None:
    """Turn numbers and lists into arrays of the type that their place asks for, and check the others' types."""
    bound: dict[str, ir.DataType] = {}
    for argument, formal in zip(given, formals, strict=False):
        if isinstance(argument, Value | np.ndarray | np.generic):
            dtype = facts.dtype(argument) if isinstance(argument, Value) else ir.DataType.from_numpy(argument.dtype)
            if dtype is not None and dtype not in formal.dtypes:
                return None
            if dtype is not None:
                bound.setdefault(formal.type_str, dtype)
    typed = []
    for argument, formal in zip(given, formals, strict=False):
        if isinstance(argument, int | float | list | tuple | range) and not isinstance(argument, np.generic):
            plain = np.asarray(argument)
            natural = {"b": ir.DataType.BOOL, "f": ir.DataType.FLOAT}.get(plain.dtype.kind, ir.DataType.INT64)
            only = next(iter(formal.dtypes)) if len(formal.dtypes) == 1 else None
            argument = _held_in(argument, bound.get(formal.type_str) or only or natural)
        typed.append(argument)
    return typed


def _held_in(numbers: Any, dtype: ir.DataType) -> Any:
    try:
        with np.errstate(over="raise"):
            return np.asarray(numbers, dtype.numpy())
    except (FloatingPointError, OverflowError):
        raise Decline(f"it needs a number that {dtype.name.lower()} cannot hold") from None
