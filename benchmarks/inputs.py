"""Inputs of many kinds and sizes for the speed benchmark, all made from the Accra scene."""

from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import geopandas
import numpy as np
import pandas
import rasterio
import rasterio.shutil
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from .places import DATA, EMPTY

ACCRA = DATA / "scenes/accra.tif"
TOWN = Window(3072, 2816, 4096, 4096)
"""Imagery, but for a black corner, so that opening the inputs includes a search for collars."""
RURAL = ("forest", "agricultural", "chaparral", "river")
JPEG: dict[str, Any] = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 85}


def _town() -> np.ndarray:
    with rasterio.open(ACCRA) as scene:
        return scene.read(window=TOWN)


def _write(
    path: Path, bands: np.ndarray, copies: tuple[int, int], at: tuple[int, int] = (0, 0), finer: int = 1, **options: Any
) -> None:
    """The bands, enlarged `finer` times and repeated so many times down and across."""
    bands = np.array([cv2.resize(band, None, fx=finer, fy=finer) for band in bands])
    with rasterio.open(ACCRA) as scene:
        crs, transform = scene.crs, scene.transform @ Affine.translation(*at) @ Affine.scale(1 / finer)
    count, height, width = bands.shape
    size = width * copies[1], height * copies[0]
    with rasterio.open(
        path, "w", "GTiff", *size, count, crs, transform, bands.dtype, bigtiff="if_safer", **options
    ) as file:
        for top in range(0, size[1], 256):
            file.write(np.tile(bands[:, top % height :][:, :256], copies[1]), window=Window(0, top, size[0], 256))


def _mosaic(path: Path, member: Path, corners: Iterable[tuple[int, int]]) -> None:
    """A VRT that shows one file at each of these (column, row)."""
    with rasterio.open(member) as file:
        size, crs, transform = f'xSize="{file.width}" ySize="{file.height}"', file.crs, file.transform
        width, height = np.max(corners := list(corners), axis=0) + (file.width, file.height)
    bands = (
        f'<VRTRasterBand dataType="Byte" band="{band}"><NoDataValue>0</NoDataValue>'
        + "".join(
            f"<SimpleSource><SourceFilename>{member}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x}" yOff="{y}" {size}/></SimpleSource>'
            for x, y in corners
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    place = f"<SRS>{crs}</SRS><GeoTransform>{','.join(map(str, transform.to_gdal()))}</GeoTransform>"
    path.write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{place}{"".join(bands)}</VRTDataset>')


def _tiles(folder: Path) -> None:
    folder.mkdir()
    town = _town()
    for row, col in product(range(25), range(40)):
        bands = town[:, row % 16 * 256 :, col % 16 * 256 :][:, :256, :256]
        _write(folder / f"{row}-{col}.tif", bands, (1, 1), (256 * col, 256 * row), **JPEG)


def _sparse(path: Path) -> None:
    """Twenty villages of 200 m, scattered over 40 x 40 km."""
    _write(village := path.with_name("village.tif"), _town()[:, :1024, :1024], (1, 1), **JPEG)
    _mosaic(path, village, np.random.default_rng(0).integers(0, 200_000, (20, 2)).tolist())


def _rural(path: Path) -> None:
    """As large as `town.tif`: forest, fields and water, with forty farmsteads."""
    rng, bands = np.random.default_rng(0), np.empty((3, 8192, 8192), np.uint8)
    land = [file for kind in RURAL for file in sorted(EMPTY.glob(f"{kind}*.tif"))]
    for top, left in product(range(0, 8192, 1024), repeat=2):
        with rasterio.open(land[rng.integers(len(land))]) as file:
            tile = cv2.resize(np.moveaxis(file.read(), 0, 2), None, fx=1.43, fy=1.43)
        mirrored = np.pad(tile, ((0, 1024), (0, 1024), (0, 0)), "symmetric")[:1024, :1024]
        bands[:, top : top + 1024, left : left + 1024] = np.moveaxis(mirrored, 2, 0)
    town = _town()
    for top, left, row, col in rng.integers(0, (8000, 8000, 2000, 2000), (40, 4)):
        bands[:, top : top + 128, left : left + 128] = town[:, row : row + 128, col : col + 128]
    _write(path, bands, (1, 1), **JPEG)


MAKERS: dict[str, Callable[[Path], None]] = {
    "tile.tif": lambda path: _write(path, _town()[:, :512, :512], (1, 1), **JPEG),
    "accra.tif": lambda path: path.symlink_to(ACCRA),
    "1000-tiles": _tiles,
    "sparse.vrt": _sparse,
    "town.tif": lambda path: _write(path, _town()[:, :2048, :2048], (4, 4), **JPEG),
    "rural.tif": _rural,
    "16-bit.tif": lambda path: _write(path, _town().astype(np.uint16) * 7 + 90, (2, 2), tiled=True, compress="lzw"),
    "5-cm.tif": lambda path: _write(path, _town(), (1, 1), finer=4, **JPEG),
    "100-mpx.tif": lambda path: _write(path, _town()[:, :2048, :2048], (5, 5), **JPEG),
    "1000-mpx.tif": lambda path: _write(path, _town()[:, :2048, :2048], (10, 25), **JPEG),
    "striped-50-mpx.tif": lambda path: _write(path, _town()[:, :2048, :2048], (2, 6), compress="deflate", zlevel=1),
    "striped-500-mpx.tif": lambda path: _write(path, _town()[:, :2048, :2048], (3, 40), compress="deflate", zlevel=1),
}


def made(folder: Path, name: str) -> Path:
    if not (path := folder.resolve() / name).exists():
        MAKERS[name](path)
    return path


def job_inputs(found: Path, folder: Path) -> list[Path]:
    """From a detection: a surface model with its buildings 5 m high, 200 points on them, and two registers 4 m off."""
    buildings = geopandas.read_file(found)
    buildings = buildings.to_crs(buildings.estimate_utm_crs())
    left, bottom, right, top = buildings.total_bounds
    place, shape = rasterio.Affine(0.5, 0, left, 0, -0.5, top), (round(2 * (top - bottom)), round(2 * (right - left)))
    heights = rasterize(buildings.geometry, shape, 20, transform=place, default_value=25, dtype="float32")
    with rasterio.open(
        folder / "dsm.tif", "w", "GTiff", *shape[::-1], 1, buildings.crs, place, "float32", tiled=True
    ) as file:
        file.write(heights, 1)
    known = buildings[buildings.index % 5 > 0]
    copies = [
        known.set_geometry(known.translate(3 + n % 8 * (right - left), 2.5 + n // 8 * (top - bottom)))
        for n in range(64)
    ]
    registers = {folder / f"{rows}.gpkg": pandas.concat(copies)[:rows] for rows in (len(known), 500_000)}
    for path, register in registers.items():
        register.to_file(path, index=False)
    buildings[:200].representative_point().to_file(folder / "points.gpkg")
    return [folder / "dsm.tif", folder / "points.gpkg", *registers]
