"""A model's inputs and outputs, and how two such lists differ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from onnxfix.text import listed, quoted

Dim = int | str | None
Feed = dict[str, Any]
Runner = Callable[[Feed], Feed]
"""From a model's inputs to its outputs, both by name."""


@dataclass(frozen=True)
class Role:
    """What an input's values mean, as far as the graph shows."""

    kind: str = "data"
    limit: int | None = None
    """For an index, the size of what it indexes."""
    mean: float = 0.0
    spread: float = 1.0
    """For data that the model normalizes: what turns ordinary values into values of this input."""


@dataclass(frozen=True)
class Port:
    """An input or an output. A dynamic dim is its name or None; `dims` is None when even the rank is unknown."""

    name: str
    dtype: np.dtype[Any] | None
    dims: tuple[Dim, ...] | None
    sequence: bool = False
    role: Role = Role()
    drawn_as: np.dtype[Any] | None = None
    """The type that a retyped input had, whose range its test values keep to."""

    @classmethod
    def of(cls, name: str, declared: onnx.TypeProto) -> Port:
        if declared.HasField("optional_type"):
            return cls.of(name, declared.optional_type.elem_type)
        if declared.HasField("sequence_type"):
            return replace(cls.of(name, declared.sequence_type.elem_type), sequence=True)
        tensor = declared.tensor_type
        known = tensor.elem_type in onnx.helper.get_all_tensor_dtypes()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if known else None
        return cls(name, dtype, tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None)

    def shape_text(self) -> str:
        if self.dims is None:
            return "any shape"
        return "x".join(str(dim) if isinstance(dim, int) else "?" for dim in self.dims) or "a scalar"


def _dim(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in ("", "?", "None", "-1") else dim.dim_param


def is_float(dtype: np.dtype[Any] | None) -> bool:
    """True for the types of ml_dtypes too, whose `kind` says nothing."""
    return dtype is not None and "float" in dtype.name


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Interface:
        """An input that has an initializer is a weight."""
        graph = model.graph
        weights = {tensor.name for tensor in graph.initializer}
        weights.update(tensor.values.name for tensor in graph.sparse_initializer)
        return cls(
            tuple(Port.of(info.name, info.type) for info in graph.input if info.name not in weights),
            tuple(Port.of(info.name, info.type) for info in graph.output),
        )

    def map(
        self, inputs: Callable[[Port], Port] | None = None, outputs: Callable[[Port], Port] | None = None
    ) -> Interface:
        return Interface(
            tuple(map(inputs, self.inputs)) if inputs else self.inputs,
            tuple(map(outputs, self.outputs)) if outputs else self.outputs,
        )

    def input(self, name: str) -> Port | None:
        return next((port for port in self.inputs if port.name == name), None)

    def output(self, name: str) -> Port | None:
        return next((port for port in self.outputs if port.name == name), None)

    def mismatch(self, candidate: Interface) -> str | None:
        """The first way in which the candidate cannot stand in for this interface."""
        for side, ours, theirs in (
            ("input", self.inputs, candidate.inputs),
            ("output", self.outputs, candidate.outputs),
        ):
            wanted, found = {port.name: port for port in ours}, {port.name: port for port in theirs}
            lost, added = [name for name in wanted if name not in found], [name for name in found if name not in wanted]
            if lost:
                instead = f", and has {listed(map(quoted, added))} instead" if added else ""
                return f"the new model lacks {side} {listed(map(quoted, lost))}{instead}"
            if added:
                return f"the new model has an extra {side}, {listed(map(quoted, added))}"
            for name, port in wanted.items():
                other = found[name]
                if port.dtype is not None and other.dtype is not None and port.dtype != other.dtype:
                    return f"{side} {quoted(name)} was {port.dtype} and is now {other.dtype}"
                if side == "input" and not _takes_all_shapes(other, port):
                    return f"input {quoted(name)} was {port.shape_text()} and is now {other.shape_text()}"
        return None


def _takes_all_shapes(port: Port, of: Port) -> bool:
    if port.dims is None or of.dims is None:
        return True
    pairs = zip(port.dims, of.dims, strict=False)
    return len(port.dims) == len(of.dims) and all(not isinstance(new, int) or new == old for new, old in pairs)
