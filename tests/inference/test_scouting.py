"""Ground without roofs is spared the network."""

import numpy as np
import pytest
import shapely

import rooftrace
from commands import ROOT
from raster_files import pixels, write
from rooftrace.inference import prediction, tiling
from rooftrace.options import Options
from rooftrace.pipeline.detection import Detection


def bright_is_roof(views):
    return [np.stack([rgb[::2, ::2, 0] / np.float32(255)] * 3) for rgb in views]


@pytest.mark.parametrize("seed", range(10))
def test_wanted_cells_are_answered_and_no_roof_is_cut_short(seed):
    random, seen = np.random.default_rng(seed), []
    rgb = np.full((*32 * random.integers(20, 35, 2), 3), 20, np.uint8)
    (top, left), (height, width) = random.integers(0, 300, 2), random.integers(10, 340, 2)
    rgb[top : top + height, left : left + width] = 255
    wanted = np.zeros(np.array(rgb.shape[:2]) // tiling.CELL_PX, bool)
    wanted[(top + 2) // tiling.CELL_PX, (left + 2) // tiling.CELL_PX] = wanted[-1, -1] = True
    answer = tiling.in_parts(lambda views: seen.extend(views) or bright_is_roof(views), 1088, rgb, None, wanted)
    assert np.array_equal(answer > 0.5, bright_is_roof([rgb])[0] > 0.5)
    assert answer[0, -1, -1] > 0
    assert not any(side % 32 for view in seen for side in view.shape[:2])


@pytest.fixture
def network_px(monkeypatch):
    seen, run = [], prediction.Predictor._run
    monkeypatch.setattr(
        prediction.Predictor, "_run", lambda *given: seen.extend(x[..., 0].size for x in given[2]) or run(*given)
    )
    return seen


def test_a_hamlet_in_a_forest_is_found_with_a_fraction_of_the_work(real_data, tmp_path, network_px):
    forest = pixels(max((real_data / "no-buildings/neon/train").glob("*.tif"), key=lambda x: x.stat().st_size))
    bands = np.pad(forest, ((0, 0), (0, 2048), (0, 2048)), "symmetric")[:, :2048, :2048]
    bands[:, 900:1156, 300:556] = pixels(real_data / "buildings/christchurch/val/arg_38.tif")[:, :256, :256]
    image = write(tmp_path / "forest.tif", bands)
    found = rooftrace.detect(image)
    assert sum(network_px) < bands[0].size / 3
    everywhere = np.concatenate([x.shapes for x in Detection([image], Options(), everywhere=True).features()])
    assert len(found) > 8
    assert found.area.sum() == pytest.approx(shapely.area(everywhere).sum() * 0.09, rel=0.05)


@pytest.mark.parametrize("options", [{"roads": True}, {"model": ROOT / "tests/stored/release-0.2/taught.rooftrace"}])
def test_roads_and_other_models_are_not_scouted(village, monkeypatch, options):
    monkeypatch.setattr("rooftrace.inference.scout.log_odds", None)
    assert sum(len(x.shapes) for x in Detection([village / "village.tif"], Options(**options)).features())
