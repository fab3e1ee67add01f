"""Distillation: trained networks fill in, with soft targets, whatever the labels leave unknown.

Such a network sees each tile once, clean. The student must give the same answers on distorted crops of it.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from rooftrace.files import replacing
from rooftrace.geo.grid import Window
from rooftrace.imagery.raster import NO_DATA_GREY
from rooftrace.inference.runtime import STRIDE_PX
from rooftrace.model.channels import BUILDING, ROAD
from rooftrace_training.data.tiles import PIXEL_SIZE_M, Tile

from .architectures import WEIGHTS, load_trained, runtime_of

MIN_BOX_FILLING = 0.2
"""Where less of a box is taken for roof, the building was missed, and the miss is not handed on."""


class PseudoLabeller:
    """A finished run. Its answers are kept in its folder, so that resuming and other students get them for free."""

    def __init__(self, run: Path, channels: Sequence[int], device: torch.device) -> None:
        self._runtime = runtime_of(*load_trained(run), device)
        self._channels = channels
        with (run / WEIGHTS).open("rb") as weights:
            self._answers = run / f"answers-{hashlib.file_digest(weights, 'sha256').hexdigest()[:12]}"
        self._answers.mkdir(exist_ok=True)

    def fill_in(self, tile: Tile) -> None:
        unknown = {channel: tile.valid & (tile.known[..., channel] < 128) for channel in self._channels}
        if not any(pixels.any() for pixels in unknown.values()):
            return
        stored = self._answers / f"{hashlib.sha256(tile.rgb.tobytes()).hexdigest()[:24]}.npy"
        if not stored.exists():
            with replacing(stored) as draft:
                np.save(draft, self._answer(tile))
        answer = cv2.resize(np.load(stored), tile.valid.shape[::-1], interpolation=cv2.INTER_LINEAR)
        if ROAD in unknown:  # A road network has met few warehouses, and takes their dark roofs for asphalt.
            answer[..., ROAD] = np.minimum(answer[..., ROAD], 255 - tile.targets[..., BUILDING])
        if BUILDING in unknown and tile.boxed:
            _, boxes = cv2.connectedComponents(unknown[BUILDING].view(np.uint8))
            filling = (
                np.bincount(boxes.ravel(), answer[..., BUILDING].ravel()) / 255 / np.bincount(boxes.ravel()).clip(1)
            )
            unknown = {channel: pixels & (filling >= MIN_BOX_FILLING)[boxes] for channel, pixels in unknown.items()}
            tile.targets[..., BUILDING] = 0
        for channel, pixels in unknown.items():
            np.copyto(tile.targets[..., channel], answer[..., channel], where=pixels)
            np.copyto(tile.known[..., channel], 255, where=pixels)

    def _answer(self, tile: Tile) -> np.ndarray:
        """Building, edge and road, from 0 to 255, at half the network's resolution."""
        height, width = (2 * max(1, round(side * tile.pixel_size_m / PIXEL_SIZE_M / 2)) for side in tile.valid.shape)
        rgb = np.full((*Window(0, 0, height, width).snapped(STRIDE_PX).shape, 3), NO_DATA_GREY, np.uint8)
        rgb[:height, :width] = cv2.resize(tile.rgb, (width, height), interpolation=cv2.INTER_LINEAR)
        probabilities = self._runtime(rgb)[:, : height // 2, : width // 2]
        return np.round(255 * probabilities.transpose(1, 2, 0)).astype(np.uint8, order="C")
