"""The GPU's code, on torch's CPU device."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import commands
import rooftrace
from rooftrace import prediction
from rooftrace.model import bundled_model, load_model
from rooftrace.torch_runtime import TorchRuntime, restored

CPU = torch.device("cpu")


class SmallGpu(torch.nn.Module):
    """The bundled network, with memory for so many blocks. Its first call is slow, so that others queue up."""

    def __init__(self, room):
        super().__init__()
        model = load_model(bundled_model())
        self.network, self.room, self.batches = restored(model, model.regions[0]), room, []

    def forward(self, rgb):
        time.sleep(0 if self.batches else 0.5)
        self.batches.append(len(rgb))
        if len(rgb) > self.room:
            raise torch.OutOfMemoryError
        return self.network(rgb)


@pytest.mark.parametrize("room", [8, 2])
def test_blocks_are_batched_as_far_as_memory_allows(room):
    random = np.random.default_rng(0)
    blocks = [random.integers(0, 255, (64, width, 3), np.uint8) for width in [64] * 7 + [96]]
    runtime, together = TorchRuntime(gpu := SmallGpu(room), CPU, batch=8), threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda rgb: (together.wait(), runtime(rgb))[1], blocks))
    assert max(gpu.batches) > 2
    assert sum(size for size in gpu.batches if size <= room) == len(blocks)
    for rgb, answer in zip(blocks, answers, strict=True):
        assert answer == pytest.approx(TorchRuntime(gpu.network, CPU)(rgb), abs=0.02)


def test_a_gpu_without_room_for_one_block_is_explained():
    with pytest.raises(rooftrace.RooftraceError, match="--device cpu"):
        TorchRuntime(SmallGpu(0), CPU)(np.zeros((64, 64, 3), np.uint8))


def test_torch_gives_the_buildings_of_the_cpu_runtime(real_data, monkeypatch):
    folder = real_data / "buildings/banepa/val"
    expected = rooftrace.detect(folder, device="cpu")
    runtime = TorchRuntime(SmallGpu(8), CPU, batch=8)
    monkeypatch.setattr(prediction, "_warm_runtime", lambda *choice: runtime)
    assert rooftrace.evaluate(rooftrace.detect(folder), expected)["f1"] >= 0.99


def test_the_network_runs_without_the_geospatial_libraries():
    commands.succeed(
        sys.executable, "-c",
        "import sys; sys.modules.update(dict.fromkeys('cv2 geopandas openvino pyproj rasterio shapely'.split()));"
        "import numpy; from rooftrace import model, torch_runtime as t; m = model.load_model(model.bundled_model());"
        "run = t.TorchRuntime(t.restored(m, m.regions[0]), t.usable_device('auto'));"
        "assert run(numpy.zeros((64, 64, 3), 'uint8')).shape == (3, 32, 32)",
    )  # fmt: skip
