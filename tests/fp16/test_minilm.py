"""A real transformer, whose attention mask and normalizations overflow FP16."""

import importlib.util

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnxfix
from tests.helpers import LONG, assert_close, assert_equivalent, run

pytestmark = pytest.mark.skipif(not LONG, reason="downloads 90 MB; set ONNXFIX_LONG_TESTS")


@pytest.mark.parametrize("target", ["8.2", "rtx"])
def test_minilm_in_fp16_stays_accurate_on_a_padded_batch(tmp_path, target):
    hub = pytest.importorskip("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.array([[101, 2023, 2003, 2019, 2742, 6251, 102], [101, 7592, 2088, 102, 0, 0, 0]])
    feed = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}

    result = onnxfix.repair(path, tmp_path / "fp16.onnx", target=target, fp16=True)

    original = onnx.load(path)
    assert result.ok
    assert result.model.ByteSize() < 0.51 * original.ByteSize()
    assert_equivalent(original, result.model, feeds=[feed], tolerance=1e-2)
    (in_real_fp16,) = ReferenceEvaluator(result.model).run(None, feed)
    assert_close(in_real_fp16, run(original, feed)["last_hidden_state"], tolerance=1e-2)
    if target == "rtx" and importlib.util.find_spec("tensorrt_rtx"):
        assert onnxfix.check(tmp_path / "fp16.onnx", "rtx", with_tensorrt=True).tensorrt.builds
