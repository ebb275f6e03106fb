"""Where a model's weights lie: in its own file, in data files beside it, or in a zip."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, ClassVar, NamedTuple

from onnx import TensorProto

from onnxfix.errors import InputError
from onnxfix.io import wire
from onnxfix.io.limits import Unusable, invalid
from onnxfix.text import quoted

_CHUNK = 2**18  # Stays in the processor's cache between its reading and its writing.
_SHA1 = re.compile("[0-9a-f]{40}")
# Open files for one model, and for all. Windows cannot replace a file that is open.
_HELD_BY_A_MODEL = 16 if os.name == "posix" else 0
_HELD_IN_ALL = 64


class DataFile:
    """A file that tensors are read from later. If its content has changed by then, reading is an error.

    One that is held open may be replaced or deleted meanwhile. Descriptors are few and a model can have a file
    for each tensor, so only the latest are held; the rest are opened for each read.
    """

    _held: ClassVar[deque[weakref.ref[DataFile]]] = deque()

    def __init__(self, path: Path, hold: bool) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._file = self._open()
        self._release = weakref.finalize(self, self._file.close)
        self.stamp = stamp_of(self._file.fileno())
        self.size = self.stamp[0]
        if not hold:
            self._release()
            return
        self._held.append(weakref.ref(self))
        if len(self._held) > _HELD_IN_ALL and (oldest := self._held.popleft()()):
            with oldest._lock:
                oldest._release()

    def _open(self) -> BinaryIO:
        return open(self.path, "rb")

    def read(self, offset: int, length: int) -> bytes:
        try:
            with self.opened() as file:
                file.seek(offset)
                data = file.read(length)
        except OSError as error:
            raise self._unreadable(error) from None
        if len(data) != length:
            raise changed_in_use(str(self.path))
        return data

    @contextlib.contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """The file, for reads that count only if it is unchanged after them."""
        with self._lock:
            try:
                holder = self._open() if self._file.closed else contextlib.nullcontext(self._file)
            except OSError as error:
                raise self._unreadable(error) from None
            with holder as file:
                yield file
                if stamp_of(file.fileno()) != self.stamp:
                    raise changed_in_use(str(self.path))

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"Cannot read weights from {quoted(str(self.path))}: {error.strerror}.")

    def __deepcopy__(self, memo: object) -> DataFile:
        return self


def changed_in_use(name: str | None) -> InputError:
    return InputError(f"{quoted(name)} changed while it was in use. Try again once it is complete.")


def stamp_of(file: int | Path) -> tuple[int, int, int]:
    """What differs once a file has been written to or replaced."""
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns, status.st_ino


class Region(NamedTuple):
    """One tensor's bytes."""

    file: DataFile
    offset: int
    length: int
    typed: bool = False

    def read(self) -> bytes:
        return self.file.read(self.offset, self.length)

    def chunks(self) -> Iterator[bytes]:
        for done in range(0, self.length, _CHUNK):
            yield self.file.read(self.offset + done, min(_CHUNK, self.length - done))


_digests: dict[object, str] = {}  # A run reads its model several times, and a file may hold many tensors.


def _sha1(region: Region) -> str:
    key = (region.file.path, region.file.stamp, region.offset, region.length)
    if key not in _digests:
        digest = hashlib.sha1(usedforsecurity=False)
        for chunk in region.chunks():
            digest.update(chunk)
        _digests[key] = digest.hexdigest()
    return _digests[key]


