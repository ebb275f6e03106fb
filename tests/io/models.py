"""Models that put weights in every place that a file can hold them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.helpers import parse, random_floats

WIDTH = 1500  # Floats enough for a tensor to stay in its file.


def weights_everywhere():
    """y = x + raw + typed + Constant + a branch's initializer + a function's Constant."""
    model = parse(
        f"""(float[{WIDTH}] x, bool c) => (float[{WIDTH}] y) {{
            k = Constant<value = float[1] {{0}}>()
            b = If(c) <then_branch = yes () => (float[{WIDTH}] t) {{ t = Identity(inner) }},
                       else_branch = no () => (float[{WIDTH}] e) {{ e = Neg(x) }}>
            f = local.Shift(x)
            y = Sum(f, raw, typed, k, b)
        }}
        <domain: "local", opset_import: ["": 16]>
        Shift (v) => (w) {{ s = Constant<value = float[1] {{0}}>()  w = Add(v, s) }}""",
        opset=16,
        domains={"local": 1},
        weights={"raw": random_floats(WIDTH, seed=1)},
    )
    model.graph.initializer.append(
        helper.make_tensor("typed", TensorProto.FLOAT, [WIDTH], random_floats(WIDTH, seed=2).tolist())
    )
    model.graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(random_floats(WIDTH, seed=3)))
    model.graph.node[1].attribute[0].g.initializer.append(
        numpy_helper.from_array(random_floats(WIDTH, seed=4), "inner")
    )
    model.functions[0].node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(random_floats(WIDTH, seed=5)))
    return model


FEED = {"x": random_floats(WIDTH), "c": np.array(True)}


def one_weight(seed=1):
    text = f"(float[{WIDTH}] x) => (float[{WIDTH}] y) {{ y = Add(x, w) }}"
    return parse(text, weights={"w": random_floats(WIDTH, seed=seed)})


def save(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def point_at(tensor, location, **entries):
    """Make a tensor external, and return the bytes that it held."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return data


def save_external(model, path, location="weights.bin"):
    """Save a model with its first initializer in a data file."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    data = point_at(copy.graph.initializer[0], location, offset=7)
    save(copy, path)
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    (path.parent / location).write_bytes(bytes(7) + data)
    return path


def canonical(model):
    """A model without the differences that carry no meaning: tensor storage, empty fields, value_info's order."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    _tidy(copy)
    return copy


def _tidy(message):
    if isinstance(message, TensorProto) and message.data_type != TensorProto.STRING:
        data = numpy_helper.from_array(numpy_helper.to_array(message)).raw_data
        for field in ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "data_location"):
            message.ClearField(field)
        message.raw_data = data
    if isinstance(message, onnx.GraphProto):
        inner = {name for node in message.node for name in node.output} - {info.name for info in message.output}
        kept = sorted((info for info in message.value_info if info.name in inner), key=lambda info: info.name)
        del message.value_info[:]
        message.value_info.extend(kept)
    for field, value in message.ListFields():
        if value == "" or (field.name == "model_version" and not value):
            message.ClearField(field.name)
        elif field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                _tidy(child)
