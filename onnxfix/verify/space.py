"""The input sizes worth trying: those that the original's graph accepts, within the user's ranges.

The analysis only proposes sizes. Whether the original runs at them is for ONNX Runtime to say.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import onnx
import onnx_ir as ir

from onnxfix.analysis import Facts
from onnxfix.analysis.accepted import AcceptedSizes, Sizes
from onnxfix.analysis.conditions import is_switch
from onnxfix.analysis.inputs import InputDim, input_dims
from onnxfix.analysis.metadata import recorded_sizes
from onnxfix.analysis.profile import choose_profile, kind_of, shapes_at
from onnxfix.analysis.records import INT32_MAX
from onnxfix.ir.operators import RESHAPES
from onnxfix.options.ranges import Shapes, SizeRanges
from onnxfix.report.profile import Profile
from onnxfix.verify.interface import Interface, Port

_JUST_ABOVE = {"batch": 2, "new tokens": 16}
_MOST_EDGES = 4
_LONGEST_EDGE = 1024


class SizeSpace:
    """`ports` are the candidate's inputs, in which each dynamic dim is named by its label in `dims`."""

    def __init__(
        self, model: ir.Model, interface: Interface, ranges: SizeRanges, mapped: Callable[[Interface], Interface]
    ) -> None:
        """`interface` is the original's, `mapped` turns it into the candidate's, and `ranges` are the candidate's."""
        facts = Facts(model, SizeRanges(seen=(ranges.min, ranges.opt, ranges.max, *ranges.seen)))
        self._accepted = AcceptedSizes(facts, switched_on=True)
        self._switched_off = AcceptedSizes(facts, False) if any(map(is_switch, model.graph)) else self._accepted
        own = list(self._accepted.dims.values())
        self._recorded = recorded_sizes(model, own)
        ports = mapped(replace(interface, inputs=_labelled(interface.inputs, own))).inputs
        ports = tuple(_with_stated_rank(port, ranges) for port in ports)
        self.dims = input_dims(list(map(_as_value, ports)), ranges, [dim.label for dim in own if dim.may_be_empty])
        self.ports = _labelled(ports, self.dims)
        self._limits = {dim.label: (dim.low, dim.high) for dim in self.dims}
        # The analysis of the original knows nothing of what a frozen input holds.
        same_inputs = len(ports) == len(interface.inputs) and self._limits.keys() == {dim.label for dim in own}
        self._is_analysed = len(model.graph) > 0 and same_inputs
        self._kinds = kinds = {dim.label: kind_of(dim, self.dims) for dim in self.dims}
        self._lengths = [label for label, kind in kinds.items() if kind != "batch"]
        self._signals = {label for label, kind in kinds.items() if kind in ("audio", "length")}

    @property
    def step(self) -> int:
        """The largest number that some dim must be a multiple of."""
        return max((extent.step for extent in self._accepted.extents.values()), default=1)

    @property
    def fixed(self) -> set[str]:
        """Dims that a range or a weight allows one size. One that a Reshape fixes was meant to vary."""
        return {dim.label for dim in self.dims if dim.low == dim.high} | {
            symbol.label
            for symbol, (formula, cause) in self._accepted.determined.items()
            if isinstance(formula, int) and cause.node.op_type not in (*RESHAPES, "Concat", "Split")
        }

    def fitted(self, wanted: Sizes, switched_on: bool) -> Sizes:
        """The nearest accepted sizes in the ranges. One outside its range wraps around, so that sizes still differ."""
        inside = dict(wanted)
        for symbol, extent in self._accepted.extents.items():
            if wanted.get(symbol.label, extent.low) < extent.low:  # A signal's frames must differ in number too.
                spacing = min(extent.low // 16 + 1, 16) if symbol.label in self._signals else 1
                inside[symbol.label] = extent.low + wanted[symbol.label] * spacing
        for label, (low, high) in self._limits.items():
            if label in inside and not low <= inside[label] <= high:
                inside[label] = low + inside[label] % (high - low + 1)
        return (self._accepted if switched_on else self._switched_off).nearest(inside, self._limits) or inside

    def edges(self, ran: Sequence[Sizes], large: bool) -> Iterator[Sizes]:
        """Every dim at its least; each length alone at its least, unless it ran so; if `large`, those at a limit."""
        lengths = self._free_lengths()
        least = {label: low for label, (low, _) in self._limits.items()}
        tops = {s.label: e.high for s, e in self._accepted.extents.items() if e.low < e.high <= _LONGEST_EDGE}
        smallest = self._accepted.nearest(ran[0] | least, self._limits) or least
        alone = [[label for label in lengths if sizes.get(label) == smallest.get(label)] for sizes in ran]
        ordinary, untried = ran[0], [label for label in lengths if len(lengths) > 1 and [label] not in alone]
        wanted = [ordinary | least, *(ordinary | {label: least[label]} for label in untried)]
        for sizes in [*wanted, *([ordinary | tops] if tops and large else [])]:
            yield self._accepted.nearest(sizes, self._limits) or sizes

    def empty(self, ordinary: Sizes) -> Iterator[tuple[str, Sizes]]:
        """Each length at 0 where a repair assumes that it is not, and neither graph nor ranges rule it out."""
        for dim in self.dims:
            assumed = dim.label in self._free_lengths() and dim.low == 1 and dim.given[0] is None
            if assumed and (sizes := self._accepted.nearest(ordinary, self._limits | {dim.label: (0, 0)})):
                yield dim.label, sizes

    def just_above(self, usual: dict[str, list[int]]) -> dict[str, list[int]]:
        """Shapes that reach to the largest of every sample, with a batch and a prompt if the model takes them."""
        sizes = self.sizes_in(usual)
        least = {dim.label: max([sizes[dim.label], *dim.known_sizes]) for dim in self.dims}
        wanted = {label: max(size, _JUST_ABOVE.get(self._kinds[label], 0)) for label, size in least.items()}
        limits = {label: (size, INT32_MAX) for label, size in least.items()}
        return shapes_at(self.dims, self._accepted.nearest(wanted, limits) or sizes)

    def profile(self) -> Profile | None:
        if not self.dims:
            return None
        profile = choose_profile(self.dims, self._accepted, self._recorded)
        profile.shown &= self._is_analysed
        return profile

    def sizes_in(self, shapes: Shapes) -> Sizes:
        return {dim.label: shapes[dim.places[0][0].name or ""][dim.places[0][1]] for dim in self.dims}

    def _free_lengths(self) -> list[str]:
        determined = {symbol.label for symbol in self._accepted.determined}
        return [label for label in self._lengths if label not in determined][:_MOST_EDGES]


def _labelled(ports: Sequence[Port], dims: Sequence[InputDim]) -> tuple[Port, ...]:
    labels: Mapping[tuple[str | None, int], str] = {
        (value.name, axis): dim.label for dim in dims for value, axis in dim.places
    }
    return tuple(
        replace(port, dims=port.dims and tuple(labels.get((port.name, at), dim) for at, dim in enumerate(port.dims)))
        for port in ports
    )


def _with_stated_rank(port: Port, ranges: SizeRanges) -> Port:
    stated = next((shape for shape in ranges.shapes_of(port.name, None)[:3] if shape is not None), None)
    return port if port.dims is not None or stated is None else replace(port, dims=(None,) * len(stated))


def _as_value(port: Port) -> ir.Value:
    dtype = ir.DataType(onnx.helper.np_dtype_to_tensor_dtype(port.dtype)) if port.dtype else ir.DataType.FLOAT
    shape = None if port.dims is None or port.sequence else ir.Shape(port.dims)
    return ir.Value(name=port.name, type=ir.TensorType(dtype), shape=shape)
