"""Reads a raster layer through QGIS's own provider into GeoTIFF tiles, one at a time, for the engine to read."""

from __future__ import annotations

import math
from itertools import product
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsDistanceArea,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRasterBlock,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.PyQt.QtCore import QByteArray, Qt

from ..branding import tr
from ..engine.child import Cancelled
from ..privacy import title_of

MODEL_PIXEL_M, COARSEST_FOR_MODEL_M, MAX_PIXEL_M, FINEST_USED_M = 0.3, 0.36, 1.25, 0.15
MARGIN_M = 40
"""Buildings that touch the area are found whole, as far as this beyond it."""
MAX_ONLINE_KM2 = 50
OFFLINE_PROVIDERS = ("gdal", "grassraster", "postgresraster", "virtualraster")
"""Any other is taken for a service, also one that a later QGIS adds: that way nothing vast is fetched unasked."""
_RENDERED = (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)


def is_online(layer: QgsRasterLayer) -> bool:
    # MBTiles on disk come through the WMS provider too.
    return layer.providerType() not in OFFLINE_PROVIDERS and "type=mbtiles" not in layer.source()


def unit_at(crs: QgsCoordinateReferenceSystem, point: QgsPointXY) -> tuple[float, float]:
    """How many metres on the ground a unit of x and of y is."""
    if not crs.isValid():
        return 1.0, 1.0
    ruler, step = QgsDistanceArea(), 1e-4 if crs.isGeographic() else 10
    ruler.setSourceCrs(crs, QgsCoordinateTransformContext())
    ruler.setEllipsoid("EPSG:7030")
    east, north = QgsPointXY(point.x() + step, point.y()), QgsPointXY(point.x(), point.y() + step)
    return ruler.measureLine(point, east) / step, ruler.measureLine(point, north) / step


