"""Synthetic surface models over the village, with slopes and trees."""

import cv2
import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.warp
from rasterio.features import rasterize

import commands
import rooftrace
from raster_files import write
from rooftrace.imagery.synthetic import CRS, TRANSFORM

SIDE = 768


@pytest.fixture(scope="module")
def scene(village):
    """The buildings with their heights, of which the first is only painted on the ground; the terrain; the surface."""
    rng, truth = np.random.default_rng(0), geopandas.read_file(village / "truth.gpkg")
    truth["height"] = np.append(0, rng.uniform(2.5, 20, len(truth) - 1))
    rows, cols = np.indices((SIDE, SIDE)) * 0.3
    terrain = 400 + 0.12 * cols - 0.05 * rows + 1.5 * np.sin(rows / 45)
    built = rasterize(
        zip(truth.geometry, truth.height, strict=True), (SIDE, SIDE), transform=TRANSFORM, dtype="float64"
    )
    trees = cv2.GaussianBlur(rng.normal(0, 1, (SIDE, SIDE)), (0, 0), 9)
    trees = np.where(trees > np.percentile(trees, 70), rng.uniform(5, 12, trees.shape), 0)
    on_roofs = rasterize(truth.geometry, (SIDE, SIDE), transform=TRANSFORM) > 0
    surface = terrain + np.where(on_roofs, built, trees) + rng.normal(0, 0.04, terrain.shape)
    truth["ground"] = [
        np.median(terrain[rasterize([x], (SIDE, SIDE), transform=TRANSFORM) > 0]) for x in truth.geometry
    ]
    return truth, terrain.astype("f4")[None], surface.astype("f4")[None]


def check(found, truth):
    pairs = geopandas.sjoin(found.set_geometry(found.representative_point()), truth)
    assert len(pairs) > 0.85 * len(truth)
    assert 0 not in set(pairs.index_right)
    assert (pairs.height_m - pairs.height).abs().max() < 0.3
    whole = np.isclose(pairs.area_m2, truth.area[pairs.index_right], rtol=0.2)
    assert (pairs.ground_m - pairs.ground)[whole].abs().max() < 0.3


def test_heights_come_from_the_ground_around_and_a_level_roof_is_dropped(village, scene, tmp_path):
    surface = write(tmp_path / "dsm.tif", scene[2])
    done = commands.rooftrace("detect", village / "village.tif", "--surface", surface, "-o", tmp_path / "a.gpkg")
    check(geopandas.read_file(tmp_path / "a.gpkg"), scene[0])
    assert "level with their ground" in done.stderr


def in_other_form(path, metres, crs, pixel, unit_m, unit):
    bounds = rasterio.transform.array_bounds(SIDE, SIDE, TRANSFORM)
    transform, width, height = rasterio.warp.calculate_default_transform(
        CRS, crs, SIDE, SIDE, *bounds, resolution=pixel
    )
    values = np.full((1, height, width), -9999, "f4")
    rasterio.warp.reproject(metres / unit_m, values, TRANSFORM, None, None, CRS, None, transform, crs, -9999)
    with rasterio.open(write(path, values, transform, crs), "r+") as file:
        file.units = [unit]
    return path


def test_any_crs_pixel_size_and_unit_will_do(village, scene, tmp_path):
    surface = in_other_form(tmp_path / "dsm.tif", scene[2], "EPSG:4326", 5e-6, 0.3048, "ft")
    terrain = in_other_form(tmp_path / "dtm.tif", scene[1], "EPSG:3857", 2, 0.01, "cm")
    check(rooftrace.detect(village / "village.tif", surface=surface, terrain=terrain), scene[0])


def test_the_unit_may_be_that_of_the_vertical_crs(village, scene, tmp_path):
    surface = write(tmp_path / "dsm.tif", scene[2] * np.float32(3937 / 1200), crs=f"{CRS}+6360")
    check(rooftrace.detect(village / "village.tif", surface=surface), scene[0])


def test_a_building_without_data_stays_with_empty_heights(village, scene, tmp_path):
    surface = scene[2].copy()
    surface[:, :, 384:] = -32767
    found = rooftrace.detect(village / "village.tif", surface=write(tmp_path / "dsm.tif", surface))
    middle = (TRANSFORM @ (384, 0))[0]
    assert found.height_m[found.bounds.minx > middle].isna().all()
    assert found.height_m[found.bounds.maxx < middle].notna().all()
    assert (found.bounds.minx > middle).sum() > 10


def test_wrong_models_are_refused(village, scene, tmp_path):
    image, far = village / "village.tif", write(tmp_path / "far.tif", scene[2], crs="EPSG:32633")
    for says, models in (
        ("no elevation model", {"surface": image}), ("does not overlap", {"surface": far}), ("alone", {"terrain": far}),
    ):  # fmt: skip
        with pytest.raises(rooftrace.RooftraceError, match=says):
            rooftrace.detect(image, **models)
    surface = write(tmp_path / "dsm.tif", scene[2])
    output = ("-o", tmp_path / "a.gpkg", "--probability", surface, "--overwrite")
    assert "inputs" in commands.refusal("detect", image, "--surface", surface, *output)
