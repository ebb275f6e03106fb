"""Each adapter on examples, against ONNX Runtime, and the near misses that it must refuse."""

import numpy as np
import onnx
import pytest

from onnxfix import repair
from onnxfix.errors import UsageError
from tests.helpers import assert_equivalent, op_types, parse, random_floats, run
from tests.opset.moving import check_move, declared, moved, single

IMAGE, INTEGERS = "float[N, 4, H, W]", "int32[N, 3, 4]"
SIZES = {"N": [2, 5], "H": [8, 5], "W": [12, 7]}
WEIGHTS = {
    "zero": np.array([0]),
    "one": np.array([1]),
    "two": np.array([2]),
    "last": np.array([-1]),
    "none": np.zeros(0, np.int64),
    "picks": np.array([[-1, 0], [1, -2]]),
    "flat": np.array([-1, 4]),
    "square": np.int64(2),
    "int_low": np.int32(-2),
    "int_high": np.int32(3),
    "half": np.float32(0.5),
    "half16": np.float16(0.5),
    "step": np.float32(0.01),
    "step1": np.float32([0.01]),
    "origin": np.int8(3),
    "origin1": np.int8([3]),
    "pads": np.array([0, 1, 2, 0, 2, 1]),
    "w": random_floats(4, 5),
    "c": random_floats(4) + 2,
    "c3": random_floats(3, 4) + 2,
    "grid": random_floats(2, 3, 3, 2),
    "rois": np.float32([[0.5, 1, 4, 3.5]]),
    "depth": np.array([4]),
    "hot": np.float32([0, 1]),
}


