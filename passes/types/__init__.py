"""Element types and shape tensors that a target lacks."""

from onnxfix.passes.types import int64, mixed
from onnxfix.rewrite import Pass, Workspace


def _to_fp16(workspace: Workspace) -> None:
    from onnxfix.passes.types.fp16.choose import to_fp16  # Most runs can do without its imports.

    to_fp16(workspace)


PROMOTE_OPERANDS = Pass(mixed.NAME, mixed.SUMMARY, mixed.promote_operands)
INT32_IO = Pass("int32-io", "Make int64 inputs and outputs int32.", int64.narrow_interface, flags=("int32_io",))
NARROW_INT64 = Pass(
    "narrow-int64", "Use int32 for int64 weights and arithmetic whose values are shown to fit.", int64.narrow
)
FP16 = Pass("fp16", "Compute in FP16, except where the graph or the samples show harm.", _to_fp16, flags=("fp16",))
