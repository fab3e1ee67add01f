"""Teaching the current model: the one path for the command line, Python and QGIS."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from rooftrace.errors import RooftraceError
from rooftrace.files import Claims
from rooftrace.geo.vectors import Layer
from rooftrace.imagery.sources import open_imagery
from rooftrace.imagery.versions import inputs_of
from rooftrace.inference.devices import DeviceChoice
from rooftrace.inference.torch_runtime import usable_device
from rooftrace.model.downloads import check_downloaded
from rooftrace.model.model_set import Entry, ModelSet
from rooftrace.model.records import Lesson, checked_name
from rooftrace.model.store import changing, current_models
from rooftrace.options import Device, Progress, ReadOptions, Source, TeachingOptions
from rooftrace.output.features import Features, schema_of
from rooftrace.output.layers import VectorOutput
from rooftrace.pipeline.outcome import Outcome
from rooftrace.pipeline.writing import writing_to
from rooftrace_training.data.tiles import PIXEL_SIZE_M

from .lifelong import Plan
from .phases import Teaching
from .sites import stored

NO_OVERWRITING = Claims()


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


def teach(
    name: str, lesson: Lesson, options: TeachingOptions, progress: Progress, verdict: Path | None = None,
    claims: Claims = NO_OVERWRITING,
) -> Outcome:  # fmt: skip
    """`verdict` gets the held-out buildings, before and after, also if the result is not kept."""
    name, schemas = checked_name(name), dict.fromkeys(("before", "after"), schema_of("comparison"))
    layers = None
    if verdict:
        first = open_imagery(lesson.images, PIXEL_SIZE_M, ReadOptions(**lesson.reading))[0]
        claimed = replace(claims, inputs=lambda: [*claims.inputs(), *inputs_of(first.rasters)])
        layers = VectorOutput(verdict, schemas, first.frame, claimed)
    with changing() as store:
        models, outcome, features = _run(current_models(), name, lesson, options, progress)
        if outcome.kept:
            store(models)
    if layers:
        with writing_to(layers.paths["before"]), layers:
            for part in features:
                layers.add(part)
            layers.finish()
    return outcome


def teach_other_quality(name: str, options: TeachingOptions, progress: Progress) -> Outcome:
    """Give the model of one quality the lessons that a region has had only for the other."""
    with changing() as store:
        versions = (models := current_models()).versions(name)
        had = [lesson for model, region in versions if model.quality == options.quality for lesson in region.lessons]
        known = [(lesson.images, lesson.labels) for lesson in had]
        lessons = [
            each for entry in versions for each in entry.region.lessons if (each.images, each.labels) not in known
        ]
        if not lessons:
            raise RooftraceError(
                f"The region {name!r} has no lesson that {options.quality} has not had. Give imagery and labels."
            )
        models, outcomes = _in_turn(
            models, name, lessons, options, lambda done, total: progress(done, total * len(lessons))
        )
        if kept := [outcome for outcome in outcomes if outcome.kept]:
            store(models)
    return (kept or outcomes)[-1]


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
    options = replace(options, quality=entry.model.quality)
    models, outcomes = _in_turn(models, entry.region.name, entry.region.lessons, options, progress)
    if not (kept := [outcome for outcome in outcomes if outcome.kept]):
        raise RooftraceError("Its lessons make the bundled model no better.")
    return models, kept[-1]


def _in_turn(
    models: ModelSet, name: str, lessons: Sequence[Lesson], options: TeachingOptions, progress: Progress
) -> tuple[ModelSet, list[Outcome]]:
    """`progress` gets the steps of all the lessons so far, and those of one."""
    outcomes = []
    for given, lesson in enumerate(lessons):

        def overall(done: int, total: int, given: int = given) -> None:
            progress(given * total + done, total)

        models, outcome, _ = _run(models, name, lesson, options, overall)
        outcomes.append(outcome)
    return models, outcomes


def _run(
    models: ModelSet, name: str, lesson: Lesson, options: TeachingOptions, progress: Progress
) -> tuple[ModelSet, Outcome, list[Features]]:
    check_downloaded(models.to_teach(name, options.quality))

    def run_on(device: Device) -> tuple[ModelSet, Outcome, list[Features]]:
        teaching = Teaching(models, name, lesson, Plan(options.steps), usable_device(device), options.quality)
        return *teaching.run(progress), teaching.verdict

    return DeviceChoice(options.device).run(run_on)
