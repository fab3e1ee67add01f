"""Writes SAM 2.1's two graphs, without weights, into the bundle: python -m rooftrace_training.offline.click_graphs"""

import io
import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Sam2Model

from rooftrace.model.segment_anything import INPUT_PX, SAM, graph_path

MEAN, SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class _Encoder(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        image = ((rgb.float() - torch.tensor(MEAN)) / torch.tensor(SPREAD)).permute(0, 3, 1, 2)
        fine, middle, coarse = self.network.vision_encoder(image).fpn_hidden_states
        decoder, no_memory = self.network.mask_decoder, self.network.no_memory_embedding.view(1, -1, 1, 1)
        return decoder.conv_s0(fine), decoder.conv_s1(middle), coarse + no_memory


class _Decoder(_Encoder):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        fine, middle, coarse, points, kinds = inputs
        prompts = self.network.prompt_encoder
        sparse, dense = prompts(points[None, None], kinds[None, None], None, None)
        positions = self.network.get_image_wide_positional_embeddings()
        masks, ratings, *_ = self.network.mask_decoder(coarse, positions, sparse, dense, True, [fine, middle])
        return masks[0, 0], ratings[0, 0]


def _positions(backbone: Any, size: tuple[int, int]) -> Tensor:
    """The bicubic enlargement as two products. OpenVINO takes a minute to work out the other form."""
    coarse, window, side = backbone.pos_embed, backbone.pos_embed_window, int(size[0])
    count, repeats = int(coarse.shape[2]), side // int(window.shape[2])
    enlarging = functional.interpolate(torch.eye(count)[None, None], (side, count), mode="bicubic")[0, 0]
    enlarging = torch.tensor(enlarging.tolist())
    return (enlarging @ coarse @ enlarging.T + window.repeat(1, 1, repeats, repeats)).permute(0, 2, 3, 1)


def _graph(module: nn.Module, inputs: dict[str, Tensor]) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(), tuple(inputs.values()), graph, input_names=list(inputs), opset_version=17,  # type: ignore[arg-type]
            dynamic_axes={name: [0] for name in inputs if name in ("points", "kinds")}, dynamo=False,
            export_params=False, do_constant_folding=False, keep_initializers_as_inputs=True,
        )  # fmt: skip
    return graph.getvalue()


@torch.no_grad()
def main() -> None:
    network = Sam2Model.from_pretrained(SAM.repository, revision=SAM.revision)
    network.prompt_encoder.input_image_size = INPUT_PX
    network.prompt_encoder.image_embedding_size = (INPUT_PX // 16,) * 2
    backbone = network.vision_encoder.backbone
    backbone._get_pos_embed = partial(_positions, backbone)
    rgb = torch.zeros(1, INPUT_PX, INPUT_PX, 3, dtype=torch.uint8)
    levels = dict(zip(("fine", "middle", "coarse"), _Encoder(network)(rgb), strict=True))
    prompt = {"points": torch.zeros(2, 2), "kinds": torch.ones(2, dtype=torch.int64)}
    graph_path("encoder").write_bytes(_graph(_Encoder(network), {"rgb": rgb}))
    graph_path("decoder").write_bytes(_graph(_Decoder(network), levels | prompt))


if __name__ == "__main__":
    main()
