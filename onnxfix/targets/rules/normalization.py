"""Normalization and Dropout."""

from __future__ import annotations

from onnx_ir import DataType, Node

from onnxfix.analysis.records import INT32_MAX
from onnxfix.analysis.symbolic import at_least
from onnxfix.ir.graph import attr, input_at, optional_input
from onnxfix.targets.constraint import Problem, Problems, constraint, setting
from onnxfix.targets.versions import span
from onnxfix.targets.view import View, shape_text

_WRITE_OUT = "Write it out with ReduceMean, Sub, Sqrt and Div."
_EVAL_MODE = "Export the model in evaluation mode."


@constraint("batchnorm-not-constant", on=["BatchNormalization"], parser="6.0-7.2", advice="Store them as initializers.")
def batchnorm_not_constant(node: Node, view: View) -> Problems:
    """The scale, bias, mean and variance must be stored constants."""
    for index, role in enumerate(("scale", "bias", "mean", "variance"), start=1):
        yield from view.computed(node, index, role, always=True)


@constraint("batchnorm-training", on=["BatchNormalization"], parser="8.5.2+", wrong="6.0-8.5.1", advice=_EVAL_MODE)
def batchnorm_training(node: Node, view: View) -> Problems:
    """`training_mode` is ignored before 8.5.2, and refused from then on."""
    if attr(node, "training_mode"):
        yield Problem("is in training mode, and TensorRT has only the inference form")


@constraint("batchnorm-per-element", on=["BatchNormalization"], parser="6.0+", advice="Write it out with Mul and Add.")
def batchnorm_per_element(node: Node, view: View) -> Problems:
    """`spatial=0` is ignored: the statistics must be one per channel."""
    if attr(node, "spatial") == 0 and (view.rank(input_at(node, 1)) or 1) > 1:
        yield Problem("has statistics per element, where the parser needs them per channel")


@constraint("batchnorm-dynamic", on=["BatchNormalization"], parser="7", advice="Write it out with Mul and Add.")
def batchnorm_dynamic(node: Node, view: View) -> Problems:
    """7.x reshapes an input whose rank is not 4 or 5, and can do that only if it knows all dims but one."""
    data = input_at(node, 0)
    if (rank := view.rank(data)) not in (None, 4, 5):
        unknown = sum(bool(view.dynamic_in(data, slice(axis, axis + 1))) for axis in range(rank or 0))
        if unknown > 1:
            yield Problem(
                f"normalizes {shape_text(view.shape(data))}, of which the parser does not know {unknown} dims"
            )


@constraint("instancenorm-not-constant", on=["InstanceNormalization"], parser="6.0-8.6", advice=_WRITE_OUT)
def instancenorm_not_constant(node: Node, view: View) -> Problems:
    """Before 10.0 InstanceNormalization is a plugin, which needs its scale and bias as stored constants."""
    for index, role in ((1, "scale"), (2, "bias")):
        yield from view.computed(node, index, role, always=True)


@constraint("instancenorm-dynamic-input", on=["InstanceNormalization"], parser="7.0-7.1", advice=_WRITE_OUT)
def instancenorm_dynamic_input(node: Node, view: View) -> Problems:
    """Every dim must be known while parsing, the batch too. PyTorch's GroupNorm is exported this way as well."""
    data = input_at(node, 0)
    if versions := view.dynamic_in(data):
        yield Problem(f"normalizes {shape_text(view.shape(data))}, whose dims the parser does not all know", versions)


@constraint("instancenorm-rank", on=["InstanceNormalization"], parser="7.2-8.6", advice=_WRITE_OUT)
def instancenorm_rank(node: Node, view: View) -> Problems:
    """The plugin takes rank 3 and 4, and from 8.0 rank 5."""
    if (rank := view.rank(input_at(node, 0))) not in (None, 3, 4):
        yield Problem(f"normalizes a tensor of rank {rank}", span("7.2" if rank == 5 else "7.2-8.6"))


@constraint("instancenorm-epsilon", on=["InstanceNormalization"], wrong="6.0-7.0", advice=_WRITE_OUT)
def instancenorm_epsilon(node: Node, view: View) -> Problems:
    """The parser raises `epsilon` to 1e-4. ONNX's default is 1e-5."""
    if (epsilon := attr(node, "epsilon", 1e-5)) < 0.999e-4:
        yield Problem(f"has epsilon={epsilon:.3g}, which is raised to 1e-4")


