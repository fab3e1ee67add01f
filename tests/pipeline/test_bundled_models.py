"""Both bundled models on synthetic scenes."""

import cv2
import geopandas
import numpy as np
import pytest
import shapely

import rooftrace
from raster_files import pixels, plain, write
from rooftrace.imagery.synthetic import draw_village

pytestmark = [pytest.mark.usefixtures("downloaded"), pytest.mark.parametrize("quality", ["fast", "best"])]


def test_an_underexposed_image_gives_the_buildings_of_a_good_one(village, tmp_path, quality):
    dark = write(tmp_path / "dark.tif", np.round(pixels(village / "village.tif") * 0.11).astype(np.uint8))
    assert rooftrace.evaluate(rooftrace.detect(dark, quality=quality), village / "truth.gpkg")["f1"] > 0.9


@pytest.mark.parametrize(
    ("colour", "furrows"), [((125, 98, 80), 6), ((150, 128, 96), 0), ((232, 235, 240), 0)], ids=["field", "mud", "snow"]
)
def test_smooth_ground_is_no_building(tmp_path, quality, colour, furrows):
    rng = np.random.default_rng(0)
    shade = cv2.GaussianBlur(rng.normal(0, 300, (448, 448)), (0, 0), 25) + rng.normal(0, 1.5, (448, 448))
    shade += furrows * np.sin(np.add.outer(np.arange(448), 0.4 * np.arange(448)))
    ground = write(tmp_path / "ground.tif", np.add.outer(colour, shade).clip(0, 255).astype(np.uint8))
    assert rooftrace.detect(ground, quality=quality).empty


def test_a_blank_tile_of_any_shade_is_no_building(tmp_path, quality):
    for shade in range(20, 250, 20):
        assert rooftrace.detect(write(tmp_path / f"{shade}.tif", plain(shade)), quality=quality).empty


def test_a_200_m_hall_comes_whole_and_courtyards_stay_open(tmp_path, quality):
    draw_village(seed=7, size_px=1536, hall_m=200).save(tmp_path / "a.tif", tmp_path / "truth.gpkg")
    found, truth = rooftrace.detect(tmp_path / "a.tif", quality=quality), geopandas.read_file(tmp_path / "truth.gpkg")
    assert rooftrace.evaluate(found, truth[truth.area > 10_000])["matched_iou"] > 0.9
    yards = [shapely.Polygon(ring).centroid for rings in truth.interiors for ring in rings]
    assert len(yards) >= 3
    assert not found.intersects(shapely.multipoints(yards)).any()
    assert rooftrace.evaluate(found, truth)["f1"] > 0.9
