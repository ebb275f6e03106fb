"""A quantized tensor's scale and zero point, and its two legal forms: symmetric INT8, or whole numbers in float.

"Steps" are stored integers minus their zero point, held in float. A real value is steps times the scale.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from onnx_ir import DataType, Node, Value

from onnxfix.analysis import Facts
from onnxfix.analysis.ranges import type_bounds
from onnxfix.analysis.records import Array
from onnxfix.ir.graph import attr, constant_tensor, input_at, optional_input, produced_by
from onnxfix.rewrite import Builder, Decline, need
from onnxfix.rewrite.idioms import cast, rank_of, reshape, shape_of
from onnxfix.rewrite.weights import derived
from onnxfix.rewrite.whole_numbers import is_our_cast, mark_whole

_FLOAT = DataType.FLOAT


class Quantization(NamedTuple):
    """The grid of real values that stored integers stand for."""

    scale: Value
    zero: Value | None
    dtype: DataType  # Of the stored integers.
    axis: int = 1  # Meant only where there is more than one scale.
    block: int = 0

    @classmethod
    def of(cls, node: Node, facts: Facts) -> Quantization:
        """Of a QuantizeLinear or DequantizeLinear node."""
        stored = node.outputs[0] if node.op_type == "QuantizeLinear" else input_at(node, 0)
        zero = optional_input(node, 2)
        dtype = need(facts.dtype(zero or stored), "the type of its integers is unknown")
        return cls(input_at(node, 1), zero, dtype, attr(node, "axis", 1), attr(node, "block_size", 0))

    def is_per_tensor(self, facts: Facts) -> bool:
        return not self.block and facts.shape(self.scale) in ((), (1,))

    def zeros(self, facts: Facts) -> Array | None:
        """The zero points, if they are constant."""
        found = np.zeros(()) if self.zero is None else facts.constant(self.zero)
        return None if found is None else found.astype(np.float64)

    def is_symmetric(self, facts: Facts) -> bool:
        """Whether the steps run from -128 to 127, as they do in int8 about 0 and in uint8 about 128."""
        zeros = self.zeros(facts)
        is_byte = self.dtype in (DataType.INT8, DataType.UINT8)
        return is_byte and zeros is not None and bool((zeros == self.dtype.min + 128).all())

    def same_zero(self, other: Quantization, facts: Facts) -> bool:
        ours, theirs = self.zeros(facts), other.zeros(facts)
        aligned = (self.axis, self.block) == (other.axis, other.block)
        if ours is None or theirs is None:
            return self.zero is other.zero and aligned
        return np.array_equal(ours.ravel(), theirs.ravel()) and (aligned or ours.size == 1)

    def spread(self, build: Builder, parameter: Value, like: Value) -> Value:
        """A scale or zero point as floats that broadcast against a tensor."""
        facts = build.facts
        if (constant := facts.constant(parameter)) is not None:
            return build.constant(self.spread_array(build, constant, like))
        if self.block:
            raise Decline("its blocks have scales that are computed at run time")
        widened = cast(build, parameter, _FLOAT)
        if facts.rank(parameter) != 1:
            return widened
        if facts.shape(parameter) == (1,):
            return build.op("Squeeze", widened, axes=[0])
        return reshape(build, widened, self._along_axis(build, like))

    def spread_array(self, build: Builder, parameter: Array, like: Value) -> Array:
        widened = parameter.astype(np.float32)
        if widened.size == 1 or (widened.ndim > 1 and not self.block):
            return widened.reshape(()) if widened.size == 1 else widened
        if not self.block:
            return widened.reshape(self._along_axis(build, like))
        if not isinstance(length := shape_of(build, like)[self.axis], int):
            raise Decline("it quantizes blocks along a dynamic dim")
        return np.take(widened, np.arange(length) // self.block, self.axis)

    def _along_axis(self, build: Builder, like: Value) -> list[int]:
        rank = rank_of(build, like)
        return [-1, *[1] * (rank - 1 - self.axis % rank)]


def rounded_steps(build: Builder, value: Value, op: str, factor: Value, grid: Quantization) -> Value:
    """`value` over ("Div") or times ("Mul") a factor, rounded and saturated to the grid's steps."""
    if not grid.dtype.is_integer():
        raise Decline(f"rounding to {grid.dtype.name.lower()} has no exact form in float")
    facts = build.facts
    if not facts.is_constant(value):
        build.assume("tensors that are quantized hold no NaN")
    zero = build.constant(0, _FLOAT) if grid.zero is None else grid.spread(build, grid.zero, value)
    limits = [build.op("Sub", float(limit), zero) for limit in (grid.dtype.min, grid.dtype.max)]
    if (factors := facts.constant(factor)) is not None and not np.all(factors):
        raise Decline("its scale is 0")
    if factors is None or factors.min() < 0:
        return _clipped(build, build.op("Round", build.op(op, value, factor)), limits)
    # Clipping first keeps the factor out of the previous layer's weights, where it would move values across ties.
    limits = [build.op("Mul" if op == "Div" else "Div", limit, factor) for limit in limits]
    return build.op("Round", build.op(op, _clipped(build, value, limits), factor))


