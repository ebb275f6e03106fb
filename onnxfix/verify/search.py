"""Find inputs that the original accepts, by trying them."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onnxfix.report.verification import Run
from onnxfix.runtime import RuntimeFailure
from onnxfix.verify import values
from onnxfix.verify.closeness import finite_share
from onnxfix.verify.hints import Hints
from onnxfix.verify.interface import Feed, Port, Runner
from onnxfix.verify.sizes import Plan, Sizer

_STYLES_IN_TURN = ("wide", "unit", "signed")
_STYLES_FOR_POOR_OUTPUTS = ("unit", "signed", "above one", "pixels")
_PLANS_PER_LATER_RUN = 6
_MAX_LARGE_ELEMENTS = 100_000
_MAX_CRASHES = 4
_MAX_SECONDS = 120


@dataclass
class Trial:
    """Inputs, and what the original made of them."""

    feed: Feed
    expected: Feed
    run: Run

    @classmethod
    def of(cls, feed: Feed, run: Runner, *, seed: int | None = None, sample: int | None = None) -> Trial:
        shapes = {
            name: list(np.shape(value[0] if isinstance(value, list) and value else value))
            for name, value in feed.items()
        }
        return cls(feed, run(feed), Run(shapes, seed, sample))

    @property
    def quality(self) -> float:
        """1 when no output is empty and none holds NaN."""
        return sum(map(finite_share, self.expected.values())) / max(len(self.expected), 1)


class Search:
    """Each trial gives every dynamic dim another size, where the model allows."""

    def __init__(self, ports: Sequence[Port], hints: Hints, run: Runner) -> None:
        self._ports, self._hints, self._run = ports, hints, run
        self._sizer = Sizer(ports)
        self._cautions = values.CAUTIONS if any(map(values.is_parameter, ports)) else range(1)
        self._caution = 0
        self._plans: list[Plan] = []
        self._used: list[dict[str, int]] = []
        self._tried: set[object] = set()
        self._crashes = 0
        self._deadline = time.monotonic() + _MAX_SECONDS
        self.failure: RuntimeFailure | None = None
        """Why the first try that failed did."""
        self.multiple = 1

    def trials(self, count: int, *, styles: Sequence[str] = (), large: bool = False) -> Iterator[Trial]:
        """Up to `count` trials, then one in each of these further styles of values, and one at large sizes if asked."""
        if count <= 0 or (first := self._first()) is None:
            return
        yield first
        if not self._ports:
            return
        for seed in range(1, count):
            if trial := self._later(seed):
                yield trial
        for seed, style in enumerate(styles, count):
            if (trial := self._attempt(self._used[-1], seed, self._caution, style)) and trial.quality == 1:
                yield trial
        if large and (trial := self._large(count + len(styles))):
            yield trial

    def unvaried(self) -> dict[str, int]:
        """The dynamic dims that had one size in every trial."""
        first = self._used[0] if self._used else {}
        return {symbol: size for symbol, size in first.items() if all(used[symbol] == size for used in self._used)}

    def _first(self) -> Trial | None:
        for rank in (2, 4, 3, 1) if any(port.dims is None for port in self._ports) else (2,):
            self._sizer = Sizer(self._ports, rank)
            dynamic = bool(self._sizer.symbols)
            plans = self._sizer.plans(self._hints.stride, self._hints.numbers) if dynamic else [Plan((1, 1, 1), {})]
            distinct = {str([sorted(self._assign(plan, turn).items()) for turn in range(3)]): plan for plan in plans}
            self._plans = list(distinct.values())
            # Tamer values are tried a few plans later, so that neither cause of failure hides the other for long.
            order = sorted(itertools.product(range(len(self._plans)), self._cautions), key=lambda at: at[0] + 4 * at[1])
            for index, caution in order:
                if trial := self._accept(self._assign(self._plans[index], 0), 0, [caution]):
                    self._caution = caution
                    self._adopt(index)
                    return trial
        return None

    def _later(self, seed: int) -> Trial | None:
        cautions = self._cautions[self._caution : self._caution + 2]
        for index, plan in enumerate(self._plans[:_PLANS_PER_LATER_RUN]):
            if trial := self._accept(self._assign(plan, seed), seed, cautions):
                self._adopt(index)
                return trial
        return self._vary_one_at_a_time(seed) or self._accept(self._used[0], seed, self._cautions)

    def _large(self, seed: int) -> Trial | None:
        """Caps, tables and float arithmetic on dims go wrong only above some size."""
        slots, sizes = self._plans[0].slots, dict(self._used[0])
        for symbol in [symbol for symbol in sizes if slots[symbol] >= 0] or sizes:
            sizes[symbol] = sizes[symbol] * 5 + 2 * (self.multiple == 1) if slots[symbol] >= 0 else 70
        elements = sum(map(math.prod, (self._sizer.shapes(sizes) or {}).values()))
        return self._accept(sizes, seed, [self._caution]) if sizes and elements <= _MAX_LARGE_ELEMENTS else None

    def _vary_one_at_a_time(self, seed: int) -> Trial | None:
        """For models in which some dims that are declared dynamic are not."""
        plan, sizes, found = self._plans[0], self._used[0], None
        for slot in sorted(set(plan.slots.values())):
            group = [symbol for symbol in sizes if plan.slots[symbol] == slot]
            for symbols in [group, *([symbol] for symbol in group[:4])]:
                size = sizes[symbols[0]]
                options = [size + seed, size * (seed + 1)]
                for new in [size + 9 + 5 * seed, *options] if slot >= 0 else options:
                    varied = sizes | dict.fromkeys(symbols, new)
                    if size == self._used[0][symbols[0]] and (trial := self._attempt(varied, seed, self._caution)):
                        sizes, found = varied, trial
                        break
        if found:
            self._used.append(sizes)
        return found

    def _assign(self, plan: Plan, turn: int) -> dict[str, int]:
        return plan.assign(turn, self._sizer.batches)

    def _adopt(self, index: int) -> None:
        del self._plans[:index]
        if any(slot >= 0 for slot in self._plans[0].slots.values()):
            self.multiple = self._plans[0].multiple

    def _accept(self, sizes: dict[str, int], seed: int, cautions: Iterable[int]) -> Trial | None:
        for caution in cautions:
            if trial := self._attempt(sizes, seed, caution):
                self._used.append(sizes)
                return self._improve(trial, sizes, seed, caution)
        return None

    def _improve(self, trial: Trial, sizes: dict[str, int], seed: int, caution: int) -> Trial:
        """NaN and empty outputs show little, so look for values inside the model's domain."""
        for style in _STYLES_FOR_POOR_OUTPUTS:
            if trial.quality == 1:
                break
            other = self._attempt(sizes, seed, caution, style)
            trial = other if other and other.quality > trial.quality else trial
        return trial

    def _attempt(self, sizes: dict[str, int], seed: int, caution: int, style: str | None = None) -> Trial | None:
        style = style or _STYLES_IN_TURN[seed % len(_STYLES_IN_TURN)]
        shapes = self._sizer.shapes(sizes)
        key = (str(shapes), seed, caution, style)
        if shapes is None or key in self._tried or self._crashes >= _MAX_CRASHES:
            return None
        if self.failure and time.monotonic() > self._deadline:
            return None
        self._tried.add(key)
        try:
            return Trial.of(values.draw(self._ports, shapes, seed, style, caution), self._run, seed=seed)
        except RuntimeFailure as failure:
            self.failure = self.failure or failure
            self._crashes += {"failed": 0, "crash": 1, "memory": 1}.get(failure.kind, _MAX_CRASHES)
            return None
