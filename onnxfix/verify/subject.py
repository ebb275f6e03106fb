"""One of the two models under comparison: the file's own proto, and the sessions that run it."""

from __future__ import annotations

import contextlib
import math
import os
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir

from onnxfix.errors import InputError, UsageError
from onnxfix.io import protos, skeleton
from onnxfix.io.decode import decode
from onnxfix.io.limits import Unusable
from onnxfix.io.notes import SourceNotes
from onnxfix.io.storage import Storage
from onnxfix.ir.operators import RANDOM
from onnxfix.runtime import RuntimeFailure
from onnxfix.runtime.process import default_memory
from onnxfix.runtime.session import Session
from onnxfix.verify.definitions import avoid_runtime_errors
from onnxfix.verify.interface import Feed, Interface, Runner
from onnxfix.verify.patches import PATCHES, Patch
from onnxfix.verify.unsigned_weights import make_weights_unsigned

_COPIES = 12  # Of its outputs, which a comparison holds at once, in double precision too.
_TIMEOUT_VARIABLE = "ONNXFIX_RUNTIME_TIMEOUT"


class Subject:
    def __init__(self, path: str | os.PathLike[str], timeout: float | None = None) -> None:
        source = skeleton(Path(path))
        self.proto: onnx.ModelProto = source.proto
        make_weights_unsigned(self.proto)
        avoid_runtime_errors(self.proto)
        self._folder = source.folder
        self._timeout = timeout or _timeout()
        self.allowed: Collection[Patch] = [patch for _, patch in PATCHES]
        self.patches: list[tuple[Patch, str]] = []
        self.random = False
        self.threads: int | None = None

    @contextlib.contextmanager
    def open(self, extra_outputs: Iterable[str] = (), variant: onnx.ModelProto | None = None) -> Iterator[Runner]:
        """A runner for the model, patched if need be, or for a variant of it."""
        extra_outputs = list(extra_outputs)
        while True:
            try:
                session = Session(
                    variant or self.proto, extra_outputs, self._timeout, folder=self._folder, threads=self.threads
                )
                break
            except RuntimeFailure as failure:
                if variant is not None or not self._patch(failure):
                    raise
        used, most_bytes = False, math.inf if extra_outputs else default_memory() / _COPIES

        def run(feed: Feed) -> Feed:
            nonlocal used
            if self.random and used:  # A seeded generator moves on with every run, failed ones included.
                session.reload()
            used = True
            return session.run(feed, most_bytes=most_bytes)

        with session:
            yield run

    def analysable(self) -> ir.Model:
        """The model as it now is, to derive its sizes from. Only its inputs, if they are static or it is unreadable."""
        proto = self.proto
        if not all(isinstance(dim, int) for port in Interface.of(proto).inputs for dim in port.dims or ()):
            if proto.functions:
                protos.inline_functions(proto := protos.copy_of(proto))
            with contextlib.suppress(InputError, Unusable):
                return decode(proto, Storage(self._folder / "model"), SourceNotes())
        fed = {port.name for port in Interface.of(proto).inputs}
        bare = onnx.GraphProto(input=[info for info in proto.graph.input if info.name in fed])
        return ir.Model(ir.serde.deserialize_graph(bare), ir_version=proto.ir_version)

    def _patch(self, failure: RuntimeFailure) -> bool:
        for pattern, patch in PATCHES:
            match = pattern.search(failure.detail) if patch in self.allowed else None
            if match and (done := patch(self.proto, match)) and (patch, done) not in self.patches:
                self.patches.append((patch, done))
                return True
        return False


def seed_alike(original: Subject, candidate: Subject | None = None) -> int:
    """Give corresponding random operators one seed, by output name or else by order. Returns the original's count."""
    ours, theirs = _random_nodes(original), _random_nodes(candidate) if candidate else {}
    renamed = zip(
        (name for name in theirs if name not in ours), (name for name in ours if name not in theirs), strict=False
    )
    partner = dict(renamed)
    for name, node in (*ours.items(), *theirs.items()):
        if protos.attribute(node, "seed") is None:
            seed = zlib.crc32(partner.get(name, name).encode()) % 2**20
            node.attribute.append(
                onnx.helper.make_attribute("seed", seed if node.op_type == "Dropout" else float(seed))
            )
    return len(ours)


def _random_nodes(subject: Subject) -> dict[str, onnx.NodeProto]:
    nodes = {
        node.output[0]: node
        for node in protos.all_nodes(subject.proto)
        if node.op_type in RANDOM or node.op_type == "Dropout"
        if node.output and node.domain in protos.STANDARD_DOMAINS and _is_random(node, subject.proto)
    }
    subject.random = bool(nodes)
    return nodes


def _is_random(node: onnx.NodeProto, model: onnx.ModelProto) -> bool:
    if node.op_type != "Dropout":
        return True
    if len(node.input) < 3 or not node.input[2]:
        return False
    training = protos.constants(model.graph).get(node.input[2])
    return training is None or bool(training.external_data) or bool(onnx.numpy_helper.to_array(training).any())


def _timeout() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE, "120")
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return min(float(text), 1e6)
    raise UsageError(f"{_TIMEOUT_VARIABLE} is {text!r}. Set it to a number of seconds, such as 600.")
