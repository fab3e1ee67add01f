"""The corrections that need the engine: a click or a box becomes a footprint, and a footprint is squared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeature,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt import sip

from ..branding import tr
from ..engine import requests
from ..layers import edits
from ..layers.fetching import unit_at
from ..layers.imagery import Imagery
from ..layers.styles import is_on_earth, unit_m
from .click_line import ClickLine, Place, Question

OFF_ROOF, ON_ROOF, CORNER = range(3)
NEIGHBOURS_M, PREPARED_M = 60, 150
"""How far around a click neighbours are fitted to, and how far around the map's middle it is prepared."""
MOSTLY = 0.7


@dataclass(frozen=True)
class _Drawn:
    """The latest footprint: its feature, the points that made it, and its alternatives, the one in use first."""

    layer: QgsVectorLayer
    number: int
    points: list[tuple[QgsPointXY, int]]
    outlines: list[QgsGeometry]


def _crs_of(layer: QgsVectorLayer | QgsRasterLayer) -> str | None:
    variant = QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED
    return layer.crs().toWkt(variant) if is_on_earth(layer.crs()) else None


def _grown(box: QgsRectangle, layer: QgsVectorLayer | QgsRasterLayer, metres: float) -> QgsRectangle:
    scale = unit_m(layer) if isinstance(layer, QgsVectorLayer) and not _crs_of(layer) else 1.0
    x, y = (metres / (scale * each or 1) for each in unit_at(layer.crs(), box.center()))
    return QgsRectangle(box.xMinimum() - x, box.yMinimum() - y, box.xMaximum() + x, box.yMaximum() + y)


