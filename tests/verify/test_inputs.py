"""The sizes and values that the verifier finds by itself."""

import numpy as np
import pytest

from onnxfix.runtime import RuntimeFailure
from onnxfix.verify import compare_files, find_feeds
from tests.helpers import FIRE_MODEL, LONG, cases, random_floats


def shapes(result, name):
    return [tuple(run.shapes[name]) for run in result.runs]


def test_the_fire_model_runs_at_multiples_of_32_that_all_differ():
    result = compare_files(FIRE_MODEL, FIRE_MODEL)

    batches, heights, widths, _ = zip(*shapes(result, "input_6"), strict=True)
    assert (result.verdict, result.size_multiple, result.not_covered) == ("same", 32, [])
    assert {1, 2, 3} <= set(batches) and len(set(heights)) >= 3 and len(set(widths)) >= 3
    assert all(h % 32 == w % 32 == 0 and h != w for h, w in zip(heights, widths, strict=True))


def test_a_model_that_takes_any_size_gets_odd_even_and_large_ones(compare):
    result = compare("(float[N, 3, H, W] x) => (float[N, 3, H, W] y) { y = Relu(x) }")

    _, _, heights, widths = zip(*shapes(result, "x"), strict=True)
    assert {h % 2 for h in heights} == {w % 2 for w in widths} == {0, 1}
    assert max(heights) > 64 and result.size_multiple == 1


@pytest.mark.parametrize("case", cases() if LONG else cases()[::5], ids=lambda case: case["name"])
def test_every_dynamic_dim_of_an_exported_model_is_varied(case):
    result = compare_files(case["path"], case["path"])
    assert (result.verdict, result.not_covered) == ("same", [])


@pytest.mark.parametrize(
    "text",
    [
        "(float[?, ?, 4] x, float[?, ?, 4] b) => (float[?, ?, 8] y) { y = Concat<axis=2>(x, b) }",
        "(float[A, B] x, float[C, D] b) => (float[?, ?] y) { y = MatMul(x, b) }",
        "(float[N, ?, ?, ?] x) => (float[N, 2, ?, ?] y) { y = Conv(x, w) }",
        "(float[N, ?, ?, ?] x) => (float[N, 2, ?, ?] y) { t = Transpose<perm=[0,3,1,2]>(x)\n y = Conv(t, w) }",
        "(float[N, 1, H, W] x) => (float[N, 25, ?, ?] y) { y = SpaceToDepth<blocksize=5>(x) }",
        "(float[N, H, W] x) => (float[N, H, W] y) { t = Transpose<perm=[0,2,1]>(x)\n y = Concat<axis=0>(x, t) }",
        "(float[N, L] x) => (float[?, 49] y) { y = Reshape(x, windows) }",
        "(float[] x) => (float[] y) { y = Conv(x, single) }",
    ],
    ids=["unnamed", "inner", "channels", "channels last", "block", "square", "window", "unknown rank"],
)
def test_hidden_rules_on_dims_are_found(compare, text):
    weights = {"w": random_floats(2, 5, 3, 3), "windows": np.int64([-1, 49]), "single": random_floats(2, 13, 1, 1)}
    result = compare(text, weights=weights)

    assert result.verdict == "same", result.reason
    assert len(set(shapes(result, "x"))) >= 3


def test_a_dim_named_by_a_formula_follows_it(compare):
    result = compare(
        """(float[N, past] x, float[N, "past + 1"] b) => (float[N, ?] y) {
            t = Pad(x, pads)
            y = Add(t, b) }""",
        weights={"pads": np.int64([0, 0, 0, 1])},
    )
    assert [b[1] - x[1] for x, b in zip(shapes(result, "x"), shapes(result, "b"), strict=True)] == [1] * 4


def test_a_baked_batch_still_lets_other_dims_vary_and_is_stated(compare):
    result = compare("(float[N, L] x) => (float[L] y) { y = Squeeze<axes=[0]>(x) }", opset=11)

    assert len({length for _, length in shapes(result, "x")}) >= 3
    assert result.verdict == "same" and "'N' at 1" in result.not_covered[0]


