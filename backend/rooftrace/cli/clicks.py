"""The jobs of the plugin's map tool. Shapes come and go as WKT, in the coordinates of the layer that is edited."""

__lazy_modules__ = ["rooftrace.geo.vectors", "rooftrace.model.store", "rooftrace.pipeline.outlining", "shapely"]

import os
from dataclasses import dataclass
from functools import lru_cache

import shapely

from rooftrace.geo.vectors import Layer
from rooftrace.model.store import current_path
from rooftrace.options import Options
from rooftrace.pipeline.outlining import Outlining, squared_among

from .jobs import Facts


@dataclass(frozen=True)
class _Setting:
    """Equal while the views that were embedded still hold."""

    images: tuple[str, ...]
    options: Options
    versions: tuple[object, ...]

    def __hash__(self) -> int:
        return hash(self.images)


def _outlining(images: list[str], options: Options) -> Outlining:
    changed = (os.path.getmtime(image) for image in images if os.path.isfile(image))
    return _opened(_Setting(tuple(images), options, (current_path(), *changed)))


@lru_cache(1)
def _opened(setting: _Setting) -> Outlining:
    return Outlining(setting.images, setting.options)


def _layer(shapes: list[str], crs: str | None) -> Layer:
    return Layer.cleaned("the map", shapely.from_wkt(shapes), crs)


def prepare_clicks(images: list[str], options: Options, view: str, crs: str | None = None) -> Facts:
    return {"more": _outlining(images, options).prepare(_layer([view], crs))}


def click(
    images: list[str], options: Options, points: list[str], kinds: list[int], neighbours: list[str],
    missed: bool, crs: str | None = None,
) -> Facts:  # fmt: skip
    found = _outlining(images, options).of_clicks(_layer(points, crs), kinds, _layer(neighbours, crs), missed)
    return {"outlines": shapely.to_wkt(found, -1).tolist()}


def square(shape: str, neighbours: list[str], crs: str | None = None, unit_m: float = 1.0) -> Facts:
    found = squared_among(_layer([shape], crs), _layer(neighbours, crs), unit_m)
    return {"outlines": shapely.to_wkt(found, -1).tolist()}
