"""Detection, sampling and signals."""

from __future__ import annotations

from onnx_ir import DataType, Node

from onnxfix.analysis.symbolic import at_least, product
from onnxfix.ir.graph import attr, input_at, is_op, optional_input, produced_by
from onnxfix.ir.operators import RESHAPES
from onnxfix.ir.traversal import upstream
from onnxfix.report.findings import Severity
from onnxfix.targets.constraint import Problem, Problems, constraint, setting
from onnxfix.targets.versions import span
from onnxfix.targets.view import View, shape_text, type_name

_NMS = ["NonMaxSuppression"]
_KEEPING_SIGNS = (*RESHAPES, "Add", "Concat", "Gather", "GatherND", "Identity", "Slice", "TopK", "Transpose")
_MOST_CANDIDATES = 5000
_CUT_OFF = "Give the outputs a fixed size (--detections), use the plugin (--nms), or cut it off (--outputs)."


@constraint("nms-not-constant", on=_NMS, parser="8.0-8.4", advice="Store the limit and the thresholds as initializers.")
def nms_not_constant(node: Node, view: View) -> Problems:
    """Before 8.5 NonMaxSuppression is a plugin, which needs its parameters as stored constants."""
    for index, role in enumerate(("limit", "IoU threshold", "score threshold"), start=2):
        yield from view.computed(node, index, role)


@constraint("nms-fixed-size", on=_NMS, wrong="8.0-8.4", advice=_CUT_OFF)
def nms_fixed_size(node: Node, view: View) -> Problems:
    """Before 8.5 the result has a fixed, padded length, and the limit applies to all classes together."""
    yield Problem("gets a padded result of fixed length, capped over all classes")


@constraint("nms-negative-scores", on=_NMS, wrong="8.5-11", advice="Give it the lowest float as its score threshold.")
def nms_negative_scores(node: Node, view: View) -> Problems:
    """Without a score threshold the layer takes 0, where ONNX has none. That matters for logits."""
    scores = input_at(node, 1)
    if optional_input(node, 4) is None:
        sources = upstream([scores], lambda maker: is_op(maker, *_KEEPING_SIGNS) and view.is_float(maker.outputs[0]))
        if any(produced_by(source, "Conv", "Gemm", "Log", "LogSoftmax", "MatMul") for source in sources):
            yield Problem("has no score threshold, so it drops every box whose score is not positive", tensor=scores)


@constraint(
    "nms-shapes",
    on=_NMS,
    parser="rtx",
    builder="8.5-11",
    advice="Fix the last dim of the boxes at 4.",
    repairable=False,
)
def nms_shapes(node: Node, view: View) -> Problems:
    """The last dim of the boxes must be a fixed 4."""
    boxes = input_at(node, 0)
    if view.varies(view.dim(boxes, -1)):
        yield Problem(f"has boxes of shape {shape_text(view.shape(boxes))}", tensor=boxes)


@constraint(
    "nms-candidates", on=_NMS, note="8.5-11", advice="Set a score threshold that fewer boxes pass.", repairable=False
)
def nms_candidates(node: Node, view: View) -> Problems:
    """Of the boxes that pass the score threshold, the layer considers only an image's best 5,000."""
    count = product((view.shape(input_at(node, 1)) or ())[1:])
    if at_least(count, _MOST_CANDIDATES + 1):
        yield Problem(
            f"has more than {_MOST_CANDIDATES:,} scores an image, and sees only the best {_MOST_CANDIDATES:,}"
        )


@constraint("rtx-missing-kernel", on=[*_NMS, "NonZero"], parser="rtx", builder="rtx", advice=_CUT_OFF)
def rtx_missing_kernel(node: Node, view: View) -> Problems:
    """TensorRT-RTX lists NonMaxSuppression and NonZero as supported, but cannot build the one or import the other."""
    severity = Severity.PARSER if node.op_type == "NonZero" else Severity.BUILDER
    yield Problem("has no implementation in TensorRT-RTX", severity=severity)


@constraint(
    "rtx-roi-align",
    on=["CausalConvWithState", "LinearAttention", "RoiAlign"],
    unknown="rtx",
    advice="Write it in other operators, or try it on the device.",
    precaution=True,
)
def rtx_roi_align(node: Node, view: View) -> Problems:
    """TensorRT-RTX imports RoiAlign and these others through plugins that cannot be created without a GPU."""
    yield Problem("needs a plugin that is known to fail without a GPU")


@constraint("roi-align-shape", on=["RoiAlign"], parser="8.5+", advice="Fix that dim at 4.", repairable=False)
def roi_align_shape(node: Node, view: View) -> Problems:
    """The last dim of the regions must be a fixed 4."""
    regions = input_at(node, 1)
    if view.varies(view.dim(regions, -1)):
        yield Problem(f"has regions of shape {shape_text(view.shape(regions))}", tensor=regions)


@constraint("roi-align-default", on=["RoiAlign"], wrong="8.5-11", advice="Write sampling_ratio=0.")
def roi_align_default(node: Node, view: View) -> Problems:
    """Without `sampling_ratio` the parser uses 1. ONNX's default is 0, which adapts to the region."""
    if attr(node, "sampling_ratio") is None:
        yield Problem("has no sampling_ratio, so it takes one sample a bin")


@constraint("grid-sample-mode", on=["GridSample"], wrong="8.5-11", advice="Use opset 19, with 'bilinear' or 'bicubic'.")
def grid_sample_mode(node: Node, view: View) -> Problems:
    """Opset 20 renamed the modes to `linear` and `cubic`. The parser takes names it does not know for `nearest`."""
    if (mode := attr(node, "mode")) in ("linear", "cubic"):
        yield Problem(f"has {setting('mode', mode)}, which runs as 'nearest'")


@constraint("grid-sample-rank", on=["GridSample"], builder="8.5-11.1", advice="Write it out with Gathers.")
def grid_sample_rank(node: Node, view: View) -> Problems:
    """Before 11.2 only images, of rank 4, can be sampled."""
    if (rank := view.rank(input_at(node, 0))) not in (None, 4):
        yield Problem(f"samples a tensor of rank {rank}")


@constraint(
    "stft-form",
    on=["STFT"],
    parser="10.5+",
    advice="Write it out as a Conv; transform a complex signal in two parts.",
)
def stft_form(node: Node, view: View) -> Problems:
    """The signal must be real and of type float; the frame step, the window and the frame length stored constants.

    The importer reads eight bytes of the step and the length, so past the end of an int32.
    """
    if DataType.INT32 in map(view.dtype, node.inputs[1::2]):
        yield Problem("has an int32 step or length, which is misread", span("10.5-11"), severity=Severity.WRONG_RESULT)
    for index, role in enumerate(("frame step", "window", "frame length"), start=1):
        yield from view.computed(node, index, role, always=role == "window")
    signal = input_at(node, 0)
    if (dtype := view.dtype(signal)) not in (None, DataType.FLOAT, DataType.DOUBLE):
        yield Problem(f"has a signal of type {type_name(dtype)}", span("10-11"), signal)
    if view.rank(signal) == 3 and view.dim(signal, 2) != 1:
        yield Problem("has a signal that is not known to be real", tensor=signal, repairable=False)
