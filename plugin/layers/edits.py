"""The corrections. Each is one step on the layer's undo stack. Shapes are in the layer's CRS."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from qgis.core import (
    Qgis,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingException,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)

from ..branding import tr


class Refused(QgsProcessingException):
    """The message says what to do."""


@contextmanager
def _step(layer: QgsVectorLayer, title: str) -> Iterator[None]:
    if not (layer.isEditable() or layer.startEditing()):
        raise Refused(tr("The layer is read-only. Save a copy of it, and correct that."))
    layer.beginEditCommand(title)
    try:
        yield
    except Exception:
        layer.destroyEditCommand()
        raise
    layer.endEditCommand()
    layer.triggerRepaint()


def near(layer: QgsVectorLayer, box: QgsRectangle) -> list[QgsFeature]:
    # QGIS finds no unsaved feature in a box without an area.
    return [feature for feature in layer.getFeatures(QgsFeatureRequest(box.buffered(1e-8))) if feature.hasGeometry()]


def touching(layer: QgsVectorLayer, shape: QgsGeometry) -> list[QgsFeature]:
    return [feature for feature in near(layer, shape.boundingBox()) if feature.geometry().intersects(shape)]


def share_in(shape: QgsGeometry, other: QgsGeometry) -> float:
    return float(shape.makeValid().intersection(other).area() / (shape.area() or 1))


def largest_part(shape: QgsGeometry) -> QgsGeometry:
    return max(shape.asGeometryCollection() or [shape], key=QgsGeometry.area)


def _set(layer: QgsVectorLayer, number: int, **values: object) -> None:
    for name, value in values.items():
        if (index := layer.fields().lookupField(name)) >= 0:
            layer.changeAttributeValue(number, index, value, None, True)


def _reshape(layer: QgsVectorLayer, number: int, shape: QgsGeometry) -> None:
    layer.changeGeometry(number, shape.coerceToType(layer.wkbType())[0])
    _set(layer, number, origin="drawn", confidence=1.0)


def _add(layer: QgsVectorLayer, shape: QgsGeometry, like: QgsFeature | None = None) -> int:
    keys, added = layer.primaryKeyAttributes(), []
    values = {index: value for index, value in enumerate(like.attributes() if like else []) if index not in keys}
    layer.featureAdded.connect(note := lambda number: added.append(number))
    layer.addFeature(QgsVectorLayerUtils.createFeature(layer, shape.coerceToType(layer.wkbType())[0], values))
    layer.featureAdded.disconnect(note)
    if not added:
        raise Refused(tr("The layer takes no new features. Save a copy of it, and correct that."))
    _reshape(layer, added[0], shape)
    return int(added[0])


def draw(layer: QgsVectorLayer, shape: QgsGeometry, replacing: Iterable[int] = ()) -> int:
    """The new feature's id. It keeps the fields of the first that it replaces."""
    replaced = [feature for feature in map(layer.getFeature, replacing) if feature.isValid()]
    with _step(layer, tr("Outline building")):
        if not replaced:
            return _add(layer, shape)
        layer.deleteFeatures([feature.id() for feature in replaced[1:]])
        _reshape(layer, replaced[0].id(), shape)
        return int(replaced[0].id())


def reshape(layer: QgsVectorLayer, shapes: dict[int, QgsGeometry], title: str) -> None:
    with _step(layer, title):
        for number, shape in shapes.items():
            _reshape(layer, number, shape)


def delete(layer: QgsVectorLayer, numbers: Iterable[int]) -> None:
    with _step(layer, tr("Delete building")):
        layer.deleteFeatures(list(numbers))


def set_fields(layer: QgsVectorLayer, numbers: Iterable[int], title: str, **values: object) -> None:
    with _step(layer, title):
        for number in numbers:
            _set(layer, number, **values)


def accept(layer: QgsVectorLayer, features: Iterable[QgsFeature]) -> None:
    has_origin = layer.fields().lookupField("origin") >= 0
    if numbers := [each.id() for each in features if not has_origin or each["origin"] == "detected"]:
        set_fields(layer, numbers, tr("Keep building"), origin="accepted", confidence=1.0)


def split(layer: QgsVectorLayer, stroke: QgsGeometry) -> None:
    """Each building that the stroke crosses. If it crosses none, then the one that it runs furthest in."""
    touched = sorted(touching(layer, stroke), key=lambda each: -each.geometry().intersection(stroke).length())
    pieces = [(feature, parts) for feature in touched if len(parts := _cut(feature.geometry(), stroke)) > 1]
    if touched and not pieces:
        longer = stroke.extendLine(*[touched[0].geometry().length()] * 2)
        pieces = [(touched[0], parts)] if len(parts := _cut(touched[0].geometry(), longer)) > 1 else []
    if not pieces:
        raise Refused(tr("Draw the stroke across a building to split it, or from one into another to merge them."))
    with _step(layer, tr("Split building")):
        for feature, (largest, *others) in pieces:
            _reshape(layer, feature.id(), largest)
            for shape in others:
                _add(layer, shape, feature)


def _cut(shape: QgsGeometry, stroke: QgsGeometry) -> list[QgsGeometry]:
    first = QgsGeometry(shape)
    return sorted([first, *first.splitGeometry(stroke.asPolyline(), False)[1]], key=QgsGeometry.area, reverse=True)


def merge(layer: QgsVectorLayer, features: list[QgsFeature]) -> None:
    """Into the largest, across any narrow gap."""
    if len(features) < 2:
        raise Refused(tr("Select two buildings or more to merge them."))
    features = sorted(features, key=lambda feature: -feature.geometry().area())
    whole = QgsGeometry.unaryUnion([feature.geometry().makeValid() for feature in features])
    for share in (0.01, 0.05, 0.15):
        closed, gap = whole, share * whole.area() ** 0.5
        for distance in (gap, -gap):
            closed = closed.buffer(distance, 1, Qgis.EndCapStyle.Square, Qgis.JoinStyle.Miter, 10)
        if len(parts := closed.asGeometryCollection()) == 1:
            with _step(layer, tr("Merge buildings")):
                layer.deleteFeatures([feature.id() for feature in features[1:]])
                _reshape(layer, features[0].id(), parts[0])
            return
    raise Refused(tr("These buildings lie too far apart to be one. Drag a box around the whole roof."))
