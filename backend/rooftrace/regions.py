"""Listing, renaming, removing and sharing the taught regions. Each change can be undone."""

__lazy_modules__ = [
    "rooftrace.model.file", "rooftrace.model.locations", "rooftrace.model.model_set", "rooftrace.model.records",
    "rooftrace.model.store",
]  # fmt: skip

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, get_args

from .errors import Message, NameClash, RooftraceError, Term
from .files import Claims, Input
from .model.file import digest, load_models, save_models
from .model.locations import bundled_path
from .model.model_set import Entry, ModelSet, bundled_model, encoder_digest
from .model.records import GENERAL, MAX_NAME_LENGTH, checked_name
from .model.store import changing, current_models, current_path, models_folder, redo, undo
from .options import OnClash, Quality, Source, check_choice

__all__ = ["describe", "export_model", "import_model", "redo", "remove", "rename", "undo"]


@dataclass(frozen=True)
class Imported:
    """Names of regions: those that were added, and those of the file that clashed with one of the user's own."""

    added: list[str]
    clashes: list[str]
    lessons_left_out: bool = False

    @property
    def message(self) -> Message:
        added = f"Added {', '.join(self.added)}." if self.added else "Added no region."
        lessons = t" The file's lessons were left out. If it is your own, import it with {Term.WITH_LESSONS}."
        return Message(t"{added}{lessons if self.lessons_left_out else ''}")


def describe() -> dict[str, Any]:
    models = current_models()
    regions: list[dict[str, Any]] = [{"name": GENERAL, "qualities": ["fast", "best"], "lessons": []}]
    for name in models.names():
        versions = models.taught(name)
        lessons = ({"images": x.images, "labels": x.labels.name} for each in versions for x in each.region.lessons)
        regions.append({"name": name, "qualities": [x.model.quality for x in versions], "lessons": list(lessons)})
    other_base = any(model.lineage != bundled_model(model.quality).lineage for model, _ in models.taught())
    return {"model": str(current_path()), "regions": regions, "other_base": other_base}


def rename(old: str, new: str) -> None:
    new = checked_name(new)
    with changing() as store:
        models = current_models()
        if not _versions(models, old)[0].region.is_named(new) and models.taught(new):
            raise RooftraceError(f"There is a region named {new!r} already. Choose another name.")
        store(models.renamed(old, new))


def remove(name: str) -> None:
    with changing() as store:
        models = current_models()
        store(models.without(_versions(models, name)))


def export_model(
    path: Source, overwrite: bool = False, *, region: str | None = None, with_lessons: bool = False
) -> None:
    """All regions, or one. Lessons hold labels and the imagery's paths, so they are left out unless asked for."""
    own_files = [*map(bundled_path, get_args(Quality)), *models_folder().glob("*")]
    output = Claims(overwrite, lambda: map(Input, own_files)).claim(Path(path))
    models = current_models()
    if region is not None:
        wanted = _versions(models, region)
        models = _without_generals(models.without(entry for entry in models.taught() if entry not in wanted))
    exported = list((models if with_lessons else _without_lessons(models)).models)
    if region is None:  # So that the file, given as the model, detects as the current model does.
        general = models.general("fast")
        twin = next((model for model in exported if encoder_digest(model) == encoder_digest(general)), general)
        exported = [twin, *(model for model in exported if model is not twin)]
    with output.writing() as draft:
        save_models(exported, draft)


def import_model(
    path: Source, replacing: bool = False, *, on_clash: OnClash = "refuse", with_lessons: bool = False
) -> Imported:
    """Add a file's regions, or with `replacing` take the file in place of all one's own."""
    check_choice("on_clash", on_clash, OnClash)
    theirs = ModelSet(load_models(path))
    lessons_left_out = not with_lessons and any(entry.region.lessons for entry in theirs.taught())
    theirs = theirs if with_lessons else _without_lessons(theirs)  # A colleague's paths are not ours to open.
    with changing() as store:
        before = ModelSet() if replacing else current_models()
        if before.models and theirs.taught():  # A colleague's regions must not change what is found elsewhere.
            theirs = _without_generals(theirs)
        theirs = _without_generals(theirs, only_bundled=True)
        before, theirs = _without_repeats(before, theirs)
        clashes = [name for name in theirs.names() if before.taught(name)]
        mine, theirs = _settled(before, theirs, clashes, on_clash, path)
        if theirs.models or replacing:
            store(mine.joined(theirs))
    return Imported(theirs.names(), clashes, lessons_left_out and bool(theirs.names()))


def _without_repeats(mine: ModelSet, theirs: ModelSet) -> tuple[ModelSet, ModelSet]:
    """A region that is in both is no clash. The copy that has lessons stays."""
    known = {_identity(entry): entry for entry in mine.taught()}
    for entry in theirs.taught():
        if own := known.get(_identity(entry)):
            if entry.region.lessons and not own.region.lessons:
                mine = mine.without([own])
            else:
                theirs = theirs.without([entry])
    return mine, theirs


def _settled(
    mine: ModelSet, theirs: ModelSet, clashes: list[str], on_clash: OnClash, path: Source
) -> tuple[ModelSet, ModelSet]:
    """Both sets, with no name in common."""
    if clashes and on_clash == "refuse":
        raise NameClash(
            t"{path} has regions with the names of yours: {', '.join(clashes)}. Rename yours, or choose with "
            t"{Term.ON_CLASH} whether to keep both, keep yours or take theirs."
        )
    for name in clashes:
        if on_clash == "keep-both":
            numbered = (f"{name[: MAX_NAME_LENGTH - 6]} ({number})" for number in count(2))
            theirs = theirs.renamed(name, next(new for new in numbered if not mine.taught(new) + theirs.taught(new)))
        elif on_clash == "keep-mine":
            theirs = theirs.without(theirs.taught(name))
        else:
            mine = mine.without(mine.taught(name))
    return mine, theirs


def _identity(entry: Entry) -> str:
    return digest({"name": entry.region.name, "encoder": encoder_digest(entry.model)}, entry.region.weights)


def _without_lessons(models: ModelSet) -> ModelSet:
    return models.changed(lambda region: replace(region, lessons=()))


def _without_generals(models: ModelSet, only_bundled: bool = False) -> ModelSet:
    """The bundled model serves in their place, now and after an upgrade."""
    for model in models.models:
        if not only_bundled or model.lineage == bundled_model(model.quality).lineage:
            models = models.swapped(model, replace(model, own_general=False))
    return models


def _versions(models: ModelSet, name: str) -> list[Entry]:
    if name.strip().casefold() == GENERAL:
        raise RooftraceError(f"The region {name!r} serves all imagery that no other fits, so it stays as it is.")
    return models.versions(name)
