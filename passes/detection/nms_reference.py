"""How --nms is verified, though ONNX Runtime cannot run the plugin.

The tensors that enter the plugin must equal the original's boxes and scores. A NumPy form of the plugin, set up from
the attributes in the written file, must then select from them what ONNX Runtime's NonMaxSuppression selects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx.helper import make_node

from onnxfix.analysis.records import Array
from onnxfix.io import protos
from onnxfix.options.nms import Suppression
from onnxfix.passes.detection.plugin import Plugin
from onnxfix.runtime.session import evaluate
from onnxfix.targets.nms_plugins import EFFICIENT
from onnxfix.verify import Mapping
from onnxfix.verify.boxes import arranged, as_outputs, corners, ranked, rows_of, run_plugin
from onnxfix.verify.interface import Feed, Interface, Port, Runner

BOXES, SCORES, _INDICES = "boxes entering NMS", "scores entering NMS", "indices from NMS"


@dataclass(frozen=True)
class Request:
    """What is to be suppressed, and how. Axes are letters: Batch, Number of boxes, Classes and the 4 coordinates."""

    boxes: str
    scores: str
    box_axes: str
    score_axes: str
    rule: Suppression
    center_boxes: bool
    indices: str | None
    """The output of the original's own NonMaxSuppression, if its settings were taken over."""


class PluginReference(Mapping):
    def __init__(
        self,
        request: Request,
        plugin: Plugin,
        outputs: Sequence[str],
        removed_outputs: Sequence[str],
        removed_inputs: Sequence[str],
    ) -> None:
        self.request, self.outputs, self.plugin = request, outputs, plugin.node.op_type
        self.cap, self.rows, self.padding = plugin.cap, plugin.rows, plugin.padding
        self.removed_outputs, self.removed_inputs = removed_outputs, removed_inputs
        self._node = onnx.NodeProto()
        self._detected = False

    def describe(self) -> str:
        return f"a NumPy reference form of {self.plugin} against ONNX Runtime's NMS (the plugin itself was not run)"

    def prepare(self, original: onnx.ModelProto, candidate: onnx.ModelProto) -> None:
        request = self.request
        probes = {BOXES: request.boxes, SCORES: request.scores} | (
            {_INDICES: request.indices} if request.indices else {}
        )
        _end_at(original.graph, probes, self.removed_outputs)
        protos.assign(original.graph.input, [i for i in original.graph.input if i.name not in self.removed_inputs])
        self._node = take_out_plugin(candidate.graph, self.plugin)

    def interface(self, before: Interface, candidate: Interface) -> Interface:
        kept = [port for port in before.outputs if port.name not in (BOXES, SCORES, _INDICES)]
        types = (np.int32, np.float32, np.float32, np.int32 if self.plugin == EFFICIENT else np.float32)
        added = [Port(name, np.dtype(dtype), None) for name, dtype in zip(self.outputs, types, strict=True)]
        return Interface(before.inputs, (*added, *kept))

    def wrap(self, run: Runner, before: Interface) -> Runner:
        def detect(feed: Feed) -> Feed:
            results, request = run(feed), self.request
            boxes = arranged(results[BOXES], request.box_axes, "BNC4")
            scores = arranged(results[SCORES], request.score_axes, "BNC")
            indices = results.pop(_INDICES) if _INDICES in results else _onnx_nms(boxes, scores, request)
            as_corners = corners(boxes) if request.center_boxes else boxes
            images = [
                rows_of(self._best(indices[indices[:, 0] == image], table), as_corners[image], table)
                for image, table in enumerate(scores)
            ]
            if self.plugin == EFFICIENT:
                boxes = boxes if "C" in request.box_axes else boxes[:, :, 0]
            else:
                boxes, scores = (_with_zero_rows(array, self.padding) for array in (as_corners, scores))
            detections = dict(zip(self.outputs, as_outputs(images, self.rows), strict=False))
            return results | {BOXES: boxes, SCORES: scores} | detections

        return detect

    def complete(self, actual: Feed, expected: Feed) -> Feed:
        """On the original's boxes and scores: the candidate's are compared with those, and rounding would flip ties."""
        arrays = run_plugin(self._node, expected[BOXES], expected[SCORES], self.cap.count)
        self._detected |= bool(arrays[0].any())
        return actual | dict(zip(self._node.output, arrays, strict=True))

    def not_covered(self) -> list[str]:
        return [] if self._detected else ["the plugin's settings: no score passed the threshold on any input tried"]

    def _best(self, indices: Array, scores: Array) -> Array:
        """Of ONNX's selection for one image, the rows of (box, class) within the plugin's limits, best first."""
        selected = np.zeros(scores.shape, bool)
        selected[indices[:, 2], indices[:, 1]] = True
        pairs = ranked(scores, self.request.rule, self.cap)
        best: Array = pairs[selected[tuple(pairs.T)]]
        return best


def take_out_plugin(graph: onnx.GraphProto, plugin: str) -> onnx.NodeProto:
    """End the graph at the plugin's inputs, under the names BOXES and SCORES."""
    node = onnx.NodeProto()
    node.CopyFrom([node for node in graph.node if node.op_type == plugin][-1])
    _end_at(graph, dict(zip((BOXES, SCORES), node.input, strict=True)), node.output)
    return node


def _end_at(graph: onnx.GraphProto, probes: dict[str, str], removed: Sequence[str]) -> None:
    graph.node.extend(make_node("Identity", [source], [name]) for name, source in probes.items())
    kept = [output for output in graph.output if output.name not in removed]
    protos.assign(graph.output, [*(onnx.ValueInfoProto(name=name) for name in probes), *kept])
    protos.assign(graph.node, protos.sorted_nodes(graph))


def _with_zero_rows(array: Array, count: int) -> Array:
    return np.pad(array, [(0, count * (axis == 1)) for axis in range(array.ndim)])


def _onnx_nms(boxes: Array, scores: Array, request: Request) -> Array:
    """Rows of (image, class, box). Classes with boxes of their own count as images."""
    images, count, classes = scores.shape
    groups = boxes.shape[2]
    operands = {
        "boxes": boxes.transpose(0, 2, 1, 3).reshape(images * groups, count, 4),
        "scores": scores.transpose(0, 2, 1).reshape(images * groups, classes // groups, count),
        "limit": np.array([request.rule.max_boxes], np.int64),
        "iou": np.array([request.rule.iou_threshold], np.float32),
        "score": np.array([request.rule.score_threshold], np.float32),
    }
    node = make_node("NonMaxSuppression", list(operands), ["indices"], center_point_box=int(request.center_boxes))
    weights = [onnx.numpy_helper.from_array(array, name) for name, array in operands.items()]
    graph = onnx.helper.make_graph([node], "nms", [], [onnx.ValueInfoProto(name="indices")], weights)
    model = onnx.helper.make_model(graph, ir_version=6, opset_imports=[onnx.helper.make_opsetid("", 11)])
    image, kind, box = evaluate(model)["indices"].T
    return np.stack([image // groups, kind + image % groups, box], axis=1)
