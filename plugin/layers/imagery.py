"""A raster layer as the engine's images: its own file where the engine can open that, else a copy that QGIS reads."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsMultiBandColorRenderer,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRasterLayer,
    QgsSettings,
    QgsSingleBandGrayRenderer,
)

from ..branding import tr
from ..engine.client import UnopenedImage, ask
from ..engine.requests import Reading, Request
from ..privacy import title_of
from .fetching import Fetch

TERMS_SETTING = "rooftrace/remindedOfTerms"


def terms_reminder() -> str:
    """Empty once the user has had it."""
    if QgsSettings().value(TERMS_SETTING, False, type=bool):
        return ""
    return tr(
        "The provider's terms apply to online imagery. Many forbid downloading it or tracing buildings from it, "
        "so check that yours allows both."
    )


class OffTheImagery(QgsProcessingException):
    """The cure depends on how the area was chosen."""


class Imagery:
    """Made on the main thread, with all that the work needs, so that the layer may be removed meanwhile."""

    def __init__(
        self, layer: QgsRasterLayer, area: QgsGeometry | None, bands: list[int], pixel_size_m: float | None
    ) -> None:
        self.title = title_of(layer)
        if area is not None and not area.intersects(QgsGeometry.fromRect(layer.extent())):
            raise OffTheImagery(tr("The area does not overlap {}.").format(self.title))
        bands = bands or _shown_bands(layer)
        self.fetch = Fetch(layer, area, bands)
        unplaced = pixel_size_m and not layer.crs().isValid()
        self.km2 = self.fetch.km2 * ((pixel_size_m / layer.rasterUnitsPerPixelX()) ** 2 if unplaced else 1)
        self._file = layer.source().partition("|")[0] if layer.providerType() == "gdal" else None
        reassigned = layer.crs().isValid() and layer.crs() != layer.dataProvider().crs()
        crs = layer.crs().toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED) if reassigned else None
        self._reading = Reading(bands or None, crs, pixel_size_m)

    def run(
        self, request: Callable[[list[str], Reading], Request], copy: Path, feedback: QgsProcessingFeedback,
        names: dict[str, str],
    ) -> dict[str, Any]:  # fmt: skip
        """The result of the request for these images. `copy` is where a copy goes, if one is needed."""
        if self._file is not None:
            try:
                return ask(request([self._file], self._reading), feedback, names)
            except UnopenedImage:
                if not self._file.startswith("/vsi") and os.path.isabs(self._file) and not os.path.exists(self._file):
                    raise
        share = 5 if request([], Reading()).trains else 50
        source, reading = self.copy(copy, feedback, share)
        return ask(request([source], reading), feedback, {**names, **self.names(copy)}, share)

    def original(self) -> tuple[str, Reading] | None:
        return None if self._file is None else (self._file, self._reading)

    def names(self, copy: Path) -> dict[str, str]:
        """What the user calls the files of a copy."""
        return dict.fromkeys(map(str, [*copy.iterdir(), copy]), self.title)

    def copy(self, folder: Path, feedback: QgsProcessingFeedback, share: float) -> tuple[str, Reading]:
        """Progress runs from 0 to `share`."""
        if self.fetch.online:
            feedback.pushInfo(tr("Fetching {:.2f} km² of {}.").format(self.fetch.km2, self.title))
            if reminder := terms_reminder():
                feedback.pushWarning(reminder)
                QgsSettings().setValue(TERMS_SETTING, True)
        self.fetch.save(folder, feedback, share)
        return str(folder), Reading(pixel_size_m=self._reading.pixel_size_m)


def _shown_bands(layer: QgsRasterLayer) -> list[int]:
    """Empty unless the user has changed the layer's style. QGIS shows 1, 2 and 3 whatever they hold."""
    renderer = layer.renderer()
    if isinstance(renderer, QgsMultiBandColorRenderer):
        bands = [renderer.redBand(), renderer.greenBand(), renderer.blueBand()]
        return bands if bands != [1, 2, 3] and min(bands) > 0 else []
    if isinstance(renderer, QgsSingleBandGrayRenderer) and layer.bandCount() >= 3:
        return list(renderer.usesBands())[:1]
    return []
