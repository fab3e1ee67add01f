"""Each form that a raster comes in gives the buildings of the clean file, with no options."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pyproj
import pytest
import rasterio.features
import rasterio.shutil
import shapely
from pyproj import Transformer
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling, calculate_default_transform, reproject

import commands
import rooftrace
from raster_files import pixels, write
from rooftrace.imagery.synthetic import CRS, TRANSFORM, draw_village
from rooftrace.options import Options
from rooftrace.pipeline.detection import Detection

TOLERANCE = 0.03
RGB = "red green blue"


@dataclass
class Scene:
    """A square of imagery at TRANSFORM, and its labels."""

    path: Path
    truth: geopandas.GeoDataFrame

    @cached_property
    def rgb(self):
        return pixels(self.path)

    @cached_property
    def found(self):
        return rooftrace.detect(self.path)

    def f1(self, found):
        return rooftrace.evaluate(found, self.truth)["f1"]

    def assert_as_good(self, found, tolerance=TOLERANCE):
        assert self.f1(found) >= self.f1(self.found) - tolerance


@pytest.fixture(scope="module")
def scene(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    if not os.environ.get("ROOFTRACE_DATA"):
        draw_village(seed=5, size_px=1536).save(folder / "clean.tif", folder / "truth.gpkg")
        return Scene(folder / "clean.tif", geopandas.read_file(folder / "truth.gpkg"))
    return side_by_side(request.getfixturevalue("real_data") / "buildings/christchurch/val", folder / "clean.tif")


def side_by_side(folder, path):
    """A folder's 512 px tiles as one scene of three by three, repeated to fill it."""
    labels, tiles = geopandas.read_file(folder / "buildings.gpkg"), sorted(folder.glob("*.tif"))
    rgb, truth = np.zeros((3, 1536, 1536), np.uint8), []
    for index, (row, col) in enumerate(512 * np.argwhere(np.ones((3, 3)))):
        with rasterio.open(tiles[index % len(tiles)]) as tile:
            rgb[:, row : row + 512, col : col + 512] = tile.read()
            move = TRANSFORM @ Affine.translation(col, row) @ ~tile.transform
            truth += list(labels[labels.intersects(shapely.box(*tile.bounds))].affine_transform(move.to_shapely()))
    return Scene(write(path, rgb), geopandas.GeoDataFrame(geometry=truth, crs=CRS))


def deep(rgb, white, dtype=np.uint16):
    """As a sensor gives it: linear, with haze below the darkest ground and room above the brightest."""
    return (white * (0.06 + (rgb / 255) ** 1.25 * np.array([0.5, 0.7, 0.45])[:, None, None])).astype(dtype)


def infrared(rgb):
    return (rgb[1:2].astype(int) * 2 - rgb[:1]).clip(1, 255).astype(np.uint8)


def with_collar(bands, value):
    """As reprojecting leaves it: the imagery, with filling on two sides."""
    return np.pad(bands, ((0, 0), (0, 300), (0, 200)), constant_values=value)


def warped(path, rgb, crs, stretch=1, source=(TRANSFORM, CRS), **options):
    bounds = rasterio.transform.array_bounds(*rgb.shape[1:], source[0])
    transform, width, height = calculate_default_transform(source[1], crs, *rgb.shape[:0:-1], *bounds)
    transform, out = transform @ Affine.scale(1 / stretch, 1), np.zeros((3, height, round(width * stretch)), np.uint8)
    reproject(
        rgb, out, src_transform=source[0], src_crs=source[1], dst_transform=transform, dst_crs=crs,
        resampling=Resampling.cubic,
    )  # fmt: skip
    return write(path, out, transform, crs, **options)


def resized(path, rgb, factor, **options):
    method = cv2.INTER_CUBIC if factor > 1 else cv2.INTER_AREA
    bands = np.array([cv2.resize(band, None, fx=factor, fy=factor, interpolation=method) for band in rgb])
    return write(path, bands, TRANSFORM @ Affine.scale(rgb.shape[2] / bands.shape[2]), **options)


