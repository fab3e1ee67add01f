"""Teaching the current model: the one path for the command line, Python and QGIS."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace

import torch

from rooftrace import home
from rooftrace.detection import Progress
from rooftrace.errors import RooftraceError
from rooftrace.imagery import list_rasters
from rooftrace.model import Lesson, bundled_model, load_model
from rooftrace.options import MIN_TEACHING_STEPS, Device, ReadOptions, Source
from rooftrace.outcome import Outcome
from rooftrace.regions import checked_name
from rooftrace.runtime import auto_device
from rooftrace.torch_runtime import usable_device
from rooftrace.vectors import Layer

from .lifelong import Plan
from .sites import open_sites, stored
from .teaching import BUDGET_PX, Teaching


def lesson_of(
    images: Iterable[Source],
    reading: ReadOptions,
    labels: Layer,
    area: Layer | None = None,
    ignored: Layer | None = None,
) -> Lesson:
    sources = list(map(_absolute, list_rasters(images)))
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


def teach(name: str, lesson: Lesson, steps: int, device: Device, progress: Progress) -> Outcome:
    name, plan = checked_name(name), _plan(steps)
    with home.changing() as store:
        teaching = Teaching(load_model(home.current_model()), name, lesson, plan, _device(device))
        model, outcome = teaching.run(progress)
        if outcome.kept:
            store(model)
    return outcome


def reteach(steps: int, device: Device, progress: Progress) -> list[Outcome]:
    """Give every lesson again, starting from the bundled model. Nothing is stored until all are done."""
    plan = _plan(steps)
    with home.changing() as store:
        model, regions = load_model(bundled_model()), load_model(home.current_model()).regions[1:]
        if not regions:
            raise RooftraceError("No region has been taught, so there is none to teach again.")
        for region in regions:
            try:
                if not region.lessons:
                    raise RooftraceError("It was imported, and its imagery and labels are not known.")
                for lesson in region.lessons:
                    open_sites(lesson, model.pixel_size_m, BUDGET_PX)
            except RooftraceError as error:
                raise RooftraceError(
                    f"The region {region.name!r} cannot be taught again. {error} Or remove the region."
                ) from None
        lessons = [(region.name, lesson) for region in regions for lesson in region.lessons]
        outcomes: list[Outcome] = []
        for name, lesson in lessons:
            model, outcome = Teaching(model, name, lesson, plan, _device(device)).run(
                lambda done, total: progress(len(outcomes) * total + done, len(lessons) * total)
            )
            outcomes.append(outcome)
        store(model)
    return outcomes


def _device(device: Device) -> torch.device:
    return usable_device(auto_device() if device == "auto" else device)


def _plan(steps: int) -> Plan:
    if steps < MIN_TEACHING_STEPS:
        raise RooftraceError(f"{steps} steps teach nothing. Give at least {MIN_TEACHING_STEPS}.")
    return Plan(steps)
