"""Reductions, Softmax, TopK and CumSum."""

from __future__ import annotations

from onnx_ir import Node

from onnxfix.analysis.records import INT32_MAX
from onnxfix.analysis.symbolic import Dim, at_least
from onnxfix.ir.graph import attr, input_at, optional_input
from onnxfix.report.findings import Severity
from onnxfix.targets.capabilities import LARGEST_K
from onnxfix.targets.constraint import Problem, Problems, constraint, graded, setting
from onnxfix.targets.versions import ALL, span
from onnxfix.targets.view import View

# The releases that read the axes input.
_READS_AXES = {
    **dict.fromkeys(["ReduceSum", "ReduceLogSum"], "8.0+"),
    **dict.fromkeys(["ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd"], "10+"),
    "ReduceSumSquare": "10+",
    "ReduceLogSumExp": "10.16+",
}
_AXES_ATTRIBUTE = "Use an opset in which axes are an attribute."
_ARG = ("ArgMax", "ArgMin")


@constraint("reduce-axes-ignored", on=_READS_AXES, wrong="6.0-10.15", advice=_AXES_ATTRIBUTE)
def reduce_axes_ignored(node: Node, view: View) -> Problems:
    """The parser does not read the `axes` input, and reduces over every dim.

    ReduceSum has that input from opset 13 and is right from 8.0. The others have it from opset 18 and are right
    from 10.0, but ReduceLogSumExp from 10.16.
    """
    axes = optional_input(node, 1)
    if axes is not None and view.dim(axes, 0) not in (0, view.rank(input_at(node, 0))):
        text = "has its axes as an input, which is ignored, so it reduces over every dim"
        yield Problem(text, ALL & ~span(_READS_AXES[node.op_type]), axes)


@constraint("reduce-axes-not-constant", on=_READS_AXES, parser="8.0+", advice="Store the axes as an initializer.")
def reduce_axes_not_constant(node: Node, view: View) -> Problems:
    """Where the `axes` input is read, it must be a stored constant. TensorRT-RTX sees through Identity and Cast."""
    source = optional_input(node, 1)
    while source is not None and (producer := source.producer()) and producer.op_type in ("Identity", "Cast"):
        source = producer.inputs[0]
    versions = span(_READS_AXES[node.op_type]) & ~(view.weights_in(source) & span("rtx"))
    return view.computed(node, 1, "axes", versions, always=True)


@constraint(
    "reduce-empty-axes",
    on=_READS_AXES,
    wrong="6.0+",
    advice="Replace it with what it does to each element, or drop the empty axes.",
)
def reduce_empty_axes(node: Node, view: View) -> Problems:
    """`noop_with_empty_axes` is ignored before 10.0, and an empty `axes` input is not read as "every dim".

    From 10.0 the node is skipped whole, though ReduceL1 should still take the absolute value, and its kin the like.
    """
    axes = optional_input(node, 1)
    if axes is not None and view.dim(axes, 0) != 0:
        return
    if attr(node, "noop_with_empty_axes"):
        yield Problem("has noop_with_empty_axes, which is ignored", span("6.0-8.6"))
        if node.op_type in ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare"):
            yield Problem("has noop_with_empty_axes, and returns its input unchanged", span("10+"))
    elif axes is not None:
        versions = span(_READS_AXES[node.op_type]) & span("8")
        yield Problem("has empty axes, and reduces over no dim instead of all", versions)


@constraint(
    "softmax-axis", on=["Softmax", "LogSoftmax"], wrong="6.0-7.2", advice="Transpose the axis to the end, and name it."
)
def softmax_axis(node: Node, view: View) -> Problems:
    """At opset 13 the parser still uses the old meaning: axis 1 by default, and all dims from the axis on."""
    if view.opset(node) < 13:
        return
    meant, read, shape = attr(node, "axis", -1), attr(node, "axis", 1), view.shape(input_at(node, 0))
    if shape is None:
        same = read == -1
    else:
        start, meant = read % len(shape) if read < 0 else read, meant % len(shape)
        same = start <= meant and all(shape[axis] == 1 for axis in range(start, len(shape)) if axis != meant)
    if not same:
        yield Problem(f"normalizes along axis {meant}, but the parser spans every dim from axis {read} on")


@constraint("softmax-default-axis", on=["Softmax", "LogSoftmax"], parser="7", advice="Write the axis attribute.")
def softmax_default_axis(node: Node, view: View) -> Problems:
    """The parser's default axis is 1, which a vector does not have."""
    if attr(node, "axis") is None and view.rank(input_at(node, 0)) == 1:
        yield Problem("has a vector as input and no axis attribute")


