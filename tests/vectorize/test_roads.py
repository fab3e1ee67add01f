import cv2
import geopandas
import numpy as np
import pytest
import shapely

import painted
from commands import rooftrace
from painted import as_bands, sweep_of
from rooftrace.vectorize.roads import RoadMap


@pytest.mark.parametrize("block_px", [128, 1024])
def test_a_crossing_becomes_four_lines_whatever_the_blocks(tmp_path, block_px):
    streets = np.array([[(30, 60), (480, 420)], [(40, 440), (470, 100)]], np.int32)
    road = cv2.polylines(np.zeros((512, 512), np.uint8), streets, False, 1, 20)
    roads = RoadMap(block_px)
    sweep = sweep_of(tmp_path, as_bands(0.0, 0.0, road), block_px=block_px)
    painted.swept(sweep, "squared", lambda block, patch: patch and roads.add(block, patch))
    lines = roads.centrelines()
    assert (shapely.length(lines) > 100).sum() == 4
    assert shapely.hausdorff_distance(shapely.multilinestrings(lines), shapely.multilinestrings(streets), 0.1) < 14


@pytest.mark.parametrize(("name", "roads_file"), [("a.gpkg", "a.gpkg"), ("a.fgb", "a_roads.fgb")])
def test_roads_are_written_beside_the_buildings(village, tmp_path, name, roads_file):
    rooftrace("detect", village / "village.tif", "-o", tmp_path / name, "--roads")
    roads = geopandas.read_file(tmp_path / roads_file, layer="roads")
    assert roads.length_m.sum() > 300
    assert roads.length_m.sum() == pytest.approx(roads.length.sum(), rel=0.01)
    assert roads.clip(geopandas.read_file(village / "truth.gpkg")).length.sum() < 0.02 * roads.length.sum()
