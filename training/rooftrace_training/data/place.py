"""A folder of imagery to train on, as a recipe describes it."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator


def _resolved(path: Path, info: ValidationInfo) -> Path:
    expanded = Path(os.path.expandvars(path)).expanduser()
    if unset := next((part for part in expanded.parts if part.startswith("$")), None):
        raise ValueError(f"set the environment variable {unset.strip('${}')}")
    return Path(os.path.normpath(info.context["folder"] / expanded)) if info.context else expanded


RecipePath = Annotated[Path, AfterValidator(_resolved)]
"""May use environment variables, and is relative to the recipe."""


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Place(Table):
    """A folder of rasters, and what is known about them."""

    kind: Literal["buildings", "boxes", "no-buildings", "roads", "unlabelled", "synthetic"]
    folder: RecipePath | None = None
    labels: RecipePath | None = None
    leave_out: RecipePath | None = None
    weight: float = Field(default=1.0, gt=0)
    tolerance_m: float = Field(default=0.0, ge=0)
    merged: bool = False
    teacher_share: float = Field(default=0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _has_folder(self) -> Self:
        if self.folder is None and self.kind != "synthetic":
            raise ValueError("give the folder of its rasters")
        return self
