"""Sequences and optionals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxfix import repair
from tests.helpers import assert_equivalent, op_types, parse, random_floats
from tests.opset.moving import declared
from tests.structure.repairing import SIZES, all_op_types, repaired

WEIGHTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "two": np.int64(2),
    "three": np.int64(3),
    "last": np.int64(-1),
    "sizes": np.array([1, 3, 1]),
    "yes": np.array(True),
    "w": random_floats(5, 5),
}
TARGETS = st.sampled_from(["7.2", "8.2", "rtx"])


def with_lists(nodes, opset=13):
    return declared(parse(f"(float[N, T, 5] x) => (float[] y) {{ {nodes} }}", opset, WEIGHTS))


def resolved(model, target="8.2", **how):
    result = repaired(model, target, **how).model
    assert not [op for op in all_op_types(result) if "Sequence" in op or "Optional" in op]
    return result


CUTS = st.sampled_from(
    [
        "<axis=1>(x)",
        "<axis=1, keepdims=0>(x)",
        "<axis=-2, keepdims=0>(x, one)",
        "<axis=1>(x, two)",
        "<axis=2, keepdims=0>(x)",
        "<axis=-1>(x, two)",
        "<axis=2, keepdims=0>(x, sizes)",
    ]
)


@given(CUTS, st.sampled_from(["SequenceAt(s, zero)", "SequenceAt(s, last)", "SequenceAt(s, final)", "Neg(n)"]), TARGETS)
def test_members_and_length_of_a_split_tensor(cut, reader, target):
    resolved(with_lists(f"s = SplitToSequence{cut} n = SequenceLength(s) final = Sub(n, one) y = {reader}"), target)


@given(st.sampled_from([0, 1, -1]), st.booleans(), st.sampled_from([0, 1, -1]), st.booleans(), TARGETS)
def test_a_split_tensor_joined_again(axis, keep, joined_on, stacks, target):
    cut = f"s = SplitToSequence<axis={axis}, keepdims={keep:d}>(x)"

    resolved(with_lists(f"{cut} y = ConcatFromSequence<axis={joined_on}, new_axis={stacks:d}>(s)"), target)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["", ", zero", ", last", ", one"])), max_size=4), TARGETS)
def test_a_list_that_is_built_and_edited(edits, target):
    nodes, count = "a = Relu(x) b = Neg(x) s0 = SequenceConstruct(a, b)", 2
    for index, (erases, position) in enumerate(edits):
        erases = erases and count > 1
        count += -1 if erases else 1
        edit = f"SequenceErase(s{index}{position})" if erases else f"SequenceInsert(s{index}, x{position})"
        nodes += f" s{index + 1} = {edit}"

    resolved(with_lists(f"{nodes} y = ConcatFromSequence<axis=-1, new_axis=1>(s{len(edits)})"), target)


@pytest.mark.parametrize("made", ["SequenceConstruct(x, a)", "SplitToSequence<axis=2>(x, sizes)"])
def test_a_position_that_depends_on_a_size(made):
    position = "d = Shape(x) t = Gather(d, one) i = Mod(t, two)"

    resolved(with_lists(f"a = Relu(x) s = {made} {position} y = SequenceAt(s, i)"), "8.6")


def test_members_of_different_shapes_at_a_computed_position_are_reported():
    model = with_lists(
        "s = SequenceConstruct(x, w) d = Shape(x) t = Gather(d, one) i = Mod(t, two) y = SequenceAt(s, i)"
    )

    result = repair(model, target="8.6", verify=False)

    assert not result.ok
    assert "differ in shape" in result.declined["resolve-sequence-at"]


def test_a_map_over_a_list():
    body = "b (float[N, T, 5] e, float[5, 5] m) => (float[N, T, 5] r) { r = MatMul(e, m) }"
    nodes = f"a = Relu(x) s = SequenceConstruct(x, a) t = SequenceMap<body = {body}>(s, w)"

    assert op_types(resolved(with_lists(f"{nodes} y = ConcatFromSequence<axis=0>(t)", 17))).count("MatMul") == 2


def appending(trips, start, position="", piece="MatMul(row, w)", joined="axis=1, new_axis=1"):
    """As PyTorch scripts `for row in x.unbind(1): outs.append(f(row))`."""
    return with_lists(
        f"""rows = SplitToSequence<axis=1, keepdims=0>(x, one)
        length = SequenceLength(rows)
        first = SequenceAt(rows, zero)
        start = {start}
        all = Loop({trips}, yes, start)
            <body = b (int64 i, bool go, seq(float[]) outs) => (bool more, seq(float[]) longer) {{
            more = Identity(go)
            at = Mod(i, length)
            row = SequenceAt(rows, at)
            {"latest = SequenceAt(outs, last)" if "latest" in piece else ""}
            piece = {piece}
            longer = SequenceInsert(outs, piece{position})
        }}>
        y = ConcatFromSequence<{joined}>(all)"""
    )


@given(
    st.sampled_from(["SequenceEmpty()", "SequenceConstruct(first)"]),
    st.sampled_from(["", ", zero"]),
    st.sampled_from(["axis=1, new_axis=1", "axis=0", "axis=-1"]),
    TARGETS,
)
def test_a_list_that_a_loop_appends_to_becomes_a_scan_output(start, position, joined, target):
    assert "Loop" in op_types(resolved(appending("length", start, position, joined=joined), target))


def test_a_short_loop_that_reads_its_list_is_unrolled_and_a_dynamic_one_reported():
    short, dynamic = (
        appending(trips, "SequenceConstruct(first)", piece="Add(latest, row)") for trips in ("three", "length")
    )

    result = repair(dynamic, target="8.6", verify=False)

    assert "Loop" not in op_types(resolved(short))
    assert "cannot be unrolled" in result.declined["resolve-sequence-concat"]
    assert_equivalent(dynamic, result.model, dims=SIZES)


@pytest.mark.parametrize("target", ["7.2", "8.4"])
def test_repeat_interleave_along_a_dynamic_dim_as_pytorch_1_exports_it(target):
    model = with_lists(
        """shape = Shape(x)
        axis = Constant<value_ints=[1]>()
        length = Gather(shape, axis)
        ones = ConstantOfShape<value=int64[1] {1}>(length)
        repeats = Expand(two, length)
        counts = SplitToSequence(repeats, ones)
        rows = SplitToSequence<axis=1>(x, ones)
        start = SequenceEmpty()
        all = Loop(length, yes, start)
            <body = b (int64 i, bool go, seq(float[]) outs) => (bool more, seq(float[]) longer) {
            count = SequenceAt(counts, i)
            row = SequenceAt(rows, i)
            wanted = Concat<axis=0>(axis, count, axis)
            piece = Expand(row, wanted)
            longer = SequenceInsert(outs, piece)
            more = Cast<to=9>(yes)
        }>
        y = ConcatFromSequence<axis=1>(all)"""
    )

    assert "Loop" in op_types(resolved(model, target))


def test_pieces_of_different_shapes_are_not_stacked():
    model = with_lists(
        """start = SequenceEmpty()
        last_h, all = Loop(three, yes, x, start)
            <body = b (int64 i, bool go, float[?, T, 5] h, seq(float[]) outs)
                => (bool more, float[?, T, 5] next, seq(float[]) longer) {
                more = Identity(go)
                next = Concat<axis=0>(h, h)
                longer = SequenceInsert(outs, next)
            }>
        y = ConcatFromSequence<axis=0>(all)"""
    )

    assert "Loop" not in op_types(resolved(model))


@pytest.mark.parametrize("target", ["7.2", "8.6"])
@pytest.mark.parametrize(("made", "left"), [("Optional(x)", "Relu"), ("Optional<type=float[]>()", "Neg")])
def test_an_optional_is_known_from_how_it_was_made(made, left, target):
    model = with_lists(
        f"""o = {made}
        c = OptionalHasElement(o)
        y = If(c) <then_branch = a () => (float[] p) {{ e = OptionalGetElement(o) p = Relu(e) }},
                   else_branch = b () => (float[] q) {{ q = Neg(x) }}>""",
        16,
    )

    assert op_types(resolved(model, target)) == [left]
