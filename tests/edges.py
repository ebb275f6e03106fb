"""Where a rewrite tends to go wrong: lengths 1 and 0, NaN and infinity, large integers, float16, an old opset.

A trial is left out where the original does not run, or where the report states an assumption that it breaks.
"""

import contextlib
import faulthandler
import os
import re
import traceback
import zlib

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import onnxfix
from onnxfix.rewrite.idioms import NAN_FROM_INFINITY
from tests.helpers import LONG, assert_close, dims_of, dtype_of, fed_inputs, op_types, runner

EXCUSES = {
    "plain": (),
    "one": ("longer than the border", "no longer than its axis", "not empty"),
    "empty": ("not empty", "longer than the border", "no longer than its axis"),
    "nan": ("finite", "NaN"),
    "inf": ("finite", "infinity", "10^34"),
    "large": ("fit int32", "2^24"),
    "half": ("2^24", "65,504"),
}
RECURRENT = {"GRU", "LSTM", "RNN"}  # ONNX Runtime turns their NaN into numbers, and leaves an empty one's state unset.
# ONNX leaves open how NaN is ordered or quantized.
NAN_IS_OPEN = re.compile("Arg...|Hardmax|.*MaxPool|ReduceM(ax|in)|TopK|.*Quantize.*|GRU|LSTM|RNN")
WINDOWS = {"AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool", "STFT"}
# The trials that need a repair of their own are made on one model in so many.
RARELY = 1 if LONG else 10
OLD_OPSET = 10