def example(op_text, opset, x):
    names = set(op_text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    return single(
        op_text, opset, x or "float[N, 3, 4]", weights={name: WEIGHTS[name] for name in sorted(names & WEIGHTS.keys())}
    )


@pytest.mark.parametrize(
    ("op_text", "source", "targets", "x"),
    [
        ("Relu(x)", 7, [21], None),
        ("Concat<axis=-1>(x, x)", 13, [7], None),
        ("Flatten<axis=-1>(x)", 21, [9], None),
        ("ArgMax<axis=-2, select_last_index=0>(x)", 13, [11, 9], None),
        ("Unsqueeze(x, last)", 13, [11, 9], None),
        ("Unsqueeze(x, none)", 13, [11], None),
        ("Unsqueeze<axes=[3, 0]>(x)", 9, [13], None),
        ("Squeeze(x, last)", 21, [9], "float[N, 3, 1]"),
        ("Squeeze(x)", 11, [13], "float[2, 1, 3]"),
        ("Shape<start=1>(x)", 15, [13, 9], None),
        ("Shape<start=-9, end=-1>(x)", 19, [11], None),
        ("Reshape<allowzero=1>(x, flat)", 14, [13], None),
        ("Gather<axis=-1>(x, picks)", 13, [9], None),
        ("Gather(x, picks)", 13, [9], None),
        ("Gemm(x, w)", 13, [9, 7], "float[N, 4]"),
        ("Sum(x, c)", 13, [7], None),
        ("Mean(x, c, half)", 13, [7], None),
        ("Pow(x, square)", 15, [11], None),
        ("Pow(x, square)", 15, [11], INTEGERS),
        ("Max(x, int_low, x)", 13, [11], INTEGERS),
        ("Clip(x, int_low, int_high)", 13, [11, 9], INTEGERS),
        ("Relu(x)", 14, [13, 9], INTEGERS),
        ("Clip<min=-0.5>(x)", 9, [11], "float16[N, 3]"),
        ('Clip(x, "", half16)', 13, [9], "float16[N, 3]"),
        ("Mul(x, x)", 14, [13], "uint8[N, 3]"),
        ("ReduceMax(x, last)", 20, [18, 11], "bool[N, 3]"),
        ("MaxPool<kernel_shape=[2, 2]>(x)", 12, [11], "int8[N, 4, H, W]"),
        ("Pad(x, pads)", 13, [11, 10], "bool[N, 3, 4]"),
        ("Pad<pads=[0, 1, 2, 0, 2, 1], value=0.5>(x)", 9, [11], "float16[N, 3, 4]"),
        ("Equal(x, x)", 13, [9], "uint32[N, 3]"),
        ("MeanVarianceNormalization(x)", 9, [13], IMAGE),
        ("Selu(x)", 22, [7], None),
        ("ThresholdedRelu<alpha=0.3>(x)", 9, [13], None),
        ("Dropout<ratio=0.3>(x)", 9, [13], None),
        ("Dropout(x, half)", 13, [11], None),
        ("BatchNormalization<spatial=1>(x, c, c, c, c)", 7, [9, 15], IMAGE),
        ("BatchNormalization<spatial=0>(x, c3, c3, c3, c3)", 7, [9], None),
        ("BatchNormalization<training_mode=0>(x, c, c, c, c)", 15, [13, 7], IMAGE),
        ("BatchNormalization(x, c, c, c, c)", 15, [13], "float16[N, 4, H, W]"),
        ("AveragePool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, dilations=[1, 1]>(x)", 22, [11], IMAGE),
        ("MaxPool<kernel_shape=[2, 2], ceil_mode=0, dilations=[1, 1], storage_order=0>(x)", 12, [7], IMAGE),
        ('DepthToSpace<blocksize=2, mode="DCR">(x)', 13, [9], IMAGE),
        ('GridSample<mode="bicubic">(x, grid)', 16, [20], "float[2, 4, H, W]"),
        ('GridSample<mode="cubic">(x, grid)', 22, [16], "float[2, 4, H, W]"),
        ('GridSample<mode="linear">(x, grid)', 20, [16], "float[2, 4, H, W]"),
        ("RoiAlign<output_height=2, output_width=2>(x, rois, zero)", 10, [16], IMAGE),
        ('RoiAlign<coordinate_transformation_mode="output_half_pixel">(x, rois, zero)', 16, [11], IMAGE),
        ("DFT(x)", 17, [20], "float[N, 4, 3, 1]"),
        ("DFT(x)", 20, [17], "float[N, 4, 3, 1]"),
        ("Cast<to=6, saturate=1>(x)", 19, [13], None),
        ("QuantizeLinear<axis=0, saturate=0>(x, step, origin)", 21, [13, 10], None),
        ("QuantizeLinear<output_dtype=3>(x, step)", 21, [13], None),
        ("QuantizeLinear(x, step1, origin1)", 13, [10], None),
        ("DequantizeLinear(x, half16, origin)", 19, [13], "int8[N, 3]"),
        ("DequantizeLinear(x, step, origin)", 10, [21], "int8[N, 3]"),
        ("Constant<value_ints=[1, 2]>()", 13, [11, 7], None),
    ],
)
def test_an_operator_computes_the_same_at_another_opset(op_text, source, targets, x):
    for target in targets:
        check_move(
            example(op_text, source, x),
            target,
            dims=SIZES,
            ranges={"x": (0, 40) if "uint" in (x or "") else (-5, 5) if "int" in (x or "") else (0, 1)},
            tolerance=2e-3 if "16" in (x or "") else 1e-5,
        )


@pytest.mark.parametrize(
    ("op_text", "source", "target", "x", "reason"),
    [
        ("ArgMax<select_last_index=1>(x)", 13, 11, None, "select_last_index=1"),
        ('Pad<mode="wrap">(x, pads)', 19, 18, None, "mode=wrap"),
        ('DepthToSpace<blocksize=2, mode="CRD">(x)', 13, 9, IMAGE, "mode=CRD"),
        ("MaxPool<kernel_shape=[2, 2], ceil_mode=1>(x)", 12, 9, IMAGE, "ceil_mode=1"),
        ("MaxPool<kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(x)", 22, 17, IMAGE, "padding"),
        ("RoiAlign(x, rois, zero)", 16, 11, IMAGE, "half_pixel"),
        ("QuantizeLinear<axis=2>(x, c)", 13, 11, None, "each channel"),
        ("Pad(x, pads)", 13, 10, INTEGERS, "too large for a float"),
        ("Max(x, c)", 13, 7, None, "does not broadcast"),
        ("OneHot(last, depth, hot)", 11, 9, None, "negative indices"),
        ("Squeeze(x, none)", 13, 11, None, "empty axes"),
        ("HardSwish(x)", 14, 13, None, "HardSwish"),
    ],
)
def test_what_the_other_opset_cannot_say_blocks_the_move(op_text, source, target, x, reason):
    with pytest.raises(UsageError, match=reason):
        moved(example(op_text, source, x), target)


def test_a_lowering_takes_over_where_no_adapter_applies():
    model = single("HardSwish(x)", 14)

    assert_equivalent(model, moved(model, 9, lowerings=True))


def test_an_output_that_is_a_weight_does_not_block_the_move():
    model = single("Identity(c)", 13, weights={"c": WEIGHTS["c"]})

    assert op_types(check_move(model, 21)) == ["Identity"]


def test_names_and_notes_of_nodes_survive():
    model = parse(
        '(float[N, 3] x) => (float[N, 1] y) { ["first"] s = Sigmoid(x) ["sum"] y = ReduceSum<axes=[1]>(s) }', 11
    )
    model.graph.node[1].doc_string = "line 7"

    nodes = check_move(model, 13).graph.node

    assert [(node.name, *node.output, node.doc_string) for node in nodes] == [
        ("first", "s", ""),
        ("sum", "y", "line 7"),
    ]


@pytest.mark.parametrize("target", [9, 10, 13])
def test_top_k_of_the_smallest_keeps_values_and_indices(target):
    text = "(float[N, 5] x) => (float[N, 2] v, int64[N, 2] i) { v, i = TopK<axis=-1, largest=0>(x, two) }"
    model = parse(text, 11, {"two": WEIGHTS["two"]})

    assert_equivalent(model, moved(check_move(model, target), 11))


def test_float_equal_is_false_for_nan_and_true_for_infinities():
    model = parse("(float[N] a, float[N] b) => (bool[N] y) { y = Equal(a, b) }", 13)
    numbers = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, 0.5])
    a, b = (grid.ravel() for grid in np.meshgrid(numbers, numbers))

    assert "Equal" not in op_types(check_move(model, 9, feeds=[{"a": a, "b": b}]))