def rotated(path, rgb):
    side = rgb.shape[1]
    to_source = (
        Affine.translation(side / 2, side / 2) @ Affine.rotation(30) @ Affine.translation(-0.7 * side, -0.7 * side)
    )
    out = np.zeros((3, round(1.4 * side), round(1.4 * side)), np.uint8)
    reproject(
        rgb, out, src_transform=TRANSFORM, src_crs=CRS, dst_transform=TRANSFORM @ to_source, dst_crs=CRS,
        resampling=Resampling.cubic,
    )  # fmt: skip
    return write(path, out, TRANSFORM @ to_source)


def control_points(path, rgb):
    corners = [(0, 0), (0, 1500), (1500, 0), (1500, 1500), (700, 800)]
    return write(path, rgb, None, gcps=[GroundControlPoint(row, col, *TRANSFORM @ (col, row)) for row, col in corners])


def palette(path, rgb):
    samples = rgb.reshape(3, -1).T[::97].astype(np.float32)
    cv2.setRNGSeed(0)
    colours = cv2.kmeans(samples, 256, None, (cv2.TERM_CRITERIA_MAX_ITER, 5, 0), 1, cv2.KMEANS_RANDOM_CENTERS)[2]
    cube = np.argwhere(np.ones((64, 64, 64))).astype(np.float32) * 4 + 2
    nearest = ((colours**2).sum(axis=1) - 2 * cube @ colours.T).argmin(axis=1).reshape(64, 64, 64)
    with rasterio.open(write(path, nearest[tuple(rgb // 4)][None].astype(np.uint8)), "r+") as file:
        file.write_colormap(1, {index: (*map(int, colour), 255) for index, colour in enumerate(colours)})
    return path


def masked(path, rgb):
    """Under the mask lie more buildings, which must not be found."""
    with rasterio.open(write(path, np.concatenate([rgb, rgb[..., :400]], axis=2)), "r+") as file:
        file.write_mask(np.broadcast_to(np.arange(file.width) < rgb.shape[2], file.shape))
    return path


def transparent(path, rgb):
    bands = np.concatenate([rgb, rgb[..., :400]], axis=2)
    alpha = np.broadcast_to(np.arange(bands.shape[2]) < rgb.shape[2], bands[:1].shape) * np.uint8(255)
    return write(path, np.concatenate([bands, alpha]), colours=RGB + " alpha")


def converted(path, rgb, suffix, driver, **options):
    rasterio.shutil.copy(write(path, rgb), path.with_suffix(suffix), driver, **options)
    return path.with_suffix(suffix)


def tiles(path, bands, other_crs=None):
    """Cut through many buildings. With `other_crs`, the second tile is in that."""
    path.mkdir()
    for index, (rows, cols) in enumerate((r, c) for r in np.s_[0:700, 700:] for c in np.s_[0:811, 811:]):
        tile, at = bands[:, rows, cols], TRANSFORM @ Affine.translation(cols.start, rows.start)
        if other_crs and index == 1:
            warped(path / "1.tif", np.ascontiguousarray(tile), other_crs, source=(at, CRS), nodata=0)
        else:
            write(path / f"{index}.tif", tile, at)
    return path


FORMS = {
    "11 bits": lambda path, rgb: write(path, deep(rgb, 2047)),
    "12 bits with a black collar": lambda path, rgb: write(path, with_collar(deep(rgb, 4095), 0)),
    "16 bits with a white collar": lambda path, rgb: write(path, with_collar(deep(rgb, 20000), 65535)),
    "signed with nodata": lambda path, rgb: write(path, with_collar(deep(rgb, 9000, np.int16), -9999), nodata=-9999),
    "reflectance with NaN": lambda path, rgb: write(path, with_collar(deep(rgb, 0.6, np.float32), np.nan)),
    "an undeclared -9999": lambda path, rgb: write(path, with_collar(deep(rgb, 0.6, np.float32), -9999)),
    "an undeclared -32768": lambda path, rgb: write(path, with_collar(deep(rgb, 9000, np.int16), -32768)),
    "an undeclared huge float": lambda path, rgb: write(path, with_collar(deep(rgb, 0.6, np.float32), 3.4e38)),
    "another fill than declared": lambda path, rgb: write(
        path, with_collar(deep(rgb, 1, np.float32), -3e38), nodata=-1
    ),
    "8 bits in 16": lambda path, rgb: write(path, rgb.astype(np.uint16)),
    "alpha": transparent,
    "infrared tagged as alpha": lambda path, rgb: write(path, np.vstack([rgb, infrared(rgb)]), colours=RGB + " alpha"),
    "tagged BGR": lambda path, rgb: write(path, rgb[::-1], colours="blue green red"),
    "untagged BGRN": lambda path, rgb: write(path, np.vstack([deep(rgb, 2047)[::-1], infrared(rgb)])),
    "untagged WorldView": lambda path, rgb: write(path, deep(rgb, 2047)[[0, 2, 1, 2, 0, 1, 1, 1]]),
    "palette": palette,
    "degrees": lambda path, rgb: warped(path, rgb, "EPSG:4326"),
    "US feet": lambda path, rgb: warped(path, rgb, "+proj=tmerc +lon_0=1 +datum=WGS84 +units=us-ft"),
    "oblong pixels": lambda path, rgb: warped(path, rgb, CRS, stretch=1.7),
    "rotated": rotated,
    "south up": lambda path, rgb: write(path, rgb[:, ::-1], TRANSFORM @ Affine(1, 0, 0, 0, -1, rgb.shape[1])),
    "control points": control_points,
    "10 cm, striped": lambda path, rgb: resized(path, rgb, 3),
    "COG": lambda path, rgb: converted(path, rgb, ".tiff", "COG"),
    "VRT": lambda path, rgb: converted(path, rgb, ".vrt", "VRT"),
    "JPEG 2000": lambda path, rgb: converted(path, rgb, ".jp2", "JP2OpenJPEG", quality=40),
    "JPEG and world file": lambda path, rgb: converted(path, rgb, ".jpg", "JPEG", worldfile="YES", quality=92),
    "PNG and world file": lambda path, rgb: converted(path, rgb, ".png", "PNG", worldfile="YES", zlevel=1),
    "folder": tiles,
    "folder of 11 bits": lambda path, rgb: tiles(path, deep(rgb, 2047)),
    "folder in mixed CRSs": lambda path, rgb: tiles(path, rgb, "EPSG:3857"),
    "mask": masked,
    "nodata 0": lambda path, rgb: write(path, with_collar(rgb, 0), nodata=0),
    "nodata 255": lambda path, rgb: write(path, with_collar(rgb, 255), nodata=255),
    "black collar": lambda path, rgb: write(path, with_collar(rgb, 0)),
    "white collar in JPEG": lambda path, rgb: write(
        path, with_collar(rgb, 255), compress="jpeg", jpeg_quality=92, tiled=True
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_files_buildings(scene, tmp_path, form):
    found = rooftrace.detect(FORMS[form](tmp_path / "снимок 航空 [1].tif", scene.rgb))
    scene.assert_as_good(found)
    assert found.is_valid.all()
    assert found.area_m2.sum() == pytest.approx(scene.found.area_m2.sum(), rel=0.06)
    assert found.to_crs(CRS).within(shapely.box(*scene.found.total_bounds).buffer(3)).mean() > 0.99


@pytest.mark.parametrize(
    ("form", "tolerance"),
    [
        pytest.param(lambda path, rgb: write(path, deep(rgb, 2047).sum(0, np.uint16)[None]), 0.15, id="panchromatic"),
        pytest.param(
            lambda path, rgb: write(path, with_collar(deep(rgb, 1, np.float32)[1:2], -9999)), 0.15, id="grey fill"
        ),
        pytest.param(lambda path, rgb: resized(path, rgb, 0.6), 0.06, id="50 cm"),
        pytest.param(lambda path, rgb: resized(path, rgb, 0.3), 0.3, id="1 m"),
    ],
)
def test_poorer_imagery_gives_most_of_the_buildings(scene, tmp_path, form, tolerance):
    scene.assert_as_good(rooftrace.detect(form(tmp_path / "poor.tif", scene.rgb)), tolerance)


def test_a_2_cm_mosaic_is_read_from_its_overviews(village, tmp_path):
    rgb = pixels(village / "village.tif")
    path = write(tmp_path / "drone.tif", rgb[:, :1, :1], TRANSFORM)
    with rasterio.open(
        path,
        "w",
        "GTiff",
        768 * 16,
        768 * 16,
        3,
        CRS,
        TRANSFORM @ Affine.scale(1 / 16),
        "uint8",
        tiled=True,
        sparse_ok=True,
    ) as file:
        file.build_overviews([16])
    # Only the overview has the picture.
    with rasterio.open(f"GTIFF_DIR:2:{path}", "r+") as overview:
        overview.write(rgb)
    assert rooftrace.evaluate(rooftrace.detect(path), rooftrace.detect(village / "village.tif"))["f1"] > 0.97


@pytest.mark.parametrize(
    ("longitude", "latitude", "crs"),
    [
        (25, 60, "EPSG:3857"),
        (180, -16.8, "EPSG:4326"),
        (180, -16.8, "EPSG:3857"),
        (180, -16.8, "EPSG:32760"),
        (6, 0, "EPSG:4326"),
    ],
)
def test_anywhere_on_earth_areas_are_true_and_the_crs_is_the_rasters(village, tmp_path, longitude, latitude, crs):
    local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
    target = {
        "EPSG:4326": "+proj=longlat +datum=WGS84 +lon_wrap=180",
        "EPSG:3857": "+proj=webmerc +datum=WGS84 +lon_wrap=180 +over",
    }
    x, y = Transformer.from_crs(local, target.get(crs, crs), always_xy=True).transform([0, 0.3, 0], [0, 0, -0.3])
    step = np.array([x[1:], y[1:]]) - [[x[0]], [y[0]]]
    step[0, 0] = abs(step[0, 0]) if abs(step[0, 0]) < 1 else 0.3 / np.cos(np.radians(latitude))
    transform = Affine(*step[0], abs(x[0]), *step[1], y[0]) @ Affine.translation(-384, -384)
    found = rooftrace.detect(write(tmp_path / "far.tif", pixels(village / "village.tif"), transform, crs))
    clean = rooftrace.detect(village / "village.tif")
    assert found.crs == crs
    assert found.area_m2.sum() == pytest.approx(clean.area_m2.sum(), rel=0.03)
    back = found.affine_transform((TRANSFORM @ ~transform).to_shapely()).set_crs(CRS, allow_override=True)
    assert rooftrace.evaluate(back.to_frame("geometry"), clean)["f1"] > 0.93


@pytest.mark.parametrize("nodata", [None, 255])
def test_a_white_roof_is_still_a_roof(village, tmp_path, nodata):
    truth, rgb = geopandas.read_file(village / "truth.gpkg"), pixels(village / "village.tif")
    houses = truth[truth.area.between(100, 300) & (truth.buffer(2).apply(lambda b: truth.intersects(b).sum()) == 1)]
    rgb[:, rasterio.features.geometry_mask(houses.geometry, rgb.shape[1:], TRANSFORM, invert=True)] = 255
    found = rooftrace.detect(write(tmp_path / "white.tif", with_collar(rgb, 255), nodata=nodata))
    assert rooftrace.evaluate(found, houses)["recall"] > 0.9


def test_untagged_bands_are_announced_and_can_be_overridden(village, tmp_path, caplog):
    rgb = pixels(village / "village.tif")
    path = write(tmp_path / "four.tif", np.vstack([infrared(rgb), rgb]).astype(np.uint16))
    rooftrace.detect(path)
    assert "Taking 3,2,1 as red, green and blue" in caplog.text
    assert rooftrace.detect(path, bands=[2, 3, 4]).geom_equals(rooftrace.detect(village / "village.tif")).all()


def test_bands_without_blue_are_not_taken_for_true_colour(village, tmp_path, caplog):
    red, green, _ = rgb = pixels(village / "village.tif")
    with rasterio.open(path := write(tmp_path / "a.tif", np.stack([red, green, *infrared(rgb), red])), "r+") as file:
        file.descriptions = "Red", "Green", "NIR", "RedEdge"
    assert rooftrace.detect(path).geom_equals(rooftrace.detect(path, bands=[1, 2, 2])).all()
    assert "no blue band" in caplog.text


def test_colour_infrared_imagery_is_recognised(real_data, tmp_path, caplog):
    [original] = (real_data / "originals").glob("naip-rgbn*")
    true_colour, place = rooftrace.detect(original), TRANSFORM @ Affine.scale(2)
    rooftrace.detect(write(tmp_path / "rgb.tif", pixels(original)[:3], place))
    assert "colour-infrared" not in caplog.text
    found = rooftrace.detect(write(tmp_path / "a.tif", pixels(original)[[3, 0, 1]], place))
    assert "colour-infrared" in caplog.text
    assert found.area_m2.sum() == pytest.approx(true_colour.area_m2.sum(), rel=0.2)


def test_a_prj_file_gives_a_world_file_its_crs(village, tmp_path):
    feet = "+proj=tmerc +lon_0=1 +datum=WGS84 +units=us-ft"
    with rasterio.open(warped(tmp_path / "feet.tif", pixels(village / "village.tif"), feet)) as file:
        path = write(tmp_path / "a.png", file.read(), file.transform, None, driver="PNG", worldfile="YES")
    (tmp_path / "a.PRJ").write_text(pyproj.CRS(feet).to_wkt("WKT1_ESRI"), "utf-8-sig")
    assert rooftrace.evaluate(rooftrace.detect(path), village / "truth.gpkg")["f1"] > 0.85


def test_a_sites_own_crs_in_feet_gives_true_areas_and_stays_with_the_result(village, tmp_path):
    site = 'LOCAL_CS["Site",UNIT["foot",0.3048],AXIS["X",EAST],AXIS["Y",NORTH]]'
    place = Affine.scale(1 / 0.3048) @ Affine(0.3, 0, 300, 0, -0.3, 900)
    image, truth = write(tmp_path / "a.tif", pixels(village / "village.tif"), place, site), tmp_path / "truth.gpkg"
    labels = geopandas.read_file(village / "truth.gpkg").affine_transform((place @ ~TRANSFORM).to_shapely())
    labels.set_crs(site, allow_override=True).to_file(truth)
    commands.rooftrace("detect", image, "--area", truth, "-o", tmp_path / "a.gpkg")
    found, clean = geopandas.read_file(tmp_path / "a.gpkg"), rooftrace.detect(village / "village.tif")
    assert found.crs.axis_info[0].unit_name == "foot"
    assert found.area_m2.sum() == pytest.approx(clean.area_m2.sum(), rel=0.05)
    expected = rooftrace.evaluate(clean, village / "truth.gpkg")
    assert rooftrace.evaluate(found, truth) == pytest.approx(expected, abs=0.1, rel=0.1)


@pytest.mark.parametrize("variable", ["PROJ_LIB", "PROJ_DATA"])
def test_another_programs_proj_database_does_no_harm(village, tmp_path, variable):
    old = shutil.copy(Path(pyproj.datadir.get_data_dir(), "proj.db"), tmp_path)
    with closing(sqlite3.connect(old)) as database, database:
        database.execute("UPDATE metadata SET value = 2 WHERE key = 'DATABASE.LAYOUT.VERSION.MINOR'")
    image = warped(tmp_path / "a.tif", pixels(village / "village.tif"), "EPSG:3857")
    outputs = ["-o", tmp_path / "a.gpkg", "--probability", tmp_path / "p.tif", "--area", village / "truth.gpkg"]
    assert not commands.rooftrace("detect", image, *outputs, env=os.environ | {variable: str(tmp_path)}).stderr
    assert geopandas.read_file(tmp_path / "a.gpkg").crs == "EPSG:3857"
    assert rooftrace.evaluate(tmp_path / "a.gpkg", village / "truth.gpkg")["f1"] > 0.85


def test_python_may_bring_open_datasets_and_shapes(village):
    clean = rooftrace.detect(village / "village.tif")
    with rasterio.open(village / "village.tif") as file, WarpedVRT(file, crs="EPSG:3857") as mercator:
        assert rooftrace.detect(file).geom_equals(clean).all()
        assert (found := rooftrace.detect(mercator)).crs == "EPSG:3857"
        assert rooftrace.evaluate(found, clean)["f1"] > 0.9
        for area in (clean.geometry[3], clean.to_crs(4326).geometry[3], clean.geometry[3:4], [clean.geometry[3]]):
            assert clean.geometry[3] in list(some := rooftrace.detect(file, area=area).geometry)
            assert len(some) < 4
    with rasterio.MemoryFile((village / "village.tif").read_bytes()) as memory, memory.open() as file:
        assert rooftrace.detect(file).geom_equals(clean).all()
    with pytest.raises(rooftrace.RooftraceError, match="is a ndarray"):
        rooftrace.detect(pixels(village / "village.tif"))


def test_a_picture_without_georeferencing_needs_only_its_pixel_size(village, tmp_path):
    found = rooftrace.detect(
        write(tmp_path / "photo.png", pixels(village / "village.tif"), None, None, driver="PNG"), pixel_size=0.3
    )
    assert found.crs is None
    placed = found.affine_transform((TRANSFORM @ Affine.scale(1, -1)).to_shapely()).set_crs(CRS)
    assert rooftrace.evaluate(placed.to_frame("geometry"), village / "truth.gpkg")["f1"] > 0.85


@pytest.fixture
def web(village, tmp_path):
    """A server's address, and the function that puts the village on it, as a COG of that name."""
    cog = converted(tmp_path / "village.tif", pixels(village / "village.tif"), ".tiff", "COG")
    command = [sys.executable, commands.ROOT / "tests/range_server.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        yield f"127.0.0.1:{server.stdout.readline().strip()}", lambda name: cog.copy(tmp_path / name)
        server.kill()


@pytest.mark.parametrize("name", ["cog.tif", "снимок é.tif"])
def test_a_cog_is_read_by_url_and_can_be_resumed(web, village, tmp_path, name):
    web[1](name)
    commands.rooftrace("detect", url := f"http://{web[0]}/{name}", "-o", tmp_path / "a.gpkg")
    assert rooftrace.evaluate(tmp_path / "a.gpkg", rooftrace.detect(village / "village.tif"))["f1"] == 1
    assert Detection([url], Options()).facts() == Detection([url], Options()).facts()


def test_a_failing_url_is_named_without_its_secrets(web, tmp_path):
    line = commands.refusal("detect", f"http://me:secret@{web[0]}/gone.tif?key=secret", "-o", tmp_path / "b.gpkg")
    assert "gone.tif" in line
    assert "secret" not in line


def test_a_url_that_failed_once_is_asked_again(web):
    with pytest.raises(rooftrace.RooftraceError, match="404"):
        rooftrace.detect(url := f"http://{web[0]}/late.tif")
    web[1]("late.tif")
    assert len(rooftrace.detect(url)) > 30


def test_a_world_file_without_a_crs_is_taken_as_metres(village, tmp_path, caplog):
    path = write(tmp_path / "a.png", pixels(village / "village.tif"), crs=None, driver="PNG", worldfile="YES")
    found = rooftrace.detect(path)
    assert "taken as metres" in caplog.text
    assert rooftrace.evaluate(found.set_crs(CRS), rooftrace.detect(path, crs=CRS))["f1"] == 1
