"""When outputs differ: tell rounding from a fault, and find where the fault begins."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto

from onnxfix.io import protos
from onnxfix.ir.traversal import reachable
from onnxfix.report.verification import Difference, OutputCheck
from onnxfix.runtime import RuntimeFailure
from onnxfix.verify import closeness
from onnxfix.verify.interface import Feed, Runner, is_float
from onnxfix.verify.pair import Pair
from onnxfix.verify.search import Trial

_STEP_FUNCTIONS = frozenset(
    """ArgMax ArgMin Bernoulli Ceil DynamicQuantizeLinear Equal Floor Greater GreaterOrEqual Hardmax Less LessOrEqual
    Mod Multinomial NonMaxSuppression NonZero QuantizeLinear Round Shrink Sign ThresholdedRelu TopK Unique""".split()  # noqa: SIM905
)
_TENSORS_PER_RUN = 400
_NUDGES = (5e-7, 5e-6, 5e-6)  # With the margin, still well inside the tolerance.
_SCALE_NUDGE = 1e-5
_BRIGHT_PIXEL = 128
_NOISE_MARGIN = 4


def _is_step(node: NodeProto) -> bool:
    """Whether the least change in an input can change the result by a lot."""
    if node.op_type == "Cast":
        return protos.attribute(node, "to") not in (TensorProto.FLOAT, TensorProto.DOUBLE)
    if node.op_type == "GridSample":
        return bool(protos.attribute(node, "mode") == b"nearest")
    return node.op_type in _STEP_FUNCTIONS or (node.op_type == "MaxPool" and len(node.output) > 1)


def has_steps_on_values(model: onnx.ModelProto) -> bool:
    """Whether the inputs' values, and not only their shapes, reach a step function."""
    reached = protos.reached_by_values(model.graph)
    nodes = (node for node in model.graph.node if not reached.isdisjoint(node.output))
    return any(map(_is_step, protos.walk(nodes)))


class Diagnosis:
    """Of one trial whose outputs differ."""

    def __init__(self, pair: Pair, trial: Trial, tolerance: float) -> None:
        self._pair, self._trial, self._tolerance = pair, trial, tolerance
        self._nodes = protos.sorted_nodes(pair.original.proto.graph)
        self._theirs = protos.producers(pair.candidate.proto.graph)
        self._variant: onnx.ModelProto | None = None
        self._pins: dict[str, str] = {}
        self.cut_short: RuntimeFailure | None = None
        """Memory or time ran out, so that the lack of an excuse shows nothing."""

    def behind_steps(self) -> bool:
        """Whether the difference is only rounding that tipped a step function over.

        The tensors that feed step functions must agree within the tolerance. The candidate is then given the
        original's values for them, and must reproduce its outputs, so a wrong step function is still caught.
        """
        with self._trying():
            if self._pin(self._step_inputs()):
                expected, actual = self._pair.run_both(self._trial.feed, [], self._variant, self._pins)
                checks = [self._check(name, expected, actual) for name in self._trial.expected if name in expected]
                agree = (self._check(name, expected, actual).same for name in self._pins)
                if any(_lost_exactness(expected[name], actual[name]) for name in self._pins):
                    self._variant, self._pins = None, {}
                elif all(agree) and all(check.same for check in checks):
                    return True
        return False

    def within_noise(self, actual: Feed, checks: list[OutputCheck]) -> bool:
        """Whether the original's own outputs move as far when its inputs change in the last bits."""
        expected, reconciled = self._pair.reconcile(self._trial.expected, actual)
        names = [check.name for check in checks if not check.same]
        errors = {name: closeness.distance(expected[name], reconciled.get(name)) for name in names}
        with self._trying(), contextlib.closing(self._nearby_outputs()) as nearby:
            for outputs in nearby:
                expected, other = self._pair.reconcile(self._trial.expected, outputs, whole=True)
                for name, error in list(errors.items()):
                    noise = closeness.distance(expected[name], other.get(name))
                    if 0 < noise[1] < np.inf and (error <= _NOISE_MARGIN * noise).all():
                        del errors[name]
                if not errors:
                    return True
        return False

    def is_unrepeatable(self) -> bool:
        """Whether the original disagrees with itself, as where ONNX Runtime leaves part of a result unwritten."""
        with self._trying(), self._pair.reference() as run:
            again = (self._pair.reconcile(self._trial.expected, run(self._trial.feed), whole=True) for _ in range(2))
            return not all(self._check(name, *both).same for both in again for name in both[0])
        return False

    def first_difference(self) -> Difference | None:
        """In a large model, every so-manyth tensor is compared first, and then those before the first that differs."""
        makers = {name: node for node in self._nodes for name in node.output if name in self._theirs}
        names, found = list(makers), None
        with contextlib.suppress(RuntimeFailure):
            while names:
                step = -(-len(names) // _TENSORS_PER_RUN)
                chosen = names[::-step][::-1]
                expected, actual = self._pair.run_both(self._trial.feed, chosen, self._variant, self._pins)
                checks = (
                    self._check(name, expected, actual) for name in chosen if self._comparable(name, expected, actual)
                )
                if (wrong := next((check for check in checks if not check.same), None)) is None:
                    break
                node = self._theirs[wrong.name]
                found = Difference(wrong.name, node.op_type, node.name, wrong.problem)
                end = names.index(wrong.name)
                names = names[max(end - step + 1, 0) : end]
        return found

    @contextlib.contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except RuntimeFailure as failure:
            if self._trial.exhausts(failure):
                self.cut_short = failure

    def _nearby_outputs(self) -> Generator[Feed]:
        with self._pair.original.open() as run:  # Its own inputs: the candidate's may be integers.
            for nudge in enumerate(_NUDGES):
                yield self._pair.mapped(_nudging(run, *nudge))(self._trial.feed)
        for variant in _with_nudged_scales(self._pair.original.proto):
            with self._pair.reference(variant=variant) as run:
                yield run(self._trial.feed)

    def _comparable(self, name: str, expected: Feed, actual: Feed) -> bool:
        if name not in expected:
            return False
        if all(mapping.keeps_inner_tensors for mapping in self._pair.mappings):
            return True
        value = expected[name]
        return isinstance(value, np.ndarray) and is_float(value.dtype) and value.shape == np.shape(actual[name])

    def _check(self, name: str, expected: Feed, actual: Feed) -> OutputCheck:
        return closeness.check(name, expected[name], actual.get(name), self._tolerance)

    def _step_inputs(self) -> list[str]:
        """For each input of a step function, the nearest tensors at or before it that both models compute."""
        ours = {name: node for node in self._nodes for name in node.output}
        functions = {function.name for function in self._pair.original.proto.functions}
        steps = (node for node in self._nodes if node.op_type in functions or any(map(_is_step, protos.walk([node]))))

        def sources(name: str) -> list[str]:
            rewritten = name in ours and name not in self._theirs and ours[name].op_type != "Shape"
            return list(protos.reads(ours[name])) if rewritten else []

        seen = reachable((name for node in steps for name in protos.reads(node)), sources)
        return [name for name in seen if name in ours and name in self._theirs and ours[name].op_type != "Constant"]

    def _pin(self, names: list[str]) -> bool:
        """Make a variant of the candidate that reads these tensors, where they are floats, from new inputs."""
        if not names:
            return False
        expected, actual = self._pair.run_both(self._trial.feed, names)
        variant = protos.copy_of(self._pair.candidate.proto)
        for name in names:
            if not self._comparable(name, expected, actual):
                continue
            ours, theirs = expected[name], actual[name]
            arrays = isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)
            if arrays and is_float(ours.dtype) and ours.dtype == theirs.dtype:
                self._pins[name] = f"{name}#pinned"
                dtype = onnx.helper.np_dtype_to_tensor_dtype(theirs.dtype)
                variant.graph.input.append(onnx.helper.make_tensor_value_info(self._pins[name], dtype, None))
        protos.redirect(variant.graph.node, self._pins)
        self._variant = variant
        return bool(self._pins)