@constraint(
    "vector-reduction",
    on=[*_ARG, "Hardmax", "LogSoftmax", "Softmax"],
    parser="rtx",
    wrong="7.0",
    unknown="7.1-11",
    advice="Unsqueeze before it, and Squeeze after.",
    precaution=True,
)
def vector_reduction(node: Node, view: View) -> Problems:
    """The Softmax and TopK layers of TensorRT-RTX need two dims. Older libraries may too.

    For ArgMax and ArgMin 7.0 adds a dim itself, and then takes a negative axis for that one.
    """
    if view.rank(input_at(node, 0)) == 1 and (node.op_type in _ARG or view.opset(node) >= 13):
        versions = "8.0+" if node.op_type not in _ARG else "7.0+" if attr(node, "axis", 0) < 0 else "7.1+"
        yield Problem("works on a tensor of rank 1", span(versions))


@constraint(
    "arg-last-index", on=_ARG, parser="8.0-8.2", wrong="7", advice="Reverse the axis before it, and the index after."
)
def arg_last_index(node: Node, view: View) -> Problems:
    """`select_last_index` is ignored before 8.0, and needs a static shape before 8.4."""
    if attr(node, "select_last_index"):
        yield Problem("has select_last_index, which is ignored", span("7"))
        yield Problem("has select_last_index with dynamic dims", view.dynamic_in(input_at(node, 0)) & span("8"))


@constraint(
    "topk-k-not-constant", on=["TopK"], parser="6.0-8.5", advice="Store K; if it is capped, take the cap and Slice."
)
def topk_k_not_constant(node: Node, view: View) -> Problems:
    """K must be a stored constant."""
    return view.computed(node, 1, "K", always=True)


@constraint("topk-smallest", on=["TopK"], wrong="7.0-8.4", advice="Negate before and after it.")
def topk_smallest(node: Node, view: View) -> Problems:
    """`largest=0` is ignored, so the largest values come out."""
    if attr(node, "largest", 1) == 0:
        yield Problem(f"has {setting('largest', 0)}, which is ignored")


@constraint(
    "topk-limit",
    on=["TopK"],
    parser="rtx",
    builder="6.0+",
    note="6.0-8.2, 8.6+",
    advice="Lower K, or take the elements in several rounds.",
)
def topk_limit(node: Node, view: View) -> Problems:
    """K may be at most 3,840. A computed K that is larger fails only at run time.

    Up to 8.2 the headers give 3,840 for `setK`, but 1,024 for `addTopK`, which the parser calls. That comment is
    stale: NVIDIA's cookbook gives 3,840 for 6, 7 and 8, and mmdeploy caps K there. So it is only a note.
    """
    given = optional_input(node, 1)
    if given is not None and view.constant(given) is None:
        if view.facts.bounds(given)[1] > LARGEST_K and not at_least(LARGEST_K, _length(node, view)):
            yield Problem(
                f"computes K, and fails at run time if that exceeds {LARGEST_K:,}", span("8.6+"), severity=Severity.NOTE
            )
        return
    (count,) = view.numbers(given) or [attr(node, "k", 0)]
    if count > LARGEST_K:
        text, early = f"has K={count:,}; the limit is {LARGEST_K:,}", span("rtx") if attr(node, "k") else 0
        yield from graded(text, parser=early, builder=ALL)
    elif count > 1024:
        text = f"has K={count:,}, above the 1,024 of one header, but within the {LARGEST_K:,} of NVIDIA's cookbook"
        yield Problem(text, span("6.0-8.2"), severity=Severity.NOTE)


def _length(node: Node, view: View) -> Dim:
    length = view.dim(input_at(node, 0), attr(node, "axis", -1))
    return INT32_MAX if length is None else length


@constraint("topk-axis", on=[*_ARG, "Hardmax", "TopK"], builder="6.0-11", advice="Transpose the axis to the end.")
def topk_axis(node: Node, view: View) -> Problems:
    """By the headers, the layer behind these operators works only along one of the last four dims."""
    rank = view.rank(input_at(node, 0)) or 0
    if rank > 4 and (node.op_type != "Hardmax" or view.opset(node) >= 13):
        axis = attr(node, "axis", 0 if node.op_type in _ARG else -1) % rank
        if axis < rank - 4:
            yield Problem(f"works along axis {axis} of {rank}, which is not among the last four")


@constraint("cumsum-axis-not-constant", on=["CumSum"], parser="8.0-10.7", advice="Store the axis as an initializer.")
def cumsum_axis_not_constant(node: Node, view: View) -> Problems:
    """The axis must be a stored constant."""
    return view.computed(node, 1, "axis", always=True)


@constraint(
    "log-sum-exp-overflow",
    on=["ReduceLogSumExp"],
    unknown="7.0-11",
    advice="Subtract the maximum first, and add it to the result.",
    precaution=True,
)
def log_sum_exp_overflow(node: Node, view: View) -> Problems:
    """The importer takes Exp of the values as they are, which overflows above 88, and in FP16 above 11."""
    yield Problem("does not subtract the maximum first, and gives infinity for values above 88")
