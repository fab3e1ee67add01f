"""What keeps memory flat. The benchmarks measure whole runs."""

import sys

import numpy as np
import pytest

from commands import succeed
from painted import read_off
from raster_files import write
from rooftrace.inference import tiling

RESIDENT_MB = "lambda: int(open('/proc/self/statm').read().split()[1]) * __import__('mmap').PAGESIZE / 1e6"
NETWORK = """
import numpy
from rooftrace.model.model_set import bundled_model
from rooftrace.inference.runtime import start_runtime
model = bundled_model()
start = lambda: start_runtime(model, model.regions[0], "cpu")
picture = lambda *shape: [numpy.zeros((*shape, 3), numpy.uint8)]
"""


def growth_mb(first, then):
    """How much a fresh process holds on to from the second piece of code."""
    program = f"resident = {RESIDENT_MB}\n{first}\nbefore = resident()\n{then}\nprint(resident() - before)"
    return float(succeed(sys.executable, "-c", program).stdout)


def test_a_glance_at_a_jpeg_tiff_keeps_none_of_it(tmp_path):
    bands = np.random.default_rng(0).integers(0, 256, (3, 4096, 4096), np.uint8)
    bands[:, :500] = 0
    path = write(tmp_path / "collar.tif", bands, tiled=True, compress="jpeg", photometric="ycbcr")
    imports = "from rooftrace.imagery.inspection import Entry, ReadOptions, open_raster\n"
    glances = f"for _ in range(4): open_raster(Entry(({str(path)!r},)), ReadOptions())"
    assert growth_mb(imports + glances, glances) < 2 * path.stat().st_size / 1e6


def test_regions_in_floating_point_share_the_networks_working_memory():
    set_up = NETWORK + "model.regions[0].ranges.clear()\n"
    set_up += "first, block = start(), picture(1088, 1088)\nothers = [start() for _ in range(3)]\n"
    assert growth_mb(set_up + "first(block)", "for run in others: run(block)") < 2 * growth_mb(set_up, "first(block)")


def test_ever_new_shapes_of_block_take_no_more_memory():
    shapes = "for height in {}:\n for width in range(32, 289, 32): run(picture(height, width))"
    first = NETWORK + "run = start()\n" + shapes.format([288, 256])
    assert growth_mb(first, shapes.format(range(32, 225, 32))) < 100


@pytest.mark.parametrize("seed", range(5))
def test_a_large_picture_goes_through_the_network_in_parts(seed):
    random, shapes = np.random.default_rng(seed), []
    rgb = random.integers(0, 256, (*32 * random.integers(13, 40, 2), 3), np.uint8)

    def wrong_near_its_border(part):
        shapes.append(part.shape[:2])
        rim = tiling.HALO_PX // 2
        return np.pad(read_off(part)[:, rim:-rim, rim:-rim], ((0, 0), (rim, rim), (rim, rim)))

    joined = tiling.in_parts(lambda views: list(map(wrong_near_its_border, views)), 400, rgb)
    assert np.prod(shapes, axis=1).max() <= 400**2
    assert not np.any(np.mod(shapes, 32))
    assert np.array_equal(joined, wrong_near_its_border(rgb))
