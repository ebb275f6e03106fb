"""Einsum, as a chain of matrix products. A label is a character; those of an ellipsis are made up."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from onnx_ir import Node, Value

from onnxfix.analysis import Facts
from onnxfix.analysis.symbolic import at_least
from onnxfix.ir.graph import attr, inputs
from onnxfix.rewrite import Builder, Decline, Replacement, lowering
from onnxfix.rewrite.idioms import arange, rank_of, shape_of, squeezed, transpose, unsqueezed, vector
from onnxfix.rewrite.sizes import Size, regrouped, reshaped, size, sizes

_ELLIPSIS_LABELS = "0123456789"
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_GUESSED_LENGTH = 64  # Of a dynamic dim, when the order of the products is chosen.


class _Term(NamedTuple):
    value: Value
    labels: str


@lowering(
    "lower-einsum", on=["Einsum"], cures=["einsum-equation", "integer-operand", "rank-limit", "unsupported-operator"]
)
def lower_einsum(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write Einsum with Transpose, Reshape and MatMul, taking the smallest product first.

    Holds for any equation, and for dims of 1 that are broadcast. Sums taken before a product need finite operands.
    """
    operands = inputs(node)
    labels, wanted = _parse(attr(node, "equation"), [rank_of(build, value) for value in operands])
    terms = [_without_diagonals(build, _Term(*pair)) for pair in zip(operands, labels, strict=True)]
    for index, term in enumerate(terms):
        terms[index] = _without_lone_axes(build, term, _labels_of([*terms[:index], *terms[index + 1 :]]), wanted)
    has_lone_sums = len(terms) == 2 and len(_labels_of(terms)) < len("".join(labels))
    if len(terms) > 2 or has_lone_sums or _sums_a_broadcast(build, terms, wanted):
        build.assume("an Einsum that is summed in another order has finite operands: infinity and NaN may trade places")
    while len(terms) > 1:
        pair = min(itertools.combinations(terms, 2), key=lambda pair: _cost(build, pair, terms, wanted))
        terms = [term for term in terms if all(term is not taken for taken in pair)]
        kept = wanted + _labels_of(terms)
        first, second = (_summed(build, one, other.labels + kept) for one, other in (pair, pair[::-1]))
        terms.append(_product(build, first, second, kept))
    return _arranged(build, _summed(build, terms[0], wanted), wanted)


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    matches = [match for text in (*given.split(","), result) if (match := _TERM.fullmatch(text))]
    if len(matches) != len(ranks) + 1 or given.count(",") != len(ranks) - 1:
        raise Decline("its equation is malformed")
    hidden = [rank - len(match[1] + match[3]) for match, rank in zip(matches, ranks, strict=False)]
    if any(count < 0 or (count and not match[2]) for match, count in zip(matches, hidden, strict=False)):
        raise Decline("its equation does not fit the ranks of its operands")
    ellipsis = _ELLIPSIS_LABELS[: max(hidden)]
    labels = [
        match[1] + ellipsis[len(ellipsis) - count :] + match[3] for match, count in zip(matches, hidden, strict=False)
    ]
    if not arrow:
        return labels, ellipsis + "".join(
            sorted(label for label in given if label.isalpha() and given.count(label) == 1)
        )
    wanted = result.replace("...", ellipsis)
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set("".join(labels)):
        raise Decline("its equation is malformed")
    return labels, wanted


def _sums_a_broadcast(build: Builder, terms: Sequence[_Term], wanted: str) -> bool:
    """ONNX Runtime sums the longer operand first where the other has a length of 1."""
    axes = {axis for term in terms for axis in zip(term.labels, shape_of(build, term.value), strict=True)}
    names = [label for label, _ in axes]
    return any(label not in wanted and names.count(label) > 1 and not at_least(length, 2) for label, length in axes)


