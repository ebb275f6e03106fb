"""The input sizes that a model accepts, solved from its conditions.

A dim that the others determine, such as a mask's `past + sequence`, is eliminated. The conditions that remain are
evaluated for thousands of sizes at once, which finds minima, maxima and multiples whatever their formula.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxfix.analysis import symbolic
from onnxfix.analysis.conditions import Condition, find_conditions
from onnxfix.analysis.facts import Facts
from onnxfix.analysis.records import INT32_MAX, Array
from onnxfix.analysis.symbolic import Dim, Expr, Extreme, Symbol
from onnxfix.ir.graph import label
from onnxfix.options.ranges import Shapes
from onnxfix.text import listed, printable, quoted

Sizes: TypeAlias = dict[str, int]  # By the label of an input dim.
Limits: TypeAlias = Mapping[str, tuple[int, int]]
_Point: TypeAlias = dict[Symbol, Any]  # A number for each symbol, or an array of numbers to try.

_SHORTEST_SCAN, _LONGEST_SCAN = 4096, 2**18
_LONGEST_PERIOD = 1024
_ORDINARY_SIZE = 256
_RANDOM_POINTS = 40_000
_MOST_DIMS = 256  # Solving takes time with their square.


class Extent(NamedTuple):
    """The sizes `low`, `low + step` and so on are accepted, up to `high`. Unless `exact`, so are some between."""

    low: int
    high: int = INT32_MAX
    step: int = 1
    exact: bool = True

    def __str__(self) -> str:
        if self.low == self.high:
            return f"only {self.low:,}"
        span = f"from {self.low:,} to {self.high:,}" if self.high < INT32_MAX else f"at least {self.low:,}"
        if self.step == 1:
            return span if self.exact else f"some sizes, {span}"
        offset = f" plus {self.low % self.step}" if self.low % self.step else ""
        return f"a multiple of {self.step}{offset}, {span}" + ("" if self.exact else " (and some sizes between)")


class AcceptedSizes:
    def __init__(self, facts: Facts, switched_on: bool | None = None) -> None:
        """`switched_on` as for `find_conditions`."""
        self.dims = facts.input_dims()
        solvable = len(self.dims) <= _MOST_DIMS
        self._conditions, self.complete = (
            find_conditions(facts, switched_on) if self.dims and solvable else ([], solvable)
        )
        """`complete`: the conditions are all that the model has, so sizes that meet them are shown to fit."""
        axes = {symbol: dim.places[0][1] for symbol, dim in self.dims.items()}
        self.determined, self._remaining = _eliminate(self._conditions, axes)
        """Each dim that follows from the others: its formula, and the condition that calls for it."""
        free = (symbol for symbol in self.dims if symbol not in self.determined)
        self._free = sorted(free, key=lambda symbol: axes[symbol] == 0)  # A batch gives way last.

    def refusal(self, shapes: Shapes) -> str | None:
        """Why the model cannot run on inputs of these shapes, if its graph shows that. Inputs may be left out."""
        places = ((symbol, value.name or "", axis) for symbol, dim in self.dims.items() for value, axis in dim.places)
        return self._refusal({symbol: shapes[name][axis] for symbol, name, axis in places if name in shapes})

    def refusal_of(self, sizes: Sizes) -> str | None:
        return self._refusal({symbol: sizes[symbol.label] for symbol in self.dims if symbol.label in sizes})

    def refusal_of_ranges(self) -> str | None:
        """Why one end of the dims' ranges is refused, if the other is too and no size between is found."""
        limits = {dim.label: (dim.low, dim.high) for dim in self.dims.values()}
        least = {label: low for label, (low, _) in limits.items()}
        most = {label: high for label, (_, high) in limits.items() if high < INT32_MAX}
        if not (reason := self.refusal_of(least)) or (most.keys() == least.keys() and not self.refusal_of(most)):
            return None
        return None if self.nearest(least | most, limits) else self.refusal_of(most) or reason

    def nearest(self, wanted: Sizes, limits: Limits | None = None) -> Sizes | None:
        """Accepted sizes near these, within `limits`; None if none is found. Labels of other dims pass through."""
        bounds = {symbol: self._bounds(symbol, limits or {}) for symbol in self.dims}
        goal = {symbol: wanted.get(symbol.label, 1) for symbol in self._free}
        if (point := self._solve(goal, bounds, self.extents)) is None:
            return None
        point |= {symbol: _evaluate(formula, point, {}) for symbol, (formula, _) in self.determined.items()}
        return wanted | {symbol.label: int(size) for symbol, size in point.items()}

    @functools.cached_property
    def extents(self) -> dict[Symbol, Extent]:
        """For each dim that does not follow from the others. Limits on several together are not in it."""
        bounds = {symbol: self._bounds(symbol, {}) for symbol in self.dims}
        anchor = self._solve(dict.fromkeys(self._free, _ORDINARY_SIZE), bounds, {})
        found = {}
        for symbol in self._free if anchor is not None else ():
            own = [
                c for c in self._remaining if symbol in _symbols(c) and (c.relation != "<=" or len(_symbols(c)) == 1)
            ]
            constants = [side for c in own for side in (c.left, c.right) if isinstance(side, int)]
            count = min(max(_SHORTEST_SCAN, 2 * max(constants, default=0)), _LONGEST_SCAN)
            low, high = bounds[symbol]
            sizes = np.arange(low, min(high, low + count) + 1)
            accepted = sizes[_failures(own, (anchor or {}) | {symbol: sizes}, sizes.shape) == 0]
            found[symbol] = _extent(accepted, int(sizes[-1]), high) if accepted.size else Extent(low, high, 1, False)
        return found

    def lines(self) -> list[str]:
        """One for each dynamic dim, then the limits on several together."""
        found = []
        for symbol in self.dims:
            if symbol in self.determined:
                formula, condition = self.determined[symbol]
                verb = "at least" if condition.relation == "<=" else "only" if isinstance(formula, int) else "equal to"
                found.append(f"{symbol}: {verb} {formula}")
            else:
                found.append(f"{symbol}: {self.extents.get(symbol, 'no size was found that the model accepts')}")
        joint: dict[str, None] = {}
        for condition in self._remaining:
            if len(involved := _symbols(condition)) > 1 and condition.relation == "<=":
                joint[f"{listed(map(str, involved))} together: {_joint_text(condition)}"] = None
        caveat = [] if self.complete else ["the model may demand more than its graph shows"]
        return [printable(line) for line in (*found, *list(joint)[:4], *caveat)]

    def _bounds(self, symbol: Symbol, limits: Limits) -> tuple[int, int]:
        """A limit may go below 1, which is only assumed, but not below what a window needs."""
        low, high = limits.get(symbol.label, (int(symbol.low), int(symbol.high)))
        return max(low, int(symbol.low)) if symbol.low > 1 else low, high

    def _refusal(self, point: _Point) -> str | None:
        for symbol, size in point.items():
            if size < symbol.low > max(self.dims[symbol].low, 1):
                return f"a convolution or pool needs {quoted(symbol.label)} to be at least {symbol.low:,}"
        for condition in self._conditions:
            if all(symbol in point for symbol in _symbols(condition)) and _failures([condition], point, ()):
                sizes = listed(f"{quoted(symbol.label)} is {point[symbol]:,}" for symbol in _symbols(condition))
                by_zero = (condition.node.op_type, condition.relation) == ("Div", "<=")
                return f"{label(condition.node)} {'divides by 0' if by_zero else 'cannot run'} where {sizes}"
        return None

    def _solve(
        self, goal: _Point, bounds: Mapping[Symbol, tuple[int, int]], extents: Mapping[Symbol, Extent]
    ) -> _Point | None:
        """Move one dim at a time. Where that is stuck, as two dims must change at once, start from a random point."""
        conditions = list(self._remaining)
        for symbol, (formula, cause) in self.determined.items():
            low, high = bounds[symbol]
            conditions += [Condition(low, "<=", formula, cause.node), Condition(formula, "<=", high, cause.node)]
        if any(low > high for low, high in bounds.values()):
            return None
        point = {symbol: min(max(size, bounds[symbol][0]), bounds[symbol][1]) for symbol, size in goal.items()}
        if square := _kept_equal(point, conditions, bounds):
            return square
        for attempt in range(3):
            for symbol in [*goal, *goal]:
                own = [condition for condition in conditions if symbol in _symbols(condition)]
                point[symbol] = _best_size(symbol, point, goal[symbol], own, bounds[symbol], extents.get(symbol))
            if not (failing := [condition for condition in conditions if _failures([condition], point, ())]):
                return point
            rng = np.random.default_rng(attempt)
            stuck = dict.fromkeys(symbol for condition in failing for symbol in _symbols(condition))
            tried = {symbol: np.clip(_random_sizes(rng), *bounds[symbol]) for symbol in stuck}
            distance = sum(np.abs(np.log((sizes + 1) / (goal[symbol] + 1))) for symbol, sizes in tried.items())
            best = np.argmin(1000 * _failures(conditions, point | tried, (_RANDOM_POINTS,)) + distance)
            point |= {symbol: int(sizes[best]) for symbol, sizes in tried.items()}
        return None


