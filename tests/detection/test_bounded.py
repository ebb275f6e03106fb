"""Lengths that depend on the data, carried as padded tensors, against ONNX Runtime."""

import numpy as np
import pytest

import onnxfix
from tests.detection.programs import Program
from tests.helpers import assert_equivalent, op_types, parse, random_floats, repaired, run
from tests.runtime_limits import skip_without

PASS = "bound-lengths"
SEARCHES = {"Compress", "NonMaxSuppression", "NonZero"}
STORED = {
    **{name: [number] for number, name in enumerate(["zero", "one", "two", "three", "four", "five"])},
    **{name: np.float32(number) for name, number in {"nought": 0.0, "iou": 0.3, "far": 10.0}.items()},
    "first": 0,
    "second": 1,
    "third": 2,
    "last": [-1],
    "all": [2**63 - 1],
    "none": np.zeros(0, np.int64),
    "ends": [0, 1],
}
KEEP = "mask = Greater(scores, nought)  found = NonZero(mask)  kept = Squeeze(found, zero)"
FIVE_ROWS = """shape = Shape(rows)  count = Gather(shape, zero)  missing = Sub(five, count)
    pads = Concat<axis = 0>(zero, zero, missing, zero)  y = Pad(rows, pads)"""
SUPPRESS = """wide = Unsqueeze(apart, zero)  tall = Unsqueeze(good, ends)
    triples = NonMaxSuppression(wide, tall, all, iou)  picked = Gather<axis = 1>(triples, third)"""
TAILS = {
    "ultralytics": f"""{KEEP}  some = Gather(boxes, kept)  good = Gather(scores, kept)  apart = Identity(some)
        {SUPPRESS}  best = Slice(picked, zero, five, zero)  rows = Gather(some, best)  {FIVE_ROWS}""",
    "torchvision": f"""{KEEP}  above = Gather(scores, kept)  n = Shape(above)  k = Min(n, five)
        good, order = TopK(above, k)  sorted = Gather(kept, order)  some = Gather(boxes, sorted)
        size = Size(some)  empty = Equal(size, first)
        chosen = If(empty) <
            then_branch = nothing () => (int64[0] no) {{ no = Identity(none) }},
            else_branch = something () => (int64[?] picked) {{
                top = ReduceMax<keepdims = 0>(some)  apart = Add(some, top)  {SUPPRESS} }}>
        rows = Gather(some, chosen)  {FIVE_ROWS}""",
    "second stage": f"""{KEEP}  best = Slice(kept, zero, five, zero)  some = Gather(boxes, best)
        images = Mul(best, zero)  regions = Mul(some, far)
        pooled = RoiAlign<output_height = 2, output_width = 2, sampling_ratio = 1>(features, regions, images)
        mixed = Conv(pooled, kernel)  flat = Flatten(mixed)  rows = Gemm(flat, matrix)  {FIVE_ROWS}""",
    "counted": f"""mask = Greater(scores, nought)  ones = Cast<to = 7>(mask)  n = ReduceSum(ones)  k = Min(n, five)
        best, order = TopK(scores, k)  rows = Gather(boxes, order)  {FIVE_ROWS}""",
}
NETWORK = {"features": random_floats(1, 2, 8, 8), "kernel": random_floats(1, 2, 1, 1), "matrix": random_floats(4, 4)}


def tail(body, output="float[5, 4] y", count="N"):
    text = f"(float[{count}, 4] boxes, float[{count}] scores) => ({output}) {{ {body} }}"
    return parse(text, weights={name: array for name, array in (STORED | NETWORK).items() if name in body})


def feeds(*counts):
    """With many, few and no scores above 0."""
    return [
        {"boxes": np.sort(np.abs(random_floats(count, 4))), "scores": random_floats(count, seed=1) + shift}
        for count in counts
        for shift in (2, 0, -0.8, -2)
    ]


@pytest.mark.parametrize("target", ["7.2", "8.2", "rtx"])
@pytest.mark.parametrize("name", TAILS)
def test_tails_that_end_in_a_fixed_size(name, target):
    model = tail(TAILS[name])
    result = repaired(model, target, may_stay=True, feeds=feeds(1, 3, 40))
    assert SEARCHES.isdisjoint(op_types(result.model))


@pytest.mark.parametrize("target", ["7.2", "8.2"])
def test_several_images_and_classes(target):
    model = parse(
        """(float[B, 9, 4] boxes, float[B, 2, 9] scores) => (float[B, 2, 9] y) {
            triples = NonMaxSuppression(boxes, scores, three, iou, nought)  kept = GatherND(scores, triples)
            running = CumSum(kept, first)  blank = Mul(scores, nought)  y = ScatterND(blank, triples, running)
        }""",
        weights=STORED,
    )
    repaired(model, target, rule=PASS, dims={"B": [1, 3]})