class Outliner:
    """`setting` gives the panel's imagery, its bands and pixel size, and its options. `tell` gets what went wrong."""

    def __init__(
        self, setting: Callable[[], tuple[QgsRasterLayer, list[int], float | None, requests.DetectionOptions]],
        tell: Callable[[str], None],
    ) -> None:  # fmt: skip
        self._setting, self._tell = setting, tell
        self._drawn: _Drawn | None = None
        self.line = ClickLine()
        self.line.failed.connect(tell)

    def _place(self, box: QgsRectangle, crs: QgsCoordinateReferenceSystem, middle_only: bool = False) -> Place:
        layer, bands, pixel_size_m, _ = self._setting()
        try:
            box = QgsCoordinateTransform(crs, layer.crs(), QgsProject.instance()).transformBoundingBox(box)
        except QgsCsException:
            raise edits.Refused(tr("There is no imagery there.")) from None
        if middle_only:
            box = box.intersect(_grown(QgsRectangle(box.center(), box.center()), layer, PREPARED_M))
        fetched = _grown(box, layer, NEIGHBOURS_M)
        return Place(layer.id(), Imagery(layer, QgsGeometry.fromRect(fetched), bands, pixel_size_m), box, fetched)

    def prepare(self, view: QgsRectangle, crs: QgsCoordinateReferenceSystem) -> None:
        (layer, _, _, options), place = self._setting(), self._place(view, crs, middle_only=True)
        bounds, in_crs = place.needed.asWktPolygon(), _crs_of(layer)

        def request(images: list[str], reading: requests.Reading) -> requests.Request:
            return requests.PrepareClicks(images, replace(options, reading=reading), bounds, in_crs)

        self.line.prepare(Question(request, place))

    def click(self, layer: QgsVectorLayer, point: QgsPointXY) -> None:
        self._ask(layer, [(point, ON_ROOF)], [])

    def box(self, layer: QgsVectorLayer, box: QgsGeometry) -> None:
        """It takes the place of the buildings that lie in it."""
        inside = [each for each in edits.touching(layer, box) if edits.share_in(each.geometry(), box) > MOSTLY]
        inside.sort(key=lambda each: -each.geometry().area())
        self._ask(layer, [(corner, CORNER) for corner in box.asPolygon()[0]], [each.id() for each in inside])

    def _latest(self, layer: QgsVectorLayer) -> _Drawn:
        """Unless it has been undone, saved or edited since."""
        drawn = self._drawn
        if drawn is not None and not sip.isdeleted(drawn.layer) and drawn.layer is layer:
            shape = layer.getFeature(drawn.number).geometry()
            if any(shape.isGeosEqual(outline) for outline in drawn.outlines):
                return drawn
        raise edits.Refused(tr("Click a roof or drag a box around it first."))

    def refine(self, layer: QgsVectorLayer, point: QgsPointXY) -> None:
        """A point on the latest footprint takes that part away, and one beside it adds a part."""
        drawn = self._latest(layer)
        kind = OFF_ROOF if layer.getFeature(drawn.number).geometry().contains(point) else ON_ROOF
        self._ask(layer, [*drawn.points, (point, kind)], [drawn.number])

    def next_alternative(self, layer: QgsVectorLayer) -> None:
        drawn = self._latest(layer)
        if len(drawn.outlines) < 2:
            raise edits.Refused(tr("There is no other outline. Shift-click to add or take away a part."))
        self._drawn = drawn = replace(drawn, outlines=[*drawn.outlines[1:], drawn.outlines[0]])
        edits.reshape(layer, {drawn.number: drawn.outlines[0]}, tr("Next outline"))

    def _ask(self, layer: QgsVectorLayer, points: list[tuple[QgsPointXY, int]], replacing: list[int]) -> None:
        bounds, options = QgsGeometry.fromMultiPointXY([point for point, _ in points]).boundingBox(), self._setting()[3]
        neighbours, crs = self._neighbours(layer, bounds, replacing), _crs_of(layer)
        missed = layer.fields().lookupField("region") >= 0  # Only a detection has that field.
        places, kinds = [point.asWkt() for point, _ in points], [kind for _, kind in points]

        def request(images: list[str], reading: requests.Reading) -> requests.Request:
            return requests.Click(images, replace(options, reading=reading), places, kinds, neighbours, missed, crs)

        def drawn(answer: dict[str, Any]) -> None:
            # An earlier click may have been answered meanwhile.
            shapes = (_clear_of(layer, QgsGeometry.fromWkt(text), replacing) for text in answer["outlines"])
            if not (outlines := [shape for shape in shapes if shape is not None]):
                raise edits.Refused(tr("No roof was found there. Drag a box around it."))
            self._drawn = _Drawn(layer, edits.draw(layer, outlines[0], replacing), points, outlines)

        self.line.put(Question(request, self._place(bounds, layer.crs()), self._guarded(layer, drawn)))

    def square(self, layer: QgsVectorLayer, features: list[QgsFeature]) -> None:
        shapes: dict[int, QgsGeometry] = {}
        for feature in features:
            neighbours = self._neighbours(layer, feature.geometry().boundingBox(), [feature.id()])
            (straight := feature.geometry()).convertToStraightSegment()
            request = requests.Square(straight.asWkt(), neighbours, _crs_of(layer), unit_m(layer))

            def squared(answer: dict[str, Any], feature: QgsFeature = feature) -> None:
                if answer["outlines"]:
                    shapes[feature.id()] = QgsGeometry.collectGeometry(
                        list(map(QgsGeometry.fromWkt, answer["outlines"]))
                    )
                if feature is features[-1]:
                    edits.reshape(layer, shapes, tr("Square building"))

            self.line.put(Question(lambda *_, request=request: request, None, self._guarded(layer, squared)))

    @staticmethod
    def _neighbours(layer: QgsVectorLayer, bounds: QgsRectangle, but: list[int]) -> list[str]:
        shapes = [
            each.geometry() for each in edits.near(layer, _grown(bounds, layer, NEIGHBOURS_M)) if each.id() not in but
        ]
        for shape in shapes:
            shape.convertToStraightSegment()
        return [shape.asWkt() for shape in shapes]

    def _guarded(
        self, layer: QgsVectorLayer, edit: Callable[[dict[str, Any]], None]
    ) -> Callable[[dict[str, Any]], None]:
        def then(answer: dict[str, Any]) -> None:
            try:
                if not sip.isdeleted(layer):
                    edit(answer)
            except edits.Refused as refusal:
                self._tell(str(refusal))

        return then


def _clear_of(layer: QgsVectorLayer, shape: QgsGeometry, but: list[int]) -> QgsGeometry | None:
    whole = shape.area()
    for other in edits.touching(layer, shape):
        if other.id() not in but and edits.share_in(shape, other.geometry().makeValid()) > 1e-4:
            shape = edits.largest_part(shape.difference(other.geometry().makeValid()))
    return shape if shape.area() > 0.3 * whole else None