def test_token_ids_span_the_table_and_masks_are_padded(save):
    model = """(int64[N, L] ids, int64[N, L] attention_mask) => (float[N, L, 2] y, float[N, L] m) {
        flat = Cast<to=6>(ids)
        y = Gather(table, flat)
        m = Cast<to=1>(attention_mask) }"""
    feeds = find_feeds(save(model, weights={"table": random_floats(500, 2)}))

    ids = np.concatenate([feed["ids"].ravel() for feed in feeds])
    assert ids.min() >= 0 and 400 < ids.max() < 500
    assert all((np.diff(feed["attention_mask"]) <= 0).all() and feed["attention_mask"][:, 0].all() for feed in feeds)
    assert any(0 in feed["attention_mask"] for feed in feeds)


def test_lengths_fit_the_sequence_and_scales_are_near_one(save):
    model = """(int64[batch, L] input, int64[batch] input_lengths, float[3] scales)
        => (int64[batch, L] y, int64[batch] n, float[3] s) {
        y = Neg(input)\n n = Neg(input_lengths)\n s = Neg(scales) }"""
    for feed in find_feeds(save(model)):
        assert feed["input_lengths"].min() >= 1 and feed["input_lengths"].max() == feed["input"].shape[1]
        assert ((feed["scales"] > 0.5) & (feed["scales"] < 2)).all()


@pytest.mark.parametrize(
    "text",
    [
        "(float[N, 3, H] x, int64[2] s) => (float[?, ?] y) { y = Reshape(x, s) }",
        "(float[N, 3, H] x, int64[4] s) => (float[?, ?, ?, ?] y) { y = Expand(x, s) }",
        "(float[N, 3, H, W] x, int64[4] s) => (float[?, ?, ?, ?] y) { y = Resize(x, , , s) }",
        "(float[N, 3, H, W] x, float[4] s) => (float[?, ?, ?, ?] y) { y = Resize(x, , s) }",
        "(float[N, L] x, int64[1] k) => (float[?, ?] y, int64[?, ?] i) { y, i = TopK(x, k) }",
        "(float[N, L] x, int64[1] a, int64[1] b, int64[1] c) => (float[?, ?] y) { y = Slice(x, a, b, c) }",
        "(float[N, L] x, int64[4] p) => (float[?, ?] y) { y = Pad(x, p) }",
        "(float[N, L] x, int64[M, 2] i) => (float[?] y) { y = GatherND(x, i) }",
        "(float a, float b, float c) => (float[?] y) { y = Range(a, b, c) }",
        "(int32[N] a, int32[N] b) => (int32[N] y) { y = Div(a, b) }",
        "(string[N] x) => (string[N] y) { y = Identity(x) }",
        "(seq(float[N, 2]) x) => (float[?, 2] y) { y = ConcatFromSequence<axis=0>(x) }",
        "(float[N, 4] x) => (seq(float) y) { y = SplitToSequence(x) }",
        "(bfloat16[N] x) => (bfloat16[N] y) { y = Identity(x) }",
        "() => (float[1] y) { y = Constant<value=float[1]{2}>() }",
    ],
    ids=lambda text: text.split("=")[2].split("(")[0].strip(),
)
def test_inputs_that_are_not_plain_data_get_values_that_run(compare, text):
    result = compare(text)
    assert result.verdict == "same", result.reason


def test_values_outside_the_domain_are_replaced(save):
    feeds = find_feeds(save("(float[N, 9] x) => (float[N, 9] y) { y = Acosh(x) }"))
    assert len(feeds) == 3 and all(feed["x"].min() >= 1 for feed in feeds)


def test_a_model_that_accepts_nothing_is_unchecked_and_asks_for_samples(compare, save):
    text = "(int64[1] x) => (float[1] y) { i = Sub(x, far)\n y = Gather(table, i) }"
    weights = {"far": np.int64([1000]), "table": random_floats(3)}

    result = compare(text, weights=weights)

    assert result.verdict == "unchecked" and "--sample" in result.reason and "out of data bounds" in result.reason
    assert compare(text, weights=weights, samples=[{"x": [1001]}]).verdict == "same"
    with pytest.raises(RuntimeFailure, match="--sample"):
        find_feeds(save(text, weights=weights))