def test_in_the_body_of_a_loop():
    model = parse(
        f"""(float[B, 9, 4] many, float[B, 9] their) => (float[B, 5, 4] ys) {{
            sizes = Shape(many)  images = Gather(sizes, first)
            ys = Loop(images, yes) <body = each (int64 i, bool going) => (bool still, float[5, 4] y) {{
                still = Identity(going)  boxes = Gather(many, i)  scores = Gather(their, i)  {TAILS["ultralytics"]}
            }}>
        }}""",
        weights={**STORED, "yes": True},
    )
    repaired(model, "8.2", rule=PASS, dims={"B": [1, 3]})


def test_the_summary_says_how_nms_is_done():
    result = repaired(tail(TAILS["ultralytics"], count=1000), "8.2", compare=False)
    assert any("no cap on candidates" in note and "(at most 5)" in note for note in result.report.notes)


def test_a_surviving_name_holds_the_same_values():
    result = repaired(tail(TAILS["ultralytics"]), "8.2", compare=False)
    assert {"some", "good", "rows"}.isdisjoint(name for node in result.model.graph.node for name in node.output)


@pytest.mark.parametrize("target", [(), "8.6"])
def test_a_native_nms_stays(target):
    result = onnxfix.repair(tail(TAILS["ultralytics"]), target=target, verify=False)
    assert "NonMaxSuppression" in op_types(result.model)


@pytest.mark.parametrize(
    ("ending", "output", "count", "reason"),
    [
        ("y = Identity(some)", "float[?, 4] y", 9, "the length of the output 'y' depends on the data"),
        ("rows = Unique<axis = 0>(some)  y = ReduceMax(rows)", "float[1, 1] y", 9, "through Unique 'rows': onnxfix"),
        (
            "good = Gather(scores, kept)  k = Shape(good)  best, at = TopK(good, k)  y = ReduceMax(best)",
            "float[1] y",
            5000,
            "through TopK 'best': its K can be 5,000",
        ),
    ],
)
def test_a_decline_names_the_node_and_changes_nothing(ending, output, count, reason):
    model = tail(f"{KEEP}  some = Gather(boxes, kept)  {ending}", output, count)

    result = onnxfix.repair(model, target="8.2", verify=False, only=[PASS])

    assert op_types(result.model) == op_types(model)
    assert any(reason in declined.reason for declined in result.report.declined)


@pytest.mark.parametrize("seed", range(48))
def test_random_programs(seed):
    """Most are only padded, which is quick. Some are lowered for an old target as well."""
    rows = "N" if seed % 3 == 2 else 9
    model = Program(seed, rows).model(3)
    options = {"target": "8.2", "only": [PASS], "ignore": ["bool-operand"]} if seed % 12 else {"target": "7.2"}

    result = onnxfix.repair(model, verify=False, **options)

    assert SEARCHES.isdisjoint(op_types(result.model))
    counts = [9] * 6 if rows == 9 else [1, 4, 13] * 2
    given = [random_floats(count, 4, seed=seed + count) for count in counts]
    shifts = [0, 0.3, 0.6, -0.6, 3, -3]
    assert_equivalent(model, result.model, feeds=[{"x": x + shift} for x, shift in zip(given, shifts, strict=True)])


def test_a_length_that_reaches_a_loop_is_declined_before_anything_is_drafted(monkeypatch):
    from onnxfix.passes.detection.bounded.carrying import Carrier

    drafted = []
    monkeypatch.setattr(Carrier, "_draft", lambda self, node: drafted.append(node))
    text = """(float[N] x, int64 n) => (int64 y) {
        found = NonZero(x)
        last = Loop(n, "", found) <body = b (int64 i, bool go, int64[1, ?] s) => (bool on, int64[1, ?] t) {
            on = Identity(go) t = Add(s, s)
        }>
        y = ReduceSum<keepdims = 0>(last)
    }"""

    result = onnxfix.repair(parse(text), target="8.2", verify=False)

    assert "cannot be carried through Loop" in result.declined["bound-lengths"]
    assert drafted == []


def test_the_largest_of_no_int32_is_the_lowest_one():
    skip_without("the maximum of no integers")
    model = parse(
        """(int32[N] x) => (int32 y) <int32 limit = {3}> {
        c = Greater(x, limit)  picked = Compress(x, c)  y = ReduceMax<keepdims=0>(picked) }"""
    )

    result = repaired(model, "8.2", rule=PASS)

    assert run(result.model, {"x": np.int32([1, 2])})["y"] == np.iinfo(np.int32).min
