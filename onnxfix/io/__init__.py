"""Read and write ONNX files without loading their weights."""

from onnxfix.io.atomic import ensure_writable, write_atomically
from onnxfix.io.notes import SourceNotes
from onnxfix.io.reader import Skeleton, checker_error, from_proto, read_model, skeleton
from onnxfix.io.tensors import stored_raw
from onnxfix.io.writer import Staged, stage, to_proto, write_model

__all__ = [
    "Skeleton",
    "SourceNotes",
    "Staged",
    "checker_error",
    "ensure_writable",
    "from_proto",
    "read_model",
    "skeleton",
    "stage",
    "stored_raw",
    "to_proto",
    "write_atomically",
    "write_model",
]
