"""The contract that every architecture keeps."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from raster_files import pixels
from rooftrace.errors import RooftraceError
from rooftrace.inference.runtime import start_runtime
from rooftrace.inference.torch_runtime import TorchRuntime
from rooftrace.model.architectures import ARCHITECTURES, learnt_state, restored, stored_weights
from rooftrace.model.downloads import all_weights
from rooftrace.model.file import load_models, save_models
from rooftrace.model.model_set import bundled_model
from rooftrace.model.network import ENCODER_CHANNELS, Probabilities, normalised
from rooftrace.model.records import Model, Region
from rooftrace_training.data.crops import Crops
from rooftrace_training.data.place import Place
from rooftrace_training.data.tiles import load_tiles
from rooftrace_training.offline.architectures import build
from rooftrace_training.offline.embedder import EmbedderNetwork
from rooftrace_training.offline.export import graph_of
from rooftrace_training.teaching.lifelong import learn

CPU = torch.device("cpu")
pytestmark = pytest.mark.usefixtures("downloaded")


# The teacher differs from the other transformers in size alone, and its encoder is a download of 1.2 GB.
@pytest.fixture(scope="module", params=["resnet18", "resnet18-single", "resnet-deep", "dinov2-base", "dinov2-fine"])
def model(request, tmp_path_factory, large_encoder):
    """With random weights, and read back from a file."""
    architecture, path = ARCHITECTURES[request.param], tmp_path_factory.mktemp("model") / "model"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROOFTRACE_HOME", str(large_encoder.parents[1]))
        torch.manual_seed(0)
        network = build(request.param, pretrained=False).eval()
    for tensor in learnt_state(network).values():
        if tensor.ndim > 1:  # Or what starts at zero would go unchecked.
            tensor += 0.01 * torch.randn_like(tensor)
    region = Region("general", stored_weights(network.decoder), (0.0,) * 6)
    graph, encoder = graph_of(Probabilities(network), with_weights=False), stored_weights(network.encoder)
    save_models(
        [Model(request.param, graph, encoder, (region,), "", architecture.inputs, architecture.pretrained)], path
    )
    assert path.stat().st_size < 15e6
    return load_models(path)[0]


@pytest.fixture(scope="module")
def rgb(village):
    return np.ascontiguousarray(pixels(village / "village.tif")[:, :160, :224].transpose(1, 2, 0))


def test_the_encoder_gives_the_levels_that_the_decoder_and_the_embedder_take(model, rgb):
    network, batch = restored(model, model.regions[0]), torch.from_numpy(rgb[None])
    shapes = [level.shape[1:] for level in network.encoder(normalised(batch))]
    assert shapes == [(count, 80 >> level, 112 >> level) for level, count in enumerate(ENCODER_CHANNELS)]
    assert EmbedderNetwork(network.encoder.get_submodule(ARCHITECTURES[model.architecture].resnet))(batch).shape == (
        1,
        24,
    )


def test_both_runtimes_agree_at_any_shape(model, rgb):
    by_torch, by_default = (
        TorchRuntime(restored(model, model.regions[0]), CPU),
        start_runtime(model, model.regions[0], "cpu"),
    )
    views = [rgb, rgb[:96, :32]]
    for view, first, second in zip(views, by_torch(views), by_default(views), strict=True):
        assert first.shape == (3, len(view) // 2, view.shape[1] // 2)
        assert np.abs(first - second).mean() < 0.005


def test_teaching_moves_the_adaptable_layers_and_nothing_else_of_the_encoder(model, village):
    network, adaptable = restored(model, model.regions[0]), ARCHITECTURES[model.architecture].adaptable
    crops = Crops([load_tiles(Place(kind="buildings", folder=village))], [1], [64], 2 * 64**2, "plain", 0)
    list(learn(network, crops, range(3), 1e-3, 1e-2, adaptable))
    before, after = all_weights(model, model.regions[0]), network.state_dict()
    moved = {name for name, values in before.items() if not np.array_equal(after[name], values)}
    in_encoder = {name.removeprefix("encoder.") for name in moved if name.startswith("encoder.")}
    assert moved > {f"encoder.{name}" for name in in_encoder} > set()
    assert all(name.startswith(adaptable) and name in model.encoder for name in in_encoder)


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_a_bundled_model_is_what_its_architecture_says(quality, rgb):
    model = bundled_model(quality)
    architecture = ARCHITECTURES[model.architecture]
    assert (model.quality, model.inputs, model.pretrained) == (quality, architecture.inputs, architecture.pretrained)
    [by_torch] = TorchRuntime(restored(model, model.regions[0]), CPU)([rgb])
    assert np.abs(by_torch - start_runtime(model, model.regions[0], "cpu")([rgb])[0]).mean() < 0.003


def test_an_unknown_architecture_is_explained():
    with pytest.raises(RooftraceError, match="of the kind 'future'"):
        restored(replace(bundled_model(), architecture="future"), bundled_model().regions[0])