def _clipped(build: Builder, value: Value, limits: list[Value]) -> Value:
    if all(build.facts.is_constant(limit) and build.facts.rank(limit) == 0 for limit in limits):
        return build.op("Clip", value, min=limits[0], max=limits[1])
    return build.op("Min", build.op("Max", value, limits[0]), limits[1])


def quantized_steps(build: Builder, real: Value, grid: Quantization) -> Value:
    """What QuantizeLinear makes of a tensor, bit for bit."""
    return rounded_steps(build, cast(build, real, _FLOAT), "Div", grid.spread(build, grid.scale, real), grid)


def stored_from(build: Builder, steps: Value, grid: Quantization) -> Value:
    """The integers for these steps. The Cast is known to keep every value, so a later pass can take it out."""
    whole = steps if grid.zero is None else build.op("Add", steps, grid.spread(build, grid.zero, steps))
    return build.op("Cast", mark_whole(whole, type_bounds(grid.dtype)), to=grid.dtype)


def steps_of(build: Builder, stored: Value, grid: Quantization) -> Value:
    facts = build.facts
    if (tensor := constant_tensor(stored)) is not None and (zeros := grid.zeros(facts)) is not None:
        offset = grid.spread_array(build, zeros, stored)
        return build.constant(
            derived(lambda array: array.astype(np.float32) - offset, [tensor], _FLOAT, tensor.shape.numpy())
        )
    if (quantizer := produced_by(stored, "QuantizeLinear")) is not None:
        source = Quantization.of(quantizer, facts)
        steps = quantized_steps(build, input_at(quantizer, 0), source)
        if source.same_zero(grid, facts):
            return steps
        whole = steps if source.zero is None else build.op("Add", steps, source.spread(build, source.zero, steps))
    else:
        whole = cast(build, stored, _FLOAT)
    if grid.zero is None:
        return whole
    zero = grid.spread(build, grid.zero, stored)
    return _before_adding(build, stored, zero) or build.op("Sub", whole, zero)


def _before_adding(build: Builder, stored: Value, zero: Value) -> Value | None:
    """The steps that `stored_from` was given, if it added this very zero point."""
    narrowing = produced_by(stored, "Cast")
    addition = None if narrowing is None else produced_by(narrowing.inputs[0], "Add")
    if addition is None or not is_our_cast(stored):
        return None
    added, wanted = (build.facts.small_constant(value) for value in (addition.inputs[1], zero))
    return addition.inputs[0] if added is not None and wanted is not None and np.array_equal(added, wanted) else None


def int8_node(build: Builder, op: str, value: Value, scale: Value, axis: int) -> Value:
    """QuantizeLinear or DequantizeLinear in the one form that every version from 8.0 reads rightly."""
    facts, scale = build.facts, cast(build, scale, _FLOAT)
    shape = shape_of(build, scale)
    if shape in ((), (1,)):
        scalar = build.op("Squeeze", scale, axes=[0]) if shape else scale
        return build.op(op, value, scalar, np.zeros((), np.int8))
    if len(shape) > 1 or not isinstance(shape[0], int) or facts.rank(value) is None:
        raise Decline("it has no fixed number of scales along one axis")
    return build.op(op, value, scale, np.zeros(shape[0], np.int8), axis=axis % rank_of(build, value))


def int8_pair(build: Builder, real: Value, scale: Value, axis: int) -> Value:
    stored = int8_node(build, "QuantizeLinear", cast(build, real, _FLOAT), scale, axis)
    return int8_node(build, "DequantizeLinear", stored, scale, axis)
