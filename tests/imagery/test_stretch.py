import numpy as np
import pytest

from rooftrace.imagery.stretch import DARK_UNDER, brightened

EVERYWHERE = np.ones((256, 256), bool)


def noise(low, high):
    return np.random.default_rng(0).integers(low, high + 1, (256, 256, 1), np.uint8).repeat(3, axis=2)


@pytest.mark.parametrize(("low", "high"), [(10, 240), (30, 40), (0, 0)], ids=["land", "still water", "black"])
def test_only_dark_land_is_brightened(low, high):
    assert np.array_equal(brightened(noise(low, high), EVERYWHERE), noise(low, high))


def test_what_is_no_imagery_neither_counts_nor_changes():
    rgb, valid = noise(0, 28), EVERYWHERE.copy()
    rgb[:128], valid[:128] = 200, False
    raised = brightened(rgb, valid)
    assert raised[128:].max() == DARK_UNDER
    assert (raised[:128] == 200).all()
