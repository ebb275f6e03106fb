"""NumPy forms of the operators that shape arithmetic and weight preparation use.

Those that only move elements work on object arrays too, which is how symbolic values pass through them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from onnxfix.analysis.records import INT32_MAX, Array
from onnxfix.ir.operators import RESHAPES


class Call(NamedTuple):
    """One node's arguments. `settings` holds attributes, and inputs under their formal names."""

    args: Sequence[Any]
    settings: dict[str, Any]
    shapes: Sequence[tuple[int, ...]]
    dtype: ir.DataType

    def ints(self, name: str, default: Any = ()) -> list[int]:
        return [int(number) for number in np.ravel(self.settings.get(name, default))]


def evaluate(op_type: str, call: Call) -> list[Array]:
    """Raises ValueError where the result is undefined, or where runtimes disagree on it."""
    if call.settings.get("broadcast"):
        raise ValueError("broadcasting before opset 7")
    with np.errstate(all="ignore"):
        found = KERNELS[op_type](call)
    results = [np.asarray(result) for result in (found if isinstance(found, list) else [found])]
    if [result.shape for result in results] != list(call.shapes):
        raise ValueError("not the inferred shape")
    return results


def _slice(call: Call) -> Any:
    data, starts = call.args[0], call.ints("starts")
    index = [slice(None)] * data.ndim
    axes, steps = call.ints("axes", range(len(starts))), call.ints("steps", [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, call.ints("ends"), steps, strict=True):
        if step < 0 and end >= INT32_MAX:
            raise ValueError("runtimes disagree")
        index[axis] = slice(max(start, -data.shape[axis]), end, step)
    return data[(*index, ...)]


def _split(call: Call) -> Any:
    axis = call.settings.get("axis", 0)
    return np.split(call.args[0], np.cumsum([shape[axis] for shape in call.shapes[:-1]], dtype=int), axis)


def _gather(call: Call) -> Any:
    data, indices = call.args
    return np.take(data, indices.ravel(), call.settings.get("axis", 0)).reshape(call.shapes[0])


def _is_native(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "numpy" and dtype.kind in "biuf"


def _cast(call: Call) -> Any:
    data, wanted = call.args[0], call.dtype.numpy()
    if not (_is_native(wanted) and _is_native(data.dtype)):
        raise ValueError("a type with rounding rules of its own")
    if data.dtype.kind == "f" and wanted.kind in "iu":
        limits = np.iinfo(wanted)
        if not ((data.astype(np.float64) > limits.min - 1) & (data.astype(np.float64) < limits.max + 1)).all():
            raise ValueError("out of range")
    return data.astype(wanted)


def _divide(call: Call) -> Any:
    left, right = call.args
    if left.dtype.kind not in "iu":
        return left / right
    if not right.all():
        raise ValueError("division by zero")
    return (left - np.fmod(left, right)) // right


def _modulo(call: Call) -> Any:
    if not call.args[1].all():
        raise ValueError("division by zero")
    return (np.fmod if call.settings.get("fmod") else np.mod)(*call.args)


def _power(call: Call) -> Any:
    base, exponent = call.args
    exact = np.power(base.astype(np.float64), exponent.astype(np.float64))
    if base.dtype.kind in "iu" and not (np.abs(exact) <= INT32_MAX).all():
        raise ValueError("runtimes disagree")
    return exact.astype(base.dtype)


def _clip(call: Call) -> Any:
    data = call.args[0]
    for name, pick in (("min", np.maximum), ("max", np.minimum)):
        if name in call.settings:
            data = pick(data, np.asarray(call.settings[name], data.dtype))
    return data


def _reduction(function: Callable[..., Any]) -> Callable[[Call], Any]:
    def reduce(call: Call) -> Any:
        data, axes = call.args[0], tuple(call.ints("axes"))
        if not axes and call.settings.get("noop_with_empty_axes"):
            return data
        return function(data, axis=axes or None, keepdims=True).reshape(call.shapes[0])

    return reduce


def _range(call: Call) -> Any:
    start, _, delta = call.args
    return start.item() + np.arange(call.shapes[0][0]) * delta.item()


def _filled(call: Call) -> Any:
    fill = call.settings.get("value")
    return np.full(call.shapes[0], 0 if fill is None else fill.numpy().ravel()[0], call.dtype.numpy())


def _elementwise(function: Callable[..., Any]) -> Callable[[Call], Any]:
    return lambda call: function(*call.args)


def _variadic(function: Callable[[Any, Any], Any]) -> Callable[[Call], Any]:
    return lambda call: functools.reduce(function, call.args)


# Their first input (Concat: every input) may be an object array.
MOVERS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys((*RESHAPES, "Identity"), lambda call: call.args[0].reshape(call.shapes[0])),
    "Concat": lambda call: np.concatenate(call.args, call.settings.get("axis", 1)),
    "Expand": lambda call: np.broadcast_to(call.args[0], call.shapes[0]),
    "Gather": _gather,
    "Slice": _slice,
    "Split": _split,
    "Tile": lambda call: np.tile(call.args[0], call.ints("repeats")),
    "Transpose": lambda call: call.args[0].transpose(call.settings.get("perm")),
}

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Relu": lambda data: np.maximum(data, 0),
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Where": np.where,
    "Xor": np.logical_xor,
}

KERNELS: dict[str, Callable[[Call], Any]] = {
    **MOVERS,
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    "Cast": _cast,
    "CastLike": _cast,
    "Clip": _clip,
    "ConstantOfShape": _filled,
    "Div": _divide,
    "Max": _variadic(np.maximum),
    "Min": _variadic(np.minimum),
    "Mod": _modulo,
    "Pow": _power,
    "Range": _range,
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "Shape": lambda call: np.array(call.args[0].shape[call.settings.get("start", 0) : call.settings.get("end")]),
    "Size": lambda call: call.args[0].size,
    "Sum": _variadic(np.add),
}
