"""Tensors that leave their values where they are until asked, and check their size first."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import SparseTensorProto, TensorProto

from onnxfix.io import limits
from onnxfix.io.copying import ModelFile
from onnxfix.io.limits import invalid
from onnxfix.io.storage import Region, Storage
from onnxfix.io.strings import name_of, props_of, text_of
from onnxfix.ir.internals import TensorBase
from onnxfix.text import quoted

_COMPLEX = (ir.DataType.COMPLEX64, ir.DataType.COMPLEX128)
_TYPED_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "string_data")


class StoredTensor(TensorBase):
    """A tensor in a file or in a TensorProto. It caches nothing, and renaming it leaves the proto alone."""

    __slots__ = ("_dims", "_dtype", "_shape", "_source", "typed")

    def __init__(self, proto: TensorProto, dtype: ir.DataType, source: Region | TensorProto, typed: bool) -> None:
        super().__init__(name_of(proto.name), text_of(proto.doc_string), props_of(proto.metadata_props))
        self._dtype = dtype
        self._dims = tuple(proto.dims)
        self._shape = ir.Shape(self._dims, frozen=True)
        self._source = source
        self.typed = typed

    @property
    def dtype(self) -> ir.DataType:  # type: ignore[override]
        return self._dtype

    @property
    def shape(self) -> ir.Shape:  # type: ignore[override]
        return self._shape

    @property
    def size(self) -> int:
        return math.prod(self._dims)

    @property
    def raw(self) -> Region | TensorProto:
        return self._source

    def numpy(self) -> NDArray[Any]:
        if self._dtype.bitwidth >= 8:
            return np.frombuffer(self.tobytes(), self._dtype.numpy().newbyteorder("<")).reshape(self._dims)
        packed = TensorProto(data_type=self._dtype, dims=self._dims, raw_data=self.tobytes())
        return ir.serde.TensorProtoTensor(packed).numpy()

    def tobytes(self) -> bytes:
        if isinstance(self._source, Region):
            return self._source.read()
        return ir.serde.TensorProtoTensor(self._source).tobytes() if self.typed else self._source.raw_data

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asarray(self.numpy(), dtype)
        return array.copy() if copy else array

    def __dlpack__(self, *, stream: Any = None) -> Any:
        return self.numpy().__dlpack__(stream=stream)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()

    def __repr__(self) -> str:
        return f"{self._repr_base()}(name={self.name!r})"


def stored_raw(tensor: ir.TensorProtocol) -> bool:
    """False for a tensor read from a typed field such as int32_data. The writer stores every tensor raw."""
    return not (isinstance(tensor, StoredTensor) and tensor.typed)


def byte_size(dtype: ir.DataType, dims: Iterable[Any]) -> int:
    return (math.prod(map(int, dims)) * dtype.bitwidth + 7) // 8


def write_raw(tensor: ir.TensorProtocol, file: ModelFile) -> None:
    """Append a tensor's raw_data, without holding a stored one whole or copying a computed one."""
    while isinstance(tensor, ir.LazyTensor):
        tensor = tensor.raw()
    if isinstance(tensor.raw, Region):
        file.copy(tensor.raw)
    elif isinstance(tensor, ir.Tensor) and tensor.dtype.bitwidth >= 8 and np.little_endian:
        file.write(np.ascontiguousarray(tensor.numpy()).reshape(-1).view(np.uint8).data)
    else:
        file.write(tensor.tobytes())


def data_type(code: int, owner: str | bytes) -> ir.DataType:
    try:
        return ir.DataType(code)
    except ValueError:
        raise limits.Unusable(
            f"gives tensor {quoted(name_of(owner))} data type {code}, which this onnx release does not know. "
            "Upgrade onnxfix and onnx if the model is very new; otherwise export it again."
        ) from None


