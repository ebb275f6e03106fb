import dataclasses
import json

import numpy as np
import onnx
import pytest

from onnxfix.errors import InputError, UsageError
from onnxfix.verify import Renamed, Retyped, compare_files
from tests.helpers import parse, random_floats


def model(body, inputs="float[N, 8] x", outputs="float[N, 8] y"):
    return f"({inputs}) => ({outputs}) {{ {body.replace(';', chr(10))} }}"


def test_a_mismatch_names_the_output_the_run_and_the_first_tensor(compare):
    result = compare(
        model("a = Abs(x); [second] b = Sin(a); c = Neg(b); y = Exp(c)"),
        model("a = Abs(x); [second] b = Cos(a); c = Neg(b); y = Exp(c)"),
    )

    first = result.first_difference
    assert (result.verdict, first.tensor, first.node, first.op) == ("different", "b", "second", "Cos")
    assert "output 'y'" in result.lines()[0] and "1x8, seed 0" in result.lines()[0]
    assert json.loads(json.dumps(dataclasses.asdict(result), allow_nan=False))["outputs"][0]["max_error"] > 0.1


def test_the_first_tensor_is_found_among_more_than_one_run_returns(compare):
    def chain(odd_one):
        steps = [f"t{i + 1} = {'Abs' if i == odd_one else 'Neg'}(t{i})" for i in range(900)]
        return model(";".join(steps), "float[8] t0", "float[8] t900")

    assert compare(chain(None), chain(517)).first_difference.tensor == "t518"


def test_the_tolerance_is_scaled_to_each_output(compare):
    def scaled(large, small):
        weights = {"large": np.float32(large), "small": np.float32(small)}
        return parse(
            model("y = Mul(x, large); z = Mul(x, small)", outputs="float[N, 8] y, float[N, 8] z"), weights=weights
        )

    assert compare(scaled(1e6, 1e-6), scaled(1.00001e6, 1.00001e-6)).verdict == "same"
    assert [check.same for check in compare(scaled(1e6, 1e-6), scaled(1e6, 1.001e-6)).outputs] == [True, False]
    assert compare(scaled(1e6, 1e-6), scaled(1e6, 1.001e-6), tolerance=0.01).verdict == "same"


def test_a_mask_value_does_not_hide_errors_beside_it(compare):
    weights = {"mask": np.float32([0] * 7 + [-1e9])}
    assert (
        compare(model("t = Sin(x); y = Add(t, mask)"), model("t = Cos(x); y = Add(t, mask)"), weights=weights).verdict
        == "different"
    )


def test_large_integers_are_compared_exactly(compare):
    def shifted(by):
        return parse(model("y = Add(x, by)", "int64[N] x", "int64[N] y"), weights={"by": np.int64(by)})

    assert compare(shifted(2**60), shifted(2**60 + 1), tolerance=0.5).verdict == "different"


@pytest.mark.parametrize(
    "body",
    ["z = Sub(x, x); y = Div(z, z)", "z = Sub(x, x); y = Log(z)", "y = Slice(x, zero, zero)"],
    ids=["NaN", "infinite", "empty"],
)
def test_a_comparison_that_could_not_have_failed_is_unchecked(compare, body):
    result = compare(model(body, outputs="float[?, 8] y"), weights={"zero": np.int64([0])})
    assert result.verdict == "unchecked" and "could not have differed" in result.reason


def test_nan_in_the_candidate_alone_is_a_difference(compare):
    result = compare(model("y = Abs(x)"), model("t = Sqrt(x); y = Mul(t, t)"))
    assert result.verdict == "different" and "NaN" in result.reason


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (model("y = Plugin(x)"), "refuses the model"),
        (model("[n] t = Relu(x); [n] y = Relu(t)"), "same node name"),
        (model("t = Relu(x); u = Squeeze<axes=[0]>(t); y = Unsqueeze<axes=[0]>(u)"), "ONNX Runtime failed"),
        (model("y = Relu(x)", "float[1, 8] x"), "input 'x' was ?x8 and is now 1x8"),
        (model("y = Relu(z)", "float[N, 8] z"), "lacks input 'x', and has 'z' instead"),
        (model("y = Relu(x); z = Neg(x)", outputs="float[N, 8] y, float[N, 8] z"), "extra output"),
        (model("t = Relu(x); y = Cast<to=11>(t)", outputs="double[N, 8] y"), "was float32 and is now float64"),
        (model("t = Relu(x); y = Flatten<axis=0>(t)", outputs="float[?, ?] y"), "has shape"),
    ],
)
def test_a_candidate_that_cannot_stand_in_is_different(compare, candidate, reason):
    result = compare(model("y = Relu(x)"), candidate, opset=11)
    assert result.verdict == "different" and reason in result.reason


