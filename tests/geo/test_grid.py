import numpy as np
import pytest
from pyproj import Geod

from rooftrace.geo.grid import WGS84, Frame, Grid, Window, utm_zone


def pixels_of(window):
    return {(row, col) for row in range(window.top, window.bottom) for col in range(window.left, window.right)}


def random_window(random):
    top, left = random.integers(-30, 30, 2).tolist()
    return Window(top, left, top + int(random.integers(1, 40)), left + int(random.integers(1, 40)))


@pytest.mark.parametrize("seed", range(20))
def test_windows_behave_as_sets_of_pixels(seed):
    random = np.random.default_rng(seed)
    a, b = random_window(random), random_window(random)
    assert pixels_of(a & b) == pixels_of(a) & pixels_of(b)
    assert bool(a & b) == bool(pixels_of(a) & pixels_of(b))
    assert pixels_of(a | b) >= pixels_of(a) | pixels_of(b)
    assert np.zeros((a | b).shape)[a.within(a | b)].shape == a.shape


@pytest.mark.parametrize("seed", range(20))
def test_cells_tile_a_window_on_one_lattice(seed):
    random = np.random.default_rng(seed)
    window, size = random_window(random), int(random.integers(1, 17))
    cells = list(window.cells(size))
    assert all(cell & window and cell.top % size == cell.left % size == 0 for cell in cells)
    assert sum(len(pixels_of(cell & window)) for cell in cells) == len(pixels_of(window))


@pytest.mark.parametrize("seed", range(20))
def test_the_grid_round_trips_and_knows_true_areas(seed):
    random = np.random.default_rng(seed)
    place = np.array([[random.uniform(-180, 180), random.uniform(-70, 80)]])
    grid, frame = Grid(utm_zone(place[0, 0]), 0.3), Frame(WGS84, near_x=place[0, 0])
    corner = grid.from_map(frame, place)
    assert grid.to_map(frame, corner) == pytest.approx(place, abs=1e-9)
    square = grid.to_map(frame, corner + np.array([[0, 0], [0, 100], [100, 100], [100, 0]]))
    true_m2 = abs(Geod(ellps="WGS84").polygon_area_perimeter(*square.T)[0])
    assert 100**2 * grid.pixel_area_m2(corner[:, 0])[0] == pytest.approx(true_m2, rel=1e-4)
