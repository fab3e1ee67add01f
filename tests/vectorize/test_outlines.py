import cv2
import numpy as np
import pytest
import shapely
from shapely import affinity

from painted import as_bands, footprints, iou, paint, sweep_of

SHAPES = {
    "rectangle": shapely.box(-30, -18, 30, 18),
    "hut": shapely.box(-7, -6, 7, 6),
    "wing": shapely.Polygon([(-35, -25), (35, -25), (35, 25), (10, 25), (10, 0), (-35, 0)]),
    "cut corner": shapely.Polygon([(-35, -25), (35, -25), (35, 0), (10, 25), (-35, 25)]),
    "courtyard": shapely.box(-50, -45, 50, 45) - shapely.box(-22, -17, 22, 17),
}


def placed(shape, seed):
    random = np.random.default_rng(seed)
    return affinity.translate(affinity.rotate(shape, random.uniform(0, 360), (0, 0)), *random.uniform(94, 98, 2))


def turns(polygon):
    """In degrees, sorted, whichever way each ring runs."""
    sides = [np.diff(shapely.get_coordinates(ring) @ [1, 1j]) for ring in shapely.get_rings(polygon)]
    return sorted(np.concatenate([np.abs(np.angle(ring / np.roll(ring, 1), deg=True)) for ring in sides]))


def assert_no_overlap(polygons):
    assert shapely.is_valid(polygons).all()
    assert shapely.is_valid(
        shapely.transform(polygons, lambda points: points @ [[0.29, 0.01], [0.01, -0.3]] + 5e6)
    ).all()
    assert set(shapely.get_type_id(polygons)) == {shapely.GeometryType.POLYGON}
    assert shapely.area(polygons).sum() == pytest.approx(shapely.union_all(polygons).area, abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", SHAPES)
def test_walls_and_corners_are_found_at_any_rotation(tmp_path, name, seed):
    truth = placed(SHAPES[name], seed)
    [found] = footprints(sweep_of(tmp_path, paint([truth], 192)))
    assert iou(found, truth) > 0.93
    assert turns(found) == pytest.approx(turns(truth), abs=3)


@pytest.mark.parametrize("radius_px", [10, 25, 70])
def test_a_tank_stays_round(tmp_path, radius_px):
    truth = placed(shapely.Point(0, 0).buffer(radius_px), 0)
    [found] = footprints(sweep_of(tmp_path, paint([truth], 192)))
    assert iou(found, truth) > 0.94
    assert max(turns(found)) < 30


@pytest.mark.parametrize("style", ["squared", "traced"])
@pytest.mark.parametrize("seed", range(6))
def test_a_terrace_is_split_and_shares_its_walls(tmp_path, seed, style):
    houses = [placed(shapely.box(x, -16, x + 24, 16), seed) for x in range(-60, 60, 24)]
    found = footprints(sweep_of(tmp_path, paint(houses, 192), block_px=96), style)
    assert len(found) == len(houses)
    assert all(iou(found, house).max() > 0.85 for house in houses)
    assert_no_overlap(found)
    row = shapely.union_all(found)
    assert (row.geom_type, len(row.interiors)) == ("Polygon", 0)
    assert shapely.coverage_is_valid(found)


@pytest.mark.parametrize("style", ["squared", "traced"])
@pytest.mark.parametrize("seed", range(8))
def test_any_probabilities_give_valid_polygons_that_do_not_overlap(tmp_path, seed, style):
    random = np.random.default_rng(seed)
    building, edge = (
        cv2.resize(random.normal(bias, 1.5, (grain, grain)), (384, 384), interpolation=cv2.INTER_CUBIC).clip(0, 1)
        for bias, grain in ((1, 10 + 5 * seed), (-0.3, 50))
    )
    found = footprints(sweep_of(tmp_path, as_bands(building, edge), block_px=128), style)
    assert len(found) > 1
    assert_no_overlap(found)
