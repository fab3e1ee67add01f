"""Hands vector layers to the engine as files, as the user sees them: with unsaved edits, and through their filter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsFeedback,
    QgsFields,
    QgsGeometry,
    QgsProcessingException,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
    QgsWkbTypes,
)

from ..branding import tr
from ..engine.child import Cancelled
from ..privacy import title_of


class Snapshot:
    """Made on the main thread, and read in any. `near` limits it, in the layer's CRS."""

    def __init__(self, layer: QgsVectorLayer, near: QgsRectangle | None = None) -> None:
        self.title, self.crs = title_of(layer), layer.crs()
        self._request = QgsFeatureRequest().setNoAttributes().setFilterRect(near or QgsRectangle())
        self._fields = layer.fields()
        self._shown = QgsVectorLayerFeatureSource(layer)
        self._deleted = set(layer.editBuffer().deletedFeatureIds()) if layer.isEditable() else set()
        self._unfiltered = None
        if layer.subsetString():
            self._copy = layer.clone()
            self._copy.setSubsetString("")
            self._unfiltered = QgsVectorLayerFeatureSource(self._copy)

    def shown(self) -> Iterator[QgsGeometry]:
        return (feature.geometry() for feature in self._shown.getFeatures(self._request))

    def save(self, path: Path, feedback: QgsFeedback, area: QgsGeometry | None = None) -> str:
        """The features that show and touch the area, with their fields."""
        features = self._shown.getFeatures(QgsFeatureRequest().setFilterRect(self._request.filterRect()))
        chosen = (each for each in features if area is None or each.geometry().intersects(area))
        return write_features(path, chosen, self._fields, self.crs, feedback)

    def hidden(self) -> list[QgsGeometry]:
        """By the layer's filter."""
        if self._unfiltered is None:
            return []
        known = self._deleted | {feature.id() for feature in self._shown.getFeatures(self._request)}
        return [
            feature.geometry() for feature in self._unfiltered.getFeatures(self._request) if feature.id() not in known
        ]


def write_geometries(
    path: Path, geometries: Iterable[QgsGeometry], crs: QgsCoordinateReferenceSystem, feedback: QgsFeedback
) -> str:
    def features() -> Iterator[QgsFeature]:
        for geometry in geometries:
            if not geometry.isEmpty():
                (feature := QgsFeature()).setGeometry(geometry)
                yield feature

    return write_features(path, features(), QgsFields(), crs, feedback)


def write_features(
    path: Path, features: Iterable[QgsFeature], fields: QgsFields, crs: QgsCoordinateReferenceSystem,
    feedback: QgsFeedback,
) -> str:  # fmt: skip
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.layerOptions = ["FID=OGC_FID"]  # The engine takes that for no field, and a field `fid` stays one.
    writer = QgsVectorFileWriter.create(
        str(path), fields, QgsWkbTypes.Type.Unknown, crs, QgsCoordinateTransformContext(), options
    )
    for feature in features:
        if feedback.isCanceled():
            raise Cancelled
        (geometry := feature.geometry()).convertToStraightSegment()
        feature.setGeometry(geometry)
        if not writer.addFeature(feature):
            raise QgsProcessingException(tr("{} could not be written ({}).").format(path, writer.errorMessage()))
    return str(path)