class Storage:
    """Follows a model's external references, and checks their place and length.

    `path` is None for a model in memory. `members` gives the offset and size of each file in a zip.
    """

    def __init__(self, path: Path | None, members: Mapping[str, tuple[int, int]] | None = None) -> None:
        self._path = path
        self._members = members
        self._files: dict[Path, DataFile] = {}
        self._by_location: dict[str, Region] = {}

    @property
    def locations(self) -> list[str]:
        """The data files seen so far, as the model names them."""
        return [location for location in self._by_location if not location.startswith("\0")]

    @property
    def data_files(self) -> frozenset[Path]:
        """Their real paths."""
        own = self._path and self._path.resolve()
        return frozenset(path for path in self._files if path != own)

    def region(self, tensor: TensorProto, size: int) -> Region:
        """Where an external tensor of `size` bytes lies."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        name, location = quoted(os.fsdecode(tensor.name)), os.fsdecode(entries.get("location", ""))
        try:
            offset, length = int(entries.get("offset") or 0), int(entries.get("length") or 0)
        except ValueError:
            offset = length = -1
        if offset < 0 or length < 0 or not location:
            raise invalid(f"tensor {name} is stored externally, without a usable location, offset and length")
        if length not in (0, size):
            raise invalid(f"tensor {name} holds {length:,} bytes, but its type and shape need {size:,}")
        if location not in self._by_location:
            self._by_location[location] = self._whole(location)
        whole = self._by_location[location]
        if offset + size > whole.length:
            if whole.file.read(whole.offset, min(whole.length, 23)) == b"version https://git-lfs":
                raise Unusable(f"has its weights in {quoted(location)}, a Git LFS pointer. Run `git lfs pull`.")
            raise Unusable(
                f"has its external weights in {quoted(location)}, which is cut short: it has {whole.length:,} "
                f"bytes, and tensor {name} ends at byte {offset + size:,}. Copy or download that file again."
            )
        region = Region(whole.file, whole.offset + offset, size, location == wire.IN_TYPED_FIELD)
        # ONNX asks for the SHA-1 of the whole file. That of the tensor's own bytes shows just as much.
        checksum = os.fsdecode(entries.get("checksum", "")).lower()
        if _SHA1.fullmatch(checksum) and checksum not in map(_sha1, (whole, region)):
            raise Unusable(
                f"has its external weights in {quoted(location)}, which does not match the checksum that it gives "
                f"for tensor {name}. Copy or download the data file that belongs to this model."
            )
        return region

    def _whole(self, location: str) -> Region:
        if self._path is None:
            raise Unusable(
                f"has external weights in {quoted(location)} that are not loaded. "
                "Pass the model's path instead, or load it with its external data."
            )
        if location in (wire.IN_RAW_DATA, wire.IN_TYPED_FIELD):
            file = self._file(self._path.resolve())
            return Region(file, 0, file.size)
        if self._members is not None:
            if location not in self._members:
                raise Unusable(f"is missing its external weights {quoted(location)}. Export it again.")
            return Region(self._file(self._path.resolve()), *self._members[location])
        try:
            file = self._file(_find(self._path, location))
        except OSError as error:
            raise Unusable(f"has external weights {quoted(location)} that cannot be read: {error.strerror}.") from None
        return Region(file, 0, file.size)

    def _file(self, path: Path) -> DataFile:
        if path not in self._files:
            self._files[path] = DataFile(path, hold=len(self._files) < _HELD_BY_A_MODEL)
        return self._files[path]


def _find(model: Path, location: str) -> Path:
    """A data file's real path, which must lie in the model's folder.

    A linked model has two folders: a Hugging Face cache links both model and data to one folder of blobs.
    """
    outside = Unusable(
        f"has external weights {quoted(location)} outside its own folder, where onnxfix does not read. "
        "Copy the data file beside the model (a link is not enough), or export the model again."
    )
    spelled = PureWindowsPath(location)  # Knows both separators, and drives.
    if "\0" in location or spelled.drive or spelled.root or ".." in spelled.parts:
        raise outside
    folders = (model.parent.resolve(), model.resolve().parent)
    on_disk = os.fsdecode(location.encode("utf-8", "surrogateescape"))  # A location is UTF-8, whatever the locale.
    for folder in folders:
        path = Path(os.path.realpath(folder / on_disk))
        if not any(path.is_relative_to(allowed) for allowed in folders):
            raise outside
        if path.exists():
            if not stat.S_ISREG(path.stat().st_mode):
                raise Unusable(f"has external weights {quoted(location)}, but that is not a file. Export it again.")
            return path
    raise Unusable(
        f"is missing its external weights: there is no {quoted(location)} beside it. "
        "Copy that file from where the model came from into the same folder."
    )
