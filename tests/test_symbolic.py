"""The algebra against plain integers."""

import operator
import random
from fractions import Fraction

import pytest

from onnxfix.analysis import symbolic
from onnxfix.analysis.symbolic import Symbol, at_least, bounds, ceil_divide, evaluate, maximum, minimum, ratio, variable
from tests.helpers import LONG

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, operator.floordiv),
    (operator.floordiv, operator.floordiv),
    (operator.mod, operator.mod),
    (ceil_divide, lambda a, b: -(-a // b)),
    (minimum, min),
    (maximum, max),
]


def dim(serial=0, low=1):
    return variable(Symbol(serial, f"d{serial}", "input", low, 2**31 - 1))


def random_expression(rng, leaves, depth):
    """An expression, and the plain function of the sizes that it should equal."""
    if depth == 0 or rng.random() < 0.15:
        if rng.random() < 0.45:
            number = rng.choice([-7, -2, -1, 1, 2, 2, 3, 4, 8, 32])
            return number, lambda sizes: number
        leaf = rng.choice(leaves)
        return variable(leaf), lambda sizes: sizes[leaf]
    ours, plain = rng.choice(OPERATIONS)
    (left, left_value), (right, right_value) = (random_expression(rng, leaves, depth - 1) for _ in range(2))
    return ours(left, right), lambda sizes: plain(left_value(sizes), right_value(sizes))


def test_random_expressions_equal_plain_arithmetic_and_stay_within_their_bounds():
    rng, compared = random.Random(0), 0
    leaves = [Symbol(0, "a", "input", 1, 2**31 - 1), Symbol(1, "b", "input", 1, 40), Symbol(2, "c", "data", -9, 9)]
    for _ in range(30_000 if LONG else 1_000):
        try:
            expression, plain = random_expression(rng, leaves, rng.randint(1, 4))
        except ZeroDivisionError:
            continue
        low, high = bounds(expression)
        for _ in range(8):
            sizes = {leaf: rng.randint(leaf.low, min(leaf.high, rng.choice([9, 100, 10**6]))) for leaf in leaves}
            try:
                expected = plain(sizes)
            except ZeroDivisionError:
                continue
            assert evaluate(expression, sizes) == expected, (expression, sizes)
            assert low <= expected <= high, (expression, sizes)
            compared += 1
    assert compared > 5_000


def test_five_strides_of_two_are_one_of_thirty_two():
    height = reduced = dim()
    for _ in range(5):
        reduced = (reduced + 1 - 3) // 2 + 1

    assert reduced == height // 32
    assert ratio(2 * reduced, reduced) == 2


def test_half_doubled_is_not_the_whole():
    height = dim()

    assert ratio(height, ceil_divide(height, 2)) is None
    assert bounds(height - height // 2 * 2) == (0, 1)


def test_ratios_and_quotients_of_products():
    batch, length = dim(0), dim(1)

    assert ratio(3 * batch, 2 * batch) == Fraction(3, 2)
    assert (batch * (length + 2) * 12) // (batch * 4) == 3 * length + 6
    assert symbolic.exact_quotient(batch * length + 1, batch) is None


@pytest.mark.parametrize(("low", "shown"), [(1, True), (0, False)])
def test_a_comparison_is_shown_only_within_the_range(low, shown):
    assert at_least(minimum(dim(low=low), 10), 1) is shown


def test_a_result_that_cannot_be_empty_narrows_its_symbol():
    height = dim()

    symbolic.require_at_least((height + 3) // 32 - 1, 1)

    assert bounds(height)[0] == 61


def test_bounds_that_were_asked_for_before_a_narrowing_follow_it():
    height = dim()
    rows = symbolic.minimum(height // 2, 40) + 1
    assert bounds(rows)[0] == 1

    symbolic.require_at_least(height, 20)

    assert bounds(rows)[0] == 11
