"""Sequences and optionals, which no TensorRT has, resolved to the tensors they hold.

Each sequence is brought to one of two forms, and its readers are answered from that: a SequenceConstruct where the
number of members is fixed, or else a SplitToSequence of one tensor.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir import Node, Value

from onnxfix.analysis import Facts
from onnxfix.ir.graph import attr, input_at, inputs, is_op, optional_input, produced_by, use_count
from onnxfix.passes.structure import bodies, loops, unroll
from onnxfix.passes.structure.loop_view import Loop, LoopEditor, State
from onnxfix.rewrite import Builder, Decline, Replacement, idioms, need, rule

_MOST_MEMBERS = 1024


class _Split(NamedTuple):
    """A SplitToSequence: pieces of one `size`, or of the listed `sizes`, which may lose the axis."""

    whole: Value
    axis: int
    size: int | Value
    sizes: Value | None
    drops_axis: bool


def _members(sequence: Value) -> list[Value] | None:
    maker = produced_by(bodies.skip_identities(sequence), "SequenceConstruct", "SequenceEmpty")
    return None if maker is None else inputs(maker)


def _cut(sequence: Value, build: Builder) -> _Split:
    if produced_by(bodies.skip_identities(sequence), "Loop"):
        raise Decline("its list comes from a Loop that does more than append to it, and that cannot be unrolled")
    node = need(produced_by(bodies.skip_identities(sequence), "SplitToSequence"), "its list is made at run time")
    whole, split = input_at(node, 0), optional_input(node, 1)
    axis = attr(node, "axis", 0) % idioms.rank_of(build, whole)
    if split is not None and idioms.rank_of(build, split):
        each = _only_value(split, build.facts)
        return _Split(whole, axis, each, None, False) if each else _Split(whole, axis, 0, split, False)
    known = build.facts.small_constant(split)
    size = 1 if split is None else split if known is None else int(known)
    # The standard ignores keepdims beside a size. ONNX Runtime heeds it, and PyTorch's `unbind` relies on that.
    return _Split(whole, axis, size, None, not attr(node, "keepdims", 1))


def _only_value(value: Value, facts: Facts) -> int | None:
    """The number that every element of an integer tensor is."""
    low, high = facts.bounds(value)
    return int(low) if low == high else None


def _position(node: Node, index: int, facts: Facts) -> int | None:
    known = facts.small_constant(optional_input(node, index))
    return None if known is None else int(known.item())


def _construct(build: Builder, members: list[Value], dtype: ir.DataType) -> Value:
    return build.op("SequenceConstruct", *members) if members else build.op("SequenceEmpty", dtype=dtype)


@rule("list-split-sequence", on=["SplitToSequence"])
def list_split_sequence(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write a SplitToSequence into a fixed number of pieces as a Split."""
    cut = _cut(node.outputs[0], build)
    readers = [use.node for use in node.outputs[0].uses()]
    picks = [reader for reader in readers if is_op(reader, "SequenceAt")]
    answered_directly = all(is_op(reader, "SequenceAt", "SequenceLength", "ConcatFromSequence") for reader in readers)
    if (cut.size == 1 and answered_directly) or any(_position(pick, 1, facts) is None for pick in picks):
        return None
    length = idioms.shape_of(build, cut.whole)[cut.axis]
    sizes: list[int] | Value | None = None
    if cut.sizes is not None:
        count, sizes = idioms.shape_of(build, cut.sizes)[0], idioms.cast(build, cut.sizes, ir.DataType.INT64)
    elif isinstance(cut.size, int) and isinstance(length, int) and length <= cut.size * _MOST_MEMBERS:
        sizes = [min(cut.size, length - start) for start in range(0, length, cut.size)]
        count = len(sizes)
    if sizes is None or not isinstance(count, int) or not 0 < count <= _MOST_MEMBERS:
        return None
    with bodies.unchecked(build):
        pieces = build.ops("Split", count, cut.whole, split=sizes, axis=cut.axis)
        if cut.drops_axis:
            pieces = [build.op("Squeeze", piece, axes=[cut.axis]) for piece in pieces]
        return build.op("SequenceConstruct", *pieces)


