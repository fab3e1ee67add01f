"""From a trained network to a model."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import islice

import torch

from rooftrace.inference.openvino_runtime import measured_ranges
from rooftrace.model.architectures import ARCHITECTURES, stored_weights
from rooftrace.model.file import digest
from rooftrace.model.network import Network, Probabilities
from rooftrace.model.records import GENERAL, Model, Region
from rooftrace_training.autoencoder import train_autoencoder
from rooftrace_training.data.crops import Crops
from rooftrace_training.data.tiles import Tile

from .embedder import fit_embedder
from .recipe import Recipe

AUTOENCODER_STEPS = 200
RANGE_PICTURES = 64


def to_model(
    network: Network, calibration: tuple[float, ...], recipe: Recipe, places: Sequence[Sequence[Tile]], crops: Crops
) -> Model:
    """With all that teaching needs later, when the training imagery is no longer at hand."""
    architecture = ARCHITECTURES[recipe.network]
    autoencoder = train_autoencoder(
        network, crops, range(recipe.steps, recipe.steps + min(recipe.steps // 4 + 1, AUTOENCODER_STEPS))
    )
    network.cpu()
    real = [tiles for place, tiles in zip(recipe.train, places, strict=True) if place.kind != "synthetic"]
    embedder, embeddings = fit_embedder(network.encoder.get_submodule(architecture.resnet), real or places)
    model = Model(
        architecture=recipe.network,
        graph=graph_of(Probabilities(network), with_weights=False),
        encoder=(encoder := stored_weights(network.encoder)),
        lineage=digest(asdict(architecture.inputs), encoder),
        regions=(
            Region(GENERAL, stored_weights(network.decoder), calibration, stored_weights(autoencoder), embeddings),
        ),
        inputs=architecture.inputs,
        pretrained=architecture.pretrained,
        has_roads=recipe.road_teacher is not None or any(place.kind == "roads" for place in recipe.train),
        licence=recipe.licence,
        embedder=graph_of(embedder, with_weights=True),
    )
    pictures = (rgb for step in range(min(recipe.steps, RANGE_PICTURES)) for rgb in crops[step].rgb.numpy()[:4])
    ranges = measured_ranges(model, model.regions[0], islice(pictures, RANGE_PICTURES))
    return replace(model, regions=(replace(model.regions[0], ranges=ranges),))


def graph_of(network: torch.nn.Module, with_weights: bool) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Only the tracing exporter, which torch calls deprecated, leaves the weights out under their own names.
        torch.onnx.export(
            network.eval(), (torch.zeros(1, 64, 64, 3, dtype=torch.uint8),), graph,  # type: ignore[arg-type]
            input_names=["rgb"], dynamic_axes={"rgb": {1: "height", 2: "width"}}, opset_version=17, dynamo=False,
            export_params=with_weights, do_constant_folding=False, keep_initializers_as_inputs=not with_weights,
        )  # fmt: skip
    return graph.getvalue()
