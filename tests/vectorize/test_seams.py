import numpy as np
import pytest
import shapely

from painted import footprints, iou, paint, sweep_of, swept
from rooftrace.analysis.scores import match
from rooftrace.imagery.synthetic import draw_village


@pytest.fixture(scope="module", params=[3, 4])
def town(request):
    buildings = draw_village(request.param, size_px=768, hall_m=110).buildings
    return buildings, paint(buildings, 768)


@pytest.mark.parametrize(("block_px", "workers"), [(64, 1), (160, 4), (256, 2)])
def test_blocks_and_workers_change_nothing(tmp_path, town, block_px, workers):
    truth, bands = town
    whole, in_blocks = (
        swept(sweep_of(tmp_path, bands, **options)) for options in ({}, {"block_px": block_px, "workers": workers})
    )
    a, b = (np.concatenate([part.polygons for part in parts]) for parts in (whole, in_blocks))
    i, j, overlap = match(a, b)
    assert len(i) == len(a) == len(b) == len(truth)
    assert overlap.min() > 0.95
    a, b = (np.concatenate([part.evidence for part in parts]) for parts in (whole, in_blocks))
    assert a[i] == pytest.approx(b[j], abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_an_area_gives_the_buildings_that_touch_it_whole(tmp_path, town, seed):
    area = shapely.Point(np.random.default_rng(seed).uniform(200, 568, 2)).buffer(90)
    whole = footprints(sweep_of(tmp_path, town[1], block_px=64))
    part = footprints(sweep_of(tmp_path, town[1], block_px=64, area=area))
    overlap = match(part, whole)[2]
    assert len(overlap) == len(part) == shapely.intersects(whole, area).sum()
    assert overlap.min() > 0.95


def test_a_winding_building_that_leaves_blocks_and_comes_back_is_one(tmp_path):
    truth = shapely.LineString([(40, 40), (40, 340), (190, 340), (190, 40), (340, 40), (340, 340)]).buffer(
        15, cap_style="square", join_style="mitre"
    )
    [found] = footprints(sweep_of(tmp_path, paint([truth], 384), block_px=64))
    assert iou(found, truth) > 0.97


def test_a_building_at_the_rasters_edge_ends_there(tmp_path):
    [found] = footprints(sweep_of(tmp_path, paint([shapely.box(-20, 40, 50, 90)], 128)))
    assert found.bounds == pytest.approx((0, 40, 50, 90), abs=0.3)
