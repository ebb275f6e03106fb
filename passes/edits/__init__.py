"""Changes to a model's interface that the user asks for."""

from onnxfix.rewrite import Workspace
from onnxfix.verify.mapping import Mapping


def apply_edits(workspace: Workspace) -> list[Mapping]:
    return []
