"""Teaching the current model: the one path for the command line, Python and QGIS."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace

from rooftrace.errors import RooftraceError
from rooftrace.geo.vectors import Layer
from rooftrace.inference.devices import DeviceChoice
from rooftrace.inference.torch_runtime import usable_device
from rooftrace.model.downloads import check_downloaded
from rooftrace.model.model_set import Entry, ModelSet
from rooftrace.model.records import Lesson, checked_name
from rooftrace.model.store import changing, current_models
from rooftrace.options import Progress, ReadOptions, Source, TeachingOptions
from rooftrace.pipeline.outcome import Outcome

from .lifelong import Plan
from .phases import Teaching
from .sites import stored


def lesson_of(
    images: Iterable[Source],
    reading: ReadOptions,
    labels: Layer,
    area: Layer | None = None,
    ignored: Layer | None = None,
) -> Lesson:
    sources = [_absolute(os.fspath(image)) for image in images]
    labels = replace(labels, name=_absolute(labels.name))
    # A lesson is stored as JSON, and Python's callers may bring arrays and CRS objects.
    reading = replace(
        reading,
        bands=None if reading.bands is None else list(map(int, reading.bands)),
        crs=reading.crs and str(reading.crs),
    )
    return Lesson(sources, asdict(reading), stored(labels), *(stored(x) if x else None for x in (area, ignored)))


def _absolute(source: str) -> str:
    return os.path.abspath(source) if os.path.exists(source) else source


def teach(name: str, lesson: Lesson, options: TeachingOptions, progress: Progress) -> Outcome:
    name = checked_name(name)
    with changing() as store:
        models, outcome = _taught(current_models(), name, lesson, options, progress)
        if outcome.kept:
            store(models)
    return outcome


def reteach(options: TeachingOptions, progress: Progress) -> list[str]:
    """Give every lesson again, on the bundled model, and say how each region fared. Nothing is stored until the end.

    A region that cannot be taught again, or that gains nothing by it, stays as it is on its own encoder.
    """
    with changing() as store:
        before = current_models()
        if not before.taught():
            raise RooftraceError("No region has been taught, so there is none to teach again.")
        fresh, moved, report = ModelSet(), [], []
        given, lessons = 0, sum(len(entry.region.lessons) for entry in before.taught())
        for entry in before.taught():

            def overall(done: int, total: int, given: int = given) -> None:
                progress(given * total + done, lessons * total)

            given += len(entry.region.lessons)
            try:
                fresh, outcome = _retaught(fresh, entry, options, overall)
            except RooftraceError as error:
                report.append(f"{entry.region.name} stays as it was. {error}")
            else:
                moved.append(entry)
                report.append(f"{entry.region.name}: F1 {outcome.f1_before:.2f} to {outcome.f1_after:.2f}")
        if moved:
            store(fresh.joined(before.without(moved)))
    return report


def _retaught(models: ModelSet, entry: Entry, options: TeachingOptions, progress: Progress) -> tuple[ModelSet, Outcome]:
    if not entry.region.lessons:
        raise RooftraceError("It was imported, and its imagery and labels are not known.")
    options, kept = replace(options, quality=entry.model.quality), []
    for given, lesson in enumerate(entry.region.lessons):

        def overall(done: int, total: int, given: int = given) -> None:
            progress(given * total + done, total)

        models, outcome = _taught(models, entry.region.name, lesson, options, overall)
        kept += [outcome] if outcome.kept else []
    if not kept:
        raise RooftraceError("Its lessons make the bundled model no better.")
    return models, kept[-1]


def _taught(
    models: ModelSet, name: str, lesson: Lesson, options: TeachingOptions, progress: Progress
) -> tuple[ModelSet, Outcome]:
    check_downloaded(models.to_teach(name, options.quality))
    plan = Plan(options.steps)
    return DeviceChoice(options.device).run(
        lambda device: Teaching(models, name, lesson, plan, usable_device(device), options.quality).run(progress)
    )
