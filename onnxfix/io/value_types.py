"""Types and shapes of values, to and from protos."""

from __future__ import annotations

import onnx_ir as ir
from onnx import TensorShapeProto, TypeProto

from onnxfix.io.strings import name_of
from onnxfix.io.tensors import data_type


class VerbatimType(ir.OpaqueType):
    """A type that onnx-ir has no class for, such as ZipMap's sequence of maps. It is written back as it came."""

    def __init__(self, proto: TypeProto) -> None:
        super().__init__(domain="ai.onnx", name=proto.WhichOneof("value"))
        self.serialized = proto.SerializeToString()


def read_type(proto: TypeProto, owner: str | bytes) -> tuple[ir.TypeProtocol | None, ir.Shape | None]:
    kind = proto.WhichOneof("value")
    if kind is None:
        return None, None
    if kind == "tensor_type":
        tensor = proto.tensor_type
        shape = _read_shape(tensor.shape) if tensor.HasField("shape") else None
        if not tensor.elem_type:
            return None, shape
        return ir.TensorType(data_type(tensor.elem_type, owner), denotation=name_of(proto.denotation) or None), shape
    if kind in ("sequence_type", "optional_type"):
        inner, shape = read_type(getattr(proto, kind).elem_type, owner)
        if inner is not None and not isinstance(inner, VerbatimType):
            container = ir.SequenceType if kind == "sequence_type" else ir.OptionalType
            return container(inner, denotation=name_of(proto.denotation) or None), shape
    return VerbatimType(proto), None


def _read_shape(proto: TensorShapeProto) -> ir.Shape:
    dims = [dim.dim_value if dim.HasField("dim_value") else name_of(dim.dim_param) or None for dim in proto.dim]
    return ir.Shape(dims, denotations=[name_of(dim.denotation) or None for dim in proto.dim], frozen=True)


def write_type(proto: TypeProto, kind: ir.TypeProtocol | None, shape: ir.Shape | None) -> None:
    if isinstance(kind, VerbatimType):
        proto.MergeFromString(kind.serialized)
    elif isinstance(kind, ir.SequenceType | ir.OptionalType):
        container = proto.sequence_type if isinstance(kind, ir.SequenceType) else proto.optional_type
        write_type(container.elem_type, kind.elem_type, shape)
    elif kind is None or isinstance(kind, ir.TensorType):
        if kind is not None:
            proto.tensor_type.elem_type = kind.dtype
        if shape is not None:
            _write_shape(proto.tensor_type.shape, shape)
    else:
        ir.serde.serialize_type_into(proto, kind)
    if kind is not None and kind.denotation:
        proto.denotation = kind.denotation


def _write_shape(proto: TensorShapeProto, shape: ir.Shape) -> None:
    proto.SetInParent()
    for index, size in enumerate(shape):
        dim = proto.dim.add()
        if isinstance(size, int):
            dim.dim_value = size
        elif size.value is not None:
            dim.dim_param = str(size.value)
        if denotation := shape.get_denotation(index):
            dim.denotation = denotation
