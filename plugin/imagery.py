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

from .branding import tr
from .engine import UnopenedImage, run_engine
from .fetching import Fetch
from .privacy import title_of

TERMS_SETTING = "rooftrace/remindedOfTerms"


def terms_reminder() -> str:
    """Empty once the user has had it."""
    if QgsSettings().value(TERMS_SETTING, False, type=bool):
        return ""
    return tr(
        "The provider's terms apply to online imagery. Many forbid downloading it or tracing buildings from it, "
        "so check that yours allows both."
    )


class Imagery:
    """Made on the main thread, with all that the work needs, so that the layer may be removed meanwhile."""

    def __init__(self, layer: QgsRasterLayer, area: QgsGeometry | None) -> None:
        self.title = title_of(layer)
        if area is not None and not area.intersects(QgsGeometry.fromRect(layer.extent())):
            raise QgsProcessingException(
                tr("The area does not overlap {}. Move the map to the image, or choose another.").format(self.title)
            )
        bands = _chosen_bands(layer)
        self.fetch = Fetch(layer, area, bands)
        self._file = layer.source().partition("|")[0] if layer.providerType() == "gdal" else None
        self._options = ["--bands=" + ",".join(map(str, bands))] if bands else []
        if layer.crs().isValid() and layer.crs() != layer.dataProvider().crs():
            self._options.append(f"--crs={layer.crs().toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED)}")

    def run(
        self, command: list[str], before_images: list[str], copy: Callable[[], Path], feedback: QgsProcessingFeedback,
        names: dict[str, str],
    ) -> dict[str, Any]:  # fmt: skip
        """Run a command that ends in images. `copy` says where a copy goes, if one is needed."""
        if self._file is not None:
            try:
                return run_engine([*command, *self._options, "--", *before_images, self._file], feedback, names)
            except UnopenedImage:
                if not self._file.startswith("/vsi") and os.path.isabs(self._file) and not os.path.exists(self._file):
                    raise
        if self.fetch.online:
            feedback.pushInfo(tr("Fetching {:.2f} km² of {}.").format(self.fetch.km2, self.title))
            if reminder := terms_reminder():
                feedback.pushWarning(reminder)
                QgsSettings().setValue(TERMS_SETTING, True)
        share = 50 if command[0] == "detect" else 5
        self.fetch.save(folder := copy(), feedback, share)
        names = {**names, **dict.fromkeys(map(str, [*folder.iterdir(), folder]), self.title)}
        return run_engine([*command, "--", *before_images, str(folder)], feedback, names, share)


def _chosen_bands(layer: QgsRasterLayer) -> list[int]:
    """Empty unless the user has chosen."""
    renderer = layer.renderer()
    if isinstance(renderer, QgsMultiBandColorRenderer):
        bands = [renderer.redBand(), renderer.greenBand(), renderer.blueBand()]
        return bands if bands != [1, 2, 3] and min(bands) > 0 else []
    if isinstance(renderer, QgsSingleBandGrayRenderer) and layer.bandCount() >= 3:
        return list(renderer.usesBands())[:1]
    return []