def _kept_equal(point: _Point, conditions: Sequence[Condition], bounds: Mapping[Symbol, tuple[int, int]]) -> _Point:
    """Equal dims that fail an equation together, as an image's sides do a table of positions, move together."""
    for condition in conditions:
        involved = _symbols(condition) if condition.relation != "<=" else []
        size = max((point[symbol] for symbol in involved), default=0)
        if len(group := [s for s in involved if point[s] == size]) > 1 and _failures([condition], point, ()):
            low, high = max(bounds[s][0] for s in group), min(bounds[s][1] for s in group)
            sizes = np.arange(_SHORTEST_SCAN)
            for others in (point, point | {symbol: bounds[symbol][0] for symbol in involved}):
                accepted = sizes[_failures(conditions, others | dict.fromkeys(group, sizes), sizes.shape) == 0]
                last = np.split(accepted, np.flatnonzero(np.diff(accepted) > 1) + 1)[-1]  # One patch may broadcast.
                # Where accepted sizes go on, single moves stay nearer.
                if last.size and 2 * last[-1] < _SHORTEST_SCAN and low <= last[-1] and last[0] <= high >= low:
                    return others | dict.fromkeys(group, max(int(last[0]), low))
    return {}


def _eliminate(
    conditions: Sequence[Condition], axes: Mapping[Symbol, int]
) -> tuple[dict[Symbol, tuple[Dim, Condition]], list[Condition]]:
    """The dims that follow from others, and the conditions that are left on the rest. Equations come first."""
    determined: dict[Symbol, tuple[Dim, Condition]] = {}
    remaining = list(conditions)
    for relations in (("==",), ("==", "broadcasts with"), ("==", "broadcasts with", "<=")):
        while solved := next((s for c in remaining if c.relation in relations for s in _solutions(c, axes)), None):
            symbol, formula, cause = solved
            for other, (old, its_cause) in determined.items():
                determined[other] = symbolic.substitute(old, symbol, formula), its_cause
            determined[symbol] = formula, cause
            rewritten = ((old, _substituted(old, symbol, formula)) for old in remaining)
            remaining = list(dict.fromkeys(new for old, new in rewritten if new == old or not new.is_shown))
    return determined, remaining


