"""Just enough of the protocol buffer wire format to step around the weights.

`strip_weights` reads a model but for its large tensors, and `splice` puts such tensors into a serialised one.
The protobuf library does all other decoding and encoding.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import BinaryIO, TypeVar

from onnx import TensorProto

from onnxfix.io import limits

_T = TypeVar("_T")

# Stand as the `location` of a tensor whose bytes lie in the model's own file. No real path holds a NUL.
IN_RAW_DATA, IN_TYPED_FIELD = "\0raw", "\0typed"

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5

# The fields, by number, that lead from a model to its tensors.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}
_DATA_TYPE, _FLOAT_DATA, _RAW_DATA, _DOUBLE_DATA = 2, 4, 9, 10
_STORAGE_FIELDS = {_FLOAT_DATA, 5, 6, 7, _RAW_DATA, _DOUBLE_DATA, 11, 13}
# Packed floats lie in the file exactly as raw_data would.
_PACKED_TYPES = {
    _FLOAT_DATA: (TensorProto.FLOAT, TensorProto.COMPLEX64),
    _DOUBLE_DATA: (TensorProto.DOUBLE, TensorProto.COMPLEX128),
}


class WireError(Exception):
    """The bytes are no protocol buffer."""


class Truncated(WireError):
    """A field runs past the end of what holds it."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def header(field: int, length: int) -> bytes:
    """What precedes a string or message of this length."""
    return varint(field << 3 | _DELIMITED) + varint(length)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise WireError


def fields(file: BinaryIO, at: int, end: int) -> Iterator[tuple[int, bool, int, int, int]]:
    """Each field of a message: its number, whether it has a length, and where it, its payload and the next start."""
    while at < end:
        file.seek(at)
        head = file.read(20)
        try:
            tag, payload = _read_varint(head, 0)
            kind = tag & 7
            if tag < 8:
                raise WireError
            if kind == _DELIMITED:
                length, payload = _read_varint(head, payload)
            elif kind == _VARINT:
                length = _read_varint(head, payload)[1] - payload
            elif kind in (_FIXED32, _FIXED64):
                length = 4 if kind == _FIXED32 else 8
            else:
                raise WireError
        except IndexError:
            raise Truncated(at + len(head) + 1) from None
        stop = at + payload + length
        if stop > end:
            raise Truncated(stop)
        yield tag >> 3, kind == _DELIMITED, at, at + payload, stop
        at = stop


def strip_weights(file: BinaryIO, start: int, end: int, *, smallest: int = limits.LARGE_TENSOR) -> bytes:
    """The model in this range, its large tensors turned into references to where they lie in the file.

    Messages under `smallest` bytes are copied unseen.
    """
    return b"".join(_Stripper(file, smallest).message("model", start, end, 0))


class _Stripper:
    def __init__(self, file: BinaryIO, smallest: int) -> None:
        self._file = file
        self._smallest = smallest
        self._bytes = self._nodes = self._entries = 0

    def message(self, kind: str, start: int, end: int, depth: int) -> list[bytes]:
        if kind == "tensor":
            return self._tensor(start, end)
        if depth > limits.MAX_NESTING + 1:
            raise limits.too_deep()
        children = _CHILDREN[kind]
        pieces = []
        copied = start
        for number, delimited, at, payload, stop in fields(self._file, start, end):
            child = children.get(number) if delimited else None
            self._count(child)
            if child and stop - payload >= self._smallest:
                try:
                    inner = self.message(child, payload, stop, depth + (child == "graph"))
                except Truncated:
                    raise WireError from None  # The file is all there, so this length is wrong.
                pieces += [self._copy(copied, at), header(number, sum(map(len, inner))), *inner]
                copied = stop
        return [*pieces, self._copy(copied, end)]

    def _tensor(self, start: int, end: int) -> list[bytes]:
        data_type, storage = 0, None
        for field in fields(self._file, start, end):
            number, delimited, _, payload, stop = field
            self._count(None)
            if number == _DATA_TYPE and not delimited:
                data_type = _read_varint(self._copy(payload, stop) + b"\0", 0)[0]
            elif number in _STORAGE_FIELDS:
                if storage or not delimited:  # In pieces, which only the library can join.
                    return [self._copy(start, end)]
                storage = field
        if storage:
            number, _, at, payload, stop = storage
            as_raw = number == _RAW_DATA or data_type in _PACKED_TYPES.get(number, ())
            if as_raw and stop - payload >= limits.LARGE_TENSOR:
                reference = TensorProto()
                refer(reference, IN_RAW_DATA if number == _RAW_DATA else IN_TYPED_FIELD, payload, stop - payload)
                return [self._copy(start, at), self._copy(stop, end), reference.SerializeToString()]
        return [self._copy(start, end)]

    def _count(self, child: str | None) -> None:
        self._entries += 1
        self._nodes += child == "node"
        if self._nodes > limits.MAX_NODES:
            raise limits.too_many_nodes()
        if self._entries > limits.MAX_ENTRIES:
            raise limits.exceeded(f"more than {limits.MAX_ENTRIES:,} nodes, tensors and annotations")

    def _copy(self, start: int, end: int) -> bytes:
        self._bytes += end - start
        if self._bytes > limits.MAX_STRUCTURE_BYTES:
            raise limits.exceeded(f"more than {limits.MAX_STRUCTURE_BYTES >> 20:,} MiB besides its raw weights")
        self._file.seek(start)
        return self._file.read(end - start)


def refer(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    """Make a tensor point at external data."""
    del tensor.external_data[:]
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def splice(message: bytes, mark: bytes, lookup: Callable[[bytes], tuple[_T, int]]) -> tuple[list[bytes | _T], int]:
    """Cut a serialised message where a field's payload starts with `mark`, and set the lengths around it right.

    `lookup` gets the rest of that payload and returns what stands there instead, with its size.
    The result is the pieces in order, and their total size.
    """
    file = io.BytesIO(message)

    def cut(start: int, end: int) -> tuple[list[bytes | _T], int]:
        pieces: list[bytes | _T] = []
        copied, size = start, end - start
        marked = message.find(mark, start, end)
        for number, _, at, payload, stop in fields(file, start, end):
            if marked < 0:
                break
            if marked >= stop:
                continue
            inner: list[bytes | _T]
            if marked == payload:
                item, length = lookup(message[payload + len(mark) : stop])
                inner = [item]
            else:
                inner, length = cut(payload, stop)
            head = header(number, length)
            pieces += [message[copied:at] + head, *inner]
            size += len(head) + length - (stop - at)
            copied, marked = stop, message.find(mark, stop, end)
        return [*pieces, message[copied:end]], size

    return cut(0, len(message))
