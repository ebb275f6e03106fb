"""What was done to a model, and which tensor became which."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field

from onnxfix.report.repair import Change, Declined, Retyped


@dataclass
class Journal:
    changes: dict[str, Change] = field(default_factory=dict)
    declined: dict[tuple[str, str], Declined] = field(default_factory=dict)
    # Pairs of tensor names, of any time, that hold the same numbers, if perhaps in another order or shape.
    same_numbers: list[tuple[str, str]] = field(default_factory=list)
    retyped: list[Retyped] = field(default_factory=list)
    renamed_inputs: dict[str, str] = field(default_factory=dict)
    renamed_outputs: dict[str, str] = field(default_factory=dict)
    assumptions: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)  # Sentences for the summary.
    detours: int = 0  # Lowerings that called `Builder.costly`.
    steps: list[tuple[int, str]] = field(default_factory=list)  # The pass runs that changed something, numbered.

    def copy(self) -> Journal:
        twin = Journal(**{name: copy.copy(item) for name, item in vars(self).items()})
        twin.changes = {name: copy.deepcopy(change) for name, change in self.changes.items()}
        return twin
