"""If."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxfix import repair
from tests.helpers import assert_equivalent, op_types, parse, random_floats
from tests.structure.repairing import all_op_types, repaired

WEIGHTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "three": np.int64(3),
    "axis": np.array([1]),
    "pairs": np.array([-1, 2]),
    "nought": np.float32(0),
    "w": random_floats(3, 3),
    "pads": np.array([0, 0, 0, 0, 1, 0]),
}
FROM_DATA = "total = ReduceMean<keepdims=0>(x) c = Greater(total, nought)"
LONG_ROWS = "s = Shape(x) t = Gather(s, one) c = Greater(t, three)"


def branching(condition, then, otherwise, x="float[N, T, 3]", y="float[?, ?, ?]", after="Identity(z)"):
    return parse(
        f"""({x} x) => ({y} y) {{
            {condition}
            z = If(c) <then_branch = a () => (float[] p) {{ {then} }},
                       else_branch = b () => (float[] q) {{ {otherwise} }}>
            y = {after}
        }}""",
        13,
        WEIGHTS,
    )


def test_a_condition_known_from_shapes_leaves_one_branch_with_its_names():
    last_is_three = "s = Shape(x) two = Add(one, one) d = Gather(s, two) c = Equal(d, three)"
    model = branching(last_is_three, '["first"] inner = Relu(x) p = Sigmoid(inner)', "q = Neg(x)", after="Tanh(z)")

    nodes = repaired(model).model.graph.node

    assert [(node.op_type, *node.output) for node in nodes] == [("Relu", "inner"), ("Sigmoid", "z"), ("Tanh", "y")]
    assert nodes[0].name == "first"


def test_nested_decided_branches_with_weights_of_their_own_are_inlined():
    inner = """p = If(c) <then_branch = d () => (float[] r) <float k = {2.0}> { r = Mul(x, k) },
                          else_branch = e () => (float[] u) { u = Neg(x) }>"""

    assert op_types(repaired(branching("c = Less(zero, one)", inner, "q = Abs(x)"), "7.0").model) == ["Mul"]


def test_a_squeeze_of_a_dynamic_dim_takes_the_branch_that_its_reader_needs():
    is_one = "s = Shape(x) t = Gather(s, one) c = Equal(t, one)"
    branches = ("p = Squeeze(x, axis)", "q = Identity(x)")

    needed = branching(is_one, *branches, y="float[?, ?]", after="Transpose<perm=[1, 0]>(z)")
    either = branching(is_one, *branches, y="float[?, ?]", after="Flatten(z)")

    assert "If" not in op_types(repaired(needed, "8.2", dims={"N": [1, 4], "T": [1, 1]}).model)
    assert "different ranks" in repair(either, target="8.2", verify=False).declined["select-between-branches"]


@given(
    st.sampled_from([FROM_DATA, LONG_ROWS]),
    st.lists(
        st.sampled_from(
            ["Log(x)", "MatMul(x, w)", "Softmax(x)", "Identity(x)", "MaxPool<kernel_shape=[3], pads=[1, 1]>(x)"]
        ),
        min_size=2,
        max_size=2,
    ),
    st.sampled_from(["7.0", "7.2"]),
)
def test_a_refused_if_becomes_a_choice_between_both_results(condition, branches, target):
    model = branching(condition, f"p = {branches[0]}", f"q = {branches[1]}")
    x = abs(random_floats(2, 5, 3))

    result = repaired(model, target, feeds=[{"x": x}, {"x": -x}, {"x": x[:1, :2]}])

    assert "If" not in op_types(result.model)


def test_an_if_that_the_target_takes_stays():
    assert "If" in op_types(repaired(branching(FROM_DATA, "p = Relu(x)", "q = Neg(x)")).model)


def test_results_of_different_shapes_are_chosen_between_only_by_sizes():
    branches = ("p = Pad(x, pads)", "q = Neg(x)")

    assert "If" not in op_types(repaired(branching(LONG_ROWS, *branches), "8.2").model)
    declined = repair(branching(FROM_DATA, *branches), target="8.2", verify=False).declined
    assert "the data decides" in declined["select-between-branches"]


@pytest.mark.parametrize(
    "guarded",
    [
        "row = Gather<axis=1>(x, three) r = Unsqueeze(row, axis) p = Add(x, r)",
        "r = Reshape(x, pairs) m = ReduceMax<keepdims=0>(r) p = Add(x, m)",
        "f = Transpose<perm=[0, 2, 1]>(x) m = MaxPool<kernel_shape=[4]>(f) r = ReduceMax(m) p = Add(x, r)",
        "gap = Sub(t, one) n = Div(three, gap) f = Cast<to=1>(n) p = Add(x, f)",
    ],
)
def test_a_branch_that_its_condition_guards_is_not_run_regardless(guarded):
    model = branching(LONG_ROWS, guarded, "q = Neg(x)")

    result = repair(model, target="7.2", verify=False)

    assert "might fail" in result.declined["select-between-branches"]
    assert_equivalent(model, result.model, dims={"N": [1, 2], "T": [1, 4]})


@pytest.mark.parametrize("target", ["8.2", "8.5"])
def test_results_are_marked_for_parsers_that_find_them_by_the_start_of_a_name(target):
    then = '["mul"] p = Mul(x, "mul/y")'
    model = branching(FROM_DATA, then, "q = Neg(x)")
    (choice,) = (node for node in model.graph.node if node.op_type == "If")
    choice.attribute[0].g.initializer.extend(parse("() => () {}", weights={"mul/y": np.float32(2)}).graph.initializer)

    result = repaired(model, target)

    assert all_op_types(result.model)[-5:] == ["If", "Mul", "Identity", "Neg", "Identity"]
    assert repair(result.model, target=target, verify=False).applied == []


@pytest.mark.parametrize("target", ["8.2", "8.4", "8.5"])
def test_branches_that_give_constants_stay_acceptable(target):
    model = parse("""(float[N, 3] x, bool c) => (float[N, 3] y) {
        k = If(c) <then_branch = a () => (float[3] p) { p = Constant <value = float[3] {1, 2, 3}> () },
                   else_branch = b () => (float[3] q) { q = Constant <value = float[3] {-1, 0, 0.5}> () }>
        y = Mul(x, k)
    }""")
    feeds = [{"x": random_floats(2, 3), "c": taken} for taken in (True, False)]

    result = repaired(model, target, feeds=feeds)

    assert all_op_types(result.model) == ["If", "Identity", "Identity", "Mul"]


def test_a_branch_that_its_condition_keeps_from_an_empty_tensor_is_not_run_regardless():
    rest = "begin = Constant<value_ints=[1]>() end = Constant<value_ints=[999]>() r = Slice(x, begin, end, axis)"
    pick = "best = ArgMax<axis=1>({}) {} = Cast<to=1>(best)"
    model = branching(f"{rest} n = Size(r) c = Greater(n, zero)", pick.format("r", "p"), pick.format("x", "q"))

    assert "ArgMax might fail" in repair(model, target="7.2", verify=False).declined["select-between-branches"]


def test_an_empty_result_is_chosen_with_its_shape():
    model = branching(LONG_ROWS, "p = Neg(x)", "end = Constant<value_ints=[999]>() q = Slice(x, axis, end, axis)")

    repaired(model, "7.2", dims={"N": [2, 2, 2], "T": [1, 2, 5]})


@pytest.mark.parametrize("target", ["7.2", "8.2"])
def test_a_rank_that_fails_behind_further_choices_rules_its_branch_out(target):
    """As PyTorch scripts `LSTMCell(x.squeeze(1))`: the cell adds a batch dim to whatever is no matrix."""
    model = parse(
        """(float[N, T, 3] x) => (float[1, ?, 3] y) <int64[1] front = {0}, int64 two = {2}> {
            s = Shape(x) t = Gather(s, one) c = Equal(t, one)
            z = If(c) <then_branch = a () => (float[] p) { p = Squeeze(x, axis) },
                       else_branch = b () => (float[] q) { q = Identity(x) }>
            dims = Shape(z) rank = Size(dims) batched = Equal(rank, two)
            rows = If(batched) <then_branch = d () => (float[] same) { same = Identity(z) },
                                else_branch = e () => (float[] more) { more = Unsqueeze(z, front) }>
            steps = Unsqueeze(rows, front)
            kernel = Unsqueeze(w, front)
            all, y = RNN<hidden_size=3>(steps, kernel, kernel)
        }""",
        weights=WEIGHTS,
    )

    result = repaired(model, target, dims={"N": [1, 4], "T": [1, 1]})

    assert "If" not in op_types(result.model)


def test_results_are_marked_although_the_if_stays_refused():
    """Or else the marks' absence counts against the change of opset, without which the If is not valid."""
    model = parse(
        """(float[2, 6, W] x) => (float[2, ?, W] y) {
            m = ReduceMax<keepdims=0>(x)
            c = Greater(m, zero)
            y = If(c) <then_branch = a () => (float[2, ?, W] t) { t = Slice<axes=[1], starts=[0], ends=[3]>(x) },
                       else_branch = b () => (float[2, ?, W] e) { e = Identity(x) }> }""",
        9,
        {"zero": np.float32(0)},
    )

    result = repair(model, target="8.2")

    assert [finding.rule for finding in result.report.after.findings if finding.blocks] == ["if-branch-shapes-differ"]
    assert result.report.after.opset >= 11
