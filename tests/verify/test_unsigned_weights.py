"""The original must be run exactly, also on processors where ONNX Runtime's uint8 x int8 sums saturate."""

import numpy as np
import pytest

from onnxfix.verify.subject import Subject


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_large_integer_products_are_summed_exactly(save, dtype):
    x = np.full((4, 64), np.iinfo(dtype).max, dtype)
    w = np.tile(np.array([127, -128, 5], np.int8), (64, 1))
    text = f'({x.dtype}[4, 64] x) => (int32[4, 3] y) {{ y = MatMulInteger(x, w, "", zero) }}'

    with Subject(save(text, weights={"w": w, "zero": np.int8(0)})).open() as run:
        np.testing.assert_array_equal(run({"x": x})["y"], x.astype(np.int32) @ w)