def _labels_of(terms: Iterable[_Term]) -> str:
    return "".join(term.labels for term in terms)


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _beyond(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _without_diagonals(build: Builder, term: _Term) -> _Term:
    while label := next((label for label in term.labels if term.labels.count(label) > 1), None):
        first = term.labels.index(label)
        second = term.labels.index(label, first + 1)
        rest = [axis for axis in range(len(term.labels)) if axis not in (first, second)]
        length = size(build, term.value, first)
        square = regrouped(build, transpose(build, term.value, [first, second, *rest]), 2)
        diagonal = build.op("Mul", arange(build, length), build.op("Add", length, 1))
        term = _Term(build.op("Gather", square, diagonal, axis=0), label + "".join(term.labels[axis] for axis in rest))
    return term


def _without_lone_axes(build: Builder, term: _Term, elsewhere: str, wanted: str) -> _Term:
    """Sum over the labels that nothing else has, and drop each dim of 1 that would be broadcast only to be summed."""
    shape = shape_of(build, term.value)
    ones = [axis for axis, label in enumerate(term.labels) if shape[axis] == 1 and label not in wanted]
    labels = "".join(label for axis, label in enumerate(term.labels) if axis not in ones)
    return _summed(build, _Term(squeezed(build, term.value, ones), labels), elsewhere + wanted)


def _summed(build: Builder, term: _Term, kept: str) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    return _Term(build.op("ReduceSum", term.value, axes=axes, keepdims=0), _among(term.labels, kept)) if axes else term


def _cost(build: Builder, pair: Sequence[_Term], terms: Sequence[_Term], wanted: str) -> int:
    kept = wanted + _labels_of(term for term in terms if all(term is not taken for taken in pair))
    dims = {label: dim for term in pair for label, dim in zip(term.labels, shape_of(build, term.value), strict=True)}
    return math.prod(dim if isinstance(dim, int) else _GUESSED_LENGTH for label, dim in dims.items() if label in kept)


def _arranged(build: Builder, term: _Term, labels: str) -> Value:
    """With its axes in this order, and a dim of 1 for each label that it lacks, unless broadcasting adds that."""
    value = transpose(build, term.value, map(term.labels.index, _among(labels, term.labels)))
    needed = labels.lstrip(_beyond(labels, term.labels))
    return unsqueezed(build, value, [axis for axis, label in enumerate(needed) if label not in term.labels])


def _product(build: Builder, first: _Term, second: _Term, kept: str) -> _Term:
    """Multiply two terms, and sum over the labels that they share and nothing else needs."""
    if not _beyond(first.labels, kept):
        labels = _among("".join(dict.fromkeys(kept)), first.labels + second.labels)
        return _Term(build.op("Mul", _arranged(build, first, labels), _arranged(build, second, labels)), labels)
    first, second = _stretched(build, first, second, kept), _stretched(build, second, first, kept)
    swapped = _transposes(second, first, kept) < _transposes(first, second, kept)
    left, right = (second, first) if swapped else (first, second)
    batch, rows, inner, columns = _roles(left, right, kept)
    matrices = [_arranged(build, left, batch + rows + inner), _arranged(build, right, batch + inner + columns)]
    # Against a single matrix, MatMul itself runs over several dims of rows.
    row_groups = [1] * len(rows) if rows and not batch else [len(rows)]
    result = build.op(
        "MatMul",
        regrouped(build, matrices[0], *[1] * len(batch), *row_groups, len(inner)),
        regrouped(build, matrices[1], *[1] * len(batch), len(inner), len(columns)),
    )
    shape = sizes(build, result, range(len(batch)))
    shape += sizes(build, left.value, map(left.labels.index, rows))
    shape += sizes(build, right.value, map(right.labels.index, columns))
    return _Term(reshaped(build, result, shape), batch + rows + columns)


def _stretched(build: Builder, term: _Term, other: _Term, kept: str) -> _Term:
    """Expanded along each summed label whose dim may be 1 where the other term's is not: MatMul would not do that."""
    wanted: list[Size] = [1] * len(term.labels)
    for label in _beyond(_among(term.labels, other.labels), kept):
        own, theirs = term.labels.index(label), other.labels.index(label)
        dim = shape_of(build, term.value)[own]
        if dim != shape_of(build, other.value)[theirs] and not at_least(dim, 2):
            wanted[own] = size(build, other.value, theirs)
    if all(count == 1 for count in wanted):
        return term
    return _Term(build.op("Expand", term.value, vector(build, wanted)), term.labels)


def _roles(left: _Term, right: _Term, kept: str) -> tuple[str, str, str, str]:
    """The labels of the batch, the rows, the sum and the columns."""
    shared = _among(left.labels, right.labels)
    return _among(shared, kept), _beyond(left.labels, shared), _beyond(shared, kept), _beyond(right.labels, shared)


def _transposes(left: _Term, right: _Term, kept: str) -> int:
    batch, rows, inner, columns = _roles(left, right, kept)
    result = batch + rows + columns
    return (
        (left.labels != batch + rows + inner)
        + (right.labels != batch + inner + columns)
        + (not kept.startswith(result))
    )
