"""Models as Optimum exports them: merged decoders, an encoder's lengths, and inputs whose every dim is dynamic."""

import numpy as np

from onnxfix import check, repair
from tests.helpers import parse, random_floats

MERGED = """(float[B, T, 4] x, float[B, past, 4] past_key, bool[1] use_cache)
    => (float[B, ?, 4] y, float[?, ?, 4] kept) {
    y, kept = If(use_cache) <
        then_branch = cached () => (float[B, ?, 4] a, float[?, ?, 4] b) {
            a = Concat<axis=1>(past_key, x)  b = Constant<value = float[0, 1, 4] {}>() },
        else_branch = first () => (float[B, ?, 4] c, float[?, ?, 4] d) { c = Relu(x)  d = Neg(x) }> }"""


def test_the_message_shows_dynamic_dims_that_differ():
    messages = [finding.message for finding in check(parse(MERGED), "8.6").findings if finding.blocks]

    assert any("[B, T, 4] in the other" in message for message in messages)


def test_freezing_the_switch_is_a_way_out_and_an_output_that_is_empty_by_design_is_no_blind_spot():
    ways = repair(parse(MERGED), target="8.6", verify=False).report.ways_out
    assert ["--freeze", "use_cache=1"] in [way.flags for way in ways]

    result = repair(parse(MERGED), target="8.6", freeze={"use_cache": [1]})

    assert result.ok and result.report.verified


def test_an_encoders_length_is_not_taken_for_new_tokens():
    model = parse(
        """(int64[batch, source] mask, int64[batch, new] ids, float[batch, 2, source, 4] memory,
            float[batch, past, 4] past_key) => (int64[batch, source] m, float[batch, ?, 4] y, float[?, ?, ?, ?] z) {
        m = Abs(mask)  e = Gather(table, ids)  y = Concat<axis=1>(past_key, e)  z = Relu(memory) }""",
        weights={"table": random_floats(50, 4)},
    )

    usual = repair(model, target="8.6", verify=False).report.profile.opt

    assert (usual["mask"], usual["ids"]) == ([1, 128], [1, 1])


def test_distances_that_are_bucketed_fit_their_table_at_every_length():
    model = parse(
        """(float[1, T] x) => (float[T, 2] y) {
        s = Shape(x)  n = Gather(s, one)  distance = Range(zero, n, one)
        near = Less(distance, eight)  f = Cast<to=1>(distance)  l = Log(f)  i = Cast<to=7>(l)  far = Min(i, last)
        bucket = Where(near, distance, far)  y = Gather(table, bucket) }""",
        weights={"zero": np.int64(0), "one": np.int64(1), "eight": np.int64(8), "last": np.int64(15)}
        | {"table": random_floats(16, 2)},
    )

    assert repair(model, target="8.6", verify=False).report.profile.shown


def test_an_image_whose_channels_are_dynamic_too_gets_the_sizes_of_an_image():
    model = parse(
        "(float[batch, channels, height, width] x) => (float[?, 2, ?, ?] y) { y = Conv(x, w) }",
        weights={"w": random_floats(2, 3, 1, 1)},
    )

    assert repair(model, target="10.3", verify=False).report.profile.opt == {"x": [1, 3, 416, 416]}


def test_the_input_of_a_speech_model_gets_the_sizes_of_audio():
    model = parse("(float[batch_size, sequence_length] input_values) => (float[?, ?] y) { y = Relu(input_values) }")

    assert repair(model, target="10.3").report.profile.opt == {"input_values": [1, 16_000]}
