"""Opset conversion of one node: the opsets that it goes between, and a writer that checks the result is valid."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir import Node, Value

from onnxfix.analysis import Facts
from onnxfix.ir.graph import attr, attrs, input_at, use_count
from onnxfix.ir.schemas import Signature, signature
from onnxfix.ir.traversal import subgraphs
from onnxfix.passes.opset.steps import ADAPTED, KEPT, LATER_VALUES, steps_between
from onnxfix.rewrite import Builder, Decline, Replacement, Rule, adapter, need
from onnxfix.rewrite.idioms import rank_of
from onnxfix.rewrite.signature import Fitted, fit

NEGATIVE_AXES = 11
_FOR_MEMORY_PLANNERS = "consumed_inputs"  # An attribute of opset 1 that never changed a result.


class Conversion:
    def __init__(self, node: Node, facts: Facts, build: Builder) -> None:
        self.node, self.facts, self.build = node, facts, build
        self.source, self.target = facts.opset_of(node), facts.opset
        self.steps = steps_between(node.op_type, self.source, self.target)

    @property
    def data(self) -> Value:
        return input_at(self.node, 0)

    @property
    def means_the_same(self) -> bool:
        return all((self.node.op_type, version) in KEPT for version in self.steps)

    def rises_to(self, version: int) -> bool:
        return self.source < version <= self.target

    def sinks_below(self, version: int) -> bool:
        return self.target < version <= self.source

    def require_reviewed(self) -> None:
        op_type = self.node.op_type
        for version in sorted(self.steps):
            if (op_type, version) not in KEPT and (op_type, version) not in ADAPTED:
                raise Decline(f"onnxfix does not know how {op_type} changed in opset {version}")

    def ints(self, name: str, default: Iterable[int] | None = None) -> list[int]:
        """A setting that the target opset needs to know beforehand."""
        return need(self.facts.ints(self.node, name, default), f"its {name} must be constant in opset {self.target}")

    def write(self, *arguments: Any, op_type: str | None = None, **settings: Any) -> list[Value | None]:
        """The node at the target opset, with these inputs if any are given, and its attributes but for `settings`.

        A setting becomes an input or an attribute, as the target has it; None leaves it out. Declines unless the
        result is valid there.
        """
        op_type = op_type or self.node.op_type
        fitted, outputs = self._fitted(op_type, arguments, settings)
        values = [self.build.constant(item) if isinstance(item, np.ndarray) else item for item in fitted.inputs]
        twin = Node("", op_type, values, fitted.attributes, num_outputs=len(outputs))
        for new, old in zip(twin.outputs, outputs, strict=True):
            new.name = "" if old.name == "" else None
            if self.facts.dtype(old) is None:
                new.type = old.type
        if op_type == "Identity":  # `add` would fold it, but a weight that is an output needs it.
            self.build.nodes.append(twin)
            return list(twin.outputs)
        self.build.borrowed.update(subgraphs(self.node))
        return list(self.build.add(twin))

    def is_already_written(self) -> bool:
        """Whether the node means the same at the target opset, and `write` would only give its copy."""
        node = self.node
        if not self.steps or not self.means_the_same:
            return False
        if subgraphs(node) or (node.attributes and self.sinks_below(NEGATIVE_AXES)):
            return False
        try:
            fitted, outputs = self._fitted(node.op_type, (), {})
        except Decline:
            return False
        same_values = list(map(id, (*fitted.inputs, *outputs))) == list(map(id, (*node.inputs, *node.outputs)))
        return same_values and {attribute.name for attribute in fitted.attributes} == node.attributes.keys()

    def _fitted(
        self, op_type: str, arguments: Sequence[Any], settings: dict[str, Any]
    ) -> tuple[Fitted, Sequence[Value]]:
        wanted = need(signature(op_type, self.target), f"opset {self.target} has no {op_type}")
        given = list(arguments or self.node.inputs)
        settings = self._carried_attributes(wanted, settings) | settings
        if self.sinks_below(NEGATIVE_AXES):
            settings |= self._axes_from_the_front(settings)
        for name, setting in settings.items():
            if isinstance(setting, str) and LATER_VALUES.get((op_type, name, setting), 0) > self.target:
                raise Decline(f"opset {self.target} has no {op_type} with {name}={setting}")
        outputs = self._outputs(wanted)
        self._check_types(op_type, wanted, given, outputs)
        # `fit` knows tensors only, and would take a graph for something to convert.
        settings |= {name: self.node.attributes[name] for name, item in settings.items() if isinstance(item, ir.Graph)}
        fitted = fit(op_type, given, settings, self.target, self.facts)
        if fitted is None or fitted.version != self.target or len(fitted.inputs) < wanted.min_inputs:
            raise Decline(f"opset {self.target} has no {op_type} with these inputs")
        return fitted, outputs

    def _carried_attributes(self, wanted: Signature, overridden: Iterable[str]) -> dict[str, Any]:
        """Changed defaults are written out; what the target lacks is dropped if it says nothing."""
        written = signature(self.node.op_type, self.source)
        defaults = written.defaults if written else {}
        carried = {name: item for name, item in defaults.items() if item != wanted.defaults.get(name, item)}
        carried |= attrs(self.node)
        for name in (*overridden, _FOR_MEMORY_PLANNERS):
            carried.pop(name, None)
        for name in [name for name in carried if name not in wanted.defaults]:
            setting = carried.pop(name)
            if setting != defaults.get(name) and not (name == "dilations" and set(setting) <= {1}):
                raise Decline(f"opset {self.target} has no {self.node.op_type} with {name}={setting}")
        return carried

    def _axes_from_the_front(self, settings: dict[str, Any]) -> dict[str, Any]:
        found = {}
        for name in ("axis", "axes"):
            axes = settings.get(name)
            if axes is None or np.min(axes, initial=0) >= 0:
                continue
            if self.node.op_type in ("OneHot", "TopK") and axes == -1:  # Their default in every opset.
                continue
            of_result = self.node.op_type in ("OneHot", "Unsqueeze")
            rank = rank_of(self.build, self.node.outputs[0] if of_result else self.data)
            found[name] = [axis % rank for axis in np.ravel(axes).tolist()]
        return found

    def _outputs(self, wanted: Signature) -> Sequence[Value]:
        if any(map(use_count, self.node.outputs[wanted.max_outputs :])):
            raise Decline(f"{self.node.op_type} has fewer outputs in opset {self.target}")
        return self.node.outputs[: wanted.max_outputs]

    def _check_types(self, op_type: str, wanted: Signature, given: Sequence[Any], outputs: Sequence[Value]) -> None:
        bound: dict[str, str] = {}
        for values, slots in ((given, wanted.inputs), (outputs, wanted.outputs)):
            for position, value in enumerate(values if slots else ()):
                slot = slots[min(position, len(slots) - 1)]
                if not isinstance(value, Value) or (spelt := _type_name(value, self.facts)) is None:
                    continue
                if spelt not in slot.types or (slot.homogeneous and bound.setdefault(slot.type_str, spelt) != spelt):
                    raise Decline(f"{op_type} takes no {spelt} as {slot.name} here in opset {self.target}")


def adapts(name: str, on: Iterable[str]) -> Callable[[Callable[[Conversion], Replacement]], Rule]:
    """An adapter for nodes that cross a step listed in `ADAPTED`. It must carry them over all the others too."""

    def decorate(function: Callable[[Conversion], Replacement]) -> Rule:
        @functools.wraps(function)
        def adapt(node: Node, facts: Facts, build: Builder) -> Replacement:
            change = Conversion(node, facts, build)
            if not any((node.op_type, version) in ADAPTED for version in change.steps):
                return None
            change.require_reviewed()
            return function(change)

        return adapter(name, on)(adapt)

    return decorate


def setting_of(change: Conversion, name: str) -> Any:
    """An attribute, or its default in the opset that the node is written for."""
    written = signature(change.node.op_type, change.source)
    return attr(change.node, name, written.defaults.get(name) if written else None)


@adapter("adapt-unchanged", on=["*"])
def adapt_unchanged(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Keep a node whose operator means the same in both opsets, where its types and attributes fit."""
    change = Conversion(node, facts, build)
    if signature(node.op_type, change.source) is None or signature(node.op_type, change.target) is None:
        return None
    change.require_reviewed()
    return change.write() if change.means_the_same else None


def _type_name(value: Value, facts: Facts) -> str | None:
    """As schemas spell it: tensor(float), seq(tensor(float))."""
    fact = facts.of(value)
    if fact.container is not None:
        return _container_name(fact.container)
    return None if fact.dtype is None else f"tensor({fact.dtype.name.lower()})"


def _container_name(proto: onnx.TypeProto) -> str | None:
    if proto.HasField("sequence_type") or proto.HasField("optional_type"):
        kind, holder = (
            ("seq", proto.sequence_type) if proto.HasField("sequence_type") else ("optional", proto.optional_type)
        )
        return (inner := _container_name(holder.elem_type)) and f"{kind}({inner})"
    element = proto.tensor_type.elem_type
    return f"tensor({ir.DataType(element).name.lower()})" if element else None
