import numpy as np
import shapely

import rooftrace
from painted import paint, read_off
from rooftrace.views import from_all_views


def test_the_views_lie_on_each_other():
    rgb = np.ascontiguousarray(paint([shapely.box(20, 10, 70, 50)], 224)[:, :96].transpose(1, 2, 0))
    assert np.abs(from_all_views(read_off, rgb) - read_off(rgb)).mean() < 0.005


def test_best_quality_finds_the_village(village):
    best, fast = (rooftrace.detect(village / "village.tif", quality=quality) for quality in ("best", "fast"))
    assert rooftrace.evaluate(best, village / "truth.gpkg")["f1"] > 0.9
    assert list(best.confidence) != list(fast.confidence)