@constraint("instancenorm-float16", on=["InstanceNormalization"], wrong="7.0-8.6", advice=_WRITE_OUT)
def instancenorm_float16(node: Node, view: View) -> Problems:
    """A float16 scale and bias are read as if they were float."""
    if view.dtype(input_at(node, 1)) is DataType.FLOAT16:
        yield Problem("has a float16 scale and bias, which the parser misreads")


@constraint(
    "normalization-of-one-pixel", on=["GroupNormalization", "InstanceNormalization"], builder="rtx", advice=_WRITE_OUT
)
def normalization_of_one_pixel(node: Node, view: View) -> Problems:
    """TensorRT-RTX does not build these where every dim after the channels is 1, unless a group has many channels."""
    shape = view.shape(input_at(node, 0)) or ()
    if set(shape[2:]) == {1} and not at_least(shape[1], 4 * attr(node, "num_groups", INT32_MAX)):
        yield Problem(f"normalizes {shape_text(shape)}, which has one element in each channel")


@constraint("groupnorm-rank", on=["GroupNormalization"], parser="8.6+", advice=_WRITE_OUT)
def groupnorm_rank(node: Node, view: View) -> Problems:
    """The importer needs a dim after the channels."""
    if view.rank(input_at(node, 0)) == 2:
        yield Problem("normalizes a matrix")


@constraint("groupnorm-per-channel", on=["GroupNormalization"], builder="8.6-10.8", advice=_WRITE_OUT)
def groupnorm_per_channel(node: Node, view: View) -> Problems:
    """From opset 21 the scale and bias have one value per channel. Before 10.9 the layer needs one per group."""
    if view.opset(node) >= 21 and view.dim(input_at(node, 1), 0) != attr(node, "num_groups"):
        yield Problem("has a scale per channel, where the layer needs one per group")


@constraint(
    "groupnorm-one-group", on=["GroupNormalization"], wrong="8.6-10", unknown="11+", advice=_WRITE_OUT, precaution=True
)
def groupnorm_one_group(node: Node, view: View) -> Problems:
    """With one group the importer makes the layer of an InstanceNormalization, as reported on 10.16."""
    if attr(node, "num_groups") == 1 and view.dim(input_at(node, 0), 1) != 1:
        yield Problem("has one group, and normalizes each channel on its own instead")


@constraint("lrn-form", on=["LRN"], parser="rtx", builder="6.0-11", advice="Write it out with Pad and AveragePool.")
def lrn_form(node: Node, view: View) -> Problems:
    """The window of LRN must be odd and at most 15, and its input of rank 4 or more."""
    size, rank = attr(node, "size"), view.rank(input_at(node, 0))
    if size % 2 == 0 or size > 15:
        yield Problem(f"has {setting('size', size)}; the layer takes odd sizes up to 15")
    elif rank is not None and rank < 4:
        yield Problem(f"normalizes a tensor of rank {rank}; the layer needs 4")


@constraint("dropout-mask", on=["Dropout"], parser="6.0-7.2", advice="Remove the Dropout.")
def dropout_mask(node: Node, view: View) -> Problems:
    """From opset 10 Dropout may not have its mask output."""
    if view.opset(node) >= 10 and any(value.name for value in node.outputs[1:]):
        yield Problem("has a mask output", tensor=node.outputs[1])


@constraint("dropout-training", on=["Dropout"], parser="8.0+", wrong="6.0-7.2", advice=_EVAL_MODE)
def dropout_training(node: Node, view: View) -> Problems:
    """`training_mode` is ignored before 8.0. From then on it must be a stored `false`."""
    mode = optional_input(node, 2)
    if mode is not None and view.numbers(mode) == [False]:
        yield from view.computed(node, 2, "training mode", span("8.0+"))
    elif mode is not None:
        yield Problem("can be in training mode, and TensorRT has only the inference form", repairable=False)
    elif attr(node, "is_test") == 0:
        yield Problem(f"has {setting('is_test', 0)}, and TensorRT has only the inference form", repairable=False)