def _solutions(condition: Condition, axes: Mapping[Symbol, int]) -> Iterator[tuple[Symbol, Dim, Condition]]:
    """A symbol, and a formula without it that meets the condition at every size. Later inputs follow earlier ones."""
    involved = sorted(_symbols(condition), key=lambda symbol: -int(symbol.key[1:]))
    if not involved or (condition.relation == "<=" and len(involved) == 1):
        return
    differences = [condition.right - condition.left]
    for side in (condition.left, condition.right):
        extremes = [atom for atom in side.atoms.values() if isinstance(atom, Extreme)] if isinstance(side, Expr) else []
        differences += [first - second for first, second in (atom.choices for atom in extremes)]
    # min(length, 512) == length holds at 512, but not only there.
    differences = [d for at, d in enumerate(differences) if at == 0 or len(set(symbolic.symbols(d))) > 1]
    guesses = [(s, f) for d in differences for s in involved if (f := _isolated(s, d)) is not None]
    pairs = sorted(itertools.permutations(involved, 2), key=lambda pair: axes[pair[0]] != axes[pair[1]])
    guesses += [(symbol, symbolic.variable(other)) for symbol, other in pairs]
    for symbol, formula in guesses:
        grows = isinstance(formula, int) or all(factor > 0 for monomial, factor in formula.terms.items() if monomial)
        is_size = grows and symbolic.bounds(formula)[1] >= symbol.low
        is_least = condition.relation != "<=" or symbol in symbolic.symbols(condition.right)
        if is_size and is_least and _substituted(condition, symbol, formula).is_shown:
            yield symbol, formula, condition


def _isolated(symbol: Symbol, difference: Dim) -> Dim | None:
    """The symbol's value where `difference` is 0, if it is linear in the symbol and that value is whole."""
    at_zero = symbolic.substitute(difference, symbol, 0)
    slope = symbolic.exact_quotient(difference - at_zero, symbolic.variable(symbol))
    if slope is None or symbol in set(symbolic.symbols(slope)):
        return None
    return symbolic.exact_quotient(-at_zero, slope)


