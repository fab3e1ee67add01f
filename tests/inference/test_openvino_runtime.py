from dataclasses import replace

import numpy as np
import pytest

import rooftrace
from raster_files import pixels
from rooftrace.inference import compiled_cache, openvino_runtime, quantisation
from rooftrace.inference.openvino_runtime import PRECISION, OpenVinoRuntime, openvino
from rooftrace.model.file import save_models
from rooftrace.model.model_set import bundled_model


def test_float16_is_not_taken_where_it_is_the_default(monkeypatch):
    class OnArm(openvino.Core):
        def __init__(self):
            super().__init__()
            self.set_property("CPU", {PRECISION: openvino.Type.f16})

        def compile_model(self, *arguments):
            asked.append(self.get_property("CPU", PRECISION))
            return super().compile_model(*arguments)

    asked = []
    monkeypatch.setattr(openvino_runtime.openvino, "Core", OnArm)
    OpenVinoRuntime.of_graph(bundled_model().embedder, {})
    assert asked == [openvino.Type.f32]


@pytest.fixture
def rgb(village):
    return np.moveaxis(pixels(village / "village.tif"), 0, 2)[:256, :320]


def answer(rgb, **changes):
    model = bundled_model()
    return OpenVinoRuntime.of_region(model, replace(model.regions[0], **changes))([rgb])[0]


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_int8_finds_the_buildings_of_floating_point(real_data, downloaded, tmp_path, quality):
    model, folder = bundled_model(quality), real_data / "new-regions/kampala/val"
    save_models([replace(model, regions=(replace(model.regions[0], ranges={}),))], tmp_path / "float")
    rounded, exact = (rooftrace.detect(folder, model=x, quality=quality) for x in (None, tmp_path / "float"))
    assert list(rounded.confidence) != list(exact.confidence)
    assert rooftrace.evaluate(rounded, exact)["f1"] >= 0.95


def test_other_processors_stay_in_floating_point(rgb, monkeypatch):
    monkeypatch.setattr(quantisation.platform, "machine", lambda: "arm64")
    assert np.array_equal(answer(rgb), answer(rgb, ranges={}))


def test_the_cache_gives_the_same_answer_and_only_for_the_same_weights(rgb, own_home, monkeypatch):
    first = answer(rgb)
    weights = bundled_model().regions[0].weights
    assert answer(rgb, weights=weights | {"walls.bias": weights["walls.bias"] + 3}).mean() > first.mean()
    monkeypatch.setattr(quantisation, "quantise", None)
    assert np.array_equal(answer(rgb), first)


def test_a_cache_that_is_damaged_or_unwritable_changes_nothing(rgb, own_home, tmp_path, monkeypatch):
    first = answer(rgb)
    [blob] = own_home.glob("cache/*")
    blob.write_bytes(blob.read_bytes()[:-9999])
    assert np.array_equal(answer(rgb), first)
    monkeypatch.setenv("ROOFTRACE_HOME", str(blob))
    assert np.array_equal(answer(rgb), first)


def test_the_cache_keeps_to_its_size(rgb, own_home, monkeypatch):
    answer(rgb)
    [old] = own_home.glob("cache/*")
    monkeypatch.setattr(compiled_cache, "MAX_BYTES", 1.5 * old.stat().st_size)
    answer(rgb, ranges={name: 2 * each for name, each in bundled_model().regions[0].ranges.items()})
    [new] = own_home.glob("cache/*")
    assert new != old
