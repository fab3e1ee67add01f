"""Several models as one: which is the general one, and which has each taught region."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from rooftrace.errors import RooftraceError
from rooftrace.options import Quality

from .file import digest, load_models
from .locations import bundled_path
from .records import GENERAL, Model, Region


class Entry(NamedTuple):
    """A region, with the model whose encoder it needs."""

    model: Model
    region: Region


def bundled_model(quality: Quality = "fast") -> Model:
    return _as_bundled(load_models(bundled_path(quality))[0])


@lru_cache(2)
def _as_bundled(model: Model) -> Model:
    return replace(model, own_general=False)


@dataclass(frozen=True)
class ModelSet:
    """A name stands for one region, which may have a version for each quality.

    Each model keeps its first region, from which others start and against which they are chosen. Unless it is the
    model's `own_general`, this release's bundled one detects in its place.
    """

    models: tuple[Model, ...] = ()

    def general(self, quality: Quality) -> Model:
        own = (model for model in self.models if model.own_general and model.quality == quality)
        return next(own, None) or bundled_model(quality)

    def taught(self, name: str | None = None) -> list[Entry]:
        entries = (Entry(model, region) for model in self.models for region in model.regions[1:])
        return [entry for entry in entries if name is None or entry.region.is_named(name)]

    def names(self) -> list[str]:
        return list(dict.fromkeys(entry.region.name for entry in self.taught()))

    def versions(self, name: str) -> list[Entry]:
        """Of a taught region that must be there."""
        if not (entries := self.taught(name)):
            known = ", ".join([GENERAL, *self.names()])
            raise RooftraceError(f"The model has no region named {name!r}. Its regions are: {known}.")
        return entries

    def to_teach(self, name: str, quality: Quality) -> Model:
        """The model that has the region. A new one joins those that were taught on the general model of today."""
        general = self.general(quality)
        having = [entry.model for entry in self.taught(name) if entry.model.quality == quality]
        return [*having, *(model for model in self.models if model.lineage == general.lineage), general][0]

    def swapped(self, old: Model, new: Model) -> ModelSet:
        """`old` need not be in the set."""
        models = self.models if old in self.models else (*self.models, old)
        return _pruned(new if model is old else model for model in models)

    def changed(self, change: Callable[[Region], Region | None]) -> ModelSet:
        """Each taught region as `change` gives it back. None takes it out."""
        return _pruned(
            replace(model, regions=(model.regions[0], *filter(None, map(change, model.regions[1:]))))
            for model in self.models
        )

    def without(self, entries: Iterable[Entry]) -> ModelSet:
        regions = [entry.region for entry in entries]
        return self.changed(lambda region: None if region in regions else region)

    def renamed(self, old: str, new: str) -> ModelSet:
        return self.changed(lambda region: replace(region, name=new) if region.is_named(old) else region)

    def joined(self, other: ModelSet) -> ModelSet:
        """With the other's regions, whose names must be free. Its own general regions take over."""
        joined = self
        for model in other.models:
            if model.own_general:
                demoted = (replace(m, own_general=m.own_general and m.quality != model.quality) for m in joined.models)
                joined = _pruned(demoted)
            twin = next((m for m in joined.models if encoder_digest(m) == encoder_digest(model)), None)
            both = twin and replace(
                twin, regions=twin.regions + model.regions[1:], own_general=twin.own_general or model.own_general
            )
            joined = joined.swapped(twin or model, both or model)
        return joined


def encoder_digest(model: Model) -> str:
    """Models with the same one can run each other's regions."""
    return digest({"lineage": model.lineage}, model.encoder)


def _pruned(models: Iterable[Model]) -> ModelSet:
    return ModelSet(tuple(model for model in models if model.own_general or len(model.regions) > 1))
