"""Measure FP16 on a runtime that has none.

ONNX Runtime computes FP16 nodes in FP32 and drops the Casts between them, so it shows neither overflow nor rounding.
Here the FP32 model runs with each FP16 tensor cast down and up again, which it does carry out.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto
from onnx.helper import make_node

from onnxfix.errors import UsageError
from onnxfix.io import protos
from onnxfix.runtime.session import evaluate
from onnxfix.verify import closeness
from onnxfix.verify.interface import Feed, is_float
from onnxfix.verify.subject import Subject, seed_alike

_PREFIX = "onnxfix.fp16."


@dataclass(frozen=True)
class Site:
    """A node that may run in FP16, by its float outputs' names and the positions of its FP16 inputs."""

    results: tuple[str, ...]
    operands: tuple[int, ...]


@dataclass
class Profile:
    """The worst over all samples, by tensor name."""

    peaks: dict[str, float]  # the largest magnitude in FP32
    errors: dict[str, float]  # the relative error of a result when its own node alone runs in FP16


class Emulator:
    def __init__(self, path: Path, feeds: Sequence[Feed]) -> None:
        _require_rounding()
        self._subject, self._feeds = Subject(path), feeds
        seed_alike(self._subject)
        self._expected = self._run()
        # An output that is empty or all NaN could not show an error.
        names = (output.name for output in self._subject.proto.graph.output)
        self.comparable_outputs = [n for n in names if any(closeness.finite_share(run[n]) for run in self._expected)]

    def operators(self) -> dict[str, str]:
        """What makes each tensor, after any patches that ONNX Runtime needed."""
        return {name: node.op_type for node in self._subject.proto.graph.node for name in node.output}

    def errors(self, sites: Iterable[Site], limit: float) -> dict[str, float]:
        """Each output's error with these nodes in FP16. Once one is over `limit`, the other samples are spared."""
        return self._compare(self._subject, self._halved(sites), limit)

    def results(self, sites: Iterable[Site]) -> Iterable[tuple[Feed, Feed]]:
        """For each sample, the outputs in FP32 and with these nodes in FP16."""
        return zip(self._expected, self._run(self._halved(sites)), strict=True)

    def _halved(self, sites: Iterable[Site]) -> onnx.ModelProto:
        by_result = {site.results[0]: site for site in sites}
        draft = _Draft(self._subject.proto)
        for node in draft.original_nodes():
            if site := _site_of(node, by_result):
                draft.add_half(node, site, outputs=list(node.output))
            else:
                draft.nodes.append(node)
        return draft.finish()

    def errors_of_file(self, path: Path) -> dict[str, float]:
        subject = Subject(path)
        seed_alike(self._subject, subject)
        return self._compare(subject, None, math.inf)

    def profile(self, sites: Iterable[Site]) -> Profile:
        """The statistics are computed inside the graph, so that no activation has to leave it."""
        by_result = {site.results[0]: site for site in sites}
        draft = _Draft(self._subject.proto)
        weights = protos.constants(self._subject.proto.graph)
        peaks: dict[str, str] = {}
        errors: dict[str, tuple[str, str]] = {}
        for node in draft.original_nodes():
            draft.nodes.append(node)
            if site := _site_of(node, by_result):
                twins = {name: draft.fresh_name() for name in node.output if name}
                draft.add_half(node, site, outputs=[twins.get(name, "") for name in node.output])
                for name in site.results:
                    errors[name] = draft.norm(draft.op("Sub", twins[name], name)), draft.norm(name)
                for name in (*(node.input[at] for at in site.operands), *site.results):
                    if name not in peaks and name not in weights:
                        peaks[name] = draft.peak(name)
        wanted = [*peaks.values(), *(name for pair in errors.values() for name in pair)]
        runs = self._run(draft.finish(), wanted)
        return Profile(
            {name: max(_number(run[peak]) for run in runs) for name, peak in peaks.items()},
            {name: max(_ratio(run[error], run[size]) for run in runs) for name, (error, size) in errors.items()},
        )

    def _run(self, variant: onnx.ModelProto | None = None, extra: Sequence[str] = ()) -> list[Feed]:
        with self._subject.open(extra, variant) as run:
            return [run(feed) for feed in self._feeds]

    def _compare(self, subject: Subject, variant: onnx.ModelProto | None, limit: float) -> dict[str, float]:
        errors = dict.fromkeys(self.comparable_outputs, 0.0)
        with subject.open(variant=variant) as run:
            for feed, expected in zip(self._feeds, self._expected, strict=True):
                actual = run(feed)
                errors = {name: max(worst, _error(expected[name], actual[name])) for name, worst in errors.items()}
                if max(errors.values()) > limit:
                    break
        return errors


