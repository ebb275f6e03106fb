import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxfix
from tests.helpers import op_types, parse, random_feed, run
from tests.types.repairs import OLD, repaired

WEIGHTS = {
    "one": [1],
    "three": [3],
    "picks": [2, 0, 2],
    "twice": [1, 2],
    "stacked": [2, 1, 1],
    "pads": [0, 1, 0, 2],
}
MOVES = {
    "y = Slice(a, one, three, one)": "?, ?",
    "y = Concat <axis = 1> (a, b, a)": "?, ?",
    "y = Gather <axis = 1> (a, picks)": "?, ?",
    "y = Tile(a, twice)": "?, ?",
    "y = Expand(a, stacked)": "?, ?, ?",
    "p, q = Split <axis = 1> (a)  y = And(p, q)": "?, ?",
    "y = Equal(a, b)": "?, ?",
}


@pytest.mark.parametrize("body", MOVES)
@pytest.mark.parametrize("target", ["7.0", "7.2", "8.4"])
def test_booleans_pass_through_operators_that_take_only_numbers(body, target):
    weights = {name: np.array(values) for name, values in WEIGHTS.items() if name in body}
    model = parse(f"(bool[N, 4] a, bool[N, 4] b) => (bool[{MOVES[body]}] y) {{ {body} }}", 11, weights)

    repaired(model, target, dims={"N": [1, 9]})


@given(
    st.lists(st.sampled_from(["Concat <axis = 1> ({0}, b)", "Gather <axis = 1> ({0}, picks)"]), min_size=2, max_size=4)
)
def test_a_run_of_moves_is_converted_once(steps):
    body = "  ".join(f"t{index + 1} = {step.format(f't{index}')}" for index, step in enumerate(steps))
    text = f"(bool[N, 4] t0, bool[N, 4] b) => (bool[N, ?] t{len(steps)}) {{ {body} }}"
    model = parse(text, 11, {"picks": np.array([2, 0, 1])})

    result = repaired(model, "7.1", dims={"N": [1, 6]})

    assert op_types(result.model).count("Greater") == 1


def test_a_version_that_takes_booleans_keeps_the_node():
    model = parse("(bool[N] a, bool[N] b) => (bool[N] y) { y = Equal(a, b) }")

    assert op_types(onnxfix.repair(model, target="8.5", verify=False).model) == ["Equal"]


@pytest.mark.parametrize("truth", [False, True])
def test_equality_with_a_constant_needs_no_constant(truth):
    model = parse("(bool[N] a) => (bool[N] y) { y = Equal(a, c) }", 11, {"c": np.array(truth)})

    assert op_types(repaired(model, "7.0", dims={"N": [8]}).model) == ["Identity" if truth else "Not"]


@given(st.lists(st.booleans(), min_size=2, max_size=9), st.sampled_from(OLD))
def test_stored_booleans_become_integers(mask, target):
    text = f"(float[N, {len(mask)}] x, float[N, 1] z) => (float[N, {len(mask)}] y) {{ y = Where(mask, x, z) }}"
    model = parse(text, 11, {"mask": np.array(mask)})

    result = repaired(model, target, dims={"N": [1, 4]})

    assert all(tensor.data_type != tensor.BOOL for tensor in result.model.graph.initializer)


@pytest.mark.parametrize("fill", [0, 1])
def test_a_boolean_fill_becomes_an_integer_one(fill):
    model = parse(
        f"(float[N, M] x) => (bool[N, M] y) {{ s = Shape(x)  y = ConstantOfShape <value = bool[1] {{{fill}}}> (s) }}",
        11,
    )

    assert "bool-fill-as-number" in repaired(model, "7.0", dims={"N": [1, 3], "M": [2, 5]}).applied


@pytest.mark.parametrize("dtype", ["float", "int32"])
def test_a_cast_to_bool_becomes_a_comparison(dtype):
    model = parse(f"({dtype}[N] x) => (bool[N] y) {{ y = Cast <to = 9> (x) }}", 11)
    values = [0, -3, 7, -0.0, *([1e-30, np.nan, -np.inf] if dtype == "float" else [])]

    result = repaired(model, "8.0", feeds=[{"x": np.array(values)}])

    assert "Cast" not in op_types(result.model)


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin"])
def test_any_and_all_are_reduced_as_numbers(op):
    model = parse(f"(bool[N, 3] a) => (bool[N, 1] y) {{ y = {op}(a, axes) }}", 20, {"axes": np.array([1])})

    repaired(model, "10.1", dims={"N": [40]})


@given(st.sampled_from(["7.0", "8.4"]), st.integers(0, 99))
def test_where_between_booleans_becomes_logic(target, seed):
    model = parse("(bool[N, 1] c, bool[N, 4] a, bool[4] b) => (bool[N, 4] y) { y = Where(c, a, b) }")
    feed = random_feed(model, {"N": 9}, seed=seed)

    result = onnxfix.repair(model, target=target, verify=False)

    assert result.ok
    # ONNX Runtime has no kernel for the original.
    np.testing.assert_array_equal(run(result.model, feed)["y"], np.where(feed["c"], feed["a"], feed["b"]))
