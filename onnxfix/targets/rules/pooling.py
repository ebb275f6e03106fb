"""Pooling."""

from __future__ import annotations

import math

from onnx_ir import Node

from onnxfix.ir.graph import attr, input_at, optional_input
from onnxfix.ir.window import Window
from onnxfix.report.findings import Severity
from onnxfix.targets.constraint import Problem, Problems, constraint, graded, setting
from onnxfix.targets.versions import ALL, span
from onnxfix.targets.view import View, shape_text

_POOLS = ("AveragePool", "MaxPool", "LpPool")
_FLOOR_MODE = "Use floor mode with explicit pads."
_SPATIAL = slice(2, None)


@constraint("pool-dilation", on=_POOLS, parser="6.0+", wrong="8", advice="Combine strided Slices instead.")
def pool_dilation(node: Node, view: View) -> Problems:
    """Pooling has no dilations. 8.x ignores those of LpPool."""
    if set(dilations := attr(node, "dilations", ())) - {1}:
        ignoring = span("8") if node.op_type == "LpPool" else 0
        yield Problem(f"has {setting('dilations', dilations)}", ALL & ~ignoring, severity=Severity.PARSER)
        yield Problem("has dilations, which are ignored", ignoring, severity=Severity.WRONG_RESULT)


@constraint("pool-ceil-mode", on=_POOLS, parser="7.0", wrong="7.0, 8", advice=_FLOOR_MODE)
def pool_ceil_mode(node: Node, view: View) -> Problems:
    """7.0 needs fixed dims for `ceil_mode`, and then sets it for the whole network. 8.x ignores it on LpPool."""
    if not attr(node, "ceil_mode"):
        return
    if node.op_type == "LpPool":
        yield Problem("has ceil_mode, which is ignored", span("8"), severity=Severity.WRONG_RESULT)
    elif view.dynamic_in(input_at(node, 0), _SPATIAL):
        yield from graded("has ceil_mode with spatial dims that the parser does not know", parser=span("7.0"))
    else:
        yield from graded("has ceil_mode, which the parser sets for every pool", wrong=span("7.0"))


@constraint("pool-window-in-padding", on=_POOLS, wrong="7.1+", advice=_FLOOR_MODE)
def pool_window_in_padding(node: Node, view: View) -> Problems:
    """With `ceil_mode`, TensorRT keeps a last window that starts in the padding. ONNX drops it."""
    window: Window[int] = Window.read(node)
    for index, axis in enumerate(window.axes if window.ceil_mode and not window.same else (), start=2):
        length = view.dim(input_at(node, 0), index)
        if isinstance(length, int):
            steps = -(-(length + axis.before + axis.after - axis.size) // axis.stride)
            affected = steps * axis.stride >= length + axis.before
        else:
            affected = axis.after + axis.stride > axis.size
        if affected:
            yield Problem("has ceil_mode, and can get an extra window that lies wholly in the padding")
            return


@constraint("pool-asymmetric-padding", on=["AveragePool"], parser="6.0-8.4", advice="Pad first, and pool without pads.")
def pool_asymmetric_padding(node: Node, view: View) -> Problems:
    """AveragePool's end pad must equal its start pad, or exceed it by one."""
    pads = attr(node, "pads", ())
    count = len(pads) // 2
    if any(pads[axis + count] - pads[axis] not in (0, 1) for axis in range(min(count, 2))):
        yield Problem(f"has the uneven {setting('pads', pads)}")


@constraint("pool-rank", on=_POOLS, parser="6.0+", builder="8.0-11", advice="Reshape to two or three spatial dims.")
def pool_rank(node: Node, view: View) -> Problems:
    """Pooling has at most three spatial dims, and LpPool at least two."""
    count = len(attr(node, "kernel_shape"))
    if count > 3:
        yield Problem(f"has {count} spatial dims", severity=Severity.PARSER)
    elif count == 1 and node.op_type == "LpPool":
        yield from graded("has one spatial dim", parser=span("rtx"), builder=span("8.0-11"))


@constraint(
    "global-pool-dynamic",
    on=["GlobalAveragePool", "GlobalMaxPool"],
    parser="7.0",
    advice="Use ReduceMean or ReduceMax.",
)
def global_pool_dynamic(node: Node, view: View) -> Problems:
    """7.0 pools globally with one large window, so it needs two or three spatial dims of known size."""
    data = input_at(node, 0)
    if view.rank(data) not in (None, 4, 5):
        yield Problem(f"pools a tensor of rank {view.rank(data)}; the parser takes 4 or 5")
    elif view.dynamic_in(data, _SPATIAL):
        yield Problem(f"pools {shape_text(view.shape(data))}, whose spatial dims the parser does not know")


@constraint("lp-order", on=["LpNormalization", "LpPool"], parser="8.0+", advice="Write it out with Abs and Pow.")
def lp_order(node: Node, view: View) -> Problems:
    """Only the 1-norm and the 2-norm are imported."""
    if (order := attr(node, "p", 2)) not in (1, 2):
        yield Problem(f"has {setting('p', order)}; the parser takes 1 and 2")


@constraint("global-lp-pool-sign", on=["GlobalLpPool"], wrong="7.1-11", advice="Put an Abs before it.")
def global_lp_pool_sign(node: Node, view: View) -> Problems:
    """GlobalLpPool is imported without the absolute value, which matters for an odd `p`."""
    producer = input_at(node, 0).producer()
    if attr(node, "p", 2) % 2 and (producer is None or producer.op_type not in ("Abs", "Relu", "Sigmoid")):
        yield Problem(f"has {setting('p', attr(node, 'p'))}, and keeps the sign of negative inputs")


@constraint(
    "window-volume",
    on=[*_POOLS, "Conv", "ConvTranspose", "GlobalAveragePool", "GlobalMaxPool"],
    parser="6.0+",
    advice="Pool the rows, then the columns.",
)
def window_volume(node: Node, view: View) -> Problems:
    """A window holds fewer than 100,000 elements, such as 316 by 316; in 3-D, fewer than 100 million.

    Up to 7.0 that goes for global pooling too.
    """
    whole = node.op_type.startswith("Global")
    kernel = attr(node, "kernel_shape") or (view.shape(optional_input(node, 0 if whole else 1)) or ())[2:]
    volume = math.prod(size for size in kernel if isinstance(size, int))
    if volume >= (limit := 10**8 if len(kernel) > 2 else 10**5):
        text = f"has a window of {volume:,} elements, and the layer takes fewer than {limit:,}"
        yield Problem(text, span("6.0-7.0") if whole else ALL, repairable="Pool" in node.op_type)


@constraint("pool-padding", on=_POOLS, parser="8.0+", builder="6-7", advice="Pad first, and pool without pads.")
def pool_padding(node: Node, view: View) -> Problems:
    """Each pad must be smaller than the window."""
    window: Window[int] = Window.read(node)
    if any(max(axis.before, axis.after) >= axis.span for axis in window.axes):
        yield Problem(f"has {setting('pads', window.pads)}, which are not smaller than its window")
