"""What a teaching achieved, and how the user is told."""

from dataclasses import dataclass
from typing import Literal

from rooftrace.analysis.alignment import Offset

ENOUGH_BUILDINGS = 100

type SecondPhase = Literal["kept", "no better", "harmful", "skipped"]


@dataclass(frozen=True)
class Outcome:
    """docs/teaching.md explains each field."""

    region: str
    kept: bool
    f1_before: float
    f1_after: float
    buildings: int
    held_out: int
    area_m2: int
    area_inferred: bool
    unlabelled_roofs: int
    second_phase: SecondPhase
    agreement: dict[str, float]
    shift: Offset | None

    def __str__(self) -> str:
        scores = f"F1 on {self.held_out} held-out buildings went from {self.f1_before:.2f} to {self.f1_after:.2f}"
        used = f"It used {self.buildings:,} buildings on {self.area_m2 / 1e4:.1f} ha"
        if self.area_inferred:
            used += (
                f": the ground around and between the labels, less {self.unlabelled_roofs} possible roofs that have "
                "no label. Give an area to have false detections unlearnt too"
            )
        if self.shift:
            used += f".\nThe labels lay off the roofs, and were moved {self.shift}"
        if not self.kept:
            more = max(ENOUGH_BUILDINGS - self.buildings, self.buildings // 2)
            return (
                f"The model is unchanged: teaching {self.region!r} made it no better. {scores}.\n{used}.\n"
                f"Check that the labels are complete, or add some {more:,} buildings where the model is wrong."
            )
        least = min(self.agreement, key=self.agreement.__getitem__)
        others = {
            "kept": f"The other regions moved a little: on this imagery they agree with their earlier selves by "
            f"{self.agreement[least]:.1%} or more ({least!r}). That is a proxy, and not their F1.",
            "skipped": "The other regions are exactly as before.",
            "no better": "The other regions are exactly as before.",
            "harmful": "The other regions are exactly as before: changing their shared layers would have harmed them.",
        }[self.second_phase]
        return f"Taught {self.region!r}. {scores}.\n{used}.\n{others}"
