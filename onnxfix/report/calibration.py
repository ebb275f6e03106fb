"""How a calibration cache came through a repair."""

from __future__ import annotations

from dataclasses import dataclass, field

from onnxfix.text import counted, listed, quoted


@dataclass
class Followed:
    kept: int  # Scales that stay under their name.
    derived: list[str]  # Tensors that took the scale of one with the same range.
    dropped: list[str]  # Entries whose tensor is gone, or never was there.
    missing: list[str]  # Tensors of the repaired model that are left without a scale.
    notes: list[str] = field(default_factory=list)
    path: str | None = None

    def lines(self) -> list[str]:
        counts = (
            f"{counted(self.kept, 'scale')} kept, {len(self.derived):,} carried over, {len(self.dropped):,} dropped"
        )
        lines = [f"{self.path}: {counts}" if self.path else counts]
        if self.missing:
            lines.append(
                f"{counted(len(self.missing), 'tensor')} left without a scale, so not in INT8: "
                f"{listed(map(quoted, self.missing), 12)}. `onnxfix calib create` measures them all."
            )
        return lines + self.notes
