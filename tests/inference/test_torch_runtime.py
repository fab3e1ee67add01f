"""The GPU's code, on torch's CPU device."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import commands
import rooftrace
from rooftrace.inference import devices, prediction, torch_runtime
from rooftrace.inference.tiling import in_parts
from rooftrace.inference.torch_runtime import TorchRuntime, usable_device
from rooftrace.model.architectures import restored
from rooftrace.model.model_set import bundled_model

CPU = torch.device("cpu")


class SmallGpu(torch.nn.Module):
    """The bundled network, with memory for so many blocks. Its first call is slow, so that others queue up."""

    def __init__(self, room):
        super().__init__()
        model = bundled_model()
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
        answers = list(pool.map(lambda rgb: (together.wait(), runtime([rgb])[0])[1], blocks))
    assert max(gpu.batches) > 2
    assert sum(size for size in gpu.batches if size <= room) == len(blocks)
    for rgb, answer in zip(blocks, answers, strict=True):
        assert answer == pytest.approx(TorchRuntime(gpu.network, CPU)([rgb])[0], abs=0.02)


def test_the_parts_of_one_block_are_batched_too():
    rgb = np.random.default_rng(0).integers(0, 255, (192, 192, 3), np.uint8)
    batched = in_parts(TorchRuntime(gpu := SmallGpu(8), CPU, batch=8), 128, rgb)
    assert gpu.batches == [4]
    assert batched == pytest.approx(in_parts(TorchRuntime(gpu.network, CPU), 128, rgb), abs=0.02)


def test_a_gpu_without_room_for_one_block_is_explained():
    with pytest.raises(rooftrace.RooftraceError, match="choose the CPU"):
        TorchRuntime(SmallGpu(0), CPU)([np.zeros((64, 64, 3), np.uint8)])


def test_torch_gives_the_buildings_of_the_cpu_runtime(real_data, monkeypatch):
    folder = real_data / "buildings/banepa/val"
    expected = rooftrace.detect(folder, device="cpu")
    runtime = TorchRuntime(SmallGpu(8), CPU, batch=8)
    monkeypatch.setattr(prediction, "_warm_runtime", lambda *choice: runtime)
    assert (
        rooftrace.evaluate(rooftrace.detect(folder), expected)["f1"] >= 0.96
    )  # Dense blocks are where int8 differs most.


def test_a_missing_gpu_is_explained(village):
    if usable_device("auto").type == "cuda":
        pytest.skip("there is a GPU")
    with pytest.raises(rooftrace.RooftraceError, match="finds no 'cuda' device"):
        rooftrace.detect(village / "village.tif", device="cuda")


def test_a_card_that_gives_nan_in_half_precision_is_run_in_full():
    class Gtx16(SmallGpu):
        def forward(self, rgb):
            logits = super().forward(rgb)
            return logits._replace(edge=logits.edge * np.nan) if torch.is_autocast_enabled("cpu") else logits

    rgb = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch_runtime, "fast_precision", lambda device: torch.autocast("cpu", torch.bfloat16))
        runtime = TorchRuntime(card := Gtx16(8), CPU)
        answers = runtime([rgb]) + runtime([rgb])
    assert len(card.batches) == 3
    assert answers[0] == pytest.approx(TorchRuntime(card.network, CPU)([rgb])[0], abs=0.05)


def test_of_several_cards_the_largest_that_works_is_used(monkeypatch):
    def try_out(card):
        if card.index == 1:
            raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda card: SimpleNamespace(total_memory=(4, 24, 8)[card.index])
    )
    monkeypatch.setattr(torch_runtime, "_try_out", try_out)
    assert usable_device("cuda") == torch.device("cuda", 2)


def test_an_apple_gpu_is_used_by_one_thread_at_a_time(monkeypatch):
    """A device that is called mps and is the CPU."""
    inside, most = [], []

    def move(tensor, device):
        inside.append(device)
        time.sleep(0.02)
        most.append(len(inside))
        inside.pop()
        return tensor

    runtime = TorchRuntime(SmallGpu(8).network, CPU)
    runtime._device = torch.device("mps")
    monkeypatch.setattr(torch.Tensor, "to", move)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(runtime, [[np.zeros((64, 64, 3), np.uint8)]] * 8))
    assert set(most) == {1}


@pytest.mark.parametrize("failure", [OSError("WinError 1114"), RuntimeError("CUDNN_STATUS_EXECUTION_FAILED"), None])
def test_auto_goes_on_with_the_cpu_whenever_the_gpu_fails(village, monkeypatch, caplog, failure):
    """On starting, in the middle of a block, or for lack of memory."""
    expected, start = rooftrace.detect(village / "village.tif"), prediction._warm_runtime

    def broken(rgb):
        raise failure

    def runtime(entry, device):
        if device == "cpu":
            return start(entry, device)
        return broken(None) if isinstance(failure, OSError) else broken if failure else TorchRuntime(SmallGpu(0), CPU)

    monkeypatch.setattr(devices, "auto_device", lambda: "cuda")
    monkeypatch.setattr(prediction, "_warm_runtime", runtime)
    assert rooftrace.detect(village / "village.tif").geom_equals(expected).all()
    assert "Going on with the CPU" in caplog.text
    with pytest.raises(rooftrace.RooftraceError, match="choose the CPU"):
        rooftrace.detect(village / "village.tif", device="cuda")


def test_the_network_runs_without_the_geospatial_libraries():
    commands.succeed(
        sys.executable, "-c",
        "import sys; sys.modules.update(dict.fromkeys('cv2 geopandas openvino pyproj rasterio shapely'.split()));"
        "import numpy; from rooftrace.inference import torch_runtime as t;"
        "from rooftrace.model import architectures, model_set; m = model_set.bundled_model();"
        "run = t.TorchRuntime(architectures.restored(m, m.regions[0]), t.usable_device('auto'));"
        "assert run([numpy.zeros((64, 64, 3), 'uint8')])[0].shape == (3, 32, 32)",
    )  # fmt: skip