def assert_holds_at_the_edges(model, result, feed, tolerance, **options):
    names = sorted({dim for info in fed_inputs(model) for dim in dims_of(info) if isinstance(dim, str)})
    first, ops = fed_inputs(model)[0].name, set(op_types(model))
    data = np.asarray(feed[first]).astype(dtype_of(fed_inputs(model)[0]))
    settings = {(item.name, item.i) for node in model.graph.node for item in node.attribute}
    # ONNX Runtime ignores is_causal for a single query.
    trials = (
        []
        if ops & WINDOWS or ("is_causal", 1) in settings
        else [("one", cut(model, feed, {name: 1})) for name in names]
    )
    if data.dtype.kind == "f" and data.size:
        is_open = any(map(NAN_IS_OPEN.fullmatch, ops))
        for kind in ("inf",) if is_open else ("inf", "nan"):
            spoiled = data.copy()
            spoiled.flat[data.size // 2] = float(kind)
            trials.append((kind, feed | {first: spoiled}))
    elif data.dtype in (np.int32, np.int64) and np.abs(data).max(initial=0) < 100:
        trials.append(("large", feed | {first: data * 30_001}))
    compare(model, result, trials, tolerance)
    if zlib.crc32(model.SerializeToString()) % RARELY:
        return
    for name in () if ops & RECURRENT else names[:1] if ops & WINDOWS else names:
        repair_and_compare(emptiable(model, name), ("empty", cut(model, feed, {name: 1})), tolerance, options)
    with contextlib.suppress(onnxfix.UsageError):  # Not every model can be written for it.
        repair_and_compare(model, ("plain", feed), tolerance, options | {"opset": OLD_OPSET})
    if data.dtype == np.float32:
        loud = feed | {first: data * (300 / np.abs(data[np.isfinite(data)]).max(initial=1))}
        repair_and_compare(in_half(model), ("half", loud), 0.05, options)


def repair_and_compare(model, trial, tolerance, options):
    if runs(model, trial[1]):
        result = onnxfix.repair(model, verify=False, **options)
        onnx.checker.check_model(result.model, full_check=True)
        compare(model, result, [trial], tolerance)


def runs(model, feed):
    def attempt():
        onnx.checker.check_model(model, full_check=True)
        runner(model)(feed)

    return in_a_child(attempt) == ""


def in_a_child(function):
    """A function's traceback, "" if it returns, or None if it crashes: ONNX Runtime does on some empty tensors."""
    if not hasattr(os, "fork"):
        return None
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            faulthandler.disable()
            function()
        except Exception:
            os.write(writing, traceback.format_exc().encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        text = pipe.read()
    return None if os.waitpid(child, 0)[1] else text


def compare(model, result, trials, tolerance):
    said = " ".join(result.report.assumptions).replace(NAN_FROM_INFINITY, "")  # That excuses no infinity.
    if not (trials := [(kind, feed) for kind, feed in trials if not any(word in said for word in EXCUSES[kind])]):
        return
    half = trials[0][0] == "half"
    before, after = (
        runner(model),
        runner(overflowing(result.model), reuse_buffers=False) if half else runner(result.model),
    )
    for kind, feed in trials:
        try:
            expected = before(feed)
        except Exception:
            continue
        if half and not all(np.isfinite(array).all() for array in expected.values()):
            continue
        for name, actual in after(feed).items():
            label = f"{kind}: {name} after {result.applied}"
            if half:  # Rounding may tip a comparison, so only overflow is looked for.
                assert np.isfinite(actual).all(), label
                assert actual.any() or np.abs(expected[name]).max(initial=0) < 0.1, label
            else:
                assert actual.shape == expected[name].shape, label
                # What matters is that they do not spread. How far they reach in ONNX Runtime is its own affair.
                kept = np.isfinite(expected[name]) if kind in ("inf", "nan") else ...
                assert_close(actual[kept], expected[name][kept], tolerance, label)


def cut(model, feed, lengths):
    return {
        info.name: np.asarray(feed[info.name])[(*(slice(lengths.get(dim)) for dim in dims_of(info)), ...)]
        for info in fed_inputs(model)
    }


def copied(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def emptiable(model, dim):
    """The model behind Slices that drop the first element along a dim, which the analysis then knows may be 0."""
    model, slices = copied(model), []
    modern = next(entry.version for entry in model.opset_import if not entry.domain) >= 10
    for info in fed_inputs(model):
        if not (axes := [axis for axis, own in enumerate(dims_of(info)) if own == dim]):
            continue
        bounds = {"starts": [1] * len(axes), "ends": [2**31 - 1] * len(axes), "axes": axes}
        weights = [numpy_helper.from_array(np.int64(item), f"{info.name}/{key}") for key, item in bounds.items()]
        model.graph.initializer.extend(weights * modern)
        for node in model.graph.node:
            node.input[:] = [f"{name}/rest" if name == info.name else name for name in node.input]
        given = [info.name, *(weight.name for weight in weights * modern)]
        slices.append(helper.make_node("Slice", given, [f"{info.name}/rest"], **({} if modern else bounds)))
    for info in model.graph.output:
        for declared in info.type.tensor_type.shape.dim:
            declared.Clear()
    return with_nodes(model, [*slices, *copied(model).graph.node])


def in_half(model):
    """With float16 for float32, except in the weights of a Resize, which are its settings."""
    model = copied(model)
    for info in (*model.graph.input, *model.graph.output):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT:
            info.type.tensor_type.elem_type = TensorProto.FLOAT16
    for weight in () if {"Resize", "Upsample"} & set(op_types(model)) else model.graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), weight.name))
    return model


def overflowing(model):
    """ONNX Runtime computes float16 in float32. Here each such tensor still becomes infinite beyond 65,504."""
    model, nodes = onnx.shape_inference.infer_shapes(model), []
    halves = {info.name for info in model.graph.value_info if info.type.tensor_type.elem_type == TensorProto.FLOAT16}
    for name, number in {"half/largest": 65520, "half/inf": np.inf}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(number), name))
    for node in copied(model).graph.node:
        nodes.append(node)
        for at, name in enumerate(node.output):
            if name in halves:
                node.output[at] = f"{name}/0"
                nodes += [
                    helper.make_node("Cast", [f"{name}/0"], [f"{name}/1"], to=TensorProto.FLOAT),
                    helper.make_node("Abs", [f"{name}/1"], [f"{name}/2"]),
                    helper.make_node("Greater", [f"{name}/2", "half/largest"], [f"{name}/3"]),
                    helper.make_node("Mul", [f"{name}/1", "half/inf"], [f"{name}/4"]),
                    helper.make_node("Where", [f"{name}/3", f"{name}/4", f"{name}/1"], [f"{name}/5"]),
                    helper.make_node("Cast", [f"{name}/5"], [name], to=TensorProto.FLOAT16),
                ]
    return with_nodes(model, nodes)


def with_nodes(model, nodes):
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model