def test_a_hang_is_unchecked_in_the_original_and_different_in_the_candidate(compare, monkeypatch):
    def looping(trips):
        body = "s (int64 i, bool c, float[8] v) => (bool d, float[8] w) { d = Identity(c); w = Abs(v) }"
        return parse(
            model(f"y = Loop(n, , x) <body = {body}>", "float[8] x", "float[8] y"), weights={"n": np.int64(trips)}
        )

    compare(looping(1))  # Starts the child under the usual limit.
    monkeypatch.setenv("ONNXFIX_RUNTIME_TIMEOUT", "1.5")
    hung_original, hung_candidate = compare(looping(2**60)), compare(looping(1), looping(2**60))

    assert (hung_original.verdict, hung_candidate.verdict) == ("unchecked", "different")
    assert all("did not finish" in result.reason for result in (hung_original, hung_candidate))


def test_declared_changes_of_type_and_name_compose(compare):
    original = model("y = Mul(x, x)", "int64[N] x", "int64[N] y")
    candidate = model("out = Mul(ids, ids)", "int32[N] ids", "int32[N] out")
    renamed = Renamed({"x": "ids"}, {"y": "out"})

    assert compare(original, candidate, mappings=[Retyped(["x", "y"]), renamed]).verdict == "same"
    assert (
        compare(original, candidate, mappings=[renamed, Retyped(["ids", "out"])], samples=[{"x": [7]}]).verdict
        == "same"
    )
    assert compare(original, candidate, mappings=[Retyped(["x"]), renamed]).verdict == "different"
    with pytest.raises(InputError, match="do not fit its new type"):
        compare(original, candidate, mappings=[Retyped(["x", "y"]), renamed], samples=[{"x": [2**40]}])


def test_a_narrowed_output_that_wraps_is_different(compare):
    original = model("y = Add(x, big)", "int64[N] x", "int64[N] y")
    candidate = model("t = Add(x, big); y = Cast<to=6>(t)", "int64[N] x", "int32[N] y")
    assert (
        compare(original, candidate, weights={"big": np.int64(2**40)}, mappings=[Retyped(["y"])]).verdict == "different"
    )


def test_a_retyped_input_gets_values_of_its_old_type(compare):
    original, candidate = model("y = Cast<to=1>(x)", "uint8[N, 8] x"), model("y = Identity(x)")
    assert compare(original, candidate, mappings=[Retyped(["x"])]).verdict == "same"


def test_external_weights_are_read_from_each_models_own_folder(tmp_path):
    paths = []
    for seed in range(2):
        paths.append(tmp_path / f"модель {seed}" / "m.onnx")
        paths[-1].parent.mkdir()
        proto = parse(
            model("y = MatMul(x, w)", outputs="float[N, 900] y"), weights={"w": random_floats(8, 900, seed=seed)}
        )
        onnx.save(proto, paths[-1], save_as_external_data=True, location="weights.bin")

    assert [compare_files(paths[0], path).verdict for path in paths] == ["same", "different"]


def test_names_from_a_model_cannot_drive_the_terminal(compare):
    original, candidate = parse(model("y = Sin(x)")), parse(model("y = Cos(x)"))
    candidate.graph.node[0].name = "\x1b[2J\n"
    assert all(line.isprintable() for line in compare(original, candidate).lines())


@pytest.mark.parametrize("tolerance", [-1, float("nan"), float("inf")])
def test_a_tolerance_that_cannot_fail_or_pass_is_refused(compare, tolerance):
    with pytest.raises(UsageError, match="tolerance"):
        compare(model("y = Sin(x)"), tolerance=tolerance)


def test_scores_are_not_measured_against_the_boxes_beside_them(compare):
    weights = {"right": np.float32([640] * 4 + [0.5] * 4), "wrong": np.float32([640] * 4 + [0.499] * 4)}

    result = compare(
        model("s = Sigmoid(x); y = Mul(s, right)"), model("s = Sigmoid(x); y = Mul(s, wrong)"), weights=weights
    )

    assert result.verdict == "different" and "differs by 0.001" in result.reason


def test_an_output_that_never_moves_is_not_covered(compare):
    dead, alive = (model(f"s = Sub(x, {name}); y = Relu(s)") for name in ("far", "near"))
    weights = {"far": np.float32(1e4), "near": np.float32(0.5)}

    assert "'y', which held a single value" in compare(dead, weights=weights).lines()[-1]
    assert compare(alive, weights=weights).not_covered == []
