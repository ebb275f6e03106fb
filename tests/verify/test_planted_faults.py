"""Wrong rewrites, planted on purpose: the verifier must catch them. Run with -s for the counts."""

import numpy as np
import onnx
import pytest

from onnxfix.verify import compare_files
from tests.helpers import LONG, assert_close, cases, parse, random_feed, random_floats, runner

WEIGHTS = {
    **{name: np.float32(value) for name, value in {"zero": 0, "half": 0.5, "six": 6, "big": 1e6, "tiny": 1e-6}.items()},
    "top": np.int64([0, 0, 1, 0, 0, 0, 0, 0]),
    "bottom": np.int64([0, 0, 0, 0, 0, 0, 1, 0]),
    "at0": np.int64([0]),
    "at1": np.int64([1]),
    "at2": np.int64([2]),
    "at3": np.int64([3]),
    "at64": np.int64([64]),
    "end": np.int64([2**63 - 1]),
    "wrapped": np.int64([-1]),
    "twice": np.float32([1, 1, 2, 2]),
    "one_row": np.int64([1, -1]),
    "w": random_floats(3, 3, 3, 3),
    "two": np.int64(2),
}
RESIZE = 'y = Resize<mode="linear", coordinate_transformation_mode="{}">(x, , twice)'
HALVE = "p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x); "
FAULTS = {
    "swapped axis": ("y = Softmax<axis=2>(x)", "y = Softmax<axis=3>(x)"),
    "swapped height and width": (
        "y = Identity(x)",
        "t = Transpose<perm=[0, 1, 3, 2]>(x); s = Shape(x); y = Reshape(t, s)",
    ),
    "pad on the wrong side": ("y = Pad(x, top)", "y = Pad(x, bottom)"),
    "pad of the wrong mode": ('y = Pad<mode="reflect">(x, top)', 'y = Pad<mode="edge">(x, top)'),
    "scale right at even sizes only": (HALVE + "s = Shape(x); y = Resize(p, , , s)", HALVE + "y = Resize(p, , twice)"),
    "SAME padding right at odd sizes only": (
        'y = Conv<auto_pad="SAME_UPPER", strides=[2, 2]>(x, w)',
        "y = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(x, w)",
    ),
    "right for squares only": ("y = Shape(x)", "t = Transpose<perm=[0, 1, 3, 2]>(x); y = Shape(t)"),
    "right at batch 1 only": ("y = Flatten(x)", "y = Reshape(x, one_row)"),
    "wrong at batch 1 only": (
        "m = ReduceMax<axes=[1]>(x); y = Squeeze(m, at1)",
        "m = ReduceMax<axes=[1]>(x); y = Squeeze(m)",
    ),
    "right below a size only": ("y = Identity(x)", "y = Slice(x, at0, at64, at3)"),
    "wrapped sentinel": ("y = Slice(x, at1, end, at2)", "y = Slice(x, at1, wrapped, at2)"),
    "half-pixel for asymmetric": (RESIZE.format("asymmetric"), RESIZE.format("half_pixel")),
    "small output beside a large one": ("y = Mul(x, tiny)", "t = Abs(x); y = Mul(t, tiny)"),
    "lost upper bound": ("y = Clip(x, zero, six)", "y = Relu(x)"),
    "lost upper bound behind a small factor": (
        "t = Div(x, six); y = Clip(t, zero, six)",
        "t = Div(x, six); y = Relu(t)",
    ),
    "right for positive values only": ("y = LeakyRelu(x)", "y = Relu(x)"),
    "halves rounded up": ("y = Round(x)", "t = Add(x, half); y = Floor(t)"),
    "> for >=": ("y = GreaterOrEqual(x, zero)", "y = Greater(x, zero)"),
    "last of tied maxima": ("y = ArgMax<axis=1>(x)", "y = ArgMax<axis=1, select_last_index=1>(x)"),
    "truncating Mod": (
        "i = Cast<to=7>(x); y = Mod(i, two)",
        "i = Cast<to=7>(x); q = Div(i, two); m = Mul(q, two); y = Sub(i, m)",
    ),
    "padding counted in an average": (
        "y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)",
        "y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1>(x)",
    ),
}


def with_body(body):
    model = parse(
        f"(float[N, 3, H, W] x) => (float[] z) {{ z = Mul(x, big)\n {body.replace(';', chr(10))} }}", 13, WEIGHTS
    )
    model.graph.output.add(name="y")
    return model


@pytest.mark.parametrize(("right", "wrong"), FAULTS.values(), ids=FAULTS)
def test_a_typical_wrong_rewrite_is_caught(compare, right, wrong):
    result = compare(with_body(right), with_body(wrong))
    assert result.verdict == "different" and result.reason.startswith("output 'y'")


_SWAPS = {"Add": "Sub", "Sub": "Add", "Mul": "Div", "Div": "Mul", "Relu": "Abs", "Sigmoid": "Tanh", "Floor": "Ceil"}


def mutate(model, rng):
    """Swap an operator, shift an integer attribute by one, or scale a float weight by 1.02."""
    graph = model.graph
    nodes = [node for node in graph.node if node.op_type in _SWAPS]
    integers = [a for node in graph.node for a in node.attribute if a.type in (a.INT, a.INTS) and a.name != "to"]
    weights = [tensor for tensor in graph.initializer if tensor.data_type == tensor.FLOAT]
    places = [*nodes, *integers, *weights]
    place = places[rng.integers(len(places))] if places else None
    if isinstance(place, onnx.NodeProto):
        place.op_type = _SWAPS[place.op_type]
    elif isinstance(place, onnx.TensorProto):
        place.CopyFrom(
            onnx.numpy_helper.from_array(np.asarray(onnx.numpy_helper.to_array(place) * np.float32(1.02)), place.name)
        )
    elif place is not None and place.ints:
        index = int(rng.integers(len(place.ints)))
        place.ints[index] = min(place.ints[index] + 1, 2**63 - 1)
    elif place is not None:
        place.i += 1


def runs_and_differs(case, original, mutant):
    """By the tests' own judge, at the sizes and ranges that come with the case."""
    feeds = [random_feed(original, shapes=shapes, ranges=case.get("ranges")) for shapes in case["shapes"][:2]]
    try:
        results = list(map(runner(mutant), feeds))
    except Exception:  # A mutant that does not even run would be too easy a catch.
        return False
    try:
        for actual, expected in zip(results, map(runner(original), feeds), strict=True):
            for name in expected:
                assert_close(actual[name], expected[name], tolerance=3e-4)
    except AssertionError:
        return True
    return False


def test_random_faults_in_exported_models_are_caught(save):
    planted, missed = 0, []
    for number, case in enumerate(cases() if LONG else [case for case in cases() if case["kind"] != "architecture"]):
        original = onnx.load(case["path"])
        for seed in range(10 if LONG else 1):
            mutant = onnx.load(case["path"])
            mutate(mutant, np.random.default_rng([number, seed]))
            if runs_and_differs(case, original, mutant):
                planted += 1
                if compare_files(case["path"], save(mutant)).verdict != "different":
                    missed.append((case["name"], seed))

    print(f"caught {planted - len(missed)} of {planted}")
    assert planted >= 15 and missed == []
