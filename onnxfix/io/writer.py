"""Write a model one tensor at a time: as one file if it fits, or else with a data file beside it."""

from __future__ import annotations

import contextlib
import filecmp
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir

from onnxfix.errors import OutputError
from onnxfix.io import atomic, copying, limits, wire
from onnxfix.io.decode import DATA_FILES
from onnxfix.io.encode import encode
from onnxfix.io.tensors import byte_size, inference_may_read, write_raw
from onnxfix.text import quoted

# Page-aligned tensors can be mapped by whatever loads them.
_ALIGNMENT = 4096


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """The model with all its weights in memory."""
    return encode(model, _store_inline)


def write_model(model: ir.Model, path: str | os.PathLike[str]) -> None:
    with stage(model, path) as staged:
        staged.commit()


@dataclass
class Staged:
    """A complete model at `path`, which nothing outside sees until `commit`."""

    path: Path
    # The name of its external data file, if it has one.
    data_name: str | None
    _target: Path

    def commit(self) -> None:
        """Put the model in place. Its data goes first, under a name that nothing else uses, so one rename decides."""
        with atomic.writing(self._target):
            data = self._target.with_name(self.data_name) if self.data_name else None
            if data is None or _same_content(self.path.with_name(data.name), data):
                atomic.publish(self.path, self._target)
                return
            if os.path.lexists(data):
                raise OutputError(f"{quoted(str(data))} appeared while the model was being written. Try again.")
            try:
                atomic.publish(self.path.with_name(data.name), data, like=self._target)
                atomic.publish(self.path, self._target)
            finally:
                if self.path.exists():
                    data.unlink(missing_ok=True)


@contextlib.contextmanager
def stage(
    model: ir.Model, path: str | os.PathLike[str], single_file: bool = False, will_run: bool = True
) -> Iterator[Staged]:
    """Write a model beside `path` under a temporary name, and remove it afterwards unless it was committed.

    With `single_file`, a model that would need external data is an OutputError. The weights of one that
    `will_run` stay in the page cache.
    """
    pieces, size = _pieces(model)
    fits = size <= limits.MAX_FILE_BYTES
    with contextlib.ExitStack() as stack:
        with atomic.writing(path):
            # Data is looked for beside the name that a model is opened by, so then a link is replaced.
            target = atomic.destination(path, follow_link=fits)
            if Path(os.path.realpath(target)) in model.graph.meta.get(DATA_FILES, ()):
                raise OutputError(
                    f"Cannot write {quoted(os.fspath(path))}: it holds the input's weights. Choose another name."
                )
            if not fits and (single_file or atomic.is_stream(target)):
                raise OutputError(
                    f"Cannot write {quoted(os.fspath(path))} as one file: the model has {size / 2**30:.1f} GiB, "
                    "and an ONNX file holds 2 GiB at most. Cut it into parts with --inputs and --outputs."
                )
            staged = Staged(stack.enter_context(atomic.workspace(target)) / target.name, None, target)
            if fits:
                _write_pieces(pieces, staged.path, cached=will_run)
            else:
                staged.data_name = _write_with_data(model, staged.path, target, cached=will_run)
        del pieces
        yield staged


def _size(tensor: ir.TensorProtocol) -> int:
    return byte_size(tensor.dtype, tensor.shape.numpy())


def _store_inline(proto: onnx.TensorProto, tensor: ir.TensorProtocol) -> None:
    proto.raw_data = tensor.tobytes()


def _pieces(model: ir.Model) -> tuple[list[bytes | ir.TensorProtocol], int]:
    """The single file as bytes and the large tensors between them, and its size. No large tensor is read."""
    mark = os.urandom(16)  # Nothing in a model can be mistaken for it, and it never reaches the file.
    large: list[ir.TensorProtocol] = []

    def store(proto: onnx.TensorProto, tensor: ir.TensorProtocol) -> None:
        if _size(tensor) < limits.LARGE_TENSOR:
            _store_inline(proto, tensor)
        else:
            proto.raw_data = mark + str(len(large)).encode()
            large.append(tensor)

    def lookup(index: bytes) -> tuple[ir.TensorProtocol, int]:
        return large[int(index)], _size(large[int(index)])

    return wire.splice(encode(model, store).SerializeToString(), mark, lookup)


def _write_pieces(pieces: Iterable[bytes | ir.TensorProtocol], path: Path, cached: bool) -> None:
    with copying.create(path, cached) as file:
        for piece in pieces:
            if isinstance(piece, bytes):
                file.write(piece)
            else:
                _write_tensor(piece, file)


def _write_tensor(tensor: ir.TensorProtocol, file: copying.ModelFile) -> None:
    start = file.size
    write_raw(tensor, file)
    if (written := file.size - start) != _size(tensor):
        raise ValueError(f"tensor {tensor.name!r} gave {written} bytes, but its type and shape need {_size(tensor)}")


def _write_with_data(model: ir.Model, path: Path, target: Path, cached: bool) -> str:
    """Write the model at `path` and its data beside it, and return the data file's name."""
    placed: list[tuple[onnx.TensorProto, int, int]] = []
    unnamed = path.with_name("unnamed" if path.name != "unnamed" else "data")
    with copying.create(unnamed, cached) as file:

        def store(proto: onnx.TensorProto, tensor: ir.TensorProtocol) -> None:
            if inference_may_read(tensor.dtype, _size(tensor)):
                _store_inline(proto, tensor)
            else:
                file.write(bytes(-file.size % _ALIGNMENT))
                placed.append((proto, file.size, _size(tensor)))
                _write_tensor(tensor, file)

        proto = encode(model, store)
    name = _data_name(unnamed, target)
    unnamed.rename(path.with_name(name))
    for tensor, offset, length in placed:
        wire.refer(tensor, name, offset, length)
    path.write_bytes(proto.SerializeToString())
    return name


def _data_name(data: Path, target: Path) -> str:
    """The first of OUT.data, OUT.2.data... that is free or holds these very bytes.

    A data file is never overwritten: the input, the old output or a copy of either may depend on it.
    """
    # onnx refuses a location that has two dots in a row or is not UTF-8, and reads no file for a leading "#".
    stem = re.sub(r"\.(?=\.|$)|^#|[\\:\ud800-\udfff]", "_", target.name)
    names = (f"{stem}.data" if number == 1 else f"{stem}.{number}.data" for number in itertools.count(1))
    paths = map(target.with_name, names)
    return next(path.name for path in paths if not os.path.lexists(path) or _same_content(data, path))


def _same_content(new: Path, old: Path) -> bool:
    """onnx loads no linked data file, so one of those never counts."""
    plain = old.is_file() and not old.is_symlink() and old.stat().st_nlink == 1
    return plain and filecmp.cmp(new, old, shallow=False)