class Fetch:
    """Made on the main thread. `area` is in the layer's CRS. A choice of `bands` applies where there are several."""

    def __init__(self, layer: QgsRasterLayer, area: QgsGeometry | None, bands: list[int]) -> None:
        self.title, self.online = title_of(layer), is_online(layer)
        if self.online and area is None:
            raise QgsProcessingException(tr("The imagery is online. Choose an area in it, such as the visible extent."))
        self._provider, self._crs = layer.dataProvider().clone(), layer.crs()
        self._bands = bands or list(range(1, layer.bandCount() + 1))
        whole = QgsGeometry.fromRect(layer.extent())
        area = whole if area is None else area.intersection(whole)
        self._unit_m = unit_at(self._crs, area.boundingBox().center())
        self._area = area.buffer(MARGIN_M / self._unit_m[0], 2).intersection(whole)
        self.km2 = area.area() * self._unit_m[0] * self._unit_m[1] / 1e6
        # Many scattered plots cost as much as the ground around them.
        if self.online and not self._area.area() * self._unit_m[0] * self._unit_m[1] <= 1.1e6 * MAX_ONLINE_KM2:
            raise QgsProcessingException(
                tr(
                    "The area is {:,.0f} km², and at most {} km² are fetched from an online layer. "
                    "Zoom in, or draw a smaller area."
                ).format(max(self.km2, MAX_ONLINE_KM2 + 1), MAX_ONLINE_KM2)
            )
        self._step = self._pixel_size(layer)
        # The provider's own pixels are copied, and the engine resamples them once.
        corner = layer.extent()
        self._origin = corner.xMinimum(), corner.yMaximum()

    def _pixel_size(self, layer: QgsRasterLayer) -> tuple[float, float]:
        """In the layer's units. Of a tiled service's zooms, the coarsest that is fine enough, at any map scale."""
        unit_m = max(self._unit_m)
        if layer.providerType() == "wms" and (zooms := sorted(self._provider.nativeResolutions())):
            step = max((zoom for zoom in zooms if zoom * unit_m <= COARSEST_FOR_MODEL_M), default=zooms[0])
            if step * unit_m > MAX_PIXEL_M:
                raise QgsProcessingException(
                    tr(
                        "The finest zoom of {} has pixels of {:.1f} m, too coarse for buildings. "
                        "Raise the layer's maximum zoom, or use imagery of 1 m or finer."
                    ).format(self.title, step * unit_m)
                )
            return step, step
        if self._provider.xSize() > 0:
            x, y = layer.rasterUnitsPerPixelX(), layer.rasterUnitsPerPixelY()
            shrink = max(1, math.floor(FINEST_USED_M / (x * self._unit_m[0])))
            return x * shrink, y * shrink
        return MODEL_PIXEL_M / self._unit_m[0], MODEL_PIXEL_M / self._unit_m[1]

    def _extent(self, left: int, top: int, right: int, bottom: int) -> QgsRectangle:
        (x, y), (dx, dy) = self._origin, self._step
        return QgsRectangle(x + left * dx, y - bottom * dy, x + right * dx, y - top * dy)

    def _pixels(self, box: QgsRectangle) -> tuple[int, int, int, int]:
        (x, y), (dx, dy) = self._origin, self._step
        sides = (
            (box.xMinimum() - x) / dx,
            (y - box.yMaximum()) / dy,
            (box.xMaximum() - x) / dx,
            (y - box.yMinimum()) / dy,
        )
        left, top, right, bottom = map(round, sides)
        return left, top, right, bottom

    def save(self, folder: Path, feedback: QgsProcessingFeedback, share: float) -> None:
        """Progress runs from 0 to `share`."""
        folder.mkdir(parents=True, exist_ok=True)
        side = min(2048, self._provider.stepWidth(), self._provider.stepHeight())  # Services limit a request's size.
        corners: set[tuple[int, int]] = set()
        x0, y0, _, _ = self._pixels(self._area.boundingBox())
        for part in self._area.asGeometryCollection():
            left, top, right, bottom = self._pixels(part.boundingBox())
            rows, cols = (
                range(top - (top - y0) % side, bottom, side),
                range(left - (left - x0) % side, right, side),
            )
            corners.update(product(rows, cols))
        missing = total = 0
        for done, (row, col) in enumerate(sorted(corners), 1):
            piece = self._area.intersection(QgsGeometry.fromRect(self._extent(col, row, col + side, row + side)))
            left, top, right, bottom = self._pixels(piece.boundingBox()) if piece.area() > 0 else (0, 0, 0, 0)
            if right > left and bottom > top:
                extent, size = self._extent(left, top, right, bottom), (right - left, bottom - top)
                missing += self._save_tile(folder / f"{row}_{col}.tif", extent, size, feedback)
                total += size[0] * size[1]
            feedback.setProgress(share * done / len(corners))
        if missing == total:
            raise QgsProcessingException(
                tr(
                    "No imagery came from {} for this area. Check the connection, that the layer shows there, "
                    "and that its maximum zoom is no higher than the service's."
                ).format(self.title)
            )
        if missing > total / 500 and self.online:
            feedback.pushWarning(
                tr(
                    "No imagery came from {} for {:.1%} of the area, so buildings there are missing. "
                    "If tiles failed, run it again."
                ).format(self.title, missing / total)
            )

    def _save_tile(
        self, path: Path, extent: QgsRectangle, size: tuple[int, int], feedback: QgsProcessingFeedback
    ) -> int:
        """The number of pixels that a rendered layer left empty."""
        missing, options = 0, ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "INTERLEAVE=BAND"]
        if self._provider.dataType(1) in _RENDERED:
            for _ in range(2 if self.online else 1):  # QGIS has the tiles that did arrive in its cache.
                rendered = self._block(1, extent, size, feedback)  # Its `data` is only a view of its memory.
                bgra = bytes(rendered.data() if rendered.isValid() else b"").ljust(4 * size[0] * size[1], b"\0")
                if not (missing := bgra[3::4].count(0)):
                    break
            blocks = [QgsRasterBlock(Qgis.DataType.Byte, *size) for _ in range(4)]
            for block, channel in zip(blocks, (2, 1, 0, 3)):
                block.setData(QByteArray(bgra[channel::4]))
            options += ["PHOTOMETRIC=RGB", "ALPHA=YES"]
        else:
            blocks = [self._block(band, extent, size, feedback) for band in self._bands]
            options += ["PHOTOMETRIC=MINISBLACK"]
        writer = QgsRasterFileWriter(str(path))
        (getattr(writer, "setCreationOptions", None) or writer.setCreateOptions)(options)  # Renamed in QGIS 3.44.
        file = writer.createMultiBandRaster(blocks[0].dataType(), *size, extent, self._crs, len(blocks))
        for band, block in enumerate(blocks, 1):
            if file is None or not file.writeBlock(block, band, 0, 0):
                raise QgsProcessingException(
                    tr("The imagery could not be saved in {}. Check the free disk space.").format(path.parent)
                )
            if block.hasNoDataValue():
                file.setNoDataValue(band, block.noDataValue())
        file.setEditable(False)
        return missing

    def _block(
        self, band: int, extent: QgsRectangle, size: tuple[int, int], feedback: QgsProcessingFeedback
    ) -> QgsRasterBlock:
        reading = QgsRasterBlockFeedback()
        feedback.canceled.connect(reading.cancel, Qt.ConnectionType.DirectConnection)
        block = None if feedback.isCanceled() else self._provider.block(band, extent, *size, reading)
        feedback.canceled.disconnect(reading.cancel)
        if feedback.isCanceled():
            raise Cancelled
        if not self.online and (reading.errors() or block is None or not block.isValid()):
            raise QgsProcessingException(
                tr("A part of {} cannot be read. If it is damaged, get it again.").format(self.title)
            )
        return block
