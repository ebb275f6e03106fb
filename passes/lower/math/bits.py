"""Bitwise operators, by integer arithmetic. No TensorRT has any of them."""

from __future__ import annotations

import numpy as np
from onnx_ir import DataType, Node, Value

from onnxfix.analysis import Facts
from onnxfix.graph import attr, input_at, inputs
from onnxfix.passes.lower.axes import unsqueezed
from onnxfix.passes.lower.math.rounding import remainder
from onnxfix.rewrite import Builder, Decline, Replacement, lowering
from onnxfix.rewrite.idioms import cast, dtype_of, rank_of

FITS_INT32 = "int64 values fit int32, as TensorRT requires before version 10"


def _signed(build: Builder, x: Value) -> Value:
    """In a type that TensorRT computes in, and that holds every value."""
    dtype = dtype_of(build, x)
    if dtype == DataType.UINT64:
        raise Decline("no type of TensorRT holds its uint64 values")
    return cast(build, x, DataType.INT64 if dtype in (DataType.INT64, DataType.UINT32) else DataType.INT32)


@lowering("lower-bitwise-not", on=["BitwiseNot"])
def lower_bitwise_not(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write BitwiseNot as a subtraction from the number that has every bit set."""
    x = input_at(node, 0)
    dtype = dtype_of(build, x)
    return cast(build, build.op("Sub", -1 if dtype.is_signed() else dtype.max, _signed(build, x)), dtype)


@lowering("lower-bitwise", on=["BitwiseAnd", "BitwiseOr", "BitwiseXor"])
def lower_bitwise(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write BitwiseAnd as a remainder for a mask such as 255, else bit by bit. Or and Xor follow from And."""
    left, right = (_signed(build, value) for value in inputs(node))
    both = _common_bits(build, left, right)
    if node.op_type != "BitwiseAnd":
        only_left = build.op("Sub", left, both)
        both = build.op("Add", only_left, right if node.op_type == "BitwiseOr" else build.op("Sub", right, both))
    return cast(build, both, dtype_of(build, input_at(node, 0)))


def _common_bits(build: Builder, left: Value, right: Value) -> Value:
    facts = build.facts
    for value, other in ((left, right), (right, left)):
        mask = facts.small_constant(other)
        if mask is not None and ((mask >= 0) & (mask < 2**30) & (mask & (mask + 1) == 0)).all():
            return build.op("Mod", value, np.asarray(mask + 1), fmod=0)
    ranges = [facts.bounds(left), facts.bounds(right)]
    widths = [int(max(high, -1 - low)).bit_length() for low, high in ranges]
    width = min((bits for bits, (low, _) in zip(widths, ranges, strict=True) if low >= 0), default=max(widths))

    def narrowed() -> Value:
        build.assume(FITS_INT32)
        return _bit_by_bit(build, left, right, min(width, 31))

    return build.first(lambda: _bit_by_bit(build, left, right, width), narrowed)


def _bit_by_bit(build: Builder, left: Value, right: Value, width: int) -> Value:
    """Above `width` bits, each number must be all zeros or all ones, or one of them all zeros."""
    dtype = dtype_of(build, left)
    places = np.array([1 << bit for bit in range(max(width, 1))], dtype.numpy())

    def bits(value: Value) -> tuple[Value, Value]:
        negative = cast(build, build.op("Less", value, 0), dtype)
        sign = unsqueezed(build, negative, [rank_of(build, value)])
        shifted = build.op("Div", build.op("Add", unsqueezed(build, value, [rank_of(build, value)]), sign), places)
        return remainder(build, build.op("Add", remainder(build, shifted, 2), build.op("Add", sign, 2)), 2), negative

    (left_bits, left_sign), (right_bits, right_sign) = bits(left), bits(right)
    terms = build.op("Mul", build.op("Mul", left_bits, right_bits), places)
    total = build.op("ReduceSum", terms, axes=[rank_of(build, terms) - 1], keepdims=0)
    return build.op("Add", total, build.op("Mul", build.op("Mul", left_sign, right_sign), -(1 << len(places))))


@lowering("lower-bitshift", on=["BitShift"])
def lower_bitshift(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write BitShift as a product with a power of two, or a quotient that is rounded down.

    Holds for 8 and 16 bits, and for wider types when each shift is a constant below 31.
    """
    dtype = dtype_of(build, input_at(node, 0))
    x, shifts = (_signed(build, value) for value in inputs(node))
    wide = dtype_of(build, x).numpy()
    if (constant := facts.small_constant(shifts)) is not None and ((constant >= 0) & (constant < 31)).all():
        power = build.constant(np.asarray(1 << constant, wide))
    elif dtype.bitwidth <= 16:
        too_far = build.op("Or", build.op("Less", shifts, 0), build.op("Greater", shifts, dtype.bitwidth))
        table = 1 << np.arange(dtype.bitwidth + 1, dtype=wide)
        power = build.op("Gather", table, build.op("Where", too_far, dtype.bitwidth, shifts), axis=0)
    else:
        raise Decline("its shifts are not constants below 31")
    if attr(node, "direction") == "RIGHT":
        return cast(build, build.op("Div", build.op("Sub", x, build.op("Mod", x, power, fmod=0)), power), dtype)
    result = build.op("Mul", x, power)
    if dtype != dtype_of(build, x):  # A narrowing cast saturates in TensorRT, so the high bits must go first.
        lowest = int(dtype.min)
        result = build.op("Add", build.op("Mod", build.op("Sub", result, lowest), 2**dtype.bitwidth, fmod=0), lowest)
    return cast(build, result, dtype)