@rule("list-edited-sequence", on=["SequenceInsert", "SequenceErase"])
def list_edited_sequence(node: Node, facts: Facts, build: Builder) -> Replacement:
    """List the members of a sequence after one was inserted or erased at a fixed position."""
    members, inserts = _members(input_at(node, 0)), node.op_type == "SequenceInsert"
    if members is None or len(members) >= _MOST_MEMBERS:
        return None
    count, index = len(members), 2 if inserts else 1
    last = count if inserts else count - 1
    position = last if optional_input(node, index) is None else _position(node, index, facts)
    if position is None or not -count <= position <= last:
        raise Decline("its position is computed at run time, or out of range")
    if inserts:
        members.insert(position, changed := input_at(node, 1))
    else:
        changed = members.pop(position)
    with bodies.unchecked(build):
        return _construct(build, members, idioms.dtype_of(build, changed))


@rule("list-mapped-sequence", on=["SequenceMap"])
def list_mapped_sequence(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write out the body of a SequenceMap for each member."""
    if not (first := _members(input_at(node, 0))):
        return None
    columns = [[value] * len(first) if facts.of(value).container is None else _members(value) for value in inputs(node)]
    if any(column is None or len(column) != len(first) for column in columns):
        return None
    with bodies.unchecked(build):
        body = unroll.RepeatedBody(build, attr(node, "body"))
        results = [body.inline(row) for row in zip(*filter(None, columns), strict=True)]
        return [build.op("SequenceConstruct", *members) for members in zip(*results, strict=True)]


@rule("resolve-sequence-length", on=["SequenceLength"])
def resolve_sequence_length(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Count the members of a sequence from how it was made."""
    if (members := _members(input_at(node, 0))) is not None:
        return build.constant(len(members), ir.DataType.INT64)
    with bodies.unchecked(build):
        return _count(_cut(input_at(node, 0), build), build)


def _count(cut: _Split, build: Builder) -> Value:
    if cut.sizes is not None:
        return idioms.length(build, cut.sizes, 0)
    size = _size(cut, build)
    return build.op("Div", build.op("Add", idioms.length(build, cut.whole, cut.axis), build.op("Sub", size, 1)), size)


def _size(cut: _Split, build: Builder) -> Value:
    if isinstance(cut.size, int):
        return build.constant(cut.size, ir.DataType.INT64)
    return idioms.cast(build, cut.size, ir.DataType.INT64)


@rule("resolve-sequence-at", on=["SequenceAt"])
def resolve_sequence_at(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Take a member of a sequence from the tensors that the sequence was made of."""
    members, position = _members(input_at(node, 0)), _position(node, 1, facts)
    if members is not None and position is not None:
        return members[position] if -len(members) <= position < len(members) else None
    with bodies.unchecked(build):
        if members:
            if len({idioms.shape_of(build, member) for member in members}) > 1:
                raise Decline("its position is computed at run time, and the members differ in shape")
            return build.op("Gather", bodies.stack(build, members), bodies.scalar(build, input_at(node, 1)), axis=0)
        return _piece(_cut(input_at(node, 0), build), bodies.scalar(build, input_at(node, 1)), build)


def _from_the_front(build: Builder, position: Value, count: Value) -> Value:
    low, high = build.facts.bounds(position)
    index = idioms.cast(build, position, ir.DataType.INT64)
    if low >= 0:
        return index
    wrapped = build.op("Add", index, count)
    # The remainder of `wrapped` by `count`, in operators that every version takes for sizes.
    return wrapped if high < 0 else build.op("Sub", wrapped, build.op("Mul", build.op("Div", wrapped, count), count))


def _piece(cut: _Split, index: Value, build: Builder) -> Value:
    # PyTorch's repeat_interleave reads its one count back from a vector that it filled with it.
    if cut.size == 1 and build.facts.rank(cut.whole) == 1 and (only := _only_value(cut.whole, build.facts)):
        return build.constant(only if cut.drops_axis else [only], idioms.dtype_of(build, cut.whole))
    if cut.drops_axis or cut.size == 1:
        return build.op("Gather", cut.whole, index if cut.drops_axis else idioms.vector(build, [index]), axis=cut.axis)
    if cut.sizes is None:
        size = _size(cut, build)
        start = build.op("Mul", _from_the_front(build, index, _count(cut, build)), size)
    else:
        sizes = idioms.cast(build, cut.sizes, ir.DataType.INT64)
        size = build.op("Gather", sizes, index, axis=0)
        start = build.op("Sub", build.op("Gather", build.op("CumSum", sizes, 0), index, axis=0), size)
    return idioms.slice_axis(build, cut.whole, cut.axis, start, build.op("Add", start, size))


@rule("resolve-sequence-concat", on=["ConcatFromSequence"])
def resolve_sequence_concat(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Join the tensors that a sequence was made of."""
    axis, stacks = attr(node, "axis"), attr(node, "new_axis", 0)
    with bodies.unchecked(build):
        if members := _members(input_at(node, 0)):
            return bodies.stack(build, members, axis) if stacks else idioms.concat(build, members, axis)
        cut = _cut(input_at(node, 0), build)
        if not cut.drops_axis and not stacks and axis % idioms.rank_of(build, cut.whole) == cut.axis:
            return cut.whole
        if not cut.drops_axis and cut.size != 1:
            raise Decline("the number of pieces that it joins is known only at run time")
        rows = cut.whole if cut.drops_axis else build.op("Unsqueeze", cut.whole, axes=[cut.axis + 1])
        return (bodies.move_axis if stacks else bodies.joined)(build, rows, cut.axis, axis)


@rule("stack-appended-sequence", on=["Loop"])
def stack_appended_sequence(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Collect in a scan output what a Loop appends to a list, or else unroll a short Loop that carries a list.

    The first holds when each iteration adds one tensor of the same shape at one end, and does not read the list.
    """
    loop = Loop(node)
    lists = [state for state in loop.states if facts.of(state.initial).container is not None]
    if not lists or any(state.final is not None and state.final.is_graph_output() for state in lists):
        return None
    appended = {state: insert for state in lists if (insert := _only_insert(loop, state, facts)) is not None}
    if not appended:
        return unroll.unrolled(loop, build)
    with bodies.unchecked(build):
        with LoopEditor(loop, build) as new:
            for state in appended:
                del new.states[state]
            replaced, stacks = new.finish(new.twin(input_at(insert, 1)) for insert in appended.values())
        for (state, insert), stacked in zip(appended.items(), stacks, strict=True):
            earlier = [bodies.stack(build, members)] if (members := _members(state.initial)) else []
            if optional_input(insert, 2) is None:
                parts = [*earlier, stacked]
            else:
                parts = [build.op("Slice", stacked, [-1], [-idioms.TO_THE_END], [0], [-1]), *earlier]
            replaced[state.final] = build.op("SplitToSequence", idioms.concat(build, parts, 0), axis=0, keepdims=0)
    return [replaced.get(value) for value in node.outputs]


def _only_insert(loop: Loop, state: State, facts: Facts) -> Node | None:
    """The node by which each iteration adds to a list, if a scan output can stand for that list."""
    insert, earlier = produced_by(state.after, "SequenceInsert"), _members(state.initial)
    if insert is None or earlier is None or insert.inputs[0] is not state.before:
        return None
    at_an_end = optional_input(insert, 2) is None or _position(insert, 2, facts) == 0
    if not at_an_end or use_count(state.before) != 1 or use_count(state.after) != 1:
        return None
    piece = input_at(insert, 1)
    if earlier and not loops.runs_at_least_once(loop, facts):  # A scan output of no iterations has no shape.
        return None
    readers = [use.node for use in state.final.uses()] if state.final else []
    if any(
        is_op(reader, "ConcatFromSequence") and attr(reader, "new_axis") and reader.graph is loop.node.graph
        for reader in readers
    ):
        return insert  # Stacking them fails unless their shapes are equal.
    alike = all(facts.shape(member) == facts.shape(piece) for member in earlier)
    return insert if alike and loops.has_steady_shape(loop, piece, facts) else None


@rule("resolve-optional", on=["OptionalGetElement", "OptionalHasElement"])
def resolve_optional(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Answer whether an optional holds something, and what, from how it was made."""
    held = optional_input(node, 0)
    if held is not None and (maker := produced_by(bodies.skip_identities(held), "Optional")) is not None:
        held = optional_input(maker, 0)
    elif held is not None and facts.dtype(held) is None and _members(held) is None:
        return None
    return held if node.op_type == "OptionalGetElement" else build.constant(np.array(held is not None))
