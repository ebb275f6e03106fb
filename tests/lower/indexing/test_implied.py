import numpy as np
import pytest
from onnx.numpy_helper import to_array

import onnxfix
from tests.helpers import assert_equivalent, parse


def tokens_to_image(channels, index_type):
    """`tokens.view(n, h, w, -1)`, as in SegFormer."""
    return parse(
        f"""(float[N, {channels}, H, W] x) => (float[?, ?, ?, ?] y) {{
            rows = Reshape(x, flat)  tokens = Transpose<perm = [0, 2, 1]>(rows)
            shape = Shape(x)  typed = Cast<to = {6 if index_type is np.int32 else 7}>(shape)  kept = Gather(typed, axes)
            joined = Concat<axis = 0>(kept, rest)  target = Cast<to = 7>(joined)  y = Reshape(tokens, target) }}""",
        weights={"flat": np.array([0, 0, -1]), "axes": np.array([0, 2, 3]), "rest": np.array([-1], index_type)},
    )


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(("channels", "stated"), [(8, 8), ("C", -1)])
def test_implied_dim_is_stated_only_where_it_is_fixed(channels, stated, index_type):
    model = tokens_to_image(channels, index_type)

    result = onnxfix.repair(model, target="8.4", verify=False).model

    stored = {tensor.name: to_array(tensor).tolist() for tensor in result.graph.initializer}
    (joining,) = (node for node in result.graph.node if node.op_type == "Concat")
    assert stored[joining.input[-1]] == [stated]
    assert_equivalent(model, result, dims={"N": [1, 2], "C": [3, 5], "H": [4, 1], "W": [2, 7]})


def test_squeeze_of_a_slice_of_a_dynamic_dim_gets_axes():
    model = parse(
        "(float[N, 3] x) => (float[3] y) { first = Slice(x, zero, one, zero)  y = Squeeze(first) }",
        weights={"zero": np.array([0]), "one": np.array([1])},
    )

    result = onnxfix.repair(model, target="10", verify=False).model

    assert all(len(node.input) == 2 for node in result.graph.node if node.op_type == "Squeeze")
    assert_equivalent(model, result, dims={"N": [1, 4]})