def test_scatter_changes_its_name_both_ways():
    weights = {"i": np.array([[-1, 0]]), "u": np.float32([[7, 8]])}
    model = single("ScatterElements<axis=-1>(x, i, u)", 16, "float[N, W]", weights=weights)

    old = check_move(model, 9, dims=SIZES)

    assert op_types(old)[-1] == "Scatter"
    assert op_types(check_move(old, 13, dims=SIZES))[-1] == "ScatterElements"


def test_a_reshape_that_may_give_an_empty_tensor_keeps_its_allowzero():
    model = parse("(float[0, 3] x) => (float[3, 0] y) { y = Reshape<allowzero=1>(x, s) }", 14, {"s": np.array([3, 0])})

    with pytest.raises(UsageError, match="may be empty"):
        moved(model, 13)


def test_reshape_gets_its_allowzero_written_out():
    (node,) = check_move(example("Reshape(x, flat)", 13, None), 14).graph.node

    assert [(item.name, item.i) for item in node.attribute] == [("allowzero", 0)]


@pytest.mark.parametrize("target", [17, 21])
def test_group_normalization_of_opset_18_has_parameters_for_each_group(target):
    weights = {"s": np.float32([2, 3]), "b": np.float32([-1, 1])}
    model = single("GroupNormalization<num_groups=2>(x, s, b)", 18, "float[N, 4, 3]", "float[N, 4, 3]", weights)
    x = random_floats(2, 4, 3)
    groups = x.reshape(2, 2, 6)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)

    result = moved(model, target, lowerings=True)

    onnx.checker.check_model(result, full_check=True)
    expected = (normal * weights["s"][:, None] + weights["b"][:, None]).reshape(x.shape)
    np.testing.assert_allclose(run(result, {"x": x})["y"], expected, atol=1e-4)