def _substituted(condition: Condition, symbol: Symbol, formula: Dim) -> Condition:
    left, right = (symbolic.substitute(side, symbol, formula) for side in (condition.left, condition.right))
    return replace(condition, left=left, right=right)


def _symbols(condition: Condition) -> list[Symbol]:
    return symbolic.distinct_symbols(condition.left, condition.right)


def _evaluate(dim: Dim, point: _Point, seen: dict[str, Any]) -> Any:
    """`symbolic.evaluate` over arrays. `seen` holds the values of the atoms so far."""
    if isinstance(dim, int):
        return np.int64(dim)
    for key, atom in dim.atoms.items():
        if key in seen:
            continue
        if isinstance(atom, Symbol):
            seen[key] = np.asarray(point[atom], np.int64)
        elif isinstance(atom, Extreme):
            seen[key] = (np.maximum if atom.largest else np.minimum)(*(_evaluate(c, point, seen) for c in atom.choices))
        else:
            seen[key] = _evaluate(atom.numerator, point, seen) // _evaluate(atom.denominator, point, seen)
    return sum(factor * math.prod(seen[key] for key in monomial) for monomial, factor in dim.terms.items())


def _failures(conditions: Iterable[Condition], point: _Point, shape: tuple[int, ...]) -> Array:
    """How many conditions fail at each of the points."""
    count = np.zeros(shape, np.int64)
    seen: dict[str, Any] = {}
    with np.errstate(all="ignore"):
        for condition in conditions:
            left, right = _evaluate(condition.left, point, seen), _evaluate(condition.right, point, seen)
            if condition.relation == "broadcasts with":
                count += (left != right) & (left != 1) & (right != 1)
            else:
                count += left > right if condition.relation == "<=" else left != right
    return count


def _best_size(
    symbol: Symbol, point: _Point, goal: int, own: Sequence[Condition], bounds: tuple[int, int], extent: Extent | None
) -> int:
    """With the other dims fixed: the size that fails the fewest conditions, is a plain multiple, and is nearest."""
    low, high = bounds
    goal = min(max(goal, low), high)
    if not own:
        return goal
    sizes = np.arange(max(low, goal - _LONGEST_SCAN), min(high, goal + _SHORTEST_SCAN) + 1)
    constants = [side for c in own for side in (c.left, c.right) if isinstance(side, int) and low <= side <= high]
    sizes = np.concatenate([sizes, [point[symbol], *constants]])
    off_step = (sizes - extent.low) % extent.step != 0 if extent else np.zeros(sizes.shape, bool)
    failures = _failures(own, point | {symbol: sizes}, sizes.shape)
    return int(sizes[np.argmin((2 * failures + off_step) * 2**32 + np.abs(sizes - goal))])


def _random_sizes(rng: np.random.Generator) -> Array:
    """Small numbers, and their multiples by what strides and patches commonly are."""
    units = rng.choice([1, 1, 2, 4, 7, 8, 14, 16, 32, 32, 64], _RANDOM_POINTS)
    return np.asarray(rng.integers(1, 25, _RANDOM_POINTS) * units)


def _extent(accepted: Array, scanned: int, high: int) -> Extent:
    """From the accepted ones of all sizes up to `scanned`."""
    first, last = int(accepted[0]), int(accepted[-1])
    high = high if scanned - last < _LONGEST_PERIOD and scanned < high else last
    if len(accepted) == last - first + 1:
        return Extent(first, high)
    mask = np.zeros(last + 1, bool)
    mask[accepted] = True
    middle = (first + last) // 2  # The smallest sizes often pass only as a dim of 1 broadcasts.
    for step in range(1, min(_LONGEST_PERIOD, (last - middle) // 2) + 1):
        if np.array_equal(mask[middle:-step], mask[middle + step :]):
            low = int(min(accepted[accepted >= middle][:step], key=lambda size: size % step))
            while low > step and mask[low - step]:
                low -= step
            return Extent(low, high, step, len(accepted) == len(range(low, last + 1, step)))
    return Extent(first, high, 1, False)


def _joint_text(condition: Condition) -> str:
    excess = condition.left - condition.right
    if isinstance(excess, Expr) and all(isinstance(atom, Symbol) for atom in excess.atoms.values()):
        constant = excess.terms.get((), 0)
        if constant < 0:
            return f"{excess - constant} is at most {-constant:,}"
        return f"{constant - excess} is at least {constant:,}"
    return f"limited by {label(condition.node)}"
