import json
import shutil

import cv2
import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio

import commands
import rooftrace
from raster_files import pixels, plain, write
from rooftrace.imagery.synthetic import CRS, TRANSFORM
from rooftrace.output.pictures import COLOURS

FORMATS = [".gpkg", ".geojson", ".fgb", ".shp", ".parquet"]
COLUMNS = ["confidence", "area_m2", "size_class", "region", "origin", "at_edge", "geometry"]


def read(path):
    return geopandas.read_parquet(path) if path.suffix == ".parquet" else geopandas.read_file(path)


@pytest.fixture(scope="module")
def found(village):
    return rooftrace.detect(village / "village.tif")


def test_the_api_gives_a_table_of_buildings(found):
    assert list(found.columns) == COLUMNS
    assert found.confidence.between(0, 1).all()
    assert found.area_m2.to_numpy() == pytest.approx(found.area.to_numpy(), rel=0.002)
    assert list(found.size_class) == ["small" if a < 50 else "medium" if a < 400 else "large" for a in found.area_m2]
    assert set(found.region) == {"general"}


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_holds_what_the_api_gives(village, found, tmp_path, suffix):
    path = tmp_path / f"здания 'a'.1{suffix}"
    commands.rooftrace("detect", village / "village.tif", "-o", path)
    written = read(path)
    assert written.crs == ("EPSG:4326" if suffix == ".geojson" else CRS)
    assert list(written.columns) == COLUMNS
    assert sorted(written.area_m2) == pytest.approx(sorted(found.area_m2))
    assert rooftrace.evaluate(path, found)["matched_iou"] == 1


@pytest.mark.parametrize("suffix", FORMATS)
def test_no_buildings_is_a_success(tmp_path, suffix):
    commands.rooftrace("detect", write(tmp_path / "sea.tif", plain(60)), "-o", tmp_path / f"none{suffix}")
    assert read(tmp_path / f"none{suffix}").empty


def test_a_file_is_replaced_only_when_asked(village, tmp_path):
    (path := tmp_path / "out.geojson").write_text("mine")
    assert "--overwrite" in commands.refusal("detect", village / "village.tif", "-o", path)
    assert path.read_text() == "mine"
    commands.rooftrace("detect", village / "village.tif", "-o", path, "--overwrite")
    assert len(read(path))


def test_a_geopackage_keeps_its_other_layers(village, found, tmp_path):
    path = shutil.copy(village / "village.tif", tmp_path / "town.gpkg")
    rasterio.shutil.copy(village / "village.tif", path, "GPKG")
    read(village / "truth.gpkg").to_file(path, layer="cadastre")
    commands.rooftrace("detect", village / "village.tif", "-o", path)
    assert "--overwrite" in commands.refusal("detect", village / "village.tif", "-o", path)
    commands.rooftrace("detect", village / "village.tif", "-o", path, "--overwrite")
    assert pyogrio.read_info(path, "buildings")["features"] == len(found)
    assert geopandas.read_file(path, layer="cadastre").geom_equals(read(village / "truth.gpkg")).all()
    with rasterio.open(path) as picture:
        assert picture.shape == (768, 768)


def test_the_probability_and_the_preview_lie_on_the_buildings(village, found, tmp_path):
    pictures = ["--probability", tmp_path / "p.tif", "--preview", tmp_path / "p.png"]
    commands.rooftrace("detect", village / "village.tif", "-o", tmp_path / "a.gpkg", *pictures)
    with rasterio.open(tmp_path / "p.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        percent = file.read(1)
        inside = rasterio.features.geometry_mask(found.geometry, file.shape, file.transform, invert=True)
    with pytest.raises(rooftrace.RooftraceError, match="probability map"):
        rooftrace.detect(tmp_path / "p.tif")
    assert percent[inside].mean() > 80
    assert percent[~inside].mean() < 5
    preview = cv2.cvtColor(cv2.imread(str(tmp_path / "p.png")), cv2.COLOR_BGR2RGB)
    rows, cols = np.nonzero((preview == COLOURS["medium"]).all(axis=2))
    scale = len(inside) / len(preview)
    assert len(rows) > 1000
    assert cv2.dilate(inside.view(np.uint8), np.ones((5, 5)))[
        (rows * scale).astype(int), (cols * scale).astype(int)
    ].all()


def test_programs_get_lines_of_json(village, found, tmp_path):
    done = commands.rooftrace("detect", village / "village.tif", "-o", tmp_path / "a.gpkg", "--json")
    *progress, result = map(json.loads, done.stdout.splitlines())
    assert [event["done"] for event in progress] == list(range(1, progress[0]["total"] + 1))
    assert result == {"buildings": len(found)}


def test_geojson_is_cut_at_the_antimeridian(village, tmp_path):
    transform = rasterio.Affine(2.7e-6, 0, 180 - 384 * 2.7e-6, 0, -2.7e-6, 1)
    image = write(tmp_path / "a.tif", pixels(village / "village.tif"), transform, "EPSG:4326")
    commands.rooftrace("detect", image, "-o", tmp_path / "a.geojson")
    parts = read(tmp_path / "a.geojson").explode().bounds
    assert (parts.minx.min(), parts.maxx.max()) == (-180, 180)
    assert (parts.maxx - parts.minx).max() < 0.001


def test_buildings_that_the_imagery_cuts_are_flagged(village, tmp_path):
    bands = pixels(village / "village.tif")[:, 300:]
    bands[:, :, 500:] = 0
    found = rooftrace.detect(write(tmp_path / "a.tif", bands, nodata=0))
    right, top = TRANSFORM @ (500, 0)
    gap_m = np.minimum(right - found.bounds.maxx, top - found.bounds.maxy)
    assert found.at_edge[gap_m < 0.2].all()
    assert (gap_m < 0.2).sum() >= 3
    assert not found.at_edge[gap_m > 1.5].any()
