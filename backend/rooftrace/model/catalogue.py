"""The regions that one detection may use."""

import logging

from rooftrace.errors import Message, Term
from rooftrace.options import Options, Quality

from .file import load_models
from .model_set import Entry, ModelSet
from .records import AUTO, Model
from .store import current_models

log = logging.getLogger(__name__)

type Catalogue = tuple[Entry, ...]
"""The first serves wherever none of the others suits the imagery."""


def catalogue_for(options: Options) -> Catalogue:
    if options.model is None:
        models = current_models()
        return catalogue_of(models, models.general(options.quality), options.region)
    models = ModelSet(load_models(options.model))
    general = min(models.models, key=lambda model: model.quality != options.quality, default=None)
    if general and (general.quality, options.quality) == ("fast", "best"):
        log.warning(Message(t"{options.model} holds no large model, so {Term.QUALITY} changes nothing."))
    return catalogue_of(models, general or models.general(options.quality), options.region)


def catalogue_of(models: ModelSet, general: Model, region: str = AUTO) -> Catalogue:
    first = Entry(general, general.regions[0])
    if first.region.is_named(region):
        return (first,)
    if region != AUTO:
        return (_version(models, region, general.quality),)
    versions = (_version(models, name, general.quality) for name in models.names())
    # What was taught for the quick model also beats the untaught large one. The reverse would be slow unasked.
    return first, *(
        each for each in versions if each.model.embedder and each.model.quality in (general.quality, "fast")
    )


def _version(models: ModelSet, name: str, quality: Quality) -> Entry:
    return min(models.versions(name), key=lambda entry: entry.model.quality != quality)
