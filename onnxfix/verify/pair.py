"""The original, dressed up by the mappings, beside the candidate."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import onnx

from onnxfix.verify.interface import Feed, Interface, Runner
from onnxfix.verify.mapping import Mapping
from onnxfix.verify.subject import Subject


class Pair:
    def __init__(self, original: Subject, candidate: Subject, mappings: Sequence[Mapping]) -> None:
        self.original, self.candidate, self.mappings = original, candidate, mappings
        self._declared = Interface.of(candidate.proto)
        for mapping in mappings:
            mapping.prepare(original.proto, candidate.proto)

    def mismatch(self) -> str | None:
        """An undeclared difference between the interfaces."""
        return self.interfaces()[-1].mismatch(self._declared)

    def interfaces(self, first: Interface | None = None) -> list[Interface]:
        """The original's interface, and the one after each mapping."""
        steps = [first or Interface.of(self.original.proto)]
        for mapping in self.mappings:
            steps.append(mapping.interface(steps[-1], self._declared))
        return steps

    def convert_sample(self, feed: Feed) -> Feed:
        for mapping, after in zip(self.mappings, self.interfaces()[1:], strict=True):
            feed = mapping.sample(feed, after)
        return feed

    @contextlib.contextmanager
    def reference(self, extra_outputs: Iterable[str] = (), variant: onnx.ModelProto | None = None) -> Iterator[Runner]:
        """Runs the original, or a variant of it, on the candidate's inputs."""
        with self.original.open(extra_outputs, variant) as run:
            for mapping, before in zip(self.mappings, self.interfaces(), strict=False):
                run = mapping.wrap(run, before)
            yield run

    def complete(self, actual: Feed, expected: Feed) -> Feed:
        for mapping in self.mappings:
            actual = mapping.complete(actual, expected)
        return actual

    def run_both(
        self,
        feed: Feed,
        tensors: Sequence[str],
        variant: onnx.ModelProto | None = None,
        pins: dict[str, str] | None = None,
    ) -> tuple[Feed, Feed]:
        """The outputs and these inner tensors of each model, one session at a time.

        `variant` stands in for the candidate; `pins` names its extra inputs by the original's tensor that feeds them.
        """
        tensors = [*tensors, *(pins or ())]
        with self.reference(tensors) as run:
            expected = run(feed)
        with self.candidate.open(tensors, variant) as run:
            actual = run(feed | {fed: expected[name] for name, fed in (pins or {}).items()})
        return expected, self.complete(actual, expected)
