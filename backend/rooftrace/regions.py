"""Listing, renaming, removing and sharing the regions of the current model. Each change can be undone."""

import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import home
from .errors import RooftraceError
from .files import check_writable
from .model import AUTO, GENERAL, Model, bundled_model, load_model, save_model
from .options import Source

MAX_NAME_LENGTH = 80


def checked_name(name: str) -> str:
    """A name that a user may give to a region."""
    name = unicodedata.normalize("NFC", name.strip())
    if not 0 < len(name) <= MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
        raise RooftraceError(f"A region's name must be one line of 1 to {MAX_NAME_LENGTH} characters. Choose another.")
    if name.casefold() in (AUTO, GENERAL):
        raise RooftraceError(f"The name {name!r} is reserved. Name the region after its place or its imagery.")
    return name


def describe() -> dict[str, Any]:
    path = home.current_model()
    model = load_model(path)
    regions = [
        {"name": region.name, "lessons": [{"images": x.images, "labels": x.labels.name} for x in region.lessons]}
        for region in model.regions
    ]
    return {"model": str(path), "regions": regions, "other_base": model.eye != load_model(bundled_model()).eye}


def rename(old: str, new: str) -> None:
    new = checked_name(new)
    with home.changing() as store:
        model = load_model(home.current_model())
        index = _taught(model, old)
        if model.find(new) not in (None, index):
            raise RooftraceError(f"There is a region named {new!r} already. Choose another name.")
        regions = list(model.regions)
        regions[index] = replace(regions[index], name=new)
        store(replace(model, regions=tuple(regions)))


def remove(name: str) -> None:
    with home.changing() as store:
        model = load_model(home.current_model())
        index = _taught(model, name)
        store(replace(model, regions=model.regions[:index] + model.regions[index + 1 :]))


def undo() -> None:
    with home.changing():
        home.drop_current()


def export_model(path: Source, overwrite: bool = False) -> None:
    check_writable(Path(path), overwrite)
    save_model(_without_lessons(load_model(home.current_model())), Path(path))


def import_model(path: Source, replacing: bool = False) -> None:
    """Regions work only with the encoder that they were taught with, so a model is taken whole."""
    model = _without_lessons(load_model(path))
    with home.changing() as store:
        if not replacing and (taught := load_model(home.current_model()).regions[1:]):
            raise RooftraceError(
                f"{path} would replace your regions ({', '.join(region.name for region in taught)}). "
                "Export them first, and add --replace; or detect with --model, which changes nothing."
            )
        store(model)


def _without_lessons(model: Model) -> Model:
    """Paths and labels are private, and a colleague's paths are not ours to open."""
    return replace(model, regions=tuple(replace(region, lessons=()) for region in model.regions))


def _taught(model: Model, name: str) -> int:
    if (index := model.index(name)) == 0:
        raise RooftraceError(f"The region {name!r} serves all imagery that no other fits, so it stays as it is.")
    return index
