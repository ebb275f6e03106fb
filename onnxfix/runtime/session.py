"""A model loaded in ONNX Runtime, with the optimiser off."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from onnxfix.runtime import process
from onnxfix.runtime.faults import fault_at
from onnxfix.runtime.process import RuntimeFailure

_PROTOBUF_LIMIT = 2**31 - 1


class Session:
    """Load a file or a proto, and run it. Every kind of failure raises `RuntimeFailure`.

    A file's weights are mapped, not copied. `folder` is where a proto's external data lies. `extra_outputs` names
    inner tensors to return as well. `timeout` (seconds) and `memory` (bytes) bound each load and each run.
    After a crash or a timeout the next run starts a new child.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | onnx.ModelProto,
        extra_outputs: Iterable[str] = (),
        timeout: float = 300,
        *,
        folder: str | os.PathLike[str] | None = None,
        memory: int | None = None,
        threads: int | None = None,
    ) -> None:
        if not isinstance(model, onnx.ModelProto):
            from onnxfix.io import skeleton

            source = skeleton(model)
            model, folder = source.proto, source.folder
        self._model = _serialize(model, extra_outputs)
        self._folder = None if folder is None else os.path.abspath(folder)
        self._threads = threads or min(os.cpu_count() or 1, 4)
        self._timeout, self._memory = timeout, memory
        self._child: process.Child | None = None
        self.output_names: list[str] = []
        self.reload()

    def reload(self) -> None:
        """Load the model afresh, which restarts its seeded random operators."""
        self.close()
        self._child = process.acquire()
        try:
            self.output_names = self._call("load", self._model, self._folder, self._threads)
        except BaseException:
            self.close()
            raise

    def run(
        self, feed: Mapping[str, Any], names: Iterable[str] | None = None, most_bytes: float = math.inf
    ) -> dict[str, Any]:
        """The outputs by name: arrays, or lists of them for sequences. More than `most_bytes` is a lack of memory."""
        if self._child is None or not self._child.alive:
            self.reload()
        wanted = list(dict.fromkeys(self.output_names if names is None else names))
        if not wanted:
            return {}
        results = self._call("run", {name: _encode(value) for name, value in feed.items()}, wanted, most_bytes)
        return {name: _decode(result) for name, result in zip(wanted, results, strict=True)}

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            process.release(child)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, *arguments: Any) -> Any:
        assert self._child is not None
        return self._child.call(method, *arguments, timeout=self._timeout, memory=self._memory)


def evaluate(model: onnx.ModelProto, timeout: float = 60, memory: int = 4 << 30) -> dict[str, Any]:
    """The outputs of a model without inputs. One thread, so that every machine rounds alike."""
    for node in model.graph.node:
        if fault := fault_at(node, model):  # Verifying would not show it: the original goes wrong in the same way.
            raise RuntimeFailure(str(fault), "refused")
    with Session(model, timeout=timeout, memory=memory, threads=1) as session:
        return session.run({})


def _serialize(model: onnx.ModelProto, extra_outputs: Iterable[str]) -> bytes:
    present = {output.name for output in model.graph.output}
    added = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(extra_outputs) if name not in present]
    try:
        data: bytes = model.SerializeToString()
    except Exception:  # Protobuf's backends refuse an oversized message with different errors.
        data = b""
    if not 0 < len(data) <= _PROTOBUF_LIMIT:
        raise RuntimeFailure("ONNX Runtime cannot load a model that is empty, or over 2 GB in memory", "refused")
    if added:  # Concatenated messages merge, so the caller's proto is neither changed nor copied.
        data += onnx.ModelProto(graph=onnx.GraphProto(output=added)).SerializeToString()
    return data


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray):
        return value
    value = np.asarray(value, order="C")
    if value.dtype.type.__module__ == "ml_dtypes":
        return value.view(f"u{value.itemsize}"), onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return value


def _decode(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    data_type, dims, data = value
    return onnx.numpy_helper.to_array(onnx.TensorProto(data_type=data_type, dims=dims, raw_data=data))
