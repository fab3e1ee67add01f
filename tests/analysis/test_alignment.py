import numpy as np
import pytest
import shapely

from rooftrace.analysis.alignment import Alignment, Offset
from rooftrace.geo.shapes import middles, moved


def town(rng, side_m=600):
    corners = np.mgrid[0:side_m:24, 0:side_m:24].reshape(2, -1).T + rng.uniform(0, 9, ((side_m // 24) ** 2, 2))
    return shapely.box(*(corners + 5e5).T, *(corners + 5e5 + rng.uniform(6, 14, corners.shape)).T)


@pytest.mark.parametrize("seed", range(4))
def test_an_offset_is_found_although_each_side_lacks_a_third(seed):
    rng = np.random.default_rng(seed)
    houses, offset = town(rng), rng.uniform(-8, 8, 2)
    own, other = (houses[rng.random(len(houses)) < 0.67] for _ in range(2))
    found = Alignment(own, moved(other, np.tile(offset, (len(other), 1)))).at(own)
    assert np.abs(found - offset).max() < 0.35


def test_an_offset_that_varies_across_the_town_is_followed():
    houses = town(np.random.default_rng(0), 1800)
    offsets = (middles(houses) - 5e5) / 1800 * (10, -6) - (5, -3)
    errors = np.hypot(*(Alignment(houses, moved(houses, offsets)).at(houses) - offsets).T)
    assert np.percentile(errors, 95) < 0.8
    assert Offset.of(offsets).spread_m > 3


def test_sets_with_too_little_in_common_are_not_moved():
    houses = town(np.random.default_rng(0))
    assert not Alignment(houses[:2], moved(houses[:2], np.full((2, 2), 5.0))).at(houses).any()
    assert not Alignment(houses, houses[:0]).at(houses).any()
    assert Alignment(houses[:0], houses).at(houses[:0]).shape == (0, 2)


def test_an_offset_is_told_by_the_compass():
    assert str(Offset.of(np.array([[-3.0, -4.0]]))) == "3.0 m west and 4.0 m north"
