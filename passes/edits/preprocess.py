"""--normalize and --uint8-input: do in the model what the caller did to each image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from onnxfix.analysis.channels import along_channels, image_inputs
from onnxfix.analysis.records import Array
from onnxfix.errors import UsageError
from onnxfix.options import Options
from onnxfix.rewrite import Builder, Workspace, ports
from onnxfix.rewrite.ports import name_of
from onnxfix.targets import Target, version_ranges
from onnxfix.targets.capabilities import UINT8_INPUTS
from onnxfix.text import listed, quoted
from onnxfix.verify import Mapping
from onnxfix.verify.interface import Feed, Interface, Port, Role, Runner


class _Statistics(NamedTuple):
    """Shaped to broadcast against the input."""

    mean: Array
    std: Array


def binding_inputs(options: Options, targets: Sequence[Target]) -> tuple[Target, ...]:
    """Those that can bind the edited inputs. Repair would undo the edit for the sake of the others."""
    unable = [target for target in targets if options.uint8_input and target not in UINT8_INPUTS]
    if unable and options.target:
        major, minor = UINT8_INPUTS.since.number[:2]
        raise UsageError(
            f"--uint8-input needs TensorRT {major}.{minor} or later; "
            f"{version_ranges(target.name for target in unable)} cannot bind uint8. "
            "Leave it out: --normalize alone works on every version."
        )
    return tuple(target for target in targets if target not in unable)


def add_preprocessing(workspace: Workspace) -> Mapping | None:
    options = workspace.options
    if options.normalize is None and not options.uint8_input:
        return None
    mean, std = (np.array(part, np.float64) for part in options.normalize or ([0], [1]))
    if options.uint8_input and options.normalize is not None and np.abs(std).max() <= 1 and 0 < mean.max() <= 1:
        workspace.journal.notes[
            "--normalize works on the uint8 values, 0 to 255. Multiply numbers meant for 0 to 1 by 255."
        ] = None
    statistics = {}
    for value in image_inputs(workspace.facts, "--uint8-input" if options.normalize is None else "--normalize"):
        statistics[name_of(value)] = own = _Statistics(
            *(along_channels(part, value, workspace.facts) for part in (mean, std))
        )
        _prepend(workspace, value, own)
    return Preprocessed(statistics, options.uint8_input)


def _prepend(workspace: Workspace, value: Value, statistics: _Statistics) -> None:
    dtype, as_bytes = value.dtype, workspace.options.uint8_input
    assert dtype is not None

    def restore(build: Builder, x: Value) -> Value:
        if as_bytes:  # TensorRT casts uint8 to float and float16 only.
            x = build.op("Cast", x, to=ir.DataType.FLOAT) if dtype == ir.DataType.DOUBLE else x
            x = build.op("Cast", x, to=dtype)
        if statistics.mean.any():
            x = build.op("Sub", x, statistics.mean.astype(dtype.numpy()))
        return build.op("Div", x, statistics.std.astype(dtype.numpy())) if (statistics.std != 1).any() else x

    ports.replace_input(workspace, value, ir.DataType.UINT8 if as_bytes else dtype, value.shape, restore)
    if as_bytes:
        workspace.record("uint8-input", "Take an input as uint8.", value.name)
    if workspace.options.normalize is not None:
        workspace.record("normalize", "Subtract the mean from an input and divide it by the deviation.", value.name)


class Preprocessed(Mapping):
    def __init__(self, statistics: dict[str, _Statistics], as_bytes: bool) -> None:
        self.statistics, self.as_bytes = statistics, as_bytes

    def describe(self) -> str:
        return f"{listed(map(quoted, self.statistics), 3)} preprocessed in NumPy for the original"

    def interface(self, before: Interface, candidate: Interface) -> Interface:
        def raw(port: Port) -> Port:
            if (own := self.statistics.get(port.name)) is None:
                return port
            role = Role(mean=float(own.mean.mean()), spread=float(own.std.mean()))
            return replace(port, dtype=np.dtype(np.uint8) if self.as_bytes else port.dtype, role=role)

        return before.map(raw)

    def sample(self, feed: Feed, after: Interface) -> Feed:
        def raw(value: Array, own: _Statistics) -> Array:
            restored = value * own.std + own.mean
            return np.asarray(restored.round().clip(0, 255) if self.as_bytes else restored).astype(
                np.uint8 if self.as_bytes else value.dtype
            )

        return feed | {name: raw(feed[name], own) for name, own in self.statistics.items()}

    def wrap(self, run: Runner, before: Interface) -> Runner:
        def normalized(port: Port, value: Array) -> Array:
            own = self.statistics[port.name]
            x, mean, std = (array.astype(port.dtype) for array in (value, own.mean, own.std))
            return np.asarray((x - mean) / std)

        images = [port for port in before.inputs if port.name in self.statistics]
        return lambda feed: run(feed | {port.name: normalized(port, feed[port.name]) for port in images})
