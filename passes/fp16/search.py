"""Find few nodes to keep in FP32 so that the outputs are accurate enough."""

from __future__ import annotations

import bisect
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

_T = TypeVar("_T")
_RETURN_TRIALS = 24


def fewest_to_keep(suspects: Sequence[_T], is_enough: Callable[[Collection[_T]], bool]) -> list[_T]:
    """`suspects` come likeliest first, and keeping them all is enough. Each call of `is_enough` runs the model.

    The result is one that `is_enough` accepted, or all of them: error need not fall steadily as more are kept.
    """
    failing, count = -1, 0
    while count < len(suspects) and not is_enough(suspects[:count]):
        failing, count = count, min(max(4 * count, 2), len(suspects))
    between = range(failing + 1, count)
    count = failing + 1 + bisect.bisect_left(between, True, key=lambda size: is_enough(suspects[:size]))
    kept = list(suspects[:count])

    # The order was a guess, so try to hand back ever smaller parts. The last one is known to be needed.
    parts = deque([kept[:-1]] if len(kept) > 1 else [])
    for _ in range(_RETURN_TRIALS):
        if not parts:
            break
        part = parts.popleft()
        returned = set(part)
        rest = [item for item in kept if item not in returned]
        if is_enough(rest):
            kept = rest
        elif middle := len(part) // 2:
            parts += [part[middle:], part[:middle]]
    return kept
