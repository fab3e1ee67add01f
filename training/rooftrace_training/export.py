"""From a trained network to a model."""

import io
import warnings
from collections.abc import Sequence

import torch

from rooftrace.model import GENERAL, Model, Region
from rooftrace.network import Network, Probabilities
from rooftrace.torch_runtime import stored_weights

from .autoencoder import train_autoencoder
from .crops import Crops
from .eye import fit_eye
from .recipe import Recipe
from .tiles import PIXEL_SIZE_M, Tile

AUTOENCODER_STEPS = 200


def to_model(
    network: Network, calibration: tuple[float, ...], recipe: Recipe, places: Sequence[Sequence[Tile]], crops: Crops
) -> Model:
    """With all that teaching needs later, when the training imagery is no longer at hand."""
    batches = (crops[recipe.steps + step] for step in range(min(recipe.steps, AUTOENCODER_STEPS)))
    autoencoder = train_autoencoder(network, batches, next(network.parameters()).device)
    network.cpu()
    real = [tiles for place, tiles in zip(recipe.train, places, strict=True) if place.kind != "synthetic"]
    eye, looks = fit_eye(network.encoder, real or places)
    return Model(
        graph=_graph(Probabilities(network), with_weights=False),
        encoder=stored_weights(network.encoder),
        regions=(Region(GENERAL, stored_weights(network.decoder), calibration, stored_weights(autoencoder), looks),),
        pixel_size_m=PIXEL_SIZE_M,
        size_specific=recipe.network == "size-specific",
        has_roads=recipe.road_teacher is not None or any(place.kind == "roads" for place in recipe.train),
        licence=recipe.licence,
        eye=_graph(eye, with_weights=True),
    )


def _graph(network: torch.nn.Module, with_weights: bool) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Only the tracing exporter, which torch calls deprecated, leaves the weights out under their own names.
        torch.onnx.export(
            network.eval(), (torch.zeros(1, 64, 64, 3, dtype=torch.uint8),), graph,  # type: ignore[arg-type]
            input_names=["rgb"], dynamic_axes={"rgb": {1: "height", 2: "width"}}, opset_version=17, dynamo=False,
            export_params=with_weights, do_constant_folding=False, keep_initializers_as_inputs=not with_weights,
        )  # fmt: skip
    return graph.getvalue()
