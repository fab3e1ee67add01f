"""Bad input gets one line that names the file, the cause and the cure, and nothing is written."""

import os
import shutil
import sys

import cv2
import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from rasterio import Affine

import rooftrace
from commands import refusal
from raster_files import pixels, plain, vrt, write
from rooftrace.imagery.synthetic import CRS, TRANSFORM
from rooftrace.options import Options
from rooftrace.pipeline.detection import Detection
from rooftrace.pipeline.writing import Destinations, write_detection


def hills():
    return cv2.resize(
        np.random.default_rng(0).uniform(100, 140, (1, 6, 6)).astype(np.float32)[0],
        (400, 400),
        interpolation=cv2.INTER_CUBIC,
    )[None]


def cut_short(path, good):
    path.write_bytes(good.read_bytes()[: good.stat().st_size * 2 // 3])


def garbled(path, good):
    """One block is damaged, where opening the file does not look."""
    write(path, pixels(good), tiled=True, blockxsize=64, blockysize=64, compress="deflate")
    with rasterio.open(path) as file:
        offset = int(file.get_tag_item("BLOCK_OFFSET_3_9", "TIFF", bidx=1))
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(100))


def jpeg_cut_short(path, good):
    cut_short(path, write(path, pixels(good), driver="JPEG"))


def sliver(path, good):
    rasterio.open(
        path, "w", "GTiff", 6_000_000, 1, 3, CRS, TRANSFORM @ Affine.scale(1 / 3), "uint8", sparse_ok=True
    ).close()


def envi_cut_short(path, good):
    cut_short(path, write(path, pixels(good), driver="ENVI"))


def overviews_cut_short(path, good):
    with rasterio.open(write(path, pixels(good)), "r+") as file:
        file.write_mask(True)
        file.build_overviews([2, 4])
    cut_short(path, path)


BAD_IMAGES = {
    "does not exist": lambda path, good: None,
    "is empty": lambda path, good: path.touch(),
    "holds no rasters": lambda path, good: path.mkdir(),
    "cannot be read.*not recognized": lambda path, good: path.write_text("<html>Not found</html>"),
    "cannot be read.*download it again": cut_short,
    "cannot be read.*damaged": garbled,
    "cannot be read.*JPEG": jpeg_cut_short,
    "cannot be read.*gone.tif": lambda path, good: path.write_text(vrt(path.with_name("gone.tif"), 256, 1)),
    "pixels of 3 m, too coarse.*1 m or finer": lambda path, good: write(path, plain(90), TRANSFORM @ Affine.scale(10)),
    "elevation model.*orthophoto": lambda path, good: write(path, hills()),
    "no georeferencing.*'pixel_size'": lambda path, good: write(path, plain(90), None, None),
    "nowhere in WGS 84.*'crs'": lambda path, good: write(path, plain(90), crs="EPSG:4326"),
    "11 bands.*'bands'": lambda path, good: write(path, plain(900, count=11, dtype=np.uint16)),
    "must be degrees.*'crs'": lambda path, good: write(path, plain(90), Affine(3e-6, 0, 3, 0, -3e-6, 45)),
    "covers 1,4.*km2.*'area'": lambda path, good: path.write_text(vrt(good, 768, 5200)),
    "600 km long and 0.1 m wide": sliver,
    "shorter than its header": envi_cut_short,
    "cannot be read.*directory": overviews_cut_short,
    "more than 1500 km": lambda path, good: path.write_text(vrt(good, 768, 7000)),
}


@pytest.mark.parametrize("says", BAD_IMAGES)
def test_a_bad_image(village, tmp_path, says):
    BAD_IMAGES[says](tmp_path / "my image.tif", village / "village.tif")
    with pytest.raises(rooftrace.RooftraceError, match=f"my image.tif.*{says}") as caught:
        rooftrace.detect(tmp_path / "my image.tif")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"bands": [1, 2, 7]}, "from 1 to 3"),
        ({"crs": "UTM 31"}, "no known CRS"),
        ({"pixel_size": -1}, "in metres"),
        ({"region": "Lagos"}, "no region named 'Lagos'.*general"),
        ({"outlines": "round"}, "squared, traced"),
        ({"area": geopandas.GeoDataFrame(geometry=[shapely.box(9, 9, 10, 10)], crs=4326)}, "does not overlap"),
        ({"area": geopandas.GeoDataFrame(geometry=[shapely.Point(3, 2.7)], crs=4326)}, "holds no polygons"),
    ],
)
def test_a_bad_option(village, options, says):
    with pytest.raises(rooftrace.RooftraceError, match=says):
        rooftrace.detect(village / "village.tif", **options)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_not_utf_8_is_explained(village, tmp_path):
    image = shutil.copy(village / "village.tif", tmp_path / os.fsdecode(b"Z\xfcrich.tif"))
    for arguments in (
        ["detect", image, "-o", "a.gpkg"], ["detect", tmp_path, "-o", "a.gpkg"], ["evaluate", image, image],
        ["detect", village / "village.tif", "-o", image.with_suffix(".gpkg")],
    ):  # fmt: skip
        assert "not in UTF-8. Rename" in refusal(*arguments, cwd=tmp_path)


def test_the_command_line_names_its_own_options_and_leaves_a_files_name_alone(tmp_path):
    write(tmp_path / "{Term.CRS} pixel_size.tif", plain(90), None, None)
    line = refusal("detect", "{Term.CRS} pixel_size.tif", "-o", "a.gpkg", cwd=tmp_path)
    assert line.startswith("Error: {Term.CRS} pixel_size.tif has no georeferencing")
    assert line.endswith("with --pixel-size.")


@pytest.mark.parametrize("damage", [lambda path, good: path.touch(), garbled])
def test_a_failure_leaves_the_old_output_and_no_litter(village, tmp_path, damage):
    damage(tmp_path / "bad.tif", village / "village.tif")
    old = shutil.copy(village / "truth.gpkg", tmp_path / "out.gpkg")
    assert "bad.tif" in refusal(
        "detect", tmp_path / "bad.tif", "-o", old, "--overwrite", "--probability", tmp_path / "p.tif"
    )
    assert old.read_bytes() == (village / "truth.gpkg").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["bad.tif", "out.gpkg"]


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["-o", "missing/out.gpkg"], "cannot be written"),
        (["-o", "out.dxf"], ".gpkg"),
        (["-o", "out.gpkg", "--preview", "missing/out.png"], "cannot be written"),
        (["-o", "out.gpkg", "--probability", "bad.tif", "--overwrite"], "one of this job's inputs"),
    ],
)
def test_a_bad_output_is_refused_before_the_image_is_read(village, tmp_path, options, says):
    garbled(tmp_path / "bad.tif", village / "village.tif")
    assert says in refusal("detect", "bad.tif", *options, cwd=tmp_path)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8, 0.99])
@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.fgb", "a.dbf", "a.parquet", "a.tif"])
def test_a_full_disk_leaves_the_old_output(village, tmp_path, name, share):
    """The disk has room for this share of the named file."""
    resource = pytest.importorskip("resource", reason="needs a limit on the size of files, which Windows lacks")
    limited = tmp_path / name
    vectors = limited.with_suffix({".dbf": ".shp", ".tif": ".fgb"}.get(limited.suffix, limited.suffix))
    to = Destinations(vectors, limited if name == "a.tif" else None, overwrite=True)

    def detect():
        write_detection(Detection([village / "village.tif"], Options()), to, lambda done, total: None)

    detect()
    room = int(share * limited.stat().st_size)
    vectors.write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(rooftrace.RooftraceError, match=r"a\.\w+ could not be written"):
            detect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
