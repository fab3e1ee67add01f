"""What a user has corrected in a result, and how a new detection fills in around it."""

from __future__ import annotations

import json
from collections.abc import Iterable

from qgis.core import QgsFeature, QgsFeatureRequest, QgsGeometry, QgsMapLayer, QgsProject, QgsVectorLayer

from . import blocks
from .edits import largest_part, share_in, touching
from .results import IMAGERY_PROPERTY

DELETED_PROPERTY, SUCCESSOR_PROPERTY = "rooftrace/deleted", "rooftrace/successor"
SAME_ROOF = 0.3
"""A new detection with this share of it on a correction is a second opinion on that roof, and is dropped."""
OWN_FIELDS = {"fid", "confidence", "area_m2", "size_class", "region", "origin", "at_edge", "height_m", "ground_m"}


def watch(layers: Iterable[QgsMapLayer]) -> None:
    """Once saved, a deletion would leave no trace."""
    for layer in layers:
        if layer.customProperty(IMAGERY_PROPERTY):
            layer.beforeCommitChanges.connect(lambda *_, layer=layer: _note_deleted(layer, _deleted(layer)))


def _note_deleted(layer: QgsVectorLayer, shapes: Iterable[QgsGeometry]) -> None:
    layer.setCustomProperty(DELETED_PROPERTY, json.dumps(list(dict.fromkeys(shape.asWkt() for shape in shapes))))


def _deleted(layer: QgsVectorLayer) -> list[QgsGeometry]:
    unsaved = layer.editBuffer().deletedFeatureIds() if layer.isEditable() else []
    stored = layer.dataProvider().getFeatures(QgsFeatureRequest().setFilterFids(unsaved))
    noted = json.loads(layer.customProperty(DELETED_PROPERTY) or "[]")
    return [*map(QgsGeometry.fromWkt, noted), *(feature.geometry() for feature in stored)]


def _corrected(layer: QgsVectorLayer) -> QgsFeatureRequest:
    """Whatever the user has accepted, drawn, or filled in a field of their own for."""
    names = layer.fields().names()
    tests = ["coalesce(\"origin\", '') <> 'detected'" if "origin" in names else 'coalesce("confidence", 1) = 1']
    tests += ['"{}" IS NOT NULL'.format(name.replace('"', '""')) for name in names if name not in OWN_FIELDS]
    return QgsFeatureRequest().setFilterExpression(" OR ".join(tests))


def has_corrections(layer: QgsVectorLayer) -> bool:
    return bool(layer.featureCount()) and bool(
        _deleted(layer) or blocks.checked_ground(layer) or any(layer.getFeatures(_corrected(layer).setLimit(1)))
    )


def corrected_layer(imagery: str, preferred: QgsMapLayer | None) -> QgsVectorLayer | None:
    """Of the results for this imagery, the one that has the user's corrections."""
    project = QgsProject.instance()
    layers = [preferred, *(node.layer() for node in project.layerTreeRoot().findLayers())]
    results = (each for each in layers if each is not None and each.customProperty(IMAGERY_PROPERTY) == imagery)
    current = (each for each in results if project.mapLayer(each.customProperty(SUCCESSOR_PROPERTY) or "") is None)
    return next(filter(has_corrections, current), None)


def refill(new: QgsVectorLayer, old: QgsVectorLayer, area: QgsGeometry | None) -> None:
    """Make a fresh detection give way to the corrections in an older one, and take those over.

    What lies outside the `area` of the detection comes along too. The older layer is not changed.
    """
    checked, provider, deleted = blocks.checked_ground(old), new.dataProvider(), _deleted(old)
    corrected = {feature.id() for feature in old.getFeatures(_corrected(old))}
    kept = [
        feature
        for feature in _all_of(old)
        if feature.hasGeometry()
        and (
            feature.id() in corrected
            or (area is not None and not feature.geometry().intersects(area))
            or any(feature.geometry().pointOnSurface().intersects(block) for block in checked)
        )
    ]
    dropped = {
        feature.id()
        for block in checked
        for feature in touching(new, block)
        if feature.geometry().pointOnSurface().intersects(block)
    }
    dropped |= {each.id() for gone in deleted for each in touching(new, gone) if share_in(each.geometry(), gone) > 0.5}
    trimmed: dict[int, tuple[QgsGeometry, float]] = {}
    for shape in (feature.geometry().makeValid() for feature in kept):
        for feature in touching(new, shape):
            rest, whole = trimmed.get(feature.id(), (feature.geometry(), feature.geometry().area()))
            trimmed[feature.id()] = largest_part(rest.difference(shape)), whole
    dropped |= {number for number, (rest, whole) in trimmed.items() if rest.area() < (1 - SAME_ROOF) * whole}
    trimmed = {number: each for number, each in trimmed.items() if number not in dropped}
    size = new.fields().lookupField("area_m2")
    areas = {n: {size: round(new.getFeature(n)[size] * rest.area() / whole, 2)} for n, (rest, whole) in trimmed.items()}
    provider.changeFeatures(areas, {number: rest for number, (rest, _) in trimmed.items()})
    provider.deleteFeatures(list(dropped))
    provider.addAttributes([field for field in old.fields() if new.fields().lookupField(field.name()) < 0])
    new.updateFields()
    provider.addFeatures([_copied(feature, new) for feature in kept])
    _note_deleted(new, deleted)
    new.setCustomProperty(blocks.CHECKED_PROPERTY, old.customProperty(blocks.CHECKED_PROPERTY))
    old.setCustomProperty(SUCCESSOR_PROPERTY, new.id())
    new.reload()


def _all_of(layer: QgsVectorLayer) -> Iterable[QgsFeature]:
    """With those that its filter hides."""
    shown = list(layer.getFeatures())
    if not layer.subsetString():
        return shown
    (unfiltered := layer.clone()).setSubsetString("")
    known = {*(each.id() for each in shown), *(layer.editBuffer().deletedFeatureIds() if layer.isEditable() else ())}
    return shown + [feature for feature in unfiltered.getFeatures() if feature.id() not in known]


def _copied(feature: QgsFeature, layer: QgsVectorLayer) -> QgsFeature:
    copy = QgsFeature(layer.fields())
    copy.setGeometry(feature.geometry())
    for name in feature.fields().names():
        if name != "fid" and layer.fields().lookupField(name) >= 0:
            copy[name] = feature[name]
    return copy
