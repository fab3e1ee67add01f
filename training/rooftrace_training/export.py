"""From a trained network to a model."""

import io
import warnings

import numpy as np
import torch

from rooftrace.model import GENERAL, Model, Region, under
from rooftrace.network import Probabilities

from .recipe import Recipe
from .tiles import PIXEL_SIZE_M


def to_model(network: torch.nn.Module, calibration: tuple[float, ...], recipe: Recipe) -> Model:
    # Half precision halves the download. The small tensors stay exact: a variance can be too large for it.
    weights = {
        name: np.ascontiguousarray((tensor.half() if tensor.ndim > 1 else tensor).cpu().numpy())
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }
    return Model(
        graph=_graph(network),
        encoder=under("encoder.", weights),
        regions=(Region(GENERAL, under("decoder.", weights), calibration),),
        pixel_size_m=PIXEL_SIZE_M,
        size_specific=recipe.network == "size-specific",
        has_roads=recipe.road_teacher is not None or any(place.kind == "roads" for place in recipe.train),
        licence=recipe.licence,
    )


def _graph(network: torch.nn.Module) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Only the tracing exporter, which torch calls deprecated, leaves the weights out under their own names.
        torch.onnx.export(
            Probabilities(network).cpu().eval(), (torch.zeros(1, 64, 64, 3, dtype=torch.uint8),), graph,  # type: ignore[arg-type]
            input_names=["rgb"], dynamic_axes={"rgb": {1: "height", 2: "width"}}, opset_version=17, dynamo=False,
            export_params=False, do_constant_folding=False, keep_initializers_as_inputs=True,
        )  # fmt: skip
    return graph.getvalue()
