"""Choose an optimization profile: from the stated ranges, else the samples, else the metadata, else by a guess."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from onnx_ir import Value

from onnxfix.analysis.accepted import AcceptedSizes, Sizes
from onnxfix.analysis.facts import Facts
from onnxfix.analysis.inputs import InputDim
from onnxfix.analysis.metadata import Suggested, recorded_sizes
from onnxfix.analysis.records import INT32_MAX
from onnxfix.report.profile import Profile, Source
from onnxfix.text import listed, quoted

_GUESSES = {
    "batch": (1, 1, 4),
    "image side": (224, 416, 640),
    "audio": (1, 16_000, 80_000),
    "cache": (0, 128, 256),
    "new tokens": (1, 1, 256),  # From one step of a decoder to a prompt.
    "length": (1, 128, 512),
    "other": (1, 16, 64),
}
_AUDIO = re.compile(r"audio|wav|samples|speech|signal|pcm|input_values", re.IGNORECASE)
_SIDE = re.compile(r"height|width|^[hw]$", re.IGNORECASE)
_POINTS = ("min", "opt", "max")


def suggest_profile(facts: Facts) -> Profile | None:
    """None for a model without dynamic dims."""
    dims = list(facts.input_dims().values())
    return choose_profile(dims, AcceptedSizes(facts), recorded_sizes(facts.model, dims)) if dims else None


def choose_profile(dims: Sequence[InputDim], accepted: AcceptedSizes, recorded: Mapping[str, Suggested]) -> Profile:
    wanted = {dim.label: _wanted(dim, dims, recorded.get(dim.label)) for dim in dims}
    limits = {dim.label: (dim.low, dim.high) for dim in dims}
    points: list[Sizes] = [{}, {}, {}]
    notes, shown = [], accepted.complete
    for at in (1, 0, 2):  # The usual sizes first: they limit the other two.
        goal = {label: sizes[at] for label, sizes in wanted.items()}
        stated = {dim.label: size for dim in dims if (size := dim.given[at]) is not None}
        within = {
            label: (max(low, points[1][label]) if at == 2 else low, min(high, points[1][label]) if at == 0 else high)
            for label, (low, high) in limits.items()
        }
        exact = goal if stated.keys() == goal.keys() and not accepted.refusal_of(goal) else None
        exact = exact or accepted.nearest(goal, within | {label: (size, size) for label, size in stated.items()})
        found = exact or accepted.nearest(goal, within)
        points[at], shown = found or points[1] or goal, shown and bool(found or points[1])
        if moved := [label for label, size in stated.items() if points[at][label] != size]:
            instead = listed(f"{quoted(label)} at {points[at][label]:,}" for label in moved)
            reason = accepted.refusal_of(stated) or "the other dims leave no room for it"
            notes.append(f"The model does not accept --{_POINTS[at]}-shapes: {reason}. The profile has {instead}.")
    smallest, usual, largest = (shapes_at(dims, point) for point in points)
    return Profile(smallest, usual, largest, _source(dims, recorded), shown, notes)


def shapes_at(dims: Sequence[InputDim], sizes: Sizes) -> dict[str, list[int]]:
    """The shape of each dynamic input."""
    found: dict[str, list[int]] = {}
    for dim in dims:
        for value, axis in dim.places:
            fixed = [size if isinstance(size, int) else 0 for size in value.shape or ()]
            found.setdefault(value.name or "", fixed)[axis] = sizes[dim.label]
    return found


def kind_of(dim: InputDim, dims: Sequence[InputDim]) -> str:
    """What a dim most likely counts: a key of `_GUESSES`."""
    value, axis = dim.places[0]
    rank = len(value.shape or ())
    named = [other for other in dims if "batch" in other.label.lower()]
    if any(dim is other for other in named) or (not named and axis == 0 and rank > 1):
        return "batch"
    if dim.may_be_empty and axis > 0:
        return "cache"
    is_tokens = value.dtype is not None and value.dtype.is_integer() and rank <= 2
    of_an_encoder = any(len(other.shape or ()) > 2 for other, _ in dim.places) or "encoder" in dim.label
    if is_tokens and not of_an_encoder and any(other.may_be_empty for other in dims):
        return "new tokens"
    dynamic = [not isinstance(size, int) for size in value.shape or ()][1:]
    has_two_sides = dynamic in ([False, True, True], [True, True, False]) and _has_colours(value)
    if rank == 4 and axis > 0 and (has_two_sides or (all(dynamic) and _SIDE.search(dim.label))):
        return "image side"
    if not is_tokens and axis == rank - 1 <= 2 and _AUDIO.search(f"{dim.label} {value.name}"):
        return "audio"
    return "length" if rank <= 3 or sum(dynamic) == 1 else "other"


def _has_colours(value: Value) -> bool:
    return any(size in (1, 3, 4) for size in (value.shape or ())[1::2])


def _wanted(dim: InputDim, dims: Sequence[InputDim], recorded: Suggested | None) -> list[int]:
    """Each size from its best source. Those from a worse one make way for them."""
    kind = kind_of(dim, dims)
    sources: list[Suggested] = [dim.given[:3], _from_samples(dim, kind), recorded or [], [*_GUESSES[kind]]]
    chosen: list[int | None] = [None] * 3
    for source in sources:
        for at, size in enumerate(source):
            if chosen[at] is None and size is not None:
                if source is sources[-1] and kind == "image side" and at == 0:
                    size = min(size, (chosen[1] or INT32_MAX) // 2 or 1)
                before, after = ([n for n in part if n is not None] for part in (chosen[:at], chosen[at + 1 :]))
                chosen[at] = min([max([size, *before]), *after])
    return [size or 0 for size in chosen]


def _from_samples(dim: InputDim, kind: str) -> Suggested:
    """Images come at the size that the network is run at. Batches and lengths vary beyond what a few samples show."""
    seen = sorted(size for size in dim.given[3:] if size is not None)
    if not seen:
        return [None] * 3
    if kind in ("image side", "other"):
        return [seen[0], seen[len(seen) // 2], seen[-1]]
    least, _, most = _GUESSES[kind]
    return [min(seen[0], least), seen[len(seen) // 2], max(seen[-1], most)]


def _source(dims: Sequence[InputDim], recorded: Mapping[str, Suggested]) -> Source:
    if any(size is not None for dim in dims for size in dim.given[:3]):
        return "stated"
    if any(dim.known_sizes for dim in dims):
        return "samples"
    return "metadata" if any(sizes[1] or sizes[2] for sizes in recorded.values()) else "guess"
