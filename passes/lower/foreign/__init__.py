"""Operators of TensorFlow, mmdeploy, MMCV and ai.onnx.ml, and the standard DeformConv and Bernoulli."""

from onnxfix.passes.lower.foreign import mmcv_nms, tensorflow_indexing
from onnxfix.rewrite import rule_pass, rules_in

MMCV_NMS = mmcv_nms.MMCV_NMS
GATHER_ROWS = rule_pass(
    "gather-rows", "Write the rows that tf2onnx slices out in a Loop as Gather.", rules_in(tensorflow_indexing)
)
