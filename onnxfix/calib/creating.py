"""Measure a model's activations on a CPU, and make a cache of their ranges."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx_ir as ir

from onnxfix.analysis import Facts
from onnxfix.analysis.parts import past_plugins
from onnxfix.analysis.records import Array
from onnxfix.calib.cache import ENTROPY, MINMAX, STEPS, Cache, can_hold, is_usable
from onnxfix.calib.feeds import Feeds
from onnxfix.calib.sessions import session_before_plugins
from onnxfix.calib.tensors import activations
from onnxfix.calib.thresholds import Histogram, shares_to_keep
from onnxfix.errors import InputError, UsageError
from onnxfix.ir.graph import is_op
from onnxfix.ir.operators import QUANTIZERS
from onnxfix.ir.traversal import walk
from onnxfix.runtime import RuntimeFailure
from onnxfix.runtime.session import Session
from onnxfix.text import counted, listed, quoted, suggestion
from onnxfix.verify.box_loss import detections_of

METHODS = ("entropy", "minmax", "percentile")
_ENOUGH_SAMPLES = 100
_MASK_VALUE = 1e30  # Exporters write the lowest float for "masked out".


@dataclass
class Created:
    cache: Cache
    method: str
    samples: int
    notes: list[str] = field(default_factory=list)
    path: str | None = None

    def lines(self) -> list[str]:
        made = f"{counted(len(self.cache.entries), 'scale')} from {counted(self.samples, 'sample')} by {self.method}"
        return [f"{f'{self.path}: ' if self.path else ''}{made}, under the header {self.cache.header}", *self.notes]


def check_method(method: str, percentile: float) -> None:
    if method not in METHODS:
        raise UsageError(f"There is no method {quoted(method)}. {suggestion(method, METHODS)}")
    if not 50 <= percentile <= 100:
        raise UsageError(f"The percentile must lie from 50 to 100, such as 99.99, and not at {percentile:g}.")


def require_float(model: ir.Model) -> None:
    if any(is_op(node, *QUANTIZERS) for node in walk(model.graph)):
        raise InputError("The model has Q/DQ nodes, which hold their own scales. Start from the float model.")


def calibrate(
    model: ir.Model,
    path: Path,
    feeds: Feeds,
    method: str,
    percentile: float,
    version: int,
    progress: Callable[[str], None],
) -> Created:
    """Holds the activations of one sample at a time. The histogram methods read the samples twice."""
    require_float(model)
    facts = Facts(model)
    later, needed = past_plugins(model), activations(model, facts)
    names = [value.name for value in needed if value.name and can_hold(value.name) and value.producer() not in later]
    if not names:
        raise InputError("The model computes no float tensor from its inputs, so there is nothing to calibrate.")
    with session_before_plugins(model, names, path) as session:
        recorder = _Recorder(session, names, feeds, progress)
        largest: dict[str, float] = {}
        for name, finite in recorder.tensors("measuring"):
            largest[name] = max(largest.get(name, 0), float(finite.max(initial=0)), -float(finite.min(initial=0)))
        if not recorder.samples:
            raise InputError("Calibration needs samples. Give a folder of real inputs with --sample.")
        ranges = {name: reach for name, reach in largest.items() if is_usable(reach / STEPS)}
        histograms = {} if method == "minmax" else {name: Histogram(method, reach) for name, reach in ranges.items()}
        for name, finite in recorder.tensors("counting") if histograms else ():
            if name in histograms:
                histograms[name].add(finite)
    if histograms:
        shares = shares_to_keep(histograms, method, percentile, progress)
        ranges = {
            name: reach * shares[name] if is_usable(reach * shares[name] / STEPS) else reach
            for name, reach in ranges.items()
        }
    scales = {name: ranges.get(name, 1) / STEPS for name in largest if name not in recorder.masks}
    created = Created(Cache.of(version, MINMAX if method == "minmax" else ENTROPY, scales), method, recorder.samples)
    created.notes += _notes(created, [name for name in scales if name not in ranges], list(recorder.masks))
    created.notes += feeds.notes()
    if method != "minmax" and detections_of(facts):
        created.notes.append(
            f"A detection is a rare large score, which {method} may clip. Try --method minmax too: "
            "`onnxfix calib qdq` says how many boxes each cache keeps."
        )
    if unmeasured := [quoted(value.name) for value in needed if value.producer() in later]:
        created.notes.append(f"Left without a scale, because they follow a plugin: {listed(unmeasured)}.")
    return created


class _Recorder:
    def __init__(self, session: Session, names: Sequence[str], feeds: Feeds, progress: Callable[[str], None]) -> None:
        self._names, self._feeds, self._progress = names, feeds, progress
        self._session = session
        self.samples = 0
        self.masks: dict[str, None] = {}  # Tensors that no INT8 range can hold.

    def tensors(self, activity: str) -> Iterator[tuple[str, Array]]:
        """Each float tensor, sample by sample, without its NaN, infinite and mask values."""
        for number, feed in enumerate(self._feeds, 1):
            self.samples = number
            self._progress(f"{activity} sample {self.samples:,}")
            try:
                results = self._session.run(feed, self._names)
            except RuntimeFailure as failure:
                shapes = listed(f"{quoted(name)} {'x'.join(map(str, np.shape(array)))}" for name, array in feed.items())
                raise InputError(f"The model cannot run sample {self.samples:,} ({shapes}). {failure}.") from None
            for name in self._names:
                array = results.pop(name)
                if isinstance(array, np.ndarray) and array.dtype.kind in "fV":
                    yield name, self._ordinary(name, array.astype(np.float32, copy=False).ravel())

    def _ordinary(self, name: str, values: Array) -> Array:
        if values.min(initial=0) > -_MASK_VALUE and values.max(initial=0) < _MASK_VALUE:
            return values
        self.masks[name] = None
        ordinary: Array = values[np.abs(values) < _MASK_VALUE]
        return ordinary


def _notes(created: Created, zeros: list[str], masks: list[str]) -> Iterator[str]:
    if created.samples < _ENOUGH_SAMPLES:
        yield "Few samples miss rare large values. Use a few hundred, prepared exactly as in deployment."
    if zeros:
        yield f"Zero in every sample, and given the range ±1: {listed(map(quoted, zeros))}."
    if masks:
        yield f"Left without a scale, because they hold NaN, infinity or a mask: {listed(map(quoted, masks))}."
    if created.cache.algorithm != ENTROPY:
        yield "For trtexec, which takes only Entropy2, run `onnxfix calib show CACHE --algorithm entropy -o CACHE`."
