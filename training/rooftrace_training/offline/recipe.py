"""A training stage, as its TOML file describes it."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationError

from rooftrace.errors import RooftraceError, first_line
from rooftrace.model.architectures import ARCHITECTURES
from rooftrace_training.data.place import Place, RecipePath, Table

_OTHER_NAMES = {"size-specific": "resnet18", "single": "resnet18-single", "dinov2": "dinov2-base"}


def architecture_named(name: str) -> str:
    if (name := _OTHER_NAMES.get(name, name)) not in (names := [*ARCHITECTURES, "unet"]):
        raise ValueError(f"choose one of {', '.join(names)}")
    return name


class Recipe(Table):
    """docs/training.md explains each key."""

    run: RecipePath
    network: Annotated[str, AfterValidator(architecture_named)] = "resnet18"
    pretrained: bool = True
    start_from: RecipePath | None = None
    building_teacher: RecipePath | None = None
    road_teacher: RecipePath | None = None
    steps: int = Field(gt=0)
    batch_px: int = Field(400_000, gt=0)
    crops_px: list[Annotated[int, Field(ge=64, multiple_of=32)]] = Field([192, 256, 192, 352], min_length=1)
    learning_rate: float = Field(2e-3, gt=0)
    augmentation: Literal["plain", "strong"] = "strong"
    bare_ground: float = Field(0.0, ge=0, le=1)
    echoes: int = Field(1, ge=1)
    seed: int = Field(0, ge=0)
    licence: str = ""
    train: list[Place] = Field(min_length=1)
    validation: list[RecipePath] = Field(default_factory=list)
    validate_every: int = Field(2000, gt=0)


def read_recipe(path: Path) -> Recipe:
    try:
        return Recipe.model_validate(_tables(path), context={"folder": path.resolve().parent})
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
        reason = problem["msg"].removeprefix("Value error, ")
        raise RooftraceError(f"In the recipe {path}, mend '{key}': {reason[0].lower()}{reason[1:]}.") from None


def _tables(path: Path, extended: tuple[Path, ...] = ()) -> dict[str, object]:
    """The file's keys, over those of the recipe that it `extends`. Their places add up."""
    if path.resolve() in extended:
        raise RooftraceError(f"The recipe {path} extends itself. Remove one 'extends'.")
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise RooftraceError(
            f"The recipe {path} cannot be read ({first_line(error)}). It must be TOML, in UTF-8."
        ) from None
    if "extends" in tables:
        base = _tables(path.parent / str(tables.pop("extends")), (*extended, path.resolve()))
        if isinstance(places := base.get("train"), list) and isinstance(tables.get("train"), list):
            tables["train"] = places + tables["train"]
        return base | tables
    return tables