@pytest.mark.parametrize("target", [9, 11, 21])
def test_the_bodies_of_control_flow_move_too(target):
    model = parse(
        """(float[N, 3, 4] x, bool c) => (float[N, 3, 4] y, float[N, 3] last, float[N, 3, 4] all) {
            y = If(c) <then_branch = a () => (float[N, 3, 4] p) { p = Softmax<axis=1>(x) },
                       else_branch = b () => (float[N, 3, 4] q) { q = Softmax(x) }>
            start = ReduceSum<keepdims=0>(x, axes)
            last, all = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[-1], scan_output_axes=[-1],
                body = s (float[N, 3] total, float[N, 3] row) => (float[N, 3] next, float[N, 3] out) {
                    next = Add(total, row)
                    out = Softmax<axis=0>(next)
                }>
        }""",
        13,
        {"axes": np.array([2])},
    )

    check_move(model, target, feeds=[{"x": random_floats(2, 3, 4), "c": c} for c in (True, False)])


def test_the_scan_of_opset_8_loses_a_batch_of_one():
    text = """(float[{0}, 3] s, float[{0}, T, 3] x) => (float[{0}, 3] y, float[{0}, T, 3] z) {{
        y, z = Scan("", s, x) <num_scan_inputs=1, directions=[1],
            body = b (float[3] t, float[3] r) => (float[3] n, float[3] o) {{ n = Add(t, r) o = Neg(n) }}>
    }}"""

    check_move(parse(text.format(1), 8), 11, dims={"T": [1, 4]})
    with pytest.raises(UsageError, match="over a batch"):
        moved(parse(text.format(2), 8), 11)


def test_a_sequence_does_not_pass_through_an_identity_of_opset_13():
    model = declared(
        parse("(float[N] x) => (int64 y) { s = SequenceConstruct(x) t = Identity(s) y = SequenceLength(t) }", 14)
    )

    with pytest.raises(UsageError, match=r"takes no seq\(tensor\(float\)\)"):
        moved(model, 13)


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs opset 29")
def test_the_forms_of_opset_29_move_down():
    weights = {"w": random_floats(5, 3), "c": random_floats(5), "i": np.int32([[1]]), "n": np.int64(6)}
    text = """(float[2, 3, 4] x) => (float[2, 4, 5] y, float[1, 3, 4] z, float[6] h) {
        y = Gemm<transA=1, transB=1, alpha=2.0, beta=3.0>(x, w, c)
        z = GatherND(x, i)
        h = HammingWindow<periodic=0>(n)
    }"""
    x = random_floats(2, 3, 4)

    results = run(moved(parse(text, 29, weights), 17), {"x": x})

    np.testing.assert_allclose(results["y"], 2 * x.swapaxes(1, 2) @ weights["w"].T + 3 * weights["c"], atol=1e-5)
    np.testing.assert_array_equal(results["z"], x[1:])
    np.testing.assert_allclose(results["h"], np.hamming(6), atol=1e-5)


def test_a_model_of_opset_13_moves_down_only_for_the_target_that_misreads_it():
    model = single("ReduceSum(x, one)", 13, weights={"one": WEIGHTS["one"]})

    old, new = (repair(model, target=target, verify=False).model for target in ("7.2", "8.0"))

    assert [len(result.graph.node[0].input) for result in (old, new)] == [1, 2]
    assert_equivalent(model, old, dims=SIZES)
