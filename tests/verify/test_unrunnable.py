"""Models that ONNX Runtime refuses, or does not run alike twice."""

import itertools

import numpy as np
import onnx
import pytest

from onnxfix.runtime.session import Session
from tests.helpers import parse, random_floats

IMAGE = "(float[N, 2, H, W] x) => (float[N, 2, ?, ?] y)"
WEIGHTS = {"s": np.float32([1, 1, 2, 3]), "two": np.float32(2), "bias": np.float32([[[1]], [[3]]])}


def image(body, opset=13, declared=""):
    return parse(f"{IMAGE} {declared} {{ {body.replace(';', chr(10))} }}", opset, WEIGHTS, {"trt": 1})


def from_the_future(model):
    model.ir_version = 99
    return model


LINEAR = image('y = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x, , s)')


@pytest.mark.parametrize(
    ("original", "candidate", "patch"),
    [
        (image("[n] t = Relu(x); [n] y = Sin(t)"), image("t = Relu(x); y = Sin(t)"), "duplicate node names"),
        (from_the_future(image("y = Sin(x)")), image("y = Sin(x)"), "IR version 99"),
        (image("y = Sin(x)"), from_the_future(image("y = Sin(x)")), "IR version 99"),
        (image("y = Sin(x)", 60), image("y = Sin(x)"), "opset 60"),
        (image("t = Relu(x); y = Sin(t)", 13, "<int32[1] t>"), image("t = Relu(x); y = Sin(t)"), "stale types"),
        (image('y = Upsample<mode="bilinear">(x, s)', 9), LINEAR, "bilinear"),
        (image('y = Upsample<mode="linear">(x, s)', 11), LINEAR, "Upsample"),
        (
            image("y = ImageScaler<scale=2.0, bias=[1.0, 3.0]>(x)", 11),
            image("t = Mul(x, two); y = Add(t, bias)"),
            "ImageScaler",
        ),
        (image("y = Affine<alpha=2.0, beta=0.0>(x)", 11), image("y = Mul(x, two)"), "Affine"),
        (image("y = Crop<border=[1, 2, 3, 0]>(x)", 11), image("y = Crop<border=[1, 2, 3, 0]>(x)", 9), "Crop"),
        (
            parse("(float[2] x) => (float[2] y) { y = Add(x, x) }", 6),
            parse("(float[2] x) => (float[2] y) { y = Add(x, x) }"),
            "opset 6",
        ),
        (
            image("d = Cast<to=11>(x); e = Cast<to=11>(s); r = Erf(d); y = Cast<to=1>(r)"),
            image("y = Erf(x)"),
            "Erf on double was computed in float",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_model_is_patched_and_the_patch_is_stated(compare, original, candidate, patch):
    result = compare(original, candidate)

    assert (result.verdict, result.not_covered) == ("same", []), result.reason
    assert patch in " ".join(result.patches) and patch in " ".join(result.lines())
    assert compare(original, image("y = Cos(x)")).verdict == "different"


@pytest.mark.skipif(not onnx.defs.has("Expm1"), reason="needs an onnx that has Expm1")
def test_an_operator_newer_than_onnx_runtime_runs_as_its_definition(compare):
    original = image("y = Expm1(x)", onnx.defs.onnx_opset_version())
    lowered = image("e = Exp(x); one = Constant<value=float{1}>(); y = Sub(e, one)")
    assert [compare(original, other).verdict for other in (lowered, image("y = Exp(x)"))] == ["same", "different"]


@pytest.mark.skipif(not onnx.defs.has("LogCumSumExp"), reason="needs an onnx that has LogCumSumExp")
def test_a_newer_operator_with_a_function_body_runs_as_that(compare):
    axis = "axis = Constant<value=int64{2}>(); "
    original = image("y = LogCumSumExp<axis=2>(x)", onnx.defs.onnx_opset_version())
    lowered = image(axis + "e = Exp(x); c = CumSum(e, axis); y = Log(c)")
    assert [compare(original, other).verdict for other in (lowered, image("y = Exp(x)"))] == ["same", "different"]


@pytest.mark.parametrize("plugin", ["trt.Mystery", "Mystery_TRT"])
@pytest.mark.parametrize("declared", ["", "<float[N, 2, 5, 5] b>"], ids=["undeclared", "declared"])
def test_nodes_before_and_after_a_plugin_are_verified(compare, plugin, declared):
    def around(before="Sin", after="Exp", alpha=1):
        return image(f"a = {before}(x); [p] b = {plugin}<alpha={alpha}>(a, s); y = {after}(b)", 13, declared)

    result = compare(around())

    assert result.verdict == "same" and "'p'" in result.not_covered[0] and "2 of 3 nodes ran" in result.not_covered[0]
    assert compare(around(), around(before="Cos")).first_difference.tensor == "a"
    assert compare(around(), around(after="Abs")).first_difference.tensor == "y"
    assert "other attributes" in compare(around(), around(alpha=2)).reason


def test_a_plugin_at_the_end_has_its_inputs_compared_in_order(compare):
    original = image("a = Sin(x); b = Cos(x); p = trt.Mystery(a, b); y = Identity(p)")

    result = compare(original, image("a = Sin(x); b = Cos(x); y = trt.Mystery(a, b)"))
    swapped = compare(original, image("a = Sin(x); b = Cos(x); p = trt.Mystery(b, a); y = Identity(p)"))

    assert (result.verdict, swapped.verdict) == ("same", "different")


def test_what_follows_a_plugin_of_unknown_shape_is_stated_as_not_covered(compare):
    text = "(float[N, 3] x) => (float[N, 2] y, float[N, 3] z) { z = Sin(x)\n p = Mystery(z)\n y = MatMul(p, w) }"
    result = compare(text, weights={"w": random_floats(77, 2)})
    assert result.verdict == "same" and "output 'y'" in result.not_covered[1]


def test_plugins_in_branches_and_functions_are_found(compare):
    branches = (
        "then_branch = t () => (float[] p) { p = trt.Mystery(a) }, else_branch = e () => (float[] q) { q = Neg(a) }"
    )
    branching = image(f"a = Sin(x); c = Constant<value=bool{{1}}>(); y = If(c) <{branches}>")
    function = '<domain: "local", opset_import: ["" : 13, "trt": 1]> F (u) => (v) { w = Sin(u)\n v = trt.Mystery(w) }'
    calling = parse(f"{IMAGE} {{ y = local.F(x) }} {function}", 15, domains={"trt": 1, "local": 1})

    assert compare(branching).verdict == "same"
    assert compare(calling, image("r = Sin(x); y = trt.Mystery(r)")).verdict == "same"
    assert compare(calling, image("r = Cos(x); y = trt.Mystery(r)")).verdict == "different"


def test_a_rewritten_plugin_or_a_lone_one_is_unchecked(compare):
    rewritten = compare(image("a = Sin(x); y = trt.Mystery(a)"), image("a = Sin(x); y = Relu(a)"))

    assert rewritten.verdict == "unchecked" and "was rewritten" in rewritten.reason
    assert compare(image("a = Sin(x); y = trt.Mystery(a)"), image("a = Cos(x); y = Relu(a)")).verdict == "different"
    assert compare(image("y = trt.Mystery(x)")).verdict == "unchecked"


def test_samples_work_around_a_plugin(compare):
    model = image("a = Sin(x); b = trt.Mystery(a); y = Exp(b)", 13, "<float[N, 2, H, 5] b>")
    result = compare(model, samples=[random_floats(2, 2, 4, 6)], generate=False)
    assert result.verdict == "same" and [run.sample for run in result.runs] == [1]


def test_random_operators_are_seeded_alike_wherever_they_stand(compare):
    original = image("r = RandomNormalLike(x); y = Add(x, r)")

    moved = compare(original, image("a = Neg(x); b = Neg(a); other = RandomNormalLike(b); y = Add(x, other)"))

    assert moved.verdict == "same" and "same seed" in moved.notes[0]
    assert compare(original, image("r = RandomNormalLike(x); y = Sub(x, r)")).verdict == "different"
    assert compare(original, image("r = RandomNormalLike<scale=1.1>(x); y = Add(x, r)")).verdict == "different"


def test_an_operator_whose_newest_version_has_no_kernel_runs_as_the_one_before(compare):
    result = compare(image("y = RandomUniformLike(x)", 22), image("y = RandomUniformLike(x)"))
    assert (result.verdict, result.not_covered) == ("same", [])


def test_dropout_in_training_mode_is_seeded_too(compare):
    model = image("half = Constant<value=float{0.5}>(); on = Constant<value=bool{1}>(); y = Dropout(x, half, on)")
    assert (compare(model).verdict, compare(model, image("y = Identity(x)")).verdict) == ("same", "different")


@pytest.mark.parametrize(
    ("signature", "original", "opset", "right", "wrong"),
    [
        ("(float[N] a, float[N] b) => (bool[N] y)", "y = Equal(a, b)", 10, None, "y = Less(a, b)"),
        ("(int64[N] a, int64[N] b) => (int64[N] y)", "y = Max(a, b)", 11, None, "y = Min(a, b)"),
        ("(int32[N] a, int32[N] b) => (bool[N] y)", "y = Greater(a, b)", 8, None, "y = Less(a, b)"),
        (
            "(bool[N] a, bool[N] b, bool[N] c) => (bool[N] y)",
            "y = Where(a, b, c)",
            13,
            "p = And(a, b); n = Not(a); q = And(n, c); y = Or(p, q)",
            "y = And(a, b)",
        ),
        (
            "(int32[N] a, float[N] b, int64[N] c) => (float[N] y)",
            "t = Add(a, b); y = Mul(t, c)",
            13,
            "f = Cast<to=1>(a); g = Cast<to=1>(c); t = Add(f, b); y = Mul(t, g)",
            "f = Cast<to=1>(a); g = Cast<to=1>(c); t = Sub(f, b); y = Mul(t, g)",
        ),
    ],
    ids=["Equal", "Max", "Greater", "Where", "mixed"],
)
def test_an_original_that_is_refused_only_for_a_type_is_verified(compare, signature, original, opset, right, wrong):
    def model(body, opset=13):
        return parse(f"{signature} {{ {body.replace(';', chr(10))} }}", opset)

    result = compare(model(original, opset), model(right or original))

    assert result.verdict == "same" and result.patches, result.reason
    assert compare(model(original, opset), model(wrong)).verdict == "different"


def test_a_transform_whose_length_is_no_power_of_two_is_judged_in_double(compare):
    angles = 2 * np.pi * np.outer(np.arange(1001), np.arange(1001)) / 1001
    weights = {"w": np.stack([np.cos(angles), -np.sin(angles)], -1).reshape(1001, -1).astype(np.float32)}
    weights |= {"row": np.int64([1, 1001]), "pairs": np.int64([1, 1001, 2])}
    template = "(float[1, 1001, 1] x) => (float[1, 1001, 2] y) {{ {} }}"
    by_matrix = template.format("r = Reshape(x, row) m = MatMul(r, w) y = Reshape(m, pairs)")

    result = compare(template.format("y = DFT<axis=1>(x)"), by_matrix, opset=17, weights=weights)

    assert result.verdict == "same" and result.relative_error < 1e-5


def test_a_pool_whose_stride_leaves_an_element_over_runs_without_its_indices(compare):
    def pool(outputs):
        return f"""(float[1, 1, 6, 9] x) => (float[1, 1, 2, 3] y) {{
            {outputs} = MaxPool<kernel_shape=[2, 2], strides=[3, 3], auto_pad="SAME_UPPER">(x) }}"""

    assert compare(pool("y, unused"), pool("y")).verdict == "same"


def test_an_original_that_disagrees_with_itself_blames_nobody(compare, monkeypatch):
    run, stray = Session.run, itertools.count()
    monkeypatch.setattr(Session, "run", lambda *given, **named: {"y": run(*given, **named)["y"] + next(stray)})
    model = "(float[4] x) => (float[4] y) { y = Relu(x) }"

    result = compare(model, model, tolerance=1e-3)

    assert result.verdict == "unchecked" and "from run to run" in result.reason