def _site_of(node: NodeProto, by_result: Mapping[str, Site]) -> Site | None:
    return next((by_result[name] for name in node.output if name in by_result), None)


def _number(value: Any) -> float:
    return math.inf if math.isnan(value) else float(value)


def _ratio(error: Any, size: Any) -> float:
    return _number(float(error) / float(size)) if size else _number(error)


def _error(expected: Any, actual: Any) -> float:
    """A share of the largest value; for integers, the share that differ; infinite for another shape or a new NaN."""
    wanted, found = closeness.tensors_in(expected), closeness.tensors_in(actual)
    if [tensor.shape for tensor in wanted] != [tensor.shape for tensor in found]:
        return math.inf
    errors = [0.0]
    for old, new in zip(wanted, found, strict=True):
        if is_float(old.dtype):
            check = closeness.check("", old, new, tolerance=math.inf)
            errors.append(check.relative_error if check.same else math.inf)
        elif old.size:
            errors.append(float(np.mean(old != new)))
    return max(errors)


class _Draft:
    """A copy of a model, with its nodes written anew."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = protos.copy_of(model)
        self.nodes: list[NodeProto] = []
        self._rounded: dict[str, str] = {}
        self._count = 0
        self._flat, self._zero = self.constant(np.array([-1], np.int64)), self.constant(np.zeros(1, np.float32))

    def original_nodes(self) -> list[NodeProto]:
        return list(self._model.graph.node)

    def finish(self) -> onnx.ModelProto:
        protos.assign(self._model.graph.node, self.nodes)
        return self._model

    def fresh_name(self) -> str:
        self._count += 1
        return f"{_PREFIX}{self._count}"

    def op(self, op_type: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or self.fresh_name()
        self.nodes.append(make_node(op_type, inputs, [output], **attributes))
        return output

    def constant(self, array: np.ndarray[Any, Any]) -> str:
        self._model.graph.initializer.append(onnx.numpy_helper.from_array(array, name := self.fresh_name()))
        return name

    def round(self, name: str, output: str | None = None) -> str:
        return self.op("Cast", self.op("Cast", name, to=TensorProto.FLOAT16), to=TensorProto.FLOAT, output=output)

    def add_half(self, node: NodeProto, site: Site, outputs: Sequence[str]) -> None:
        """A copy of the node between rounded inputs and rounded outputs."""
        twin = NodeProto(op_type=node.op_type, domain=node.domain, input=node.input, attribute=node.attribute)
        for at in site.operands:
            if (name := node.input[at]) not in self._rounded:
                self._rounded[name] = self.round(name)
            twin.input[at] = self._rounded[name]
        exact = {new: self.fresh_name() for old, new in zip(node.output, outputs, strict=True) if old in site.results}
        twin.output.extend(exact.get(name, name) for name in outputs)
        self.nodes.append(twin)
        for name, unrounded in exact.items():
            self._rounded[name] = self.round(unrounded, output=name)

    def norm(self, name: str) -> str:
        return self.op("ReduceL1", self._listed(name), keepdims=0)

    def peak(self, name: str) -> str:
        return self.op("ReduceMax", self.op("Abs", self._listed(name)), keepdims=0)

    def _listed(self, name: str) -> str:
        """Flat and never empty, so that every reduction of every opset takes it."""
        return self.op("Concat", self.op("Reshape", name, self._flat), self._zero, axis=0)


def _require_rounding() -> None:
    """An optimiser that removed the pair of Casts would make every model look safe."""
    opsets = [onnx.helper.make_opsetid("", 13)]
    graph = onnx.GraphProto(name="rounding", output=[onnx.ValueInfoProto(name="y")])
    draft = _Draft(onnx.ModelProto(ir_version=7, opset_import=opsets, graph=graph))
    exact = draft.op("Abs", draft.constant(np.array([70000, 1 + 2**-12], np.float32)))
    draft.op("Abs", draft.round(draft.round(exact)), output="y")
    if evaluate(draft.finish())["y"].tolist() != [math.inf, 1]:
        raise UsageError("This ONNX Runtime skips Casts to FP16, so --fp16 cannot measure anything. Upgrade it.")