def _is_round(values: Any, grid: int) -> Any:
    return (values * grid == np.round(values * grid)) & (np.abs(values) < 2**13)


def _lost_exactness(expected: Any, actual: Any) -> bool:
    """31 against 30.999998 is no accident of rounding: whole numbers sit right on the steps."""
    if expected.shape != actual.shape or expected.itemsize < 4:
        return False
    differing = (expected != actual) & (expected != 0) & (actual != 0)
    exact = _is_round(expected[differing], 2) | _is_round(actual[differing], 2)
    return bool(exact.size and exact.mean() > 0.25)


def _nudging(run: Runner, seed: int, share: float) -> Runner:
    return lambda feed: run(_nudged(feed, seed, share))


def _nudged(feed: Feed, seed: int, share: float) -> Feed:
    """Floats moved in their last bits. Round values stay, as a tie is there on purpose; pixel values are no ties."""
    rng = np.random.default_rng(seed)
    nudged = dict(feed)
    for name, value in feed.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            size = 1e-3 if value.itemsize == 2 else share
            moved = value * (1 + rng.uniform(-size, size, value.shape))
            is_image = value.ndim >= 3 and value.max(initial=0) >= _BRIGHT_PIXEL
            stays = _is_round(value.astype(np.float64), 16) & (not is_image)
            nudged[name] = np.where(stays, value, moved).astype(value.dtype)
    return nudged


def _with_nudged_scales(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """Quantized operators round inside themselves, where no tensor can be pinned and no input's last bits reach.

    Their scales are moved one way and then the other, so that every value next to a tie tips over in one of the two.
    """
    quantized = (node for node in protos.all_nodes(model) if node.op_type.startswith(("QLinear", "QGemm")))
    names = {name for node in quantized for name in node.input}
    for direction in (1, -1) if names else ():
        variant, rng = protos.copy_of(model), np.random.default_rng(0)
        for name, tensor in protos.constants(variant.graph).items():
            if name in names and tensor.data_type == TensorProto.FLOAT and not tensor.external_data:
                moved = onnx.numpy_helper.to_array(tensor) * (1 + direction * rng.uniform(-1, 1) * _SCALE_NUDGE)
                tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(moved, np.float32), tensor.name))
        yield variant