def read_tensor(proto: TensorProto, storage: Storage) -> ir.TensorProtocol:
    dtype = data_type(proto.data_type, proto.name)
    if dtype == ir.DataType.UNDEFINED:
        raise _bad(proto, "has no data type")
    count = _element_count(proto, proto.dims)
    if dtype == ir.DataType.STRING:
        if len(proto.string_data) != count:
            raise _bad(proto, f"holds {len(proto.string_data):,} strings, but its shape needs {count:,}")
        return ir.StringTensor(
            list(proto.string_data),
            shape=ir.Shape(proto.dims),
            name=name_of(proto.name),
            doc_string=text_of(proto.doc_string),
            metadata_props=props_of(proto.metadata_props),
        )
    size = byte_size(dtype, proto.dims)
    if proto.data_location == TensorProto.EXTERNAL:
        region = storage.region(proto, size)
        return StoredTensor(proto, dtype, region, region.typed)
    if proto.HasField("raw_data") or not count:
        if len(proto.raw_data) != size:
            raise _bad(proto, f"holds {len(proto.raw_data):,} bytes, but its type and shape need {size:,}")
        return StoredTensor(proto, dtype, proto, typed=False)
    field = onnx.helper.tensor_dtype_to_field(dtype)
    needed = size if dtype.bitwidth in (2, 4) else 2 * count if dtype in _COMPLEX else count
    held = len(getattr(proto, field))
    if held != needed:
        raise _bad(proto, f"holds {held:,} numbers in {field}, but its type and shape need {needed:,}")
    if any(getattr(proto, other) for other in _TYPED_FIELDS if other != field):
        raise _bad(proto, "holds values of two types")
    return StoredTensor(proto, dtype, proto, typed=True)


def densify(proto: SparseTensorProto, storage: Storage) -> ir.LazyTensor:
    """The dense form of a sparse tensor, built whenever it is read."""
    values, index_tensor = read_tensor(proto.values, storage), read_tensor(proto.indices, storage)
    dims = tuple(proto.dims)
    count = _element_count(proto.values, dims)
    if values.dtype == ir.DataType.STRING or index_tensor.dtype != ir.DataType.INT64:
        raise _bad(proto.values, "is sparse, and needs numbers as values and INT64 indices")
    indices = index_tensor.numpy()
    if indices.shape not in ((values.size,), (values.size, len(dims))):
        raise _bad(proto.values, "is sparse, and does not have one index for each value")
    if np.any(indices < 0) or np.any(indices >= (count if indices.ndim == 1 else dims)):
        raise _bad(proto.values, "is sparse, and has an index outside its shape")

    def build() -> ir.TensorProtocol:
        dense = np.zeros(dims, values.dtype.numpy())
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values.numpy().reshape(-1)
        else:
            dense[tuple(indices.T)] = values.numpy().reshape(-1)
        return ir.Tensor(dense, values.dtype)

    return ir.LazyTensor(build, values.dtype, ir.Shape(dims), name=values.name, doc_string=values.doc_string)


def _element_count(proto: TensorProto, dims: Iterable[int]) -> int:
    dims = list(dims)
    if len(dims) > limits.MAX_RANK:
        raise limits.exceeded(f"a tensor of more than {limits.MAX_RANK} dimensions")
    if min(dims, default=0) < 0 or math.prod(filter(None, dims)) >= 2**59:
        raise _bad(proto, f"has the impossible shape {dims}")
    return math.prod(dims)


def _bad(proto: TensorProto, what: str) -> limits.Unusable:
    return invalid(f"tensor {quoted(os.fsdecode(proto.name))} {what}")


def tensor_protos(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """Every tensor in a model, wherever it stands."""
    graphs = [model.graph]
    for training in model.training_info:
        graphs += [training.initialization, training.algorithm]
    attributes = [attribute for function in model.functions for attribute in function.attribute_proto]
    attributes += [each for function in model.functions for node in function.node for each in node.attribute]
    sparse: list[SparseTensorProto] = []
    while graphs or attributes:
        if graphs:
            graph = graphs.pop()
            yield from graph.initializer
            sparse += graph.sparse_initializer
            attributes += [attribute for node in graph.node for attribute in node.attribute]
            continue
        attribute = attributes.pop()
        if attribute.type in (attribute.INT, attribute.INTS, attribute.FLOAT, attribute.STRING):
            continue
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
        graphs += [attribute.g] if attribute.HasField("g") else attribute.graphs
        sparse += [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def inference_may_read(dtype: int, size: int) -> bool:
    """Whether shape inference may want these values (a shape, split sizes), which it cannot take from a data file."""
    return size < limits.LARGE_TENSOR or (dtype in (TensorProto.INT32, TensorProto.INT64) and size <= 2**18)


def embed(tensor: TensorProto, region: Region) -> None:
    """Turn an external tensor into one that holds its bytes."""
    tensor.ClearField("data_location")
    del tensor.external_data[:]
    tensor.raw_data = region.read()
